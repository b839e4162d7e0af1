"""A row's measurements along one axis, as the analysis of cliffs takes them."""

import math
from collections.abc import Iterable, Sequence
from decimal import Decimal, InvalidOperation

from breakline.analysis.profile import Profile
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

# Below these, a process's time and memory are those of its start.
_RESOLUTION = {"seconds": 0.02, "peak_memory": 4 * 2**20, "peak_gpu_memory": 4 * 2**20}


def resolution(trials: Sequence[Measured], metric: str) -> float:
    """Return the size of the last digit that the program prints."""
    if metric in _RESOLUTION and metric not in trials[0].metrics:
        return _RESOLUTION[metric] if trials[0].end.returned is None else 1e-6
    if trials[0].end.returned and all(each.number(metric) for each in trials):
        return 0  # a function's numbers are exact, but zero has no logarithm
    try:
        return 10.0 ** min(int(Decimal(each.metrics[metric]).as_tuple().exponent) for each in trials)
    except (InvalidOperation, OverflowError):
        return 0


def measured_in(trials: Iterable[Measured], metric: str) -> list[Measured]:
    return [each for each in trials if each.ran_through and each.number(metric) is not None]


def profile_along(
    matrix: Matrix, metric: str, trials: Sequence[Measured], axis: str
) -> tuple[Profile, list[int | str]]:
    """Return a metric's profile over the positive values that were tried, and those values in order."""
    kept = [each for each in trials if float(each.values[axis]) > 0]
    values = sorted({float(each.values[axis]): each.values[axis] for each in kept}.items())
    positions = {number: at for at, (number, _) in enumerate(values)}
    measured, runs = measured_in(kept, metric), dict[int, list[float]]()
    for each in measured:
        runs.setdefault(positions[float(each.values[axis])], []).append(each.number(metric) or 0)
    profile = Profile(
        {at: math.log(values[at][0]) for at in runs},
        runs,
        resolution(measured, metric) if measured else 0,
        higher_is_better=matrix.study.is_rate(metric),
    )
    return profile, [value for _, value in values]
