"""The rate of failures that strike at random during a run."""

from collections.abc import Sequence

import numpy as np
from scipy import optimize, special, stats

from breakline.model.findings import FAILURES_TO_AFFIRM, Hazard, HazardCourse

FAILURES_TO_REFUTE = 3
SIGNIFICANCE = 0.02
SHAPES = (0.05, 200.0)


def hazard(runs: Sequence[tuple[float, bool]]) -> Hazard | None:
    """Estimate the rate of failure per step from each run's steps, and whether it failed."""
    usable = [(steps, failed) for steps, failed in runs if np.isfinite(steps) and steps >= 0]
    exposure = float(sum(steps for steps, _ in usable))
    if exposure == 0:
        return None
    failures = sum(bool(failed) for _, failed in usable)
    low = float(stats.gamma.ppf(0.025, failures)) if failures else 0.0
    high = float(stats.gamma.ppf(0.975, failures + 1))
    course = _course(np.array([run[0] for run in usable]), np.array([run[1] for run in usable], bool))
    first = min((steps for steps, failed in usable if failed), default=None)
    interval = (low / exposure, high / exposure)
    return Hazard(failures / exposure, interval, failures, len(usable), exposure, course, first)


def _course(steps: np.ndarray, failed: np.ndarray) -> HazardCourse:
    """Compare a constant rate with one that rises or falls over the run (Weibull's law)."""
    failures = int(failed.sum())
    if failures > 1 and np.ptp(steps[failed]) == 0:
        return "one_step"
    if failures >= FAILURES_TO_REFUTE:
        logs = np.log(np.where(steps > 0, steps, steps[steps > 0].min() / 2))

        def misfit(log_shape: float) -> float:
            shape = np.exp(log_shape)
            return failures * (special.logsumexp(shape * logs) - log_shape) - shape * logs[failed].sum()

        best = optimize.minimize_scalar(misfit, bounds=np.log(SHAPES), method="bounded")
        # The divisor offsets the test's eagerness on few failures.
        if stats.chi2.sf(2 * (misfit(0) - best.fun) / (1 + 1.5 / failures), df=1) < SIGNIFICANCE:
            return "rising" if best.x > 0 else "falling"
    return "unknown" if failures < FAILURES_TO_AFFIRM else "steady"
