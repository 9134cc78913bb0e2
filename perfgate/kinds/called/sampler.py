"""One timing run of one case, in a worker that calls the sides in turn on the same buffers."""

import contextlib
import itertools
from collections.abc import Iterator

from perfgate import messages
from perfgate.kinds.called.caller import Caller
from perfgate.kinds.runner import RunnerError, Sampler, SamplingPlan
from perfgate.results import Clock, Side, TimeSeries
from perfgate.worker.protocol import CheckSide, Fault, FaultError, Prime, Sample

_PAUSE = 0.2
"""Seconds between a worker's reports. It pauses whether or not anyone watches, so that watching changes no time."""
_STRESS_CALLS = 100

_SHARED = SamplingPlan(rules_out_slow_calls=True)
_ISOLATED = SamplingPlan(rules_out_slow_calls=True, agreeing_runs=4)
"""Times differ by a few percent from one process to the next, and an autotuner may choose differently in each."""
_ONE_SAMPLE_A_PROCESS = SamplingPlan(first_batch=8, unit="runs")


class CalledSampler(Sampler):
    plan = _SHARED

    def __init__(self, caller: Caller, case: str, sides: tuple[Side, ...], attempt: int, warmup: int | None) -> None:
        self._caller, self._setup, self._warmup = caller, caller.setups[case], warmup
        self._must_agree = case not in caller.may_disagree
        self._sides = sides[::-1] if attempt else sides  # A confirmation loads the sides in the other order.
        self._seeds = itertools.count(self._setup.seed << 31 | attempt << 28)
        self._is_warm = False
        caller.pool.restart_if_full()
        with self._faults_explained():
            self._worker = caller.worker
            self._worker.prepare(self._setup)
            if caller.has_isolated_sides:
                # The first confirmation starts the processes for the others too.
                later_attempts = _ISOLATED.agreeing_runs - 2 if attempt == 1 else 0
                primed = self._worker.ask(self._setup, Prime(attempt, later_attempts))
                if primed.sides_exclude_each_other:
                    caller.pool.observe([messages.SIDES_EXCLUDE_EACH_OTHER()])
                are_apart = primed.sides_exclude_each_other or self._worker.one_side_at_a_time
                self.plan = _ONE_SAMPLE_A_PROCESS if are_apart else _ISOLATED

    def sample(self, rounds: int, seconds: float) -> dict[Clock, TimeSeries]:
        request = Sample(
            self._sides, rounds, seconds, next(self._seeds), not self._is_warm, self._must_agree, self._warmup, _PAUSE
        )
        self._is_warm = True
        with self._faults_explained():
            reply = self._worker.ask(self._setup, request)
        self._caller.pool.observe(reply.notes)
        return reply.series

    def finish(self) -> None:
        if len(self._sides) == 1 and self._setup.workload.has_reference:  # No other side has verified the timed calls.
            with self._faults_explained():
                self._worker.ask(self._setup, CheckSide("head", 1, redraw=True))

    @contextlib.contextmanager
    def _faults_explained(self) -> Iterator[None]:
        try:
            yield
        except FaultError as error:
            raise self._error_for(error.fault) from None

    def _error_for(self, fault: Fault) -> RunnerError:
        note = self._caller.note_on(fault)
        if fault.party == "head":
            return RunnerError(fault.verdict, note)
        if fault.party != "base":
            return RunnerError("unmeasured", note)
        if self._base_fails_alone():
            return RunnerError("fixed", note)
        return RunnerError("unmeasured", note, messages.BASE_PASSES_ALONE(base=self._caller.pair.names.base))

    def _base_fails_alone(self) -> bool:
        self._caller.pool.restart()
        try:
            for redraw in (False, True):
                self._caller.worker.ask(self._setup, CheckSide("base", _STRESS_CALLS, redraw))
        except FaultError as error:
            return error.fault.party == "base" and error.fault.verdict != "unmeasured"
        return False
