import pytest

import perfgate
from python_toys import IN_PLACE, SCRIPT, python_kernel, script
from toys import SOURCE, TOML, codes, declaration, gate, kernel, said, verdicts


def test_returning_and_writing_in_place_share_a_workload(project):
    head = python_kernel(
        buffers=IN_PLACE, body="np.multiply(x, 2, out=y)", signature="x, /, y, n, unused=0", micros=4000
    )
    result = gate(project, python_kernel(), head)
    assert verdicts(result) == {"double:main": "slower"}
    assert result.rows[0].change > 1.5


def test_a_rewrite_from_c_is_timed_against_it(project):
    result = gate(project, kernel(micros=4000), python_kernel() | {SOURCE: None})
    assert verdicts(result) == {"double:main": "faster"}


def test_several_outputs_are_returned_as_a_tuple_or_by_name(project):
    options = {
        "buffers": 'x = "n"\ny = "n"\ntop = { shape = 1, dtype = "int64" }',
        "reference": "def reference(*, x, **_):\n    return 2 * x, x.argmax()\n",
    }
    base = python_kernel(body="return 2 * x, x.argmax()", **options)
    head = python_kernel(body="return {'top': int(x.argmax()), 'y': x + x}", **options)
    assert verdicts(gate(project, base, head)) == {"double:main": "same"}


FAULTS = {
    "wrong": ("return 3 * x", "wrong", "differ from the reference"),
    "double": ("return 2 * x.astype(float)", "wrong", "returned y as float64, but it is declared as float32"),
    "short": ("return 2 * x[1:]", "wrong", "with the shape (36,)"),
    "lazy": ("return (2 * x).view(type('Lazy', (np.ndarray,), {}))", "wrong", "returned Lazy for y"),
    "input": ("x *= 2; return x", "wrong", "of its input x"),
    "cached": ("return solve.__dict__.setdefault(len(x), 2 * x)", "wrong", "differ from the reference"),
    "tail": ("return 2 * x * (len(x) != 33)", "wrong", "derived"),
    "raises": ("return 1 / 0", "broken", "head: raised ZeroDivisionError"),
    "exits": ("import os; os._exit(0); return x", "broken", "ended its process with exit status 0"),
    "crashes": ("import ctypes; return ctypes.string_at(0)", "broken", "crashed with SIGSEGV"),
    "hangs": ("return time.sleep(20)", "broken", "did not return in 3 s"),
    "typo": ("import nunpy; return x", "broken", "needs the module 'nunpy'"),
    "syntax": ("return 2 *", "broken", "kernels/syntax/double.py:8: invalid syntax"),
}


def test_faults_are_named_and_spare_the_other_kernels(project):
    before = {path: text for name in FAULTS for path, text in python_kernel(name=name, micros=0).items()}
    after = {f"kernels/{name}/double.py": script(body, micros=0) for name, (body, _, _) in FAULTS.items()}
    rows = gate(project, before, after, timeout=0.3).rows
    for name, (_, verdict, words) in FAULTS.items():
        row = next(row for row in rows if row.kernel == name)
        assert row.verdict == verdict, name
        assert words in " ".join(note.text for note in row.notes)
    (note,) = next(row for row in rows if row.kernel == "raises").notes
    assert note.file == "kernels/raises/double.py"
    assert note.line == 8
    assert "return 1 / 0" in note.detail


def test_a_module_that_both_sides_lack_is_unmeasured(project):
    result = gate(project, python_kernel(top="import not_installed"), {SCRIPT: script(top="import not_installed  #")})
    assert list(verdicts(result).values()) == ["unmeasured"]
    assert result.exit_code == 3


def test_loading_and_compiling_stay_out_of_the_times_and_the_time_limit(project):
    top = "time.sleep(0.6)\nimport functools\ncompiled = functools.cache(lambda n: time.sleep(0.6 * (n == 1000)))"
    head = script("compiled(len(x)); return 2 * x", top=top)
    result = gate(project, python_kernel(), {SCRIPT: head}, timeout=0.5, warmup=0)
    assert verdicts(result) == {"double:main": "same"}
    assert max(result.rows[0].head.samples_ns) < 0.5e9


