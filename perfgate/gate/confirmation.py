"""Step 7: a change counts only if fresh processes find it again.

Times differ by a few percent from one process to the next, which no number of samples within one process can reveal.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator

import msgspec

from perfgate import messages
from perfgate.gate import policy, sampling, timed_rows
from perfgate.gate.correctness import CheckedCase
from perfgate.gate.sampling import CHANGED, SamplingRules, Timing
from perfgate.kinds.runner import PlannedCase, Runner
from perfgate.results import Clock, Note, Row
from perfgate.system.progress import Progress

_MOST_DISSENTS = 1


def confirm(
    first: Iterable[tuple[CheckedCase, Timing | Row]], rules: SamplingRules, progress: Progress
) -> Iterator[Row]:
    """Takes each case's first timing, and yields its row as soon as that is settled."""
    timings: defaultdict[CheckedCase, list[Timing]] = defaultdict(list)
    outcomes = first
    for attempt in itertools.count(1):
        pending = []
        for checked, outcome in outcomes:
            if isinstance(outcome, Row):
                yield outcome
                continue
            timings[checked].append(outcome)
            if row := conclude(checked, timings[checked]):
                yield row
            else:
                pending.append(checked)
                if attempt == 1:
                    checked.comparison.runner.expect_restart()
        if not pending:
            return
        _restart(pending)
        outcomes = sampling.time_each(_grouped(pending), len(pending), rules, progress, attempt)


def conclude(checked: CheckedCase, timings: list[Timing]) -> Row | None:
    """Returns None while another timing run is needed. One run that disagrees is outvoted, and a second is not."""
    first, last = timings[0], timings[-1]
    if not first.judgements:
        return timed_rows.alone(checked, first)
    found = first.judgement.verdict
    agreeing = sum(each.judgement.verdict == found for each in timings)
    if found not in CHANGED or agreeing == last.plan.agreeing_runs:
        # The row shows the last run, since the first was singled out for looking extreme.
        return timed_rows.judged(checked, timings, last, last.judgement.verdict)
    if len(timings) - agreeing <= _MOST_DISSENTS:
        return None
    changes = ", ".join(f"{each.judgement.change:+.1%}" for each in timings)
    note = messages.UNCONFIRMED(verdict=found, changes=changes)
    if all(each.judgement.verdict == "same" for each in timings[1:]):
        return timed_rows.judged(checked, timings, last, "same", note)
    shown = _median(timings)
    # A speed-up right at the threshold falls on either side of it, and leaves no doubt that head is no slower.
    if all(each.judgement.verdict in ("same", "faster") for each in timings):
        return timed_rows.judged(checked, timings, shown, "same", note)
    # The runs may have been judged on different clocks. One that leaves room for a large slowdown has to be shown.
    rows = [_inconclusive(checked, timings, each, note) for each in (shown, *timings)]
    return next(filter(policy.is_unbounded, rows), rows[0])


def _inconclusive(checked: CheckedCase, timings: list[Timing], shown: Timing, note: Note) -> Row:
    row = timed_rows.judged(checked, timings, shown, "inconclusive", note)
    return msgspec.structs.replace(row, interval=_span(timings, shown.clock))


def _span(timings: list[Timing], clock: Clock) -> tuple[float, float] | None:
    """Covers the intervals of all the runs. When they disagree, no single one says how large the change may be."""
    intervals = [each.judgements[clock].interval for each in timings if clock in each.judgements]
    if None in intervals:  # That run had too few samples to rule out any change.
        return None
    ends = [end for interval in intervals if interval for end in interval]
    return min(ends), max(ends)


def _median(timings: list[Timing]) -> Timing:
    """Of two in the middle, it returns the one with the smaller change."""
    ordered = sorted(timings, key=lambda each: each.judgement.change)
    middle = ordered[(len(ordered) - 1) // 2 : len(ordered) // 2 + 1]
    return min(middle, key=lambda each: abs(each.judgement.change))


def _grouped(pending: list[CheckedCase]) -> Iterator[list[CheckedCase]]:
    for runner, cases in itertools.groupby(pending, key=lambda each: each.comparison.runner):
        if runner.times_cases_together:
            yield list(cases)
        else:
            yield from ([case] for case in cases)


def _restart(pending: list[CheckedCase]) -> None:
    """Every runner restarts before any is timed, so that those that share a worker also share the fresh one."""
    by_runner: defaultdict[Runner, list[PlannedCase]] = defaultdict(list)
    for checked in pending:
        by_runner[checked.comparison.runner].append(checked.case)
    for runner, cases in by_runner.items():
        runner.restart(cases)
