"""Kernels in a library that make or CMake builds."""

import shutil
import subprocess

import pytest

from toys import DOUBLING, HONEST, declaration, gate, said, source, verdicts

MAKEFILE = """
out/libk.so: src/k.c out/libwait.so
\t$(CC) -O2 -fPIC -shared $< -o $@ -Lout -lwait -Wl,-rpath,'$$ORIGIN'
out/libwait.so: src/wait.c
\tmkdir -p out && echo built >> {log} && $(CC) -fPIC -shared $< -o $@ -Wl,-soname,libwait.so
"""
CMAKE = """
cmake_minimum_required(VERSION 3.16)
project(k CXX)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_library(k {kind} k.cpp)
"""
TEMPLATE = """
#include <chrono>
namespace ops {{
typedef float real;
template <class T, unsigned Unroll> bool twice(const T *x, T *y, real factor, long n) {{
    static const auto wait = std::chrono::microseconds({micros});
    auto end = std::chrono::steady_clock::now() + wait;
    for (long i = 0; i < n; i++) y[i] = factor * x[i];
    while (std::chrono::steady_clock::now() < end) {{}}
    return true;
}}
template bool twice<float, 4>(const float *, float *, real, long);
}}
"""


def declared(name="double", build="make", extra=""):
    top = f'source = "../../src/k.h"\nbuild = "{build}"\nlibrary = "out/libk.so"\nthreshold = "20%"\n{extra}'
    return {f"kernels/{name}/kernel.toml": declaration(top), f"kernels/{name}/k_ref.py": DOUBLING}


@pytest.fixture
def made(tmp_path):
    return declared() | {
        "Makefile": MAKEFILE.format(log=tmp_path / "log").encode(),
        "src/k.h": "#include <missing.h>\nAPI void solve(const float *x, float *y, int n);",
        "src/k.c": "int micros(void);" + source(micros="micros()"),
        "src/wait.c": "int micros(void) { return 500; }",
        "README": "",
    }


def test_each_side_has_its_own_dependent_libraries_and_builds_once(project, made, tmp_path):
    result = gate(project, made | declared("other"), {"src/wait.c": "int micros(void) { return 2000; }"})
    assert verdicts(result) == {"double:main": "slower", "other:main": "slower"}
    assert (tmp_path / "log").read_text().split() == ["built"] * 2
    assert not (project.path / "out").exists()


def test_a_change_that_the_build_does_not_read_is_identical_and_then_needs_no_build(project, made, tmp_path):
    assert verdicts(gate(project, made, {"README": "words"})) == {"double": "identical"}
    (tmp_path / "log").unlink()
    assert verdicts(gate(project, {}, {"README": "more words"})) == {"double": "identical"}
    assert not (tmp_path / "log").exists()
    wrong = "int micros(void);" + source(HONEST + "y[n] = 0;", "micros()")
    assert set(verdicts(gate(project, {}, {"src/k.c": wrong})).values()) == {"wrong"}


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs cmake")
@pytest.mark.parametrize(("kind", "library"), [("SHARED", "libk.so"), ("STATIC", "libk.a")])
def test_a_template_with_a_status_and_a_static_of_its_own(project, kind, library):
    top = f'entry = "twice<float, 4>"\nbuild = "cmake -B b && cmake --build b"\nlibrary = "b/{library}"'
    toml = declaration(top, cases="main = { n = 1000, factor = 2 }", checks="")
    files = {"CMakeLists.txt": CMAKE.format(kind=kind), "k.cpp": TEMPLATE.format(micros=500), "kernel.toml": toml}
    before = {f"kernels/k/{name}": text for name, text in (files | {"k_ref.py": DOUBLING}).items()}
    assert verdicts(gate(project, before, {"kernels/k/k.cpp": TEMPLATE.format(micros=2000)})) == {"k:main": "slower"}


def test_an_entry_in_a_namespace_is_not_mistaken_for_a_c_function_of_its_name(project):
    code = """
        extern "C" void twice(const float *x, float *y, int n) { for (int i = 0; i < n; i++) y[i] = 2 * x[i]; }
        namespace v2 { void twice(const float *x, float *y, int n) { for (int i = 0; i < n; i++) y[i] = 3 * x[i]; } }
    """
    top = 'entry = "v2::twice"\nsource = "../../k.cpp"\nbuild = "c++ -shared -fPIC k.cpp -o k.so"\nlibrary = "k.so"'
    files = {"k.cpp": code, "kernels/k/kernel.toml": declaration(top, checks=""), "kernels/k/k_ref.py": DOUBLING}
    assert verdicts(gate(project, {"README": ""}, files)) == {"k:main": "wrong"}


