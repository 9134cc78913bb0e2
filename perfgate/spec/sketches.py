"""A first reading of a source file: its entries, and what their parameters seem to be for."""

import ast
import re
from dataclasses import dataclass, field

from perfgate.spec import declarations, python_source
from perfgate.spec.declarations import Declaration
from perfgate.spec.documents import decode
from perfgate.spec.model import Arrays

USUAL_ENTRIES = ("solve", "solution", "run_kernel")
_INPUT = re.compile(r"([dh]_)?(in(put)?s?|src|source|x|a|b|w|weights?)(_.*|\d*)", re.I)
_OUTPUT = re.compile(r"([dh]_)?(out(put)?s?|dst|dest|result|y|z|c|o)(_.*|\d*)", re.I)
_SIZE = re.compile(r"[mnk]|size|rows|cols|width|height|length|(n|num)_.*|.*_(size|len|dim)", re.I)
_FRACTION = re.compile(r"alpha|eps(ilon)?|scale|lr|temperature", re.I)
_ELEMENT_TYPES = {
    r"\b(void|float[234])\b": "float32",
    r"\bdouble[234]\b": "float64",
    r"\bint[234]\b": "int32",
    r"\b(__)?half2\b": "float16",
}


@dataclass
class Sketch:
    entry: str
    on_gpu: bool = False
    is_global: bool = False
    takes_host_pointers: bool = False
    arrays: Arrays | None = None
    """Set for a Python entry."""
    has_matrices: bool = False
    is_narrow: bool = False
    """It works in half precision."""
    buffers: dict[str, dict[str, str]] = field(default_factory=dict)
    """Each one's keys for kernel.toml, as far as they are known."""
    integers: list[str] = field(default_factory=list)
    others: dict[str, bool | int | float] = field(default_factory=dict)
    """The scalars that are no sizes, each with a value to try."""


def find(name: str, source: bytes, entry: str | None = None, given: frozenset[str] = frozenset()) -> list[Sketch]:
    """The likely entries of a file. `given` are names that are known to be scalars."""
    if name.endswith(".py"):
        return _python_entries(source, entry, given)
    cuda, defined = name.endswith(".cu"), declarations.definitions(source)
    wanted = (declarations.named(defined, each)[:1] for each in ([entry] if entry else USUAL_ENTRIES))
    chosen = next(filter(None, wanted), []) or ([] if entry else _likely(defined, cuda))
    return [_compiled(each, entry or each.name, decode(source), cuda) for each in chosen]


def _likely(defined: list[Declaration], cuda: bool) -> list[Declaration]:
    """The outermost functions that take pointers: launchers if there are any, else __global__ kernels."""
    takers = {each.name: each for each in defined if any("*" in written for _, written in each.parameters)}
    usable = [each for each in takers.values() if each.name != "main" and not (each.is_static or each.is_template)]
    hosts = [each for each in usable if not each.is_global]
    if cuda:
        launchers = [each.name.rpartition("::")[2] for each in defined if re.search(r"<<<|\bcublas|Launch", each.body)]
        hosts = [
            each for each in hosts if any(each.name.endswith(name) or _calls(each.body, name) for name in launchers)
        ]
    outermost = [each for each in hosts if not any(_calls(other.body, each.name) for other in hosts if other != each)]
    return outermost or [each for each in usable if each.is_global]


def _calls(body: str, name: str) -> bool:
    return bool(re.search(rf"\b{re.escape(name.rpartition('::')[2])}\s*[(<]", body))


def _compiled(declaration: Declaration, entry: str, text: str, cuda: bool) -> Sketch:
    sketch = Sketch(entry, cuda, declaration.is_global)
    text = re.sub(r"//.*|(?s:/\*.*?\*/)", "", text)
    pointers = {name: written for name, written in declaration.parameters if "*" in written}
    mutable = [name for name, written in pointers.items() if "const" not in written.partition("*")[0].split()]
    for name, written in declaration.parameters:
        sketch.is_narrow |= bool(re.search(r"half|float16", written, re.I))
        if name in pointers:
            keys = _role(name, text, name == mutable[-1], len(mutable), len(pointers)) if name in mutable else {}
            dtype = next((to for form, to in _ELEMENT_TYPES.items() if re.search(form, written)), None)
            sketch.buffers[name] = keys | ({"dtype": dtype} if dtype else {})
            copied = rf"cudaMemcpy\w*\s*\([^;]*\b{name}\s*,[^;]*HostToDevice"
            sketch.takes_host_pointers |= cuda and name not in mutable and bool(re.search(copied, declaration.body))
        elif re.search(r"float|double|half|real|scalar", written, re.I):
            sketch.others[name] = _fraction(name)
        elif "bool" in written.lower():
            sketch.others[name] = False
        elif "stream" not in written.lower():
            sketch.integers.append(name)
    return sketch


