"""Builds a host function, for the CPU or launching CUDA kernels, into a shared library."""

from pathlib import Path

from perfgate.build import shim
from perfgate.build.job import Job, Product, dependencies
from perfgate.errors import UsageError
from perfgate.spec.model import Spec

# Aligned functions keep an edit to one from shifting, and so retiming, its neighbours.
_HOST_OPTIONS = ["-fPIC", "-falign-functions=64", "-iquote."]


def compilers(spec: Spec) -> tuple[str, ...]:
    """The last one links."""
    if spec.on_gpu:
        return ("c++", "nvcc")
    return tuple(name for name in ("cc", "c++") if name in {_compiler_for(spec, source) for source in spec.sources})


def build(job: Job) -> Product:
    cuda = job.spec.on_gpu
    common = [f"-arch={job.arch}", "-Xcompiler", ",".join(_HOST_OPTIONS), "-Xptxas", "-v"] if cuda else _HOST_OPTIONS
    if cuda and any(
        flag.startswith(("-arch", "--gpu-architecture", "-gencode", "--generate-code")) for flag in job.spec.flags
    ):
        common = common[1:]
    optimise = [] if any(flag.startswith("-O") for flag in job.spec.flags) else ["-O3"]

    objects: list[Path] = []
    read: list[str] = []
    for index, source in enumerate(job.spec.sources):
        target, depfile = job.out / f"{index}.o", job.out / f"{index}.d"
        unit = job.unit(source, _shim(job) if source == job.source else "")
        compiler = job.compiler(_compiler_for(job.spec, source))
        job.run([*compiler.command, *optimise, *common, *job.options, "-c", unit, "-o", target, "-MD", "-MF", depfile])
        objects.append(target)
        read += dependencies(depfile)
    if job.declaration is None:
        return Product(b"")

    # Both sides are loaded into one process. Hiding every other symbol keeps them from sharing a static or a template.
    exports = job.out / "exports.map"
    exports.write_text("{ global: perfgate_*; local: *; };\n")
    linking = [f"--version-script={exports}", "--no-undefined", "--build-id=none", "-s", "-t"]
    linking += ["--wrap=cudaGetLastError"] if cuda else []
    library = job.out / "kernel.so"
    linker = job.compiler(compilers(job.spec)[-1]).command
    passed = [part for option in linking for part in ("-Xlinker", option)]
    trace = job.run([*linker, *optimise, *common, "-shared", *objects, *job.options, "-lm", *passed, "-o", library])
    job.log.pop()
    read += [line for line in trace.splitlines() if len(line) < 1000 and (job.folder / line).is_file()]
    return Product(library.read_bytes(), read=read)


def _compiler_for(spec: Spec, source: str) -> str:
    return "nvcc" if spec.on_gpu else "cc" if source.endswith(".c") else "c++"


def _shim(job: Job) -> str:
    if job.declaration is None:
        return ""
    if job.source.endswith(".c"):
        if job.spec.on_gpu:
            raise UsageError(f"{job.spec.file}: the entry of a CUDA kernel cannot be in a .c file; move it to a .cu")
        return shim.for_c(job.declaration, job.entry)
    text = shim.for_cpp(job.declaration, job.entry, cuda=job.spec.on_gpu)
    return f"#include <cuda_runtime_api.h>\n{text}" if job.spec.on_gpu else text