@pytest.mark.parametrize(
    ("head", "verdict", "words"),
    [
        ({"src/k.c": "oops"}, "broken", "`make` ended with exit status 2: src/k.c:1:1: error"),
        ({"src/k.c": "void solver(void) {}"}, "broken", "libk.so does not export solve()"),
        (declared(build="true"), "broken", "`true` did not make out/libk.so"),
        (declared(build="sleep 20", extra="build_timeout = 0.2"), "broken", "did not finish in 0.2 s"),
        (declared(build="PATH=/nowhere make"), "unmeasured", "needs make, which was not found"),
    ],
)
def test_a_failing_build_says_why(project, made, head, verdict, words):
    result = gate(project, made, head)
    assert verdicts(result) == {"double": verdict}, said(result)
    assert words in said(result), said(result)


@pytest.mark.parametrize(
    "cause", ["src/k.h:7:2: error: no such type", "k.c:(.text+0x9): undefined reference to f", "CMake Error at a:1"]
)
def test_the_cause_is_found_among_harmless_probes_and_later_output(project, made, cause):
    log = ["-- Looking for windows.h - not found", "-- Looking for error.h", *["-- A probe"] * 50, cause]
    files = {"log": "\n".join([*log, *["[ 50%] Building"] * 100, "make: *** Stop"])}
    (note,) = gate(project, made, files | declared(build="cat log; false")).rows[0].notes
    assert note.text.endswith(f"status 1: {cause}")
    assert cause in note.detail.splitlines()[:5]
    assert note.detail.endswith("make: *** Stop")


def test_only_the_tail_of_the_log_is_kept(project, made):
    (note,) = gate(project, made, declared(build="seq 100000; false")).rows[0].notes
    assert note.detail.split() == [str(number) for number in range(99971, 100001)]


def test_a_failing_status_is_broken(project, made):
    failing = {"src/k.h": "int solve(const float *x, float *y, int n);", "src/k.c": "int solve() { return 7; }"}
    assert "returned status 7" in said(gate(project, made, failing))


def test_a_library_from_the_working_tree_is_refused(project, made, monkeypatch):
    project.commit(made | {".gitignore": "out"})
    subprocess.run(["make"], cwd=project.path, check=True)
    monkeypatch.setenv("LD_LIBRARY_PATH", str(project.path / "out"))
    result = gate(project, {}, {"src/wait.c": "int micros(void) { return 2000; }"})
    assert result.exit_code == 3
    assert "libwait.so from the working tree" in said(result)


def test_paths_into_the_working_tree_are_redirected_or_refused(project, made, monkeypatch):
    monkeypatch.setenv("ROOT", str(project.path))
    slower = {"src/wait.c": "int micros(void) { return 2000; }"}
    makefile = made["Makefile"].replace(b"src/wait.c", b"$(ROOT)/src/wait.c")
    assert verdicts(gate(project, made | {"Makefile": makefile}, slower)) == {"double:main": "slower"}
    result = gate(project, {}, {"Makefile": f"ROOT = {project.path}\n".encode() + makefile})
    assert result.exit_code == 3
    assert "Makefile names the working tree" in said(result)


def test_init_drafts_from_a_header(project, made):
    project.write({name: text for name, text in made.items() if not name.startswith("kernels")})
    done = project.run("init", "src/k.h", "--build", "make", "--library", "out/libk.so")
    assert done.returncode == 0
    assert 'library = "out/libk.so"' in done.stdout
    assert "Passed." in done.stdout


def test_a_file_that_the_library_loads_as_it_runs_counts(project, made):
    """The two libraries are byte-identical. Only a file loaded at run time differs, as a cubin might."""
    loader = """
        #define _GNU_SOURCE
        #include <dlfcn.h>
        #include <stdio.h>
        #include <string.h>
        int micros(void) {
            static int value;
            Dl_info self;
            char path[4096];
            if (!value && dladdr(micros, &self)) {
                strcpy(strrchr(strcpy(path, self.dli_fname), '/'), "/micros");
                fscanf(fopen(path, "r"), "%d", &value);
            }
            return value;
        }
    """
    base = made | declared(build="make && cp src/micros out/") | {"src/wait.c": loader, "src/micros": "500"}
    assert verdicts(gate(project, base, {"src/micros": "2000"})) == {"double:main": "slower"}


@pytest.mark.parametrize(("edit", "is_noted"), [("", True), ("y[0] += 0.0f;", False)], ids=["moved", "edited"])
def test_code_that_only_moved_is_told_from_code_that_changed(project, edit, is_noted):
    """The kernel's time follows its address, as a real one's can."""

    def padded(padding, more=""):
        text = source(HONEST + more, micros="(long)solve % 64 ? 600 : 200").replace("void solve", "PAD\nvoid solve")
        return text.replace("PAD", f'__asm__(".text\\n.balign 64\\n.skip {padding}, 0x90");')

    build = 'build = "cc -shared -fPIC -Wl,-Bsymbolic k.c -o k.so"\nlibrary = "k.so"'
    before = {"kernels/double/kernel.toml": declaration(f'source = "../../k.c"\n{build}'), "k.c": padded(64)}
    result = gate(project, before, {"k.c": padded(16, edit)})
    assert verdicts(result) == {"double:main": "slower"}, said(result)
    assert ("solve starts at byte 0 → 16" in said(result)) == is_noted
