"""How time and memory grow with the number of kernels and with their buffers. Builds are cached.

python benchmarks/growth.py kernels|cpu-buffers|gpu-buffers
"""

import contextlib
import statistics
import sys
import tempfile
import threading
import time
from pathlib import Path

import psutil
import suite
from tabulate import tabulate

C = "void solve(const float *x, float *y, int n) {{ for (int i = 0; i < n; i++) y[i] = {} * x[i]; }}\n"
CUDA = """__global__ void scale(const float *x, float *y, int n) {{
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) y[i] = {} * x[i];
}}
void solve(const float *x, float *y, int n) {{ scale<<<(n + 255) / 256, 256>>>(x, y, n); }}
"""


def create(root: Path, kernels: int, n: int, gpu: bool = False) -> None:
    for index in range(kernels):
        folder = root / f"kernels/k{index}"
        folder.mkdir(parents=True)
        (folder / ("k.cu" if gpu else "k.c")).write_text((CUDA if gpu else C).format(index + 2))
        (folder / "k_ref.py").write_text(
            f"import numpy\ndef reference(*, x, y, **_): numpy.multiply(x, {index + 2}, y)"
        )
        (folder / "kernel.toml").write_text(f'[buffers]\nx = "n"\ny = "n"\n[cases]\nmain = {{ n = {n} }}\n')
    suite.commit(root)
    (root / "README").write_text("No kernel changes here.\n")
    suite.commit(root)


def gate(root: Path, *options: str) -> float:
    seconds, done = suite.python(root, "-m", "perfgate", "compare", "HEAD~", "HEAD", *options)
    assert done.returncode == 0, done.stdout + done.stderr
    return seconds


def time_and_memory(root: Path, gpu: bool = False) -> list[str]:
    """The seconds of a forced run, and the most memory that its processes held together."""
    if gpu:
        import pynvml

        pynvml.nvmlInit()
    peaks, done = [0, 0], threading.Event()

    def watch() -> None:
        while not done.wait(0.02):
            with contextlib.suppress(psutil.Error):
                peaks[0] = max(peaks[0], sum(each.memory_info().rss for each in psutil.Process().children(True)))
            if gpu:
                peaks[1] = max(peaks[1], pynvml.nvmlDeviceGetMemoryInfo(pynvml.nvmlDeviceGetHandleByIndex(0)).used)

    # This fills the build cache, with enough calls for 1,000 rows to pass.
    gate(root, "--force", "--repeat=15", "--warmup=0", "--threshold=900%")
    threading.Thread(target=watch).start()
    try:
        seconds = gate(root, "--force")
    finally:
        done.set()
        time.sleep(0.05)
    return [f"{seconds:.1f} s", *(f"{peak / 1e6:,.0f} MB" for peak in peaks if peak)]


def main(mode: str) -> None:
    table = []
    sizes = (100, 1000) if mode == "kernels" else (1000, 10**7, 10**8)
    for size in sizes:
        with tempfile.TemporaryDirectory() as temporary:
            root = Path(temporary)
            if mode == "kernels":
                create(root, size, 2**14)
                untouched = statistics.median(gate(root) for _ in range(9))
                table.append([size, f"{untouched:.2f} s", *time_and_memory(root)])
            else:
                create(root, 1, size, mode == "gpu-buffers")
                table.append([f"{8 * size / 1e6:,.0f} MB", *time_and_memory(root, mode == "gpu-buffers")])
            print(table[-1], file=sys.stderr)
    headers = ["Kernels", "None touched"] if mode == "kernels" else ["Buffers"]
    print(tabulate(table, [*headers, "--force", "Memory", "GPU memory"][: len(table[0])], "pipe"))


if __name__ == "__main__":
    if sys.argv[1:] not in (["kernels"], ["cpu-buffers"], ["gpu-buffers"]):
        sys.exit(__doc__)
    main(sys.argv[1])
