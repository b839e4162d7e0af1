"""Statistical tests of a change between two campaigns. docs/regressions.md gives the reasoning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean, median, pstdev, stdev

from breakline.model.verdicts import Change, Verdict

FALSE_ALARMS = 0.05  # for a whole study; each test gets an equal share
NOTABLE_RATE_CHANGE = 0.2
MOST_REPEATS = 2000
_ACROSS_ZERO = math.log(1000)  # what a change of sign counts as
_LEAST_SCATTER = 0.01  # a few ratios can agree by luck


def gravest(changes: Sequence[Change]) -> Change:
    """One verdict for a row, with the reasons of all that changed."""
    first, *others = sorted(changes, key=lambda change: list(Verdict).index(change.verdict))
    told = [first, *(change for change in others if change.verdict != Verdict.UNCHANGED)]
    metrics = tuple(name for change in told for name in change.metrics)
    return replace(first, reason="; ".join(change.reason for change in told), metrics=metrics)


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


def paired_change(
    name: str, pairs: Mapping[str, tuple[float, float]], lower_is_better: bool, tolerance: float, level: float
) -> Change:
    """`pairs` has a metric before and after, at each value in order. It may have changed at one end only."""

    def log_ratio(was: float, now: float) -> float:
        if was * now > 0:
            return math.copysign(math.log(now / was), now - was)
        return math.copysign(_ACROSS_ZERO, now - was) if now != was else 0

    values, changes = list(pairs), []
    sizes = [size for size in (24, 12, 6, 3) if size < len(values)]
    parts = [values, *(part for size in sizes for part in (values[-size:], values[:size]))]
    for part in parts:
        logs = [log_ratio(*pairs[value]) for value in part]
        if abs(relative := math.expm1(median(logs))) <= tolerance:
            continue
        where = (
            f"at the {len(part)} values that both ran from {part[0]} to {part[-1]}"
            if part[1:]
            else f"at {part[0]}"
        )
        was, now = pairs[min(part, key=lambda value: abs(log_ratio(*pairs[value]) - median(logs)))]
        reason = f"{name} changed by {relative:+.0%} {where}, such as from {was:.4g} to {now:.4g}"
        p_value = 1.0
        if part[1:]:
            from scipy import stats  # slow to import, and most comparisons never get here

            error = max(stdev(logs), _LEAST_SCATTER) / math.sqrt(len(logs))
            p_value = float(stats.t.sf(math.copysign(1, relative) * fmean(logs) / error, len(logs) - 1))
        if p_value <= level / (1 if part is values else len(parts) - 1) / 2:
            changes.append(
                Change(
                    Verdict.REGRESSED if (relative > 0) == lower_is_better else Verdict.IMPROVED,
                    reason,
                    p_value,
                )
            )
        elif part is values:
            changes.append(Change(Verdict.INCONCLUSIVE, reason, p_value))
    order = [Verdict.REGRESSED, Verdict.IMPROVED, Verdict.INCONCLUSIVE]
    return min(changes, key=lambda change: order.index(change.verdict), default=Change(Verdict.UNCHANGED, ""))


def metric_change(
    name: str,
    before: Sequence[float],
    after: Sequence[float],
    lower_is_better: bool,
    tolerance: float,
    level: float,
) -> Change:
    """A change must pass a rank test and exceed the tolerance."""
    was, now = median(before), median(after)
    relative = (now - was) / abs(was) if was else math.copysign(math.inf, now) if now else 0
    reason = f"{name} went from {was:.4g} to {now:.4g} ({relative:+.0%})"
    if abs(relative) <= tolerance:
        return Change(Verdict.UNCHANGED, reason)
    from scipy import stats  # slow to import, and most comparisons never get here

    method = "exact" if len(before) * len(after) <= 2500 else "asymptotic"
    test = stats.mannwhitneyu(after, before, alternative="greater" if now > was else "less", method=method)
    if test.pvalue <= level:
        return Change(
            Verdict.REGRESSED if (now > was) == lower_is_better else Verdict.IMPROVED,
            reason,
            float(test.pvalue),
        )
    # Enough for the ranks to reach the level at all, and for 80% power at the scatter seen.
    fewest = next(n for n in range(2, 100) if 1 / math.comb(2 * n, n) <= level)
    scatter = math.hypot(pstdev(before), pstdev(after))
    powerful = 1.05 * ((stats.norm.isf(level) + 0.84) * scatter / (now - was)) ** 2
    needed = max(fewest, math.ceil(powerful), min(len(before), len(after)) + 1)
    return Change(Verdict.INCONCLUSIVE, reason, float(test.pvalue), min(needed, MOST_REPEATS))
