"""Scripts as they really are: they sweep, change, write files, crash and hang."""

import pytest

import perfgate
from suite_toys import RUN, cases, gate_suite, library, outcome, script, table
from toys import codes, said

SWEEP = """
import timeit

def bench(count, direction, folder):
    values = [1.0] * count
    timeit.timeit(lambda: lib.work(values), number=1)

for count in {counts}:
    for direction in ("forward", "backward"):
        bench(count, direction, __file__)
"""
NAMED = "for name in {names!r}:\n    perfgate.measure(name, lambda: lib.work(name))"
FORGIVING = """
for name in "ab":
    try:
        perfgate.measure(name, lambda: lib.work(name))
    except ZeroDivisionError:
        pass
"""


def named(names):
    return script(NAMED.format(names=names))


def failing_on(name, statement):
    return library(f"if values == {name!r}: {statement}\n    return values", top="import ctypes, os")


def test_rows_are_named_by_the_labels_that_vary(project):
    result = gate_suite(project, script(SWEEP.format(counts=[1, 2])) | library(), {})
    names = [f"bench count={count} direction={way}" for count in (1, 2) for way in ("forward", "backward")]
    assert cases(result) == dict.fromkeys(names, "same")


def test_a_tuple_that_is_unpacked_into_labels_is_not_one_itself(project):
    text = SWEEP.partition("for count")[0] + "for each in [(1, 'up'), (1, 'down'), (2, 'up')]: bench(*each, None)"
    names = ["bench count=1 direction=up", "bench count=1 direction=down", "bench count=2 direction=up"]
    assert cases(gate_suite(project, script(text) | library(), {})) == dict.fromkeys(names, "same")


def test_a_case_pattern_selects_by_any_label(project):
    files = script(SWEEP.format(counts=[1, 2])) | library()
    result = gate_suite(project, files, {}, cases=["direction=backward count=2"])
    assert cases(result) == {"bench count=2 direction=backward": "same"}


def test_a_case_pattern_that_selects_nothing_is_a_usage_error(project):
    with pytest.raises(perfgate.UsageError, match="selects no benchmark; the first of them are work"):
        gate_suite(project, script() | library() | table(), {}, cases=["nosuch"])


def test_a_suite_that_lacks_the_selected_case_is_left_out(project):
    tables = {".perfgate.toml": f'[suites.s]\nrun = "{RUN}"\n[suites.other]\nrun = "python other.py"'}
    files = script() | library() | tables | {"other.py": "import perfgate\nperfgate.measure('rest', lambda: 1)"}
    assert cases(gate_suite(project, files, {}, cases=["work"])) == {"work": "same"}


def test_a_mistyped_command_is_not_identical_on_a_clean_tree(project):
    project.commit(script() | library())
    result = perfgate.compare("HEAD", None, project.path, run="python bnech.py")
    assert cases(result) == {None: "unmeasured"}
    assert "bnech.py" in said(result)


def test_added_removed_and_reordered_benchmarks_pair_by_name(project):
    slower_c = library("spin(1.5 * (values == 'c')); return values")
    result = gate_suite(project, named("abc") | library("return values"), named("cda") | slower_c)
    assert cases(result) == {"a": "same", "b": "removed", "c": "slower", "d": "new"}, said(result)


def test_renaming_every_benchmark_does_not_pass(project):
    result = gate_suite(project, named("ab") | library(), named("cd"))
    assert result.exit_code == 3


def test_confirmation_calls_only_the_rows_in_doubt_more_than_once(project, tmp_path):
    log = f"open({str(tmp_path / 'log')!r}, 'a').write(f'{{os.getpid()}} {{values}},')"
    base, head = (library(f"{log}; spin({extra} * (values == 'b')); return 1", top="import os") for extra in (0, 2))
    assert cases(gate_suite(project, named("abc") | base, head)) == {"a": "same", "b": "slower", "c": "same"}
    calls = (tmp_path / "log").read_text().split(",")[:-1]
    processes = {call.split()[0] for call in calls}
    assert len(processes) >= 4
    assert sum(calls.count(f"{each} a") > 1 for each in processes) == 2
    assert sum(f"{each} c" in calls for each in processes) == 2


@pytest.mark.parametrize(
    ("statement", "words"),
    [("raise ValueError('no b')", "ValueError: no b"), ("ctypes.string_at(0)", "SIGSEGV"), ("spin(9000)", "progress")],
)
def test_a_failure_in_head_is_broken_and_earlier_rows_are_kept(project, statement, words):
    files = named("abc") | library("return values")
    result = gate_suite(project, files, failing_on("b", statement), timeout=3)
    assert cases(result) == {"a": "same", "b": "broken"}, said(result)
    assert words in said(result)
    assert result.exit_code == 1


