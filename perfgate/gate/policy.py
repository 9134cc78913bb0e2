"""From verdicts to exit codes. Nothing else decides whether a row, or a run, passes."""

import math
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from enum import Enum, auto
from typing import Literal, get_args

import msgspec

from perfgate import causes
from perfgate.causes import Cause
from perfgate.results import FAILED, INTERRUPTED, MISUSED, PASSED, UNKNOWN, Judgement, Row, Verdict

_VERDICT_ORDER = {verdict: rank for rank, verdict in enumerate(get_args(Verdict))}
_CODE_ORDER = {FAILED: 0, UNKNOWN: 1, PASSED: 2}
_WIDEST_DOUBT = 10
"""An inconclusive row blocks if its interval reaches beyond this many thresholds."""


@dataclass(frozen=True)
class Policy:
    strict: bool = False
    """No inconclusive row passes, and no row that nothing has checked."""
    allow_unmeasured: bool = False
    pins_required: bool = False
    """A baseline that cannot be timed does not pass. Otherwise it does, since head did not cause that."""
    speed_blocks: bool = True
    """`bench` turns this off, since it only ranks."""
    already_decided: bool = False
    """The rows come from a finished run, and only their exit codes say how strict its policy was."""
    machine_gaps: Literal["pass", "block"] | None = None
    """The hook's rule for the rows that another machine could measure. It replaces `allow_unmeasured` for them."""
    distrusts_author: bool = False
    """Accepted, removed, skipped and unmeasured rows do not pass, since a coding agent could cause any of them."""
    requires_reference: bool = False


class Objection(Enum):
    """Why a run's exit code is not simply that of its worst row."""

    INTERRUPTED = auto()
    STOPPED = auto()
    EXCUSED_BY_AUTHOR = auto()
    NOT_ALL_RUN = auto()
    NO_REFERENCE = auto()


@dataclass(frozen=True)
class Decision:
    rows: tuple[Row, ...]
    """With their exit codes, and the worst first."""
    exit_code: int
    objection: Objection | None = None

    @property
    def blocking(self) -> list[Row]:
        return [row for row in self.rows if row.exit_code != PASSED]


def decide(rows: Iterable[Row], policy: Policy, *, interrupted: bool = False, stops: Collection[int] = ()) -> Decision:
    """`stops` are the exit codes of any parts of the run that ended before their verdict."""
    decided = _worst_first(msgspec.structs.replace(row, exit_code=exit_code_of(row, policy)) for row in rows)
    code = decided[0].exit_code if decided else PASSED
    if interrupted:
        return Decision(decided, INTERRUPTED, Objection.INTERRUPTED)
    if stops and code != FAILED:
        return Decision(decided, MISUSED if MISUSED in stops else UNKNOWN, Objection.STOPPED)
    if code == PASSED and (objection := _objection_to_passing(decided, policy)):
        return Decision(decided, FAILED if objection is Objection.EXCUSED_BY_AUTHOR else UNKNOWN, objection)
    return Decision(decided, code)


def exit_code_of(row: Row, policy: Policy) -> int:
    if policy.machine_gaps and is_machine_gap(row):
        return UNKNOWN if policy.machine_gaps == "block" else PASSED
    if row.verdict in ("slower", "larger", "inconclusive") and not policy.speed_blocks:
        return PASSED
    code = _exit_code_by_verdict(row, policy)
    if code == PASSED and policy.strict and row.checked == "none":
        return UNKNOWN
    # A finished run may have had a stricter policy than this one, and what it did not pass stays so.
    if code == PASSED and policy.already_decided and row.exit_code != PASSED and not row.accepted:
        return FAILED if row.exit_code == FAILED else UNKNOWN
    return code


def _exit_code_by_verdict(row: Row, policy: Policy) -> int:
    if row.verdict == "broken":
        return FAILED
    if row.verdict in ("slower", "larger", "wrong"):
        return PASSED if row.accepted else FAILED
    if row.verdict == "inconclusive":
        return UNKNOWN if _inconclusive_blocks(row, policy) else PASSED
    if row.verdict == "unmeasured":
        return UNKNOWN if _unmeasured_blocks(row, policy) else PASSED
    return PASSED


def is_machine_gap(row: Row) -> bool:
    """Whether another machine could measure the row. A cluster was named for that, so it has no such excuse."""
    return (
        row.verdict == "unmeasured" and causes.has(row, *causes.BLAMES_MACHINE) and not causes.has(row, Cause.CLUSTER)
    )


def is_excused_by_author(row: Row) -> bool:
    return bool(row.accepted) or row.verdict == "removed"


def may_be_much_slower(found: Row | Judgement) -> bool:
    """Whether it is undecided, with an estimate too large to pass."""
    return found.verdict == "inconclusive" and (found.change or 0) > 2 * (found.threshold or 0)


def is_unbounded(row: Row) -> bool:
    """Whether almost no slowdown has been ruled out, as with too few samples or too much noise."""
    return row.interval is None or row.interval[1] > _WIDEST_DOUBT * (row.threshold or 0)


def _inconclusive_blocks(row: Row, policy: Policy) -> bool:
    is_doubtful = may_be_much_slower(row) or (is_unbounded(row) and not policy.already_decided)
    return not row.accepted and (policy.strict or is_doubtful)


def _unmeasured_blocks(row: Row, policy: Policy) -> bool:
    if row.accepted or policy.already_decided:
        return False
    if causes.has(row, Cause.PIN_UNAVAILABLE) and not (policy.strict or policy.pins_required):
        return False
    return not policy.allow_unmeasured or causes.has(row, *causes.BLAMES_PERFGATE)


def _objection_to_passing(rows: tuple[Row, ...], policy: Policy) -> Objection | None:
    if policy.distrusts_author and any(map(is_excused_by_author, rows)):
        return Objection.EXCUSED_BY_AUTHOR
    if policy.distrusts_author and any(row.verdict in ("unmeasured", "skipped") for row in rows):
        return Objection.NOT_ALL_RUN
    if policy.requires_reference and any(causes.has(row, Cause.NO_REFERENCE) for row in rows):
        return Objection.NO_REFERENCE
    return None


def _worst_first(rows: Iterable[Row]) -> tuple[Row, ...]:
    def key(row: Row) -> tuple[int, int, float, str, float]:
        size = abs(math.log1p(row.change or 0)) if row.verdict in ("slower", "faster") else 0
        time = row.head.median_ns if row.head else 0
        return _CODE_ORDER[row.exit_code], _VERDICT_ORDER[row.verdict], -size, row.kernel, time

    return tuple(sorted(rows, key=key))
