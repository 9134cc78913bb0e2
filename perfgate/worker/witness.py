"""Records the paths in a checkout that Python code opens, lists or asks about, whether or not they exist."""

import functools
import os
import re
import sys
from collections.abc import Callable
from typing import Any

_IMPORTER = re.compile(r"(_frozen_)?importlib")


class Witness:
    """It cannot be removed again, so it belongs in a process that holds one kernel."""

    def __init__(self, root: str) -> None:
        self._root = f"{root.rstrip('/')}/"
        self._told: set[str] = set()
        self._new: list[str] = []
        sys.addaudithook(self._audit)
        for name in ("stat", "lstat", "access"):  # These raise no audit event.
            plain = getattr(os, name)
            setattr(os, name, watched := self._watching(plain))
            for abilities in (
                os.supports_fd,
                os.supports_dir_fd,
                os.supports_follow_symlinks,
                os.supports_effective_ids,
            ):
                abilities.update([watched] if plain in abilities else [])

    def touch(self, path: object, ending: str = "") -> None:
        if isinstance(
            path, str | bytes | os.PathLike
        ) and f"{(whole := os.path.abspath(os.fsdecode(path)))}/".startswith(self._root):
            relative = (whole[len(self._root) :] or ".") + ending
            if relative not in self._told:
                self._told.add(relative)
                self._new.append(relative)

    def take(self) -> tuple[str, ...]:
        """Paths from the root. That of a folder that was listed ends in a slash."""
        new, self._new = tuple(self._new), []
        return tuple(path.encode(errors="replace").decode() for path in new)

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self.touch(arguments[0])
        # The import system lists whole folders, but depends only on the names that it looks for.
        elif event in ("os.listdir", "os.scandir") and not _IMPORTER.match(
            sys._getframe(1).f_globals.get("__name__", "")
        ):
            self.touch(arguments[0] or ".", "/")

    def _watching(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def watched(path: object, *arguments: Any, **options: Any) -> Any:
            self.touch(path)
            return function(path, *arguments, **options)

        return watched
