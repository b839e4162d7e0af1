"""Growth models fitted to a few points, with errors relative to the values."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize, stats

# A few points can fall on a curve by luck, so their scatter is pooled with this prior belief.
PRIOR_NOISE = 0.02
PRIOR_POINTS = 2
WORST_NOISE = 0.25  # beyond this, a model does not describe the data
PARAMETER_COST = 3.0  # in units of -2 log likelihood
POWER_COST = 1.0  # whole exponents are likelier: memory is made of arrays and of tables of pairs
LEFT_OUT_COST = 3.5
TAIL = 0.025
EXPONENTS = (-3.0, 4.0)

# The model, and which of its coefficients a, b and c are free.
FORMS = (
    ("constant", (0,)),
    ("linear", (0, 1)),
    ("quadratic", (0, 2)),
    ("power", (1, 2)),
    ("quadratic", (0, 1, 2)),
    ("power", (0, 1, 2)),
)


@dataclass(frozen=True)
class Fit:
    model: str
    coefficients: tuple[float, float, float]  # of a + b x + c x^2 or, for a power law, a + b x^c
    covariance: tuple[tuple[float, ...], ...]
    noise: float  # the standard deviation of a measurement, relative to its value
    degrees_of_freedom: int
    holds_from: float  # the smallest x that was fitted
    odds: float = 1.0  # against the best fit

    def value(self, x: np.ndarray) -> np.ndarray:
        a, b, c = self.coefficients
        return a + b * x**c if self.model == "power" else a + b * x + c * x**2

    def margin(self, x: np.ndarray) -> np.ndarray:
        """Return half the prediction interval: 95% for the best fit, less for a rival by its odds."""
        slopes = _slopes(self.model, self.coefficients, x)
        variance = np.einsum("ij,jk,ik->i", slopes, np.array(self.covariance), slopes).clip(min=0)
        spread = np.sqrt(variance + (self.noise * self.value(x)) ** 2)
        return stats.t.isf(TAIL / self.odds, self.degrees_of_freedom) * spread


def plausible_fits(x: np.ndarray, y: np.ndarray) -> tuple[Fit, ...]:
    """Return the best fit and those nearly as good, or none if even the best is poor."""
    scale = np.maximum(np.abs(y), np.abs(y).max() / 50 or 1.0)
    # One rank or node communicates with nobody, so x = 1 often lies off the curve of the others.
    subsets = [np.ones(len(x), bool), *([x > 1] if x.min() == 1 else [])]
    scored = []
    for used in subsets:
        for model, free in FORMS:
            if len(np.unique(x[used])) < max(len(free), 3 if model == "constant" else 0):
                continue
            fit, squares = _fit(model, free, x[used], y[used], scale[used])
            if model == "quadratic" and fit.coefficients[2] < 0:
                continue  # it would turn round and fall
            misfit = (len(x) + PRIOR_POINTS) * np.log(squares + PRIOR_POINTS * PRIOR_NOISE**2)
            cost = PARAMETER_COST * len(free) + POWER_COST * (model == "power")
            scored.append((misfit + cost + (0 if used.all() else LEFT_OUT_COST), fit))
    scored.sort(key=lambda pair: pair[0])
    best_score, best = scored[0]
    too_steep = best.model == "power" and best.coefficients[2] > EXPONENTS[1] + 0.05  # such as an exponential
    if best.noise > WORST_NOISE or too_steep:
        return ()
    fits = [replace(fit, odds=float(np.exp((best_score - score) / 2))) for score, fit in scored]
    # Any curve can be made flat; a line is enough to say how much growth flat data could hide.
    models = ("constant", "linear") if best.model == "constant" else [model for model, _ in FORMS]
    return tuple(fit for fit in fits if fit.odds > 2 * TAIL and fit.model in models)


def _fit(
    model: str, free: tuple[int, ...], x: np.ndarray, y: np.ndarray, scale: np.ndarray
) -> tuple[Fit, float]:
    """Return the fit and its sum of squared relative residuals."""

    def solve(exponent: float) -> tuple[np.ndarray, float]:
        linear = [index for index in free if model != "power" or index < 2]
        coefficients = np.array([0.0, 0.0, exponent])
        design = _slopes(model, (0.0, 0.0, exponent), x)[:, linear] / scale[:, None]
        coefficients[linear] = _pseudo_inverse(design) @ (y / scale)
        return coefficients, float(np.sum((design @ coefficients[linear] - y / scale) ** 2))

    exponent = 0.0
    if model == "power":
        # An even count keeps zero off the grid, where the power is a second constant.
        start = min(np.linspace(*EXPONENTS, 30), key=lambda power: solve(power)[1])
        bounds = (start - 0.25, start + 0.25)
        exponent = optimize.minimize_scalar(lambda power: solve(power)[1], bounds=bounds, method="bounded").x
    (a, b, c), squares = solve(exponent)
    coefficients = (float(a), float(b), float(c))

    freedom = len(x) - len(free) + PRIOR_POINTS
    noise = float(np.sqrt((squares + PRIOR_POINTS * PRIOR_NOISE**2) / freedom))
    inverse = _pseudo_inverse(_slopes(model, coefficients, x)[:, free] / scale[:, None])
    covariance = np.zeros((3, 3))
    covariance[np.ix_(free, free)] = noise**2 * inverse @ inverse.T
    return Fit(
        model, coefficients, tuple(map(tuple, covariance.tolist())), noise, freedom, float(x.min())
    ), squares


def _slopes(model: str, coefficients: tuple[float, float, float], x: np.ndarray) -> np.ndarray:
    """Return the derivative of the value by each coefficient, a row for each x."""
    _, b, c = coefficients
    columns = (x**c, b * x**c * np.log(x)) if model == "power" else (x, x**2)
    return np.column_stack((np.ones_like(x), *columns))


def _pseudo_inverse(design: np.ndarray) -> np.ndarray:
    """Columns are scaled first: 1 and x^2 may differ by more than a float can hold."""
    norms = np.linalg.norm(design, axis=0)
    norms[norms == 0] = 1
    return np.linalg.pinv(design / norms) / norms[:, None]
