"""The processes that confirm a change to a Python kernel load at the same time, where that does no harm."""

from types import SimpleNamespace

import pytest

from perfgate.system import host
from perfgate.worker.isolated.parent import IsolatedSides
from python_toys import SCRIPT, python_kernel, script
from toys import gate, said, verdicts

LOGGED = """
import functools, os

@functools.cache
def log(event):
    with open(os.environ["EVENT_LOG"], "a") as file:
        file.write(f"{event} {os.getpid()}\\n")

log("load")
"""


def gate_slowdown(project, top, body="return 2 * x"):
    before = python_kernel(top=top, body=body)
    result = gate(project, before, {SCRIPT: script(body, 3000, top)}, cases=["main"])
    assert verdicts(result) == {"double:main": "slower"}, said(result)


def test_all_six_have_loaded_before_any_is_timed_and_each_serves_one_run(project, tmp_path, monkeypatch):
    monkeypatch.setenv("EVENT_LOG", str(log := tmp_path / "log"))
    gate_slowdown(project, LOGGED, "log('call'); return 2 * x")
    events = [line.split() for line in log.read_text().splitlines()]
    confirming = [event for event, _ in events[4:]]
    assert confirming[:3] == ["load"] * 3  # Base's. Head's may still be loading during base's untimed first call.
    assert confirming[7:] == ["call"] * 5
    assert len({process for event, process in events if event == "call"}) == 8


@pytest.mark.parametrize("mode", ["fcntl.LOCK_EX", "fcntl.LOCK_EX | fcntl.LOCK_NB"], ids=["waits", "fails"])
def test_a_side_that_only_one_process_can_load_is_still_confirmed(project, mode):
    gate_slowdown(project, f"import fcntl\nfcntl.flock(own_file := open(__file__), {mode})")


class Process:
    def __init__(self, device, on_host, on_device, is_loaded):
        self.device, self.resident_bytes, self.on_device, self.is_loaded = device, on_host, on_device, is_loaded
        self.attempt, self.spares = 0, None

    def stop(self):
        self.device.room += self.on_device

    def start(self, spares):
        self.spares = spares


@pytest.mark.parametrize(
    ("on_host", "on_device", "is_loaded", "spares"),
    [(8, 8, True, 2), (9, 1, True, 0), (1, 9, True, 0), (0, 0, False, 0)],
)
def test_spares_start_only_if_they_are_known_to_fit(monkeypatch, on_host, on_device, is_loaded, spares):
    monkeypatch.setattr(host, "free_memory", lambda: 100)
    device = SimpleNamespace(room=100 - 2 * on_device, free=lambda: device.room)
    sides = IsolatedSides(None, cannot_share=False)
    sides.current = [Process(device, on_host, on_device, is_loaded) for _ in range(2)]
    sides.start_attempt(1, 2, device)
    assert [each.spares for each in sides.current] == [spares, spares]
