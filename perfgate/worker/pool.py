"""Starts, replaces and ends every process that runs users' code, and holds the locks on their devices."""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Literal, cast

import msgspec

from perfgate import messages
from perfgate.devices.base import Device
from perfgate.devices.records import Gpu
from perfgate.devices.registry import CUDA
from perfgate.errors import UnmeasurableError
from perfgate.results import Ceilings, Machine, Note
from perfgate.system import cleanup, device_lock, host, processes
from perfgate.system.progress import Progress, Step, silent
from perfgate.system.scratch import Scratch
from perfgate.worker.client import WorkerProcess
from perfgate.worker.handle import WorkerHandle
from perfgate.worker.protocol import FaultError, Opened, Probe, Probed

MOST_LOADED = 128
"""Binaries in one worker. They cannot be unloaded, and a process runs out of mappings at about 1,800."""


class WorkerPool:
    """Has at most one worker for each device. A worker that has died is replaced when it is next asked for."""

    def __init__(
        self,
        scratch: Scratch,
        timeout: float,
        gpu_index: int,
        progress: Progress = silent,
        longest_wait: float | None = None,
    ) -> None:
        """`timeout` is for one call of a kernel, and `longest_wait` for a device that another run is using."""
        self.scratch, self.timeout, self.gpu_index = scratch, timeout, gpu_index
        self.ceilings: dict[Device, Ceilings | None] = {}
        self._progress, self._longest_wait = progress, longest_wait
        self._workers: dict[Device, WorkerHandle] = {}
        self._spare: WorkerProcess | None = None
        self._cannot_share: set[Device] = set()
        self._gpu: Gpu | UnmeasurableError | None = None
        self._gpu_opened = Opened()
        self._gpu_lock = contextlib.ExitStack()
        self._locked: set[Device] = set()
        self._observed: dict[str, Note] = {}
        self._on_release = contextlib.ExitStack()

    def __enter__(self) -> "WorkerPool":
        return self

    def __exit__(self, *_: object) -> None:
        self.release()

    def set_up(self, timeout: float, progress: Progress) -> None:
        """Readies a pool that has rested for its next run."""
        if timeout != self.timeout:  # Each process has the limit that it was started with.
            self.release()
        self.timeout, self._progress, self._observed = timeout, progress, {}

    # The life of processes

    def prestart(self, device: Device) -> None:
        """Starts a worker without waiting for it, so that it is ready when the builds are."""
        self._started(device)

    def worker(self, device: Device, has_isolated_sides: bool = False) -> WorkerHandle:
        """Returns a worker that is ready. Raises `UnmeasurableError` if the device cannot be used."""
        if device.is_gpu:
            self.find_gpu()
        try:
            worker = self._started(device, one_side_at_a_time=has_isolated_sides and device in self._cannot_share)
            opened = worker.wait()
        except FaultError as error:
            if device.is_gpu and not self._gpu_opened.gpu_clock:  # It would fail again, as slowly, for every kernel.
                self._gpu = UnmeasurableError(str(error))
            raise UnmeasurableError(str(error)) from None
        if worker.one_side_at_a_time:
            self.observe([messages.SEPARATE_PROCESSES()])
            return worker
        if device.is_gpu and self._gpu_opened.gpu_clock != "events":  # Once any worker falls back, the report says so.
            self._gpu_opened = opened
        if has_isolated_sides and not opened.can_share:
            self._cannot_share.add(device)
            return self.worker(device, has_isolated_sides)
        return worker

    def current(self, device: Device) -> WorkerHandle | None:
        """Returns the device's worker if it has a living one, and starts none."""
        worker = self._workers.get(device)
        return worker if worker and worker.process.alive else None

    def run_alone(
        self, command: Sequence[str], cwd: Path, env: Mapping[str, str], timeout: float
    ) -> tuple[int | None, str]:
        """Runs a program to its end. The workers end first, since a GPU in exclusive mode has room for one process."""
        self.restart()
        return processes.run(command, cwd, env, timeout)

    def restart(self) -> None:
        """Ends the workers, so that the next request goes to a fresh process."""
        while self._workers:
            self._workers.popitem()[1].process.stop()

    def restart_if_full(self) -> None:
        """Call this between cases."""
        if any(len(worker.loaded) >= MOST_LOADED for worker in self._workers.values()):
            self.restart()

    def prepare_restart(self, device: Device) -> None:
        """Lets the next GPU worker make its slow imports ahead of time, if there are cores to spare."""
        if device.is_gpu and self._spare is None and host.cores() >= 4:
            self._spare = self._new_process(device)
            self._spare.send(Probe())

    def release(self) -> None:
        """Ends all workers, and lets another run have the GPU until it is next needed."""
        self.restart()
        self._on_release.close()
        if self._spare:
            self._spare.stop()
            self._spare = None
        self._gpu_lock.close()

    def rest(self) -> None:
        """Like `release`, for a pool that will be used again. It keeps workers ready in which no side has run."""
        self._on_release.close()
        for device, worker in list(self._workers.items()):
            if not worker.renew():
                worker.process.stop()
                del self._workers[device]
                if not device.is_gpu:
                    self.prestart(device)
                elif self._spare is None:  # It has not opened the GPU, which another run may want meanwhile.
                    self._spare = self._new_process(device)
                    self._spare.send(Probe())
        self._gpu_lock.close()

    def unlock_gpu(self) -> None:
        """Like `release`, but does nothing unless this run has the GPU."""
        if CUDA in self._locked:
            self.release()

    def on_release(self, stop: Callable[[], None]) -> None:
        """This is for a runner that starts processes of its own."""
        self._on_release.callback(stop)

    def kill_everything(self) -> None:
        """Kills every process of the run, compilers too. Any thread may call this, to end another's waiting."""
        cleanup.kill_marked(cleanup.MARK, str(self.scratch.path))

    def _started(self, device: Device, one_side_at_a_time: bool = False) -> WorkerHandle:
        if worker := self.current(device):
            if worker.one_side_at_a_time == one_side_at_a_time:
                return worker
            worker.process.stop()
        if device.is_gpu and self._spare:
            process, self._spare = self._spare, None
            with contextlib.suppress(FaultError):  # Opening the device reports the same fault.
                process.receive()
        else:
            process = self._new_process(device)
        self._workers[device] = WorkerHandle(process, one_side_at_a_time)
        return self._workers[device]

    def _new_process(self, device: Device) -> WorkerProcess:
        return WorkerProcess(self.scratch, self.timeout, device, device.environment(self.gpu_index))

    # Devices

    def identify_gpu(self) -> Gpu:
        """Neither locks nor opens the GPU, but lets the next worker make its slow imports. Raises if there is none."""
        if self._gpu is None:
            process = self._new_process(CUDA)
            try:
                process.send(Probe())
                device_lock.import_library()  # The driver is slow to start, so this costs no time.
                self._gpu = cast(Probed, process.receive()).gpu
                process.send(Probe())  # A spare has an answer pending.
                self._spare = process
            except FaultError as error:
                self._gpu = UnmeasurableError(str(error))
        if isinstance(self._gpu, UnmeasurableError):
            raise self._gpu
        assert self._gpu is not None
        return self._gpu

    def find_gpu(self) -> Gpu:
        """Waits until no other run uses the GPU, and keeps it until `release`. Raises if there is none."""
        gpu = self.identify_gpu()
        self._keep_gpu()
        return gpu

    def use_gpu(self, gpu: Gpu, clock: Literal["cupti", "events"] | None = None) -> None:
        """Like `find_gpu`, for a GPU that a process other than a worker has found."""
        self._gpu = gpu
        if clock and self._gpu_opened.gpu_clock != "events":
            self._gpu_opened = msgspec.structs.replace(self._gpu_opened, gpu_clock=clock)
        self._keep_gpu()

    def count_gpus(self) -> int:
        """Returns at least 1, so that a machine with none says so in its rows."""
        process = WorkerProcess(self.scratch, self.timeout, CUDA, {})
        try:
            return process.ask(Probe()).visible
        except FaultError:
            return 1
        finally:
            process.stop()

    @contextlib.contextmanager
    def locked(self, device: Device) -> Iterator[None]:
        """Keeps other perfgate runs from timing on the device. It may be nested."""
        if device in self._locked:
            yield
            return
        name = self._gpu.uuid if device.is_gpu and isinstance(self._gpu, Gpu) else device.name
        waiting = functools.partial(self._progress, Step.WAITING, device.label, 0, 1)
        with device_lock.hold(name, waiting, self._longest_wait) as acquired:
            if not acquired:
                self.observe([messages.LOCK_TIMEOUT(device=device.label)])
            self._locked.add(device)
            try:
                yield
            finally:
                self._locked.remove(device)

    def _keep_gpu(self) -> None:
        if CUDA not in self._locked:
            self._gpu_lock.enter_context(self.locked(CUDA))

    # What the report says of the machine

    def observe(self, notes: Iterable[Note]) -> None:
        """Keeps the latest note of each cause."""
        self._observed |= {note.code: note for note in notes}

    @property
    def notes(self) -> tuple[Note, ...]:
        return (*self._gpu_opened.notes, *self._observed.values())

    @property
    def machine(self) -> Machine:
        cpu = host.cpu_name()
        if not isinstance(gpu := self._gpu, Gpu):
            return Machine(cpu, cpu)
        return Machine(gpu.name, cpu, gpu.name, gpu.arch, gpu.driver, self._gpu_opened.gpu_clock)
