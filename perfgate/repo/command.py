"""Running git through GitPython's command layer, whose object layer fails on SHA-256 and reftable repositories."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from perfgate.errors import PerfgateError
from perfgate.system.scratch import GIT_LOCAL_VARIABLES

# `git -c` settings, such as safe.directory, are the user's wish for every repository.
_INHERITED_PLACES = [name for name in GIT_LOCAL_VARIABLES if name not in ("GIT_CONFIG_COUNT", "GIT_CONFIG_PARAMETERS")]
_QUIET = ("core.hooksPath=/dev/null", "core.fsmonitor=false", "core.splitIndex=false", "gc.auto=0")


class GitError(PerfgateError):
    def __init__(self, command: str, status: int, stderr: bytes) -> None:
        lines = stderr.decode(errors="replace").strip().splitlines()
        self.reason = " ".join(line.strip() for line in lines if line.strip() and not line.startswith("hint:"))
        self.status = status
        super().__init__(f"git {command} failed: {self.reason or f'exit status {status}'}")


@dataclass(frozen=True)
class Git:
    cwd: Path
    env: Mapping[str, str] = field(default_factory=dict)
    inherit: bool = False
    """Follow a GIT_DIR that a hook passed down. Right only while locating the repository."""

    def using(self, cwd: Path | None = None, **env: str) -> "Git":
        return replace(self, cwd=cwd or self.cwd, env={**self.env, **env})

    def run(
        self, *arguments: str, config: Iterable[str] = (), stdin: bytes = b"", timeout: float | None = None
    ) -> bytes:
        handle = self.start(*arguments, config=config)
        try:
            output, errors = handle.proc.communicate(stdin, timeout)
        except subprocess.TimeoutExpired:
            handle.proc.kill()
            handle.proc.wait()
            raise GitError(arguments[0], -1, f"no answer in {timeout:g} s".encode()) from None
        if handle.proc.returncode:
            raise GitError(arguments[0], handle.proc.returncode, errors)
        return bytes(output)

    def text(self, *arguments: str) -> str:
        return os.fsdecode(self.run(*arguments)).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """Splits the output of a command that was given -z."""
        return os.fsdecode(self.run(*arguments)).split("\0")[:-1]

    def attempt(self, *arguments: str) -> str | None:
        try:
            return self.text(*arguments)
        except GitError:
            return None

    def start(self, *arguments: str, config: Iterable[str] = ()) -> Any:
        """GitPython's handle on the running command; `proc` is the process."""
        try:
            import git
        except ImportError:
            raise PerfgateError("git was not found; install it and put it on the PATH") from None
        # GitPython can add to the environment but not remove from it.
        unset = [] if self.inherit else [name for name in _INHERITED_PLACES if name in os.environ.keys() - self.env]
        prefix = ["env", *(f"-u{name}" for name in unset)] if unset else []
        settings = [part for setting in (*_QUIET, *config) for part in ("-c", setting)]
        # Given the folder, GitPython would expand any $NAME in it, and run elsewhere if it is missing.
        command = [*prefix, git.Git.GIT_PYTHON_GIT_EXECUTABLE or "git", "-C", str(self.cwd), *settings, *arguments]
        env = {"GIT_OPTIONAL_LOCKS": "0", "GIT_LITERAL_PATHSPECS": "1", **self.env}
        runner: Any = git.Git(os.sep)
        return runner.execute(command, istream=subprocess.PIPE, as_process=True, env=env)
