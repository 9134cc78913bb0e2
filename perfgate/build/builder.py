"""Compiles one side of one kernel, through the cache. Safe to call from several threads."""

import functools
import hashlib
import operator
import os
import posixpath
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from perfgate import signatures
from perfgate.build import cache, compilers, locate
from perfgate.build.built import Built
from perfgate.build.compilers import Compiler
from perfgate.build.dependencies import shadowing
from perfgate.build.dependencies.includes import IncludeScan
from perfgate.build.job import CompileJob, Product, ShimError, is_committed_library, is_shared_library
from perfgate.build.shims import call_shim, shim
from perfgate.errors import BuildError, UnmeasurableError
from perfgate.repo.tree import Tree
from perfgate.spec import call_code
from perfgate.spec.model import Spec
from perfgate.spec.workload import Checkout
from perfgate.system import checkout_paths, host
from perfgate.system.scratch import Scratch


class Toolchain(Protocol):
    """A module that turns sources into one sort of binary."""

    BINARY_NAME: str

    def compilers(self, spec: Spec) -> tuple[str, ...]: ...

    def other_inputs(self) -> object:
        """Returns whatever else, beside those compilers, can change the binary."""

    def preprocessor(self, job: CompileJob) -> list[str]: ...

    def build(self, job: CompileJob) -> Product: ...


_COMPILER_VARIABLES = (
    *("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH", "LIBRARY_PATH", "COMPILER_PATH", "GCC_EXEC_PREFIX"),
    *("NVCC_APPEND_FLAGS", "NVCC_PREPEND_FLAGS", "NVCC_CCBIN", "CUDA_HOME", "CUDA_PATH"),
)