def test_a_change_stands_only_if_several_fresh_processes_find_it(project, tmp_path):
    """Only the first two processes are slow, as if an autotuner had chosen badly in them."""
    # Confirming processes import in any order, so each is counted at its first call.
    top = f"""
import functools

@functools.cache
def is_slow():
    with open({str(tmp_path / "called")!r}, "a") as log:
        log.write(".")
        return log.tell() <= 2
"""
    result = gate(project, python_kernel(), {SCRIPT: script(top=top, micros="3000 if is_slow() else 1000")})
    assert result.rows[0].verdict == "inconclusive"
    assert "unconfirmed" in codes(result)


def test_jit_caches_are_apart(project, tmp_path):
    log = tmp_path / "log"
    top = (
        f"import os; print(os.environ['TRITON_CACHE_DIR'], os.environ['CUPY_CACHE_DIR'], file=open({str(log)!r}, 'a'))"
    )
    gate(project, python_kernel(top=top), {SCRIPT: script("return x + x", top=top)})
    assert len(set(log.read_text().split())) == 4


@pytest.mark.parametrize(("head", "verdict"), [(script(micros=4000), "slower"), (script("return x + x"), "same")])
def test_without_sharing_fresh_processes_alternate(project, monkeypatch, head, verdict):
    monkeypatch.setenv("PERFGATE_SHARING", "0")
    result = gate(project, python_kernel(), {SCRIPT: head}, cases=["main"])
    assert verdicts(result) == {"double:main": verdict}
    assert "apart" in codes(result)
    assert len(result.rows[0].head.samples_ns) in (8, 16, 32)


def test_without_sharing_a_cached_result_is_still_caught(project, monkeypatch):
    monkeypatch.setenv("PERFGATE_SHARING", "0")
    result = gate(project, python_kernel(), {SCRIPT: script(FAULTS["cached"][0])}, cases=["main"])
    assert verdicts(result) == {"double:main": "wrong"}
    assert "wrong-when-timed" in codes(result)


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({SCRIPT: script(signature="x, w")}, "takes 'w'; give it a shape"),
        ({SCRIPT: "def solver(x): return x"}, "did you mean 'solver'"),
        ({SCRIPT: script("pass", signature="x, y")}, 'give a buffer role = "out"'),
        ({TOML: declaration('arrays = "numpy"\nmemory = "device"')}, "numpy arrays cannot be in device memory"),
        ({TOML: declaration('flags = "-O2"')}, "does not apply to a Python entry"),
    ],
)
def test_bad_declarations(project, files, words):
    with pytest.raises(perfgate.UsageError, match=words):
        gate(project, python_kernel(), files)


def test_fixed_counts(project):
    result = gate(project, kernel(), kernel(micros=800), repeat=20, warmup=1)
    assert verdicts(result) == {"double:main": "slower"}
    assert len(result.rows[0].head.samples_ns) == 20
    result = perfgate.compare("HEAD~", "HEAD", project.path, repeat=3)
    assert verdicts(result) == {"double:main": "inconclusive"}
    assert result.exit_code == 3
    assert "--repeat 3 is too few to reach significance, whatever the times; it takes at least 5" in said(result)


def test_pytorch_on_the_cpu(project):
    pytest.importorskip("torch")
    buffers = 'x = { shape = "n", dtype = "bfloat16" }\ny = { shape = "n", dtype = "bfloat16" }'
    base = python_kernel('memory = "host"', buffers, top="import torch")
    head = script("return torch.add(x, x)", 4000, top="import torch")
    assert verdicts(gate(project, base, {SCRIPT: head})) == {"double:main": "slower"}


def test_a_wrapped_function_that_takes_no_keywords(project):
    text = "def _twice(x): return 2 * x\nsolve = (lambda f: lambda *given: f(*given))(_twice)"
    assert verdicts(gate(project, {"README": ""}, python_kernel() | {SCRIPT: text})) == {"double:main": "new"}
