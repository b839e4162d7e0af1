"""Tells steady growth from warm-up, a plateau and a sawtooth, and forecasts when it meets its limit."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from breakline.model.findings import Leak

MIN_POINTS = 12
# The least growth over a run that counts; allocators and caches wander by less.
MIN_GROWTH = {"memory": 2 * 2**20, "gpu_memory": 4 * 2**20, "descriptors": 6, "mappings": 24, "threads": 6}
# (share of the run taken as warm-up, least ratio of late to early growth). A shorter stretch
# shows less of a curve's bend, so it must be straighter.
_ATTEMPTS = ((0.25, 0.75), (0.5, 0.9))
_SPEEDING = 1.25  # ratio of late to early growth
_PEAKS = 16
Numbers = NDArray[np.float64]


class _Growth(NamedTuple):
    slope: float
    intercept: float
    error: float  # of the slope
    speeding_up: bool


def _theil_sen(x: Numbers, y: Numbers) -> tuple[float, float]:
    first, second = np.triu_indices(len(x), 1)
    # Distant pairs only: between close ones, growth that comes in stairs has no slope at all.
    distant = x[second] - x[first] >= (x[-1] - x[0]) / 3
    slope = float(np.median((y[second] - y[first])[distant] / (x[second] - x[first])[distant]))
    return slope, float(np.median(y - slope * x))


def _floor_rises(y: Numbers) -> bool:
    """Tell whether the least value rises from quarter to quarter, which in a sawtooth it does not."""
    return bool(np.all(np.diff([block.min() for block in np.array_split(y, 4)]) > 0))


def _steady_growth(x: Numbers, y: Numbers, least: float, straightness: float) -> _Growth | None:
    """Return the growth that stands out from the scatter and lasts to the end, if there is any."""
    slope, intercept = _theil_sen(x, y)
    span = x[-1] - x[0]
    scatter = 1.4826 * float(np.median(np.abs(y - intercept - slope * x)))
    if slope * span < max(least, 8 * scatter):
        return None
    half = len(x) // 2
    early, late = _theil_sen(x[:half], y[:half])[0], _theil_sen(x[half:], y[half:])[0]
    noise = scatter * np.sqrt(12 / len(x)) / span  # the slope's standard error; each half's is 2.8 times it
    if early <= 0 or not straightness <= (late - 4 * noise) / early <= 3:
        return None  # levelling off, or one jump
    tail = max(3, len(x) // 6)
    before, offset = _theil_sen(x[:-tail], y[:-tail])
    jitter = 1.4826 * float(np.median(np.abs(y[:-tail] - offset - before * x[:-tail])))
    shortfall = float(np.median((offset + before * x - y)[-max(2, tail // 2) :]))
    if shortfall > max(2 * jitter, 0.3 * before * (x[-1] - x[-tail - 1])):
        return None  # flat or falling at the very end
    # Neighbouring samples are not independent, so the halves' disagreement widens the interval.
    error = 2 * noise + abs(late - early) / 2
    return _Growth(
        slope, intercept, float(min(error, 0.9 * slope)), bool(late - 8 * noise > _SPEEDING * early)
    )


def _beneath_churn(x: Numbers, y: Numbers, least: float, straightness: float) -> _Growth | None:
    """Temporary buffers scatter the samples, but under a leak their peaks and their troughs both rise."""
    if len(x) < 3 * _PEAKS:
        return None
    blocks = np.array_split(np.arange(len(x)), _PEAKS)
    peaks, troughs = ([block[pick(y[block])] for block in blocks] for pick in (np.argmax, np.argmin))
    if not _steady_growth(x[troughs], y[troughs], least, straightness):
        return None
    return _steady_growth(x[peaks], y[peaks], least, straightness)  # these will meet the limit


def _ends_an_earlier_tooth(x: Numbers, y: Numbers, start: int, growth: float) -> bool:
    """Tell whether the warm-up fell from a level that the later growth has not clearly passed.

    The first tenth is left out: a spike there belongs to the program's start.
    """
    early = y[int(np.searchsorted(x, x[0] + (x[-1] - x[0]) / 10)) : start + (len(x) - start) // 3]
    fall = np.max(np.maximum.accumulate(early) - early)
    return bool(fall > growth / 2 and y[-1] < early.max() + growth / 4)


def fit_leak(
    resource: str, per: str, xs: Sequence[float], ys: Sequence[float], limit: float | None = None
) -> Leak | None:
    # The first sample at each step: later ones at the last step show the program's shutdown.
    x, first = np.unique(np.asarray(xs, dtype=float), return_index=True)
    y = np.asarray(ys, dtype=float)[first]
    x, y = x[:-1], y[:-1]
    if len(x) < MIN_POINTS:
        return None
    least = MIN_GROWTH.get(resource, 1e-12)
    for warm_up, straightness in _ATTEMPTS:
        start = int(np.searchsorted(x, x[0] + warm_up * (x[-1] - x[0])))
        if len(x) - start < 8 or not _floor_rises(y[start:]):
            continue
        late = x[start:], y[start:]
        growth = _steady_growth(*late, least, straightness) or _beneath_churn(*late, least, straightness)
        if growth and not _ends_an_earlier_tooth(x, y, start, growth.slope * (x[-1] - x[start])):
            return _leak(resource, per, growth, (float(x[start]), float(x[-1])), limit)
    return None


def _leak(resource: str, per: str, growth: _Growth, span: tuple[float, float], limit: float | None) -> Leak:
    slope, intercept, error, speeding_up = growth
    last = span[1]
    forecast = interval = None
    if limit:
        room = limit - (intercept + slope * last)
        forecast = last + room / slope
        early, late = sorted((last + room / (slope + error), last + room / (slope - error)))
        interval = (min(last, early) if speeding_up else early, late)
    rates = (slope - error, slope + error)
    return Leak(resource, per, slope, rates, intercept, *span, limit, forecast, interval, speeding_up)


def _points(series: Mapping[str, Sequence[float | None]], name: str) -> tuple[str, list[float], list[float]]:
    steps = [step for step in series.get("step", ()) if step is not None]
    # A counter that starts again, as with each epoch, is no measure of the whole run.
    counts = len(set(steps)) > MIN_POINTS and steps == sorted(steps)
    per, clock = ("step", "step") if counts else ("second", "seconds")
    pairs = [(x, y) for x, y in zip(series[clock], series[name], strict=True) if x is not None and y]
    return per, [x for x, _ in pairs], [y for _, y in pairs]


def can_judge(series: Mapping[str, Sequence[float | None]]) -> bool:
    return "memory" in series and len(set(_points(series, "memory")[1])) > MIN_POINTS


def still_rising(series: Mapping[str, Sequence[float | None]]) -> list[str]:
    """Return the resources that end clearly above their first two thirds, also by a few large stairs."""
    rising = []
    for name in (name for name in MIN_GROWTH if name in series):
        _, xs, ys = _points(series, name)
        if len(set(xs)) > MIN_POINTS:
            x, y = np.array(xs), np.array(ys)
            share = (x - x[0]) / (x[-1] - x[0])
            earlier, end = y[share <= 2 / 3].max(), np.median(y[share >= 0.9])
            if end - earlier > max(2 * MIN_GROWTH[name], earlier / 20):
                rising.append(name)
    return rising


def find_leaks(
    series: Mapping[str, Sequence[float | None]], limits: Mapping[str, float | None]
) -> list[Leak]:
    """Return the leaks in a trial's samples, in the order in which they meet their limits."""
    watched = [name for name in series if name in MIN_GROWTH or name.startswith("metric:")]
    fits = (
        fit_leak(name.removeprefix("metric:"), *_points(series, name), limits.get(name)) for name in watched
    )
    return sorted(filter(None, fits), key=lambda leak: leak.forecast or float("inf"))
