"""Looks into a Python call that has changed: where its time goes, and which files hold its device code."""

import contextlib
import cProfile
import ctypes
import os
import statistics
import sys
from collections import Counter
from collections.abc import Iterator
from typing import Any

from perfgate.injected.protocol import CodeProfile

MOST_CALLS, SECONDS = 25, 0.05
_OUR_FOLDER = os.path.dirname(os.path.dirname(__file__)) + "/"


class CallProfiler:
    def __init__(self, root: str) -> None:
        self._root = root
        self._calls: list[Counter[str]] = []
        self._cubins: set[str] = set()

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """Put one call inside."""
        with _recording_triton_cubins(self._cubins), cProfile.Profile() as profiler:
            yield
        times: Counter[str] = Counter()
        for entry in profiler.getstats():
            if name := _function_name(entry.code, self._root):
                times[name] += round(entry.inlinetime * 1e9)
        self._calls.append(times)

    def result(self) -> CodeProfile:
        names = {name for call in self._calls for name in call}
        medians = {name: statistics.median_low(call[name] for call in self._calls) for name in names}
        functions = {name: time for name, time in medians.items() if time}
        return CodeProfile(functions, sorted(self._cubins | _own_libraries(self._root)))


@contextlib.contextmanager
def counted_by_ncu() -> Iterator[None]:
    """Nsight Compute counts only the launches that are made inside."""
    driver = ctypes.CDLL("libcuda.so.1")
    driver.cuProfilerStart()
    try:
        yield
    finally:
        driver.cuProfilerStop()


def _function_name(code: Any, root: str) -> str | None:
    """The name has no line number, so that it is the same on both sides. The profiling's own functions have none."""
    if isinstance(code, str):  # It is written in C.
        name = code.strip("<>").removeprefix("built-in method ").removeprefix("builtins.")
        return None if "_lsprof" in name else name.partition(" at 0x")[0]
    if code.co_filename.startswith(_OUR_FOLDER) or code.co_filename in (cProfile.__file__, contextlib.__file__):
        return None
    file = code.co_filename.removeprefix(f"{root}/").rpartition("-packages/")[2]
    place = os.path.basename(file) if os.path.isabs(file) else file or "generated code"
    return f"{getattr(code, 'co_qualname', code.co_name)} ({place})".encode(errors="replace").decode()


@contextlib.contextmanager
def _recording_triton_cubins(found: set[str]) -> Iterator[None]:
    """Only a launch shows which file is the one, since Triton's cache also holds every configuration that lost."""
    function_type = getattr(sys.modules.get("triton.runtime.jit"), "JITFunction", None)
    if function_type is None:
        yield
        return
    launch = function_type.run

    def run(*arguments: Any, **options: Any) -> Any:
        compiled = launch(*arguments, **options)
        found.update(path for name, path in getattr(compiled, "metadata_group", {}).items() if name.endswith(".cubin"))
        return compiled

    function_type.run = run
    try:
        yield
    finally:
        function_type.run = launch


def _own_libraries(root: str) -> set[str]:
    """Returns the loaded libraries that the project has built, beforehand or as a PyTorch extension."""
    folders = tuple(f"{folder}/" for folder in (root, os.environ.get("TORCH_EXTENSIONS_DIR", root)))
    with open("/proc/self/maps", errors="replace") as maps:
        paths = {line.split(maxsplit=5)[-1].rstrip("\n") for line in maps}
    own = (path for path in paths if path.startswith(folders) and "-packages/" not in path)
    return {path for path in own if ".so" in path and os.path.isfile(path)}
