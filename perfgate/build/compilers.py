"""Finding the compilers."""

import importlib.util
import os
import shlex
import shutil
from dataclasses import dataclass
from pathlib import Path

from perfgate.errors import UnmeasurableError
from perfgate.system import processes
from perfgate.system.scratch import Scratch

# Per compiler: the variable that overrides it, the usual names, and how to get one.
_KNOWN = {
    "cc": ("CC", ("cc", "gcc", "clang"), "install gcc or clang, or set CC"),
    "c++": ("CXX", ("c++", "g++", "clang++"), "install g++ or clang++, or set CXX"),
    "nvcc": ("NVCC", ("nvcc",), "install the CUDA toolkit, or set CUDA_HOME or NVCC"),
}


@dataclass(frozen=True)
class Compiler:
    command: tuple[str, ...]
    version: str
    """Everything that --version prints."""

    @property
    def release(self) -> str:
        lines = self.version.splitlines() or [""]
        return next((line for line in lines if "release" in line), lines[0])


def find(name: str, scratch: Scratch) -> Compiler:
    variable, usual, advice = _KNOWN[name]
    if chosen := os.environ.get(variable, "").strip():
        try:
            candidates = [[chosen] if os.path.exists(chosen) else shlex.split(chosen)]
        except ValueError:
            candidates = []
    else:
        candidates = [[each] for each in usual]
        if name == "nvcc":
            homes = [home for key in ("CUDA_HOME", "CUDA_PATH") if (home := os.environ.get(key))]
            candidates = [*([f"{home}/bin/nvcc"] for home in homes), *candidates, ["/usr/local/cuda/bin/nvcc"]]
    for program, *arguments in candidates:
        if path := shutil.which(program):
            command = (str(Path(path).absolute()), *arguments)
            try:
                status, output = processes.run([*command, "--version"], scratch.path, scratch.environment(), 60)
            except OSError as error:
                raise UnmeasurableError(f"the compiler {path} cannot be run: {error.strerror}; {advice}") from None
            if status != 0:
                raise UnmeasurableError(f"`{shlex.join(command)} --version` failed; {advice}")
            return Compiler(command, output)
    raise UnmeasurableError(f"the compiler {chosen or name} was not found; {advice}")


def has_nvrtc() -> bool:
    """Whether the bindings are installed. The library itself is looked for on first use."""
    try:
        return all(importlib.util.find_spec(name) for name in ("cuda.bindings", "cuda.pathfinder"))
    except ModuleNotFoundError:
        return False
