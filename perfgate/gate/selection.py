"""Step 2: which kernels there are, which belong together, and which need measuring."""

import posixpath
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from perfgate.baselines import acceptances, stored
from perfgate.errors import UsageError
from perfgate.gate import catalog
from perfgate.gate.catalog import Version
from perfgate.gate.options import Options, Terms, matches
from perfgate.gate.pairs import Pair
from perfgate.repo.repository import Repository
from perfgate.repo.tree import Tree
from perfgate.results import Note, Row
from perfgate.spec.documents import suggest
from perfgate.spec.settings import load_settings

_LOCK_FILE = re.compile(
    r"(uv|poetry|pdm|pixi|Pipfile|flake|conan)\.lock|pylock.*\.toml|requirements.*\.txt|(conda-lock|environment)\.ya?ml"
)


@dataclass(frozen=True)
class Selection:
    rows: list[Row]
    """Settled without measuring."""
    pairs: list[Pair]
    changed: list[Pair]
    """Those of the pairs that need measuring."""
    terms: Terms
    notes: list[Note]


def select(repository: Repository, base: Tree, head: Tree, options: Options) -> Selection:
    before, after = catalog.settings_or_defaults(base), load_settings(head.read)
    olds, news = catalog.discover(base, before, after.kernels), catalog.discover(head, after, before.kernels)
    absent = _absent_submodules(base, head, {before.kernels, after.kernels})
    if not olds and not news and not absent:
        raise UsageError(
            f"no kernel found: there is no kernel.toml below {after.kernels}/; add one, or set kernels = "
            '"FOLDER" in .perfgate.toml'
        )
    rows = [_unseen(path) for path in absent]
    pairs, changed = [], []
    for old, new in wanted(list(matched(repository, olds, news)), options):
        only = new or old
        assert only is not None
        if any(catalog.is_below(only.folder, path) for path in absent):
            continue
        if new is None:
            rows.append(Row(kernel=only.name, verdict="removed", file=only.file))
            continue
        if new.problem:
            raise new.problem
        pair = Pair(old, new, acceptances.added(base, head, (old or new).name, new.name))
        pairs.append(pair)
        for path in stored.paths_in(head, new.name):
            if head.blob(path) != base.blob(path):  # A damaged baseline should not get merged.
                stored.parse(head.read(path) or b"", path)
        if not options.force and pair.same_workload and pair.same_sources:
            rows.append(pair.row("identical"))
        else:
            changed.append(pair)
    notes = [*_lock_files(base, head), *_replacements(rows, pairs)]
    return Selection(rows, pairs, changed, Terms.of(options, before, after), notes)


def matched(
    repository: Repository, olds: dict[str, Version], news: dict[str, Version]
) -> Iterator[tuple[Version | None, Version | None]]:
    """By folder, then by name, then by where git saw most of a kernel's files go."""
    left, right = ({each.folder: each for each in side.values()} for side in (olds, news))
    for folder in sorted(left.keys() & right.keys()):
        yield left.pop(folder), right.pop(folder)
    for old in list(left.values()):
        if old.name in news and news[old.name].folder in right:
            yield left.pop(old.folder), right.pop(news[old.name].folder)
    if left and right:
        moves = repository.renames(next(iter(left.values())).tree, next(iter(right.values())).tree)
        # Unrelated kernels have similar declarations, so a kernel.toml has no vote. A source kept elsewhere has.
        votes = Counter(
            (posixpath.dirname(source), posixpath.dirname(target))
            for source, target in moves.items()
            if posixpath.basename(source) != "kernel.toml"
        )
        votes.update(
            (old.folder, new.folder)
            for old in left.values()
            for new in right.values()
            if (sources := _sources(old)) and _sources(new) == [moves.get(path, path) for path in sources]
        )
        for (source, target), _ in votes.most_common():
            if source in left and target in right:
                yield left.pop(source), right.pop(target)
    yield from ((old, None) for old in left.values())
    yield from ((None, new) for new in right.values())


def _sources(version: Version) -> list[str]:
    return [] if version.problem else [version.spec.path(name) for name in version.spec.sources]


def wanted(
    found: list[tuple[Version | None, Version | None]], options: Options
) -> list[tuple[Version | None, Version | None]]:
    """A pattern that selects nothing is an error: a gate that measured nothing must not pass."""

    def kernels(sides: tuple[Version | None, ...]) -> list[str]:
        return [name for side in sides if side for name in (side.name, side.folder)]

    def cases(sides: tuple[Version | None, ...]) -> list[str]:
        return [case.name for side in sides if side and not side.problem for case in side.spec.cases]

    for what, globs, names_of in (("kernel", options.kernels, kernels), ("case", options.cases, cases)):
        # A derived case, such as N=33, is known only once its kernel is built.
        if not globs or (what == "case" and any("=" in glob for glob in globs)):
            continue
        globs = tuple(glob.rstrip("/") for glob in globs)
        known = sorted({name for sides in found for name in names_of(sides)})
        for glob in globs:
            if not any(matches(name, glob) for name in known):
                advice = suggest(glob, known) or f"choose from {', '.join(known[:12])}"
                raise UsageError(f"--{what}: no {what} matches {glob!r:.80}; {advice}")
        found = [
            sides
            for sides in found
            if any(matches(name, glob) for name in names_of(sides) for glob in globs)
            or (what == "case" and sides[1] and sides[1].problem)
        ]
    return found


def _absent_submodules(base: Tree, head: Tree, roots: set[str]) -> list[str]:
    """Those that changed and could hold kernels."""
    return sorted(
        path
        for path in base.missing.keys() | head.missing.keys()
        if base.missing.get(path) != head.missing.get(path)
        and any(catalog.is_below(path, root) or catalog.is_below(root, path) for root in roots)
    )


def _unseen(path: str) -> Row:
    text = f"submodule {path} changed and is not in this clone; run: git submodule update --init --recursive"
    return Row(kernel=path, verdict="unmeasured", notes=(Note("submodule", text),))


def _replacements(rows: list[Row], pairs: list[Pair]) -> Iterator[Note]:
    gone, new = [row.kernel for row in rows if row.verdict == "removed"], [pair.name for pair in pairs if not pair.base]
    if gone and new:
        text = f"{', '.join(new[:5])} was not compared with {', '.join(gone[:5])}, since git sees no source renamed"
        yield Note("unmatched", f"{text}; if it is the same kernel, merge the rename before the rewrite")


def _lock_files(base: Tree, head: Tree) -> Iterator[Note]:
    paths = (path for path in base.files.keys() | head.files.keys() if _LOCK_FILE.fullmatch(path.rpartition("/")[2]))
    if changed := sorted(path for path in paths if base.blob(path) != head.blob(path)):
        text = f"{', '.join(changed[:5])} changed; both sides ran in one environment, so that change was not measured"
        yield Note("lock-file", text, file=changed[0])
