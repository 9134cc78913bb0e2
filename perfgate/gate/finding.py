"""The record of `perfgate bisect`. Its fields are the JSON format."""

from typing import Literal

import msgspec

from perfgate.gate.search import Kind
from perfgate.repo.history import Commit
from perfgate.results import Note, Result, Verdict

SCHEMA = 1
Outcome = Kind | Literal["none", "several", "interrupted"]
Judged = Literal["good", "bad", "skipped"]


class Comparison(msgspec.Struct, frozen=True):
    base: str
    head: str
    subject: str
    """Head's."""
    judged: Judged
    verdict: Verdict
    change: float | None
    interval: tuple[float, float] | None
    note: str | None


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    schema: int = SCHEMA
    outcome: Outcome
    exit_code: int
    summary: str
    kernel: str | None = None
    case: str | None = None
    commits: tuple[Commit, ...] = ()
    """The culprit, or those that share the blame or are still suspected. Oldest first."""
    comparisons: tuple[Comparison, ...] = ()
    result: Result | None = None
    """The gate's result for the culprit against its parent; if there was no search, for the two ends."""
    notes: tuple[Note, ...] = ()
