"""A Python function as an entry. It takes over the process that loads it."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import shutil
import sys
import tempfile
import time
import traceback
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from perfgate import messages
from perfgate.devices.registry import DEVICES
from perfgate.errors import CallError
from perfgate.injected import compilers, seeding
from perfgate.injected.imports import ImportHooks
from perfgate.spec.workload import Call, Manner
from perfgate.system import checkout_paths
from perfgate.worker import arrays
from perfgate.worker.arrays import ArrayView
from perfgate.worker.loaders import python_imports
from perfgate.worker.loaders.entry import ON_STREAM, Entry, bind_on_stream
from perfgate.worker.loaders.python_reads import ReadRecorder
from perfgate.worker.protocol import Binary

SEED = 0


def isolate_caches(binary: Binary) -> None:
    """Gives this side its own JIT caches. It must be called before CuPy is imported."""
    if binary.caches:
        os.environ.update(checkout_paths.jit_caches(binary.caches))
        # This side's last process may have been killed in a build, and PyTorch would wait for it forever.
        for lock in Path(os.environ["TORCH_EXTENSIONS_DIR"]).glob("*/lock"):
            lock.unlink()


class PythonEntry(Entry):
    def __init__(self, binary: Binary) -> None:
        assert binary.checkout is not None
        self._binary, self._checkout, self._synchronize = binary, binary.checkout, DEVICES[binary.device].synchronizer()
        self._known = set(sys.modules)
        self._reads = ReadRecorder(self._checkout.root, self._checkout.work_tree)
        os.environ.update(checkout_paths.redirected(os.environ, self._checkout.work_tree, self._checkout.root))
        self._never_closed = contextlib.ExitStack()
        self._never_closed.enter_context(python_imports.from_checkout(self._checkout, self._reads.touch))
        hooks = ImportHooks()
        self._trials = compilers.install(hooks, binary.tuning)
        os.environ["CUPY_SEED"] = str(SEED)
        seeding.install(hooks, SEED)
        self._finish: Callable[[], None] = lambda: None
        os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), os.path.dirname(sys.executable)])  # For ninja.
        os.chdir(self._checkout.folder)
        sys.argv[:] = [binary.path]
        for name in self._known & {"numpy", "cupy", "torch"}:
            if any(os.path.isfile(f"{folder}/{name}/__init__.py") for folder in self._checkout.search):
                raise CallError(messages.SHADOWS_OWN_LIBRARY(name=name), "unmeasured")
        with self._running(fatal=True):
            self._function = self._load_function()
            importlib.import_module(binary.arrays or "numpy")
        self._verify_modules()

    def bind(self, call: Call, buffers: Mapping[str, int]) -> Callable[[], int]:
        with self._running(fatal=True):
            views = {
                each.name: ArrayView(
                    self._binary.arrays or "numpy",
                    DEVICES[self._binary.device].is_gpu,
                    buffers[each.buffer],
                    *each.array,
                )
                for each in call.arguments
                if each.buffer and each.array
            }
        outputs = {each.name: views[each.name] for each in call.arguments if each.returned}
        leading = [each.name for each in call.arguments if each.positional]

        def arguments() -> tuple[list[Any], dict[str, Any]]:
            self._trials.may_guess = not call.may_be_timed
            given = (each for each in call.arguments if not each.returned)
            named = {each.name: views[each.name].array() if each.buffer else each.value for each in given}
            if call.manner == "strided":
                named |= {each.name: views[each.name].strided_copy() for each in call.arguments if each.is_read_only}
            return [named.pop(name) for name in leading], named

        def keep(returned: Any) -> None:
            given = {name: view for name, view in views.items() if name not in outputs}
            self._finish = lambda: _store(returned, outputs, call.manner, given)

        def launch(stream: int) -> None:
            positional, named = arguments()
            with _as_torch_stream(stream):
                keep(self._function(*positional, **named))

        def run_on_stream() -> int:
            with self._running(fatal=False):
                return bind_on_stream(launch, call, buffers, may_allocate=True)()

        def run() -> int:
            with self._running(fatal=False):
                positional, named = arguments()
                start = time.perf_counter_ns()
                returned = self._function(*positional, **named)
                self._synchronize()
                duration = time.perf_counter_ns() - start
            keep(returned)
            return duration

        return run_on_stream if call.manner in ON_STREAM else run

    def reseed(self) -> None:
        super().reseed()
        seeding.reseed(SEED)

    def finish(self) -> None:
        # Dropping the closure frees what the call returned.
        finish, self._finish = self._finish, lambda: None
        with self._running(fatal=False):
            finish()
            self._synchronize()
        if self._reads.leak:
            raise CallError(messages.READ_FROM_WORKING_TREE(path=self._reads.leak), "unmeasured")
        if len(sys.modules) != len(self._known):
            self._verify_modules()

    def swallowed_error(self) -> str | None:
        return DEVICES[self._binary.device].take_pending_error()

    def take_seen(self) -> tuple[str, ...]:
        return self._reads.take()

    def _load_function(self) -> Any:
        return getattr(self._import(Path(self._binary.path)), self._binary.symbol)

    def _import(self, file: Path) -> Any:
        """Imports the file under its full name if it is part of a package, so that relative imports work."""
        tops = [Path(folder) for folder in self._checkout.search if file.is_relative_to(folder)]
        top = next((each for each in tops if each.name in ("src", "python")), tops[0])
        parts = file.with_suffix("").relative_to(top).parts
        name = ".".join(parts).removesuffix(".__init__")
        if all(part.isidentifier() for part in parts) and _is_free_for(parts[0], top):
            found = importlib.util.find_spec(name)
            if found and found.origin == str(file):
                return importlib.import_module(name)
        self._reads.touch(file)
        spec = importlib.util.spec_from_file_location("perfgate_kernel", file)
        assert spec is not None
        assert spec.loader is not None
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def _verify_modules(self) -> None:
        new, self._known = sys.modules.keys() - self._known, set(sys.modules)
        python_imports.refuse_working_tree_leaks(self._checkout, new)

    @contextlib.contextmanager
    def _running(self, fatal: bool) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.swallowed_error()  # Left unread, it would fail the next call too.
            if isinstance(error, CallError):
                raise
            self._synchronize()  # If a CUDA error lies behind the exception, this raises it as a fatal one.
            raise self._failure(error, fatal) from None

    def _failure(self, error: BaseException, fatal: bool) -> CallError:
        if isinstance(error, ModuleNotFoundError) and error.name and "." not in error.name:
            return CallError(messages.NO_MODULE(name=error.name), "unmeasured")
        root = self._checkout.root
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if self._is_users(frame.filename)]
        file, line = (os.path.relpath(frames[-1].filename, root), frames[-1].lineno) if frames else (None, None)
        exception = "".join(traceback.format_exception_only(error)).replace(f"{root}/", "").strip()
        detail = "".join([*traceback.format_list(frames), exception[-4000:]]).replace(f"{root}/", "")
        detail = detail.encode(errors="replace").decode()
        first_line = next(iter(str(error).replace(f"{root}/", "").strip().splitlines()), "")
        summary = f"{type(error).__name__}: {first_line:.300}" if first_line else type(error).__name__
        if isinstance(error, ImportError) and file and (extension := self._uncommitted_extension(file)):
            note = messages.EXTENSION_NOT_BUILT(error=summary, file_name=extension, file=file, line=line, detail=detail)
        else:
            note = messages.RAISED(error=summary, file=file, line=line, detail=detail)
        return CallError(note, fatal=fatal)

    def _is_users(self, path: str) -> bool:
        # `bench` reads a folder in place, and that folder may hold perfgate itself.
        return checkout_paths.is_within(self._checkout.root, path) and not path.startswith(
            str(Path(__file__).parents[1])
        )

    def _uncommitted_extension(self, file: str) -> str | None:
        """Returns the name of a compiled module that is beside this file in the working tree, and in no commit."""
        if self._checkout.work_tree is None:
            return None
        built = next(Path(self._checkout.work_tree, file).parent.glob("*.so"), None)
        return built.name if built and not Path(self._checkout.root, file).with_name(built.name).exists() else None


class ExtensionEntry(PythonEntry):
    """A compiled function that takes tensors, from the library of build/toolchains/torch_extension.py."""

    def _load_function(self) -> Any:
        importlib.import_module("torch")
        # Where a file's pages lie in memory affects its speed, so each process loads a copy of its own.
        path = shutil.copy(self._binary.path, tempfile.mkdtemp())
        try:
            make_function = ctypes.PyDLL(path, os.RTLD_LOCAL | os.RTLD_NOW)[self._binary.symbol]
        except OSError as error:
            raise CallError(messages.NOT_LOADED(error=str(error).removeprefix(f"{path}: "))) from None
        make_function.restype = ctypes.py_object
        return make_function()


def _as_torch_stream(stream: int) -> contextlib.AbstractContextManager[Any]:
    """PyTorch and Triton take their stream from here. It is CuPy's current stream already."""
    torch = sys.modules.get("torch")
    is_in_use = torch and torch.cuda.is_initialized()
    return torch.cuda.stream(torch.cuda.ExternalStream(stream)) if torch and is_in_use else contextlib.nullcontext()


