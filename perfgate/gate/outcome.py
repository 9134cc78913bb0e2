"""From verdicts to a decision: what has been accepted, each row's exit code, and the sentence that says why."""

import math
import time
from collections import Counter
from collections.abc import Iterable
from typing import get_args

import msgspec

from perfgate.gate import pinned
from perfgate.gate.measuring import Measurer
from perfgate.gate.options import Terms
from perfgate.gate.pairs import Pair
from perfgate.results import FAILED, INTERRUPTED, PASSED, UNKNOWN, Note, Result, Revision, Row, Shard, Verdict

_RANK = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}
_SEVERITY = {FAILED: 0, UNKNOWN: 1, PASSED: 2}
_OWN_FAULTS = ("internal", "worker")


def result(
    rows: tuple[Row, ...],
    notes: Iterable[Note],
    base: Revision,
    head: Revision,
    meter: Measurer,
    start: float,
    shard: Shard | None = None,
) -> Result:
    return Result(
        passed=exit_code(rows) == PASSED,
        exit_code=exit_code(rows),
        summary=summary(rows),
        base=base,
        head=head,
        machine=meter.machine,
        seed=meter.options.seed,
        seconds=round(time.monotonic() - start, 2),
        rows=rows,
        notes=(*meter.notes, *notes),
        ceilings=meter.ceilings,
        diffs=meter.diffs,
        shard=shard,
    )


class Interrupted(KeyboardInterrupt):
    """Carries what had been finished."""

    def __init__(self, partial: Result) -> None:
        done = sum(all(note.code != "interrupted" for note in row.notes) for row in partial.rows)
        summary = f"Interrupted: {done} row{' was' if done == 1 else 's were'} finished."
        self.result = msgspec.structs.replace(partial, passed=False, exit_code=INTERRUPTED, summary=summary)


def settle_all(rows: list[Row], pairs: list[Pair], terms: Terms) -> tuple[Row, ...]:
    by_name = {pair.name: pair for pair in pairs}
    return worst_first(_settle(row, by_name.get(row.kernel), terms) for row in rows)


def _settle(row: Row, pair: Pair | None, terms: Terms) -> Row:
    """Applies acceptances, and sets the exit code."""
    codes = {note.code for note in row.notes}
    code = _exit_code(row, terms)
    accepted = None
    if pair and row.change is not None and code != PASSED:
        allowed = [each for each in pair.acceptances if each.up_to]
        accepted = next((each for each in allowed if each.up_to and row.change <= each.up_to), None)
        if allowed and not accepted:
            text = f"only a slowdown of up to {max(each.up_to or 0 for each in allowed):.1%} was accepted"
            row = msgspec.structs.replace(row, notes=(*row.notes, Note("over-accepted", text)))
    if pair and pair.new_outputs and not accepted and row.head:
        if "outputs-differ" in codes and row.change is not None and code == PASSED:
            row = msgspec.structs.replace(row, verdict="wrong")
        if code == PASSED or "incomparable" in codes:
            accepted = pair.new_outputs
    return msgspec.structs.replace(row, accepted=accepted and accepted.reason, exit_code=PASSED if accepted else code)


def _exit_code(row: Row, terms: Terms) -> int:
    if row.verdict in ("slower", "wrong", "broken"):
        return FAILED
    if pinned.is_unavailable(row) and not (terms.strict or terms.pins_required):
        return PASSED  # Head did not cause it.
    if row.verdict == "unmeasured":
        excused = terms.allow_unmeasured and not any(note.code in _OWN_FAULTS for note in row.notes)
        return PASSED if excused else UNKNOWN
    if row.verdict == "inconclusive" and (terms.strict or (row.change or 0) > 2 * (row.threshold or 0)):
        return UNKNOWN
    return PASSED


def worst_first(rows: Iterable[Row]) -> tuple[Row, ...]:
    def key(row: Row) -> tuple[int, int, float, str, float]:
        size = abs(math.log1p(row.change or 0)) if row.verdict in ("slower", "faster") else 0
        return _SEVERITY[row.exit_code], _RANK[row.verdict], -size, row.kernel, row.head.median_ns if row.head else 0

    return tuple(sorted(rows, key=key))


def exit_code(rows: Iterable[Row]) -> int:
    return min((row.exit_code for row in rows), key=_SEVERITY.__getitem__, default=PASSED)


def summary(rows: tuple[Row, ...]) -> str:
    code = exit_code(rows)
    if code == PASSED:
        if not rows:
            return "Passed: there was nothing to compare."
        if all(row.verdict == "identical" for row in rows):
            return f"Passed: no kernel changed ({len(rows)} identical)."
        counts = Counter(
            "accepted" if row.accepted and _RANK[row.verdict] <= _RANK["inconclusive"] else row.verdict for row in rows
        )
        tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
        if lacking := [row.kernel for row in rows if pinned.is_unavailable(row)]:
            return f"Passed: {tally}; but the baseline of {', '.join(lacking)} could not be raced."
        return f"Passed: {tally}."
    worst: dict[str, Row] = {}
    for row in rows:
        if row.exit_code == code:
            worst.setdefault(row.kernel, row)
    causes = [f"{kernel} {_phrase(row)}" for kernel, row in worst.items()]
    if len(causes) > 4:
        causes[3:] = [f"and {len(causes) - 3} more kernels"]
    return f"{'Failed' if code == FAILED else 'Not measured'}: {'; '.join(causes)}."


def _phrase(row: Row) -> str:
    if row.verdict == "slower":
        change = row.change or 0
        size = f"{change:.1%}" if change < 1 else f"{1 + change:.1f}x"
        return f"is {size} slower{' than its baseline' if row.pin else ''}"
    if pinned.is_unavailable(row):
        return "could not be raced against its baseline"
    if row.verdict == "inconclusive":
        return f"may be slower (estimate {row.change or 0:+.1%})"
    return {"wrong": "gives wrong output", "broken": "is broken"}.get(row.verdict, "could not be compared")
