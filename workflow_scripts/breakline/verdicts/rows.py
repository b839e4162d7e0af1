"""The verdict on each row of a study, against a baseline."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.verdicts.changes import FALSE_ALARMS, gravest, metric_change, rate_change

CONFIRMING_RUNS = 4  # of a row whose outcome differs from the baseline's
TIMED_FROM_RUNS = 6
_LEAST_SLOWDOWN = 0.05  # seconds; starting a process varies by less
_FAR_SLOWER, _FAR_SECONDS = 1.5, 0.5
_OUTRIGHT_BY_CHANCE = 0.3  # of chancy rows that differ from the baseline; 0.2 if all rates are equally likely
_LEAK_TOLERANCE = 0.25


@dataclass(frozen=True)
class RowRuns:
    """This is what a grid row gave in one campaign."""

    outcomes: Sequence[Outcome]
    metrics: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of passing runs, with `seconds`
    leaks: Mapping[str, Sequence[tuple[float, float, float]]] = field(default_factory=dict)  # low, rate, high

    @property
    def failed(self) -> tuple[int, int]:
        return sum(outcome != Outcome.PASS for outcome in self.outcomes), len(self.outcomes)

    @property
    def kinds(self) -> set[Outcome]:
        return set(self.outcomes) - {Outcome.PASS}


@dataclass(frozen=True)
class Goal:
    lower_is_better: bool
    tolerance: float


def compare_rows(
    pairs: Sequence[tuple[RowRuns, RowRuns]], goals: Mapping[str, Goal], studies: int = 1
) -> list[Change]:
    """Compare all rows at once, since they share the false alarms allowed and any sign of chance."""
    chancy = any(len(set(runs.outcomes)) > 1 for pair in pairs for runs in pair)
    tests = sum(chancy + len(_comparable(before, after, goals)) for before, after in pairs)
    level = FALSE_ALARMS / studies / max(tests, 1)
    outright = _too_many_for_chance(pairs)
    return [
        gravest(
            [
                _outcomes(before, after, chancy and not (outright and _broke_outright(before, after)), level),
                *_metrics(before, after, goals, level),
                *_far_slower(before, after, goals),
                *_leaks(before, after),
            ]
        )
        for before, after in pairs
    ]


def _broke_outright(before: RowRuns, after: RowRuns) -> bool:
    return not before.kinds and after.failed[0] == after.failed[1] >= CONFIRMING_RUNS


def _too_many_for_chance(pairs: Sequence[tuple[RowRuns, RowRuns]]) -> bool:
    """Tell whether more rows went from always passing to always failing than chance can explain."""
    broke = sum(_broke_outright(*pair) for pair in pairs)
    rows = broke + sum(any(len(set(runs.outcomes)) > 1 for runs in pair) for pair in pairs)
    odds = _OUTRIGHT_BY_CHANCE
    tail = (
        math.lgamma(rows + 1)
        - math.lgamma(k + 1)
        - math.lgamma(rows - k + 1)
        + k * math.log(odds)
        + (rows - k) * math.log1p(-odds)
        for k in range(broke, rows + 1)
    )
    return sum(map(math.exp, tail)) < FALSE_ALARMS / 4


def _outcomes(before: RowRuns, after: RowRuns, chancy: bool, level: float) -> Change:
    if before.kinds and (new_kinds := after.kinds - before.kinds):
        reason = (
            f"fails differently: {'/'.join(sorted(before.kinds))} before, {'/'.join(sorted(after.kinds))} now"
        )
        if not chancy:
            return Change(Verdict.REGRESSED, reason)
        new = sum(outcome in new_kinds for outcome in after.outcomes)
        of_new_kind = rate_change((0, len(before.outcomes)), (new, len(after.outcomes)), level)
        return gravest([replace(of_new_kind, reason=reason), rate_change(before.failed, after.failed, level)])
    if set(before.outcomes) == set(after.outcomes) and len(set(after.outcomes)) == 1:
        return Change(Verdict.UNCHANGED, f"still {after.outcomes[0]}" if after.kinds else "still passes")
    if chancy:
        return rate_change(before.failed, after.failed, level)
    if after.kinds:
        return Change(Verdict.REGRESSED, f"passed before, {after.outcomes[0]} now")
    return Change(Verdict.FIXED, f"{before.outcomes[0]} before, passes now")


def _comparable(before: RowRuns, after: RowRuns, goals: Mapping[str, Goal]) -> list[str]:
    def enough(name: str) -> bool:
        counts = (len(runs.metrics.get(name, ())) for runs in (before, after))
        return min(counts) >= (TIMED_FROM_RUNS if name == "seconds" else 1)

    return list(filter(enough, goals))


def _metrics(before: RowRuns, after: RowRuns, goals: Mapping[str, Goal], level: float) -> list[Change]:
    changes = [
        Change(Verdict.NOT_COMPARABLE, f"{name} is no longer reported as a finite number", metrics=(name,))
        for name in goals
        if before.metrics.get(name) and not after.metrics.get(name) and Outcome.PASS in after.outcomes
    ]
    for name in _comparable(before, after, goals):
        was, now, goal = before.metrics[name], after.metrics[name], goals[name]
        if name != "seconds" or abs(median(now) - median(was)) > _LEAST_SLOWDOWN:
            change = metric_change(name, was, now, goal.lower_is_better, goal.tolerance, level)
            changes.append(replace(change, metrics=(name,)))
    return changes


def is_far_slower(before: Sequence[float], after: Sequence[float], tolerance: float) -> bool:
    """Judge wall times that are too few for a test. A busy machine explains a little, but not this."""
    return (
        bool(before and after) and min(after) > max(_FAR_SLOWER, 1 + tolerance) * max(before) + _FAR_SECONDS
    )


def _far_slower(before: RowRuns, after: RowRuns, goals: Mapping[str, Goal]) -> list[Change]:
    was, now = (runs.metrics.get("seconds", ()) for runs in (before, after))
    if "seconds" not in goals or min(len(was), len(now)) >= TIMED_FROM_RUNS:
        return []
    if not is_far_slower(was, now, goals["seconds"].tolerance):
        return []
    reason = f"seconds went from {median(was):.4g} to {median(now):.4g}"
    verdict = Verdict.REGRESSED if len(now) >= CONFIRMING_RUNS else Verdict.INCONCLUSIVE
    return [Change(verdict, reason, metrics=("seconds",))]


def _leaks(before: RowRuns, after: RowRuns) -> list[Change]:
    # Only of rows that leak throughout: a run that fails early may be too short to show a leak.
    leaking = set(before.outcomes) == set(after.outcomes) == {Outcome.LEAK}
    fresh = sorted(after.leaks.keys() - before.leaks.keys()) if leaking else []
    changes = [Change(Verdict.REGRESSED, f"a new leak of {resource}") for resource in fresh]
    for resource in sorted(before.leaks.keys() & after.leaks.keys()):
        (old_low, old, old_high), (new_low, new, new_high) = (
            [median(column) for column in zip(*runs.leaks[resource], strict=True)] for runs in (before, after)
        )
        if abs(new - old) > _LEAK_TOLERANCE * old and (new_low > old_high or new_high < old_low):
            reason = f"the leak of {resource} went from {old:.3g} to {new:.3g}"
            changes.append(Change(Verdict.REGRESSED if new > old else Verdict.IMPROVED, reason))
    return changes
