"""A machine-wide lock that lets only one run use a device at a time, whichever user started it."""

import contextlib
import importlib
import math
import os
import time
from collections.abc import Callable, Iterator

LONGEST_WAIT, NO_LIMIT = 900, math.inf
# Not TMPDIR, which differs between users and between CI runners on one machine.
_PLACES = ("/dev/shm", "/tmp")


def import_library() -> None:
    """Spares `hold` a slow import."""
    importlib.import_module("filelock")


@contextlib.contextmanager
def hold(device: str, waiting: Callable[[], None], longest: float | None = None) -> Iterator[bool]:
    """Yields False if another run still held the lock after the longest wait. A killed run releases its lock."""
    import filelock

    folder = next((place for place in _PLACES if os.access(place, os.W_OK)), _PLACES[-1])
    lock = filelock.FileLock(f"{folder}/perfgate-{device}.lock", mode=0o666, thread_local=False)
    alone, deadline = True, time.monotonic() + (longest or LONGEST_WAIT)
    with contextlib.suppress(OSError):  # Without the lock, shuffling the calls still keeps a comparison fair.
        while alone and not lock.is_locked:
            try:
                lock.acquire(timeout=0.1, poll_interval=0.02)
            except filelock.Timeout:
                waiting()
                alone = time.monotonic() < deadline
    try:
        yield alone
    finally:
        lock.release()
