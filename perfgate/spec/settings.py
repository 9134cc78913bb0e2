"""Repository-wide defaults, from .perfgate.toml or [tool.perfgate] of pyproject.toml."""

import posixpath
from collections.abc import Callable
from dataclasses import dataclass

from perfgate.spec.documents import Table, decode
from perfgate.spec.kernel_toml import ARCH


@dataclass(frozen=True)
class Settings:
    kernels: str = "kernels"
    threshold: float | None = None
    rtol: float | None = None
    atol: float | None = None
    budget: float = 10.0
    timeout: float = 30.0
    strict: bool = False
    allow_unmeasured: bool = False
    hook_blocks_unmeasured: bool = False
    arch: str | None = None
    """What to build for where there is no GPU."""


def load_settings(read: Callable[[str], bytes | None]) -> Settings:
    if (data := read(".perfgate.toml")) is not None:
        table = Table.parse(data, ".perfgate.toml")
    elif (data := read("pyproject.toml")) is not None and "perfgate" in decode(data):
        table = Table.parse(data, "pyproject.toml").table("tool").table("perfgate")
    else:
        return Settings()
    table.allow(Settings.__dataclass_fields__)
    kernels = posixpath.normpath((table.text("kernels") or Settings.kernels).replace("\\", "/"))
    if kernels.startswith(("/", "../")) or kernels == "..":
        raise table.error("kernels", f"{kernels!r} is outside the repository; give a path from its root")
    if (arch := table.text("arch")) is not None and not ARCH.fullmatch(arch):
        raise table.error("arch", f'{arch!r:.60} is not an architecture; write it like "sm_90"')
    return Settings(
        arch=arch,
        kernels=kernels,
        threshold=table.fraction("threshold"),
        rtol=table.number("rtol", zero=True),
        atol=table.number("atol", zero=True),
        budget=table.number("budget") or Settings.budget,
        timeout=table.number("timeout") or Settings.timeout,
        strict=table.flag("strict"),
        allow_unmeasured=table.flag("allow_unmeasured"),
        hook_blocks_unmeasured=table.flag("hook_blocks_unmeasured"),
    )
