"""From a sketch to the contents of a kernel.toml. Shapes cannot be read from a signature, so they are guessed."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import tomli_w

from perfgate.results import Values
from perfgate.spec.sketches import Sketch

BLOCK = 256
_NO_SIZE = re.compile(r".*(radius|stride|iter|step|reps|repeat|value|seed|pad|axis|mode|shift|offset|flag).*", re.I)
_CASES = {"small": 14, "medium": 18, "large": 22}
"""Powers of two, of the elements in a buffer. A GPU gets four times as many."""


@dataclass
class Draft:
    document: dict[str, Any]
    guesses: dict[str, str] = field(default_factory=dict)
    """By key, such as `buffers.x`: what was guessed there."""

    def text(self) -> str:
        """With each guess marked."""
        lines = []
        tables = {key: value for key, value in self.document.items() if isinstance(value, dict)}
        top = {key: value for key, value in self.document.items() if key not in tables}
        for table, items in {"": top, **tables}.items():
            lines += ["", *_ABOUT[table], f"[{table}]"] if table else []
            for key, value in items.items():
                mark = "  # guess" if f"{table}.{key}".lstrip(".") in self.guesses else ""
                lines.append(f"{_pair(key, value)}{mark}")
        return "\n".join(lines) + "\n"


_ABOUT = {
    "launch": [],
    "buffers": [
        '# A shape, such as "M, K", or a table with shape, dtype, role (in, out, inout, scratch) and init',
        "# (uniform(a, b), normal(mean, sd), integers(a, b), zeros, full(x)).",
    ],
    "cases": ["# Each is checked and timed. Sizes that should only be checked go under [checks]."],
}


def for_gate(sketch: Sketch) -> Draft:
    """Three cases, and the shapes that such a signature most often has."""
    sizes = [name for name in sketch.integers if not _NO_SIZE.fullmatch(name) and not name.startswith("ld")]
    sizes = sizes or _free_sizes(sketch)
    draft = _draft(sketch, _likely_shapes(sketch, sizes), sizes)
    draft.document["cases"] = {}
    for name, power in _CASES.items():
        is_product = _is_product(sketch, sizes)
        power += 2 if sketch.on_gpu else -4 * is_product
        side = 2 ** (power // (2 if is_product else len(sizes)))
        values: Values = {each: side if each.startswith("ld") else 1 for each in sketch.integers}
        draft.document["cases"][name] = values | dict.fromkeys(sizes, side) | sketch.others
        draft.guesses[f"cases.{name}"] = ""
    return draft


def for_bench(sketch: Sketch, given: Values, elements: int = 0) -> Draft:
    """One case. Compiled code gets kernel-benchmarker's flat buffers, which its reference files rely on."""
    sizes = [name for name in sketch.integers if type(given.get(name, 0)) is int]
    if sketch.arrays or not sizes:
        free = [name for name, value in given.items() if type(value) is int and name not in (*sizes, *sketch.others)]
        sizes = [name for name in sizes + free if not _NO_SIZE.fullmatch(name)] or _free_sizes(sketch)
    real = [name for name in sizes if not _NO_SIZE.fullmatch(name)]
    usual = 1_000_000 if len(real) == 1 else 32 if len(real) > 3 else 4096 if sketch.on_gpu else 512
    defaults = dict.fromkeys(sketch.integers, 1) | dict.fromkeys(real, usual) | sketch.others
    values = defaults | given
    largest = sorted(sorted(sizes, key=lambda name: -values[name])[:2], key=sizes.index)
    flat = dict.fromkeys(sketch.buffers, str(elements) if elements else " * ".join(largest))
    draft = _draft(sketch, _likely_shapes(sketch, sizes) if sketch.arrays and not elements else flat, sizes)
    draft.document["cases"] = {"given": values}
    draft.guesses |= {f"cases.{name}": f"{name} = {value}" for name, value in defaults.items() if name not in given}
    return draft


def _free_sizes(sketch: Sketch) -> list[str]:
    return ["M", "N"] if sketch.has_matrices else ["N"]


def _is_product(sketch: Sketch, sizes: list[str]) -> bool:
    return sorted(name.upper() for name in sizes) == ["K", "M", "N"] and len(sketch.buffers) == 3


def _likely_shapes(sketch: Sketch, sizes: list[str]) -> dict[str, str]:
    if _is_product(sketch, sizes):
        k, m, n = sorted(sizes, key=str.upper)
        return dict(zip(sketch.buffers, (f"{m}, {k}", f"{k}, {n}", f"{m}, {n}"), strict=True))
    return dict.fromkeys(sketch.buffers, ", ".join(sizes))


def _draft(sketch: Sketch, shapes: dict[str, str], sizes: list[str]) -> Draft:
    draft = Draft({"entry": sketch.entry})
    if sketch.arrays:
        draft.document["arrays"] = sketch.arrays
    if sketch.takes_host_pointers:
        draft.document["memory"], draft.guesses["memory"] = "host", "it takes host pointers"
    if sketch.is_global:
        draft.document["launch"] = {"grid": f"cdiv({sizes[0]}, {BLOCK})", "block": BLOCK}
        draft.guesses |= {"launch.grid": f"a thread for each of {sizes[0]}", "launch.block": f"blocks of {BLOCK}"}
    draft.document["buffers"] = {}
    for name, keys in sketch.buffers.items():
        table = {"shape": shapes[name], **keys}
        draft.document["buffers"][name] = table if keys else table["shape"]
        draft.guesses[f"buffers.{name}"] = f"{name}[{table['shape']}]{''.join(_remarks(keys))}"
    return draft


def _remarks(keys: dict[str, str]) -> Iterator[str]:
    yield from (f" {value}" for key, value in keys.items() if key != "shape")


def _pair(key: str, value: Any) -> str:
    """On one line, which tomli-w does not offer for a table."""
    if not isinstance(value, dict):
        return " ".join(line.strip() for line in tomli_w.dumps({key: value}).strip().split("\n"))
    return f"{_pair(key, 0).removesuffix('0')}{{ {', '.join(_pair(*item) for item in value.items())} }}"