def _is_free_for(name: str, folder: Path) -> bool:
    """Whether importing the name would reach into this folder. transformers, for one, installs a package `kernels`."""
    if name in sys.modules or name in sys.stdlib_module_names or not (found := importlib.util.find_spec(name)):
        return False
    return any(Path(place).is_relative_to(folder) for place in found.submodule_search_locations or [found.origin or ""])


def _store(returned: Any, outputs: dict[str, ArrayView], manner: Manner, given: dict[str, ArrayView]) -> None:
    if not outputs:
        return
    if isinstance(returned, Mapping):
        values = [returned.get(name) for name in outputs]
    else:
        values = arrays.one_for_each(returned, len(outputs)) if isinstance(returned, tuple | list) else [returned]
    if len(values) != len(outputs):
        raise CallError(
            messages.RETURNED_OTHER_COUNT(count=len(values), outputs=", ".join(outputs)), "wrong", fatal=False
        )
    for (name, view), value in zip(outputs.items(), values, strict=True):
        # Among several results, None stands for zeros, as it does for a gradient.
        if value is None and (name in returned if isinstance(returned, Mapping) else len(outputs) > 1):
            view.clear()
            continue
        view.store(name, value)
        if manner == "contiguous" and not arrays.is_contiguous(value):
            raise CallError(messages.RETURNED_STRIDED(name=name), "wrong", fatal=False)
        if manner == "unaliased" and (argument := next((key for key in given if given[key].holds(value)), None)):
            raise CallError(messages.RETURNED_ALIAS(name=name, argument=argument), "wrong", fatal=False)
