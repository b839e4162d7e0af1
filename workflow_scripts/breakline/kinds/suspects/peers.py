"""Which runs are slow beside their peers: the good side, or other sets of as many hosts."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from statistics import median

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.search.cases import Case
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

_DEVIATIONS = 4
_DIFFERENCE_PER_DEVIATION = 0.954  # the median, between two runs with normal noise
_TIMER_NOISE = 0.1  # seconds


def _level_and_margin(costs: Mapping[Case, Sequence[float]], tolerance: float) -> tuple[float, float]:
    """In logarithms. Without a good side the faster sets give the level, since half may hold a straggler."""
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
            diagnosis = Diagnosis(Outcome.SLOW, cause, line=(trial.metric_lines or {}).get(name))
            slow.append(replace(trial, diagnosis=diagnosis, by_metric=True, slowdown=math.exp(excess)))
    return slow


def with_stragglers(
    matrix: Matrix, trials: list[Measured], case_of: Callable[[Measured], Case]
) -> list[Measured]:
    """Only the fewest hosts are compared, since a metric may depend on their number."""
    fewest = matrix.fewest_places
    passes = [each for each in trials if each.outcome is Outcome.PASS and fewest in (0, len(case_of(each)))]
    slow = {
        each.id: each
        for name in matrix.study.compared_metrics
        for each in _stragglers(matrix, name, passes, case_of)
    }
    return [slow.get(each.id, each) for each in trials]
