"""Words what the first run of each side says of one row."""

import re

from perfgate import messages
from perfgate.kinds.runner import BuiltPair, CheckResult, Omitted, Passed, Unchecked
from perfgate.kinds.suite.checking import Checker
from perfgate.kinds.suite.failures import SideError
from perfgate.kinds.suite.native.harness import RowResult
from perfgate.kinds.suite.native.programs import SidePrograms
from perfgate.results import Note, Side
from perfgate.spec.model import COMPILED, HEADERS


class RowChecker:
    def __init__(
        self, pair: BuiltPair, checker: Checker, base: SidePrograms | SideError | None, head: SidePrograms
    ) -> None:
        self._pair, self._checker, self._head = pair, checker, head
        self._base_error = base if isinstance(base, SideError) else None
        self._base_rows = base.rows if isinstance(base, SidePrograms) else {}
        self._notes = tuple(_changed_sources(pair, head))

    def sides_of(self, name: str) -> tuple[Side, ...]:
        old = self._base_rows.get(name)
        return ("base", "head") if old and _has_time(old) else ("head",)

    def check(self, name: str) -> CheckResult:
        old, new = self._base_rows.get(name), self._head.rows.get(name)
        if new is None:
            return Omitted("removed")
        base_error = self._base_error or (SideError(old.failure) if old and old.failure else None)
        if new.failure:
            return self._checker.failure(SideError(new.failure), base_error)
        if new.skipped is not None:
            if old and _has_time(old):
                return Unchecked((messages.SKIPPED_BY_HEAD(reason=new.skipped),))
            return Omitted("skipped", (messages.BENCHMARK_SKIPPED(reason=new.skipped),))

        results: dict[Side, RowResult] = {"base": old, "head": new} if old else {"head": new}
        if note := next((each.why_meaningless for each in results.values() if each.why_meaningless), None):
            return Unchecked((note,))
        passed = Passed(
            self._notes,
            checked=self._checker.fallback if self._checker.has_test else "exit-status",
            peak_bytes={side: each.peak_bytes for side, each in results.items() if each.peak_bytes is not None},
        )
        if base_error:
            return self._checker.without_base(base_error, passed)
        if note := self._why_incomparable(name, old, new):
            return Unchecked((note,), head_runs=True)
        return passed

    def _why_incomparable(self, name: str, old: RowResult | None, new: RowResult) -> Note | None:
        if old:
            is_alike = old.clock == new.clock or not _has_time(old)
            return None if is_alike else messages.INCOMPARABLE(reason="only one side times it on the GPU")
        harness, _ = self._head.origin(name)
        gone = self._base_rows.keys() - self._head.rows.keys()
        if self._base_rows and not harness.covers_new_rows():
            return messages.NEW_KERNEL_WITHOUT_TOTAL()
        # A change that renames every benchmark, or changes every size of one, must not pass as one that adds some.
        alike = {each for each in self._base_rows if _family(each) == _family(name)} or self._base_rows.keys()
        has_total = harness.source_pattern is None and len(gone) < len(self._base_rows)
        return messages.NO_BENCHMARK_PAIRS() if alike and alike <= gone and not has_total else None


def _has_time(result: RowResult) -> bool:
    return result.skipped is None and result.failure is None


def _family(name: str) -> str:
    return re.split(r"/| \S+=", name)[0]


def _changed_sources(pair: BuiltPair, head: SidePrograms) -> list[Note]:
    patterns = {harness.source_pattern for harness in head.harnesses if harness.source_pattern}
    if not (patterns and pair.base):
        return []
    old, new = pair.base.version.tree, pair.head.version.tree
    for path, entry in new.files.items():
        is_changed = path in old.files and old.files[path].blob != entry.blob
        if is_changed and path.endswith((*COMPILED, *HEADERS, ".py")):
            text = new.read(path) or b""
            if any(re.search(pattern, text) for pattern in patterns):
                return [messages.SCRIPT_CHANGED(path=path)]
    return []
