"""Facts about this machine's processor and memory."""

import contextlib
import functools
import os
import platform
from pathlib import Path


def cpu_name() -> str:
    return _cpu_info().get("model name") or platform.machine()


def cpu_features() -> str:
    return _cpu_info().get("flags") or _cpu_info().get("Features", "")


def has_nvidia_driver() -> bool:
    return any(map(os.path.exists, ("/dev/nvidiactl", "/dev/dxg")))


def cores() -> int:
    return len(os.sched_getaffinity(0))


def physical_cores() -> int:
    """The number of physical cores that this process may use."""
    return len({_read(f"cpu{index}/topology/thread_siblings_list") or index for index in os.sched_getaffinity(0)})


def hertz() -> float:
    """The processor's clock frequency, or 0 if it is not known."""
    kilohertz = float(_read("cpu0/cpufreq/base_frequency") or 0)
    if kilohertz:
        return 1e3 * kilohertz
    return 1e6 * float(_cpu_info().get("cpu MHz", 0))


def cache_bytes() -> int:
    """The total size of the caches that this process's cores can reach. A shared cache counts once."""
    caches = {}
    for core in os.sched_getaffinity(0):
        for index in range(5):
            place = f"cpu{core}/cache/index{index}"
            caches[index, _read(f"{place}/shared_cpu_list")] = int(_read(f"{place}/size").removesuffix("K") or 0)
    return 1024 * sum(caches.values())


def free_memory() -> int:
    """In bytes, within the container's limit if there is one."""
    free = int(_fields("/proc/meminfo")["MemAvailable"].split()[0]) * 1024
    for limit in ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes"):
        try:
            return min(free, int(Path(limit).read_text()))
        except (OSError, ValueError):
            continue
    return free


def resident_bytes(process: int) -> int:
    """It is 0 for a process that has died and has not been waited for."""
    return int(Path(f"/proc/{process}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@functools.cache
def _cpu_info() -> dict[str, str]:
    return _fields("/proc/cpuinfo")


def _fields(path: str) -> dict[str, str]:
    lines = (line.partition(":") for line in Path(path).read_text().splitlines())
    return {name.strip(): value.strip() for name, _, value in lines}


def _read(name: str) -> str:
    try:
        return Path("/sys/devices/system/cpu", name).read_text().strip()
    except OSError:
        return ""


def gpu_models() -> list[str]:
    """As the driver lists them, so that no GPU has to be opened."""
    with contextlib.suppress(OSError):
        files = Path("/proc/driver/nvidia/gpus").glob("*/information")
        return sorted(file.read_text().split("\n")[0] for file in files)
    return []
