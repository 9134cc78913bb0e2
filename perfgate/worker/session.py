"""What a worker keeps between requests: the open device, the loaded binaries and the current case."""

import time
from collections.abc import Callable
from typing import Any, cast

import msgspec

from perfgate import messages
from perfgate.devices.base import Device, Memory, OpenDevice, Timer
from perfgate.devices.cpu.memory import HostMemory
from perfgate.devices.cpu.timer import WallTimer
from perfgate.injected.profiling import MOST_CALLS, SECONDS
from perfgate.results import TimeSeries
from perfgate.spec.workload import Workload
from perfgate.worker import buffers, checks, rounds
from perfgate.worker.heartbeat import Heartbeat
from perfgate.worker.isolated.parent import IsolatedSides
from perfgate.worker.isolated.remote_timer import RemoteTimer
from perfgate.worker.isolated.side_process import RemoteCall
from perfgate.worker.loaded_case import LoadedCase
from perfgate.worker.loaders.entry import Entry, load
from perfgate.worker.peaks import PeakCounter
from perfgate.worker.protocol import (
    AnyReply,
    Binary,
    CheckSide,
    CodeProfiled,
    Done,
    ForgetSides,
    Prepare,
    Prime,
    Primed,
    Profile,
    ProfileCode,
    Profiled,
    Request,
    Sample,
    Sampled,
    SidePassed,
    TimeReference,
    fault,
)

_PRIMING_CALLS, _PROFILED_CALLS = 3, 5
_SMALL_CASE_BYTES = 1 << 24


class WorkerSession:
    def __init__(self, heartbeat: Heartbeat, device: Device, opened: OpenDevice, one_side_at_a_time: bool) -> None:
        self._heartbeat, self._device, self._opened = heartbeat, device, opened
        self._host = HostMemory() if device.is_gpu else opened.memory
        self._isolated = IsolatedSides(heartbeat, one_side_at_a_time)
        self._entries: dict[tuple[Binary, int], Entry] = {}
        self._current: LoadedCase | None = None
        self._handlers: dict[type, Callable[[Any], AnyReply]] = {
            Prepare: self._prepare,
            CheckSide: self._check,
            Prime: self._prime,
            Sample: self._sample,
            Profile: self._profile,
            ProfileCode: self._profile_code,
            TimeReference: self._time_reference,
            ForgetSides: self._forget_sides,
        }

    def serve(self, request: Request[Any]) -> AnyReply:
        return self._handlers[type(request)](request)

    @property
    def _case(self) -> LoadedCase:
        assert self._current is not None
        return self._current

    def _prepare(self, request: Prepare) -> Done:
        self._current = None  # The last case's buffers are freed first.
        workload, isolated = request.workload, self._isolated
        remote = [each for each in request.binaries.values() if each.isolated or isolated.cannot_share]
        isolated.expect(remote, lambda: min(self._host.free(), self._opened.memory.free()) - 8 * workload.nbytes)
        memory = self._opened.memory if workload.memory == "device" else self._host
        self._ensure_room(workload, memory)
        staged = workload.memory == "device" and memory is self._host
        shared = isolated.share(memory, buffers.shared_size(workload), staged) if remote else None
        self._current = LoadedCase(request, memory, self._heartbeat, self._load, shared)
        return Done()

    def _check(self, request: CheckSide) -> SidePassed:
        if request.count_memory:
            counter = PeakCounter(self._opened, self._case.memory, request.count_memory)
            passed = checks.check(self._case, request, counter.count)
            passed = msgspec.structs.replace(passed, peak_bytes=counter.peak_bytes)
        else:
            passed = checks.check(self._case, request)
        return msgspec.structs.replace(passed, seen=self._isolated.take_seen())

    def _prime(self, request: Prime) -> Primed:
        self._isolated.start_attempt(request.attempt, request.later_attempts, self._opened.memory)
        for side in self._case.sides * _PRIMING_CALLS:
            if not self._isolated.one_at_a_time:  # A call can reveal that the sides cannot both be loaded.
                self._case.call(side)
        return Primed(self._isolated.exclude_each_other)

    def _sample(self, request: Sample) -> Sampled:
        timer: Timer = self._opened.timer
        if self._isolated.current:
            timer = RemoteTimer(timer, self._case.memory)
        take = rounds.sample_in_fresh_processes if self._isolated.one_at_a_time else rounds.sample
        series = take(self._case, timer, request)
        return Sampled(series, self._opened.conditions(1 + self._isolated.count_running()))

    def _profile(self, _: Profile) -> Profiled:
        activities = {}
        for side in self._case.sides:
            self._case.call(side)  # What is loaded or allocated only once is not part of a call.
            timer = RemoteTimer(self._opened.timer, self._case.memory)
            with timer.recording(detailed=True):
                for _call in range(_PROFILED_CALLS):
                    self._case.call(side, timer.time)
            if activity := timer.activity():
                activities[side] = activity
        return Profiled(activities)

    def _profile_code(self, _: ProfileCode) -> CodeProfiled:
        profiles = {}
        for side in self._case.sides:
            self._case.call(side)
            process, deadline = self._isolated.processes[self._case.request.binaries[side]], time.monotonic() + SECONDS
            for _call in range(MOST_CALLS):
                self._case.call(side, lambda call: cast(RemoteCall, call).profiled())
                if time.monotonic() > deadline:
                    break
            profiles[side] = process.take_profile()
        return CodeProfiled(profiles)

    def _time_reference(self, request: TimeReference) -> Sampled:
        reference = self._case.reference
        assert reference is not None
        timer = self._opened.timer if self._device.is_gpu and reference.on_gpu else WallTimer()
        durations: list[int] = []
        deadline = time.monotonic() + request.seconds
        with timer.recording():
            while len(durations) <= request.calls and (not durations or time.monotonic() < deadline):
                durations.append(reference.timed(self._case.buffers.initial_values(), timer.time))
        series = {}
        for clock, times in timer.collect(durations).items():
            # The first call only warms up, unless there was no time for a second.
            series[clock] = TimeSeries(timer.resolutions[clock], {"base": times[1:] or times})
        return Sampled(series)

    def _forget_sides(self, _: ForgetSides) -> Done:
        self._current = None
        self._isolated.forget_sides()
        return Done()

    def _load(self, binary: Binary, copy: int) -> Entry:
        if binary in self._isolated.processes:
            return self._isolated.processes[binary]
        if (binary, copy) not in self._entries:
            self._entries[binary, copy] = load(binary)
        return self._entries[binary, copy]

    def _ensure_room(self, workload: Workload, memory: Memory) -> None:
        """Refuses before allocating, since Linux's out-of-memory killer would be slower and could kill anything."""
        if workload.nbytes < _SMALL_CASE_BYTES:  # Asking for the free memory takes longer than such a case does.
            return
        # Beside each buffer lie its initial values and its expected ones. The host also holds the values as drawn.
        copies = sum(plan.nbytes * (1 + bool(plan.init) + plan.is_output) for plan in workload.buffers)
        needs = {self._host: workload.nbytes}
        needs[memory] = needs.get(memory, 0) + copies
        for place, needed in needs.items():
            if needed > (free := place.free()):
                note = messages.CASE_TOO_LARGE(
                    size=workload.nbytes / 1e9, needed=needed / 1e9, memory=place.name, free=free / 1e9
                )
                raise fault("perfgate", "unmeasured", note)
