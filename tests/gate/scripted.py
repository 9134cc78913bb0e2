"""A kind of target whose versions only say what would happen, so that the gate's logic is tested without processes.

It is also the smallest example of a new kind: this module, and one line in `KINDS`.
"""

import random
from dataclasses import dataclass, field, replace

import tomli_w

from perfgate import messages
from perfgate.build.built import Built
from perfgate.errors import BuildError
from perfgate.executors.in_process import InProcessExecutor
from perfgate.gate import no_loosening, run
from perfgate.gate.options import Options
from perfgate.gate.pairs import Pair
from perfgate.gate.selection import Selection
from perfgate.kinds.base import Kind
from perfgate.kinds.runner import Failed, Passed, PlannedCase, Runner, RunnerError, Sampler, SamplingPlan
from perfgate.kinds.version import Version
from perfgate.repo.disk import DiskTree
from perfgate.results import TimeSeries
from perfgate.spec.settings import Settings
from perfgate.system.scratch import Scratch
from perfgate.worker.pool import WorkerPool


@dataclass(frozen=True)
class Script:
    """The `[script]` table of a kernel.toml."""

    micros: list = field(default_factory=lambda: [100])
    """Its time in each successive timing run. The last stands for all later ones."""
    call_micros: list | None = None
    """The same for its whole call. With it, `micros` is device time, as on a GPU."""
    noise: float = 0.002
    drift: float = 0
    """How much the machine's speed differs from round to round. Both sides feel head's."""
    slow_share: float = 0
    """The share of its calls that take 15 times as long."""
    unit: str = "calls"
    answer: int = 0
    wrong_above: int = 10**9
    """It gives another answer where n is larger than this."""
    crashes_when: str = "never"
    builds: bool = True
    findings: int = 2
    most_when_confirming: int | None = None
    """The most samples that a confirming run gets."""
    mib: float | None = None
    """Its peak memory, if that can be counted."""
    discovers: list = field(default_factory=list)
    together: bool = False
    """Whether one run gives a sample of every discovered case."""


class ScriptedKind(Kind):
    name = "scripted"
    keys = ("script",)
    family = "a script"

    def __init__(self):
        self.log = []

    def parse(self, file):
        if "script" not in file.table.data:
            return None
        spec = file.spec(self.name, "cpu", ("kernel.toml",), file.entry(), default_case="main")
        script = Script(**file.table.data["script"])
        return replace(spec, options=script, cases=() if script.discovers else spec.cases)

    def build(self, version, builder, arch):
        if not version.spec.options.builds:
            raise BuildError("it was told not to")
        return Built(path=version.tree.scratch.path, file=version.file)

    def open(self, pair, pool, options):
        return ScriptedRunner(pair, pool, options, self.log)


class ScriptedRunner(Runner):
    def __init__(self, pair, pool, options, log):
        super().__init__(pair, pool, options)
        self.log = log

    def script(self, side):
        return self.pair.side(side).spec.options

    def size_of(self, case):
        return case.values["head"].get("n", 0)

    def discover(self):
        for name in self.script("head").discovers:
            yield PlannedCase(name, {"base": {}, "head": {}})

    @property
    def times_cases_together(self):
        return self.script("head").together

    def check(self, case):
        result = self._check_outputs(case)
        mib = {side: self.script(side).mib for side in case.values}
        peaks = {side: round(size * 2**20) for side, size in mib.items() if size is not None}
        return replace(result, peak_bytes=peaks) if isinstance(result, Passed) else result

    def _check_outputs(self, case):
        self.log.append(("check", case.name))
        if self.script("head").crashes_when == "checked":
            return Failed("broken", (messages.CRASHED(ending="SIGSEGV"),))
        if not case.is_paired:
            return Passed()
        if self.script("base").crashes_when == "checked":
            return Passed(base_failure=messages.CRASHED(ending="SIGSEGV"))
        if self._answer("base", case) == self._answer("head", case):
            return Passed()
        mismatch = messages.MISMATCH(difference="another answer")
        return (
            Passed(accepted_difference=mismatch) if self.pair.rules.outputs_accepted else Failed("wrong", (mismatch,))
        )

    def sampler(self, case, sides, attempt):
        self.log.append(("time", case.name, attempt))
        return ScriptedSampler(self, case, sides, attempt)

    def restart(self, cases):
        self.log.append(("restart", *(case.name for case in cases)))

    def _answer(self, side, case):
        script = self.script(side)
        return script.answer + (case.values[side].get("n", 0) > script.wrong_above)


class ScriptedSampler(Sampler):
    def __init__(self, runner, case, sides, attempt):
        self._scripts = {side: runner.script(side) for side in sides}
        self._case, self._attempt, self._rng = case, attempt, random.Random(f"{runner.options.seed} {attempt}")
        head = runner.script("head")
        most = head.most_when_confirming if attempt else None
        self.plan = SamplingPlan(
            agreeing_runs=head.findings, unit=head.unit, rules_out_slow_calls=True, most_samples=most
        )

    def sample(self, rounds, seconds):
        if self._scripts["head"].crashes_when == f"timed on {self._case.name}":
            raise RunnerError("broken", messages.CRASHED(ending="SIGSEGV"))
        if self._scripts["head"].crashes_when == f"interrupted on {self._case.name}":
            raise KeyboardInterrupt
        speeds = [self._rng.lognormvariate(0, self._scripts["head"].drift) for _ in range(rounds)]
        if self._scripts["head"].call_micros:
            return {"device": self._series("device", speeds), "call": self._series("call", speeds)}
        return {"wall": self._series("wall", speeds)}

    def _series(self, clock, speeds):
        times = {
            side: [round(speed * self._time(script, clock)) for speed in speeds]
            for side, script in self._scripts.items()
        }
        return TimeSeries(50, times)

    def _time(self, script, clock):
        by_run = script.call_micros if clock == "call" else script.micros
        micros = by_run[min(self._attempt, len(by_run) - 1)]
        factor = 15 if self._rng.random() < script.slow_share else 1
        return 1000 * micros * factor * self._rng.lognormvariate(0, script.noise)


def declare(settings=None, keys=None, **script):
    """One side: the repository's settings, and a kernel.toml with these keys and this script."""
    return settings or Settings(), {**(keys or {}), "script": script}


def run_gate(folder, base, head, acceptances=(), **options):
    """Runs the whole gate on two declared sides. Base may be None."""
    scratch, options = Scratch(folder), Options(force=True, **options)

    def version(settings, document):
        tree = DiskTree(scratch, folder, {"k/kernel.toml": tomli_w.dumps(document).encode()})
        return Version("k", "k", tree, settings)

    pair = Pair(base and version(*base), version(*head), tuple(acceptances))
    settings = ((base or head)[0], head[0])
    limits, policy = no_loosening.limits(options, *settings), no_loosening.policy(options, *settings)
    with WorkerPool(scratch, limits.timeout, 0) as pool:
        return run.run(Selection([pair], limits, policy), InProcessExecutor(pool, options, limits))
