"""Ranks ignore a call that is slow one time in ten, so the share of slow calls gets a test of its own."""

import math
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from scipy.stats import hypergeom

from perfgate.stats.ranks import Samples

SLOW = 1.5
"""A slow call takes this many times the larger median."""


class Excess(NamedTuple):
    """How many more slow calls the second sample has than the first, and what they add to its mean."""

    share: float
    p: float
    change: float
    interval: tuple[float, float]


def excess(first: Samples, second: Samples, alpha: float) -> Excess | None:
    cutoff = SLOW * max(np.median(first), np.median(second))
    slow_first, slow_second = int((first > cutoff).sum()), int((second > cutoff).sum())
    share = slow_second / second.size - slow_first / first.size
    if share <= 0:
        return None
    # Fisher's exact test, one-sided.
    p = float(hypergeom.sf(slow_second - 1, first.size + second.size, slow_first + slow_second, second.size))
    # One stall of the machine must not outweigh every other call.
    both = np.concatenate([first, second])
    ceiling = np.median(both[both > cutoff])
    first, second = np.minimum(first, ceiling), np.minimum(second, ceiling)
    ratio = math.log(second.mean() / first.mean())
    error = math.sqrt(sum(times.var() / times.size / times.mean() ** 2 for times in (first, second)))
    margin = -NormalDist().inv_cdf(alpha / 2) * error
    return Excess(share, p, ratio, (ratio - margin, ratio + margin))
