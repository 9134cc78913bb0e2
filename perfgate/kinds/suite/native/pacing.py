"""Recognises a benchmark that repeats its work until its own clock says stop. It takes as long for slow code as fast.

Such a program ends sooner when its clock runs fast, and prints other figures. One that only waits prints the same.
A slow clock would not do: every timed wait would end at once, which can slow Python's threads a hundredfold.
"""

import time
from pathlib import Path

from perfgate.build import own_code
from perfgate.kinds.suite.failures import SideError
from perfgate.kinds.suite.native.launcher import FinishedRun, Invocation, Launcher

_SOURCE = Path(__file__).with_name("fast_clock.c")
_SHORTER = 0.6


def is_self_paced(invocation: Invocation, launcher: Launcher, usual: list[FinishedRun]) -> bool:
    """`usual` are its runs so far."""
    library = own_code.build(_SOURCE, "libperfgate_fast_clock.so", ("-shared", "-fPIC", "-ldl"), launcher.scratch)
    preloaded = {**invocation.env, **launcher.variables}.get("LD_PRELOAD", "")
    variables = {"LD_PRELOAD": f"{preloaded} {library}"}

    def ends_sooner_than(runs: list[FinishedRun]) -> bool:
        seconds, start = min(each.nanoseconds for each in runs) / 1e9, time.monotonic()
        try:
            output = launcher.run(invocation, variables=variables, timeout=2 * seconds + 1).output
        except SideError:  # The fast clock may set off a time limit of its own, or make it wait far too long.
            return False
        return time.monotonic() - start < _SHORTER * seconds and output != runs[-1].output

    # The machine may only have become quieter, so the finding must hold against a new run too.
    return ends_sooner_than(usual) and ends_sooner_than([*usual, launcher.run(invocation)])
