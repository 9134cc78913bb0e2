"""The worker's proxy for an entry that is loaded in a side process."""

from __future__ import annotations

import contextlib
import os
import signal
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from multiprocessing.connection import Connection, wait
from typing import TYPE_CHECKING

import msgspec

from perfgate import messages
from perfgate.devices.registry import DEVICES
from perfgate.errors import CallError
from perfgate.injected.protocol import CodeProfile
from perfgate.results import Clock
from perfgate.spec.workload import Call
from perfgate.system import host
from perfgate.system.processes import describe_exit
from perfgate.worker.isolated.fork_server import ForkServer, Preload
from perfgate.worker.isolated.preloading import Imports
from perfgate.worker.isolated.requests import (
    Bind,
    Detach,
    Load,
    RunCall,
    SideReply,
    SideRequest,
    TakeProfile,
)
from perfgate.worker.isolated.servers import plain
from perfgate.worker.loaders.entry import Entry
from perfgate.worker.protocol import Binary, CountMemory

if TYPE_CHECKING:
    from perfgate.worker.isolated.parent import IsolatedSides

_LEAST_WAIT = 3
"""Seconds. The driver opens the GPU for one process after another."""
_POLL_SECONDS = 0.5
_STUCK_RATIO, _LEAST_STUCK_SECONDS = 3, 10
"""A side may be stuck if loading takes it 3 times as long as the slowest other side, and at least 10 seconds."""


@dataclass
class _Child:
    """A process that has been asked to load the entry."""

    server: ForkServer
    number: int
    connection: Connection
    record: Imports | None
    """What its server has preloaded. None for a plain server, which imports only the array library."""
    has_siblings: bool = False
    """Other processes of the same side have loaded at the same time."""
    started: float = field(default_factory=time.monotonic)

    def end(self) -> int:
        status = self.server.end(self.number)
        self.connection.close()
        return status


def _have_all_loaded(children: list[_Child]) -> bool:
    """Waits for the first to answer, and then gives the others as long again."""
    wait([child.connection for child in children])
    now = time.monotonic()
    deadline = now + max(now - children[0].started, _LEAST_WAIT)
    return all(child.connection.poll(max(deadline - time.monotonic(), 0)) for child in children)


