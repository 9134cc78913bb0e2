"""Builds one side of one kernel, through the cache. Safe to call from several threads."""

import contextlib
import functools
import hashlib
import os
import tempfile
import threading
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from perfgate.build import cache, compilers, cubin, library, shim
from perfgate.build.evidence import Evidence
from perfgate.build.job import Job, Product
from perfgate.errors import BuildError, UnmeasurableError, UsageError
from perfgate.repo.tree import Tree
from perfgate.spec import declarations
from perfgate.spec.declarations import Declaration
from perfgate.spec.documents import suggest
from perfgate.spec.model import Kind, Spec
from perfgate.spec.signature import Signature, element_types
from perfgate.system import host
from perfgate.system.scratch import Scratch


class Toolchain(Protocol):
    def compilers(self, spec: Spec) -> tuple[str, ...]: ...

    def build(self, job: Job) -> Product: ...


TOOLCHAINS: dict[Kind, Toolchain] = {"cpu": library, "launcher": library, "global": cubin}
_COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN"),
)


@dataclass(frozen=True)
class Built:
    path: Path
    """A copy of its own, so that two sides never share a loaded library."""
    digest: str
    symbol: str
    signature: Signature
    log: str
    file: str
    """Where the entry is defined."""


class Builder:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._cache = cache.Cache(cache.home())
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._compiler = functools.cache(functools.partial(compilers.find, scratch=scratch))

    def build(self, tree: Tree, spec: Spec, evidence: Evidence, arch: str) -> Built:
        if evidence.missing_submodule:
            name = evidence.missing_submodule
            raise UnmeasurableError(
                f"submodule {name} at {tree.missing[name][:7]} is not in this clone; "
                f"run: git submodule update --init --recursive, then git -C {name} fetch"
            )
        key = self._key(tree, spec, evidence, arch)
        source, file, candidates = _locate(tree, spec, evidence)
        with self._locks[key]:
            entry = self._cache.get(key)
            if entry is None or any(_blob(tree, spec, path) != blob for path, blob in entry.inside.items()):
                entry = self._compile(tree, spec, source, candidates, arch, key)
        element_types(spec, entry.signature)
        path = self._scratch.folder("binary") / ("kernel.cubin" if spec.launch else "kernel.so")
        path.write_bytes(entry.binary)
        return Built(path, hashlib.sha256(entry.binary).hexdigest(), entry.symbol, entry.signature, entry.log, file)

    def finish(self) -> None:
        self._cache.trim()

    def _key(self, tree: Tree, spec: Spec, evidence: Evidence, arch: str) -> str:
        inputs = (
            _recipe(),
            [self._compiler(name) for name in TOOLCHAINS[spec.kind].compilers(spec)],
            [os.environ.get(name) for name in _COMPILER_VARIABLES],
            (spec.kind, spec.sources, spec.entry, spec.flags, spec.include, arch if spec.on_gpu else None),
            (host.cpu_name(), host.cpu_features()) if any("native" in flag for flag in spec.flags) else None,
            sorted(evidence.files.items()),
            (spec.folder, tree.identity) if evidence.doubt else None,
        )
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    def _compile(
        self, tree: Tree, spec: Spec, source: str, candidates: list[Declaration], arch: str, key: str
    ) -> cache.Entry:
        root = tree.checkout()

        def job_for(declaration: Declaration | None) -> Job:
            out, env = self._scratch.folder("build"), self._scratch.environment() | {"LC_ALL": "C"}
            return Job(spec, declaration, source, arch, root / spec.folder, out, self._stable, env, self._compiler)

        toolchain = TOOLCHAINS[spec.kind]
        if not candidates:
            toolchain.build(job_for(None))  # A syntax error hides the entry too, and deserves the compiler's words.
            raise _no_entry(tree, spec)
        refusals = []
        for declaration in candidates:
            job = job_for(declaration)
            try:
                product = toolchain.build(job)
            except BuildError as refusal:
                refusals.append(refusal)
                continue
            inside, outside = {}, {}
            for name in product.read or ():
                path = Path(os.path.normpath(job.folder / name))
                if path.is_relative_to(root):
                    relative = os.fsencode(os.path.relpath(path, job.folder))
                    inside[relative] = _blob(tree, spec, relative)
                elif not path.is_relative_to(self._scratch.path) and not path.is_relative_to(self._stable):
                    outside[os.fsencode(name)] = cache.stamp(os.fsencode(name))
            signature = shim.read_signature(product.binary, declaration)
            entry = cache.Entry(product.binary, product.symbol, signature, "".join(job.log), inside, outside)
            if product.read is not None:
                self._cache.put(key, entry)
            return entry
        raise refusals[0]

    @functools.cached_property
    def _stable(self) -> Path:
        """Where generated sources live: at the same path in every run, if the cache can be written."""
        folder = cache.home() / "shims"
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryFile(dir=folder, buffering=0) as trial:
                if trial.write(bytes(1 << 16)) == 1 << 16:
                    return folder
        return self._scratch.path / "shims"


def _blob(tree: Tree, spec: Spec, relative: bytes) -> str | None:
    return tree.blob(spec.path(os.fsdecode(relative)))


@functools.cache
def _recipe() -> str:
    """How perfgate builds is an input too."""
    files = sorted(path for path in Path(__file__).parent.iterdir() if path.is_file())
    return hashlib.sha256(b"".join(path.read_bytes() for path in (*files, Path(declarations.__file__)))).hexdigest()


def _locate(tree: Tree, spec: Spec, evidence: Evidence) -> tuple[str, str, list[Declaration]]:
    """The source to attach the shim to, the file that defines the entry, and its possible definitions."""
    bare = spec.entry.partition("<")[0].rpartition("::")[2].encode()
    for name in dict.fromkeys((*spec.sources, *evidence.files)):
        data = tree.read(spec.path(name)) or b""
        found = declarations.named(declarations.definitions(data), spec.entry) if bare in data else []
        if not found:
            continue
        file = spec.path(name)
        if not (fitting := [each for each in found if each.is_global == bool(spec.launch)]):
            if spec.launch:
                raise UsageError(f"{spec.file}: launch: {spec.entry}() in {file} is not __global__; remove [launch]")
            raise UsageError(f"{spec.file}: {spec.entry}() is a __global__ kernel; add [launch] with grid and block")
        if "<" not in spec.entry and all(each.is_template for each in fitting):
            raise UsageError(f'{spec.file}: entry: {spec.entry}() is a template; write it like "{spec.entry}<float>"')
        return name if name in spec.sources else spec.sources[0], file, fitting
    return spec.sources[0], spec.path(spec.sources[0]), []


def _no_entry(tree: Tree, spec: Spec) -> UsageError:
    defined = (declarations.definitions(tree.read(spec.path(name)) or b"") for name in spec.sources)
    names = list(dict.fromkeys(each.name for found in defined for each in found))
    advice = suggest(spec.entry, names) or f'set entry = "..." to one of: {", ".join(names[:10]) or "(none found)"}'
    return UsageError(f"{spec.file}: entry: {', '.join(spec.sources)} defines no function {spec.entry!r}; {advice}")
