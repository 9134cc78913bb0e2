"""Runs a suite whose Python calls a timer: its benchmarks as they come, and then again those that are in doubt."""

import contextlib
import functools
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from perfgate import messages
from perfgate.devices.cuda.counters import Counters
from perfgate.devices.records import Activity
from perfgate.injected.protocol import Arrival, CodeProfile, Warmed
from perfgate.kinds.runner import (
    CheckResult,
    Failed,
    Omitted,
    Passed,
    PlannedCase,
    Runner,
    RunnerError,
    Sampler,
)
from perfgate.kinds.suite import counting, naming
from perfgate.kinds.suite.checking import Checker, WarmCall, warm_and_check
from perfgate.kinds.suite.discovery import BenchmarkPair, Discovery
from perfgate.kinds.suite.failures import SideError
from perfgate.kinds.suite.process import LiveBenchmark
from perfgate.kinds.suite.recording import AnyBenchmark, RecordedBenchmark
from perfgate.kinds.suite.sampler import SuiteSampler
from perfgate.kinds.suite.sides import Revisit, SuiteSides
from perfgate.results import Labels, Note, Side
from perfgate.system import host

_CORES_FOR_SPARES = 6


@dataclass(frozen=True)
class _Found:
    index: int
    result: CheckResult
    activity: dict[Side, Activity]


