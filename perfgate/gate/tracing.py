"""Watches what the sides read while they are checked. If none of it differs between them, there is nothing to time."""

from pathlib import Path

from perfgate.build import reads, traces
from perfgate.gate.building import Match
from perfgate.gate.options import Options


class Tracer:
    """Starts watching as it is made."""

    def __init__(self, match: Match, options: Options) -> None:
        self._match = match
        whole = match.pair.same_workload and not (options.cases or options.force or match.pair.speed_only)
        homes = [(each.version.tree, each.built.home) for each in match.entrants] if whole and match.base else []
        self._watches = [reads.Watch(tree, Path(home.root)) for tree, home in homes if home]

    def proves_identical(self) -> bool:
        match, head = self._match, self._match.head.version
        opened = [*(watch.opened() for watch in self._watches), *(each.built.read for each in match.entrants)]
        if not self._watches or None in opened:
            return False
        paths = match.seen.union(*filter(None, opened))
        reference = {head.spec.path(head.spec.reference)} if head.spec.reference else set()
        # A compiler, or any other program, may also have looked for files that are not there.
        if head.spec.build or paths - match.seen - reference:
            paths.add(traces.EVERY_NAME)
        traces.remember(head.trace_key, head.tree, paths | set(map(head.spec.path, head.spec.sources)))
        return match.pair.same_sources
