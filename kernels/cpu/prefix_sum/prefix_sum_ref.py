import numpy as np


def reference(*, x, **_):
    return np.cumsum(x, dtype=np.int64)
