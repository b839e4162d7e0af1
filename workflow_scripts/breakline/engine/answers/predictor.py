"""What the findings say of a point that may never have run. None is the answer wherever they do not say."""

import itertools
from collections.abc import Iterable, Sequence
from fractions import Fraction
from functools import cached_property

from breakline.engine.answers.answer import Answer
from breakline.engine.lines import Line, lines
from breakline.engine.quantities import evaluate
from breakline.engine.row_frontier import RowFrontier
from breakline.engine.row_search import RowSearch
from breakline.engine.thresholds import case_inquiries
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome
from breakline.store.measured import Measured

_Placed = Sequence[tuple[float, Outcome]]


def _agreed(outcomes: Iterable[Outcome | None]) -> Outcome | None:
    distinct = set(outcomes)
    return distinct.pop() if len(distinct) == 1 else None


def _by_neighbours(placed: _Placed, target: float) -> Outcome | None:
    """The outcome of the nearest trials on both sides, if they agree."""
    below = max((at for at, _ in placed if at <= target), default=None)
    above = min((at for at, _ in placed if at >= target), default=None)
    enclosed = below is not None and above is not None
    return _agreed(outcome for at, outcome in placed if at in (below, above)) if enclosed else None


class Predictor:
    def __init__(self, answer: Answer) -> None:
        self._answer, self._matrix = answer, answer.matrix
        self._evidence = [each for each in answer.trials if each.outcome.is_evidence]

    def predict(self, values: Row) -> Outcome | None:
        """An axis that is left out stands for all its planned values."""
        if not values.keys() >= set(self._matrix.free_axes):
            return None
        planned = [
            row for row in self._matrix.rows if all(row[axis] == values.get(axis, row[axis]) for axis in row)
        ]
        free = [axis for axis in self._matrix.row_axes if axis not in values]
        choices = itertools.product(*(self._matrix.columns[axis] for axis in free))
        rows = planned or (dict(zip(free, choice, strict=True)) for choice in choices)
        return _agreed(self._at(row | values) for row in rows)

    def is_estimate(self, values: Row) -> bool:
        own = (each for each in self._frontiers.values() if each.row.items() <= (each.row | values).items())
        return any(each.is_estimate(each.row | values) for each in own)

    def beyond_trials(self, values: Row) -> dict[str, tuple[Value, Value]]:
        """The axes along which a point lies outside all trials, with the values that those span."""
        spans = {}
        for axis in (axis for axis in values if axis in self._matrix.numeric and self._evidence):
            tried = sorted((each.values[axis] for each in self._evidence), key=Fraction)
            if not Fraction(tried[0]) <= Fraction(values[axis]) <= Fraction(tried[-1]):
                spans[axis] = tried[0], tried[-1]
        return spans

    @cached_property
    def _frontiers(self) -> dict[tuple[Value, ...], RowFrontier]:
        store = self._answer.store
        return {
            store.row_key(each.row): each for each in case_inquiries(store) if isinstance(each, RowFrontier)
        }

    def _at(self, point: Row) -> Outcome | None:
        history = [each for each in self._answer.store.history(point) if each.values == point]
        through = [line for line in self._lines if line.row.items() <= point.items()]
        if history:
            is_stray = any(
                point.get(each.axis) in each.strays
                for each in self._answer.thresholds
                if each.row.items() <= point.items()
            )
            return (
                Outcome.PASS
                if is_stray
                else _agreed(each.outcome for each in history if each.outcome.is_evidence)
            )
        if self._matrix.has_cases:
            frontier = self._frontiers.get(self._answer.store.row_key(point))
            return frontier.outcome_at(point) if frontier else None
        if through:
            return _agreed(self._along(line, point[line.axis]) for line in through)
        return _agreed(self._by_law(law, point) for law in self._answer.laws if self._reaches(law, point))

    @cached_property
    def _lines(self) -> list[Line]:
        """Less those along which other axes vary too."""
        every = lines(self._answer.store)
        return [line for line in every if line.axis and len(line.row) + 1 == len(self._matrix.axes)]

    def _along(self, line: Line, value: Value) -> Outcome | None:
        found = [each for each in self._answer.thresholds if (each.row, each.axis) == (line.row, line.axis)]
        is_measured = self._matrix.study.cliff or any(
            each.zone and each.status is Status.FOUND for each in found
        )
        if is_measured and line.axis in self._matrix.numeric:
            spans = (sorted(map(float, each.ends)) for each in found if len(each.ends) == 2)
            if any(low < float(value) < high for low, high in spans):
                return None
        elif self._matrix.searched:
            search = RowSearch(self._answer.store, line.row)
            is_known = search.search.covers(value) and all(
                each.status is not Status.INCOMPLETE for each in found
            )
            return search.reading().outcome_at(search.number(value)) if is_known else None
        if line.axis not in self._matrix.numeric:
            return None

        def place(value: Value) -> float:
            return value if isinstance(value, int) else float(value)

        strays = {stray for each in found for stray in each.strays}
        placed = [
            (
                place(each.values[line.axis]),
                Outcome.PASS if each.values[line.axis] in strays else each.outcome,
            )
            for each in line.evidence
        ]
        outcome = _by_neighbours(placed, place(value))
        if not (unsure := next((each for each in found if not _is_sharp(each)), None)):
            return outcome
        if unsure.status is Status.BAND and unsure.passes_at is not None and outcome is Outcome.PASS:
            # Beyond the last safe value, runs that passed may have been lucky.
            safe, failing = place(unsure.passes_at), [at for at, each in placed if each.is_failure]
            return outcome if all((place(value) - safe) * (at - safe) < 0 for at in failing) else None
        return None

    def _reaches(self, law: Law, point: Row) -> bool:
        """An axis that is no part of the law is known not to matter only where it was tried."""
        names = (name for cut in law.cuts for name in self._matrix.axes_behind(cut.quantity))
        parts, covered = set(names) & self._matrix.numeric, self._covered(law)
        for axis, value in point.items():
            tried = {each.values[axis] for each in covered}
            if value not in tried and (axis not in self._matrix.numeric or len(tried) < 2):
                return False
            if value not in tried and axis not in parts:
                low, high = min(map(float, tried)), max(map(float, tried))
                if not low < float(value) < high:
                    return False
        return law.covers(point)

    def _covered(self, law: Law) -> list[Measured]:
        return [each for each in self._evidence if law.covers(each.values)]

    def _by_law(self, law: Law, point: Row) -> Outcome | None:
        """Every quantity that fits the data must say the same."""
        outcomes = []
        for cut in law.cuts:
            target, ends = evaluate(self._matrix, cut.quantity, point), (cut.passes_to, cut.fails_from)
            if target is None or min(ends) < target < max(ends):
                return None
            placed = (
                (evaluate(self._matrix, cut.quantity, each.values), each) for each in self._covered(law)
            )
            outcomes.append(
                _by_neighbours([(at, each.outcome) for at, each in placed if at is not None], target)
            )
        return _agreed(outcomes)


def _is_sharp(threshold: Threshold) -> bool:
    return threshold.status in (Status.FOUND, Status.ALL_PASS, Status.ALL_FAIL)
