"""NVRTC as a command, so that it is timed out and reported like any other compiler: UNIT CUBIN PTX OPTION..."""

import os
import sys
from pathlib import Path


def main() -> None:
    unit, cubin, ptx = map(Path, sys.argv[1:4])
    try:
        from cuda import pathfinder

        pathfinder.load_nvidia_dynamic_lib("nvrtc")
        from cuda.bindings import nvrtc
    except (ImportError, RuntimeError) as error:
        sys.exit(f"error: NVRTC is missing: {error}")
    headers = [folder for name in ("cudart", "cccl") if (folder := pathfinder.find_nvidia_header_directory(name))]
    # NVRTC always optimises, and refuses to be told to.
    given = [option for option in sys.argv[4:] if option not in ("-O2", "-O3")]
    options = [*given, "-I.", *(f"-I{folder}" for folder in headers), "--ptxas-options=-v"]

    _, program = nvrtc.nvrtcCreateProgram(unit.read_bytes(), os.fsencode(unit), 0, [], [])
    (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [os.fsencode(option) for option in options])

    def fetch(what: str) -> bytes:
        data = bytearray(getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1])
        getattr(nvrtc, f"nvrtcGet{what}")(program, data)
        return bytes(data)

    sys.stdout.buffer.write(fetch("ProgramLog").rstrip(b"\0"))
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        sys.exit(1)
    cubin.write_bytes(fetch("CUBIN"))
    ptx.write_bytes(fetch("PTX"))
