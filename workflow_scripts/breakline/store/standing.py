"""Which stored trials still count, after the changes that a study's stamps record."""

from collections.abc import Iterable
from enum import Enum, auto

from breakline.model.records import Ruling, Stamp, Start


class Standing(Enum):
    COUNTS = auto()
    IN_DOUBT = auto()  # until rechecks clear it
    SET_ASIDE = auto()
    RECHECK = auto()  # it is no evidence itself, so that a search replays as it ran
    RERUN = auto()  # likewise: it ran on other hosts, or under a tool


class Stamps:
    def __init__(self, stamps: Iterable[Stamp], rulings: Iterable[Ruling], *, is_grid: bool) -> None:
        self.every, self.rulings = sorted(stamps, key=lambda stamp: stamp.at), list(rulings)
        self.current = self.every[-1].id if self.every else ""
        self.disagreements = {each.stamp: each.disagreement for each in self.rulings if each.disagreement}
        self._is_grid = is_grid
        self._kept = {name for each in self.rulings if each.stamp == self.current for name in each.kept}
        self._places = {stamp.id: place for place, stamp in enumerate(self.every, start=1)}
        breaks = (stamp for stamp in self.every if stamp.is_other_program or stamp.id in self.disagreements)
        self.last_break = max(breaks, key=lambda stamp: stamp.at, default=None)

    def with_entry(self, entry: Stamp | Ruling) -> "Stamps":
        if isinstance(entry, Stamp):
            return Stamps([*self.every, entry], self.rulings, is_grid=self._is_grid)
        return Stamps(self.every, [*self.rulings, entry], is_grid=self._is_grid)

    @property
    def must_take_turns(self) -> bool:
        """While it is open whether trials side by side disturb each other, and for good once they may."""
        cleared = {each.stamp for each in self.rulings if not each.disagreement}
        return any(each.of_side_by_side and each.id not in cleared for each in self.every)

    def _is_before_a_break(self, start: Start) -> bool:
        last = self.last_break
        return last is not None and self._places.get(start.stamp, 0) < self._places[last.id]

    def standing(self, start: Start) -> Standing:
        if start.elsewhere or start.tool:
            return Standing.SET_ASIDE if self._is_before_a_break(start) else Standing.RERUN
        # In a grid, a recheck that has replaced a trial need not run a second time.
        if start.recheck and not (self._is_grid and start.stamp in self.disagreements):
            return Standing.RECHECK
        if start.stamp == self.current:
            return Standing.COUNTS
        if self._is_before_a_break(start):
            return Standing.SET_ASIDE
        return Standing.COUNTS if start.id in self._kept else Standing.IN_DOUBT
