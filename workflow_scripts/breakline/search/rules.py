"""Sets of values that a program may treat apart: by remainder, by form, or because a product wraps around."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

from breakline.search.evidence import Evidence
from breakline.search.ranges import first_where, spread
from breakline.search.space import Space

_LARGEST_FACTOR = 2000  # what trial division leaves is taken to be prime
_INTEGER_BITS = (32, 64, 16, 8)
_MOST_WRAPS = 64  # of one width, that change sign at the same place
_LARGEST_MULTIPLIER = 2**16  # of a wrap whose later windows are recognised


class Family(ABC):
    is_plain = True  # It is False if any two values suggest such a family.
    modulus = 0

    @abstractmethod
    def following(self, value: int) -> int:
        """Return the first member from a value on, or any other number if there is none."""

    @property
    def fractions(self) -> list[int]:
        """Return the fractions of the modulus, one of which may be the true period."""
        return [self.modulus // prime for prime in prime_factors(self.modulus)]

    def has(self, value: int) -> bool:
        return self.following(value) == value


@dataclass(frozen=True)
class Powers(Family):
    base: int

    def following(self, value: int) -> int:
        return next(power for exponent in range(300) if (power := int(self.base**exponent)) >= value)


@dataclass(frozen=True)
class Raised(Family):
    exponent: int

    def following(self, value: int) -> int:
        most = 2 << value.bit_length() // self.exponent
        return int(first_where(lambda root: root**self.exponent >= value, 0, most) ** self.exponent)


@dataclass(frozen=True)
class Divisors(Family):
    axis: str
    whole: int

    def following(self, value: int) -> int:
        return next((each for each in _divisors(self.whole) if each >= value), 1)


class Remainders(Family):
    def __init__(self, modulus: int, remainder: int, axes: Sequence[str]) -> None:
        """The modulus is the value of each of these other axes."""
        self.modulus, self.remainder, self.axes, self.is_plain = modulus, remainder, axes, not remainder

    def following(self, value: int) -> int:
        return value + (self.remainder - value) % self.modulus


@dataclass(frozen=True)
class Wrapped(Family):
    """Its members turn negative in a signed integer, once they are multiplied by the factor."""

    factor: int
    bits: int
    first_seen: int

    def following(self, value: int) -> int:
        return max(value, _turn(self.factor, self.bits, value * self.factor >> self.bits - 1 | 1))


@dataclass(frozen=True)
class Rule:
    family: Family
    members_fail: bool

    def fails(self, value: int) -> bool:
        return self.family.has(value) == self.members_fail


_FORMS = (Powers(2), Powers(10), Raised(3), Raised(2))


@lru_cache(maxsize=256)
def prime_factors(number: int) -> list[int]:
    primes = []
    for factor in range(2, min(math.isqrt(number), _LARGEST_FACTOR) + 1):
        if number % factor == 0:
            primes.append(factor)
            while number % factor == 0:
                number //= factor
    return [*primes, number] if number > 1 else primes


@lru_cache(maxsize=64)
def _divisors(whole: int) -> list[int]:
    small = [factor for factor in range(1, min(math.isqrt(whole), 2**16) + 1) if whole % factor == 0]
    return sorted({*small, *(whole // factor for factor in small)})


def families_with(evidence: Evidence, members: Sequence[int]) -> Iterator[Family]:
    """Yield the families that hold all these positions."""
    space, divisors = evidence.space, evidence.hints.divisors
    if not members or not space.is_whole:
        return
    values = [space.value(position) for position in members]
    forms = [*(Divisors(name, whole) for name, whole in divisors.items() if whole > 1), *_FORMS]
    yield from (family for family in forms if all(map(family.has, values)))
    modulus = math.gcd(*(value - values[0] for value in values)) or math.lcm(values[0], space.step)
    if modulus > space.step:
        axes = [name for name, divisor in divisors.items() if divisor == modulus]
        yield Remainders(modulus, values[0] % modulus, axes)


def fitting_rules(evidence: Evidence, tested: Sequence[int]) -> list[Rule]:
    """Return the rules that agree with the verdict at each of these positions, the plain ones first."""
    rules = []
    for members_fail in (False, True):
        others = [evidence.space.value(at) for at in tested if evidence.fails(at) != members_fail]
        families = families_with(evidence, [at for at in tested if evidence.fails(at) == members_fail])
        rules += [Rule(family, members_fail) for family in families if not any(map(family.has, others))]
    return sorted(rules, key=lambda rule: not rule.family.is_plain)


def challenges(evidence: Evidence, family: Family, start: int, end: int) -> list[int]:
    """Return positions in and beside the family, which a look-alike gets wrong."""
    space, values = evidence.space, [evidence.space.value(start) - 1]
    for _ in range(3):
        values.append(family.following(values[-1] + 1))
    distant = (end - (end - start) // 16, *spread(start, end, 3))
    members = [*values[1:], *(family.following(space.value(position)) for position in distant)]
    others = [members[0] + sign * offset for offset in family.fractions for sign in (1, -1)]
    others += [member + sign * space.step for member, sign in zip(members[1:], (1, -1) * 3, strict=True)]
    found = map(space.position, (*members, *others, space.value(start + 1), members[0] + space.step))
    return [at for at in found if at is not None and start <= at <= end] + spread(start, end, 3)


def _turn(factor: int, bits: int, number: int = 1) -> int:
    """Return the first value whose product has changed its sign this many times."""
    return -((-number << bits - 1) // factor)


def _position_of_turn(space: Space, factor: int, bits: int, number: int = 1) -> int:
    """Return the first position whose value is at that turn or past it."""
    return space.floor(_turn(factor, bits, number) - 1) + 1


def fitting_wrap(evidence: Evidence) -> tuple[Rule, list[int]] | None:
    """Find a wrap that begins at the lowest flip and agrees with every trial, and its next turns."""
    space = evidence.space
    passes, fails = map(space.value, evidence.flips[0])
    # With a run of one value or two, it would only be a remainder by another name.
    if not space.is_whole or evidence.fails(evidence.tested[0]) or passes < 4 * space.step:
        return None
    # The largest values come first, since they refute most factors.
    verdicts = [(space.value(at), evidence.fails(at)) for at in reversed(evidence.tested)]
    for bits in _INTEGER_BITS:
        for factor in range(_turn(fails, bits), (2 ** (bits - 1) - 1) // passes + 1)[:_MOST_WRAPS]:
            if all(value * factor >> bits - 1 & 1 == verdict for value, verdict in verdicts):
                turns = [_position_of_turn(space, factor, bits, number) for number in (2, 3, 4)]
                both_sides = [at + side for at in turns for side in (-1, 0)]
                return Rule(Wrapped(factor, bits, fails), True), both_sides
    return None


def _may_be_a_wrap(evidence: Evidence) -> bool:
    """Tell whether failures begin exactly at a whole number."""
    low, high = evidence.flips[0]
    return evidence.space.is_whole and evidence.fails(high) and high - low == 1


def later_wrap(evidence: Evidence) -> list[int]:
    """Return where it would pass again, if the lowest boundary were the first turn of a 32-bit wrap."""
    space = evidence.space
    passes, first = map(space.value, evidence.flips[0])
    if not _may_be_a_wrap(evidence) or first <= 0:
        return []
    factor = _turn(first, 32)
    if factor > _LARGEST_MULTIPLIER or _turn(factor, 32) <= passes:
        return []
    start, end = (_position_of_turn(space, factor, 32, number) for number in (2, 3))
    return [] if any(start <= at < end for at in evidence.tested) else [start]


def earlier_wrap(evidence: Evidence) -> list[int]:
    """Return where failures would first show, if the lowest boundary were a later turn of a 32-bit wrap."""
    if not _may_be_a_wrap(evidence):
        return []
    factors = _turning(*map(evidence.space.value, evidence.flips[0]))
    for position in reversed(evidence.tested):
        value, sign = evidence.space.value(position), evidence.fails(position)
        factors = [factor for factor in factors if value * factor >> 31 & 1 == sign]
    return [_position_of_turn(evidence.space, factor, 32) for factor in factors[:1]]


@lru_cache(maxsize=16)
def _turning(passes: int, fails: int) -> list[int]:
    factors = range(2**31 // max(passes, 1) + 1, _LARGEST_MULTIPLIER + 1)
    return [factor for factor in factors if fails * factor & 2**31 and not passes * factor & 2**31]
