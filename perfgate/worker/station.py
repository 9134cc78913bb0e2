"""What a worker keeps between requests: the device, its clock, the loaded binaries and the current case."""

import functools
import os

from perfgate.results import Note
from perfgate.spec.workload import Workload
from perfgate.worker import checks, clocks, driver, profiling, rounds
from perfgate.worker.clocks import Stopwatch
from perfgate.worker.conditions import Conditions
from perfgate.worker.entries import ENTRIES, Entry
from perfgate.worker.memory import HostMemory, Memory
from perfgate.worker.protocol import Binary, Check, Heartbeat, Prepare, Profile, Reply, Sample, fault
from perfgate.worker.rig import Rig


class Station:
    def __init__(self, heartbeat: Heartbeat, device: Memory | None, stopwatch: Stopwatch) -> None:
        self._heartbeat, self._device, self._stopwatch = heartbeat, device, stopwatch
        self._host = HostMemory()
        self._entries: dict[tuple[Binary, int], Entry] = {}
        self._rig: Rig | None = None

    def serve(self, request: Prepare | Check | Sample | Profile) -> Reply:
        if isinstance(request, Prepare):
            self._rig = None  # Frees the last case's buffers first.
            memory = self._device if self._device and request.workload.memory == "device" else self._host
            self._ensure_room(request.workload, memory)
            self._rig = Rig(request, memory, self._heartbeat, self._load)
            return Reply()
        assert self._rig is not None
        if isinstance(request, Check):
            return checks.check(self._rig, request)
        if isinstance(request, Profile):
            if not isinstance(cupti := self._stopwatch, clocks.Cupti):
                return Reply()
            return Reply(activities={side: profiling.profile(self._rig, cupti, side) for side in self._rig.sides})
        series = rounds.sample(self._rig, self._stopwatch, request)
        return Reply(series=series, notes=self._conditions.notes() if self._device else ())

    @functools.cached_property
    def _conditions(self) -> Conditions:
        return Conditions()

    def _load(self, binary: Binary, copy: int) -> Entry:
        if (binary, copy) not in self._entries:
            self._entries[binary, copy] = ENTRIES[binary.kind](binary)
        return self._entries[binary, copy]

    def _ensure_room(self, workload: Workload, memory: Memory) -> None:
        """Refuses before allocating: the kernel's out-of-memory killer would be slower, and could pick anything."""
        if workload.nbytes < 1 << 24:  # Asking costs more than such a case does.
            return
        copies = sum(plan.nbytes * (1 + bool(plan.init) + plan.is_output) for plan in workload.buffers)
        needs = {self._host: workload.nbytes} | {memory: copies + (workload.nbytes if memory is self._host else 0)}
        for place, needed in needs.items():
            if needed > (free := place.free()):
                text = (
                    f"the buffers hold {workload.nbytes / 1e9:,.1f} GB and checking them takes {needed / 1e9:,.1f} GB "
                    f"of {place.name}, but {free / 1e9:,.1f} GB is free; use a smaller case or a larger machine"
                )
                raise fault("perfgate", "unmeasured", "memory", text)


def open_station(gpu: bool, heartbeat: Heartbeat) -> tuple[Station, Reply]:
    if not gpu:
        return Station(heartbeat, None, clocks.Wall()), Reply()
    try:
        from perfgate.worker.gpu import Device

        device = Device()
    except ImportError as error:
        extra = "cuda12" if driver.probe().driver.startswith("CUDA 12") else "cuda13"
        text = f"CuPy cannot be imported ({_first_line(error)}); install perfgate with its {extra} extra"
        raise fault("perfgate", "unmeasured", "no-cupy", text, fatal=True) from None
    except Exception as error:
        text = f"CuPy cannot use the GPU ({_first_line(error)}); run perfgate doctor"
        raise fault("perfgate", "unmeasured", "no-gpu", text, fatal=True) from None
    reason = "PERFGATE_CLOCK asks for them"
    if os.environ.get("PERFGATE_CLOCK") != "events":
        try:
            return Station(heartbeat, device, clocks.Cupti(device)), Reply(gpu_clock="cupti")
        except Exception as error:
            reason = f"CUPTI is unavailable: {_first_line(error)}"
    text = f"device time is from CUDA events, which include launch overhead and miss changes under 1 µs ({reason})"
    return Station(heartbeat, device, clocks.Events(device)), Reply(gpu_clock="events", notes=(Note("events", text),))


def _first_line(error: Exception) -> str:
    return next((line.strip() for line in str(error).splitlines() if line.strip(" =")), type(error).__name__)[:200]
