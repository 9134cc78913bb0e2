"""Builds the kernels that measure the CPU's ceilings."""

from pathlib import Path

from perfgate.build import compilers
from perfgate.errors import UnmeasurableError
from perfgate.system import processes
from perfgate.system.scratch import Scratch

_OPTIONS = ("-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC")


def build(scratch: Scratch) -> Path:
    source, library = Path(__file__).with_suffix(".c"), scratch.folder("build") / "ceilings.so"
    command = [*compilers.find("cc", scratch).command, *_OPTIONS, str(source), "-o", str(library)]
    status, output = processes.run(command, scratch.path, scratch.environment(), 60)
    if status != 0:
        raise UnmeasurableError(f"the C compiler failed: {output.strip():.200}")
    return library
