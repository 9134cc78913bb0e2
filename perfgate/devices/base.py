"""What perfgate needs of a processor: a probe, memory, a timer and its ceilings.

Every command imports the `Device` classes, so only the methods that a worker calls may import NumPy or CuPy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Protocol

from perfgate.devices.records import Activity, Gpu
from perfgate.metrics import Metric
from perfgate.results import Ceilings, Clock, Machine, Note

if TYPE_CHECKING:
    import numpy as np

    from perfgate.numerics.dtypes import Array
    from perfgate.numerics.tolerance import Tolerance


class Block(NamedTuple):
    """A range of a device's memory."""

    address: int
    size: int
    owner: object
    """Keeps the allocation alive."""

    def part(self, start: int, size: int) -> Block:
        return Block(self.address + start, size, self.owner)


class Memory(Protocol):
    name: str
    separate_allocations: bool
    """Whether each buffer must be an allocation of its own, so that a sanitizer knows its bounds."""

    def free(self) -> int: ...

    def synchronize(self) -> None: ...

    def allocate(self, size: int) -> Block: ...

    def allocate_shared(self, size: int) -> tuple[Block, bytes]:
        """Also returns a handle, with which another process can `attach` the block."""

    def attach(self, handle: bytes, size: int) -> Block: ...

    def write(self, block: Block, array: Array) -> None: ...

    def read(self, block: Block, dtype: np.dtype[Any]) -> Array:
        """The result may be a view, which is valid only until the block changes."""

    def fill(self, block: Block, byte: int) -> None: ...

    def copy(self, target: Block, source: Block) -> None: ...

    def differ(self, pairs: Sequence[tuple[Block, Block]]) -> list[bool]: ...

    def close(self, got: Block, expected: Block, dtype: np.dtype[Any], tolerance: Tolerance) -> bool:
        """A quick test that the values are within tolerance. If it fails, `numerics.mismatch` decides."""


class Timer(Protocol):
    """Times a batch of calls: `time` each one inside `recording`, and then `collect` the times."""

    resolutions: dict[Clock, int]

    def recording(self, detailed: bool = False) -> AbstractContextManager[None]: ...

    def time(self, call: Callable[[], int]) -> int:
        """Makes the call, which returns its own duration as the host saw it, and returns that duration."""

    def collect(self, durations: list[int]) -> dict[Clock, list[int]]:
        """Returns each metric's nanoseconds for the calls of the last recording."""

    def activity(self) -> Activity | None:
        """Summarises the last recording, which must have been detailed. None if this timer cannot see that."""


@dataclass(frozen=True)
class OpenDevice:
    """A device that one worker process has opened."""

    memory: Memory
    timer: Timer
    gpu_clock: Literal["cupti", "events"] | None = None
    notes: tuple[Note, ...] = ()
    can_share: bool = True
    """Whether several processes can use the same buffers."""
    conditions: Callable[[int], tuple[Note, ...]] = lambda _: ()
    """Reports whatever disturbs the device now. It is given how many of the processes on the device are ours."""
    peak_memory: Callable[[Callable[[], object], str | None], int | None] = lambda _call, _counter: None
    """Makes a call, and returns the most bytes that it held. With None, the call may not have been made.

    It is also given the path of the library that counts host memory, if there is one.
    """


class Device(ABC):
    name: str
    label: str
    """What messages call it."""
    metric: Metric
    """The metric whose default threshold applies."""
    is_gpu: bool
    may_use_gpu: bool = False
    fresh_values: int = 4096
    """How many values of each input are replaced before every timed round."""
    ceiling_sources: tuple[str, ...]
    """The files, from the package's root, whose change makes stored ceilings out of date."""
    ceiling_compiler: str | None = None
    """The compiler that `measure_ceilings` needs, if any."""

    # These run in perfgate's own process.

    @abstractmethod
    def machine(self, whole: Machine) -> Machine:
        """Returns the part of a machine's description on which times from this device depend."""

    def environment(self, index: int) -> dict[str, str]:
        """Returns the variables that confine a new process to the device with this index."""
        return {}

    # These run in a worker, and raise `CallError` if the device cannot be used.

    def probe(self) -> tuple[Gpu | None, int]:
        """Describes the chosen GPU and counts the visible ones. It must be quick, since builds wait for it."""
        return None, 0

    def import_libraries(self) -> None:
        """Makes the slow imports. It runs in a thread beside `probe` and `start_driver`. Errors are ignored."""
        return

    def start_driver(self) -> None:
        """Does the slow part of `open` that needs no import."""
        return

    @abstractmethod
    def open(self, in_side_process: bool = False) -> OpenDevice:
        """`in_side_process` is for a process that only calls one side, on buffers that its worker owns."""

    def synchronizer(self) -> Callable[[], None]:
        """Returns a function that waits until the device has finished all its work."""
        return lambda: None

    def take_pending_error(self) -> str | None:
        """Returns and clears an error that Python code has left unread, and that its next call would run into."""
        return None

    @abstractmethod
    def measure_ceilings(self, compiler: Sequence[str]) -> Ceilings: ...
