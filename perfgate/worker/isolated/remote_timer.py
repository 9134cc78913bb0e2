"""A timer for isolated sides. CUPTI sees only its own process, so each side process times its own calls."""

import contextlib
from collections.abc import Callable, Iterator

from perfgate.devices.base import Memory, Timer
from perfgate.devices.records import Activity
from perfgate.results import Clock
from perfgate.worker.isolated.requests import Collect, SideReply, StartRecording
from perfgate.worker.isolated.side_process import RemoteCall, SideProcess


class RemoteTimer:
    """Implements `Timer`. Calls that are not remote go to the worker's own timer."""

    def __init__(self, local: Timer, memory: Memory) -> None:
        self._local, self._memory = local, memory
        self.resolutions: dict[Clock, int] = {}
        self._callers: list[SideProcess | None] = []
        self._replies: dict[SideProcess, SideReply] = {}

    @contextlib.contextmanager
    def recording(self, detailed: bool = False) -> Iterator[None]:
        self._callers, self._detailed = [], detailed
        with contextlib.ExitStack() as self._locally:
            yield
        self._replies = {process: process.ask(Collect()) for process in set(self._callers) if process}

    def time(self, call: Callable[[], int]) -> int:
        process = call.process if isinstance(call, RemoteCall) else None
        is_first = process not in self._callers
        self._callers.append(process)
        if not isinstance(call, RemoteCall):
            if is_first:
                self._locally.enter_context(self._local.recording(self._detailed))
            return self._local.time(call)
        self._memory.synchronize()
        call.process.make_ready(call.binding)
        if is_first:
            call.process.ask(StartRecording(self._detailed))
            self.resolutions = call.process.resolutions
        return call(timed=True)

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]:
        times = {process: reply.times for process, reply in self._replies.items()}
        own = [duration for caller, duration in zip(self._callers, durations, strict=True) if caller is None]
        local = self._local.collect(own) if own else {}
        merged = {}
        for clock in self.resolutions:
            queues = {caller: iter((times[caller] if caller else local)[clock]) for caller in set(self._callers)}
            merged[clock] = [next(queues[caller]) for caller in self._callers]
        return merged

    def activity(self) -> Activity | None:
        """The recording must have been of one side."""
        return next(iter(self._replies.values())).activity if self._replies else self._local.activity()
