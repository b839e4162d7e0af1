"""Runs a point again while its metrics look worse than in the baseline, until that is settled."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from breakline.analysis.changes import FALSE_ALARMS, wants_a_run
from breakline.analysis.comparisons import CONFIRMING_RUNS, Goal, is_far_slower
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured
from breakline.study.matrix import Matrix

_MOST_TRIES = 32
_MOST_POINTS = 3  # of one searched row that are run again; a change at many shows without that


@dataclass(frozen=True)
class Point:
    """The numbers of the runs that passed at some values."""

    values: Row
    numbers: dict[str, list[float]]


def goals_of(matrix: Matrix) -> dict[str, Goal]:
    metrics = matrix.study.metrics.items()
    return {name: Goal(each.better == "lower", each.tolerance) for name, each in metrics if each.better}


def points_of(matrix: Matrix, evidence: Iterable[Measured]) -> dict[str, Point]:
    """By their values, in the order of the axes of `matrix`."""
    points: dict[str, Point] = {}
    names = [*goals_of(matrix), *["seconds"] * (not matrix.free_axes)]
    for each in (each for each in evidence if names and each.own_outcome is Outcome.PASS):
        values = {axis: each.values[axis] for axis in matrix.axes}
        numbers = points.setdefault(str(values), Point(values, {name: [] for name in names})).numbers
        for name in names:
            numbers[name] += [] if (number := each.number(name)) is None else [number]
    return points


def level_of_a_point(matrix: Matrix, points: int) -> float:
    """Its share of the false alarms, where its row has so many points. No verdict is stricter than this."""
    return FALSE_ALARMS / (len(matrix.rows) * (len(goals_of(matrix)) + 2) * max(points, 1))


def _badness(goal: Goal, was: list[float], now: list[float]) -> float:
    return (now[0] - was[0]) / (abs(was[0]) or 1) * (1 if goal.lower_is_better else -1)


def unsettled(matrix: Matrix, before: dict[str, Point], evidence: list[Measured]) -> Iterator[Row]:
    """The values of one row that need a further run."""
    after = points_of(matrix, evidence)
    shared = [name for name in after if name in before]
    level = level_of_a_point(matrix, len(shared))
    # A point that fails at times would otherwise run for ever.
    tried = {name: sum(each.values == after[name].values for each in evidence) for name in shared}
    for metric, goal in goals_of(matrix).items():
        pairs = {name: (before[name].numbers[metric], after[name].numbers[metric]) for name in shared}
        # By their first runs, so that the choice stays while further ones come in.
        ranked = sorted((-_badness(goal, *pair), name) for name, pair in pairs.items() if all(pair))
        for _, name in ranked[:_MOST_POINTS]:
            was, now = pairs[name]
            if tried[name] < _MOST_TRIES and wants_a_run(
                was, now, goal.lower_is_better, goal.tolerance, level
            ):
                yield after[name].values
    for name in shared if not matrix.free_axes else ():
        was, now = before[name].numbers["seconds"], after[name].numbers["seconds"]
        if tried[name] < CONFIRMING_RUNS and is_far_slower(was, now, matrix.study.time_tolerance):
            yield after[name].values
