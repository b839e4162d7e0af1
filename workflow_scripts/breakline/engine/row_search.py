"""Joins a row's stored trials to the pure search."""

import contextlib
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

from breakline.errors import UserError
from breakline.model.boundaries import Observation, Row, Value
from breakline.model.records import Prior
from breakline.search.conclusion import Reading
from breakline.search.formulas import ITEMSIZE
from breakline.search.prediction import SolvedRow, Values, expected_boundaries, suspects
from breakline.search.space import Hints, Space
from breakline.search.strategy import most_trials, next_values
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.expressions import itemsize
from breakline.study.matrix import Matrix, describe_row
from breakline.study.schema import MOST_PARALLEL
from breakline.study.searches import Search


def law_values(matrix: Matrix, values: Mapping[str, Any]) -> dict[str, Any]:
    """The values that laws are made of: numbers as numbers, and the item size of a type's name."""
    found = matrix.as_numbers(values)
    for name, value in values.items():
        if "type" in name.lower() or name.lower() == "precision":
            with contextlib.suppress(ValueError):
                found.setdefault(ITEMSIZE, itemsize(value))
    return found


def law_quantities(matrix: Matrix, values: Mapping[str, Any]) -> dict[str, float]:
    found = matrix.quantities(values).items()
    return {
        name: value for name, value in found if isinstance(value, int | float) and not isinstance(value, bool)
    }


def evaluate(matrix: Matrix, quantity: str, values: Mapping[str, Any]) -> float | None:
    """`quantity` is declared, an axis, or a product or ratio of axes."""
    known = law_values(matrix, values)
    if quantity in matrix.study.quantities:
        return law_quantities(matrix, known).get(quantity)
    result: float = 1
    for operator, name in re.findall(r"([*/]?)(\w+)", quantity):
        factor = known.get(name)
        if not isinstance(factor, int | float) or (operator == "/" and not factor):
            return None
        result = result / factor if operator == "/" else result * factor
    return result


def list_space(values: Sequence[Value], *, is_numeric: bool) -> Space:
    numbers = tuple(map(float, values)) if is_numeric else ()
    sizes = numbers if numbers and numbers[0] > 0 and list(numbers) == sorted(numbers) else ()
    return Space(0, len(values) - 1, ordinal=True, sizes=sizes, spell=lambda number: _spelt(values[number]))


def _spelt(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:,}"


def observation(number: int, trial: Measured) -> Observation:
    return Observation(number, trial.outcome, trial.is_rejection)


