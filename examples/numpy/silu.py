import numpy as np


def solve(x):
    return x / (1 + np.exp(-x))
