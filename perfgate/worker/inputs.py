"""Seeded input values."""

import zlib

import numpy as np

from perfgate.numerics.dtypes import Array, by_name
from perfgate.spec.workload import BufferPlan

RANDOM = ("uniform", "normal", "integers")


def generator(seed: int, name: str) -> np.random.Generator:
    """A stream per buffer, so that adding one leaves the others' values alone."""
    return np.random.Generator(np.random.SFC64([seed, zlib.crc32(name.encode())]))


def draw(plan: BufferPlan, rng: np.random.Generator, count: int) -> Array:
    dtype = by_name(plan.dtype)
    if plan.init not in RANDOM:
        return np.full(count, plan.arguments[0] if plan.arguments else 0, dtype)
    first, second = plan.arguments
    if plan.init == "integers":
        exact = plan.dtype if dtype.kind in "iub" else "int64"
        return np.asarray(rng.integers(int(first), int(second), count, np.dtype(exact))).astype(dtype, copy=False)
    precision = np.dtype(np.float64 if plan.dtype == "float64" else np.float32)
    values: Array
    if plan.init == "uniform":
        values = rng.random(count, precision)  # type: ignore[arg-type]
        values *= second - first
    else:
        values = rng.standard_normal(count, precision)  # type: ignore[arg-type]
        values *= second
    values += first
    return values.astype(dtype, copy=False)