class SideProcess(Entry):
    """An entry that is loaded in another process. That process starts again whenever it is needed."""

    def __init__(self, sides: IsolatedSides, binary: Binary) -> None:
        self._sides, self._binary = sides, binary
        self._child: _Child | None = None
        self._spares: list[_Child] = []
        """They have loaded the entry for later attempts, and have not called it."""
        self.is_loaded, self._id = False, 0
        self._load_seconds: float | None = None
        self._bound: Bind | None = None
        self._swallowed_error: str | None = None
        self.attempt: int | None = None
        self.resolutions: dict[Clock, int] = {}

    @property
    def count(self) -> int:
        """How many processes it has, spares included."""
        return (self._child is not None) + len(self._spares)

    @property
    def resident_bytes(self) -> int:
        return host.resident_bytes(self._id) if self.is_loaded else 0

    def bind(self, call: Call, buffers: Mapping[str, int]) -> RemoteCall:
        return RemoteCall(self, self._sides.binding(call, buffers))

    def swallowed_error(self) -> str | None:
        return self._swallowed_error

    def start(self, spares: int = 0) -> None:
        """Does not wait. The spares load at the same time, and later calls of this method take one each."""
        if self._child is None and self._spares:
            self._child = self._spares.pop()
        elif self._child is None:
            preload, record = self._sides.servers.preload_for(self._binary, self._sides.current_binaries)
            self._child, *self._spares = (self._fork(preload, record, spares > 0) for _ in range(1 + spares))

    def _fork(self, preload: Preload, record: Imports | None = None, has_siblings: bool = False) -> _Child:
        server = self._sides.servers.server(preload)
        number, connection = server.start()
        connection.send_bytes(msgspec.msgpack.encode(Load(self._binary)))
        return _Child(server, number, connection, record, has_siblings)

    def _load(self) -> SideReply:
        """A side is not blamed for failing beside others, which may hold a lock, a port or the memory that it needs."""
        try:
            return self._try_to_load()
        except CallError as error:
            if error.verdict != "broken" or not self._sides.others(self):
                raise
        self._sides.end_others(self)
        self.stop()
        return self._try_to_load()

    def _try_to_load(self) -> SideReply:
        self.start()
        assert self._child is not None
        if self._child.has_siblings:
            # A spare that was still loading would disturb the timing.
            if _have_all_loaded([self._child, *self._spares]):
                with contextlib.suppress(CallError):
                    return self._await_load()
            # They may have got in each other's way, such as by locking one file. That is no fault of the side's.
            self._sides.stop_spares()
            self.stop()
            self.start()
        return self._await_load()

    def _await_load(self) -> SideReply:
        """Starts again from a plain server if the one that it came from could have changed what the entry does."""
        servers, binary = self._sides.servers, self._binary
        assert self._child is not None
        if record := self._child.record:
            with contextlib.suppress(CallError):  # A preloaded module may be the cause.
                reply = self._receive_loaded()
                if reply.imports and reply.imports.variables <= record.variables:
                    servers.learn_more(binary, record, reply.imports)
                    return reply
                if reply.unfit_after is not None:
                    servers.cut_short(binary, record, reply.unfit_after)
            self.stop_spares()  # They came from the same server.
            self.stop()
            self._child = self._fork(plain(binary))
        reply = self._receive_loaded()
        if reply.imports:
            servers.learn(binary, self._sides.current_binaries, reply.imports)
        return reply

    def _receive_loaded(self) -> SideReply:
        """Ends the others if this one takes far longer than they did, since it may be waiting for their lock."""
        child = self._child
        assert child is not None
        while not child.connection.poll(_POLL_SECONDS):
            times = [seconds for other in self._sides.others(self) if (seconds := other.load_seconds())]
            if times and time.monotonic() - child.started > max(_LEAST_STUCK_SECONDS, _STUCK_RATIO * max(times)):
                self._sides.end_others(self)
                child.started = time.monotonic()
        self.load_seconds()  # It can be measured only while the answer is still unread.
        return self._receive()

    def load_seconds(self) -> float | None:
        """Returns None until one of its processes has answered the request to load."""
        if self._load_seconds is None and self._child and self._child.connection.poll():
            self._load_seconds = time.monotonic() - self._child.started
        return self._load_seconds

    def make_ready(self, binding: Bind) -> None:
        """Loads and binds the entry if need be, and gives its next call the time that it may need to compile."""
        heartbeat = self._sides.heartbeat
        if self._bound is binding:
            return
        heartbeat.begin("load")
        if not self.is_loaded:
            if self._sides.one_at_a_time:
                for other in self._sides.processes.values():
                    other.stop()
            reply = self._load()
            self.resolutions, self.is_loaded, self._id = reply.resolutions, True, reply.process
        self.ask(binding)
        self._bound = binding
        heartbeat.begin("first call" if self._binary.compiles_when_called else "call")

    def ask(self, request: SideRequest) -> SideReply:
        assert self._child is not None
        try:
            self._child.connection.send_bytes(msgspec.msgpack.encode(request))
        except OSError:
            raise self._died() from None
        self._signal(signal.SIGCONT)
        reply = self._receive()
        self._signal(signal.SIGSTOP)
        self._swallowed_error = reply.swallowed_error
        return reply

    def _signal(self, number: int) -> None:
        """Suspends or resumes a CPU side. OpenMP and BLAS threads spin after a call, on cores that the other needs."""
        if self.is_loaded and not DEVICES[self._binary.device].is_gpu:
            os.kill(self._id, number)

    def take_profile(self) -> CodeProfile:
        return self.ask(TakeProfile()).profile or CodeProfile()

    def detach(self) -> None:
        if self._bound is not None:
            self._bound = None
            with contextlib.suppress(CallError):  # One that died while it waited starts again when it is needed.
                self.ask(Detach())

    def stop(self) -> int:
        if self._child is None:
            return 0
        child, self._child, self.is_loaded, self._bound = self._child, None, False, None
        return child.end()

    def stop_spares(self) -> None:
        while self._spares:
            self._spares.pop().end()

    def _receive(self) -> SideReply:
        assert self._child is not None
        try:
            reply = msgspec.msgpack.decode(self._child.connection.recv_bytes(), type=SideReply)
        except (EOFError, OSError, msgspec.DecodeError):
            raise self._died() from None
        self._sides.seen.update(reply.seen)
        if reply.failure:
            raise CallError(*reply.failure)
        return reply

    def _died(self) -> CallError:
        if (status := self.stop()) == -signal.SIGKILL:
            return CallError(messages.SIDE_KILLED(), "unmeasured")
        message = messages.CRASHED if status < 0 else messages.SIDE_EXITED
        return CallError(message(ending=describe_exit(status)))


@dataclass(frozen=True)
class RemoteCall:
    process: SideProcess
    binding: Bind

    def __call__(self, timed: bool = False) -> int:
        self.process.make_ready(self.binding)
        return self.process.ask(RunCall(timed)).duration

    def profiled(self) -> int:
        self.process.make_ready(self.binding)
        return self.process.ask(RunCall(timed=False, profiled=True)).duration

    def counted(self, request: CountMemory) -> tuple[int, int | None]:
        """Returns the call's duration and its peak memory."""
        self.process.make_ready(self.binding)
        reply = self.process.ask(RunCall(timed=False, count_memory=request))
        return reply.duration, reply.peak_bytes
