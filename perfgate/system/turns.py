"""Two runs on one device take turns, whoever started them."""

import contextlib
import os
from collections.abc import Callable, Iterator

LONGEST_WAIT = 900
# Not TMPDIR, which differs between users and between CI runners on one machine.
_PLACES = ("/dev/shm", "/tmp")


@contextlib.contextmanager
def turn(device: str, waiting: Callable[[], None]) -> Iterator[bool]:
    """Yields False if the other run kept the device past the longest wait. A killed run's lock ends with it."""
    import filelock

    folder = next((place for place in _PLACES if os.access(place, os.W_OK)), _PLACES[-1])
    lock = filelock.FileLock(f"{folder}/perfgate-{device}.lock", mode=0o666)
    alone = True
    try:
        try:
            lock.acquire(blocking=False)
        except filelock.Timeout:
            waiting()
            lock.acquire(timeout=LONGEST_WAIT)
    except filelock.Timeout:
        alone = False
    except OSError:
        pass  # Shuffling keeps a race fair without the lock.
    try:
        yield alone
    finally:
        lock.release()
