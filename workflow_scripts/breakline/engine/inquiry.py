"""What all rows that choose their own trials have in common: searches, shrinks and frontiers."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence

from breakline.errors import UserError
from breakline.model.boundaries import Row, Value
from breakline.model.records import Prior
from breakline.search.space import Space
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.searches import Search
from breakline.study.trials import describe_row


def list_space(values: Sequence[Value], *, is_numeric: bool) -> Space:
    numbers = tuple(map(float, values)) if is_numeric else ()
    sizes = numbers if numbers and numbers[0] > 0 and list(numbers) == sorted(numbers) else ()
    return Space(0, len(values) - 1, ordinal=True, sizes=sizes, spell=lambda number: _spelt(values[number]))


def space_of(search: Search, *, is_numeric: bool, numbering: Search | None = None) -> Space:
    """With `numbering`, real numbers get the integers that they have there."""
    if search.values:
        return list_space(search.values, is_numeric=is_numeric)
    own = numbering or search
    return Space(
        *own.span_of(search),
        search.closeness,
        scale=search.real_scale,
        spell=lambda number: _spelt(own.value(number)),
    )


def _spelt(value: Value) -> str:
    return value if isinstance(value, str) else f"{value:,}"


class Inquiry(ABC):
    prior: Prior | None = None

    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        """With `run`, earlier skips are in doubt; see Store.observed."""
        self._store, self._matrix, self._run = store, store.matrix, run
        self.row = {axis: row[axis] for axis in store.matrix.row_axes}
        self.ranges = store.matrix.ranges(self.row)
        budgets = [store.matrix.study.budget, *(each.budget for each in self.ranges.values())]
        self._allowed_trials = min(each.trials or math.inf for each in budgets)
        self.allowed_seconds = min(each.time or math.inf for each in budgets)

    @abstractmethod
    def _wanted(self, count: int, running: list[Row]) -> list[Row]: ...

    @abstractmethod
    def is_established(self) -> bool:
        """Whether it has its answer. What the strategy would try next has no say."""

    @abstractmethod
    def _trial_counts(self) -> tuple[int, int]:
        """About how many a deterministic bug takes in all, and the most that any can."""

    def is_released(self) -> bool:
        """Whether an earlier release finished it."""
        return False

    def observed(self) -> list[Measured]:
        return self._store.observed(self.row, self._run)

    def running(self) -> list[Row]:
        return [start.values for start in self._store.running_in(self.row)]

    def _excludes(self, values: Row) -> bool:
        try:
            return self._matrix.excludes(values)
        except ValueError as error:
            raise UserError(f"{self._matrix.name}: {error} (at {describe_row(values)})") from None

    def _room(self) -> float:
        """The trials that it may still run."""
        observed = self.observed()
        ran = [each for each in observed if not each.end.fault]
        if self.allowed_seconds < math.inf and sum(each.seconds for each in ran) >= self.allowed_seconds:
            return 0
        return min(self._allowed_trials - len(ran), self._trial_counts()[1] - len(observed))

    def out_of_budget(self) -> bool:
        return self._room() <= 0

    def next_values(self) -> list[Row]:
        running = self.running()
        count = int(min(self._matrix.study.parallel, self._room())) - len(running)
        return self._wanted(count, running) if count > 0 and not self.is_released() else []

    def is_over(self) -> bool:
        return bool(self._store.evidence(self.row)) and (self.out_of_budget() or self.is_established())

    def trials_left(self) -> tuple[int, int]:
        usual, most = self._trial_counts()[0] - len(self._store.evidence(self.row)), int(self._room())
        return min(max(usual, 4), most), most
