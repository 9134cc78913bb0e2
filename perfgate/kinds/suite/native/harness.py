"""What the runner needs of each sort of program: one run, read into rows."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass, field

from perfgate.devices.records import Activity
from perfgate.kinds.suite.native.launcher import Invocation, Launcher
from perfgate.results import Clock, Labels, Note


@dataclass(frozen=True)
class RowResult:
    """What one run says of one row. It has a time, unless it was skipped or has failed."""

    nanoseconds: float = 0
    clock: Clock = "wall"
    labels: Labels = field(default_factory=dict)
    skipped: str | None = None
    """The reason that the benchmark gave."""
    failure: Note | None = None
    peak_bytes: int | None = None
    why_meaningless: Note | None = None
    """Set if its time says nothing about the speed of its code."""


class Harness(ABC):
    """One program of one side. Its methods raise `SideError` if the program fails as a whole."""

    needs_gpu = False
    source_pattern: bytes | None = None
    """Matches the source files that define its benchmarks."""

    def __init__(self, invocation: Invocation, launcher: Launcher) -> None:
        self.invocation, self.launcher = invocation, launcher

    @abstractmethod
    def survey(self) -> None:
        """Runs the program, to find all its rows."""

    def align_with(self, base: "Harness") -> None:
        """Is called on head's once both have been surveyed, for names that depend on both."""
        return

    @abstractmethod
    def rows(self) -> dict[str, RowResult]:
        """Returns what the survey found."""

    @abstractmethod
    def measure(self, names: Collection[str]) -> dict[str, RowResult]:
        """Runs a fresh process for these rows. It may return others too."""

    def covers_new_rows(self) -> bool:
        """False if a row that only head has may be work that base did under another name, and no row would show it."""
        return True

    def activity(self, name: str) -> Activity | None:
        return None
