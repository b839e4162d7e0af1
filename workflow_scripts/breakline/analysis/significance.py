"""How likely a difference between two sets of runs is by chance, and how many runs would show it."""

import math
from collections.abc import Iterator, Sequence
from statistics import NormalDist, fmean, median, pstdev, stdev
from typing import NamedTuple

_MOST_REPEATS = 2000
_APART, _FEWEST_OTHERS = 2, 4
_LEAST_SCATTER = 0.01  # a few ratios can agree by luck
_LEAST_OF_RUNS = 0.02  # likewise for the scatter of a few runs
_ROBUST_FROM, _MOST_OF_TYPICAL = 8, 3  # runs; and typical deviations, of which a normal scatter is 1.5
_OF_A_MEDIAN = 1.5  # its variance, against that of a mean


def fisher_greater(failed: int, runs: int, other_failed: int, other_runs: int) -> float:
    """Return Fisher's exact one-sided p for the first rate being the greater."""
    failures = failed + other_failed
    ways = sum(
        math.comb(runs, k) * math.comb(other_runs, failures - k)
        for k in range(failed, min(runs, failures) + 1)
    )
    return ways / math.comb(runs + other_runs, failures)


def student_tail(t: float, freedom: int) -> float:
    from scipy import special  # It is slow to import, and most comparisons never get here.

    return float(special.stdtr(freedom, -t))


def chance_by_ranks(before: Sequence[float], after: Sequence[float]) -> float:
    """Return Mann and Whitney's p, one-sided, for the direction in which the median moved."""
    from scipy import stats  # It is slow to import, and most comparisons never get here.

    method = "exact" if len(before) * len(after) <= 2500 else "asymptotic"
    side = "greater" if median(after) > median(before) else "less"
    return float(stats.mannwhitneyu(after, before, alternative=side, method=method).pvalue)


def chance_of_a_drift(logs: Sequence[float]) -> float:
    """Return the chance that ratios without any drift lean so far to the side of their median."""
    if len(logs) < 2:
        return 1.0
    error = max(stdev(logs), _LEAST_SCATTER) / math.sqrt(len(logs))
    return student_tail(math.copysign(1, median(logs)) * fmean(logs) / error, len(logs) - 1)


def runs_to_tell_rates(was: float, now: float, level: float) -> int:
    (low, high), runs = sorted((was, now)), 2
    while runs < _MOST_REPEATS and fisher_greater(round(high * runs), runs, round(low * runs), runs) > level:
        runs += 1 + runs // 10
    return runs


def runs_to_tell_numbers(before: Sequence[float], after: Sequence[float], level: float) -> int:
    """Return enough for the ranks to reach the level at all, and for 80% power at the scatter seen."""
    fewest = next(n for n in range(2, 100) if 1 / math.comb(2 * n, n) <= level)
    scatter, shift = math.hypot(pstdev(before), pstdev(after)), median(after) - median(before)
    powerful = 1.05 * ((0.84 - NormalDist().inv_cdf(level)) * scatter / shift) ** 2
    return min(max(fewest, math.ceil(powerful), min(len(before), len(after)) + 1), _MOST_REPEATS)


def windows_apart(logs: Sequence[float]) -> Iterator[tuple[slice, float]]:
    """Yield each run of neighbours that changed far more than the rest, and a bound on its chance.

    Disturbed runs would stand out as far, but seldom lie side by side.
    """
    for sign in (1, -1):
        order = sorted(range(len(logs)), key=lambda at: -sign * logs[at])
        for count in range(1, len(logs) - _FEWEST_OTHERS + 1):
            own, least, others = order[:count], sign * logs[order[count - 1]], sign * logs[order[count]]
            is_apart = least > _APART * max(others, _LEAST_SCATTER) and (count > 1 or others < _LEAST_SCATTER)
            if is_apart and max(own) - min(own) < count:
                exactly_so_many = math.exp(count * math.log(count) - count - math.lgamma(count + 1))
                side_by_side = (len(logs) - count + 1) / math.comb(len(logs), count)
                yield slice(min(own), max(own) + 1), exactly_so_many * side_by_side


class Shift(NamedTuple):
    """A metric's change and the scatter of its runs, as logarithms where all runs have one sign."""

    size: float
    scatter: float
    freedom: int  # of that scatter

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> "Shift":
        if min(*before, *after) > 0 or max(*before, *after) < 0:
            sides = [[math.log(abs(each)) for each in side] for side in (before, after)]
        else:
            unit = max(map(abs, (*before, *after))) or 1
            sides = [[each / unit for each in side] for side in (before, after)]
        squares = [sum((each - fmean(side)) ** 2 for each in side) for side in sides]
        freedom = len(before) + len(after) - 2
        scatter = math.sqrt(sum(squares) / freedom) if freedom else math.inf
        # A few runs that something disturbed must not hide what all the others show.
        if len(after) >= _ROBUST_FROM:
            typical = median(abs(each - median(sides[1])) for each in sides[1])
            scatter = min(scatter, _MOST_OF_TYPICAL * max(typical, pstdev(sides[0])))
        return cls(abs(median(sides[1]) - median(sides[0])), max(scatter, _LEAST_OF_RUNS), freedom)

    def chance(self, before: int, after: int) -> float:
        """Return the chance that the same stack would show such a change, after so many runs."""
        error = self.scatter * math.sqrt(1 / before + _OF_A_MEDIAN / after)
        return student_tail(self.size / error, self.freedom) if self.freedom else 1
