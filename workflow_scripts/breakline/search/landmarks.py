"""The values at which programs tend to change: powers of two, and round numbers."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial

from breakline.search.ranges import first_where
from breakline.search.space import Hints, Space

OVERFLOWS = (31, 32, 16, 24, 15, 8, 7)  # the exponents at which common number types run out
_SMALL = 64
_MOST_DIVISIBLE = 12
# Multiples of as many likely block sizes as fit: 1000, 3 and 7 with powers of two, then fewer.
ALIGNED = (*(2625 << bits for bits in (16, 12, 10)), 384_000, 24_000, 3072, 1024, 192, 64, 24, 8, 2)


@dataclass(frozen=True)
class Landmark:
    """This is the last position before a quantity goes beyond 2**exponent."""

    position: int
    exponent: int
    exact: bool  # the quantity equals the power here, so this position may already be the first to fail

    @property
    def bracket(self) -> tuple[int, int]:
        return self.position - self.exact, self.position + 1


def landmarks(space: Space, hints: Hints) -> list[Landmark]:
    """Return the landmarks of the declared quantities, and then those of the axis."""
    quantities = (*hints.quantities.values(), int) if space.is_whole else ()
    return [mark for quantity in quantities for mark in _crossings(space, quantity)]


@lru_cache(maxsize=16)
def powers(space: Space, base: int) -> list[int]:
    """Return the positions at which the value is a power of `base`."""
    exponents = range(space.high.bit_length() if space.is_whole or (space.scale and base == 10) else 0)
    found = (space.position(base**exponent) for exponent in exponents)
    return [position for position in found if position is not None]


def multiples(space: Space, unit: int, near: int) -> list[int]:
    """Return the positions of the multiples of `unit` on both sides of a position, the nearer first."""
    unit = math.lcm(unit, space.step)
    below = space.value(near) // unit * unit
    found = (space.position(value) for value in (below, below + unit) if value)
    return sorted((position for position in found if position is not None), key=lambda at: abs(at - near))


@lru_cache(maxsize=16)
def divisible(space: Space) -> list[int]:
    """Return a few positions whose values, between them, are multiples of every small number."""
    if not space.is_whole:
        return []
    units: list[int] = []
    for factor in (1024, 1000, *range(2, _SMALL + 1)):
        if all(unit % factor for unit in units):
            room = (index for index, unit in enumerate(units) if math.lcm(unit, factor) <= space.high)
            index = next(room, len(units))
            units[index : index + 1] = [math.lcm(*units[index : index + 1], factor)]
    return [position for unit in units[:_MOST_DIVISIBLE] for position in multiples(space, unit, 0)[:1]]


def plain_near(space: Space, position: int, reach: int) -> int:
    """Move a position, within reach, to an aligned whole number or a real one with few digits."""
    decimal = tuple(10**power for power in range(len(str(reach)), -1, -1))
    return round_near(space, position, reach, ALIGNED if space.is_whole else decimal if space.scale else ())


def round_near(space: Space, position: int, reach: int, units: tuple[int, ...]) -> int:
    """Move a position to a multiple of the first of `units` that has one within reach, if any has."""
    choices = (at for unit in units for at in multiples(space, unit, position))
    return next((at for at in choices if abs(at - position) <= reach), position)


# Declared quantities are interpreted expressions, too slow to solve again for every trial.
@lru_cache(maxsize=64)
def _crossings(space: Space, quantity: Callable[[int], float]) -> tuple[Landmark, ...]:
    def at(position: int) -> float:
        return quantity(space.value(position))

    first = next((position for position in range(space.last + 1)[:3] if math.isfinite(at(position))), None)
    if first is None or not math.isfinite(at(space.last)):
        return ()
    smallest, largest = sorted((at(first), at(space.last)))
    sign = 1 if at(first) == smallest else -1

    def is_beyond(power: int, position: int) -> bool:
        return sign * at(position) > sign * power

    marks = []
    for exponent in range(65):
        power = 2**exponent
        if smallest < largest and smallest <= power <= largest:
            position = first_where(partial(is_beyond, power), first, space.last + 1) - 1
            marks.append(Landmark(position, exponent, at(position) == power))
    return tuple(marks)
