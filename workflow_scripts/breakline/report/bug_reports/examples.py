"""Picks, for each finding, the cheapest failing trial and the passing trial nearest to it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from breakline.model.boundaries import Status
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.presenter import NamedFailure
from breakline.report.study_results import StudyResults, values_of
from breakline.store.measured import Measured
from breakline.study.axes import names_in
from breakline.text import as_float


@dataclass
class _Point:
    """The trials at one set of values."""

    trials: list[Measured]

    @property
    def failures(self) -> int:
        return sum(trial.outcome.is_failure for trial in self.trials)


@dataclass
class Example:
    """One finding: a kind of failure, at one fidelity and under one law."""

    failing: Measured
    alike: int  # trials at its values that failed in the same way
    runs: int
    passing: Measured | None
    passing_runs: int
    law: Law | None
    by_chance: bool
    explanation: Sequence[str] = ()  # in place of the law
    where: str = ""  # see NamedFailure, also for the next
    culprits: Sequence[str] = ()


def _points(results: StudyResults) -> list[_Point]:
    points: dict[str, _Point] = {}
    for trial in (trial for trial in results.trials if trial.outcome.is_evidence):
        points.setdefault(trial.start.key, _Point([])).trials.append(trial)
    return list(points.values())


def _cost(results: StudyResults, trial: Measured, share: float, at_edge: bool) -> tuple[float, ...]:
    """One that tools have looked at counts first; then the allocation, the surest failure and a boundary."""
    shape, is_examined = (
        trial.trial.shape,
        any(each.start.tool for each in results.answer.store.reruns.get(trial.start.key, ())),
    )
    duration = math.floor(math.log2(max(trial.seconds, 8)))  # less than that is noise
    size = abs(as_float(str(trial.values.get(results.across))) or 0)
    allocation = shape.nodes, shape.gpus_per_node, shape.ranks * shape.threads
    return not is_examined, *allocation, -share, not at_edge, duration, size


def _nearest_pass(results: StudyResults, failing: Measured, passing: Sequence[_Point]) -> _Point | None:
    matrix, axis = results.matrix, results.across
    keys = [*map(names_in, matrix.study.matrix), *([axis] for axis in matrix.free_axes)]
    places = {name: {value: at for at, value in enumerate(results.order(name))} for name in matrix.axes}

    def steps(name: str, trial: Measured) -> float:
        one, other = trial.values[name], failing.values[name]
        if name in matrix.free_axes and isinstance(one, int) and isinstance(other, int):
            return abs(one - other)
        return abs(places[name].get(one, 0) - places[name].get(other, 0))

    def distance(point: _Point) -> tuple[float, ...]:
        trial = point.trials[0]
        changed = [name for name in matrix.axes if trial.values[name] != failing.values[name]]
        moved = [names for names in keys if set(names) & set(changed)]
        elsewhere = sum(axis not in names for names in moved)
        return (
            trial.fidelity != failing.fidelity,
            len(moved),
            elsewhere,
            len(changed),
            sum(steps(name, trial) for name in changed),
        )

    return min(passing, key=distance, default=None)


def _named_example(results: StudyResults, named: NamedFailure) -> Example:
    failing = next(trial for trial in results.trials if trial.id == named.trial_id)
    own = [trial for trial in results.trials if trial.values == failing.values]
    alike = sum(trial.outcome is failing.outcome and trial.failure.is_same(failing.failure) for trial in own)
    passing = [
        trial for trial in results.trials if trial.values == named.passing and trial.outcome is Outcome.PASS
    ]
    first = next(iter(passing), None)
    example = Example(failing, alike, len(own), first, len(passing), None, alike < len(own))
    return replace(example, explanation=named.explanation, where=named.where, culprits=named.culprits)


def failing_examples(results: StudyResults) -> list[Example]:
    if not failures_in(results.findings.outcomes):
        return []
    if (named := results.presenter.named_failures()) is not None:
        return [_named_example(results, each) for each in named]
    points, axis = _points(results), results.across
    names = [
        *results.matrix.row_naming_axes(beside=[axis]),
        *(name for name in results.matrix.free_axes if name != axis),
    ]
    edges = {(*values_of(line.row, names), line.fails_at) for line in results.thresholds if line.axis == axis}
    best: dict[tuple[Outcome, str, int], tuple[tuple[float, ...], Measured, int, int]] = {}
    for point in points:
        for outcome in dict.fromkeys(trial.outcome for trial in point.trials if trial.outcome.is_failure):
            trial = next(trial for trial in point.trials if trial.outcome == outcome)
            alike = sum(
                each.outcome is outcome and each.failure.is_same(trial.failure) for each in point.trials
            )
            law = next((index for index, law in enumerate(results.laws) if law.covers(trial.values)), -1)
            runs = len(point.trials)
            at_edge = values_of(trial.values, (*names, axis)) in edges
            cost = _cost(results, trial, round(alike / runs, 1), at_edge)
            finding = (outcome, trial.fidelity, law)
            if finding not in best or cost < best[finding][0]:
                best[finding] = (cost, trial, alike, runs)
    bands = {
        values_of(line.row, names): line.passes_at
        for line in results.thresholds
        if line.axis == axis and line.status == Status.BAND
    }

    def is_safe(trial: Measured) -> bool:
        """Where failure is a matter of chance, a pass inside the band was luck."""
        return bands.get(values_of(trial.values, names), value := trial.values.get(axis)) == value

    clean = [point for point in points if not point.failures and is_safe(point.trials[0])]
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
                alike < runs or values_of(trial.values, names) in bands,
            )
        )
    return examples
