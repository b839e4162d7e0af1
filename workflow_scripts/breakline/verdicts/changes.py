"""The verdict on a rate of failure, or on a metric. docs/regressions.md gives the reasoning."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median

from breakline.analysis.significance import (
    Shift,
    chance_by_ranks,
    chance_of_a_drift,
    fisher_greater,
    runs_to_tell_numbers,
    runs_to_tell_rates,
    windows_apart,
)
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict

FALSE_ALARMS = 0.05  # This is for a whole campaign. Its studies share it, and so do their tests.
# Where a trial meets a memory or time limit differs by this share from run to run.
JITTER: dict[Outcome | None, float] = {Outcome.OOM: 0.05, Outcome.TIMEOUT: 0.2, Outcome.SLOW: 0.2}
NOTABLE_RATE_CHANGE = 0.2
_ACROSS_ZERO = math.log(1000)  # what a change of sign counts as
FEWEST_RUNS = 3  # that show the scatter of a metric
_LEAST_TO_SETTLE, _MOST_TO_SETTLE = 4, 16  # runs of a point that looks worse
_LOOKS = 3  # what judging it after each of those runs is worth in separate tests
_HOPELESS = 2  # scatters


def gravest(changes: Sequence[Change]) -> Change:
    """Return one verdict for a row, with the reasons of all that changed."""
    first, *others = sorted(changes, key=lambda change: list(Verdict).index(change.verdict))
    told = [first, *(change for change in others if change.verdict != Verdict.UNCHANGED)]
    metrics = tuple(name for change in told for name in change.metrics)
    reason = "; ".join(change.reason for change in told)
    return replace(first, reason=reason, metrics=metrics, is_loss=any(each.is_loss for each in changes))


def rate_change(before: tuple[int, int], after: tuple[int, int], level: float) -> Change:
    """Compare two rates of failure, each given as failures and runs."""
    was, now = before[0] / before[1], after[0] / after[1]
    reason = f"failed {before[0]} of {before[1]} runs before, {after[0]} of {after[1]} now"
    p_value = fisher_greater(*after, *before) if now > was else fisher_greater(*before, *after)
    if p_value <= level:
        return Change(
            Verdict.REGRESSED if now > was else Verdict.IMPROVED if now else Verdict.FIXED, reason, p_value
        )
    if abs(now - was) < NOTABLE_RATE_CHANGE and bool(was) == bool(now):
        return Change(Verdict.UNCHANGED, reason, p_value)
    return Change(Verdict.INCONCLUSIVE, reason, p_value, runs_to_tell_rates(was, now, level))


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
        if not is_beyond(median(logs)):
            continue
        p_value = chance_of_a_drift(logs)
        is_sure = p_value <= level / (1 if part is values else len(parts) - 1) / 2
        changes += [finding(part, p_value, is_sure=is_sure)] if is_sure or part is values else []
    for window, p_value in windows_apart(list(ratios.values())):
        if is_beyond(median(ratios[value] for value in values[window])):
            changes.append(finding(values[window], p_value, is_sure=p_value <= level))
    order = [Verdict.REGRESSED, Verdict.IMPROVED, Verdict.INCONCLUSIVE]
    return min(changes, key=lambda change: order.index(change.verdict), default=Change(Verdict.UNCHANGED, ""))


def _relative(was: float, now: float) -> float:
    return (now - was) / abs(was) if was else math.copysign(math.inf, now) if now else 0


def wants_a_run(
    before: Sequence[float], after: Sequence[float], lower_is_better: bool, tolerance: float, level: float
) -> bool:
    """Tell whether a point's metric looks worse, and further runs can still settle that."""
    relative = _relative(median(before), median(after))
    if abs(relative) <= tolerance or (relative > 0) != lower_is_better or len(after) >= _MOST_TO_SETTLE:
        return False
    if len(after) < _LEAST_TO_SETTLE:
        return True
    shift = Shift.of(before, after)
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
    # This second test is tried again as runs are added, so it gets a part of the level.
    by_scatter = Shift.of(before, after).chance(len(before), len(after)) * _LOOKS
    p_value = min(chance_by_ranks(before, after), by_scatter if len(after) >= FEWEST_RUNS else 1)
    if p_value <= level:
        return Change(
            Verdict.REGRESSED if (now > was) == lower_is_better else Verdict.IMPROVED, reason, p_value
        )
    return Change(Verdict.INCONCLUSIVE, reason, p_value, runs_to_tell_numbers(before, after, level))
