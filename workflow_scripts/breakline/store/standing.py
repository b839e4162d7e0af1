"""Which stored trials still count, after the changes that a study's stamps record."""

from collections.abc import Iterable
from enum import Enum, auto

from breakline.model.records import Outdated, Purpose, Ruling, Stamp, Start


class Standing(Enum):
    COUNTS = auto()
    IN_DOUBT = auto()  # until rechecks clear it
    SET_ASIDE = auto()
    RECHECK = auto()  # it is no evidence itself, so that a search replays as it ran
    RERUN = auto()  # likewise: it ran on other hosts, or under a tool


class Stamps:
    def __init__(self, entries: Iterable[object], *, is_grid: bool) -> None:
        self._entries = list(entries)
        stamps = (each for each in self._entries if isinstance(each, Stamp))
        self.every = sorted(stamps, key=lambda each: each.at)
        rulings = [each for each in self._entries if isinstance(each, Ruling)]
        self.outdatings = [each for each in self._entries if isinstance(each, Outdated)]
        self.outdated = max(self.outdatings, key=lambda each: each.at, default=Outdated())
        self._outdated_trials = set(self.outdated.trials)
        self.current = self.every[-1].id if self.every else ""
        self.disagreements = {each.stamp: each.disagreement for each in rulings if each.disagreement}
        self._is_grid = is_grid
        self._kept = {name for each in rulings if each.stamp == self.current for name in each.kept}
        self._places = {stamp.id: place for place, stamp in enumerate(self.every, start=1)}
        breaks = (stamp for stamp in self.every if stamp.is_other_program or stamp.id in self.disagreements)
        self.last_break = max(breaks, key=lambda stamp: stamp.at, default=None)

    def with_entry(self, entry: object) -> "Stamps":
        return Stamps([*self._entries, entry], is_grid=self._is_grid)

    def _is_before_a_break(self, start: Start) -> bool:
        last = self.last_break
        return last is not None and self._places.get(start.stamp, 0) < self._places[last.id]

    def standing(self, start: Start) -> Standing:
        if start.id in self._outdated_trials:
            return Standing.SET_ASIDE
        if start.purpose not in (None, Purpose.CONTROL, Purpose.RECHECK):
            return Standing.SET_ASIDE if self._is_before_a_break(start) else Standing.RERUN
        # In a grid, a recheck that has replaced a trial need not run a second time.
        if start.purpose is Purpose.RECHECK and not (self._is_grid and start.stamp in self.disagreements):
            return Standing.RECHECK
        if start.stamp == self.current:
            return Standing.COUNTS
        if self._is_before_a_break(start):
            return Standing.SET_ASIDE
        return Standing.COUNTS if start.id in self._kept else Standing.IN_DOUBT
