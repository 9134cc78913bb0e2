"""The clocks. Each times a batch of calls and then hands over one list of nanoseconds per kind of time."""

import math
import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import TYPE_CHECKING, Any, Protocol

from perfgate.results import Clock
from perfgate.worker import timeline
from perfgate.worker.protocol import Launch

if TYPE_CHECKING:
    from perfgate.worker.gpu import Device

GPU_TICK = 32


class Stopwatch(Protocol):
    resolutions: dict[Clock, int]

    def recording(self, detailed: bool = False) -> AbstractContextManager[None]: ...

    def time(self, call: Callable[[], int]) -> int:
        """Makes the call, and returns its duration as the host saw it."""

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]: ...


class Wall:
    def __init__(self, resolution: int = 50) -> None:
        """The timer is finer, but reading it twice takes about this long."""
        self.resolutions: dict[Clock, int] = {"wall": resolution}

    def recording(self, detailed: bool = False) -> AbstractContextManager[None]:
        return nullcontext()

    def time(self, call: Callable[[], int]) -> int:
        return call()

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]:
        return {"wall": durations}


class Cupti:
    """Device time from CUPTI's record of every kernel, copy and memset, on every stream."""

    def __init__(self, device: "Device") -> None:
        from cuda import pathfinder

        pathfinder.load_nvidia_dynamic_lib("cupti")  # The bindings look only on the loader's path, not in pip's wheel.
        from cupti import cupti

        self.resolutions: dict[Clock, int] = {"device": GPU_TICK, "call": GPU_TICK}
        self._cupti, self._device = cupti, device
        kinds = cupti.ActivityKind
        self._kinds = (kinds.CONCURRENT_KERNEL, kinds.MEMCPY, kinds.MEMSET)
        self._records: list[timeline.Record] = []
        self._detailed, self.allocations = False, 0
        cupti.activity_register_callbacks(lambda: (1 << 20, 0), self._receive)
        # Where profiling is forbidden, CUPTI starts and then records nothing.
        with self.recording():
            durations = [self.time(lambda: 0)]
        self.collect(durations)

    @contextmanager
    def recording(self, detailed: bool = False) -> Iterator[None]:
        """Launch shapes and allocations cost time to record, so they are left out of a race."""
        self._records.clear()
        self._detailed, self.allocations = detailed, 0
        kinds = (*self._kinds, self._cupti.ActivityKind.MEMORY2) if detailed else self._kinds
        for kind in kinds:
            self._cupti.activity_enable(kind)
        try:
            yield
            self._device.synchronize()
        finally:
            self._cupti.activity_flush_all(1)
            for kind in kinds:
                self._cupti.activity_disable(kind)

    def time(self, call: Callable[[], int]) -> int:
        self._device.evict()
        self._device.synchronize()
        duration = call()
        self._device.mark()
        return duration

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]:
        calls = self.calls()
        if len(calls) != len(durations):
            raise RuntimeError(f"CUPTI recorded {len(calls)} of {len(durations)} calls")
        return {"device": [timeline.busy(records) for records in calls], "call": durations}

    def calls(self) -> list[list[timeline.Record]]:
        return timeline.split(self._records)

    def _receive(self, activities: list[Any]) -> None:
        kernel, copy, memset = self._kinds
        for activity in activities:
            if (kind := activity.kind) == kernel:
                launch = self._launch(activity) if self._detailed else None
                self._records.append(timeline.Record(activity.start, activity.end, activity.name, launch))
            elif kind in (copy, memset):
                name = timeline.COPY if kind == copy else timeline.MEMSET
                self._records.append(timeline.Record(activity.start, activity.end, name))
            elif kind == self._cupti.ActivityKind.MEMORY2:
                self.allocations += activity.memory_operation_type == self._cupti.ActivityMemoryOperationType.ALLOCATION

    def _launch(self, kernel: Any) -> Launch:
        grid, block = (kernel.grid_x, kernel.grid_y, kernel.grid_z), (kernel.block_x, kernel.block_y, kernel.block_z)
        shared = kernel.static_shared_memory + kernel.dynamic_shared_memory
        occupancy = self._device.occupancy(math.prod(block), kernel.registers_per_thread, shared)
        return Launch(grid, block, kernel.dynamic_shared_memory, occupancy)


class Events:
    """The fallback. The closing event follows a device-wide sync, or work on another stream would escape it.

    So its device time includes the launch and the sync, which blur differences below a microsecond.
    """

    def __init__(self, device: "Device") -> None:
        import cupy

        self.resolutions: dict[Clock, int] = {"device": 500, "call": GPU_TICK}
        self._cuda, self._device = cupy.cuda, device
        self._start, self._end = cupy.cuda.Event(), cupy.cuda.Event()
        self._times: list[int] = []

    def recording(self, detailed: bool = False) -> AbstractContextManager[None]:
        self._times = []
        return nullcontext()

    def time(self, call: Callable[[], int]) -> int:
        self._device.evict()
        self._device.synchronize()
        self._start.record()
        duration = call()
        self._end.record()
        self._end.synchronize()
        self._times.append(round(self._cuda.get_elapsed_time(self._start, self._end) * 1e6))
        return duration

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]:
        return {"device": self._times, "call": durations}


def for_gpu(device: "Device") -> tuple[Stopwatch, str | None]:
    """The best clock there is, and why if that is not CUPTI."""
    if os.environ.get("PERFGATE_CLOCK") == "events":
        return Events(device), "PERFGATE_CLOCK asks for them"
    try:
        return Cupti(device), None
    except Exception as error:
        return Events(device), f"CUPTI is unavailable: {first_line(error)}"


def first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)[:200]
