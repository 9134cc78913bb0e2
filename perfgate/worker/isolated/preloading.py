"""Learns which third-party modules a Python entry imports, so that a fork server can import them once for all."""

import contextlib
import ctypes
import hashlib
import importlib
import os
import sys
from collections.abc import Iterable, Sequence
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

import msgspec

from perfgate.build import cache, surroundings
from perfgate.system.checkout_paths import is_within
from perfgate.worker.protocol import Binary

# These read, as they are imported, the variables that give each side a JIT cache of its own.
# cupyx imports CuPy. It turns up in a GPU side whenever a library walks sys.modules and wakes CuPy's lazy modules.
_NEVER_PRELOADED = frozenset(("cupy", "cupyx", "cupy_backends", "numba", "jax", "warp", "tilelang", "cutlass"))
_ALWAYS_IMPORTED = sys.stdlib_module_names | {"__main__", "perfgate", "numpy", "torch"}
"""A plain server may have these too."""
_FORK_SAFE_THREADS = (b"jemalloc_bg_thd",)
"""PyArrow's allocator starts this one, and does without it in a forked child."""
_NOT_INITIALISED = 3


class Imports(msgspec.Struct, frozen=True):
    modules: tuple[str, ...] = ()
    """In the order in which their imports began."""
    variables: frozenset[str] = frozenset()
    """The environment variables that the project sets.

    A library may read one as it is imported, so `modules` holds only those imported before the first was set.
    """
    is_cut_short: bool = False
    """The next module would load the project, open the GPU or start a thread, so no more may be added."""


class ImportRecorder:
    """It lives in a side process, from before the entry is loaded."""

    def __init__(self, root: str) -> None:
        self._root, self._known = root, set(sys.modules)
        self._variables: set[str] = set()
        self._until: list[str] | None = None
        sys.addaudithook(self._audit)

    def imports(self) -> Imports | None:
        """Returns None if a module that was already imported hides one that the entry has put on its path."""
        if self._hides_own_module():
            return None
        names = (name for name in self._until or list(sys.modules) if name not in self._known)
        modules = (
            name for name in names if name.partition(".")[0] not in _NEVER_PRELOADED and self._is_installed(name)
        )
        return Imports(tuple(modules), frozenset(self._variables))

    def _hides_own_module(self) -> bool:
        """Asks the import system, since listing a folder would make the entry depend on every file in it."""
        folders = [folder for folder in map(os.path.abspath, sys.path) if is_within(self._root, folder)]
        names = {name.partition(".")[0] for name in self._known} - _ALWAYS_IMPORTED
        found = (PathFinder.find_spec(name, folders) for name in names)
        return any(spec and spec.origin for spec in found)

    def _is_installed(self, name: str) -> bool:
        spec = getattr(sys.modules.get(name), "__dict__", {}).get("__spec__")
        file = (spec.origin or "") if spec is not None and spec.name == name else ""
        return "-packages/" in file and not file.startswith(f"{self._root}/")

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "os.putenv" and self._is_called_by_project():
            self._variables.add(os.fsdecode(arguments[0]))
            self._until = self._until or list(sys.modules)

    def _is_called_by_project(self) -> bool:
        frame = sys._getframe(2)
        while frame.f_back and frame.f_globals.get("__name__") in ("os", "collections.abc", "_collections_abc"):
            frame = frame.f_back
        return is_within(self._root, frame.f_code.co_filename)


def own_names(binaries: Iterable[Binary]) -> frozenset[str]:
    """Returns the top-level names that the sides would import from their own checkouts."""
    names = set()
    for folder in (folder for each in binaries if each.checkout for folder in each.checkout.search):
        with contextlib.suppress(OSError):
            for entry in os.scandir(folder):
                if entry.name.endswith((".py", ".so")) or os.path.isfile(f"{entry.path}/__init__.py"):
                    names.add(entry.name.partition(".")[0])
    return frozenset(names - _ALWAYS_IMPORTED)


def import_all(modules: Sequence[str], forbidden: frozenset[str], work_tree: str | None) -> int | None:
    """Runs in the server. Returns the index of any module after which it was no longer fit to fork."""
    known, threads = set(sys.modules), _count_threads() if modules else 0
    for index, name in enumerate(modules):
        if name in sys.modules:
            continue
        with contextlib.suppress(Exception, SystemExit):  # The side process reports what is missing.
            importlib.import_module(name)
        new = sys.modules.keys() - known
        known |= new
        holds_too_much = any(_is_forbidden(each, forbidden, work_tree) for each in new)
        if holds_too_much or _has_opened_gpu() or _count_threads() > threads:
            return index
    with contextlib.suppress(Exception):  # Triton hashes its own 400 MB at each process's first launch.
        sys.modules["triton.runtime.cache"].triton_key()
    return None


def _is_forbidden(name: str, forbidden: frozenset[str], work_tree: str | None) -> bool:
    top, file = name.partition(".")[0], getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
    is_projects = isinstance(file, str) and work_tree is not None and is_within(work_tree, file) and top != "perfgate"
    return is_projects or top in forbidden or top in _NEVER_PRELOADED


def _has_opened_gpu() -> bool:
    try:
        driver = ctypes.CDLL("libcuda.so.1", os.RTLD_NOLOAD)
    except OSError:
        return False
    return bool(driver.cuDeviceGetCount(ctypes.byref(ctypes.c_int())) != _NOT_INITIALISED)


def _count_threads() -> int:
    """Counts the threads that outlast a fork. A child lacks them, and would wait for them forever.

    OpenBLAS ends its own before a fork, so one is made if there are any. Each takes tens of milliseconds.
    """
    if _count_unsafe_threads() > 1:
        if (process := os.fork()) == 0:
            os._exit(0)
        os.waitpid(process, 0)
    return _count_unsafe_threads()


def _count_unsafe_threads() -> int:
    return sum(_thread_name(thread) not in _FORK_SAFE_THREADS for thread in os.listdir("/proc/self/task"))


def _thread_name(thread: str) -> bytes | None:
    with contextlib.suppress(OSError):  # It has ended meanwhile.
        return Path("/proc/self/task", thread, "comm").read_bytes().strip()
    return None


def stored(binary: Binary) -> Imports | None:
    with contextlib.suppress(msgspec.DecodeError):
        return msgspec.msgpack.decode(cache.Cache(cache.home()).read(key_of(binary)) or b"", type=Imports)
    return None


def store(binary: Binary, imports: Imports) -> None:
    cache.Cache(cache.home()).write(key_of(binary), msgspec.msgpack.encode(imports))


def key_of(binary: Binary) -> str:
    """It is the same for every version of one kernel."""
    assert binary.checkout is not None
    file = os.path.relpath(binary.path, binary.checkout.root)
    inputs = ("imports", binary.checkout.work_tree, file, binary.device, sys.prefix, surroundings.installed_packages())
    return hashlib.sha256(ascii(inputs).encode()).hexdigest()
