"""What a shrink's trials show. A setting's position 0 is its simplest value, and its last the reported."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice

from breakline.model.outcomes import Outcome
from breakline.search.blur import TalliesOfSizes, coarser
from breakline.search.cases import Case, RunsByCase, moved
from breakline.search.sameness import Failure
from breakline.search.space import Space
from breakline.search.tallies import BESIDE_AN_ANSWER

_USUAL = 3  # failures of one kind, beside which a single other one is an accident


@dataclass(frozen=True)
class Setting:
    space: Space
    is_reversed: bool = False  # the simple end is the high one
    is_allocation: bool = False

    def in_space(self, position: int) -> int:
        """Translate a position to or from its space, which counts from the low end."""
        return self.space.last - position if self.is_reversed else position

    def number(self, position: int) -> int:
        return self.space.value(self.in_space(position))

    def position(self, number: int) -> int:
        return self.in_space(self.space.floor(number))

    def is_narrow(self, low: int, high: int) -> bool:
        return self.space.is_narrow(*sorted(map(self.in_space, (low, high))))

    @cached_property
    def _unit(self) -> int:
        """Return how many positions the first octave spans. Real numbers have very many."""
        space = self.space
        if not space.scale:
            return 1
        return max((space.low if space.scale == "log" else space.last >> 10) // space.step, 1)

    def octave(self, position: int) -> float:
        """Return the doublings from the setting's simplest value."""
        return math.log2(position / self._unit + 1)

    def at_octave(self, octave: float) -> int:
        return round((2**octave - 1) * self._unit)


def _broke_with_first_run(runs: RunsByCase, reported: Case) -> bool:
    """Tell whether the first run left something, such as a lock, that fails all later ones alike."""
    if not runs.get(reported) or not any(reported) or (0,) * len(reported) not in runs:
        return False
    first, *later = runs[reported]
    later += [run for case in runs if case != reported for run in runs[case]]
    failures = {run.failure for run in later}
    return bool(first.failure) and len(failures) == 1 and failures.isdisjoint({None, first.failure})


def counted_failures(seen: Sequence[Failure | None], runs: RunsByCase) -> set[Failure]:
    """Return the usual ones of those seen. A hang is often known as one only once some case has passed."""
    counts = Counter(filter(None, seen))
    usual = {each for each, count in counts.items() if count > 1 or max(counts.values()) < _USUAL}
    if any(each.outcome is Outcome.TIMEOUT for each in usual):
        hangs = (run.failure for own in runs.values() for run in own if run.outcome is Outcome.HANG)
        usual.update(filter(None, islice(hangs, 1)))
    return usual


class ShrinkEvidence(TalliesOfSizes):
    """The settings come in the order in which simplicity counts."""

    def __init__(
        self, settings: Sequence[Setting], runs: RunsByCase, excludes: Callable[[Case], bool]
    ) -> None:
        self.settings, self.reported = settings, tuple(setting.space.last for setting in settings)
        self.is_broken = _broke_with_first_run(runs, self.reported)
        seen = [run.failure for run in runs.get(self.reported, ())]
        super().__init__(
            runs, excludes, self.reported, counted_failures(seen[:1] if self.is_broken else seen, runs)
        )
        self.sizes = {axis: each.space for axis, each in enumerate(settings) if not each.is_reversed}
        if self.is_blurred:
            self.settings = [replace(each, space=coarser(each.space)) for each in settings]

    @cached_property
    def smallest(self) -> Case | None:
        failing = filter(self.fails, self.by_case)
        return min((case for case in failing if not self._may_be_luck(case)), default=None)

    def _may_be_luck(self, case: Case) -> bool:
        """Tell whether its one run failed within a blur, close to a case that has passed."""
        if not self.is_blurred or self.of(case).runs > 1:
            return False
        return any(self._are_close(case, other) for other, tally in self.by_case.items() if tally.passes)

    def _are_close(self, case: Case, other: Case) -> bool:
        return all(
            one == two or (not setting.space.is_short and setting.is_narrow(*sorted((one, two))))
            for setting, one, two in zip(self.settings, case, other, strict=True)
        )

    def simpler(self, axis: int) -> list[Case]:
        """Return the cases that differ from the smallest in one simpler setting, the nearest first."""
        smallest = self.smallest or self.reported
        line = (case for case in self.runs if moved(case, axis, smallest[axis]) == smallest)
        cases = sorted((case for case in line if case < smallest), reverse=True)
        if not self.is_blurred:
            return cases
        # The nearest lie in the blur, so the best contrast is the furthest that is still close enough.
        close = [case for case in cases if self.settings[axis].is_narrow(case[axis], smallest[axis])]
        return cases[max(len(close) - 1, 0) :]

    def tried_below(self, case: Case, axis: int) -> set[int]:
        """Return the simpler positions of a setting that ran while no other setting was simpler."""
        found = set()
        for other in self.runs:
            lifted = moved(other, axis, case[axis])
            if other[axis] < case[axis] and all(at >= least for at, least in zip(lifted, case, strict=True)):
                found.add(other[axis])
        return found

    @cached_property
    def restorable(self) -> list[int]:
        """Return the settings that were lowered without meeting a pass, bar the allocation."""
        smallest = self.smallest or self.reported
        axes = (axis for axis, each in enumerate(self.settings) if not each.is_allocation)
        lowered = (axis for axis in axes if smallest[axis] < max(self.reported[axis], 1))
        return [axis for axis in lowered if not any(map(self.is_clear, self.simpler(axis)))]

    def restored(self, axes: Sequence[int]) -> Case:
        """Return the smallest case, with these settings as reported."""
        case = self.smallest or self.reported
        for axis in axes:
            case = moved(case, axis, self.reported[axis])
        return case

    def fails_otherwise(self, case: Case) -> bool:
        """Tell whether another failure blocks a case, and not a skip or a usage error."""
        failures = (run.failure for run in self.runs.get(case, ()) if run.failure)
        return self.is_blocked(case) and any(not failure.is_rejection for failure in failures)

    def is_minimal_in(self, axis: int) -> bool:
        if not (smallest := self.smallest):
            return False
        if not smallest[axis] or self.excludes(moved(smallest, axis, smallest[axis] - 1)):
            return True
        beside = (
            case for case in self.simpler(axis) if self.settings[axis].is_narrow(case[axis], smallest[axis])
        )
        return any(self.is_blocked(case) or self.is_clear(case, BESIDE_AN_ANSWER) for case in beside)

    @property
    def is_established(self) -> bool:
        is_confirmed = self.smallest is not None and self.of(self.smallest).failures > 1
        return is_confirmed and all(map(self.is_minimal_in, range(len(self.settings))))
