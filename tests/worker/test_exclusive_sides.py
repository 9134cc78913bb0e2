"""Two sides that hold the same lock from their import on are still compared, and neither is blamed."""

import pytest

import suite_toys
from python_toys import SCRIPT, python_kernel, script
from toys import codes, gate, said, verdicts

FAILS, WAITS = "fcntl.LOCK_EX | fcntl.LOCK_NB", "fcntl.LOCK_EX"


def locking(folder, mode, delay=0):
    return f"import fcntl\ntime.sleep({delay})\nfcntl.flock(lock := open({str(folder / 'lock')!r}, 'a'), {mode})"


@pytest.mark.parametrize(
    ("mode", "base_delay", "head_delay", "micros", "verdict"),
    [(FAILS, 0, 0.1, 1000, "same"), (FAILS, 0.1, 0, 3000, "slower"), (WAITS, 0.1, 0, 3000, "slower")],
    ids=["base locks first", "head locks first", "each waits"],
)
def test_the_sides_take_turns(project, tmp_path, mode, base_delay, head_delay, micros, verdict):
    before = python_kernel(top=locking(tmp_path, mode, base_delay))
    after = {SCRIPT: script(micros=micros, top=locking(tmp_path, mode, head_delay))}
    result = gate(project, before, after, cases=["main"], budget=30)
    assert verdicts(result) == {"double:main": verdict}, said(result)
    assert "cannot be loaded at once" in said(result)


def test_their_outputs_are_still_compared(project, tmp_path):
    top = locking(tmp_path, FAILS)
    result = gate(project, python_kernel(top=top, reference=None), {SCRIPT: script("return 3 * x", top=top)})
    assert set(verdicts(result).values()) == {"wrong"}, said(result)


def test_a_side_that_fails_alone_too_is_broken(project):
    result = gate(project, python_kernel(), {SCRIPT: script(top="raise OSError('no such device')")})
    assert set(verdicts(result).values()) == {"broken"}, said(result)
    assert "no such device" in said(result)
    assert "apart" not in codes(result)


@pytest.mark.parametrize(("base_delay", "head_delay"), [(0, 0.3), (0.3, 0)])
def test_a_suites_sides_run_one_after_the_other(project, tmp_path, base_delay, head_delay):
    before = suite_toys.script() | suite_toys.library(top=locking(tmp_path, FAILS, base_delay))
    after = suite_toys.library(milliseconds=3, top=locking(tmp_path, FAILS, head_delay))
    result = suite_toys.gate_suite(project, before, after, budget=0.5)
    assert suite_toys.cases(result) == {"work": "slower"}, said(result)


@pytest.mark.parametrize(("base_delay", "head_delay"), [(0, 0.1), (0.1, 0)])
def test_whole_programs_that_lock_one_file_are_both_timed(project, tmp_path, base_delay, head_delay):
    def program(delay):
        return {"bench.py": f"import time\n{locking(tmp_path, FAILS, delay)}\ntime.sleep({0.3 - delay})"}

    result = suite_toys.gate_suite(project, program(base_delay), program(head_delay), budget=10)
    assert list(verdicts(result).values()) == ["same"], said(result)
