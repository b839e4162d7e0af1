"""A row's measurements along one axis, as the analysis of cliffs takes them."""

import math
from collections.abc import Callable, Iterable, Sequence
from decimal import Decimal, InvalidOperation

from breakline.cliffs.profile import Profile
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

# Below these, a process's time and memory are those of its start.
_RESOLUTION = {"seconds": 0.02, "peak_memory": 4 * 2**20, "peak_gpu_memory": 4 * 2**20}


def resolution(trials: Sequence[Measured], metric: str) -> float:
    """The last digit that the program prints."""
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


def profile_of(
    matrix: Matrix,
    metric: str,
    trials: Sequence[Measured],
    position: Callable[[Measured], int],
    place: Callable[[int], float],
) -> Profile:
    runs: dict[int, list[float]] = {}
    for each in (measured := measured_in(trials, metric)):
        runs.setdefault(position(each), []).append(each.number(metric) or 0)
    is_rate = metric in matrix.study.metrics and matrix.study.metrics[metric].better == "higher"
    return Profile(
        {at: place(at) for at in runs},
        runs,
        resolution(measured, metric) if measured else 0,
        higher_is_better=is_rate,
    )


def profile_along(
    matrix: Matrix, metric: str, trials: Sequence[Measured], axis: str
) -> tuple[Profile, list[int | str]]:
    """Over the positive values that were tried, which come with it in order."""
    kept = [each for each in trials if float(each.values[axis]) > 0]
    values = sorted({float(each.values[axis]): each.values[axis] for each in kept}.items())
    positions = {number: at for at, (number, _) in enumerate(values)}
    profile = profile_of(
        matrix,
        metric,
        kept,
        lambda each: positions[float(each.values[axis])],
        lambda at: math.log(values[at][0]),
    )
    return profile, [value for _, value in values]
