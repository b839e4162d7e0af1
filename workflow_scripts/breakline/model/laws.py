"""What the search for a law is given, and what it finds."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import StrEnum, auto
from typing import Literal

Level = int | float | str  # of an axis, with decimals as numbers
Levels = Mapping[str, Level]
QuantitiesOf = Callable[[Levels], Mapping[str, float]]


@dataclass(frozen=True)
class Point:
    values: Mapping[str, Level]
    failed: bool


@dataclass(frozen=True)
class Cut:
    """It says where one quantity divides the passes from the failures."""

    quantity: str
    failing_side: Literal["above", "below"]
    passes_to: float  # the passing value nearest the failures
    fails_from: float  # the failing value nearest the passes
    exact: bool = True  # False where a few points between the two lie on the wrong side
    passes_again_from: float | None = None  # where the failures form a window

    def fails_at(self, value: float) -> bool | None:
        """Return None inside the bracket, and from the middle of a window on."""
        sign = 1 if self.failing_side == "above" else -1
        if sign * value <= sign * self.passes_to:
            return False
        if self.passes_again_from is not None and value > (self.fails_from + self.passes_again_from) / 2:
            return None
        return True if sign * value >= sign * self.fails_from else None


@dataclass(frozen=True)
class Hypothesis:
    """This known limit would explain the cut."""

    quantity: str
    name: str
    limit: float
    meaning: str
    within_bracket: bool  # False where it takes a small overhead to reach it


@dataclass(frozen=True)
class Law:
    quantities: tuple[str, ...]  # all that explain the data, declared ones first
    limit: float  # in the first quantity
    failing_side: Literal["above", "below"]  # in the first quantity
    cuts: tuple[Cut, ...]  # one for each of `quantities`
    hypothesis: Hypothesis | None
    separating_trial: dict[str, Level] | None
    holds_for: dict[str, tuple[Level, ...]]  # empty where it holds for every row

    def covers(self, values: Mapping[str, object]) -> bool:
        """An axis that `values` lacks, as a threshold lacks its own, is no obstacle."""
        scope = ((values[axis], levels) for axis, levels in self.holds_for.items() if axis in values)
        return all(any(_same(value, level) for level in levels) for value, levels in scope)

    @property
    def bracket(self) -> tuple[float, float]:
        low, high = sorted((self.cuts[0].passes_to, self.cuts[0].fails_from))
        return low, high


def _same(value: object, level: Level) -> bool:
    """A row holds a decimal as typed, and a law as a number."""
    with suppress(ValueError):
        return value == level or (not isinstance(level, str) and float(str(value)) == level)
    return False


class NoLaw(StrEnum):
    """It says why no law was found."""

    NONE_FITS = auto()
    TOO_FEW_POINTS = auto()
    BEYOND_FLOATS = auto()
    GROUPS_DIFFER = auto()


@dataclass(frozen=True)
class LawResult:
    law: Law | None = None
    ruled_out: tuple[str, ...] = ()
    by_group: tuple[Law, ...] = ()  # where no law is common to all; each names its group in `holds_for`
    why_none: NoLaw | None = None
    might_fit: tuple[str, ...] = ()  # quantities, where the points are too few

    @property
    def every(self) -> list[Law]:
        return list(self.by_group or filter(None, [self.law]))
