"""The formats by name. A new one is a module and a line in `FORMATS`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UsageError
from perfgate.report import markdown, record, terminal
from perfgate.report.cells import plain
from perfgate.results import Result


@dataclass(frozen=True)
class Renderer:
    draw: Callable[[Result, bool, int | None], str]
    extensions: tuple[str, ...]

    def __call__(self, result: Result, colour: bool = False, width: int | None = None) -> str:
        return self.draw(result, colour, width)


FORMATS = {
    "table": Renderer(terminal.render, (".txt",)),
    "markdown": Renderer(lambda result, colour, width: markdown.render(result), (".md", ".markdown")),
    "json": Renderer(lambda result, colour, width: record.render(result), (".json",)),
}


def render(result: Result, format: str, *, colour: bool = False, width: int | None = None) -> str:
    """The text ends in a newline. Only the terminal's table heeds `colour` and `width`."""
    if format not in FORMATS:
        raise UsageError(f"{format!r} is not a format; use one of {', '.join(FORMATS)}")
    return FORMATS[format](result, colour, width)


def format_for(path: Path) -> str:
    known = {extension: name for name, renderer in FORMATS.items() for extension in renderer.extensions}
    if path.suffix.lower() not in known:
        raise UsageError(f"{plain(str(path))}: the extension names no format; use one of {', '.join(known)}")
    return known[path.suffix.lower()]
