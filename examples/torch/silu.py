import torch


def solve(x):
    return x * torch.sigmoid(x)
