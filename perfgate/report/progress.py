"""The live view, on standard error."""

import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from perfgate.report.cells import plain


@contextmanager
def showing() -> Iterator[Callable[[str, int, int], None]]:
    """Yields a function to call with what is happening now, the steps done and the steps in all.

    It shows nothing unless standard error is a terminal, and it leaves nothing behind.
    """
    if sys.stderr is None or not sys.stderr.isatty() or os.environ.get("TERM") == "dumb":
        yield lambda doing, done, total: None
        return

    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn
    from rich.table import Column

    bar = Progress(
        BarColumn(bar_width=20),
        MofNCompleteColumn(),
        TextColumn("{task.description}", markup=False, table_column=Column(no_wrap=True, ratio=1)),
        console=Console(stderr=True),
        auto_refresh=False,  # A thread that redraws would take a core from the kernel being timed.
        transient=True,
        expand=True,
        redirect_stdout=False,  # Rich would send it to standard error, where no report belongs.
    )
    task = bar.add_task("", visible=False)

    def show(doing: str, done: int, total: int) -> None:
        bar.update(task, description=plain(doing), completed=done, total=max(total, 1), visible=True, refresh=True)

    with bar:
        yield show
