"""Steps 3 to 7 for some pairs: build, check, time, judge, confirm; and then say why."""

import contextlib
import importlib
import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from perfgate.gate import building, checking, explaining, sanitizing, timing
from perfgate.gate.building import Match
from perfgate.gate.heats import Heat
from perfgate.gate.lab import Lab
from perfgate.gate.options import Options, Progress, Terms
from perfgate.gate.pairs import Pair
from perfgate.gate.race import THRESHOLDS
from perfgate.results import Row


@dataclass(frozen=True)
class Meter:
    lab: Lab
    options: Options
    terms: Terms
    progress: Progress
    amend: Callable[[Row, Match, Lab], Row] = explaining.explain
    """Adds to a finished row while its kernel can still be run."""

    def measure(self, pairs: list[Pair], fineness: float = 1) -> list[Row]:
        """`fineness` scales the thresholds."""
        if not pairs:
            return []
        built = building.build(pairs, self.lab, self.options, self.progress)
        matches = [each for each in built if isinstance(each, Match)]
        checked = self._check(matches)
        heats = {each: fineness * self._threshold(each) for each in checked if isinstance(each, Heat)}
        with contextlib.nullcontext() if all(heat.on_gpu for heat in heats) else self.lab.turn("cpu", "the CPU"):
            timed = timing.time_all(heats, self.lab, self.terms.budget, self.options, self.progress)
        rows = _without_speed_of_the_wrong(each for each in (*checked, *timed) if isinstance(each, Row))
        explained = self._explain(rows, matches)
        return [each for each in built if isinstance(each, Row)] + _without_speed_of_the_wrong(explained)

    def _explain(self, rows: list[Row], matches: list[Match]) -> Iterator[Row]:
        by_match = {
            match: [self.amend(row, match, self.lab) for row in rows if row.kernel == match.pair.name]
            for match in matches
        }
        for done, (match, own) in enumerate(by_match.items()):
            self.progress(f"Looking into {match.pair.name}", done, len(matches))
            yield from sanitizing.sanitize(own, match, self.lab, self.options)

    def _check(self, matches: list[Match]) -> list[Row | Heat]:
        if matches:  # SciPy loads while the worker checks.
            threading.Thread(target=importlib.import_module, args=("perfgate.stats.rule",)).start()
        checked: list[Row | Heat] = []
        for done, match in enumerate(matches):
            self.progress(f"Checking {match.pair.name}", done, len(matches))
            checked += checking.check(match, self.lab, self.options, self.terms.budget)
        return checked

    def _threshold(self, heat: Heat) -> float:
        default = THRESHOLDS["device" if heat.on_gpu else "wall"]
        return self.options.share() or min(side.threshold or default for side in heat.match.pair.readable)


def _without_speed_of_the_wrong(found: Iterable[Row]) -> list[Row]:
    """A kernel caught while it was being timed loses the speed verdicts that it had already won."""
    rows = list(found)
    failed = {row.kernel for row in rows if row.verdict in ("wrong", "broken")}
    return [row for row in rows if row.kernel not in failed or row.verdict in ("wrong", "broken")]
