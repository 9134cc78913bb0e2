import cupy

_silu = cupy.ElementwiseKernel("float32 x", "float32 y", "y = x / (1 + expf(-x))", "silu")


def solve(x, y):
    _silu(x, y)
