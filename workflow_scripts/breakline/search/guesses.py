"""Where the trials' own measurements put a threshold. Trials test each guess."""

import math
from collections.abc import Callable, Iterator, Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from breakline.model.outcomes import Outcome
from breakline.search.evidence import Bracket, Evidence
from breakline.search.ranges import first_where
from breakline.search.space import Space

Curve = Callable[[int], Fraction]
Points = Sequence[tuple[int, int]]  # Each has a value of the axis, and what was measured there.
_WORD_LIMITS = (2**31 - 1, 2**32 - 1)
_MULTIPLES = {1: (3, 6, 12, 24), 2: (1, 2, 3, 4, 8), 3: (1, 2, 3, 4, 8)}  # These are by the power.
_APART = Fraction(3, 4)  # Two values must differ by this much for their slope to be more than noise.
_NOTABLE_GROWTH = 0.05  # This is a share of the limit.
_NEAR_MISSES = (1, 8)  # These are multiples of a guess's own doubt.


class Guess(NamedTuple):
    first_failing: int
    doubt: int = 0  # It may be off by so many positions.

    def positions(self) -> Iterator[int]:
        if not self.doubt:
            yield from (self.first_failing, self.first_failing - 1, self.first_failing - 2)
            return
        for times in _NEAR_MISSES:
            yield from (self.first_failing + times * self.doubt, self.first_failing - times * self.doubt)


def _through(first: tuple[int, int], second: tuple[int, int], power: int) -> Curve:
    slope = Fraction(second[1] - first[1], second[0] ** power - first[0] ** power)
    return lambda value: first[1] + slope * (value**power - first[0] ** power)


def _crossing(space: Space, curve: Curve, limit: float) -> int:
    return first_where(lambda at: curve(space.value(at)) > limit, 0, space.last + 1)


def _best_curve(points: Points) -> tuple[Curve, Fraction]:
    """Join the last point to one well apart, by the power that fits the others best. Return its error too."""
    last = points[-1]
    apart = [each for each in points if min(each[0], last[0]) <= _APART * max(each[0], last[0])] or points[:1]
    curves = [_through(apart[-1], last, power) for power in (1, 2, 3)]
    others = [each for each in points if each not in (last, apart[-1])][-3:]
    errors = [
        max((abs(curve(value) - measured) for value, measured in others), default=Fraction(0))
        for curve in curves
    ]
    return curves[errors.index(min(errors))], min(errors)


def _with_doubt(space: Space, curve: Curve, error: Fraction, limit: float) -> Guess:
    at = _crossing(space, curve, limit)
    return Guess(at, at - _crossing(space, curve, limit - error) if error > 1 else 0)


def _memory_limits(evidence: Evidence) -> tuple[int, int]:
    return max(each.memory_limits for each in evidence.seen)


def _from_memory(evidence: Evidence) -> Iterator[Guess]:
    if any(each.outcome.is_failure and each.outcome is not Outcome.OOM for each in evidence.seen):
        return
    for kind, limit in enumerate(_memory_limits(evidence)):
        passes = (each for each in evidence.seen if each.outcome is Outcome.PASS and each.memory[kind])
        points = sorted({each.value: each.memory[kind] for each in passes}.items())
        if limit and len(points) > 2 and points[-1][1] - points[0][1] > _NOTABLE_GROWTH * limit:
            yield _with_doubt(evidence.space, *_best_curve(points), limit)


def _from_messages(evidence: Evidence) -> Iterator[Guess]:
    """A number in the message that grows with the axis meets one that stays, or the limit of a word."""
    said = {each.value: each.numbers for each in evidence.seen if each.outcome.is_failure and each.numbers}
    if not said or min(said) <= 0:
        return
    nearest = said[min(said)]
    alike = sorted((value for value in said if len(said[value]) == len(nearest)), reverse=True)
    columns = [[(value, said[value][at]) for value in alike] for at in range(len(nearest))]
    steady = [points[0][1] for points in columns if len({number for _, number in points}) == 1]
    for points in columns:
        if len(points) == 1:
            value, number = points[0]
            power = next((power for power in (3, 2) if number % value**power == 0), 1)
            fit = (_through((0, 0), points[0], power), Fraction(0)) if number >= value else None
        else:
            fit = _best_curve(points) if points[0][1] > points[-1][1] else None
        limits = [
            each for each in (*steady, *_WORD_LIMITS, *_memory_limits(evidence)) if 0 < each < points[-1][1]
        ]
        if fit:
            yield from (
                _with_doubt(evidence.space, *fit, limit) for limit in sorted(limits, reverse=True)[:2]
            )


def guesses(evidence: Evidence) -> list[Guess]:
    """Return those that no trial has refuted. They are for a single threshold above passing values."""
    space, flips = evidence.space, evidence.flips
    if not space.is_whole or space.low < 0 or evidence.mixed or len(flips) > 1 or not evidence.costs.matter:
        return []
    if not evidence.tested or evidence.fails(evidence.tested[0]):
        return []
    low, high = flips[0] if flips else (evidence.tested[-1], space.last)
    found = (*_from_messages(evidence), *_from_memory(evidence))
    return [each for each in found if low - each.doubt < each.first_failing <= high + each.doubt + 1]


def guessed_in(evidence: Evidence, bracket: Bracket) -> int | None:
    low, high = bracket
    useful = (each for each in guesses(evidence) if 4 * each.doubt < high - low)
    return next((at for each in useful for at in each.positions() if low < at < high), None)


@lru_cache(maxsize=16)
def overflows(space: Space) -> list[int]:
    """Return the first positions at which a small multiple of the axis, its square or its cube overflows."""
    if not space.is_whole or space.low < 0:
        return []
    values = (
        math.floor((limit / multiple) ** (1 / power)) + 1
        for power, multiples in _MULTIPLES.items()
        for multiple in multiples
        for limit in _WORD_LIMITS
    )
    return sorted({at for value in values if 0 < (at := space.floor(value - 1) + 1) <= space.last})
