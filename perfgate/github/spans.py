"""From an event to the two commits that it asks to compare."""

from collections.abc import Callable
from typing import NamedTuple

from perfgate.errors import UsageError
from perfgate.github.events import Job, MergeGroupEvent, PullRequestEvent, PushEvent
from perfgate.repo import history, revisions
from perfgate.repo.fetching import FetchError, Remote
from perfgate.repo.repository import Repository
from perfgate.repo.revisions import Span
from perfgate.repo.tree import Tree
from perfgate.results import Note, Revision

_NO_BASE = Revision("")


class _Sides(NamedTuple):
    base: Revision
    head: Revision
    notes: tuple[Note, ...] = ()
    made_by_github: bool = False


def check_event(job: Job) -> None:
    if job.event_name == "pull_request_target":
        raise UsageError(
            "perfgate ci refuses pull_request_target, which would run the pull request's code beside secrets and a "
            "write token; use pull_request, and comment on forks with perfgate report --post under workflow_run"
        )
    if job.event_name not in _EVENTS:
        raise UsageError(
            f"a {job.event_name} event names no change to gate; run perfgate ci on {', '.join(_EVENTS)}, "
            "or name the commits with perfgate compare BASE HEAD"
        )


def resolve(job: Job, repository: Repository, remote: Remote) -> Span | None:
    """None for a push that deletes its branch or tag."""
    if (sides := _EVENTS[job.event_name](job, repository, remote)) is None:
        return None
    base_tree = repository.tree(sides.base.commit) if sides.base.commit else Tree(repository.scratch)
    return Span(
        sides.base, sides.head, base_tree, repository.tree(sides.head.commit), sides.notes, sides.made_by_github
    )


def _pull_request(job: Job, repository: Repository, remote: Remote) -> _Sides:
    """The event's base.sha can lag behind the branch. The first parent of GitHub's merge commit cannot."""
    pull = job.event(PullRequestEvent).pull_request
    merge = revisions.commit_of(repository, "HEAD")
    head_is_out = merge == pull.head.sha
    if history.parents_of(repository, merge)[1:] != [pull.head.sha]:
        try:
            merge = remote.commit(job.sha) if job.sha else merge
        except FetchError:  # GitHub drops a merge commit once it has made a newer one.
            head_is_out = True
    parents = history.parents_of(repository, merge)
    is_merge = parents[1:] == [pull.head.sha]
    target = remote.commit(parents[0] if is_merge else pull.base.sha)
    if is_merge and not head_is_out:
        return _Sides(Revision(target, pull.base.ref), Revision(merge, f"merge of {pull.head.sha[:7]}"), (), True)
    head = Revision(remote.commit(pull.head.sha), pull.head.ref)
    return _from_fork(remote, Revision(target, pull.base.ref), head) or _Sides(Revision(target, pull.base.ref), head)


def _merge_group(job: Job, repository: Repository, remote: Remote) -> _Sides:
    group = job.event(MergeGroupEvent).merge_group
    base = Revision(remote.commit(group.base_sha), _short(group.base_ref))
    return _Sides(base, Revision(remote.commit(group.head_sha), "merge queue"), (), True)


def _push(job: Job, repository: Repository, remote: Remote) -> _Sides | None:
    push = job.event(PushEvent)
    if not push.after.strip("0"):
        return None
    head = Revision(remote.commit(push.after), _short(push.ref))
    default = push.repository.default_branch
    # A branch answers for all that it would bring, or a second push would pass what the first one failed.
    elsewhere = default and push.ref != f"refs/heads/{default}"
    if elsewhere and (sides := _from_fork(remote, Revision(remote.tip(default), default), head)):
        return sides
    if not push.before.strip("0"):
        return _Sides(_NO_BASE, head, (Note("no-base", "nothing came before this push, so every kernel is new"),))
    try:
        return _Sides(Revision(remote.commit(push.before), "before the push"), head)
    except FetchError:
        if not push.forced:
            raise
    parents = history.parents_of(repository, head.commit)
    instead = "only the last commit was gated" if parents else "every kernel counts as new"
    note = Note("base-gone", f"the force push replaced {push.before[:7]}, which cannot be fetched, so {instead}")
    return _Sides(Revision(remote.commit(parents[0]), "its parent") if parents else _NO_BASE, head, (note,))


def _from_fork(remote: Remote, target: Revision, head: Revision) -> _Sides | None:
    """None if the two share no history."""
    if (fork := remote.merge_base(target.commit, head.commit)) is None:
        return None
    base = target if fork == target.commit else Revision(fork, f"merge base with {target.name}")
    contained = Note("merge-base", f"{head.name} is already part of {target.name}, and adds nothing to it")
    return _Sides(base, head, (contained,) if fork == head.commit else ())


def _short(ref: str) -> str:
    return ref.split("/", 2)[-1] if ref.startswith("refs/") else ref


_EVENTS: dict[str, Callable[[Job, Repository, Remote], _Sides | None]] = {
    "pull_request": _pull_request,
    "merge_group": _merge_group,
    "push": _push,
}
