"""Builds a __global__ kernel into a cubin: by NVRTC, which is quick, or by nvcc for code that needs host headers.

CuPy only launches the result. Its own compiler forces -ftz=true, and its cache ignores headers.
"""

import re

from perfgate.build import compilers as installed
from perfgate.build import shim
from perfgate.build.job import Job, Product, dependencies
from perfgate.errors import BuildError, UnmeasurableError
from perfgate.spec.model import Spec
from perfgate.system.processes import python_command

# What NVRTC says when the fault may be its own and not the kernel's.
_BEYOND_NVRTC = re.compile(r"NVRTC is missing|(cannot|could not) open source file|unrecognized option|JIT mode")


def compilers(spec: Spec) -> tuple[str, ...]:
    return () if installed.has_nvrtc() else ("c++", "nvcc")


def build(job: Job) -> Product:
    unit = job.unit(job.source, shim.for_global(job.declaration, job.entry) if job.declaration else "")
    cubin, ptx = job.out / "kernel.cubin", job.out / f"{unit.stem}.ptx"
    options = [f"-arch={job.arch}", *job.options]
    read = None
    try:
        if not installed.has_nvrtc():
            raise BuildError("NVRTC is missing", "NVRTC is missing")
        job.run([*python_command("perfgate.build.nvrtc"), unit, cubin, ptx, *options])
    except BuildError as refusal:
        try:
            nvcc = job.compiler("nvcc")
        except UnmeasurableError as absent:
            if _BEYOND_NVRTC.search(refusal.log):
                raise UnmeasurableError(f"NVRTC cannot build it ({refusal}), and {absent}") from None
            raise refusal from None
        depfile = job.out / "kernel.d"
        extras = ["-Xcompiler", "-iquote.", "-Xptxas", "-v", "--keep", "--keep-dir", str(job.out), "-MD", "-MF"]
        job.run([*nvcc.command, *options, *extras, depfile, "-cubin", unit, "-o", cubin])
        read = None if installed.has_nvrtc() else dependencies(depfile)
    if job.declaration is None:
        return Product(b"")
    symbol = re.search(r"\bperfgate_entry = ([\w$]+);", ptx.read_text(errors="replace"))
    if symbol is None:
        raise BuildError(f"the compiler's PTX does not name {job.entry}(); remove flags that change what it emits")
    return Product(cubin.read_bytes(), symbol[1], read)
