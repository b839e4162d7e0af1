"""Judges tonight's number against earlier good nights, by the noise between those nights."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import median, stdev

from breakline.analysis.comparisons import Goal
from breakline.model.verdicts import Change, Verdict

FEWEST_NIGHTS = 3
_NIGHTS_FOR_NOISE, _LEAST_NOISE = 30, 0.02


def change_over_nights(name: str, nights: Sequence[float], now: float, goal: Goal, level: float) -> Change:
    """The first nights show a drift, and the latest a step back from a gain. All numbers are above 0."""
    from scipy import stats  # SciPy is slow to import.

    logs = list(map(math.log, nights[-_NIGHTS_FOR_NOISE:]))
    # Differences from night to night have twice the variance, and a steady drift adds none.
    noise = max(stdev(later - earlier for earlier, later in pairwise(logs)) / math.sqrt(2), _LEAST_NOISE)
    levels = {"first": median(nights[:FEWEST_NIGHTS]), "latest": median(nights[-FEWEST_NIGHTS:])}
    sign = 1 if goal.lower_is_better else -1
    which = min(levels, key=lambda each: sign * levels[each])
    usual, relative = levels[which], now / levels[which] - 1
    reason = f"{name} went from {usual:.4g} on the {which} good nights to {now:.4g} ({relative:+.0%})"
    if abs(relative) <= goal.tolerance:
        return Change(Verdict.UNCHANGED, reason)
    error = noise * math.sqrt(1 + 1.5 / FEWEST_NIGHTS)
    p_value = 2 * float(stats.t.sf(abs(math.log(now / usual)) / error, len(logs) - 1))
    if p_value > level:
        return Change(
            Verdict.INCONCLUSIVE, f"{reason}, where nights differ by {noise:.0%}", p_value, metrics=(name,)
        )
    return Change(
        Verdict.REGRESSED if sign * relative > 0 else Verdict.IMPROVED, reason, p_value, metrics=(name,)
    )
