import io
import sys
import threading

import pytest

from perfgate.report.progress import showing

SHOW_CURSOR, ERASE_LINE = "\x1b[?25h", "\x1b[2K"


class Terminal(io.StringIO):
    def isatty(self):
        return True


def attach(monkeypatch, kind="xterm"):
    """Not a fixture: pytest replaces the standard streams after fixtures have run."""
    monkeypatch.setenv("TERM", kind)
    monkeypatch.setenv("COLUMNS", "80")
    for name in ("TTY_COMPATIBLE", "TTY_INTERACTIVE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(sys, "stderr", Terminal())
    return sys.stderr


def test_each_call_draws_text_as_it_is_and_no_thread_runs(monkeypatch):
    screen, threads, stdout = attach(monkeypatch), threading.active_count(), sys.stdout
    with showing() as show:
        show("timing [/bold] {x} :tada: \x1b[2J", 3, 8)
        assert r"timing [/bold] {x} :tada: \x1b[2J" in screen.getvalue()
        assert "3/8" in screen.getvalue()
        assert (threading.active_count(), sys.stdout) == (threads, stdout)


def test_long_text_stays_on_one_line(monkeypatch):
    screen = attach(monkeypatch)
    with showing() as show:
        show("timing " * 50, 3, 8)
        assert "3/8" in screen.getvalue()
        assert "\n" not in screen.getvalue()


def test_an_interrupt_leaves_the_terminal_as_it_was(monkeypatch):
    screen = attach(monkeypatch)

    def interrupted():
        with showing() as show:
            show("timing", 0, 0)
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert SHOW_CURSOR in screen.getvalue()
    assert screen.getvalue().endswith(ERASE_LINE)


def test_a_dumb_terminal_gets_nothing(monkeypatch):
    screen = attach(monkeypatch, "dumb")
    with showing() as show:
        show("timing", 1, 2)
    assert screen.getvalue() == ""
