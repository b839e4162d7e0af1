"""What a search is given."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from breakline.model.records import Prior
from breakline.search.policy import Effort

_FEW_VALUES = 16
_EVEN_OCTAVES = 12  # what a list or a range of decimals counts as, at least, when it is cut evenly
_LINEAR_DEPTH = 1024  # a linear range is not explored below this fraction of itself


@dataclass(frozen=True)
class Space:
    """It holds the values low, low + step, ... up to high. Position 0 is `low`."""

    low: int
    high: int
    step: int = 1
    precision: float = 0.0  # a bracket this narrow, relative to its values, is enough
    ordinal: bool = False  # the values are places in a list
    scale: Literal["linear", "log"] | None = None  # the values count a tiny unit of a real axis
    sizes: tuple[float, ...] = ()  # of a list of rising positive numbers
    spell: Callable[[int], str] = field(default="{:,}".format, compare=False)  # a value, for people

    @cached_property
    def last(self) -> int:
        return (self.high - self.low) // self.step

    @property
    def is_whole(self) -> bool:
        """Tell whether remainders and powers of two mean anything here."""
        return not self.ordinal and not self.scale

    @property
    def is_short(self) -> bool:
        """Tell whether the axis has few values, like nodes or versions, where every trial is expensive."""
        return self.ordinal or self.last < _FEW_VALUES

    @property
    def has_sizes(self) -> bool:
        """A list of names has no cheap end."""
        return not self.ordinal or bool(self.sizes)

    def value(self, position: int) -> int:
        return self.low + position * self.step

    def words(self, position: int) -> str:
        return self.spell(self.value(position))

    def floor(self, value: int) -> int:
        """Return the last position whose value is at most `value`. It may lie outside the space."""
        return (value - self.low) // self.step

    def position(self, value: int) -> int | None:
        position, remainder = divmod(value - self.low, self.step)
        return position if remainder == 0 and 0 <= position <= self.last else None

    def is_narrow(self, low: int, high: int) -> bool:
        """Tell whether a bracket is as exact as the study asks."""
        first, second = self.value(low), self.value(high)
        return high - low <= 1 or second - first <= self.precision * min(abs(first), abs(second))

    def octaves(self, low: int, high: int) -> float:
        """Return the doublings between two positions."""
        even = 0 if self.is_whole else _EVEN_OCTAVES * (high - low) / self.last
        return max(self.octave(high) - self.octave(low), even)

    def octave(self, position: int) -> float:
        if self.ordinal:
            return math.log2(self.sizes[position]) if self.sizes else 0
        least = (self.high - self.low) / _LINEAR_DEPTH if self.scale and self.low <= 0 else 1
        value = self.value(position)
        return math.copysign(math.log2(max(abs(value) / least, 1)), value)


@dataclass(frozen=True)
class Hints:
    """This is what is known about a row before its first trial."""

    quantities: Mapping[str, Callable[[int], float]] = field(default_factory=dict)
    divisors: Mapping[str, int] = field(default_factory=dict)  # the row's other integer axes
    prior: Prior = Prior()  # noqa: RUF009 (it is frozen)
    repeats: int = 1  # the least number of runs on each side of a boundary
    effort: Effort = "normal"
    excludes: Callable[[int], bool] | None = None  # the values that the study rules out
    seconds: Callable[[int], float] | None = None  # of a trial at a value, by the study's estimate
    nodes: Callable[[int], int] | None = None  # that it takes
    time_limit: float = math.inf
    may_end_early: bool = False  # Nothing depends on how a passing trial ends.
