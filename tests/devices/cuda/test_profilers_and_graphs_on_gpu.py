"""Whatever else uses CUPTI or the GPU's memory, a time is either right or not given."""

import subprocess
import sys

import pytest

from cuda_toys import CUDA_SOURCE, cuda_kernel, launcher
from suite_toys import gate_suite
from toys import gate, said

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

GRAPH = """static cudaGraphExec_t runnable; static cudaStream_t stream; static const float *from, *to; static int count;
    if (from != x || to != y || count != n) {
        cudaGraph_t graph; from = x; to = y; count = n;
        cudaStreamCreate(&stream);
        cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed);
        twice<<<(n + 255) / 256, 256, 0, stream>>>(x, y, n);
        cudaStreamEndCapture(stream, &graph);
        cudaGraphInstantiate(&runnable, graph, 0);
    }
    cudaGraphLaunch(runnable, stream);"""
SCRIPT = """
import perfgate, torch

x = torch.ones(1 << 26, device="cuda")
y = torch.empty_like(x)
def work():
    torch.neg(x, out=y)

work()
graph = torch.cuda.CUDAGraph()
with torch.cuda.graph(graph):
    work()
perfgate.measure("plain", work)
perfgate.measure("graph", graph.replay)
with torch.profiler.profile():
    work()
    torch.cuda.synchronize()
perfgate.measure("after the profiler", work)
"""


def test_a_kernel_takes_as_long_in_a_graph(project):
    before, after = launcher(cycles=400_000), launcher(GRAPH, cycles=400_000)
    [row] = gate(project, cuda_kernel(before), {CUDA_SOURCE: after}, threshold="5%").rows
    assert row.clock == "device"
    assert row.verdict == "same"


@pytest.mark.torch
def test_a_suite_with_a_graph_and_pytorchs_profiler(project):
    result = gate_suite(project, {"bench.py": SCRIPT}, {})
    rows = {row.case: row for row in result.rows}
    plain = rows["plain"].head.median_ns
    assert rows["graph"].head.median_ns == pytest.approx(plain, rel=0.1)
    if rows["after the profiler"].head is None:
        assert rows["after the profiler"].verdict == "unmeasured", said(result)
        assert "PERFGATE_CLOCK=events" in said(result)
    else:
        assert rows["after the profiler"].head.median_ns == pytest.approx(plain, rel=0.1)


def test_a_full_gpu_is_a_memory_error():
    code = "from perfgate.devices.cuda.memory import CudaMemory; CudaMemory().allocate(1 << 42)"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.stderr.splitlines()[-1] == "MemoryError"
