"""How a metric grows with an axis, and where it will meet its limit."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import optimize

from breakline.analysis.forecast_fits import Fit, plausible_fits

FEWEST_POINTS = 3
HORIZON = 1e6  # a crossing beyond this many times the largest x counts as never


@dataclass(frozen=True)
class Forecast:
    model: str  # constant, linear, quadratic or power
    coefficients: tuple[float, float, float]  # of a + b x + c x^2 or, for a power law, a + b x^c
    limit: float | None
    meets_limit_at: float | None  # None where the model never does
    interval: tuple[float | None, float | None]  # earliest and latest; None where that bound never does
    measured: tuple[float, float]  # the range of x that the chosen fit describes
    fits: tuple[Fit, ...]  # the chosen fit, then each rival that the data cannot exclude
    never_negative: bool = True  # of the measured values


def forecast(xs: Sequence[float], ys: Sequence[float], limit: float | None) -> Forecast | None:
    """Fit the course and extend it to the limit. That takes three positive xs, and a model that fits."""
    x, y = np.asarray(xs, float), np.asarray(ys, float)
    usable = np.isfinite(x) & np.isfinite(y) & (x > 0)
    x, y = x[usable], y[usable]
    if len(np.unique(x)) < FEWEST_POINTS or not (fits := plausible_fits(x, y)):
        return None
    best, start, end = fits[0], fits[0].holds_from, float(x.max())

    def crossing(curve: int) -> float | None:
        if limit is None:
            return None
        return _first_root(lambda at: _envelope(fits, at)[curve] - limit, start, end * HORIZON)

    met, latest, earliest = map(crossing, range(3))
    if earliest is not None and limit is not None and y.max() < limit:
        earliest = max(earliest, min(end, met or end))  # it was measured not to be met
    elif earliest == start:
        earliest = float(x.min())  # it may be met anywhere after a point that the fit left out
    return Forecast(
        best.model, best.coefficients, limit, met, (earliest, latest), (start, end), fits, bool(y.min() >= 0)
    )


def predict(forecast: Forecast, x: float) -> tuple[float, float, float]:
    """Return the value at `x` and its 95% prediction interval, which includes doubt about the model."""
    value, low, high = _envelope(forecast.fits, np.array([x], float))
    floor = 0.0 if value[0] >= 0 and forecast.never_negative else -np.inf
    return float(value[0]), float(max(low[0], floor)), float(high[0])


def _envelope(fits: Sequence[Fit], x: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    values = np.array([fit.value(x) for fit in fits])
    margins = np.array([fit.margin(x) for fit in fits])
    return values[0], (values - margins).min(axis=0), (values + margins).max(axis=0)


def _first_root(excess: Callable[[np.ndarray], np.ndarray], start: float, end: float) -> float | None:
    grid = np.geomspace(start, end, 400)
    reached = np.flatnonzero(excess(grid) >= 0)
    if len(reached) == 0:
        return None
    if reached[0] == 0:
        return start
    return float(
        optimize.brentq(lambda at: excess(np.array([at]))[0], *grid[reached[0] - 1 : reached[0] + 1])
    )
