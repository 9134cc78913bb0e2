"""Python entries and bench, on a GPU."""

import ast
import re
import subprocess
import sys

import pytest

import perfgate
from cuda_toys import CUDA_SOURCE, LAUNCH, cuda_kernel, device_function, launcher
from python_toys import IN_PLACE, SCRIPT, python_kernel
from toys import codes, gate, said, verdicts

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

HEADER = "kernels/double/twice.cuh"
RAW = """
import cupy, numpy
twice = cupy.RawKernel('extern "C" {\\n#include "twice.cuh"\\n}', "twice", ("-I.", "-lineinfo"))
def solve(x, y, n):
    twice(((n + 255) // 256,), (256,), (x, y, numpy.int32(n)))
"""
TRANSPOSE = """
__global__ void flip(const float *input, float *output, int M, int N) {
    int row = blockIdx.y * 16 + threadIdx.y, column = blockIdx.x * 16 + threadIdx.x;
    if (row < M && column < N) output[column * M + row] = input[row * N + column];
}
extern "C" void solve(const float *input, float *output, int M, int N) {
    flip<<<dim3((N + 15) / 16, (M + 15) / 16), dim3(16, 16)>>>(input, output, M, N);
    cudaDeviceSynchronize();
}
"""
TENSORS = """
import torch
def reference(*, input, output, M, N, **kwargs):
    assert input.is_cuda and input.dim() == 1
    output.copy_(torch.t(input.view(M, N)).reshape(-1))
"""


def raw(**options):
    return python_kernel(buffers=IN_PLACE) | {SCRIPT: RAW, HEADER: device_function(**options)}


def test_a_header_that_cupys_cache_ignores_is_measured_and_explained(project):
    assert verdicts(gate(project, raw() | {"README": ""}, {"README": "words"})) == {"double": "identical"}
    result = gate(project, {}, {HEADER: device_function(cycles=60_000), SCRIPT: RAW.replace("(256,)", "(512,)")})
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert result.rows[0].clock == "device", said(result)
    assert "block 256 → 512" in said(result)
    assert "shared-gpu" not in codes(result)


TRITON = """
import torch, triton, triton.language as tl
import parts

@triton.jit
def scale(x, y, n):
    at = tl.program_id(0) * 1024 + tl.arange(0, 1024)
    tl.store(y + at, parts.shifted(tl.load(x + at, mask=at < n)) * parts.GAIN, mask=at < n)

def solve(x, y, n):
    scale[(triton.cdiv(n, 1024),)](x, y, n)
"""
PARTS = """
import triton, triton.language as tl
GAIN = tl.constexpr(2.0)

@triton.jit
def shifted(value):
    return value + 0.0
"""


def test_tritons_kept_cache_hides_no_change_to_a_helper_or_a_constant(project):
    pytest.importorskip("triton")
    project.commit(python_kernel(buffers=IN_PLACE) | {SCRIPT: TRITON, "parts.py": PARTS})
    for old, new, verdict in (("0.0", "0.00", "same"), ("0.0", "1.0", "wrong"), ("2.0", "3.0", "wrong")):
        project.write({"parts.py": PARTS.replace(old, new)})
        result = perfgate.compare("HEAD", None, project.path, cases=["main"], force=True, threshold="50%")
        assert verdicts(result) == {"double:main": verdict}, said(result)


def test_a_library_that_imports_pytorchs_compiler_is_preloaded(project, tmp_path, monkeypatch):
    pytest.importorskip("torch")
    (site := tmp_path / "site-packages").mkdir()
    (site / "compiling.py").write_text("import torch._dynamo")
    (site / "later.py").write_text(f"with open({str(log := tmp_path / 'log')!r}, 'a') as log: log.write('x')")
    monkeypatch.setenv("PYTHONPATH", str(site), prepend=":")
    entry = {SCRIPT: f"import compiling, later\n{RAW}"}
    result = gate(project, raw() | entry, {HEADER: device_function(cycles=60_000)}, cases=["main"])
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert log.read_text() == "xxx"  # Once for each side, and once for the server of the six that confirmed.


def test_a_launcher_rewritten_in_python_has_the_same_device_time(project):
    result = gate(
        project, cuda_kernel(launcher(cycles=900_000)), raw(cycles=900_000) | {CUDA_SOURCE: None}, cases=["main"]
    )
    assert verdicts(result) == {"double:main": "same"}, said(result)
    assert abs(result.rows[0].change) < 0.01


