"""Counts the memory that calls hold, in whichever process makes them."""

from collections.abc import Callable

from perfgate.devices.base import Memory, OpenDevice
from perfgate.worker.isolated.side_process import RemoteCall
from perfgate.worker.protocol import CountMemory


class PeakCounter:
    """`count` takes the place of a timer's `time`."""

    def __init__(self, device: OpenDevice, buffers: Memory, request: CountMemory) -> None:
        self._device, self._buffers, self._request = device, buffers, request
        self._peaks: list[int] = []

    def count(self, call: Callable[[], int]) -> int:
        self._buffers.synchronize()
        if isinstance(call, RemoteCall):
            duration, peak = call.counted(self._request)
        else:
            duration, peak = counted_call(call, self._device, self._request.counter)
        if peak is not None:
            self._peaks.append(peak)
        return duration

    @property
    def peak_bytes(self) -> int | None:
        """The least of the calls' peaks, since one of them may still have been filling a cache."""
        return min(self._peaks, default=None)


def counted_call(call: Callable[[], int], device: OpenDevice, counter: str | None) -> tuple[int, int | None]:
    """Makes the call once, whether or not its memory can be counted. Returns its duration and its peak."""
    durations: list[int] = []
    peak = device.peak_memory(lambda: durations.append(call()), counter)
    return (durations[0] if durations else call()), peak
