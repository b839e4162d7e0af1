"""Picks, for each finding, the cheapest failing trial and the passing trial nearest to it."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from breakline.report.quantities import Law
from breakline.report.study_results import Line, StudyResults, covers, is_evidence, number
from breakline.study.axes import names_in
from breakline.study.shape import shape_of


@dataclass
class Point:
    """The trials at one set of values."""

    trials: list[Line]

    @property
    def failures(self) -> int:
        return sum(trial["outcome"] != "pass" for trial in self.trials)


@dataclass
class Example:
    """One finding: a kind of failure, at one fidelity and under one law."""

    failing: Line
    alike: int  # trials at its values that failed in the same way
    runs: int
    passing: Line | None
    passing_runs: int
    law: Law | None
    by_chance: bool


def _points(results: StudyResults) -> list[Point]:
    points: dict[tuple[str, ...], Point] = {}
    for trial in filter(is_evidence, results.trials):
        points.setdefault(tuple(trial[axis] for axis in results.matrix.axes), Point([])).trials.append(trial)
    return list(points.values())


def _cost(results: StudyResults, trial: Line, share: float, at_edge: bool) -> tuple[float, ...]:
    """The allocation counts first; then the surest failure, and then one at a boundary."""
    values, axis = results.values(trial), results.across
    shape = shape_of(values | results.matrix.quantities(values))
    duration = math.floor(math.log2(max(number(trial["seconds"]) or 0, 8)))  # less than that is noise
    size = abs(number(trial.get(axis, "")) or 0)
    return shape.nodes, shape.gpus_per_node, shape.ranks * shape.threads, -share, not at_edge, duration, size


def _nearest_pass(results: StudyResults, failing: Line, passing: Sequence[Point]) -> Point | None:
    matrix, axis = results.matrix, results.across
    keys = [*map(names_in, matrix.study.matrix), list(matrix.study.search)]
    places = {name: {text: at for at, text in enumerate(results.order(name))} for name in matrix.axes}

    def steps(name: str, trial: Line) -> float:
        if name == matrix.searched and all(
            isinstance(results.value(name, each[name]), int) for each in (trial, failing)
        ):
            return abs(int(trial[name]) - int(failing[name]))
        return abs(places[name].get(trial[name], 0) - places[name].get(failing[name], 0))

    def distance(point: Point) -> tuple[float, ...]:
        trial = point.trials[0]
        changed = [name for name in matrix.axes if trial[name] != failing[name]]
        moved = [names for names in keys if set(names) & set(changed)]
        elsewhere = sum(axis not in names for names in moved)
        return (
            trial["fidelity"] != failing["fidelity"],
            len(moved),
            elsewhere,
            len(changed),
            sum(steps(name, trial) for name in changed),
        )

    return min(passing, key=distance, default=None)


def failing_examples(results: StudyResults) -> list[Example]:
    if not set(results.findings["outcomes"]) - {"pass", "skipped", "infrastructure"}:
        return []
    points, axis = _points(results), results.across
    names = results.matrix.telling(beside=[axis])
    edges = {
        (*(line.get(name, "") for name in names), line["fails_at"])
        for line in results.thresholds
        if line["axis"] == axis
    }
    best: dict[tuple[str, str, int], tuple[tuple[float, ...], Line, int, int]] = {}
    for point in points:
        for outcome, alike in Counter(
            trial["outcome"] for trial in point.trials if trial["outcome"] != "pass"
        ).items():
            trial = next(trial for trial in point.trials if trial["outcome"] == outcome)
            law = next((index for index, law in enumerate(results.laws) if covers(law, trial)), -1)
            runs = len(point.trials)
            at_edge = tuple(trial.get(name, "") for name in (*names, axis)) in edges
            cost = _cost(results, trial, round(alike / runs, 1), at_edge)
            finding = (outcome, trial["fidelity"], law)
            if finding not in best or cost < best[finding][0]:
                best[finding] = (cost, trial, alike, runs)
    bands = {
        tuple(line.get(name, "") for name in names): line["passes_at"]
        for line in results.thresholds
        if line["axis"] == axis and line["status"] == "band"
    }

    def safe_at(trial: Line) -> str | None:
        return bands.get(tuple(trial[name] for name in names))

    # Where failure is a matter of chance, a pass inside the band was luck.
    clean = [
        point
        for point in points
        if not point.failures and safe_at(point.trials[0]) in (None, point.trials[0].get(axis))
    ]
    examples = []
    for (*_, law), (_, trial, alike, runs) in best.items():
        near = _nearest_pass(results, trial, clean)
        passing, passing_runs = (near.trials[0], len(near.trials)) if near else (None, 0)
        examples.append(
            Example(
                trial,
                alike,
                runs,
                passing,
                passing_runs,
                results.laws[law] if law >= 0 else None,
                alike < runs or safe_at(trial) is not None,
            )
        )
    return examples