def test_an_illegal_access_is_broken_and_gets_its_line(project):
    result = gate(project, raw(), {HEADER: device_function("y[i + (1ll << 40)] = 0;")})
    assert set(verdicts(result).values()) == {"broken"}, said(result)
    assert "cuda-error" in codes(result), said(result)
    if "no-sanitizer" not in codes(result):
        assert f"at {HEADER}:5" in said(result)


def test_without_sharing_the_sides_alternate(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_SHARING", "0")
    result = gate(project, raw(), {HEADER: device_function(cycles=80_000)}, cases=["main"], repeat=5)
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert "apart" in codes(result), said(result)


def test_bench_with_a_pytorch_reference(project):
    pytest.importorskip("torch")
    project.write({"solution.cu": TRANSPOSE, "transpose_ref.py": TENSORS})
    done = project.run("bench", "solution.cu", "--ref=transpose_ref.py", "--M=10000", "--N=1000", "--repeat=20")
    print(done.stdout)
    assert done.returncode == 0, done.stderr
    assert "ALL PASS ✓" in done.stdout, done.stderr
    assert "FAIL" not in done.stdout, done.stderr
    assert "20 calls, device time" in done.stdout
    assert 0.2 < float(re.search(r"Speedup: ([\d.]+)x", done.stdout)[1]) < 20


ON_THE_HOST = """
float *in, *out;
cudaMalloc(&in, 4 * n), cudaMalloc(&out, 4 * n);
cudaMemcpy(in, x, 4 * n, cudaMemcpyDefault);
twice<<<(n + 255) / 256, 256>>>(in, out, n);
cudaMemcpy(y, out, 4 * n, cudaMemcpyDefault);
cudaFree(in), cudaFree(out);
"""


@pytest.mark.parametrize(
    ("flags", "library", "memory", "host"),
    [
        ("-lib", "libk.a", "device", LAUNCH),
        ("-lib -rdc=true", "libk.a", "device", LAUNCH),
        ("-shared", "libk.so", "host", ON_THE_HOST),
    ],
    ids=["static", "relocatable", "host"],
)
def test_an_own_build(project, flags, library, memory, host):
    build = f"nvcc -arch=native -Xcompiler -fPIC {flags} {CUDA_SOURCE} -o {library}"
    top = f'build = "{build}"\nlibrary = "{library}"\nmemory = "{memory}"'
    slower = {CUDA_SOURCE: launcher(host, cycles=900_000)}
    result = gate(project, cuda_kernel(launcher(host), top), slower, cases=["main"])
    assert verdicts(result) == {"double:main": "slower"}, said(result)


def test_a_python_entry_on_the_events_clock(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_CLOCK", "events")
    result = gate(project, raw(), {HEADER: device_function(cycles=400_000)}, cases=["main"])
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert result.machine.gpu_clock == "events", said(result)


def test_bench_on_a_file_that_sets_up_cuda_tensors(project):
    pytest.importorskip("torch")
    kernel = """
        import torch
        def setup(N=8, seed=0):
            return {"inputs": {"x": torch.rand(N).cuda(), "y": torch.zeros(N).cuda(), "N": N}, "outputs": ["y"]}
        def run_kernel(**inputs):
            torch.mul(inputs["x"], 2, out=inputs["y"])
    """
    project.write({"k.py": kernel, "k_ref.py": "def reference(*, x, y, N): y.copy_(x + x)"})
    done = project.run("bench", "k.py", "--N=5000")
    assert done.returncode == 0, done
    assert "ALL PASS ✓" in done.stdout, done
    assert "device time" in done.stdout, done


def test_the_matrix_ceiling_for_cards_without_warpgroups():
    code = "from perfgate.devices.cuda import ceilings as c; c._WITH_WARPGROUPS = None; print(c.measure().measured)"
    rates = ast.literal_eval(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout)
    print(rates)
    assert rates["float32"] < rates["half"] < 40 * rates["float32"]


def test_sides_that_lock_one_file_alternate(project, tmp_path):
    lock = f"import fcntl\nfcntl.flock(lock := open({str(tmp_path / 'lock')!r}, 'a'), fcntl.LOCK_EX | fcntl.LOCK_NB)"
    before = raw() | {SCRIPT: lock + RAW}
    result = gate(project, before, {HEADER: device_function(cycles=80_000)}, cases=["main"], repeat=5)
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert "apart" in codes(result), said(result)
