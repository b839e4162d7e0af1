"""Statistical tests of a change between two campaigns. docs/regressions.md gives the reasoning."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median, pstdev, stdev
from typing import NamedTuple

from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict

FALSE_ALARMS = 0.05  # This is for a whole campaign. Its studies share it, and so do their tests.
# Where a trial meets a memory or time limit differs by this share from run to run.
JITTER: dict[Outcome | None, float] = {Outcome.OOM: 0.05, Outcome.TIMEOUT: 0.2, Outcome.SLOW: 0.2}
NOTABLE_RATE_CHANGE = 0.2
MOST_REPEATS = 2000
_ACROSS_ZERO = math.log(1000)  # what a change of sign counts as
_APART, _FEWEST_OTHERS = 2, 4
_LEAST_SCATTER = 0.01  # a few ratios can agree by luck
FEWEST_RUNS = 3  # that show the scatter of a metric
_LEAST_TO_SETTLE, _MOST_TO_SETTLE = 4, 16  # runs of a point that looks worse
_LOOKS = 3  # what judging it after each of those runs is worth in separate tests
_LEAST_OF_RUNS = 0.02  # likewise for the scatter of a few runs
_ROBUST_FROM, _MOST_OF_TYPICAL = 8, 3  # runs; and typical deviations, of which a normal scatter is 1.5
_OF_A_MEDIAN = 1.5  # its variance, against that of a mean
_HOPELESS = 2  # scatters


def gravest(changes: Sequence[Change]) -> Change:
    """One verdict for a row, with the reasons of all that changed."""
    first, *others = sorted(changes, key=lambda change: list(Verdict).index(change.verdict))
    told = [first, *(change for change in others if change.verdict != Verdict.UNCHANGED)]
    metrics = tuple(name for change in told for name in change.metrics)
    reason = "; ".join(change.reason for change in told)
    return replace(first, reason=reason, metrics=metrics, is_loss=any(each.is_loss for each in changes))


def fisher_greater(failed: int, runs: int, other_failed: int, other_runs: int) -> float:
    """Fisher's exact p, one-sided, for the first rate being the greater."""
    failures = failed + other_failed
    ways = sum(
        math.comb(runs, k) * math.comb(other_runs, failures - k)
        for k in range(failed, min(runs, failures) + 1)
    )
    return ways / math.comb(runs + other_runs, failures)


def rate_change(before: tuple[int, int], after: tuple[int, int], level: float) -> Change:
    """Each side is (failures, runs)."""
    was, now = before[0] / before[1], after[0] / after[1]
    reason = f"failed {before[0]} of {before[1]} runs before, {after[0]} of {after[1]} now"
    p_value = fisher_greater(*after, *before) if now > was else fisher_greater(*before, *after)
    if p_value <= level:
        return Change(
            Verdict.REGRESSED if now > was else Verdict.IMPROVED if now else Verdict.FIXED, reason, p_value
        )
    if abs(now - was) < NOTABLE_RATE_CHANGE and bool(was) == bool(now):
        return Change(Verdict.UNCHANGED, reason, p_value)
    low, high = sorted((was, now))
    repeats = 2
    while (
        repeats < MOST_REPEATS
        and fisher_greater(round(high * repeats), repeats, round(low * repeats), repeats) > level
    ):
        repeats += 1 + repeats // 10
    return Change(Verdict.INCONCLUSIVE, reason, p_value, repeats)


