"""From what the user typed to the two trees that are compared."""

import re
from dataclasses import dataclass

from perfgate.errors import UsageError
from perfgate.repo.repository import Repository
from perfgate.repo.tree import Tree
from perfgate.results import Note, Revision
from perfgate.spec.documents import suggest

WORKING_TREE = "working tree"
USUAL_DEFAULTS = ("main", "master", "trunk")


@dataclass(frozen=True)
class Span:
    base: Revision
    head: Revision
    base_tree: Tree
    head_tree: Tree
    notes: tuple[Note, ...] = ()
    head_is_remote: bool = False
    """Head is a merge that the server made, which no clone has."""


def resolve(repository: Repository, base: str | None, head: str | None, exact: bool = False) -> Span:
    if base and (span := re.fullmatch(r"(?!:/)(.*?)\.\.\.?(.*)", base)):
        if head:
            raise UsageError(f"{base!r} already names both sides; leave out {head!r}")
        base, head = span[1] or "HEAD", span[2] or "HEAD"
    if "" in (base, head):
        raise UsageError("a revision is empty; name a branch, a tag or a commit")
    head_commit = commit_of(repository, head or "HEAD")
    base = base or default_branch(repository)
    if base is None:
        raise UsageError("cannot tell which branch is the default; name it: perfgate compare BRANCH")
    base_commit = commit_of(repository, base)

    notes = []
    # In the middle of a merge, the working tree already holds what the other parent brings.
    merging = [commit] if not head and (commit := repository.store.commit("MERGE_HEAD")) else []
    if not exact and (fork := merge_base(repository, base_commit, head_commit, *merging)) != base_commit:
        gained = repository.git.text("rev-list", "--count", f"{fork}..{base_commit}")
        text = (
            f"{base} has {gained} commit{'' if gained == '1' else 's'} that {head or 'the ' + WORKING_TREE} lacks, so "
            f"the comparison starts from their merge base, {fork[:7]}; --exact compares them as they are"
        )
        if head and fork == head_commit:
            text = f"{head} is an ancestor of {base} and adds nothing to it; swap them, or pass --exact to compare them"
        notes.append(Note("merge-base", text))
        base, base_commit = f"merge base with {base}", fork

    head_tree = repository.tree(head_commit) if head else repository.working_tree()
    dirty = head_tree.identity != repository.tree(head_commit).identity
    return Span(
        Revision(base_commit, base),
        Revision(head_commit, head or WORKING_TREE, dirty),
        repository.tree(base_commit),
        head_tree,
        tuple(notes),
    )


def commit_of(repository: Repository, revision: str) -> str:
    if "\0" not in revision and (commit := repository.store.commit(revision)):
        return commit
    if revision == "HEAD":
        raise UsageError("the repository has no commits yet; commit the kernels first")
    names = repository.git.text("for-each-ref", "--count=5000", "--format=%(refname:short)").splitlines()
    if f"origin/{revision}" in names:
        advice = f"did you mean 'origin/{revision}'?"
    elif is_shallow(repository):
        advice = "this clone is shallow, so it may need: git fetch --unshallow"
    else:
        advice = suggest(revision, names) or "name a branch, a tag or a commit, and fetch it if it is remote"
    raise UsageError(f"{revision!r:.80} is not a commit in this repository; {advice}")


def default_branch(repository: Repository) -> str | None:
    """The default branch of origin as this clone knows it, else a local branch with a usual name."""
    candidates = [
        repository.git.attempt("symbolic-ref", "--quiet", "--short", "refs/remotes/origin/HEAD"),
        *(f"origin/{name}" for name in USUAL_DEFAULTS),
        *USUAL_DEFAULTS,
        repository.git.attempt("config", "init.defaultBranch"),
    ]
    return next((name for name in candidates if name and repository.store.commit(name)), None)


def merge_base(repository: Repository, base: str, head: str, *merging: str) -> str:
    if fork := repository.git.attempt("merge-base", base, head, *merging):
        return fork
    if is_shallow(repository):
        raise UsageError("the merge base lies outside this shallow clone; run: git fetch --unshallow")
    raise UsageError(f"{base[:7]} and {head[:7]} share no history; pass --exact to compare them as they are")


def is_shallow(repository: Repository) -> bool:
    return repository.git.text("rev-parse", "--is-shallow-repository") == "true"
