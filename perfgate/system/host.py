"""Facts about this machine's processor and memory."""

import functools
import os
import platform
from pathlib import Path


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def cpu_features() -> str:
    return _cpu_info().get("flags") or _cpu_info().get("Features", "")


def cores() -> int:
    return len(os.sched_getaffinity(0))


def free_memory() -> int:
    """In bytes, within the container's limit if there is one."""
    free = int(_fields("/proc/meminfo")["MemAvailable"].split()[0]) * 1024
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            return min(free, int(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return free


@functools.cache
def _cpu_info() -> dict[str, str]:
    return _fields("/proc/cpuinfo")


def _fields(path: str) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}
