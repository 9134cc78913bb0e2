"""Runs the project's own build command, once a side for all the kernels that share it."""

import os
import re
import sys
import threading
import weakref
from collections import defaultdict
from dataclasses import dataclass, replace
from pathlib import Path

from perfgate.build import diagnostics
from perfgate.build.kept import leases, store, tracer, variables
from perfgate.build.kept.record import digest
from perfgate.build.kept.updating import BuildAttempt, CheckoutUpdate, Invocation, run
from perfgate.errors import BuildError, UnmeasurableError, WorkingTreeLeakError
from perfgate.repo.command import GitError
from perfgate.repo.tree import Tree
from perfgate.spec.model import Spec
from perfgate.system import checkout_paths, cleanup, host, processes
from perfgate.system.scratch import Scratch

TAIL_LINES = 30
_LINES_BEFORE_CAUSE = 4
_NO_TOOL = re.compile(
    r"\b(make|cmake|ninja|meson|nvcc|cc|c\+\+|gcc|g\+\+|clang|clang\+\+): "
    r"(?:(?:command )?not found|No such file or dir)"
    r"|No CMAKE_(\w+)_COMPILER could be found|Failed to find (nvcc)"
)
_BUILD_FILE = re.compile(r"(GNU)?[mM]akefile.*|CMakeLists\.txt|meson\.build|.*\.(mk|cmake|sh|py|ninja|cfg)")
_UNUSUAL_IN_A_PATH = re.compile(r"[^\w/.-]")


@dataclass(frozen=True)
class FinishedBuild:
    root: Path
    log: str
    read: frozenset[str] | None


class _CommandState:
    """The runs of one command in one tree. Each command has its own checkout, so that no other's output is mistaken
    for its own.
    """

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.finished: dict[str, FinishedBuild] = {}
        """By the folder in which it ran."""
        self.failures: dict[tuple[str, float], BuildError | UnmeasurableError] = {}
        self.read_in_scratch: frozenset[str] | None = frozenset()


_states: weakref.WeakKeyDictionary[Tree, defaultdict[str, _CommandState]] = weakref.WeakKeyDictionary()
_states_lock = threading.Lock()


def folder(spec: Spec) -> str:
    assert spec.build is not None
    return "" if spec.build.at_root else spec.folder


def build(tree: Tree, spec: Spec, invocation: Invocation | None = None, variant: str = "") -> FinishedBuild:
    """Builds with an `invocation` of their own share a checkout only if they name the same `variant`.

    `invocation` may be called several times. A build is kept for as long as it returns the same for the same root.
    """
    own = spec.build
    assert own is not None
    purpose, place = own.command + variant, folder(spec)
    invocation = invocation or (lambda root: (own.command, environment(tree, root)))
    with _states_lock:
        state = _states.setdefault(tree, defaultdict(_CommandState))[purpose]
    with state.lock:
        if place not in state.finished and (place, own.timeout) not in state.failures:
            attempt = _in_kept_checkout(tree, purpose, place, invocation, own.timeout)
            attempt = attempt or _in_scratch(tree, purpose, place, invocation, own.timeout, state)
            try:
                state.finished[place] = _finished(tree, attempt, own.timeout)
            except (BuildError, UnmeasurableError) as error:
                state.failures[place, own.timeout] = error
        if place not in state.finished:
            raise state.failures[place, own.timeout]
        return state.finished[place]


def release(scratch: Scratch) -> None:
    """Lets the run's later builds have the checkouts of its earlier ones, which must be out of use."""
    with _states_lock:
        states = [state for tree in _states if tree.scratch == scratch for state in _states[tree].values()]
    for state in states:
        state.finished = {place: made for place, made in state.finished.items() if not _is_kept(made.root)}
    leases.release(scratch)


