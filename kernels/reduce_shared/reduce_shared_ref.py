import numpy as np


def inputs(rng, *, N, zeros=False, **_):
    return {"x": np.zeros(N)} if zeros else None


def reference(*, x, **_):
    return x.sum(dtype=np.float64)
