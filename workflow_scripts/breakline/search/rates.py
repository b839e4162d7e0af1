"""Failure rates with their intervals."""

import math
from statistics import NormalDist

from breakline.model.boundaries import Rate

Z_95 = NormalDist().inv_cdf(0.975)


def wilson(failures: int, runs: int) -> tuple[float, float]:
    """Return Wilson's 95% interval of a rate. It needs no SciPy on a compute node."""
    centre = (failures + Z_95**2 / 2) / (runs + Z_95**2)
    half = Z_95 * math.sqrt(failures * (runs - failures) / runs + Z_95**2 / 4) / (runs + Z_95**2)
    return 0.0 if failures == 0 else centre - half, 1.0 if failures == runs else centre + half


def rate(low: int, high: int, failures: int, runs: int) -> Rate:
    return Rate(low, high, failures, runs, wilson(failures, runs))