def test_a_failure_on_both_sides_is_not_measured(project):
    result = gate_suite(project, named("abc") | failing_on("b", "1 / 0"), {})
    assert cases(result)["a"] == "same"
    assert "fails on both sides" in said(result)
    assert result.exit_code == 3


def test_a_failure_in_base_alone_is_fixed(project):
    result = gate_suite(project, named("ab") | failing_on("b", "1 / 0"), library("return values"))
    assert cases(result) == {"a": "same", "b": "fixed"}


def test_a_failure_that_the_script_expects_on_both_sides_is_skipped(project):
    result = gate_suite(project, script(FORGIVING) | failing_on("a", "1 / 0"), {})
    assert cases(result) == {"a": "skipped", "b": "same"}


@pytest.mark.parametrize(("error", "code"), [("CuptiError", "no-clock"), ("KeyError", "internal")])
def test_a_failure_of_perfgates_own_on_both_sides_is_not_the_scripts_skip(project, error, code):
    breaks_timing = f"""
    from unittest import mock
    from perfgate.devices.cuda.cupti import CuptiError

    perfgate.measure("a", lambda: lib.work(values))
    with mock.patch("perfgate.injected.timing.TimedBatch.end", side_effect={error}):
        perfgate.measure("b", lambda: lib.work(values))
    """
    result = gate_suite(project, script(breaks_timing) | library(), {})
    assert cases(result) == {"a": "same", "b": "unmeasured"}
    assert code in codes(result)
    assert result.exit_code == 3


@pytest.mark.parametrize("has_base", [True, False])
def test_a_script_that_skips_every_benchmark_does_not_pass(project, cli, has_base):
    project.commit(script(FORGIVING) | library("1 / 0") | table())
    done = cli(project.path, *(("compare", "HEAD", "--force") if has_base else ("baseline", "record")))
    assert done.returncode == 3, done.stdout
    assert "every benchmark skips itself" in done.stdout


def test_a_failure_that_the_script_expects_is_left_out_of_its_baseline(project, cli):
    project.commit(script(FORGIVING) | failing_on("a", "1 / 0") | table())
    done = cli(project.path, "baseline", "record")
    assert done.returncode == 0, done.stdout
    assert "1 recorded" in done.stdout


def test_a_script_that_ends_early_in_head_does_not_pass_its_lost_rows_in_silence(project):
    result = gate_suite(project, named("abc") | library("return values"), failing_on("b", "os._exit(0)"))
    assert result.exit_code == 1, said(result)


def test_a_missing_module_is_named(project):
    result = gate_suite(project, script("import absent_package") | library(), {})
    assert "needs the module 'absent_package'" in said(result)
    assert result.exit_code == 3


def test_a_script_may_print_write_start_processes_and_ask_for_its_version(project):
    text = """
        import importlib.metadata, subprocess, sys
        assert importlib.metadata.version("my-lib") == "1.2"
        print("x" * 3_000_000)
        open("results.csv", "w").write("1")
        subprocess.run([sys.executable, "inner.py"], check=True)
    """
    files = {"pyproject.toml": '[project]\nname = "my-lib"\nversion = "1.2"\n', "inner.py": script()["bench.py"]}
    project.commit(script(text) | library() | files)
    project.write(library(milliseconds=1.5))
    result = perfgate.compare("HEAD", None, project.path, run=RUN, threshold="60%")
    assert outcome(result) == ("slower", "outputs"), said(result)
    assert project.git("status", "--porcelain", "--ignored") == "M lib.py"


def test_the_working_tree_is_never_written_even_by_its_absolute_path(project):
    result = gate_suite(project, script(f"open({str(project.path / 'out')!r}, 'w')") | library(), {})
    assert "keeps a suite from writing" in said(result)
    assert not (project.path / "out").exists()


def test_each_side_imports_its_own_package_from_src_over_an_editable_install(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(project.path / "src"))
    base, head = ({"src/lib/__init__.py": library(milliseconds=each)["lib.py"]} for each in (0.3, 1.5))
    assert outcome(gate_suite(project, script() | base, head)) == ("slower", "outputs")


def test_the_sides_can_run_one_after_the_other(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_SHARING", "0")
    head = library("spin(1.5 * (values == 'b')); return values.replace('c', 'd')")
    result = gate_suite(project, named("abc") | library("return values"), head)
    assert cases(result) == {"a": "same", "b": "slower", "c": "wrong"}, said(result)
    assert "one after the other" in said(result)


def test_a_change_to_a_file_that_it_never_reads_leaves_it_identical_from_the_second_run_on(project):
    files = script() | library() | table() | {"notes.txt": "1"}
    assert cases(gate_suite(project, files, {"notes.txt": "2"}, force=False)) == {"work": "same"}
    assert cases(gate_suite(project, table(), {"notes.txt": "3"}, force=False)) == {None: "identical"}
    assert cases(gate_suite(project, table(), library(milliseconds=1.5), force=False)) == {"work": "slower"}
