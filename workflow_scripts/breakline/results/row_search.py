"""Joins a row's stored trials to the pure search."""

import contextlib
import math
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from breakline.results.store import Store
from breakline.search.conclusion import conclude
from breakline.search.formulas import ITEMSIZE
from breakline.search.model import Boundary, Hints, Observation, Space
from breakline.search.prediction import SolvedRow, expected_boundaries
from breakline.search.strategy import most_trials, next_value
from breakline.study.expressions import itemsize
from breakline.study.matrix import Matrix, Row
from breakline.study.values import Value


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


class RowSearch:
    def __init__(self, store: Store, row: Row) -> None:
        self._store, self._matrix, self.row = store, store.matrix, row
        self.axis = store.matrix.searched or ""
        self.search = search = store.matrix.search(row)
        self.space = (
            Space(0, len(search.values) - 1, ordinal=True)
            if search.values
            else Space(search.min or 0, search.max or 0, search.step, search.precision)
        )
        # What the first trial was told stays with the row, so that its search always replays alike.
        self.prior: dict[str, Any] = next((each.record.get("prior", {}) for each in store.evidence(row)), {})

    def value(self, position: int | None) -> Value | None:
        return self.search.values[position] if self.search.values and position is not None else position

    def position(self, value: Any) -> int:
        return self.search.values.index(value) if self.search.values else int(value)

    def seen(self) -> list[Observation]:
        return [
            Observation(
                self.position(each.trial.values[self.axis]), each.outcome.name, each.record.get("steps")
            )
            for each in self._store.evidence(self.row)
        ]

    def _hints(self) -> Hints:
        matrix = self._matrix

        def quantity(name: str, position: int) -> float:
            return law_quantities(matrix, self.row | {self.axis: position}).get(name, math.nan)

        moving = [
            name for name, text in matrix.study.quantities.items() if self.axis in matrix.axes_behind(text)
        ]
        return Hints(
            quantities={} if self.space.ordinal else {name: partial(quantity, name) for name in moving},
            divisors={name: value for name, value in self.row.items() if isinstance(value, int)},
            expected=tuple((passes, fails) for passes, fails in self.prior.get("expected", ())),
            from_baseline=self.prior.get("from_baseline", False),
            repeats=matrix.study.repeats,
        )

    def predict_from(self, earlier: Sequence[SolvedRow]) -> None:
        values = law_values(self._matrix, self.row)
        quantities_of = partial(law_quantities, self._matrix)
        if expected := expected_boundaries(self.space, earlier, values, quantities_of, self.axis):
            self.prior = {"expected": expected}

    def out_of_budget(self) -> bool:
        budget, evidence = self.search.budget, self._store.evidence(self.row)
        spent = sum(each.record["seconds"] for each in evidence)
        return len(evidence) >= (budget.trials or math.inf) or spent >= (budget.time or math.inf)

    def next_values(self) -> Row | None:
        position = None if self.out_of_budget() else next_value(self.space, self.seen(), self._hints())
        value = self.value(position)
        return None if value is None else self.row | {self.axis: value}

    def boundaries(self) -> list[Boundary]:
        return conclude(self.space, self.seen(), self._hints())

    def solved(self) -> SolvedRow:
        return SolvedRow(law_values(self._matrix, self.row), self.boundaries())

    def trials_left(self) -> tuple[int, int]:
        """About how many a deterministic bug takes, and the most that any can."""
        done = len(self._store.evidence(self.row))
        size = (self.space.high - self.space.low) // self.space.step + 1
        most = min(most_trials(self._hints()), self.search.budget.trials or math.inf) - done
        usual = min(size + 6, size.bit_length() + 18) + 2 * (self._matrix.study.repeats - 1)
        return int(min(max(usual - done, 4), most)), int(most)