class RowSearch:
    """The search knows each value by an integer, which `number` and `value` translate."""

    def __init__(self, store: Store, row: Row, run: str = "", like: Search | None = None) -> None:
        """With `run`, earlier skips are in doubt. Real numbers get the integers that they have in `like`."""
        self._store, self._matrix, self._run = store, store.matrix, run
        self.row = {axis: row[axis] for axis in store.matrix.row_axes}
        self.axis = store.matrix.searched or ""
        self.search = search = store.matrix.search(self.row)
        self._numbering = like if like and like.is_real and search.is_real else search
        self.value = self._numbering.value
        if search.values:
            self.space = list_space(search.values, is_numeric=self.axis in store.matrix.numeric)
        else:
            self.space = Space(
                *self._numbering.span_of(search), search.closeness, scale=search.real_scale, spell=self._spell
            )
        # What the first trial was told stays with the row, so that its search always replays alike.
        self.prior = next((each.start.prior for each in store.evidence(row)), None)
        self._carried: tuple[int, ...] = ()
        self._observations: dict[str, Observation] = {}

    def _spell(self, number: int) -> str:
        return _spelt(self.value(number))

    def number(self, value: Value) -> int:
        return self._numbering.number(value) or 0

    def _values(self, number: int) -> Row:
        return self.row | {self.axis: self.value(number)}

    def seen(self) -> list[Observation]:
        known, trials = self._observations, self._store.observed(self.row, self._run)
        for each in (each for each in trials if each.id not in known):
            known[each.id] = observation(self.number(each.values[self.axis]), each)
        return [known[each.id] for each in trials]

    @cached_property
    def hints(self) -> Hints:
        """Made once, after `learn`: the search caches what it learns of these quantities."""
        matrix, prior = self._matrix, self.prior or Prior()

        def quantity(name: str, number: int) -> float:
            return law_quantities(matrix, self._values(number)).get(name, math.nan)

        def excludes(number: int) -> bool:
            try:
                return matrix.excludes(self._values(number))
            except ValueError as error:
                raise UserError(f"{matrix.name}: {error} (at {describe_row(self._values(number))})") from None

        moving = [
            name for name, text in matrix.study.quantities.items() if self.axis in matrix.axes_behind(text)
        ]
        return Hints(
            quantities={name: partial(quantity, name) for name in moving},
            divisors={name: value for name, value in self.row.items() if isinstance(value, int)},
            prior=replace(prior, suspects=prior.suspects + self._carried),
            repeats=matrix.study.repeats,
            effort=matrix.study.effort,
            excludes=cache(excludes) if matrix.value_exclusions else None,
        )

    def learn(self, others: Sequence[SolvedRow], baseline: Prior | None) -> None:
        """Laws are consulted before the first trial, and rules at any time."""
        values = law_values(self._matrix, self.row)
        self._carried = suspects(self.space, others, values)
        if self._store.evidence(self.row):
            return

        def quantities_of(row: Values) -> dict[str, float]:
            number = int(row[self.axis])
            return law_quantities(self._matrix, {**row, self.axis: self.value(number)})

        expected = (
            ()
            if baseline and baseline.expected
            else expected_boundaries(self.space, others, values, quantities_of, self.axis)
        )
        self.prior = (
            replace(baseline or Prior(), expected=expected, from_baseline=False) if expected else baseline
        )

    def reading(self) -> Reading:
        return Reading(self.space, self.seen(), self.hints)

    def running(self) -> list[int]:
        return [self.number(start.values[self.axis]) for start in self._store.running_in(self.row)]

    def _spent(self) -> tuple[int, float]:
        ran = [each for each in self._store.observed(self.row, self._run) if not each.end.fault]
        return len(ran), sum(each.seconds for each in ran)

    def out_of_budget(self) -> bool:
        budget = self.search.budget
        trials, seconds = self._spent() if budget.trials or budget.time else (0, 0)
        return trials >= (budget.trials or math.inf) or seconds >= (budget.time or math.inf)

    def is_released(self) -> bool:
        """Whether a release that knew no `effort` finished it, and the study asks for no more."""
        evidence, study = self._store.evidence(self.row), self._matrix.study
        asks_for_more = "effort" in study.model_fields_set and study.effort != "quick"
        return (
            bool(evidence)
            and evidence[-1].start.is_format_1
            and not asks_for_more
            and self.reading().is_established
        )

    def next_values(self) -> list[Row]:
        if self.out_of_budget() or self.is_released():
            return []
        running, most = self.running(), self.search.budget.trials
        count = min(self._matrix.study.parallel, most - self._spent()[0] if most else MOST_PARALLEL)
        return list(map(self._values, next_values(self.reading(), count - len(running), running)))

    def is_over(self) -> bool:
        """Whether it has its answer, or may run no more. What the strategy would try next has no say."""
        spent = self.out_of_budget() or len(self.seen()) >= most_trials(self.hints)
        return bool(self._store.evidence(self.row)) and (spent or self.reading().is_established)

    def solved(self) -> SolvedRow:
        return SolvedRow.of(law_values(self._matrix, self.row), self.reading())

    def trials_left(self) -> tuple[int, int]:
        """About how many a deterministic bug takes, and the most that any can."""
        done, size = len(self._store.evidence(self.row)), self.space.last + 1
        most = min(most_trials(self.hints), self.search.budget.trials or math.inf) - done
        halvings = min(size, 1 / (self.space.precision or 1 / size)) if self.space.scale else size
        usual = min(size + 6, int(halvings).bit_length() + 24) + 2 * (self._matrix.study.repeats - 1)
        return int(min(max(usual - done, 4), most)), int(most)