def _role(name: str, text: str, is_last: bool, mutable: int, pointers: int) -> dict[str, str]:
    """A launcher's kernels mostly use its names. When in doubt a buffer is `inout`, which suits any use of it."""
    element = rf"(?:\b{name}\s*\[(?:[^\[\]]|\[[^\[\]]*\])*\]|(?<=[;{{}})=])\s*\*\s*{name}\b)\s*"
    uses, stores = (len(re.findall(element + ending, text)) for ending in ("", "=(?!=)"))
    if pointers == 1:
        return {"role": "inout"}
    if not re.search(rf"{element}[-+*/]?=(?!=)", text) and not is_last and _INPUT.fullmatch(name):
        return {"role": "in"}
    adds = re.search(rf"{element}\+[=+]|atomic\w+\s*\(\W*{name}\b", text) or (is_last and "atomicAdd" in text)
    if adds:
        return {"init": "zeros"}
    unseen = not uses and not is_last and mutable == pointers and not _OUTPUT.fullmatch(name)
    return {"role": "inout"} if uses > stores or unseen else {}


def _fraction(name: str) -> float:
    return 1e-5 if name.lower().startswith("eps") else 0.5


def _python_entries(source: bytes, entry: str | None, given: frozenset[str]) -> list[Sketch]:
    try:
        defined = {each.name: each for each in python_source.functions(python_source.parse(source))}
    except SyntaxError:
        return []
    usable = {
        name: ast.unparse(each)
        for name, each in defined.items()
        if python_source.parameters(each)
        and not re.match(r"_|main$|setup$|test|bench|ref", name)
        and not any(re.search(r"triton\.|cuda\.jit|rawkernel", ast.unparse(mark)) for mark in each.decorator_list)
    }
    outermost = [
        name for name in usable if not any(_calls(text, name) for other, text in usable.items() if other != name)
    ]
    named = [name for name in ([entry] if entry else USUAL_ENTRIES) if name in defined][:1]
    arrays = python_source.array_library(source) or "numpy"
    return [_python(defined[name], arrays, given) for name in named or ([] if entry else outermost)]


def _python(function: ast.FunctionDef, arrays: Arrays, given: frozenset[str]) -> Sketch:
    text, kinds = ast.unparse(function), python_source.annotations(function)
    sketch = Sketch(function.name, arrays != "numpy", arrays=arrays)
    sketch.has_matrices = bool(re.search(r" @ |\b(axis|dim)=|\.T\b|shape\[-?[12]\]|\w, \w+\)? = \w+\.shape", text))
    parameters = python_source.parameters(function)
    for name in (name for name, has_default in parameters.items() if name in given or not has_default):
        kind = kinds.get(name)
        if kind == "bool":
            sketch.others[name] = False
        elif kind == "float" or (kind is None and _FRACTION.fullmatch(name)):
            sketch.others[name] = _fraction(name)
        elif kind == "int" or name in given or (kind is None and _SIZE.fullmatch(name) and "q" not in parameters):
            sketch.integers.append(name)
        else:
            sketch.buffers[name] = {}
    values = [node.value for node in ast.walk(function) if isinstance(node, ast.Return) and node.value]
    last = max(values, key=lambda node: node.lineno, default=None)
    results = [ast.unparse(each) for each in (last.elts if isinstance(last, ast.Tuple) else [last] if last else [])]
    written = [
        name for name in sketch.buffers if re.search(rf"\b{name}(\[.*\] [-+*/]?=| [-+*/]=|\.\w+_\()|out={name}\b", text)
    ]
    written += [name for name in results if name in sketch.buffers and not re.search(rf"^\s*{name} = ", text, re.M)]
    if not written and not results:
        written = [name for name in sketch.buffers if _OUTPUT.fullmatch(name)][-1:] or list(sketch.buffers)[-1:]
    for name in written:
        updated = len(sketch.buffers) == 1 or re.search(rf"\b{name}(\[.*\])? [-+*/]=", text)
        sketch.buffers[name] = {"role": "inout" if updated else "out"}
    for index, name in enumerate(() if written else results):
        is_free = name.isidentifier() and name not in parameters
        sketch.buffers[name if is_free else f"result{index or ''}"] = {}
    return sketch
