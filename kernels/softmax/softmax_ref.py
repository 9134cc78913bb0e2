import numpy as np


def inputs(rng, *, M, N, start=None, step=0, **_):
    if start is None:
        return None
    return {"x": np.tile(start + step * np.arange(N), (M, 1))}


def reference(*, x, y, **_):
    np.subtract(x, x.max(axis=1, keepdims=True), out=y)
    np.exp(y, out=y)
    y /= y.sum(axis=1, keepdims=True, dtype=np.float64)
