"""Keeps glibc's allocator from making one process slower than another that runs the same code."""

import contextlib
import ctypes
import os

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3
_NEVER = -1
_LARGEST_KEPT_BYTES = 32 << 20
"""glibc's own threshold grows to this, as a program frees larger blocks."""
_USERS_SETTINGS = ("MALLOC_TRIM_THRESHOLD_", "MALLOC_MMAP_THRESHOLD_")


def keep_freed_memory() -> None:
    """Stops `free` from giving the top of the heap back to the system.

    Whether a call's temporary arrays lie at the top is chance. Where they do, every call pays for its pages again, and
    can take four times as long.
    """
    if any(name in os.environ for name in _USERS_SETTINGS):
        return
    with contextlib.suppress(AttributeError):  # Only glibc has it.
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_TRIM_THRESHOLD, _NEVER)
        set_option(_M_MMAP_THRESHOLD, _LARGEST_KEPT_BYTES)
