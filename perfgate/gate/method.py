"""The gate, step by step. docs/method.md gives the reasons."""

import importlib
import os
import threading
import time
from collections.abc import Iterable

from perfgate.gate import building, checking, outcome, selection, timing
from perfgate.gate.building import Match
from perfgate.gate.heats import Heat
from perfgate.gate.lab import Lab
from perfgate.gate.options import Options, Progress, Terms, silent
from perfgate.gate.pairs import Pair
from perfgate.repo import revisions
from perfgate.repo.repository import Repository, open_repository
from perfgate.repo.revisions import Span
from perfgate.results import PASSED, Result, Row


def compare(
    base: str | None,
    head: str | None,
    repo: str | os.PathLike[str] | None,
    options: Options,
    progress: Progress = silent,
) -> Result:
    with open_repository(repo) as repository:
        return run(repository, revisions.resolve(repository, base, head, options.exact), options, progress)


def run(repository: Repository, span: Span, options: Options, progress: Progress = silent) -> Result:
    start = time.monotonic()
    chosen = selection.select(repository, span.base_tree, span.head_tree, options)
    with Lab(repository.scratch, chosen.terms.timeout, options.gpu) as lab:
        measured = measure(chosen.pairs, lab, options, chosen.terms, progress)
    pairs = {pair.name: pair for pair in chosen.pairs}
    rows = outcome.worst_first(
        [outcome.settle(row, None, chosen.terms) for row in chosen.rows]
        + [outcome.settle(row, pairs[row.kernel], chosen.terms) for row in measured]
    )
    return Result(
        passed=outcome.exit_code(rows) == PASSED,
        exit_code=outcome.exit_code(rows),
        summary=outcome.summary(rows),
        base=span.base,
        head=span.head,
        machine=lab.machine,
        seed=options.seed,
        seconds=round(time.monotonic() - start, 2),
        rows=rows,
        notes=(*span.notes, *chosen.notes, *lab.notes, *outcome.ways_through(rows, pairs)),
    )


def measure(pairs: list[Pair], lab: Lab, options: Options, terms: Terms, progress: Progress) -> list[Row]:
    if not pairs:
        return []
    built = building.build(pairs, lab, options, progress)
    checked = _check([each for each in built if isinstance(each, Match)], lab, options, progress)
    heats = [each for each in checked if isinstance(each, Heat)]
    timed = timing.time_all(heats, lab, lambda heat: _threshold(heat, options), terms.budget, progress)
    return _without_speed_of_the_wrong(each for each in (*built, *checked, *timed.values()) if isinstance(each, Row))


def _check(matches: list[Match], lab: Lab, options: Options, progress: Progress) -> list[Row | Heat]:
    if matches:  # SciPy loads while the worker checks.
        threading.Thread(target=importlib.import_module, args=("perfgate.stats.rule",)).start()
    checked: list[Row | Heat] = []
    for done, match in enumerate(matches):
        progress(f"Checking {match.pair.name}", done, len(matches))
        checked += checking.check(match, lab, options)
    return checked


def _threshold(heat: Heat, options: Options) -> float:
    declared = (side.threshold or timing.default_threshold(heat) for side in heat.match.pair.readable)
    return options.share() or min(declared)


def _without_speed_of_the_wrong(found: Iterable[Row]) -> list[Row]:
    """A kernel caught while it was being timed loses the speed verdicts that it had already won."""
    rows = list(found)
    failed = {row.kernel for row in rows if row.verdict in ("wrong", "broken")}
    return [row for row in rows if row.kernel not in failed or row.verdict in ("wrong", "broken")]
