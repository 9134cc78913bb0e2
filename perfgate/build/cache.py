"""Finished builds, by content. An entry is used only while every file that the compiler read is unchanged."""

import contextlib
import hashlib
import os
from pathlib import Path

import msgspec
import platformdirs

from perfgate.errors import UsageError
from perfgate.spec.signature import Signature
from perfgate.system.files import write_atomically

DEFAULT_LIMIT_MB = 1024


class Entry(msgspec.Struct, frozen=True):
    binary: bytes
    symbol: str
    signature: Signature
    log: str
    inside: dict[bytes, str | None]
    """Blob ids of the repository's files, by path from the kernel's folder."""
    outside: dict[bytes, tuple[int, int] | None]
    """Size and modification time of system headers and libraries."""


def home() -> Path:
    return Path(os.environ.get("PERFGATE_CACHE") or platformdirs.user_cache_path("perfgate")).absolute()


def stamp(path: bytes) -> tuple[int, int] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns


class Cache:
    """A cache that is damaged, full or read-only costs time and nothing else."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder / "builds"
        limit = os.environ.get("PERFGATE_CACHE_MB") or str(DEFAULT_LIMIT_MB)
        if not limit.isdecimal():
            raise UsageError(f"PERFGATE_CACHE_MB is {limit!r:.40}; set it to a whole number of megabytes")
        self._limit = int(limit) * 2**20

    def get(self, key: str) -> Entry | None:
        try:
            data = (self._folder / key).read_bytes()
            if hashlib.sha256(data[32:]).digest() != data[:32]:
                return None
            entry = msgspec.msgpack.decode(data[32:], type=Entry)
        except (OSError, msgspec.DecodeError):
            return None
        with contextlib.suppress(OSError):
            os.utime(self._folder / key)
        return entry if all(stamp(path) == known for path, known in entry.outside.items()) else None

    def put(self, key: str, entry: Entry) -> None:
        data = msgspec.msgpack.encode(entry)
        with contextlib.suppress(OSError):
            write_atomically(self._folder / key, hashlib.sha256(data).digest() + data)

    def trim(self) -> None:
        """Drops the least recently used entries beyond the size limit."""
        with contextlib.suppress(OSError):
            entries = [(status, path) for path in self._folder.iterdir() if (status := stamp(bytes(path)))]
            total = 0
            for (size, _), path in sorted(entries, key=lambda entry: entry[0][1], reverse=True):
                total += size
                if total > self._limit:
                    path.unlink(missing_ok=True)
