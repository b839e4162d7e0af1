"""The verdict on each row of a study, against a baseline."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import median

from breakline.analysis.changes import FALSE_ALARMS, Change, gravest, metric_change, rate_change

CONFIRMING_RUNS = 4  # of a row whose outcome differs from the baseline's
TIMED_FROM_RUNS = 6
_LEAST_SLOWDOWN = 0.05  # seconds; starting a process varies by less
_LEAK_TOLERANCE = 0.25


@dataclass(frozen=True)
class Runs:
    """What a grid row gave in one campaign."""

    outcomes: Sequence[str]
    metrics: Mapping[str, Sequence[float]] = field(default_factory=dict)  # of passing runs, with `seconds`
    leaks: Mapping[str, Sequence[tuple[float, float, float]]] = field(default_factory=dict)  # low, rate, high

    @property
    def failed(self) -> tuple[int, int]:
        return sum(outcome != "pass" for outcome in self.outcomes), len(self.outcomes)

    @property
    def kinds(self) -> set[str]:
        return set(self.outcomes) - {"pass"}

    def __str__(self) -> str:
        counts = Counter(self.outcomes)
        return ", ".join(
            f"{outcome} x{count}" if len(self.outcomes) > 1 else outcome for outcome, count in counts.items()
        )


@dataclass(frozen=True)
class Goal:
    lower_is_better: bool
    tolerance: float


def compare_rows(pairs: Sequence[tuple[Runs, Runs]], goals: Mapping[str, Goal]) -> list[Change]:
    """All rows at once: they share the false alarms allowed, and any sign that outcomes are chancy."""
    chancy = any(len(set(runs.outcomes)) > 1 for pair in pairs for runs in pair)
    tests = sum(chancy + len(_comparable(before, after, goals)) for before, after in pairs)
    level = FALSE_ALARMS / max(tests, 1)
    return [
        gravest(
            [
                _outcomes(before, after, chancy, level),
                *_metrics(before, after, goals, level),
                *_leaks(before, after),
            ]
        )
        for before, after in pairs
    ]


def _outcomes(before: Runs, after: Runs, chancy: bool, level: float) -> Change:
    if before.kinds and after.kinds and not before.kinds & after.kinds:
        reason = (
            f"fails differently: {'/'.join(sorted(before.kinds))} before, {'/'.join(sorted(after.kinds))} now"
        )
        if not chancy:
            return Change("regressed", reason)
        new_kind = rate_change((0, len(before.outcomes)), after.failed, level)
        return replace(new_kind, reason=reason)
    if set(before.outcomes) == set(after.outcomes) and len(set(after.outcomes)) == 1:
        return Change("unchanged", f"still {after.outcomes[0]}" if after.kinds else "still passes")
    if chancy:
        return rate_change(before.failed, after.failed, level)
    if after.kinds:
        return Change("regressed", f"passed before, {after.outcomes[0]} now")
    return Change("fixed", f"{before.outcomes[0]} before, passes now")


def _comparable(before: Runs, after: Runs, goals: Mapping[str, Goal]) -> list[str]:
    def enough(name: str) -> bool:
        counts = (len(runs.metrics.get(name, ())) for runs in (before, after))
        return min(counts) >= (TIMED_FROM_RUNS if name == "seconds" else 1)

    return list(filter(enough, goals))


def _metrics(before: Runs, after: Runs, goals: Mapping[str, Goal], level: float) -> list[Change]:
    changes = [
        Change("inconclusive", f"{name} is no longer reported")
        for name in goals
        if before.metrics.get(name) and not after.metrics.get(name) and "pass" in after.outcomes
    ]
    for name in _comparable(before, after, goals):
        was, now, goal = before.metrics[name], after.metrics[name], goals[name]
        if name != "seconds" or abs(median(now) - median(was)) > _LEAST_SLOWDOWN:
            changes.append(metric_change(name, was, now, goal.lower_is_better, goal.tolerance, level))
    return changes


def _leaks(before: Runs, after: Runs) -> list[Change]:
    changes = []
    for resource in sorted(before.leaks.keys() & after.leaks.keys()):
        (old_low, old, old_high), (new_low, new, new_high) = (
            [median(column) for column in zip(*runs.leaks[resource], strict=True)] for runs in (before, after)
        )
        if abs(new - old) > _LEAK_TOLERANCE * old and (new_low > old_high or new_high < old_low):
            reason = f"the leak of {resource} went from {old:.3g} to {new:.3g}"
            changes.append(Change("regressed" if new > old else "improved", reason))
    return changes
