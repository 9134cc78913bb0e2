"""Any other program. Its one row has the command's wall time and peak memory."""

from collections.abc import Collection

from perfgate import messages
from perfgate.kinds.suite.native import pacing
from perfgate.kinds.suite.native.harness import Harness, RowResult

ROW = "whole process"
_QUICK_NS = 1e9


class WholeProcess(Harness):
    def survey(self) -> None:
        runs = [self.launcher.run(self.invocation)]
        if runs[0].nanoseconds < _QUICK_NS:  # Threads make the peak vary, and the least of a few runs varies less.
            runs += (self.launcher.run(self.invocation) for _ in range(2))
        is_self_paced = pacing.is_self_paced(self.invocation, self.launcher, runs)
        self._first = RowResult(
            runs[0].nanoseconds,
            peak_bytes=min(each.peak_bytes for each in runs),
            why_meaningless=messages.SELF_PACED(program=self.invocation.name) if is_self_paced else None,
        )

    def rows(self) -> dict[str, RowResult]:
        return {ROW: self._first}

    def measure(self, names: Collection[str]) -> dict[str, RowResult]:
        return {ROW: RowResult(self.launcher.run(self.invocation).nanoseconds)}
