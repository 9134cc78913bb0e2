import math

from numba import cuda


@cuda.jit
def _silu(x, y):
    i = cuda.grid(1)
    if i < x.size:
        y[i] = x[i] / (1 + math.exp(-x[i]))


def solve(x, y, n):
    _silu[(n + 255) // 256, 256](x, y)
