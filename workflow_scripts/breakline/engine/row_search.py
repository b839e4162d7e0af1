"""Joins a row's stored trials to the pure search."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial

from breakline.engine.inquiry import Inquiry, space_of
from breakline.engine.quantities import law_quantities, law_values
from breakline.model.boundaries import Observation, Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.search.conclusion import Reading
from breakline.search.prediction import SolvedRow, Values, expected_boundaries, suspects
from breakline.search.space import Hints
from breakline.search.strategy import most_trials, next_values
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.searches import Search


def observation(number: int, trial: Measured) -> Observation:
    return Observation(number, trial.own_outcome, trial.is_rejection)


class RowSearch(Inquiry):
    """The search knows each value by an integer, which `number` and `value` translate."""

    def __init__(self, store: Store, row: Row, run: str = "", like: Search | None = None) -> None:
        """With `run`, earlier skips are in doubt. Real numbers get the integers that they have in `like`."""
        super().__init__(store, row, run)
        self.axis = store.matrix.searched or ""
        self.search = search = self.ranges[self.axis]
        self._numbering = like if like and like.is_real and search.is_real else search
        self.value = self._numbering.value
        self.space = space_of(search, is_numeric=self.axis in store.matrix.numeric, numbering=self._numbering)
        # What the first trial was told stays with the row, so that its search always replays alike.
        self.prior = next((each.start.prior for each in store.evidence(row)), None)
        self._carried: tuple[int, ...] = ()
        self._observations: dict[tuple[str, Outcome], Observation] = {}

    def number(self, value: Value) -> int:
        return self._numbering.number(value) or 0

    def _values(self, number: int) -> Row:
        return self.row | {self.axis: self.value(number)}

    def seen(self) -> list[Observation]:
        known, trials = self._observations, self.observed()
        for each in (each for each in trials if (each.id, each.outcome) not in known):
            known[each.id, each.outcome] = observation(self.number(each.values[self.axis]), each)
        return [known[each.id, each.outcome] for each in trials]

    @cached_property
    def hints(self) -> Hints:
        """Made once, after `learn`: the search caches what it learns of these quantities."""
        matrix, prior = self._matrix, self.prior or Prior()

        def quantity(name: str, number: int) -> float:
            return law_quantities(matrix, self._values(number)).get(name, math.nan)

        moving = [
            name for name, text in matrix.study.quantities.items() if self.axis in matrix.axes_behind(text)
        ]
        return Hints(
            quantities={name: partial(quantity, name) for name in moving},
            divisors={name: value for name, value in self.row.items() if isinstance(value, int)},
            prior=replace(prior, suspects=prior.suspects + self._carried),
            repeats=matrix.study.repeats,
            effort=matrix.study.effort,
            excludes=cache(lambda number: self._excludes(self._values(number)))
            if matrix.value_exclusions
            else None,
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

    def _wanted(self, count: int, running: list[Row]) -> list[Row]:
        numbers = [self.number(values[self.axis]) for values in running]
        return list(map(self._values, next_values(self.reading(), count, numbers)))

    def is_established(self) -> bool:
        return self.reading().is_established

    def solved(self) -> SolvedRow:
        return SolvedRow.of(law_values(self._matrix, self.row), self.reading())

    def _trial_counts(self) -> tuple[int, int]:
        size, repeats = self.space.last + 1, self._matrix.study.repeats
        halvings = min(size, 1 / (self.space.precision or 1 / size)) if self.space.scale else size
        return min(size + 6, int(halvings).bit_length() + 24) + 2 * (repeats - 1), most_trials(repeats)
