"""CUDA programs and NVBench on a real GPU. The NVBench tests need cuda-bench, whose wheel has the C++ library too."""

import pytest

from suite_toys import cases, gate_suite
from toys import codes, said

pytestmark = [pytest.mark.gpu, pytest.mark.nvcc]

SPIN = "for (long long end = clock64() + cycles; clock64() < end;) {}"
PROGRAM = f"""
#include <cstdlib>
#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>
__global__ void steady(int cycles) {{ {SPIN} }}
__global__ void in_graph(int cycles) {{ {SPIN} }}
__global__ void old_name(int cycles) {{ {SPIN} }}
__global__ void new_name(int cycles) {{ {SPIN} }}
int main() {{
    cudaStream_t stream;
    cudaGraph_t graph;
    cudaGraphExec_t ready;
    cudaStreamCreate(&stream);
    cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal);
    in_graph<<<2, 32, 0, stream>>>(GRAPH);
    cudaStreamEndCapture(stream, &graph);
    cudaGraphInstantiate(&ready, graph, 0);
    for (int round = 0; round < 20; round++) {{
        steady<<<1, 32, 0, stream>>>(50000);
        steady<<<dim3(GRID, 2), 64, 0, stream>>>(50000);
        cudaGraphLaunch(ready, stream);
        MORE;
    }}
    return cudaDeviceSynchronize();
}}
"""
TIMES_ITSELF = f"""
#include <chrono>
#include <cstdio>
__global__ void spin(int cycles) {{ {SPIN} }}
int main() {{
    cudaFree(0);
    const auto start = std::chrono::steady_clock::now();
    auto seconds = [&] {{ return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count(); }};
    int calls = 0;
    for (; CONDITION; calls++) {{
        spin<<<1, 32>>>(500000);
        cudaDeviceSynchronize();
    }}
    printf("%d calls in %f s\\n", calls, seconds());
    return cudaGetLastError();
}}
"""
NVBENCH = f"""
#include <nvbench/nvbench.cuh>
__global__ void spin(int cycles) {{ {SPIN} }}
template <class T> void timed(nvbench::state &state, nvbench::type_list<T>) {{
    const auto size = state.get_int64("Size");
    if (size == 8) return state.skip("Too large");
    const int cycles = size == 2 && sizeof(T) == 4 ? CYCLES : 50000;
    state.exec([=](nvbench::launch &launch) {{ spin<<<1, 32, 0, launch.get_stream()>>>(cycles); }});
}}
NVBENCH_BENCH_TYPES(timed, NVBENCH_TYPE_AXES(nvbench::type_list<float, double>))
    .add_int64_power_of_two_axis("Size", {{0, 1, 2, 3}});
void unwanted(nvbench::state &) {{ abort(); }}
NVBENCH_BENCH(unwanted);
NVBENCH_MAIN
"""
CUDA_BENCH = f"""
import sys, cupy, cuda.bench, lib
spin = cupy.RawKernel('extern "C" __global__ void spin(int cycles) {{ {SPIN} }}', "spin")

def timed(state):
    cycles = cupy.int32(lib.CYCLES if state.get_string("Mode") == "changed" else 50000)

    def launch(launch):
        with cupy.cuda.ExternalStream(launch.get_stream().addressof()):
            spin((1,), (32,), (cycles,))

    state.exec(launch)

cuda.bench.register(timed).add_string_axis("Mode", ["steady", "changed"])
cuda.bench.run_all_benchmarks(sys.argv)
"""


def program(graph=50000, grid=4, more=""):
    return {"main.cu": f"#define GRAPH {graph}\n#define GRID {grid}\n#define MORE {more}\n{PROGRAM}"}


def gate_program(project, before, after):
    return gate_suite(project, before, after, build="nvcc -arch=native main.cu", run="./a.out", threshold="20%")


def test_each_kernel_and_shape_has_a_row_and_a_split_kernel_shows_in_the_total(project):
    base = program(more="old_name<<<1, 32, 0, stream>>>(50000)")
    head = program(100000, 8, "for (int half = 0; half < 2; half++) new_name<<<1, 32, 0, stream>>>(90000)")
    result = gate_program(project, base, head)
    assert cases(result) == {
        "steady grid=1 block=32": "same",
        "steady grid=8x2 block=64": "same",
        "in_graph grid=2 block=32": "slower",
        "old_name grid=1 block=32": "removed",
        "new_name grid=1 block=32": "new",
        "all kernels": "slower",
    }, said(result)
    assert "launches 80 → 100" in said(result)
    assert {row.clock for row in result.rows if row.head} == {"device"}
    assert result.machine.gpu


