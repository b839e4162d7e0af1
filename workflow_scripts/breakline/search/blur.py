"""Tells a race from a limit that varies. Only close to such a limit do the runs of a case disagree."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType

from breakline.model.outcomes import AT_A_LIMIT
from breakline.search.cases import Case, moved
from breakline.search.space import Space
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies

_RUNS_AGAINST_A_RACE = 24  # A race of 85% passes once in so many, in 49 searches of 50.
_WIDEST_OVERLAP = 0.5  # Passes and failures that overlap by more octaves along a size are no blur.
_PRECISION_IN_A_BLUR = 0.05


def coarser(space: Space) -> Space:
    """Return it with the precision that is worth reaching where chance blurs the boundary."""
    return replace(space, precision=max(space.precision, _PRECISION_IN_A_BLUR)) if space.has_sizes else space


class TalliesOfSizes(Tallies):
    """The anchor lies far beyond the boundary, where only a race would ever pass."""

    sizes: Mapping[int, Space] = MappingProxyType({})  # Along these axes, the width of a blur is checked.

    @property
    def meets_a_limit(self) -> bool:
        return all(each.outcome in AT_A_LIMIT for each in self.counted)

    def _overlap(self, case: Case, axis: int, space: Space) -> float:
        """Return the octaves in which passes and failures overlap on a line, whichever way it rises."""
        line = {at[axis]: tally for at, tally in self.by_case.items() if moved(at, axis, case[axis]) == case}
        passes = [space.octave(at) for at, tally in line.items() if tally.passes]
        failures = [space.octave(at) for at, tally in line.items() if tally.failures]
        return min(max(passes) - min(failures), max(failures) - min(passes))

    def _is_narrow(self) -> bool:
        mixed = (case for case, tally in self.by_case.items() if tally.failures and tally.passes)
        return all(
            self._overlap(case, axis, space) <= _WIDEST_OVERLAP
            for case in mixed
            for axis, space in self.sizes.items()
            if not space.is_short
        )

    @cached_property
    def _may_be_blurred(self) -> bool:
        is_steady = not self.of(self.anchor).passes
        return self.is_chancy and is_steady and (self.meets_a_limit or super().is_race) and self._is_narrow()

    @property
    def runs_of_the_anchor(self) -> int:
        """Return the runs that it needs once runs disagree. At a limit, a blur is no surprise."""
        return _RUNS_AGAINST_A_RACE if self._may_be_blurred and not self.meets_a_limit else RUNS_FOR_A_RATE

    @cached_property
    def is_blurred(self) -> bool:
        return self._may_be_blurred and self.of(self.anchor).failures >= self.runs_of_the_anchor

    @property
    def is_race(self) -> bool:
        return not self.is_blurred and super().is_race

    def _chance_of_bug(self, case: Case) -> float:
        """In a blur, only a case that fails every time is sought."""
        return float(not self.of(case).passes) if self.is_blurred else super()._chance_of_bug(case)