class PythonRunner(Runner):
    def __init__(self, suite: Runner, sides: SuiteSides, checker: Checker) -> None:
        super().__init__(suite.pair, suite.pool, suite.options)
        self.paths_seen = suite.paths_seen
        self._sides, self._checker = sides, checker
        self._discovery = Discovery(self._sides, self._is_wanted)
        self._found: dict[str, _Found] = {}
        """By the name that a case had when it was discovered."""
        self._paused: dict[Side, tuple[AnyBenchmark, Warmed]] = {}
        self._profiles: dict[int, dict[Side, CodeProfile]] = {}
        """By the benchmark's place among head's."""
        self._revisit: Revisit | None = None
        self._last_to_revisit: PlannedCase | None = None
        self._uses_gpu = False
        self._rng = random.Random(self.options.seed)

    # How the first run of the command went

    @property
    def found_timer(self) -> bool:
        return any(run.arrivals for run in self._discovery.runs.values())

    @property
    def errors(self) -> dict[Side, SideError | None]:
        return {side: run.error for side, run in self._discovery.runs.items()}

    @property
    def output(self) -> str:
        return self._discovery.runs["head"].output

    # Discovering and checking

    def discover(self) -> Iterator[PlannedCase]:
        failing_everywhere = []
        try:
            for paired in self._discovery.pairs():
                if (checked := self._check(paired)) is None:
                    continue
                case, fails_everywhere = checked
                if fails_everywhere:  # How the script ends will show whether it expected that.
                    failing_everywhere.append(case)
                else:
                    yield case
        finally:
            self._sides.stop()
        if not self.found_timer and self._sides.table.harness != "python":
            return
        yield from map(self._settled, failing_everywhere)
        yield from self._removed()
        self.note_reads()
        self._judge_ending()

    def check(self, case: PlannedCase) -> CheckResult:
        return self._found[case.name].result if case.name in self._found else Omitted("removed")

    def final_case(self, name: str) -> PlannedCase | None:
        if name not in self._found or not self._discovery.names["head"]:
            return None
        index = self._found[name].index
        arrival = self._discovery.runs["head"].arrivals[index]
        return naming.planned(self._discovery.names["head"][index], self._discovery.naming.labels(arrival), ("head",))

    def _is_wanted(self, arrival: Arrival) -> bool:
        return all(naming.is_selected(arrival, globs) for globs in (self.options.cases, self.pair.rules.speed_only))

    def _check(self, paired: BenchmarkPair) -> tuple[PlannedCase, bool] | None:
        """Also says whether its code fails on every side. Returns None to have it tried with one side at a time."""
        self._paused = {}
        if paired.arrival.gpu:
            self.pool.use_gpu(paired.arrival.gpu)
        calls = self._sides.on_each(paired.sides, lambda side: warm_and_check(paired.sides[side]))
        errors = [each for each in calls.values() if isinstance(each, SideError)]
        warm = {side: each for side, each in calls.items() if isinstance(each, WarmCall)}
        self._hold({side: (each.benchmark, each.warmed) for side, each in warm.items()})
        try:
            result = self._checker.check(paired, calls)
        except SideError as error:
            errors.append(error)
            result = self._checker.failure(error, error)
        if isinstance(recorded := paired.sides.get("base"), RecordedBenchmark):
            recorded.discard_outputs()
        if any(each.is_out_of_gpu_memory for each in errors) and self._discovery.give_up_sharing():
            return None

        arrival = paired.arrival
        # The real name depends on the benchmarks still to come. This one is for the live view.
        name = f"{naming.spelled(arrival.title, self._varying(paired))} ({paired.index + 1})"
        activity = {side: each.summary.activity for side, each in warm.items() if each.summary.activity}
        self._found[name] = _Found(paired.index, result, activity)
        fails_everywhere = len(errors) == len(self._sides.environments) and not warm
        # A script never sees perfgate's own errors, so its carrying on does not mean that it expected one.
        may_be_skipped = fails_everywhere and not any(each.is_ours for each in errors)
        return naming.planned(name, arrival.labels, tuple({*warm, "head"})), may_be_skipped

    def _varying(self, paired: BenchmarkPair) -> Labels:
        first = next(each for each in self._discovery.runs["head"].arrivals if each.title == paired.arrival.title)
        labels = {} if paired.arrival.is_named else paired.arrival.labels
        return {name: value for name, value in labels.items() if first.labels.get(name) != value}

    def _hold(self, paused: dict[Side, tuple[AnyBenchmark, Warmed]]) -> None:
        self._paused = paused
        for _, warmed in paused.values():
            if warmed.uses_gpu and warmed.gpu:
                self._uses_gpu = True
                self.pool.use_gpu(warmed.gpu, "events" if warmed.why_events else "cupti")
                self.pool.observe([messages.EVENT_TIMER(reason=warmed.why_events)] if warmed.why_events else [])
        if any(isinstance(benchmark, RecordedBenchmark) for benchmark, _ in paused.values()):
            self.pool.observe([messages.SIDES_ALTERNATED()])

    def _settled(self, case: PlannedCase) -> PlannedCase:
        found = self._found[case.name]
        if not any(run.error for run in self._discovery.runs.values()) and not isinstance(found.result, Passed):
            self._found[case.name] = replace(found, result=Omitted("skipped", found.result.notes))
        return case

    def _removed(self) -> Iterator[PlannedCase]:
        runs, names = self._discovery.runs, self._discovery.names
        if "base" not in runs or runs["head"].error or self.pair.rules.speed_only:
            return
        kept = set(names["head"])
        for name, arrival in zip(names["base"], runs["base"].arrivals, strict=True):
            if name not in kept and self._is_wanted(arrival):
                yield naming.planned(name, self._discovery.naming.labels(arrival), ("head",))

    def _judge_ending(self) -> None:
        """Raises if the commands, as a whole, have more to report than their rows do."""
        head, base = self._discovery.runs["head"], self._discovery.runs.get("base")
        names, results = self._discovery.names, [each.result for each in self._found.values()]
        if head.error:
            base_got_further = _is_start_of(names["head"], names["base"])
            last = next((each.result for each in self._found.values() if each.index == len(head.arrivals) - 1), None)
            if not (isinstance(last, Failed) and last.verdict == "broken"):  # That row has said it already.
                raise self._checker.command_error(head.error, base.error if base and not base_got_further else None)
        elif base and base.arrivals and not head.arrivals:
            raise RunnerError("unmeasured", messages.NO_BENCHMARK_LEFT())
        elif head.arrivals and not results:
            raise RunnerError("unmeasured", messages.NO_BENCHMARK_SELECTED(names=", ".join(names["head"][:8])))
        elif results and all(isinstance(each, Omitted) for each in results):
            raise RunnerError("unmeasured", messages.ALL_SKIPPED(reason=results[0].notes[-1].text))

    def note_reads(self) -> None:
        """Access times miss a module that was loaded from its compiled copy."""
        for environment in self._sides.environments.values():
            for compiled in environment.root.rglob("__pycache__/*.pyc"):
                source = compiled.parent.parent / f"{compiled.name.partition('.')[0]}.py"
                self.paths_seen.add(str(source.relative_to(environment.root)))

    # Timing

    def sampler(self, case: PlannedCase, sides: tuple[Side, ...], attempt: int) -> Sampler:
        if attempt:
            self._hold(self._revisited(case))
        paused = {side: self._paused[side] for side in sides}
        when_done = functools.partial(self._end_confirmation, case) if attempt else None
        return SuiteSampler(paused, self.pool, self._rng, self.options.warmup, self._checker.blame, when_done)

    def _end_confirmation(self, case: PlannedCase) -> None:
        """This is the last moment at which the scripts are paused at a benchmark that is known to have changed."""
        index = self._found[case.name].index
        live = {side: each for side, (each, _) in self._paused.items() if isinstance(each, LiveBenchmark)}
        if len(live) == 2 and index not in self._profiles:
            with contextlib.suppress(SideError):
                self._profiles[index] = {side: benchmark.profile() for side, benchmark in live.items()}
        if case is self._last_to_revisit:
            self._sides.stop()

    def expect_restart(self) -> None:
        if self._uses_gpu and self._sides.alive_together and host.cores() >= _CORES_FOR_SPARES:
            self._sides.start_spares()

    def restart(self, cases: Sequence[PlannedCase]) -> None:
        self._sides.stop()
        discovery = self._discovery
        names = [discovery.names["head"][self._found[case.name].index] for case in cases]
        self._revisit = Revisit(self._sides, discovery.naming, names, discovery.names["base"], checked=False)
        self._last_to_revisit = cases[-1]

    def _revisited(self, case: PlannedCase) -> dict[Side, tuple[AnyBenchmark, Warmed]]:
        assert self._revisit is not None
        found = self._revisit.visit(self._discovery.names["head"][self._found[case.name].index])

        def warm(side: Side) -> tuple[AnyBenchmark, Warmed]:
            if isinstance(benchmark := found[side], SideError):
                raise benchmark
            return benchmark, benchmark.warm()

        paused = {}
        for side, outcome in self._sides.on_each(found, warm).items():
            if isinstance(outcome, SideError):
                raise self._checker.blame(side, outcome)
            paused[side] = outcome
        return paused

    # Explaining

    def profile(self, case: str) -> dict[Side, Activity]:
        index = self._discovery.names["head"].index(case)
        activity = next(each.activity for each in self._found.values() if each.index == index)
        return activity if len(activity) == 2 else {}

    def profile_code(self, case: str | None) -> dict[Side, CodeProfile]:
        return self._profiles.get(self._discovery.names["head"].index(case), {}) if case else {}

    def read_counters(self, case: str, side: Side) -> Counters:
        self._sides.stop_all()
        log = self.pool.scratch.folder("counters") / "log"
        return counting.read_counters(self._sides, side, self._discovery.naming, case, log)

    def sanitize(self, tool: str, case: str | None) -> Note | None:
        return super().sanitize(tool, case) if self._uses_gpu else None


def _is_start_of(shorter: list[str], longer: list[str]) -> bool:
    return len(shorter) < len(longer) and shorter == longer[: len(shorter)]
