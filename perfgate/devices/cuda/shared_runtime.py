"""The CUDA runtime that PyTorch and its extensions share. CuPy and our own libraries each have a private one."""

import contextlib
import ctypes
import os

_MAJORS = (11, 12, 13)


def take_last_error() -> str | None:
    """A refused launch stays on record until it is read, and PyTorch would blame it on its own next launch."""
    error = None
    for major in _MAJORS:
        with contextlib.suppress(OSError):  # This process has not loaded that version.
            library = ctypes.CDLL(f"libcudart.so.{major}", os.RTLD_NOLOAD)
            if status := library.cudaGetLastError():
                name, text = library.cudaGetErrorName, library.cudaGetErrorString
                name.restype = text.restype = ctypes.c_char_p
                error = f"{name(status).decode()}: {text(status).decode()}"
    return error
