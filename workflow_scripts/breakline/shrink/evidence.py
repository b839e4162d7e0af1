"""What a shrink's trials show. A setting's position 0 is its simplest value, and its last the reported."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from breakline.search.cases import Case, Runs, moved
from breakline.search.space import Space
from breakline.search.tallies import Tallies


@dataclass(frozen=True)
class Setting:
    space: Space
    is_reversed: bool = False  # the simple end is the high one
    is_allocation: bool = False

    def number(self, position: int) -> int:
        """As its space knows it."""
        return (
            self.space.high - position * self.space.step if self.is_reversed else self.space.value(position)
        )

    def position(self, number: int) -> int:
        return (self.space.high - number) // self.space.step if self.is_reversed else self.space.floor(number)

    def is_narrow(self, low: int, high: int) -> bool:
        first, second = self.number(low), self.number(high)
        return high - low <= 1 or abs(second - first) <= self.space.precision * min(abs(first), abs(second))


def _broke_with_first_run(runs: Runs, reported: Case) -> bool:
    """All later runs fail alike, at the simplest case too, and the first did not: it left a lock, say."""
    if not runs.get(reported) or not any(reported) or (0,) * len(reported) not in runs:
        return False
    first, *later = runs[reported]
    later += [run for case in runs if case != reported for run in runs[case]]
    manners = {run.manner for run in later}
    return (
        all(run.outcome.is_failure for run in (first, *later))
        and len(manners) == 1
        and first.manner not in manners
    )


class Evidence(Tallies):
    """The settings come in the order in which simplicity counts."""

    def __init__(self, settings: Sequence[Setting], runs: Runs, excludes: Callable[[Case], bool]) -> None:
        self.settings, self.reported = settings, tuple(setting.space.last for setting in settings)
        self.is_broken = _broke_with_first_run(runs, self.reported)
        super().__init__(runs, excludes, self.reported, first_only=self.is_broken)

    @cached_property
    def smallest(self) -> Case | None:
        return min(filter(self.fails, self.alike), default=None)

    def simpler(self, axis: int) -> list[Case]:
        """The cases tried that differ from the smallest in one simpler setting, the nearest first."""
        smallest = self.smallest or self.reported
        line = (case for case in self.runs if moved(case, axis, smallest[axis]) == smallest)
        return sorted((case for case in line if case < smallest), reverse=True)

    @property
    def restored(self) -> Case:
        """The smallest case, with its simplest settings as reported, bar the allocation."""
        triples = zip(self.settings, self.smallest or self.reported, self.reported, strict=True)
        return tuple(at if at or setting.is_allocation else reported for setting, at, reported in triples)

    def is_minimal_in(self, axis: int) -> bool:
        if not (smallest := self.smallest):
            return False
        if not smallest[axis] or self.excludes(moved(smallest, axis, smallest[axis] - 1)):
            return True
        return any(
            self.settings[axis].is_narrow(case[axis], smallest[axis])
            and (self.is_blocked(case) or self.is_clear(case, surely=True))
            for case in self.simpler(axis)
        )

    @property
    def is_established(self) -> bool:
        is_confirmed = self.smallest is not None and self.alike[self.smallest] > 1
        return is_confirmed and all(map(self.is_minimal_in, range(len(self.settings))))
