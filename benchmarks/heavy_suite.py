"""How long does a suite of 48 benchmarks with a confirmed change take, over running it on base and then on head?

python benchmarks/heavy_suite.py cpu|gpu    # needs what heavy_python.py needs
"""

import os
import sys
import tempfile
from pathlib import Path

import heavy_python
import suite
from tabulate import tabulate

# Each benchmark is timed for half a second, as Liger-Kernel's are.
TIMERS = {
    "cpu": """
from torch.utils.benchmark import Timer
DEVICE, SMALLEST = "cpu", 1 << 12
def timed(call):
    return Timer("call()", globals={"call": call}).blocked_autorange(min_run_time=0.5).median
""",
    "gpu": """
from triton.testing import do_bench
DEVICE, SMALLEST = "cuda", 1 << 20
def timed(call):
    return do_bench(call, rep=500)
""",
}
SCRIPT = """
import heavy, torch

def bench(name, size):
    op = heavy.chain if name == "chain" else getattr(torch, name)
    x = torch.rand(size, device=DEVICE)
    print(name, size, timed(lambda: op(x)))

for name in ("chain", "exp", "sin", "cos", "sqrt", "tanh", "sigmoid", "sum"):
    for step in range(6):
        bench(name, SMALLEST << step)
"""


def run_plainly(root: Path) -> float:
    seconds, done = suite.python(root, "bench.py")
    done.check_returncode()
    return seconds


def compare(root: Path) -> float:
    seconds, done = suite.python(root, "-m", "perfgate", "compare", "--run", f"{sys.executable} bench.py")
    assert done.returncode == 1, done.stdout + done.stderr
    assert "slower" in done.stdout, done.stdout
    print(done.stdout, file=sys.stderr)
    return seconds


def main(device: str) -> None:
    with tempfile.TemporaryDirectory() as temporary:
        os.environ.update(PERFGATE_CACHE=f"{temporary}/cache", TRITON_CACHE_DIR=f"{temporary}/triton")
        heavy_python.create(root := Path(temporary, "project"), device)
        (root / "bench.py").write_text(TIMERS[device] + SCRIPT)
        suite.commit(root)
        plain = run_plainly(root)
        heavy_python.edit(root, device, 60)
        plain += run_plainly(root)
        seconds = {"The script on base, and then on head": plain, "compare --run, with an empty cache": compare(root)}
    rows = [[title, f"{each:.1f} s", f"{each / plain:.2f}"] for title, each in seconds.items()]
    print(tabulate(rows, ["", "Time", "Ratio"], "github", disable_numparse=True))


if __name__ == "__main__":
    if len(sys.argv) != 2 or sys.argv[1] not in TIMERS:
        sys.exit(__doc__)
    main(sys.argv[1])
