"""The main loop of a side process, which holds one side of one kernel and times its own calls."""

import contextlib
import faulthandler
import gc
import os
from collections.abc import Callable
from multiprocessing.connection import Connection

import msgspec
import numpy as np

from perfgate import messages
from perfgate.devices.base import Block
from perfgate.devices.cpu.memory import HostMemory
from perfgate.devices.registry import DEVICES
from perfgate.errors import CallError
from perfgate.injected import allocator
from perfgate.injected.profiling import CallProfiler
from perfgate.worker import peaks, unexpected
from perfgate.worker.isolated.preloading import ImportRecorder, Imports
from perfgate.worker.isolated.requests import (
    Bind,
    Collect,
    Detach,
    Load,
    RunCall,
    SharedMemory,
    SideReply,
    SideRequest,
    StartRecording,
    TakeProfile,
)
from perfgate.worker.loaders import entry, python
from perfgate.worker.protocol import Binary

_BYTES = np.dtype(np.uint8)


def serve(connection: Connection, unfit_after: int | None) -> None:
    faulthandler.enable()
    process, decoder = os.getpid(), msgspec.msgpack.Decoder(SideRequest)
    side: _Side | None = None
    while True:
        try:
            request = decoder.decode(connection.recv_bytes())
        except (EOFError, ConnectionError):
            return
        try:
            if unfit_after is not None:
                reply = SideReply(unfit_after=unfit_after)
            elif isinstance(request, Load):
                side = _Side(request.binary)
                reply = SideReply(process=process, resolutions=side.timer.resolutions, imports=side.imports())
            else:
                assert side is not None
                reply = side.serve(request)
        except CallError as error:
            reply = SideReply((error.note, error.verdict, error.fatal))
        except Exception as error:
            reply = SideReply((unexpected.note_on(error), "unmeasured", True))
        if os.getpid() != process:  # The kernel forked, and its child has returned too.
            return
        seen = side.entry.take_seen() if side else ()
        connection.send_bytes(msgspec.msgpack.encode(msgspec.structs.replace(reply, seen=seen)))


class _Side:
    def __init__(self, binary: Binary) -> None:
        python.isolate_caches(binary)
        allocator.keep_freed_memory()
        self._opened = opened = DEVICES[binary.device].open(in_side_process=True)
        self._host, self._device, self.timer = HostMemory(), opened.memory, opened.timer
        self._recorder = ImportRecorder(binary.checkout.root) if binary.arrays and binary.checkout else None
        self.entry = entry.load(binary)
        self._shared: tuple[SharedMemory, Block] | None = None
        self._staging: Block | None = None
        self._call: Callable[[], int] = lambda: 0
        self._bound_case: object = None
        self._recording, self._detailed = contextlib.ExitStack(), False
        self._durations: list[int] = []
        self._root = binary.checkout.root if binary.checkout else ""
        self._profiler = CallProfiler(self._root)

    def imports(self) -> Imports | None:
        return self._recorder.imports() if self._recorder else None

    def serve(self, request: Bind | Detach | StartRecording | RunCall | TakeProfile | Collect) -> SideReply:
        if isinstance(request, RunCall):
            return self._run(request)
        if isinstance(request, TakeProfile):
            profiler, self._profiler = self._profiler, CallProfiler(self._root)
            return SideReply(profile=profiler.result())
        if isinstance(request, Bind):
            self._bind(request)
            return SideReply()
        self._recording.close()
        if isinstance(request, Detach):
            self._shared = None
        elif isinstance(request, StartRecording):
            self._durations, self._detailed = [], request.detailed
            self._recording.enter_context(self.timer.recording(request.detailed))
            gc.disable()
            self._recording.callback(gc.enable)
        elif self._detailed:
            return SideReply(activity=self.timer.activity())
        else:
            return SideReply(times=self.timer.collect(self._durations))
        return SideReply()

    def _bind(self, request: Bind) -> None:
        # A setup may run again between two timed calls, so only another case ends a recording.
        if (case := (request.call.arguments, request.offsets)) != self._bound_case:
            self._recording.close()
            self._bound_case = case
        share = request.share
        if self._shared is None or self._shared[0] != share:
            try:
                self._shared = share, (self._device if share.on_device else self._host).attach(share.handle, share.size)
            except (OSError, RuntimeError) as error:
                raise CallError(messages.NO_SHARING(action="reach the buffers", error=error), "unmeasured") from None
        self._staging = self._device.allocate(request.staged) if request.staged else None
        start = (self._staging or self._shared[1]).address
        self._call = self.entry.bind(request.call, {name: start + offset for name, offset in request.offsets.items()})

    def _run(self, request: RunCall) -> SideReply:
        assert self._shared is not None
        if self._staging:
            contents = self._host.read(self._shared[1].part(0, self._staging.size), _BYTES)
            self._device.write(self._staging, contents)
            self._device.synchronize()
        self.entry.reseed()
        reply = msgspec.structs.replace(self._make_call(request), swallowed_error=self.entry.swallowed_error())
        self.entry.finish()
        self._device.synchronize()
        if self._staging:
            contents[:] = self._device.read(self._staging, _BYTES)
        return reply

    def _make_call(self, request: RunCall) -> SideReply:
        if request.timed:
            self._durations.append(self.timer.time(self._call))
            return SideReply(duration=self._durations[-1])
        if request.count_memory:
            duration, peak = peaks.counted_call(self._call, self._opened, request.count_memory.counter)
            return SideReply(duration=duration, peak_bytes=peak)
        with self._profiler.watching() if request.profiled else contextlib.nullcontext():
            return SideReply(duration=self._call())
