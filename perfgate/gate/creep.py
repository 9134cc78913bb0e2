"""Small slowdowns add up, so a changed kernel also races the version that its baseline pins."""

from dataclasses import replace

import msgspec

from perfgate.baselines import pins
from perfgate.baselines.pins import Deepen
from perfgate.errors import UnmeasurableError
from perfgate.gate import pinned
from perfgate.gate.measuring import Measurer
from perfgate.gate.pairs import Pair
from perfgate.repo.repository import Repository
from perfgate.repo.revisions import Span
from perfgate.results import Note, Row, by_kernel

FINENESS = 0.25
"""A change adds to creep if it is `slower` at this share of the threshold."""


def add_races(
    rows: list[Row], pairs: list[Pair], repository: Repository, span: Span, meter: Measurer, deepen: Deepen | None
) -> list[Row]:
    """Returns the rows with notes on drift, and a row of its own for creep that this change adds to."""
    mine = by_kernel(rows)
    rivals: dict[Pair, Pair] = {}
    extra: list[Row] = []
    for pair in pairs:
        # Moving a pin forgets the drift so far, so that is measured even if the kernel is unchanged.
        unchanged = any(row.verdict == "identical" for row in mine[pair.name])
        if any(row.change is not None for row in mine[pair.name]) or (unchanged and pair.moves_pin):
            try:
                if rival := _rival(pair, repository, span.base.commit, deepen):
                    rivals[pair] = rival
            except UnmeasurableError as error:
                extra += (
                    [] if unchanged else [pinned.unavailable(pair, None, str(error), mine[pair.name], meter.machine)]
                )

    raced = by_kernel(meter.measure(list(rivals.values())))
    drifts: dict[Pair, list[Row]] = {}
    for pair, rival in rivals.items():
        found = [msgspec.structs.replace(row, pin=rival.pin) for row in raced[pair.name]]
        drifts[pair] = [row for row in found if row.verdict in ("slower", "inconclusive") and _is_drift(row)]
        # A case that is newer than the pin has no drift yet.
        failed = [row for row in found if row.change is None and row.verdict != "identical"]
        if failed and len(failed) == len(found) and not pair.moves_pin:
            reason = failed[0].notes[0].text.replace("base", "the pinned version", 1)
            extra.append(pinned.unavailable(pair, rival.pin, reason, mine[pair.name], meter.machine))

    steps = _steps(drifts, mine, meter)
    notes: dict[tuple[str, str | None], list[Note]] = {}
    for pair, found in drifts.items():
        for drift in found:
            step = steps.get((drift.kernel, drift.case))
            if step and drift.verdict == "slower":
                text = f"creep since the baseline, to which this change adds {step.change or 0:+.2%} in a closer race"
                extra.append(msgspec.structs.replace(drift, notes=(Note("creep", text), *drift.notes)))
            else:
                home = _twin(drift, mine[pair.name]) or mine[pair.name][0]
                notes.setdefault((home.kernel, home.case), []).append(_drift_note(drift, pair))
    return [
        msgspec.structs.replace(row, notes=(*row.notes, *notes.get((row.kernel, row.case), ()))) for row in rows
    ] + extra


def _rival(pair: Pair, repository: Repository, base_commit: str, deepen: Deepen | None) -> Pair | None:
    """The pinned version against head, unless base is that version."""
    base = pair.base
    if base is None or base.problem:
        return None
    if (pin := pins.find(repository, base_commit, base.name, deepen)) is None:
        return None
    version = pinned.version_at(repository, pin, base)
    if version.digest == base.digest and Pair(version, base).same_sources:
        return None
    return Pair(version, pair.head, pin=pin, speed_only=tuple(case.name for case in pair.head.spec.cases if case.timed))


def _is_drift(row: Row) -> bool:
    return row.verdict == "slower" or (row.change or 0) > 2 * (row.threshold or 0)


def _steps(
    drifts: dict[Pair, list[Row]], mine: dict[str, list[Row]], meter: Measurer
) -> dict[tuple[str, str | None], Row]:
    """For each drifted case that this change measurably slows, the race that shows it."""
    steps, closer = {}, []
    for pair, found in drifts.items():
        unsettled = []
        for drift in (row for row in found if row.verdict == "slower"):
            twin = _twin(drift, mine[pair.name])
            if twin and twin.verdict == "slower":
                steps[drift.kernel, drift.case] = twin
            elif twin and twin.interval and twin.interval[1] > 0 and twin.verdict != "faster":
                unsettled.append(drift.case or "")
        closer += [replace(pair, acceptances=(), speed_only=tuple(unsettled))] if unsettled else []
    return steps | {(row.kernel, row.case): row for row in meter.measure(closer, FINENESS) if row.verdict == "slower"}


def _twin(drift: Row, rows: list[Row]) -> Row | None:
    """The race against base on the same case."""
    timed = [row for row in rows if row.change is not None]
    same = [row for row in timed if row.values == drift.values] or [row for row in timed if row.case == drift.case]
    return same[0] if same else None


def _drift_note(drift: Row, pair: Pair) -> Note:
    text = f"{drift.case} has drifted {drift.change or 0:+.1%} since its baseline, {(drift.pin or '')[:7]}"
    if drift.verdict != "slower":
        return Note("drift", f"{text}, though that could not be confirmed")
    if pair.moves_pin:
        return Note("drift", f"{text}; this change moves the pin, so the gate will forget that drift")
    return Note("drift", f"{text}; this change does not measurably add to it")
