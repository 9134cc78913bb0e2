"""Saved results as one. Anyone may have written them, so the decision is worked out again from the rows."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from perfgate.errors import UsageError
from perfgate.gate import outcome, pinned, shards
from perfgate.results import FAILED, INTERRUPTED, MISUSED, PASSED, UNKNOWN, Machine, Note, Result, Revision, Row, Side

_NOT_RUN = ("skipped", "unmeasured")
_SAME_ANYWHERE = ("identical", "removed")
_ROUTINE = ("archs", "no-gpu", "toolchain")
_STOPPED = "Stopped: the gate reached no verdict."


class _Entry(NamedTuple):
    row: Row
    source: int
    machine: str


def without_rows(code: int, note: Note) -> Result:
    """The record of a run that had nothing to compare, or that stopped before its verdict."""
    return Result(
        passed=code == PASSED,
        exit_code=code,
        summary=outcome.summary(()) if code == PASSED else _STOPPED,
        base=Revision(""),
        head=Revision(""),
        machine=Machine(""),
        rows=(),
        notes=(note,),
    )


def merge(saved: Sequence[tuple[str, Result]]) -> Result:
    """Takes each result with the name of its file."""
    results = [result for _, result in saved]
    if benched := [name for name, result in saved if result.targets]:
        if len(saved) > 1:
            raise UsageError(f"{benched[0]} is a result of bench, which cannot be merged; show it on its own")
        # Losing a race is no failure in bench, but anything else that blocks still does.
        name, result = saved[0]
        judged = [_rejudged(row, name) for row in result.rows if row.verdict not in ("slower", "inconclusive")]
        if (result.passed or result.exit_code == PASSED) and outcome.exit_code(judged) != PASSED:
            raise UsageError(f"{name}: not a perfgate result: it claims a pass that its rows deny; measure again")
        return result
    base, head = _shared(saved, "base"), _shared(saved, "head")
    whole_runs = shards.count_whole_runs(saved)
    machines = {result.machine.name: result.machine for result in results if result.machine.name}
    kernels: dict[str, list[_Entry]] = {}
    for source, (name, result) in enumerate(saved):
        for row in result.rows:
            kernels.setdefault(row.kernel, []).append(_Entry(_rejudged(row, name), source, result.machine.name))

    notes = [note for result in results for note in result.notes if note.code != "shard"]
    found: list[Row] = []
    for entries in kernels.values():
        kept = entries
        if len(saved) > 1:
            kept = _pooled(entries, whole_runs)
            notes += _gaps(entries, kept)
        found += (labelled(each.row, each.machine) if len(machines) > 1 else each.row for each in kept)
    rows = outcome.worst_first(_distinct(found))

    code, summary = outcome.exit_code(rows), outcome.summary(rows)
    stops = [each.exit_code for each in results if each.exit_code == INTERRUPTED or (each.exit_code and not each.rows)]
    if stops and code != FAILED:
        code, summary = MISUSED if MISUSED in stops else UNKNOWN, _STOPPED
    return Result(
        passed=code == PASSED,
        exit_code=code,
        summary=summary,
        base=base,
        head=head,
        machine=next(iter(machines.values())) if len(machines) == 1 else Machine(" and ".join(machines)),
        seed=results[0].seed,
        seconds=round(sum(result.seconds for result in results), 2),
        rows=rows,
        notes=tuple(dict.fromkeys(notes)),
        ceilings=tuple({each.name: each for result in results for each in result.ceilings}.values()),
        diffs={kernel: diff for result in results for kernel, diff in result.diffs.items()},
    )


def _shared(saved: Sequence[tuple[str, Result]], side: Side) -> Revision:
    """A race against baselines has no base commit, and a run that stopped has neither, so those agree with any."""
    sides = [(name, result.base if side == "base" else result.head) for name, result in saved]
    known = [(name, revision) for name, revision in sides if revision.commit] or sides[:1]
    first, expected = known[0]
    for name, revision in known:
        if (revision.commit, revision.dirty) != (expected.commit, expected.dirty):
            raise UsageError(
                f"{name} has {side} {_described(revision)} and {first} has {_described(expected)}; "
                "merge only results of the same two commits"
            )
    return expected


def _described(revision: Revision) -> str:
    return revision.commit[:12] + (" with uncommitted changes" if revision.dirty else "")


def _rejudged(row: Row, name: str) -> Row:
    if row.change is not None and not -1 < row.change < math.inf:
        raise UsageError(f"{name}: not a perfgate result: no time can change by {row.change:g}; measure again")
    if row.verdict in ("slower", "wrong", "broken"):
        code = PASSED if row.accepted and row.verdict != "broken" else FAILED
    elif row.verdict in ("unmeasured", "inconclusive"):
        # Only the saved code says whether the run was strict, or allowed what it could not measure.
        large = row.verdict == "inconclusive" and not row.accepted and (row.change or 0) > 2 * (row.threshold or 0)
        code = UNKNOWN if large or row.exit_code != PASSED else PASSED
    else:
        code = PASSED
    return replace(row, exit_code=code)


def _pooled(entries: list[_Entry], sources: int) -> list[_Entry]:
    """One kernel's rows, less the gaps that another machine filled."""
    if any(each.row.verdict not in _NOT_RUN for each in entries):
        return [each for each in entries if each.row.verdict not in _NOT_RUN or not _filled(each, entries)]
    # A job that excuses a kernel is counting on another job, unless they all excuse it.
    excused = {each.source for each in entries if each.row.verdict == "unmeasured" and each.row.exit_code == PASSED}
    code = PASSED if len(excused) == sources else UNKNOWN
    return [
        each if each.row.accepted else each._replace(row=replace(each.row, verdict="unmeasured", exit_code=code))
        for each in entries
    ]


def _filled(gap: _Entry, entries: list[_Entry]) -> bool:
    ran = [each for each in entries if each.source != gap.source and each.row.verdict not in _NOT_RUN]
    if pinned.is_unavailable(gap.row):  # A race against the pin that finds nothing leaves no row.
        lacking = {each.source for each in entries if pinned.is_unavailable(each.row)}
        return any(each.source not in lacking and each.row.change is not None for each in ran)
    return any(each.row.pin == gap.row.pin and gap.row.case in (None, each.row.case) for each in ran)


def _gaps(entries: list[_Entry], kept: list[_Entry]) -> Iterator[Note]:
    """A machine that should have run a kernel and could not is worth knowing of, even though another did."""
    if any(each.row.verdict not in _NOT_RUN for each in kept):
        for row, _, machine in (each for each in entries if each.row.verdict in _NOT_RUN and each not in kept):
            if row.notes and row.notes[0].code not in _ROUTINE:
                name = "/".join(filter(None, (row.kernel, row.case)))
                yield Note("measured-elsewhere", f"{name} was not measured on {machine}: {row.notes[0].text}")


def labelled(row: Row, machine: str) -> Row:
    """For a result that has rows from several machines."""
    if row.verdict in _SAME_ANYWHERE or any(note.code == "machine" for note in row.notes):
        return row
    return replace(row, notes=(*row.notes, Note("machine", machine)))


def _distinct(rows: list[Row]) -> list[Row]:
    return list({repr(row): row for row in rows}.values())