def test_with_launches_that_vary_there_is_no_total_and_a_new_kernel_does_not_pass(project):
    varying = "if (round == 0) for (int left = 1 + getpid() % 997; left--;) old_name<<<1 + getpid() % 997, 32>>>(50000)"
    result = gate_program(project, program(more=varying), program(more=f"{varying}; new_name<<<1, 32>>>(1)"))
    assert cases(result)["old_name"] == "same", said(result)
    assert cases(result)["new_name grid=1 block=32"] == "unmeasured"
    assert "all kernels" not in cases(result)


@pytest.mark.parametrize(
    ("fault", "reason"),
    [("if (round == 3) return 7", "status 7"), ("if (round == 3) abort()", "SIGABRT")],
)
def test_a_head_that_fails_alone_too_is_broken(project, fault, reason):
    result = gate_program(project, program(), program(more=fault))
    assert {row.verdict for row in result.rows} == {"broken"}, said(result)
    assert reason in said(result)
    assert result.exit_code == 1


def test_a_head_that_repairs_a_failing_base_is_fixed(project):
    result = gate_program(project, program(more="if (round == 3) return 7"), program())
    assert {row.verdict for row in result.rows} == {"fixed"}, said(result)
    assert result.exit_code == 0


def test_programs_that_lock_one_file_are_both_timed(project, tmp_path):
    lock = f'if (round == 0 && flock(creat("{tmp_path}/lock", 0600), LOCK_EX | LOCK_NB)) return 7'
    result = gate_program(project, program(more=lock), program(100000, more=lock))
    assert cases(result)["in_graph grid=2 block=32"] == "slower", said(result)
    assert cases(result)["steady grid=1 block=32"] == "same", said(result)


def test_a_program_that_opens_the_gpu_and_launches_nothing_is_timed_whole(project):
    files = {"main.cu": "int main() { return cudaFree(0); }"}
    result = gate_suite(project, files, {}, build="nvcc main.cu", run="./a.out", repeat=2)
    assert list(cases(result)) == ["whole process"], said(result)


@pytest.mark.parametrize(("condition", "is_self_paced"), [("calls < 1000", False), ("seconds() < 4", True)])
def test_a_whole_cuda_program_is_unmeasured_only_if_its_own_clock_stops_it(project, condition, is_self_paced):
    files = {"main.cu": f"#define CONDITION {condition}\n{TIMES_ITSELF}"}
    files[".perfgate.toml"] = '[suites.s]\nbuild = "nvcc -arch=native main.cu"\nrun = "./a.out"\nharness = "process"\n'
    result = gate_suite(project, files, {}, repeat=1)
    assert list(cases(result)) == ["whole process"], said(result)
    assert ("self-paced" in codes(result)) == is_self_paced, said(result)


def test_a_cpp_nvbench_program_keeps_the_users_benchmarks_and_axes(project):
    bench = pytest.importorskip("cuda.bench")
    library = bench.get_nvbench_library_dir()
    build = (
        f"nvcc -arch=native --expt-relaxed-constexpr -I{bench.get_nvbench_include_dir()} bench.cu -L{library} "
        f"-lnvbench -Xlinker -rpath={library} -o bench"
    )
    base, head = ({"bench.cu": f"#define CYCLES {cycles}\n{NVBENCH}"} for cycles in (50000, 100000))
    run = "./bench -b timed -a 'Size[pow2]=[1,3]' --json mine.json"
    result = gate_suite(project, base, head, build=build, run=run, threshold="20%")
    assert cases(result) == {
        "timed T=F32 Size=2": "slower",
        "timed T=F64 Size=2": "same",
        "timed T=F32 Size=8": "skipped",
        "timed T=F64 Size=8": "skipped",
    }, said(result)


def test_a_cuda_bench_script(project):
    pytest.importorskip("cuda.bench")
    files = {"bench.py": CUDA_BENCH, "lib.py": "CYCLES = 50000"}
    result = gate_suite(project, files, {"lib.py": "CYCLES = 100000"}, threshold="20%")
    assert cases(result) == {"timed Mode=steady": "same", "timed Mode=changed": "slower"}, said(result)
