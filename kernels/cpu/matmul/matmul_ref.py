import numpy as np


def reference(*, A, B, **_):
    return A.astype(np.float64) @ B.astype(np.float64)
