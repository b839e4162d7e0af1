"""Labels runs as slow beside their peers, before a search reads them. See cliff/ for an axis of numbers."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from breakline.analysis.profile import Profile
from breakline.kinds.profiles import measured_in, resolution
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.search.cases import Case
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

_DEVIATIONS = 4
_DIFFERENCE_PER_DEVIATION = 0.954  # the median, between two runs with normal noise
_TIMER_NOISE = 0.1  # seconds


def as_slow(trial: Measured, metric: str, factor: float, cause: str) -> Measured:
    diagnosis = Diagnosis(Outcome.SLOW, cause, line=(trial.metric_lines or {}).get(metric))
    return replace(trial, diagnosis=diagnosis, by_metric=True, slowdown=factor, slow_metric=metric)


def _level_and_margin(costs: Mapping[Case, Sequence[float]], tolerance: float) -> tuple[float, float]:
    """Return the usual cost and its margin, as logarithms. Without a good side, the faster sets give it."""
    differences = [abs(one - other) for own in costs.values() for one, other in pairwise(own)]
    noise = median(differences) / _DIFFERENCE_PER_DEVIATION if differences else 0
    margin = max(math.log1p(tolerance), _DEVIATIONS * noise)
    levels = [median(costs[()])] if () in costs else sorted(map(median, costs.values()))
    fast = levels[(len(levels) - 1) // 4]
    return median(level for level in levels if level <= fast + margin), margin


def _stragglers(
    matrix: Matrix, name: str, passes: Sequence[Measured], case_of: Callable[[Measured], Case]
) -> list[Measured]:
    metric = matrix.study.metrics.get(name)
    sign = -1 if metric and metric.better == "higher" else 1
    numbers = [(each, number) for each in passes if (number := each.number(name)) is not None and number >= 0]
    costs: dict[Case, list[float]] = {}
    for trial, number in numbers:
        costs.setdefault(case_of(trial), []).append(sign * math.log(number or 1e-12))
    if not costs or not (matrix.fewest_places or () in costs):
        return []
    level, margin = _level_and_margin(costs, metric.tolerance if metric else matrix.study.time_tolerance)
    usual, slow = math.exp(sign * level), []
    for trial, number in numbers:
        excess = sign * math.log(number or 1e-12) - level
        is_jitter = name == "seconds" and not trial.end.returned and number < usual + _TIMER_NOISE
        if excess > margin and not is_jitter:
            cause = f"{name} is {number:.4g}, against {usual:.4g} for its peers"
            slow.append(as_slow(trial, name, math.exp(excess), cause))
    return slow


def with_stragglers(
    matrix: Matrix, trials: list[Measured], case_of: Callable[[Measured], Case]
) -> list[Measured]:
    """Label the slow sets. Only those of the fewest hosts are compared, since their number may matter."""
    fewest = matrix.fewest_places
    passes = [each for each in trials if each.outcome is Outcome.PASS and fewest in (0, len(case_of(each)))]
    slow = {
        each.id: each
        for name in matrix.study.compared_metrics
        for each in _stragglers(matrix, name, passes, case_of)
    }
    return [slow.get(each.id, each) for each in trials]


def profile_of_versions(
    matrix: Matrix, trials: Sequence[Measured], place: Callable[[Measured], int]
) -> Profile:
    metric, runs = matrix.study.cliff or "", dict[int, list[float]]()
    for trial in (measured := measured_in(trials, metric)):
        runs.setdefault(place(trial), []).append(trial.number(metric) or 0)
    finest = resolution(measured, metric) if measured else 0
    return Profile({at: at for at in runs}, runs, finest, higher_is_better=matrix.study.is_rate(metric))


def with_slow_versions(
    matrix: Matrix, trials: list[Measured], place: Callable[[Measured], int]
) -> list[Measured]:
    """Label the versions that are nearer the worst than the best as slow, if those two differ."""
    profile, metric = profile_of_versions(matrix, trials, place), matrix.study.cliff or ""
    badness = {at: profile.sign * profile.level(at) for at in profile.positions}
    if not badness:
        return trials
    best, worst = min(badness, key=badness.__getitem__), max(badness, key=badness.__getitem__)
    if abs(profile.jump(best, worst, [0])) < profile.beyond_noise(2):
        return trials

    def labelled(trial: Measured) -> Measured:
        excess = badness.get(place(trial), -math.inf) - badness[best]
        if trial.outcome is not Outcome.PASS or excess <= (badness[worst] - badness[best]) / 2:
            return trial
        cause = (
            f"{metric} is {profile.typical(place(trial)):.3g}, against {profile.typical(best):.3g} at best"
        )
        return as_slow(trial, metric, math.exp(excess), cause)

    return list(map(labelled, trials))
