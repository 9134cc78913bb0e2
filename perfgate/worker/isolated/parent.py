"""The worker's end of its side processes: the memory that they share, and a proxy entry for each."""

from collections.abc import Callable, Mapping

from perfgate.devices.base import Block, Memory
from perfgate.devices.cpu.memory import HostMemory
from perfgate.spec.workload import Call
from perfgate.system import host
from perfgate.worker.heartbeat import Heartbeat
from perfgate.worker.isolated.requests import Bind, SharedMemory
from perfgate.worker.isolated.servers import ForkServers
from perfgate.worker.isolated.side_process import SideProcess
from perfgate.worker.protocol import Binary

_LEAST_SHARED_BYTES = 1 << 23
"""Enough for every derived case, and more than the driver would carve out of a larger block."""
_MOST_WAITING, _SPARE_BYTES = 6, 8 << 30


class IsolatedSides:
    def __init__(self, heartbeat: Heartbeat, cannot_share: bool) -> None:
        self.heartbeat, self.cannot_share = heartbeat, cannot_share
        self._needed_others_ended: set[SideProcess] = set()
        """The sides for which the other side had to be ended, so that they could load."""
        self.processes: dict[Binary, SideProcess] = {}
        self.current: list[SideProcess] = []
        self.seen: set[str] = set()
        self._shared: tuple[SharedMemory, Block] | None = None
        self._staged = 0
        self.servers = ForkServers()

    @property
    def exclude_each_other(self) -> bool:
        """Whether each of the current sides could load only once the other had ended."""
        return len(self.current) > 1 and self._needed_others_ended.issuperset(self.current)

    @property
    def one_at_a_time(self) -> bool:
        return self.cannot_share or self.exclude_each_other

    def others(self, process: SideProcess) -> list[SideProcess]:
        return [other for other in self.processes.values() if other.count and other is not process]

    def end_others(self, process: SideProcess) -> None:
        """Ends all other processes, so that this one can load."""
        if any(other in self.current for other in self.others(process)):
            self._needed_others_ended.add(process)
        self.stop_spares()
        for other in self.others(process):
            other.stop()

    def expect(self, binaries: list[Binary], free_memory: Callable[[], int]) -> None:
        """Starts loading these binaries. The processes of other kernels stay alive for timing while there is room."""
        self.current = [self.processes.setdefault(binary, SideProcess(self, binary)) for binary in binaries]
        waiting = [process for process in self.processes.values() if process.count and process not in self.current]
        while waiting and (sum(each.count for each in waiting) > _MOST_WAITING or free_memory() < _SPARE_BYTES):
            waiting[-1].stop_spares()
            waiting.pop().stop()
        if not self.one_at_a_time:
            for process in self.current:
                process.start()

    def share(self, memory: Memory, size: int, staged: bool) -> Block:
        """One block serves case after case, since a process is slow to attach and must let go before it is freed."""
        on_device = not isinstance(memory, HostMemory)
        if self._shared is None or self._shared[0].size < size or self._shared[0].on_device != on_device:
            for process in self.processes.values():
                process.detach()
            self._shared = None
            block, handle = memory.allocate_shared(max(size, _LEAST_SHARED_BYTES))
            self._shared = SharedMemory(handle, block.size, on_device), block
        self._staged = size if staged else 0
        return self._shared[1]

    def binding(self, call: Call, buffers: Mapping[str, int]) -> Bind:
        assert self._shared is not None
        share, block = self._shared
        return Bind(share, call, {name: address - block.address for name, address in buffers.items()}, self._staged)

    def start_attempt(self, attempt: int, later_attempts: int, device: Memory) -> None:
        """Replaces the current processes if they have already served another attempt.

        The processes of the later attempts load at the same time, if there is room for them.
        """
        used = [process for process in self.current if process.attempt not in (None, attempt)]
        has_room = _stop_and_find_room(used, 1 + later_attempts, device)
        if not self.one_at_a_time:
            for process in used:
                process.start(spares=later_attempts if has_room else 0)
        for process in self.current:
            process.attempt = attempt

    def stop_spares(self) -> None:
        for process in self.processes.values():
            process.stop_spares()

    @property
    def current_binaries(self) -> list[Binary]:
        return [binary for binary, process in self.processes.items() if process in self.current]

    def forget_sides(self) -> None:
        """Ends every side process, and keeps the fork servers."""
        self.stop_spares()
        for process in self.processes.values():
            process.stop()
        self.processes, self.current, self._shared = {}, [], None
        self._needed_others_ended.clear()

    def count_running(self) -> int:
        return sum(process.count for process in self.processes.values())

    def take_seen(self) -> tuple[str, ...]:
        seen, self.seen = tuple(self.seen), set()
        return seen


def _stop_and_find_room(processes: list[SideProcess], copies: int, device: Memory) -> bool:
    """Stops them. Returns whether that many copies of each would fit in half of the host's and the device's memory."""
    have_run = all(process.is_loaded for process in processes)  # Otherwise their size says nothing.
    on_host, free_before = sum(process.resident_bytes for process in processes), device.free()
    for process in processes:
        process.stop()
    on_device = device.free() - free_before
    return have_run and copies * on_host <= host.free_memory() / 2 and copies * on_device <= device.free() / 2
