import numpy as np


def inputs(rng, *, N, fill=None, **_):
    return None if fill is None else {"bytes": np.full(N, fill)}


def reference(*, bytes, counts, **_):
    return counts + np.bincount(bytes, minlength=256)