class Builder:
    def __init__(self, scratch: Scratch) -> None:
        self._scratch = scratch
        self._cache = cache.Cache(cache.home())
        self._locks: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self.compiler = functools.cache(functools.partial(compilers.find, scratch=scratch))
        self._once = functools.cache(operator.call)
        """Calls a function the first time that it is given, and remembers the answer for this run."""
        self._key_lock = threading.Lock()

    def build(self, toolchain: Toolchain, tree: Tree, spec: Spec, scan: IncludeScan, arch: str) -> Built:
        with self._key_lock:  # Or every thread would work out the cached parts of the key for itself.
            key = self._key(toolchain, tree, spec, scan, arch)
        with self._locks[key]:
            entry = self._cache.get(key)
            if entry is None or any(_blob(tree, spec, path) != blob for path, blob in entry.inside.items()):
                entry = self._compile(toolchain, tree, spec, scan, arch, key)
        path = self._scratch.folder("binary") / toolchain.BINARY_NAME
        path.write_bytes(entry.binary)
        inside = [os.fsdecode(name) for name in entry.inside]
        built = Built(
            path=path,
            file=spec.path(os.fsdecode(entry.file)),
            digest=hashlib.sha256(entry.binary).hexdigest(),
            symbol=entry.symbol,
            signature=entry.signature,
            log=entry.log,
            read=frozenset(tree.resolve(spec.path(name)) for name in inside),
            may_change_process=entry.may_change_process,
            shadowed=shadowing.passed_over(spec, scan, inside, map(os.fsdecode, entry.outside)),
        )
        if scan.opens_files:  # What it does depends on more than its code.
            return replace(_in_its_checkout(built, tree, spec), digest=None)
        if any(map(is_committed_library, inside)):  # A committed library may load any other in the repository.
            libraries = sorted((name, each.blob) for name, each in tree.files.items() if is_shared_library(name))
            digest = hashlib.sha256(ascii((built.digest, libraries)).encode()).hexdigest()
            return replace(_in_its_checkout(built, tree, spec), digest=digest)
        return built

    def job(self, tree: Tree, spec: Spec, root: Path, arch: str) -> CompileJob:
        """Returns a job that only checks that the sources compile, in the checkout at `root`."""
        env = checkout_paths.redirected(self._scratch.environment() | {"LC_ALL": "C"}, tree.work_tree, str(root))
        return CompileJob(
            spec=spec,
            source=spec.sources[0],
            arch=arch,
            folder=root / spec.folder,
            out=self._scratch.folder("build"),
            stable=self._shim_folder,
            env=env,
            compiler=self.compiler,
        )

    def finish(self) -> None:
        self._cache.trim()

    def _key(self, toolchain: Toolchain, tree: Tree, spec: Spec, scan: IncludeScan, arch: str) -> str:
        inputs = (
            _own_code_digest(),
            [self._installed(name) for name in toolchain.compilers(spec)],
            self._once(toolchain.other_inputs),
            [os.environ.get(name) for name in _COMPILER_VARIABLES],
            (
                toolchain.BINARY_NAME,
                spec.device,
                spec.sources,
                spec.entry,
                spec.flags,
                spec.include,
                arch if spec.uses_cuda else None,
            ),
            spec.prelude and spec.prelude.text,
            (call_shim.support(spec, ""), call_shim.body(spec, ""), call_code.signature(spec)) if spec.call else None,
            (host.cpu_name(), host.cpu_features()) if any("native" in flag for flag in spec.flags) else None,
            sorted(scan.files.items()),
            scan.reaches_outside,
            (spec.folder, tree.identity) if scan.incomplete_because else None,
        )
        return hashlib.sha256(ascii(inputs).encode()).hexdigest()

    def _installed(self, name: str) -> Compiler | None:
        try:
            return self.compiler(name)
        except UnmeasurableError:
            return None  # The toolchain complains if it needs this one.

    def _compile(
        self, toolchain: Toolchain, tree: Tree, spec: Spec, scan: IncludeScan, arch: str, key: str
    ) -> cache.CachedBuild:
        started = time.time_ns()
        root = tree.checkout() if scan.needed is None else tree.checkout_with(scan.needed)
        scanned = not (scan.incomplete_because or scan.reaches_outside)

        def job_for(source: str) -> CompileJob:
            return replace(self.job(tree, spec, root, arch), source=source, scanned=scanned)

        if spec.call:
            file = spec.calling_source
            job = replace(job_for(file), has_call=True)
        else:
            source, file, declaration = _entry(toolchain, tree, spec, scan, job_for)
            job = replace(job_for(source), declaration=declaration)
        try:
            product = toolchain.build(job)
        except BuildError as error:
            # An unclosed brace shows up in the code that follows it.
            if isinstance(error, ShimError) or (spec.call and error.file == spec.path(shim.DECLARATION)):
                toolchain.build(job_for(job.source))
            raise
        inside, outside = self._inputs(tree, root, job, product)
        log = "".join(job.log)
        signature = product.signature or (
            shim.read_signature(product.binary, job.declaration) if job.declaration else call_code.signature(spec)
        )
        entry = cache.CachedBuild(
            product.binary,
            product.symbol,
            signature,
            log,
            os.fsencode(file),
            inside,
            outside,
            product.may_change_process,
        )
        # A file that changed under the compiler may not be what it read.
        if product.read is not None and all(stamp and stamp[1] < started for stamp in outside.values()):
            self._cache.put(key, entry)
        return entry

    def _inputs(
        self, tree: Tree, root: Path, job: CompileJob, product: Product
    ) -> tuple[dict[bytes, str | None], dict[bytes, tuple[int, int] | None]]:
        """What the compiler read: blobs inside the repository, and stamps outside it."""
        inside, outside = {}, {}
        for name in dict.fromkeys(product.read or ()):
            if os.path.isabs(name):
                # Generated files are no inputs. The three folders may lie in one another, so the innermost decides.
                homes = [each for each in (root, self._scratch.path, self._shim_folder) if each in Path(name).parents]
                if homes and max(homes) != root:
                    continue
                name = os.path.relpath(name, job.folder) if homes else name
            if (target := tree.resolve(posixpath.join(job.spec.folder, name))).startswith("/"):
                outside[os.fsencode(target)] = cache.stamp(os.fsencode(target))
            if not os.path.isabs(name):
                inside[os.fsencode(name)] = _blob(tree, job.spec, os.fsencode(name))
        return inside, outside

    @functools.cached_property
    def _shim_folder(self) -> Path:
        return self._cache.shim_folder() or self._scratch.path / "shims"


def _entry(
    toolchain: Toolchain, tree: Tree, spec: Spec, scan: IncludeScan, job_for: Callable[[str], CompileJob]
) -> locate.Candidate:
    candidates = locate.candidates(tree, spec, scan)
    if len(candidates) > 1:
        candidates = locate.compiled(candidates, job_for, toolchain.preprocessor)
    if not candidates:
        # A syntax error hides the entry too, and then the compiler's own message is the useful one.
        toolchain.build(job_for(spec.sources[0]))
        raise locate.no_entry(tree, spec)
    return candidates[0]


def _in_its_checkout(built: Built, tree: Tree, spec: Spec) -> Built:
    root = tree.checkout()
    checkout = Checkout(str(root), str(root / spec.folder), (), tree.work_tree)
    return replace(built, checkout=checkout, may_change_process=True)


def _blob(tree: Tree, spec: Spec, relative: bytes) -> str | None:
    """Returns the file's blob id or, for a link out of the repository, where it leads."""
    path = tree.resolve(posixpath.join(spec.folder, os.fsdecode(relative)))
    return path if path.startswith("/") else tree.blob(path)


@functools.cache
def _own_code_digest() -> str:
    """Returns a digest of the code that builds, since a change to it can change the binary."""
    folders = (Path(__file__).parent, Path(signatures.__file__).parent)
    files = sorted(path for folder in folders for path in folder.rglob("*") if path.suffix in (".py", ".hpp", ".h"))
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
