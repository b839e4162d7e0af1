"""Where to look for what no trial has hinted at: in wide gaps, and at values that programs treat apart."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from breakline.search.evidence import Bracket, Evidence
from breakline.search.landmarks import (
    ALIGNED,
    OVERFLOWS,
    divisible,
    landmarks,
    multiples,
    powers,
    round_near,
)
from breakline.search.ranges import first_where, spread
from breakline.search.rules import prime_factors
from breakline.search.skips import testable_in
from breakline.search.space import Space

SHORT_LIST = 64  # so few values are all tried before they are called alike
_ROUND = (64, 100)
_TOP_VALUES = 13  # with the top's repeats, they catch a failure that strikes one run in five


def fill_gaps(
    evidence: Evidence, passing: float, failing: float, within: Bracket | None = None
) -> Iterator[int]:
    """Yield positions that leave fewer than so many octaves untested among passes, and among failures."""
    start, end = within or (0, evidence.last)
    for octaves, (low, high) in sorted(evidence.gaps(), reverse=True):
        fails = evidence.fails(low)
        most = (failing if fails else passing) * (1 - 1e-9)
        while octaves > most and start <= low and high <= end:
            if (
                position := testable_in(
                    evidence, (low, high), _cut(evidence, (low, high), most, fails), exactly=False
                )
            ) is None:
                break
            yield position
            low, octaves = position, evidence.space.octaves(position, high)


def _cut(evidence: Evidence, gap: Bracket, most: float, among_failures: bool) -> int:
    """Return the first of the fewest cuts, moved within their play to a value that is worth trying."""
    space, (low, high) = evidence.space, gap
    octaves = space.octaves(low, high)
    parts = math.ceil(octaves / most)
    even = first_where(lambda at: space.octaves(low, at + 1) > octaves / parts, low + 1, high - 1)
    if among_failures:
        choices = [round_near(space, even, abs(space.value(even)) // 16 // space.step, ALIGNED)]
    else:
        marks = [mark.position for mark in landmarks(space, evidence.hints) if mark.exponent in OVERFLOWS[:4]]
        choices = [*reversed(marks), *powers(space, 10)]
    within_reach = [at for at in choices if low < at < high and space.octaves(low, at) <= most]
    shared = [space.floor(value) for value in evidence.hints.prior.passed if not among_failures]
    if shared := [at for at in shared if low < at < high and space.octaves(low, at) <= most]:
        return max(shared)
    return next((at for at in within_reach if space.octaves(at, high) <= (parts - 1) * most), even)


def likely_failures(evidence: Evidence) -> Iterator[int]:
    """Yield the positions that are likeliest to fail in a range that passes at both ends."""
    space, last = evidence.space, evidence.last
    if space.is_short or last < SHORT_LIST:
        yield from _most_of_few(last)
    if space.is_short:
        return
    yield from beside_overflows(evidence, 0, last)
    yield from (last - 1, *spread(1, last - 1, 4))
    # Rounding errors gather just below a power of two.
    yield from (at - less for less in (1, 0) for at in reversed(powers(space, 2)))
    yield from (*powers(space, 10), *divisible(space))
    yield from beside_multiples(evidence, last // 3)
    yield from near_the_top(space)
    yield from spread(1, last - 1, 12)
    yield from fill_gaps(evidence, 1.001, math.inf)


def beside_multiples(evidence: Evidence, near: int) -> Iterator[int]:
    """Yield a multiple of each of the row's other integers, such as a batch size, and its neighbours."""
    space = evidence.space
    for divisor in (each for each in evidence.hints.divisors.values() if each > 1 and space.is_whole):
        yield from (at + offset for at in multiples(space, divisor, near)[:1] for offset in (1, 0, -1))


def near_the_top(space: Space) -> list[int]:
    """Return neighbours of the top, where a failure that needs luck is likeliest."""
    return [space.last - distance for distance in range(2, _TOP_VALUES) if space.is_whole]


def beside_overflows(evidence: Evidence, low: int, high: int) -> Iterator[int]:
    marks = landmarks(evidence.space, evidence.hints)
    chosen = [mark for exponent in OVERFLOWS for mark in marks if mark.exponent == exponent]
    found = (mark.position + offset for offset in (0, 1, -1) for mark in chosen if offset >= 0 or mark.exact)
    return (position for position in found if low < position < high)


def likely_passes(evidence: Evidence) -> Iterator[int]:
    """Yield the values that most programs accept, for a range that fails or is skipped at both ends."""
    space, last = evidence.space, evidence.last
    if space.is_short or last < SHORT_LIST:
        yield from _most_of_few(last)
    if space.is_short:
        return
    divisors = [divisor for divisor in evidence.hints.divisors.values() if divisor > 1 and space.is_whole]
    if divisors:
        for unit in (math.lcm(*divisors), *divisors):
            yield from multiples(space, unit, 0)[:1]
    yield from divisible(space)
    twos = powers(space, 2)
    yield from (*twos[:: -max(len(twos) // 8, 1)], *powers(space, 10)[2:5], *spread(1, last - 1, 6))
    if not evidence.tested:
        yield from (*twos[::-2], *spread(1, last - 1, 12))


def _most_of_few(last: int) -> list[int]:
    return [last - 1, *spread(1, last - 1, SHORT_LIST), *range(last if last < SHORT_LIST else 0)]


def recurrences(evidence: Evidence, stretch: Sequence[int]) -> Iterator[int]:
    """Failures that begin or end beside a round number may come back beside its divisors and multiples."""
    space = evidence.space
    if not space.is_whole:
        return
    for edge, offset in product((stretch[0], stretch[-1]), (0, 1, -1)):
        if (base := space.value(edge) - offset) > 0 and any(base % unit == 0 for unit in _ROUND):
            divisors = (base // prime for prime in prime_factors(base))
            others = (*divisors, 3 * base, (space.high - 1) // base * base)
            yield from (at for each in others if (at := space.position(each + offset)) is not None)


def lookalikes(evidence: Evidence, position: int) -> Iterator[int]:
    """Yield positions of which one is special too, if `position` is special for its remainder."""
    space, value = evidence.space, evidence.space.value(position)
    if not space.is_whole:
        return
    periods = [abs(value), abs(value - 1), abs(value + 1), *evidence.hints.divisors.values()]
    periods += [abs(value) // prime for prime in prime_factors(abs(value))]
    room = max(value - space.low, space.high - value)
    periods += [unit for unit in map(space.value, divisible(space)) if unit <= room]
    periods += [base ** int(math.log(room, base)) for base in (2, 10)]
    for period in filter(None, periods):
        found = (space.position(value - period), space.position(value + period))
        yield from [at for at in found if at is not None][:1]
