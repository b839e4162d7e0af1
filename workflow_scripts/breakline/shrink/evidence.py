"""What a shrink's trials show. A setting's position 0 is its simplest value, and its last the reported."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property

from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, Runs, moved
from breakline.search.space import Space
from breakline.shrink.chance import Chance, Tally

_WRONG_FAILURE, _WRONG_PASS = 0.01, 0.02  # the risks taken at one case
_MOST_RUNS = 60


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


class Evidence:
    """The settings come in the order in which simplicity counts."""

    def __init__(self, settings: Sequence[Setting], runs: Runs, excludes: Callable[[Case], bool]) -> None:
        self.settings, self.runs, self.excludes = settings, runs, excludes
        self.reported = tuple(setting.space.last for setting in settings)
        manners = Counter(run.manner for run in runs.get(self.reported, ()) if run.outcome.is_failure)
        self.manner = next(iter(manners.most_common(1)), (None,))[0]
        self.alike, self.passes = Counter[Case](), Counter[Case]()
        for case, own in runs.items():
            for run in own:
                if run.outcome is Outcome.PASS:
                    self.passes[case] += 1
                elif run.outcome.is_failure and run.manner == self.manner:
                    self.alike[case] += 1
        self.is_chancy = not self.alike.keys().isdisjoint(self.passes)

    @cached_property
    def _chance(self) -> Chance:
        others = (case for case in self.alike | self.passes if case != self.reported)
        return Chance(self._tally(self.reported), map(self._tally, others))

    def _tally(self, case: Case) -> Tally:
        return self.alike[case], self.passes[case]

    def _doubt(self, case: Case, fails: bool) -> float:
        chance = self._chance.of_bug(self._tally(case))
        is_exhausted = sum(self._tally(case)) >= _MOST_RUNS
        return round(abs(fails - chance)) if is_exhausted else abs(fails - chance)

    def fails(self, case: Case) -> bool:
        """In the reported way."""
        return case in self.alike and (
            not self.is_chancy or case == self.reported or self._doubt(case, True) < _WRONG_FAILURE
        )

    def is_clear(self, case: Case, *, surely: bool = False) -> bool:
        """Whether it passes. Beside the smallest case, that must be sure."""
        if self.passes[case] < 1 + surely:
            return False
        return not self.is_chancy or self._doubt(case, False) < _WRONG_PASS / (10 if surely else 1)

    def is_blocked(self, case: Case) -> bool:
        """Whether it is skipped, excluded, or fails in another way."""
        return (
            case not in self.alike and case not in self.passes and (case in self.runs or self.excludes(case))
        )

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
