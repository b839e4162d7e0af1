"""Judges tonight's number against earlier good nights, by the noise between those nights."""

import math
from collections.abc import Sequence
from itertools import pairwise
from statistics import geometric_mean, median, stdev

from breakline.analysis.significance import student_tail
from breakline.model.verdicts import Change, Verdict
from breakline.verdicts.rows import Goal

_FEWEST_NIGHTS = 3
_NIGHTS_FOR_NOISE, _LEAST_NOISE = 30, 0.02


def _noise(*stretches: Sequence[float]) -> tuple[float, int]:
    """Return the scatter of the logarithms within the stretches, and its degrees of freedom."""
    # Differences from night to night have twice the variance, and a steady drift adds none.
    steps = [math.log(later / earlier) for each in stretches for earlier, later in pairwise(each)]
    return max(stdev(steps) / math.sqrt(2), _LEAST_NOISE), len(steps)


def change_over_nights(
    name: str, nights: Sequence[float], now: float, goal: Goal, level: float
) -> Change | None:
    """The first nights show a drift, and the latest a step back from a gain. All numbers are above 0.

    The answer is None if there are too few nights, unless tonight is like one of them.
    """
    if len(nights) < _FEWEST_NIGHTS:
        is_alike = any(abs(now / each - 1) <= goal.tolerance for each in nights)
        return Change(Verdict.UNCHANGED, f"{name} is as on an earlier night") if is_alike else None
    sign = 1 if goal.lower_is_better else -1
    earlier, suspect = list(nights), [now]
    # Nights that looked worse, but proved nothing alone, count with tonight and are no noise.
    while len(earlier) > _FEWEST_NIGHTS and all(
        sign * (each / _best_level(earlier[:-1], sign)[0] - 1) > goal.tolerance for each in (earlier[-1], now)
    ):
        suspect.insert(0, earlier.pop())
    usual, which = _best_level(earlier, sign)
    relative = now / usual - 1
    reason = f"{name} went from {usual:.4g} on the {which} good nights to {now:.4g} ({relative:+.0%})"
    if abs(relative) <= goal.tolerance:
        return Change(Verdict.UNCHANGED, reason)
    shift = abs(math.log(geometric_mean(suspect) / usual))
    noise, freedom = _noise(earlier[-_NIGHTS_FOR_NOISE:], suspect)
    error = noise * math.sqrt(1 / len(suspect) + 1.5 / _FEWEST_NIGHTS)
    looks = 3 if len(suspect) == 1 else 5  # The better of two levels is taken, and a stretch for being bad.
    p_value = min(looks * student_tail(shift / error, freedom), 1)
    if p_value > level:
        return Change(Verdict.INCONCLUSIVE, f"{reason}, where nights differ by {noise:.0%}", p_value)
    return Change(Verdict.REGRESSED if sign * relative > 0 else Verdict.IMPROVED, reason, p_value)


def _best_level(nights: Sequence[float], sign: int) -> tuple[float, str]:
    levels = [(median(nights[:_FEWEST_NIGHTS]), "first"), (median(nights[-_FEWEST_NIGHTS:]), "latest")]
    return min(levels, key=lambda each: sign * each[0])
