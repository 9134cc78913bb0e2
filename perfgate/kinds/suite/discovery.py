"""The first run of a suite, which finds its benchmarks and pairs them.

The two sides go through their scripts in step for as long as they come to the same benchmarks. If they part, or get in
each other's way, each lists the rest of its own, and fresh processes then pair those by name.
"""

import functools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from perfgate.devices.cuda import errors as cuda_errors
from perfgate.injected.protocol import Arrival
from perfgate.kinds.suite import naming
from perfgate.kinds.suite.failures import SideError
from perfgate.kinds.suite.naming import Naming
from perfgate.kinds.suite.process import LiveBenchmark, SuiteProcess
from perfgate.kinds.suite.recording import AnyBenchmark
from perfgate.kinds.suite.sides import Revisit, Seeker, SuiteSides
from perfgate.results import Side


@dataclass(frozen=True)
class BenchmarkPair:
    """One of head's benchmarks, with base's if it has one. An error says why a side is not there."""

    index: int
    """Its place among head's benchmarks."""
    arrival: Arrival
    sides: Mapping[Side, AnyBenchmark | SideError]
    find_control: Callable[[], LiveBenchmark | None]
    """Brings a further process of base to the same benchmark."""
    is_unmatched: bool = False
    """Base has benchmarks like it, and none of them has a partner."""


class Discovery:
    def __init__(self, sides: SuiteSides, is_wanted: Callable[[Arrival], bool]) -> None:
        self._sides, self._is_wanted = sides, is_wanted
        self.runs: dict[Side, SuiteProcess] = {}
        """Each side's run from start to end."""
        self.naming = Naming([])
        self.names: dict[Side, list[str]] = {"base": [], "head": []}
        self._done = 0
        """How many benchmarks the sides went through in step."""
        self._control: SuiteProcess | None = None

    def pairs(self) -> Iterator[BenchmarkPair]:
        """Whoever finds that a pair has run out of GPU memory calls `give_up_sharing`, and gets it again."""
        if self._sides.alive_together:
            yield from self._in_step()
        if self._control:
            self._control.stop()
        self._list_the_rest()
        self.naming = Naming([run.arrivals for run in self.runs.values()])
        self.names |= {side: self.naming.names(run.arrivals) for side, run in self.runs.items()}
        yield from self._by_name()

    def give_up_sharing(self) -> bool:
        """Returns False if that has been tried already."""
        if not (self._sides.alive_together and "base" in self._sides.environments):
            return False
        self._sides.alive_together = False
        self._sides.stop_all()
        return True

    def _in_step(self) -> Iterator[BenchmarkPair]:
        """Ends when head does, when the sides come to different benchmarks, or when they cannot both run."""
        self.runs = runs = {side: self._sides.start(side) for side in self._sides.environments}
        while True:
            # A failure that follows an earlier one is not put down to the other side.
            had_failed = any(run.error or (run.current and run.current.error) for run in runs.values())
            self._sides.on_each(runs, lambda side: runs[side].advance())
            head, base_run = runs["head"].current, runs.get("base")
            # A base that ends well may still have left out head's benchmark, which must not then count as new.
            lacked_room = any(_ran_out_of_memory(run) and (run.error or head) for run in runs.values())
            if (lacked_room or (not had_failed and _may_have_collided(runs))) and self.give_up_sharing():
                break
            if head is None:
                return
            if base_run and base_run.current and not naming.is_same(base_run.current.arrival, head.arrival):
                return
            if self._is_wanted(head.arrival):
                base = base_run and (base_run.current or base_run.error)
                sides: dict[Side, AnyBenchmark | SideError] = {"base": base, "head": head} if base else {"head": head}
                yield BenchmarkPair(self._done, head.arrival, sides, self._control_in_step)
                if not self._sides.alive_together:
                    break
            self._done += 1
        self.runs = {}

    def _control_in_step(self) -> LiveBenchmark | None:
        self._control = control = self._control or self._sides.start("base")
        while len(control.arrivals) <= self._done and control.advance():
            pass
        wanted = self.runs["base"].arrivals[self._done]
        return control.current if control.current and control.current.arrival.title == wanted.title else None

    def _list_the_rest(self) -> None:
        runs = self.runs
        self._sides.on_each(runs, lambda side: runs[side].run_to_end())
        # A script may leave out a benchmark that it has no room for, and the other side may have had that room.
        lists_differ = len({len(run.arrivals) for run in runs.values()}) > 1
        if lists_differ and any(map(_ran_out_of_memory, runs.values())):
            self.give_up_sharing()
            runs.clear()
        for side in self._sides.environments:
            if side not in runs:
                runs[side] = self._sides.start(side)
                runs[side].run_to_end()

    def _by_name(self) -> Iterator[BenchmarkPair]:
        """Pairs those of head's benchmarks, if any, that the sides did not reach in step."""
        arrivals, names = self.runs["head"].arrivals, self.names["head"]
        pending = [index for index in range(self._done, len(names)) if self._is_wanted(arrivals[index])]
        revisit, control = None, Seeker(self._sides, "base", self.naming)
        while pending:
            were_together = self._sides.alive_together
            revisit = revisit or Revisit(
                self._sides, self.naming, [names[each] for each in pending], self.names["base"], checked=True
            )
            name, arrival = names[pending[0]], arrivals[pending[0]]
            sides = dict(revisit.visit(name))
            if "base" not in sides and (base_run := self.runs.get("base")) and base_run.error:
                sides["base"] = base_run.error
            find_control = functools.partial(self._control_by_name, control, name)
            is_unmatched = "base" not in sides and self._is_unmatched(arrival)
            yield BenchmarkPair(pending[0], arrival, sides, find_control, is_unmatched)
            if were_together and not self._sides.alive_together:
                revisit = None
            else:
                pending.pop(0)

    def _control_by_name(self, control: Seeker, name: str) -> LiveBenchmark | None:
        return control.seek(name) if self._sides.alive_together else None

    def _is_unmatched(self, arrival: Arrival) -> bool:
        """A change that renames every benchmark, or changes every size, must not pass as one that adds some."""
        base = list(zip(self.names["base"], self.runs["base"].arrivals, strict=True)) if "base" in self.runs else []
        alike = [name for name, each in base if each.title == arrival.title] or [name for name, _ in base]
        return bool(alike) and set(alike).isdisjoint(self.names["head"])


def _may_have_collided(runs: Mapping[Side, SuiteProcess]) -> bool:
    """A side that is paused at a benchmark may hold a lock or a port, that the failed side needed."""
    has_failed = any(run.error and not run.error.lacks_code for run in runs.values())
    return has_failed and any(run.current for run in runs.values())


def _ran_out_of_memory(run: SuiteProcess) -> bool:
    """False until the run has ended."""
    return cuda_errors.is_out_of_memory(run.output)
