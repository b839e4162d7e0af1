"""Looks for the fewest settings that cure a failure, or that bring it on in a smaller job.

Like the other procedures, it runs anew against the trials so far, until it needs a run that they lack.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

from breakline import tuning
from breakline.search.minimising import needed_items, shortest_start
from breakline.search.ranges import first_where

Settings = tuple[str, ...]
MOST_CURES = 3
_RUNS_FOR_A_RATE, _MOST_RUNS = 16, 60  # These are of one set.
_RUNS_TO_SHOW_AGAIN = 4
_MOST_IN_A_CURE = 4
_MOST_IN_VAIN = 16  # So many sets are tried while none has worked.
_MOST_SETS = 90


class Ending(Enum):
    PASS = auto()
    SAME = auto()  # It failed as it does without any setting.
    OTHER = auto()  # It failed in a new way, could not run, or left its work undone.


class Lacking(Exception):
    """The procedure needs a further run with these settings."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings


class GivenUp(Exception):
    """The procedure has tried as many sets as it may."""


class Rate(NamedTuple):
    failures: int
    runs: int

    def chance_of_passes(self, count: int) -> float:
        """Use Laplace's rule of succession, since a few runs leave the rate of failure much in doubt."""
        passes = self.runs - self.failures
        return math.prod((passes + more + 1) / (self.runs + more + 2) for more in range(count))

    @property
    def is_steady(self) -> bool:
        return self.failures == self.runs

    def is_beyond_luck(self, passes: int) -> bool:
        return self.chance_of_passes(passes) <= (
            tuning.CURED_BY_LUCK if self.is_steady else tuning.CURED_BY_LUCK_IN_A_RACE
        )


def groups_of(settings: Sequence[str], fit: Callable[[str, str], bool]) -> list[list[str]]:
    """Put each setting into the first group with all of whose members it can be combined."""
    groups: list[list[str]] = []
    for setting in settings:
        group = next((each for each in groups if all(fit(setting, other) for other in each)), None)
        if group is None:
            groups.append([setting])
        else:
            group.append(setting)
    return groups


class SettingSearch:
    def __init__(self, endings: Callable[[Settings], list[Ending]], goal: Ending, most_in_vain: int) -> None:
        self._endings, self._goal, self._most_in_vain = endings, goal, most_in_vain
        self.tried: set[Settings] = set()
        self._has_worked = False

    def runs_to_believe(self) -> int:
        return 1

    def note_chance(self) -> None:
        """Take note that two runs of one set have disagreed."""

    def ending(self, chosen: Sequence[str]) -> Ending:
        """One run that misses the goal is enough to drop a set."""
        settings = tuple(sorted(chosen))
        runs = self._endings(settings)
        if not runs and len(self.tried) >= (_MOST_SETS if self._has_worked else self._most_in_vain):
            raise GivenUp
        self.tried.add(settings)
        if missed := [each for each in runs if each is not self._goal]:
            if self._goal in runs:
                self.note_chance()
            return missed[0]
        if len(runs) < self.runs_to_believe():
            raise Lacking(settings)
        self._has_worked = True
        return self._goal

    def _works(self, chosen: Sequence[str]) -> bool:
        return self.ending(chosen) is self._goal

    def _breaks(self, chosen: Sequence[str]) -> bool:
        return self.ending(chosen) is Ending.OTHER

    def fewest_in(self, group: list[str]) -> Settings | None:
        """Settings that break the program in a new way are taken out of the group."""
        while group and self._breaks(group):
            count = shortest_start([], group, self._breaks)
            if count > 1 and self._works(group[: count - 1]):
                return self._fewest(group[: count - 1])
            del group[count - 1]
        return self._fewest(group) if group and self._works(group) else None

    def _doubt(self, chosen: Sequence[str]) -> None:
        """No part of this set works, so it may itself have worked by luck."""
        settings = tuple(sorted(chosen))
        if len(self._endings(settings)) <= self.runs_to_believe() + 1:
            raise Lacking(settings)

    def _fewest(self, working: Sequence[str]) -> Settings | None:
        needed = needed_items(working, self._works, self._doubt, _MOST_IN_A_CURE)
        return tuple(sorted(needed)) if needed and self._works(needed) else None


class CureSearch(SettingSearch):
    def __init__(self, endings: Callable[[Settings], list[Ending]], rate: Rate) -> None:
        """`rate` is that of the failure without any setting."""
        super().__init__(endings, Ending.PASS, _MOST_IN_VAIN)
        self._rate = rate

    def runs_to_believe(self) -> int:
        risk = tuning.RISK_ON_THE_WAY if self._rate.is_steady else tuning.RISK_ON_THE_WAY_IN_A_RACE
        return first_where(lambda runs: self._rate.chance_of_passes(runs) <= risk, 1, _MOST_RUNS)

    def note_chance(self) -> None:
        if len(self._endings(())) < _RUNS_FOR_A_RATE:
            raise Lacking(())

    def _confirm(self, cure: Settings) -> bool:
        """Both sides run about equally often, since luck is as likely on either."""
        passes = len(self._endings(cure))
        if self._rate.is_beyond_luck(passes) or passes >= _MOST_RUNS:
            return self._rate.is_beyond_luck(passes)
        raise Lacking(() if max(self._rate.runs, len(self._endings(()))) < passes else cure)

    def cures(self, groups: Sequence[Sequence[str]]) -> Iterator[Settings]:
        """Yield the cures, of which no two have a setting in common."""
        if self._rate.runs < 2:
            if len(self._endings(())) >= _RUNS_TO_SHOW_AGAIN:  # It now fails in another way.
                return
            raise Lacking(())
        if not self._rate.is_steady:
            self.note_chance()
        count = 0
        for group in map(list, groups):
            while count < MOST_CURES and (cure := self.fewest_in(group)):
                if self._confirm(cure):
                    count += 1
                    yield cure
                group = [each for each in group if each not in cure]
