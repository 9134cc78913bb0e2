import numpy as np


def reference(*, a, **_):
    ratio = float(np.float32(0.99))
    return a * ((1 - ratio**1000) / (1 - ratio))
