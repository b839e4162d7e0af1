"""Tells a race from a limit that varies. Only close to such a limit do the runs of a case disagree."""

from dataclasses import replace
from functools import cached_property

from breakline.model.outcomes import AT_A_LIMIT
from breakline.search.cases import Case
from breakline.search.space import Space
from breakline.search.tallies import RUNS_FOR_A_RATE, Tallies

_RUNS_AGAINST_A_RACE = 24  # A race of 85% passes once in so many, in 49 searches of 50.
PRECISION_IN_A_BLUR = 0.05


def coarser(space: Space) -> Space:
    """Return it with the precision that is worth reaching where chance blurs the boundary."""
    return replace(space, precision=max(space.precision, PRECISION_IN_A_BLUR)) if space.has_sizes else space


class TalliesOfSizes(Tallies):
    """The anchor lies far beyond the boundary, where only a race would ever pass."""

    @property
    def meets_a_limit(self) -> bool:
        return all(each.outcome in AT_A_LIMIT for each in self.counted)

    @cached_property
    def _may_be_blurred(self) -> bool:
        is_steady = not self.of(self.anchor).passes
        return self.is_chancy and is_steady and (self.meets_a_limit or super().is_race)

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
