"""Joins a grid's stored trials to its boundaries and its comparison."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Self

from breakline.kinds import ways
from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.choosing import list_space
from breakline.kinds.cliff.courses import Course, course_of_grid, slow_trials, with_cliffs
from breakline.kinds.grid.boundaries import grid_boundaries
from breakline.kinds.grid.lines import RowLine, grid_lines
from breakline.kinds.inquiry import Expectation, RowInquiry
from breakline.kinds.lines import TrialLine, thresholds_of
from breakline.kinds.metrics import goals_of
from breakline.model.boundaries import Observation, Row, Threshold
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict, Verdict
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.verdicts.changes import FEWEST_RUNS
from breakline.verdicts.rows import CONFIRMING_RUNS, Goal, RowRuns, compare_rows


class GridRow(RowInquiry):
    def __init__(self, store: Store, row: Row, expected: Sequence[Outcome] = ()) -> None:
        self._store, self.row, self._expected = store, row, expected

    def _runs_lacking(self) -> int:
        study, evidence = self._store.matrix.study, self._store.evidence(self.row)
        # A second run shows what varies by itself, for a comparison with a later campaign.
        runs = max(study.repeats, 2 if study.compare is not None and not study.reference else 1)
        # A few more runs show whether a difference from the baseline was chance.
        if self._expected and any(each.outcome not in self._expected for each in evidence):
            runs = max(runs, CONFIRMING_RUNS)
        # A later campaign can tell a worse metric from noise far better if this one has shown that noise.
        if "repeats" not in study.model_fields_set and self._measures_goals(evidence):
            runs = max(runs, FEWEST_RUNS)
        return runs - len(evidence)

    def _measures_goals(self, evidence: Sequence[Measured]) -> bool:
        goals = [name for name, each in self._store.matrix.study.metrics.items() if each.better]

        def has_a_number(trial: Measured) -> bool:
            return trial.ran_through and any(trial.number(name) is not None for name in goals)

        return bool(goals) and all(map(has_a_number, evidence))

    def wanted(self) -> list[Row]:
        return [self.row] if self._runs_lacking() > 0 else []

    def is_over(self) -> bool:
        return len(self._store.evidence(self.row)) >= self._store.matrix.study.repeats

    def trials_left(self) -> tuple[int, int]:
        left = max(self._runs_lacking(), 1)
        return left, left


def trials_on(store: Store, line: RowLine) -> TrialLine:
    return TrialLine(line.others, line.axis, [each for row in line.rows for each in store.evidence(row)])


def _runs(evidence: Sequence[Measured], metrics: Sequence[str]) -> RowRuns:
    numbers: dict[str, list[float]] = {name: [] for name in metrics}
    leaks: dict[str, list[tuple[float, float, float]]] = {}
    for trial in evidence:
        for name in metrics:
            if trial.outcome is Outcome.PASS and (number := trial.number(name)) is not None:
                numbers[name].append(number)
        for leak in trial.leaks:
            low, high = leak.rate_interval
            leaks.setdefault(f"{leak.resource} per {leak.per}", []).append((low, leak.rate, high))
    return RowRuns([each.outcome for each in evidence], numbers, leaks)


class Grid(AlongAxes):
    def row(self, row: Row, expected: Expectation | None = None) -> GridRow:
        return GridRow(self.store, row, expected.outcomes if expected else ())

    @cached_property
    def _courses(self) -> dict[tuple[str, str], Course]:
        if not self.matrix.study.cliff:
            return {}
        lines = (trials_on(self.store, line) for line in self.row_lines if line.axis in self.matrix.numeric)
        return {(str(line.row), line.axis): course_of_grid(self.matrix, line) for line in lines}

    @property
    def courses(self) -> list[Course]:
        return list(self._courses.values())

    @cached_property
    def as_read(self) -> Store:
        slow = [trial for course in self.courses for trial in slow_trials(course)]
        return self.store.copy_with(slow) if slow else self.store

    @cached_property
    def row_lines(self) -> list[RowLine]:
        return list(grid_lines(self.matrix))

    @cached_property
    def lines(self) -> list[TrialLine]:
        return [trials_on(self.as_read, line) for line in self.row_lines]

    @cached_property
    def thresholds(self) -> list[Threshold]:
        return [threshold for line in self.row_lines for threshold in self.thresholds_along(line)]

    @cached_property
    def accidents(self) -> dict[str, Measured]:
        return ways.accidents(list(self.store.trials()), with_passes=True)

    def thresholds_along(self, line: RowLine) -> list[Threshold]:
        order = list(dict.fromkeys(row.get(line.axis, "") for row in line.rows))
        if line.axis in self.matrix.numeric:
            order.sort(key=float)
        position = {value: index for index, value in enumerate(order)}
        trials = trials_on(self.store, line)
        runs = (self.accidents.get(each.id, each) for each in trials.evidence)
        seen = [
            Observation(position[each.values.get(line.axis, "")], each.outcome, each.is_rejection)
            for each in runs
        ]
        boundaries = grid_boundaries(list_space(order, is_numeric=False), seen)
        if not line.axis:
            boundaries = [replace(each, passes_at=None, fails_at=None) for each in boundaries]
        found = thresholds_of(self.store, trials, line.rows, boundaries, order.__getitem__)
        course = self._courses.get((str(line.others), line.axis))
        return with_cliffs(found, course) if course else found

    def compare(self, before: Self, rows: Sequence[Row]) -> list[RowVerdict]:
        goals = goals_of(self.matrix) | {"seconds": Goal(True, self.matrix.study.time_tolerance)}
        names = list(goals)
        pairs = [
            (_runs(before.store.evidence(row), names), _runs(self.store.evidence(row), names)) for row in rows
        ]
        verdicts = []
        for row, change, (was, now) in zip(
            rows, compare_rows(pairs, goals, self.matrix.studies_compared), pairs, strict=True
        ):
            is_lost = change.verdict is Verdict.NOT_COMPARABLE
            verdicts.append(RowVerdict(row, change, Counter(was.outcomes), Counter(now.outcomes), is_lost))
        return verdicts


INQUIRY = Grid
