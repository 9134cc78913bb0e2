"""Where a result goes: standard output, and the files named by -o."""

import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.report import formats
from perfgate.report.table import plain
from perfgate.results import UNKNOWN, Result
from perfgate.system.files import write_atomically


@dataclass(frozen=True)
class Output:
    format_name: str = "table"
    files: tuple[Path, ...] = ()
    json_file: Path | None = None
    """Gets JSON whatever its extension."""

    @property
    def _destinations(self) -> dict[Path, str]:
        return {path: formats.format_for(path) for path in self.files} | (
            {self.json_file: "json"} if self.json_file else {}
        )

    def __post_init__(self) -> None:
        """Refuses a bad destination before the measuring, not after it."""
        for path in self._destinations:
            nearest = next(parent for parent in path.absolute().parents if parent.exists())
            if not nearest.is_dir() or not os.access(nearest, os.W_OK):
                raise UsageError(f"cannot write {path}: {nearest} is not a writable folder; choose another place")

    def deliver(self, result: Result) -> int:
        """Returns the exit code. One destination failing does not cost the others their report."""
        code = result.exit_code
        for path, name in self._destinations.items():
            try:
                write_atomically(path, formats.render(result, name).encode(errors="replace"))
            except OSError as error:
                print(f"perfgate: cannot write {plain(str(path))}: {error.strerror}", file=sys.stderr)
                code = code or UNKNOWN
        terminal = sys.stdout.isatty()
        colour = not os.environ.get("NO_COLOR") and (bool(os.environ.get("FORCE_COLOR")) or terminal)
        width = shutil.get_terminal_size().columns if terminal else None
        text = formats.render(result, self.format_name, colour=colour, width=width)
        try:
            if self.format_name == "table":
                sys.stdout.write(text)
            else:  # A file format is UTF-8 whatever the locale.
                sys.stdout.buffer.write(text.encode(errors="replace"))
            sys.stdout.flush()
        except BrokenPipeError:  # `| head` must not change the verdict.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return code
