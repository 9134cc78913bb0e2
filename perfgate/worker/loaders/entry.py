"""What a worker needs of loaded code, whatever its calling convention."""

import abc
import ctypes
import pkgutil
from collections.abc import Callable, Mapping

from perfgate.spec.workload import Call
from perfgate.worker.protocol import Binary

ON_STREAM = ("stream", "graph")
_libc = ctypes.CDLL(None)


class Entry(abc.ABC):
    """A subclass is made from a `Binary`. Its constructor and its methods raise `CallError` if users' code fails."""

    @abc.abstractmethod
    def bind(self, call: Call, buffers: Mapping[str, int]) -> Callable[[], int]:
        """`buffers` gives their addresses. A call of the result returns its nanoseconds, up to a device-wide sync."""

    def reseed(self) -> None:
        """Precedes each call, so that every call of either side draws the same random numbers."""
        _libc.srand(1)
        _libc.srand48(ctypes.c_long(1))

    def finish(self) -> None:
        """Does whatever follows a call and is no part of its time."""
        return

    def swallowed_error(self) -> str | None:
        """Returns a device error that the last call carried on from."""
        return None

    def take_seen(self) -> tuple[str, ...]:
        """Returns the paths in its checkout that it has looked at since it was last asked."""
        return ()


def bind_on_stream(
    launch: Callable[[int], None], call: Call, buffers: Mapping[str, int], may_allocate: bool = False
) -> Callable[[], int]:
    """Binds a call in one of the `ON_STREAM` manners, which are never timed."""
    from perfgate.devices.cuda import streams

    spans = [(buffers[name], size) for name, size in call.buffer_bytes.items()]

    def run() -> int:
        if call.manner == "graph":
            streams.through_graph(launch, spans, may_allocate)
        else:
            streams.with_late_inputs(launch, spans)
        return 0

    return run


def load(binary: Binary) -> Entry:
    entry: Entry = pkgutil.resolve_name(binary.loader)(binary)
    return entry
