import torch
from torch.utils.cpp_extension import load

load("silu", ["binding.cpp", "launch.cu"], is_python_module=False)


def solve(x):
    y = torch.empty_like(x)
    torch.ops.example.silu(x, y)
    return y
