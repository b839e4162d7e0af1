"""The metrics of a row at each of its points, against those of its baseline."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from statistics import median

from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.store.measured import Measured
from breakline.study.axes import Search
from breakline.study.matrix import Matrix
from breakline.text import as_float, clipped, describe_row
from breakline.units import unit_of
from breakline.verdicts.changes import FALSE_ALARMS, FEWEST_RUNS, metric_change, paired_change
from breakline.verdicts.rows import Goal


@dataclass(frozen=True)
class MeasuredPoint:
    """These are the numbers of the runs that passed at some values."""

    values: Row
    numbers: dict[str, list[float]]


def goals_of(matrix: Matrix) -> dict[str, Goal]:
    """Return the metrics with a better side, which a declared unit may tell too."""
    goals = {}
    for name, each in matrix.study.metrics.items():
        unit = unit_of(each.unit) if name not in matrix.study.deciding_metrics else None
        if better := each.better or (unit and unit.better):
            goals[name] = Goal(better == "lower", each.tolerance)
    return goals


def unreadable_metrics(matrix: Matrix, evidence: Iterable[Measured]) -> dict[str, str]:
    """Return the metrics with a better side that a passing trial gave as text, each with that text."""
    goals = goals_of(matrix)
    given = (item for each in evidence if each.outcome is Outcome.PASS for item in each.metrics.items())
    return {name: clipped(text, 40) for name, text in given if name in goals and as_float(text) is None}


def points_of(matrix: Matrix, evidence: Iterable[Measured]) -> dict[str, MeasuredPoint]:
    """Return them by their values, in the order of the axes of `matrix`."""
    names = [*matrix.study.metrics, "seconds", "peak_memory"]
    points: dict[str, MeasuredPoint] = {}
    for trial in evidence:
        if trial.outcome is not Outcome.PASS:
            continue
        values = {axis: trial.values[axis] for axis in matrix.axes}
        point = points.setdefault(str(values), MeasuredPoint(values, {name: [] for name in names}))
        for name in names:
            if (number := trial.number(name)) is not None:
                point.numbers[name].append(number)
    return points


def level_of_a_point(matrix: Matrix, points: int) -> float:
    """Return a point's share of the false alarms, in a row of so many. No verdict is stricter."""
    return (
        FALSE_ALARMS
        / matrix.studies_compared
        / (len(matrix.rows) * (len(goals_of(matrix)) + 2) * max(points, 1))
    )


def metric_changes(
    matrix: Matrix, ranges: Mapping[str, Search], before: list[Measured], after: list[Measured], level: float
) -> Iterator[Change]:
    """Compare the metrics of a row that chose its own trials, where both campaigns passed."""
    old, new = points_of(matrix, before), points_of(matrix, after)

    def place(key: str) -> list[int]:
        return [search.number(new[key].values[axis]) or 0 for axis, search in ranges.items()]

    shared = sorted(old.keys() & new.keys(), key=place)
    for name, goal in goals_of(matrix).items():
        runs = {}
        for key in shared:
            if old[key].numbers[name]:
                where = describe_row({axis: new[key].values[axis] for axis in ranges})
                runs[where] = old[key].numbers[name], new[key].numbers[name]
        if gone := [where for where, (_, now) in runs.items() if not now]:
            reason = f"{name} is no longer reported as a finite number at {gone[0]}"
            yield Change(Verdict.NOT_COMPARABLE, reason, metrics=(name,), is_loss=True)
        elif runs:
            change = _change_of(name, goal, runs, level, level_of_a_point(matrix, len(runs)))
            yield replace(change, metrics=(name,))


def _change_of(
    name: str, goal: Goal, runs: Mapping[str, tuple[list[float], list[float]]], level: float, own_level: float
) -> Change:
    medians = {where: (median(was), median(now)) for where, (was, now) in runs.items()}
    overall = paired_change(name, medians, goal.lower_is_better, goal.tolerance, level)
    if overall.verdict is Verdict.REGRESSED:
        return overall
    # A change at one value alone shows only in that value's own runs.
    for where, (was, now) in runs.items():
        if len(now) >= FEWEST_RUNS:
            own = metric_change(name, was, now, goal.lower_is_better, goal.tolerance, own_level)
            if own.verdict is Verdict.REGRESSED:
                return replace(own, reason=f"{own.reason} at {where}")
    return overall
