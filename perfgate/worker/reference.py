"""Running a kernel's reference file: `reference(...)` for the expected outputs, `inputs(rng, ...)` for the data."""

import functools
import inspect
import sys
import traceback
import types
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from perfgate.numerics.dtypes import Array, by_name, is_float, poison_byte, poisoned
from perfgate.spec.documents import decode, suggest
from perfgate.spec.python_source import array_library
from perfgate.spec.workload import BufferPlan, Workload
from perfgate.worker.protocol import FaultError, Heartbeat, fault


class Reference:
    def __init__(self, workload: Workload, heartbeat: Heartbeat, on_gpu: bool) -> None:
        assert workload.reference is not None
        self._path, self._workload, self._heartbeat = Path(workload.reference), workload, heartbeat
        self._plans = {plan.name: plan for plan in workload.buffers}
        self._siblings: dict[str, types.ModuleType] = {}
        self._module = self._siblings["perfgate_reference"] = types.ModuleType("perfgate_reference")
        self._module.__file__ = workload.reference
        with self._running():
            code, self._library = _compiled(self._path)
            exec(code, vars(self._module))
        if not callable(getattr(self._module, "reference", None)):
            raise _refusal("defines no reference(); write: def reference(*, A, B, N, **_)")
        self._on_gpu = on_gpu

    def inputs(self, rng: np.random.Generator) -> dict[str, Array]:
        function = getattr(self._module, "inputs", None)
        if not callable(function):
            return {}
        with self._running():
            given = _call(function, self._workload.values, rng)
            if not isinstance(given, Mapping | None):
                raise _refusal('inputs() must return arrays by name, such as {"x": array}')
            return {name: self._fit(name, value, "inputs()") for name, value in (given or {}).items()}

    def expected(self, initial: Mapping[str, Array]) -> dict[str, Array]:
        """May overwrite the arrays that it is given."""
        arrays = {name: initial[name] if name in initial else _poison(plan) for name, plan in self._plans.items()}
        outputs = [name for name, plan in self._plans.items() if plan.is_output]
        with self._running(), np.errstate(all="ignore"):
            given = {name: self._convert(array.reshape(self._plans[name].shape)) for name, array in arrays.items()}
            returned = _call(self._module.reference, {**self._workload.values, **given})
            results = {name: given[name] for name in outputs} | self._by_name(returned, outputs, given)
            expected = {name: self._fit(name, value, "reference()") for name, value in results.items()}
        for name in outputs:
            if name not in initial and expected[name].size > 0 and _untouched(expected[name]):
                raise _refusal(
                    f"reference() leaves {name} unwritten; assign {name}[...] = or return it. If it accumulates, give "
                    'it init = "zeros"; if it is no output, role = "in" or "scratch"'
                )
        return expected

    def _by_name(self, returned: Any, outputs: list[str], given: dict[str, Any]) -> dict[str, Any]:
        if returned is None or any(returned is given[name] for name in outputs):
            return {}
        if isinstance(returned, Mapping):
            for name in returned.keys() - outputs:
                advice = suggest(str(name), outputs) or f"the outputs are {', '.join(outputs)}"
                raise _refusal(f"reference() returns {name!r}, which is not an output; {advice}")
            return dict(returned)
        values = returned if isinstance(returned, tuple) else (returned,)
        if len(values) != len(outputs):
            raise _refusal(f"reference() returns {len(values)} values; return one for each of {', '.join(outputs)}")
        return dict(zip(outputs, values, strict=True))

    def _convert(self, array: Array) -> Any:
        if self._library == "cupy":
            import cupy

            return cupy.asarray(array)
        if self._library == "torch":
            import torch

            # NumPy's bfloat16 is not PyTorch's, so the bits travel as integers.
            narrow = array.dtype.name == "bfloat16"
            tensor = torch.from_numpy(array.view(np.int16)).view(torch.bfloat16) if narrow else torch.from_numpy(array)
            return tensor.cuda() if self._on_gpu and torch.cuda.is_available() else tensor
        return array

    def _fit(self, name: str, value: Any, source: str) -> Array:
        if name not in self._plans:
            advice = suggest(str(name), self._plans) or f"the buffers are {', '.join(self._plans)}"
            raise _refusal(f"{source} returns {name!r}, which is not a buffer; {advice}")
        plan, array = self._plans[name], _to_numpy(value)
        dtype = by_name(plan.dtype)
        sides = [size for size in array.shape if size != 1]
        if array.size != plan.size or (
            len(sides) > 1 and len(plan.shape) > 1 and sides != [n for n in plan.shape if n != 1]
        ):
            raise _refusal(f"{source} gives {name} the shape {array.shape}, not {plan.shape}; make the two agree")
        if array.dtype.kind == "c":
            raise _refusal(f"{source} gives {name} complex values; return their real and imaginary parts as floats")
        with np.errstate(all="ignore"):
            fitted = np.ascontiguousarray(array, dtype)
        if not is_float(dtype) and array.dtype != dtype and not np.array_equal(fitted.reshape(-1), array.reshape(-1)):
            raise _refusal(f"{source} gives {name} values that {plan.dtype} cannot hold; convert them with astype()")
        return fitted.reshape(-1)

    @contextmanager
    def _running(self) -> Iterator[None]:
        """Lets the file import its neighbours, without another kernel's or commit's of the same name getting in."""
        folder = str(self._path.parent)
        before = set(sys.modules)
        sys.path.insert(0, folder)
        sys.modules.update(self._siblings)
        try:
            with self._heartbeat.running("reference"):
                yield
        except (FaultError, MemoryError):
            raise
        except ModuleNotFoundError as error:
            text = f"the reference needs the module {error.name!r}; install it where perfgate runs"
            raise fault("perfgate", "unmeasured", "no-module", text) from None
        except (Exception, SystemExit) as error:
            frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(self._path)]
            place = f"line {frames[-1].lineno}: " if frames else ""
            raise _refusal(f"{place}{type(error).__name__}: {error}; correct the reference") from None
        finally:
            sys.path.remove(folder)
            for name in set(sys.modules) - before:
                if name in self._siblings or str(getattr(sys.modules[name], "__file__", "")).startswith(f"{folder}/"):
                    self._siblings[name] = sys.modules.pop(name)


@functools.cache
def _compiled(path: Path) -> tuple[types.CodeType, str | None]:
    """The file's code, and the array library that it imports."""
    text = decode(path.read_bytes())
    return compile(text, str(path), "exec"), array_library(text)


def _refusal(text: str) -> FaultError:
    return fault("reference", "broken", "reference", " ".join(text.split()))


def _call(function: Callable[..., Any], named: Mapping[str, Any], *positional: Any) -> Any:
    parameters = inspect.signature(function).parameters
    if not any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        named = {name: value for name, value in named.items() if name in parameters}
    return function(*positional, **named)


def _to_numpy(value: Any) -> Array:
    library = type(value).__module__.partition(".")[0]
    if library == "torch":
        value = value.detach().cpu()
        if str(value.dtype) == "torch.bfloat16":
            return np.asarray(value.view(sys.modules["torch"].int16).numpy()).view(by_name("bfloat16"))
    return np.asarray(value.get() if library == "cupy" else value)


def _poison(plan: BufferPlan) -> Array:
    dtype = by_name(plan.dtype)
    return np.full(plan.nbytes, poison_byte(dtype), np.uint8).view(dtype)


def _untouched(array: Array) -> bool:
    # A few narrow integers can equal the poison by chance.
    return bool((array.nbytes >= 4 or is_float(array.dtype)) and poisoned(array[:1])[0] and poisoned(array).all())
