"""Runs a point again while its metrics look worse than in the baseline, until that is settled."""

from collections import Counter
from collections.abc import Iterator

from breakline.analysis.changes import wants_a_run
from breakline.analysis.comparisons import CONFIRMING_RUNS, Goal, is_far_slower
from breakline.engine.answers.gross_changes import bounds_of, in_units, moved_points
from breakline.kinds.inquiry import Expectation
from breakline.kinds.metrics import goals_of, level_of_a_point, points_of
from breakline.model.boundaries import Row
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

_MOST_TRIES = 32  # a point that fails at times would otherwise run for ever
_MOST_POINTS = 3  # of one searched row that are run again; a change at many shows without that


def _worsening(goal: Goal, was: list[float], now: list[float]) -> float:
    """By the first runs, so that the choice of points stays while further ones come in."""
    rise = (now[0] - was[0]) / (abs(was[0]) or 1)
    return rise if goal.lower_is_better else -rise


def unsettled(matrix: Matrix, expected: Expectation, evidence: list[Measured]) -> Iterator[Row]:
    """The values of one row that need a further run."""
    before = expected.points
    after = points_of(matrix, (in_units(each, matrix, expected.units) for each in evidence))
    shared = [key for key in after if key in before]
    level = level_of_a_point(matrix, len(shared))
    tries = Counter(str({axis: each.values[axis] for axis in matrix.axes}) for each in evidence)
    for metric, goal in goals_of(matrix).items():
        pairs = {key: (before[key].numbers[metric], after[key].numbers[metric]) for key in shared}
        worst_first = sorted((-_worsening(goal, *pair), key) for key, pair in pairs.items() if all(pair))
        for _, key in worst_first[:_MOST_POINTS]:
            if tries[key] < _MOST_TRIES and wants_a_run(
                *pairs[key], goal.lower_is_better, goal.tolerance, level
            ):
                yield after[key].values
    for name, bound in bounds_of(matrix, evidence).items():
        moved = moved_points(bound, name, before, after)
        if 0 < sum(tries[key] for key in moved) < CONFIRMING_RUNS:
            yield after[moved[0]].values
    for key in () if matrix.free_axes else shared:
        was, now = before[key].numbers.get("seconds", []), after[key].numbers.get("seconds", [])
        if tries[key] < CONFIRMING_RUNS and is_far_slower(was, now, matrix.study.time_tolerance):
            yield after[key].values