def _windows(logs: Sequence[float]) -> Iterator[tuple[slice, float]]:
    """Neighbours that changed far more than any other value did, with a bound on the chance of that.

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


def paired_change(
    name: str, pairs: Mapping[str, tuple[float, float]], lower_is_better: bool, tolerance: float, level: float
) -> Change:
    """`pairs` has a metric before and after, at each value in order. It may have changed at only some."""

    def log_ratio(was: float, now: float) -> float:
        if was * now > 0:
            return math.copysign(math.log(now / was), now - was)
        return math.copysign(_ACROSS_ZERO, now - was) if now != was else 0

    def is_beyond(log: float) -> bool:
        return abs(math.expm1(log)) > tolerance

    def finding(part: Sequence[str], p_value: float, *, is_sure: bool) -> Change:
        middle = median(ratios[value] for value in part)
        moved = [
            at for at, value in enumerate(part) if is_beyond(ratios[value]) and ratios[value] * middle > 0
        ]
        part = part[moved[0] : moved[-1] + 1]
        where = (
            f"at the {len(part)} values that both ran from {part[0]} to {part[-1]}"
            if part[1:]
            else f"at {part[0]}"
        )
        was, now = pairs[min(part, key=lambda value: abs(ratios[value] - middle))]
        relative = math.expm1(median(ratios[value] for value in part))
        reason = f"{name} changed by {relative:+.0%} {where}, such as from {was:.4g} to {now:.4g}"
        verdict = Verdict.REGRESSED if (middle > 0) == lower_is_better else Verdict.IMPROVED
        return Change(verdict if is_sure else Verdict.INCONCLUSIVE, reason, p_value)

    ratios, values, changes = {value: log_ratio(*pair) for value, pair in pairs.items()}, list(pairs), []
    sizes = [size for size in (24, 12, 6, 3) if size < len(values)]
    parts = [values, *(part for size in sizes for part in (values[-size:], values[:size]))]
    for part in parts:
        logs = [ratios[value] for value in part]
        if not is_beyond(middle := median(logs)):
            continue
        p_value = 1.0
        if part[1:]:
            from scipy import stats  # slow to import, and most comparisons never get here

            error = max(stdev(logs), _LEAST_SCATTER) / math.sqrt(len(logs))
            p_value = float(stats.t.sf(math.copysign(1, middle) * fmean(logs) / error, len(logs) - 1))
        is_sure = p_value <= level / (1 if part is values else len(parts) - 1) / 2
        changes += [finding(part, p_value, is_sure=is_sure)] if is_sure or part is values else []
    for window, p_value in _windows(list(ratios.values())):
        if is_beyond(median(ratios[value] for value in values[window])):
            changes.append(finding(values[window], p_value, is_sure=p_value <= level))
    order = [Verdict.REGRESSED, Verdict.IMPROVED, Verdict.INCONCLUSIVE]
    return min(changes, key=lambda change: order.index(change.verdict), default=Change(Verdict.UNCHANGED, ""))


class _Shift(NamedTuple):
    """A metric's change and the scatter of its runs, as logarithms where all runs have one sign."""

    size: float
    scatter: float
    freedom: int  # of that scatter

    @classmethod
    def of(cls, before: Sequence[float], after: Sequence[float]) -> "_Shift":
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
        """Of such a change from the same stack, after so many runs."""
        from scipy import stats  # slow to import, and most comparisons never get here

        error = self.scatter * math.sqrt(1 / before + _OF_A_MEDIAN / after)
        return float(stats.t.sf(self.size / error, self.freedom)) if self.freedom else 1


def _relative(was: float, now: float) -> float:
    return (now - was) / abs(was) if was else math.copysign(math.inf, now) if now else 0


def wants_a_run(
    before: Sequence[float], after: Sequence[float], lower_is_better: bool, tolerance: float, level: float
) -> bool:
    """While a point's metric looks worse, until that is settled or further runs cannot settle it."""
    relative = _relative(median(before), median(after))
    if abs(relative) <= tolerance or (relative > 0) != lower_is_better or len(after) >= _MOST_TO_SETTLE:
        return False
    if len(after) < _LEAST_TO_SETTLE:
        return True
    shift = _Shift.of(before, after)
    # The baseline's own noise stays, however often this campaign runs.
    if shift.size < _HOPELESS * shift.scatter / math.sqrt(len(before)):
        return False
    return (
        metric_change("", before, after, lower_is_better, tolerance, level).verdict is not Verdict.REGRESSED
    )


def metric_change(
    name: str,
    before: Sequence[float],
    after: Sequence[float],
    lower_is_better: bool,
    tolerance: float,
    level: float,
) -> Change:
    """A change must exceed the tolerance, and pass a rank test or lie far beyond the scatter of the runs."""
    was, now = median(before), median(after)
    relative = _relative(was, now)
    reason = f"{name} went from {was:.4g} to {now:.4g} ({relative:+.0%})"
    if abs(relative) <= tolerance:
        return Change(Verdict.UNCHANGED, reason)
    from scipy import stats  # slow to import, and most comparisons never get here

    method = "exact" if len(before) * len(after) <= 2500 else "asymptotic"
    test = stats.mannwhitneyu(after, before, alternative="greater" if now > was else "less", method=method)
    # This second test is tried again as runs are added, so it gets a part of the level.
    by_scatter = _Shift.of(before, after).chance(len(before), len(after)) * _LOOKS
    if (p_value := min(float(test.pvalue), by_scatter if len(after) >= FEWEST_RUNS else 1)) <= level:
        return Change(
            Verdict.REGRESSED if (now > was) == lower_is_better else Verdict.IMPROVED, reason, p_value
        )
    # Enough for the ranks to reach the level at all, and for 80% power at the scatter seen.
    fewest = next(n for n in range(2, 100) if 1 / math.comb(2 * n, n) <= level)
    scatter = math.hypot(pstdev(before), pstdev(after))
    powerful = 1.05 * ((stats.norm.isf(level) + 0.84) * scatter / (now - was)) ** 2
    needed = max(fewest, math.ceil(powerful), min(len(before), len(after)) + 1)
    return Change(Verdict.INCONCLUSIVE, reason, p_value, min(needed, MOST_REPEATS))
