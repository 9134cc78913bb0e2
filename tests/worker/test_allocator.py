"""A timed call does not pay again for the pages that the call before it freed."""

import pytest

from python_toys import python_kernel
from suite_toys import gate_suite, library, script
from toys import gate

# Sixteen blocks of 8 MB are more than glibc would ever keep at the top of its heap.
CHURN = """
import os, resource

def churn():
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    blocks = [b"x" * (8 << 20) for _ in range(16)]
    with open(os.environ["FAULT_LOG"], "a") as log:
        print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before, file=log)
    return len(blocks)
"""


def gate_kernel(project):
    gate(project, python_kernel(top=CHURN, body="churn(); return 2 * x"), {}, force=True, cases=["main"], repeat=7)


def gate_script(project):
    gate_suite(project, script() | library("churn(); return values", top=CHURN), {}, repeat=7)


@pytest.fixture
def last_calls_faults(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULT_LOG", str(log := tmp_path / "faults"))
    return lambda: min(map(int, log.read_text().split()[-6:]))


@pytest.mark.parametrize("run", [gate_kernel, gate_script])
def test_freed_memory_is_kept(project, last_calls_faults, run):
    run(project)
    assert last_calls_faults() < 16


def test_the_users_own_setting_holds(project, last_calls_faults, monkeypatch):
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "0")
    gate_kernel(project)
    assert last_calls_faults() >= 16
