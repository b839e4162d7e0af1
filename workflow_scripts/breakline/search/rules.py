"""Sets of values that a program may treat apart: by remainder, by form, or because a product wraps around."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial

from breakline.search.evidence import Evidence
from breakline.search.ranges import first_where, spread

_LARGEST_FACTOR = 2000  # what trial division leaves is taken to be prime
_INTEGER_BITS = (32, 64, 16, 8)
_MOST_WRAPS = 64  # of one width, that change sign at the same place
_LARGEST_MULTIPLIER = 2**16  # of a wrap whose later windows are recognised


@dataclass(frozen=True)
class Family:
    words: str  # completes "the value is ..."
    following: Callable[[int], int]  # the first member from a value on; any other number if there is none
    is_plain: bool = True  # False if any two values suggest such a family
    modulus: int = 0

    @cached_property
    def fractions(self) -> list[int]:
        """The true period may be one of these."""
        return [self.modulus // prime for prime in prime_factors(self.modulus)]

    def has(self, value: int) -> bool:
        return self.following(value) == value


@dataclass(frozen=True)
class Rule:
    family: Family
    members_fail: bool

    def fails(self, value: int) -> bool:
        return self.family.has(value) == self.members_fail

    @property
    def words(self) -> str:
        words = self.family.words
        return words if self.members_fail else {"odd": "even", "even": "odd"}.get(words, f"not {words}")


def prime_factors(number: int) -> list[int]:
    primes = []
    for factor in range(2, min(math.isqrt(number), _LARGEST_FACTOR) + 1):
        if number % factor == 0:
            primes.append(factor)
            while number % factor == 0:
                number //= factor
    return [*primes, number] if number > 1 else primes


def _next_power(base: int, value: int) -> int:
    return next(power for exponent in range(300) if (power := int(base**exponent)) >= value)


def _next_raised(exponent: int, value: int) -> int:
    root = first_where(lambda root: root**exponent >= value, 0, 2 << value.bit_length() // exponent)
    return int(root**exponent)


@lru_cache(maxsize=64)
def _divisors(name: str, whole: int) -> Family:
    small = [factor for factor in range(1, min(math.isqrt(whole), 2**16) + 1) if whole % factor == 0]
    factors = sorted({*small, *(whole // factor for factor in small)})
    return Family(f"a divisor of {name}", lambda value: next((each for each in factors if each >= value), 1))


@lru_cache(maxsize=256)
def _remainders(modulus: int, remainder: int, names: str) -> Family:
    words = f"divisible by {names}" if names else f"a multiple of {modulus}"
    if remainder:
        words = f"{remainder} more than a multiple of {names or modulus}"
    if modulus == 2 and not names:
        words = "odd" if remainder else "even"
    return Family(words, lambda value: value + (remainder - value) % modulus, not remainder, modulus)


_FORMS = (
    Family("a power of two", partial(_next_power, 2)),
    Family("a power of ten", partial(_next_power, 10)),
    Family("a cube", partial(_next_raised, 3)),
    Family("a square", partial(_next_raised, 2)),
)


def families_with(evidence: Evidence, members: Sequence[int]) -> Iterator[Family]:
    """Those that hold all these positions."""
    space, divisors = evidence.space, evidence.hints.divisors
    if not members or not space.is_whole:
        return
    values = [space.value(position) for position in members]
    forms = [*(_divisors(name, whole) for name, whole in divisors.items() if whole > 1), *_FORMS]
    yield from (family for family in forms if all(map(family.has, values)))
    modulus = math.gcd(*(value - values[0] for value in values)) or math.lcm(values[0], space.step)
    if modulus > space.step:
        names = " or ".join(name for name, divisor in divisors.items() if divisor == modulus)
        yield _remainders(modulus, values[0] % modulus, names)


def fitting_rules(evidence: Evidence, tested: Sequence[int]) -> list[Rule]:
    """Those that agree with the verdict at each of these positions, the plain ones first."""
    rules = []
    for members_fail in (False, True):
        others = [evidence.space.value(at) for at in tested if evidence.fails(at) != members_fail]
        families = families_with(evidence, [at for at in tested if evidence.fails(at) == members_fail])
        rules += [Rule(family, members_fail) for family in families if not any(map(family.has, others))]
    return sorted(rules, key=lambda rule: not rule.family.is_plain)


def challenges(evidence: Evidence, family: Family, start: int, end: int) -> list[int]:
    """Positions in and beside the family, which a look-alike gets wrong."""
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
    """The first value whose product has changed its sign this many times."""
    return -((-number << bits - 1) // factor)


def _next_negative(factor: int, bits: int, value: int) -> int:
    return max(value, _turn(factor, bits, value * factor >> bits - 1 | 1))


def fitting_wrap(evidence: Evidence) -> tuple[Rule, list[int]] | None:
    """One that first turns negative at the lowest flip and agrees with every trial; and its next turns."""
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
                scaled = f" once multiplied by {factor:,}" if factor > 1 else ""
                words = f"negative as a signed {bits}-bit integer{scaled}, first at {fails:,}"
                turns = [space.floor(_turn(factor, bits, number) - 1) for number in (2, 3, 4)]
                family = Family(words, partial(_next_negative, factor, bits))
                return Rule(family, True), [at + side for at in turns for side in (0, 1)]
    return None


def earlier_wrap(evidence: Evidence) -> list[int]:
    """Where failures would first show if the lowest boundary were only a later turn of a 32-bit wrap."""
    low, high = evidence.flips[0]
    if not evidence.space.is_whole or evidence.fails(low) or high - low > 1:
        return []
    factors = _turning(evidence.space.value(low), evidence.space.value(high))
    for position in reversed(evidence.tested):
        value, sign = evidence.space.value(position), evidence.fails(position)
        factors = [factor for factor in factors if value * factor >> 31 & 1 == sign]
    return [evidence.space.floor(_turn(factor, 32) - 1) + 1 for factor in factors[:1]]


@lru_cache(maxsize=16)
def _turning(passes: int, fails: int) -> list[int]:
    factors = range(2**31 // max(passes, 1) + 1, _LARGEST_MULTIPLIER + 1)
    return [factor for factor in factors if fails * factor & 2**31 and not passes * factor & 2**31]
