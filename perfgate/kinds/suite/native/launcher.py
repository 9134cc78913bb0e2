"""Runs one side's program to its end."""

import contextlib
import json
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from perfgate import messages
from perfgate.build import own_code
from perfgate.injected.protocol import NVBENCH_VARIABLE
from perfgate.kinds.suite.environment import SideEnvironment
from perfgate.kinds.suite.failures import SideError
from perfgate.system import processes
from perfgate.worker.pool import WorkerPool

_STOPWATCH = Path(__file__).with_name("stopwatch.c")


@dataclass(frozen=True)
class Invocation:
    """How a program is started. A harness's own arguments are kept apart, so that they can be changed."""

    name: str
    """As messages have it."""
    command: tuple[str, ...]
    folder: Path
    env: Mapping[str, str]
    arguments: tuple[str, ...] | None = None
    """None if they are hidden inside a shell command. More can still be added."""
    cores: frozenset[int] = field(default_factory=frozenset)

    @classmethod
    def of_shell(cls, text: str, environment: SideEnvironment, takes_arguments: bool = False) -> "Invocation":
        command = environment.command(f'{text.rstrip()} "$@"' if takes_arguments else text)
        return cls(text, (*command, "sh"), environment.root, environment.variables)


@dataclass(frozen=True)
class FinishedRun:
    output: str
    nanoseconds: int
    peak_bytes: int


class Launcher:
    def __init__(self, root: Path, pool: WorkerPool, timeout: float) -> None:
        self._root, self._pool, self._timeout = root, pool, timeout
        self.scratch = pool.scratch
        self.folder = pool.scratch.folder("run")
        """For the files in which programs report."""
        self.variables: Mapping[str, str] = {}
        """These are added to every program's own."""

    def run(
        self,
        invocation: Invocation,
        arguments: Sequence[str] = (),
        variables: Mapping[str, str] | None = None,
        timeout: float | None = None,
    ) -> FinishedRun:
        """`arguments` replace the invocation's. Raises `SideError` unless it ends with status 0."""
        env = {**invocation.env, **self.variables, **(variables or {})}
        command = [*invocation.command, *arguments]
        if NVBENCH_VARIABLE in invocation.env:  # A script may have parsed its own command line before NVBench does.
            env[NVBENCH_VARIABLE], command = json.dumps(arguments), list(invocation.command)
        report, timeout = self.folder / "stopwatch", timeout or self._timeout
        with _on_cores(invocation.cores):
            status, output = self._pool.run_alone(
                [str(self._stopwatch), str(report), *command], invocation.folder, env, timeout
            )
        output = output.replace(f"{self._root}/", "")
        if status is None:
            raise SideError(messages.SUITE_HUNG(limit=timeout, detail=processes.last_words(output) or None))
        if status:
            raise SideError.of_exit(invocation.name, status, output)
        nanoseconds, peak_bytes = map(int, report.read_text().split())
        return FinishedRun(output, nanoseconds, peak_bytes)

    @cached_property
    def _stopwatch(self) -> Path:
        return own_code.build(_STOPWATCH, "stopwatch", (), self.scratch)


@contextlib.contextmanager
def _on_cores(cores: frozenset[int]) -> Iterator[None]:
    """A child inherits the cores of the thread that starts it. The user may have chosen them with taskset."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, cores or before)
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)
