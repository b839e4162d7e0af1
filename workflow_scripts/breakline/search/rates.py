"""Failure rates with their intervals."""

import math
from statistics import NormalDist

from breakline.search.model import Rate

Z_95 = NormalDist().inv_cdf(0.975)


def rate(low: int, high: int, failures: int, runs: int) -> Rate:
    """The rate at low..high with Wilson's interval, which needs no scipy on a compute node."""
    centre = (failures + Z_95**2 / 2) / (runs + Z_95**2)
    half = Z_95 * math.sqrt(failures * (runs - failures) / runs + Z_95**2 / 4) / (runs + Z_95**2)
    interval = (0.0 if failures == 0 else centre - half, 1.0 if failures == runs else centre + half)
    return Rate(low, high, failures, runs, interval)
