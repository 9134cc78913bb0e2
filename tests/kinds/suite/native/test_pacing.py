"""A benchmark that runs for a fixed time takes that time however slow its code has become."""

import pytest

from suite_toys import cases, gate_suite
from toys import codes, said

PROGRAM = """
#include <stdio.h>
#include <sys/time.h>
#include <time.h>

double monotonic() {{ struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t); return t.tv_sec + t.tv_nsec / 1e9; }}
double of_day() {{ struct timeval t; gettimeofday(&t, 0); return t.tv_sec + t.tv_usec / 1e6; }}
double of_process() {{ return (double)clock() / CLOCKS_PER_SEC; }}

int main() {{
    long calls = 0;
    double start = {clock}();
    for (; {condition}; calls++)
        for (volatile int step = 0; step < {steps}; step++) {{}}
    printf("%.0f ns a call\\n", ({clock}() - start) / calls * 1e9);
}}
"""
FOR_A_TIME = "{clock}() - start < 0.3"


def gate_tenfold_work(project, clock="monotonic", condition=FOR_A_TIME):
    parts = {"clock": clock, "condition": condition.format(clock=clock)}
    base, head = ({"main.c": PROGRAM.format(steps=steps, **parts)} for steps in (1000, 10_000))
    return gate_suite(project, base, head, build="cc -O2 main.c", run="./a.out")


@pytest.mark.parametrize("clock", ["monotonic", "of_day", "of_process"])
def test_a_program_that_repeats_for_a_fixed_time_does_not_pass(project, clock):
    result = gate_tenfold_work(project, clock)
    assert cases(result) == {"whole process": "unmeasured"}
    assert "give it a fixed number of iterations" in said(result)
    assert "self-paced" in codes(result)
    assert "perfgate accept" not in said(result)
    assert result.exit_code == 3


def test_neither_does_a_python_script_with_a_loop_of_its_own(project):
    text = """import time
start, calls = time.perf_counter(), 0
while time.perf_counter() - start < 0.6:
    sum(range({}))
    calls += 1
print(calls)
"""
    result = gate_suite(project, {"bench.py": text.format(100)}, {"bench.py": text.format(1000)})
    assert cases(result) == {"whole process": "unmeasured"}


def test_a_program_that_times_a_fixed_amount_of_work_is_measured(project):
    assert cases(gate_tenfold_work(project, condition="calls < 10000")) == {"whole process": "slower"}


def test_so_is_one_that_sleeps_and_has_threads(project):
    text = """import threading, time
start = time.perf_counter()
threads = [threading.Thread(target=lambda: [each for each in range(300_000)]) for _ in range(3)]
for thread in threads:
    thread.start()
for _ in range(5):
    time.sleep({})
print(time.perf_counter() - start)
"""
    result = gate_suite(project, {"bench.py": text.format(0.005)}, {"bench.py": text.format(0.08)})
    assert cases(result) == {"whole process": "slower"}, said(result)