def environment(tree: Tree, root: Path) -> dict[str, str]:
    env = checkout_paths.redirected(tree.scratch.environment(), tree.work_tree, str(root))
    return env | {"PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path(env)])}


def _is_kept(root: Path) -> bool:
    return bool(checkout_paths.KEPT_CHECKOUT.search(str(root)))


def _in_kept_checkout(
    tree: Tree, purpose: str, place: str, invocation: Invocation, timeout: float
) -> BuildAttempt | None:
    """None if the build cannot be kept, or if keeping it may be why it failed."""
    if not tree.files or not store.limit():  # A folder on disk lists no files, and is built in place.
        return None
    repository = tree.parts[""].store.common_dir if tree.parts else tree.work_tree
    # A flag such as -march=native depends on the machine.
    machine = (host.cpu_name(), host.gpu_models())
    key = digest((repository, purpose, place, variables.steady(tree.scratch.environment()), machine, store.SCHEMA))
    try:
        if not (library := tracer.library(tree.scratch)) or not (checkout := leases.take(key, tree)):
            return None
        if os.statvfs(checkout.folder).f_flag & os.ST_NOEXEC:
            return None
        update = CheckoutUpdate(checkout, tree, place, invocation, timeout, library)
        attempt = update.build()
    except (OSError, GitError):
        return None
    if attempt.status is None or attempt.status <= 0:
        return attempt
    # A sanitizer's runtime refuses to start behind a preloaded library.
    blames_tracer = tracer.NAME in attempt.log or "LD_PRELOAD" in attempt.log
    blames_store = diagnostics.machine_fault(attempt.log) or _UNUSUAL_IN_A_PATH.search(str(attempt.root))
    if not (update.has_reused or blames_tracer or blames_store):
        return attempt
    cleanup.remove(str(attempt.root))  # The next attempt may need the space.
    return None


def _in_scratch(
    tree: Tree, purpose: str, place: str, invocation: Invocation, timeout: float, state: _CommandState
) -> BuildAttempt:
    root = tree.checkout(purpose)
    attempt = run(tree, root, place, *invocation(root), timeout)
    # An earlier run in this checkout may have done part of the reading.
    earlier = state.read_in_scratch
    state.read_in_scratch = None if attempt.read is None or earlier is None else attempt.read | earlier
    return replace(attempt, read=state.read_in_scratch)


def _finished(tree: Tree, attempt: BuildAttempt, timeout: float) -> FinishedBuild:
    command, status, log = attempt.command, attempt.status, attempt.log
    if status == 0:
        _refuse_fixed_paths(tree, attempt.read or frozenset())
        return FinishedBuild(attempt.root, log, attempt.read)
    tail = "\n".join(log.splitlines()[-TAIL_LINES:])
    if status is None:
        raise BuildError(f"`{command}` did not finish in {timeout:g} s; raise build_timeout", tail)
    if missing := _NO_TOOL.search(log):
        raise UnmeasurableError(f"`{command}` needs {missing[missing.lastindex or 0]}, which was not found")
    if fault := diagnostics.machine_fault(log):
        raise fault
    failure = f"`{command}` ended with {processes.describe_exit(status)}"
    if (start := diagnostics.start_of_cause(log)) is None:
        raise BuildError(failure, tail)
    before, after = log[:start].splitlines()[-_LINES_BEFORE_CAUSE:], log[start:].splitlines()
    if len(after) > TAIL_LINES:  # A parallel build goes on long after its first error.
        after[TAIL_LINES // 2 : -TAIL_LINES // 2] = ["..."]
    raise BuildError(f"{failure}: {after[0].strip():.300}", "\n".join([*before, *after]))


def _refuse_fixed_paths(tree: Tree, read: frozenset[str]) -> None:
    for path in sorted(read) if tree.work_tree else ():
        pattern = rb"(?<![\w./])(?:-\w)?" + re.escape(os.fsencode(tree.work_tree or "")) + rb"(?![\w.-])"
        if _BUILD_FILE.fullmatch(path.rpartition("/")[2]) and re.search(pattern, tree.read(path) or b""):
            raise WorkingTreeLeakError(
                f"{path} names the working tree, {tree.work_tree}; use a path relative to that file"
            )
