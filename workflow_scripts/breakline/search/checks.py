"""Trials that try to refute sharp boundaries. Bisection agrees with itself whatever the program does."""

import math
from collections.abc import Iterator
from itertools import islice, pairwise

from breakline.search.coverage import (
    SHORT_LIST,
    beside_overflows,
    likely_failures,
    likely_passes,
    lookalikes,
    recurrences,
)
from breakline.search.evidence import Bracket, Evidence
from breakline.search.landmarks import ALIGNED, OVERFLOWS, landmarks, multiples, powers, round_near
from breakline.search.ranges import spread
from breakline.search.rules import challenges, earlier_wrap, fitting_rules
from breakline.search.steps import Steps

# How far from a boundary to look, towards its failing side or (if negative) its passing side: in widths of
# the bracket or, for a fraction, as a share of the value. Neighbours expose chance and remainders, and
# the others a ragged zone, at whatever scale it alternates.
_DISTANCES = (1, -1, 0.021, -0.009, 7, -0.047, 0.004, -0.16, -19, 0.11, -4, 11)
_ALIGNED_BEYOND = 0.1  # of these shares; there is room for a value that programs may treat apart
_ALIGNED_CHECK = 0.11
_ON_LANDMARK = 8  # of these; chance or a ragged zone seldom stops bisection on a power of two
_AS_EXPECTED = 4  # and hardly ever on a value that was predicted
_NEARBY = (2, -2, 3, -3, 5, -5)  # where strays may instead be the blur of the boundary
_CLOSELY = (
    *_DISTANCES,
    *_NEARBY,
    *(sign * count for count in (14, 23, 47, 101) for sign in (1, -1)),
    *(
        sign * share
        for share in (0.0007, 0.002, 0.006, 0.02, 0.05, 0.08, 0.14, 0.23, 0.37)
        for sign in (1, -1)
    ),
)
_EXHAUSTIVE = 8
# Each series has a member in every octave: multiples of 3, 5 and 7 with powers of two, then of fewer.
_SMOOTH = (
    *(odd << bits for odd, least in ((2625, 7), (75, 4), (3, 0)) for bits in range(52, least - 1, -1)),
    2,
)


def suspects(evidence: Evidence) -> list[int]:
    """Where other rows, or the baseline, lead one to expect failures."""
    predicted = [at for bracket in evidence.expected for at in bracket] if not evidence.flips else []
    return [*predicted, *map(evidence.space.floor, evidence.hints.prior.suspects)]


def checks(steps: Steps) -> Iterator[int]:
    evidence, space, flips = steps.evidence, steps.evidence.space, steps.evidence.flips
    is_thorough = evidence.hints.effort == "thorough"
    if not flips:
        yield from likely_passes(evidence) if evidence.failing else likely_failures(evidence)
    elif space.is_short:
        is_all = evidence.last < _EXHAUSTIVE or (is_thorough and evidence.last < SHORT_LIST)
        yield from _against_rules(evidence)
        yield from range(evidence.last if is_all or (len(flips) > 1 and evidence.last < SHORT_LIST) else 0)
        yield from range(0 if space.ordinal else flips[0][0])  # these cost least
    else:
        is_crowded = not steps.islands and any(
            space.octaves(before[1], after[0]) < 2 for before, after in pairwise(flips)
        )
        for flip in flips:
            count = (
                _AS_EXPECTED
                if evidence.is_as_expected
                else _ON_LANDMARK
                if is_on_landmark(evidence, flip)
                else None
            )
            usual = _DISTANCES + _NEARBY if evidence.mixed else _DISTANCES[:count]
            yield from _beside(evidence, flip, _CLOSELY if is_thorough or is_crowded else usual)
        yield from (*earlier_wrap(evidence), *_against_rules(evidence))
        yield from _in_stretches(steps)
    if is_thorough and not space.is_short:
        for stretch in evidence.stretches:
            special = (*powers(space, 2), *powers(space, 10), *beside_overflows(evidence, 0, evidence.last))
            yield from (
                at for at in special if stretch[0] < at < stretch[-1] and not evidence.fails(stretch[0])
            )
            yield from spread(stretch[0], stretch[-1], 16)
    # A failure where the baseline passed is proof of a regression, and a failure beside it is not.
    for stretch in (each for each in evidence.stretches if evidence.fails(each[0])):
        passed = map(space.floor, evidence.hints.prior.passed)
        yield from [at for at in passed if stretch[0] <= at <= stretch[-1]][:1]


def first_checks(steps: Steps) -> list[int]:
    """Where only a few can be paid for, these come before all others."""
    evidence, space = steps.evidence, steps.evidence.space
    if not evidence.flips:
        return [evidence.last - 1, *powers(space, 10)] if evidence.passes else []
    if not space.is_whole:
        return []
    return list(_beside(evidence, evidence.flips[0], (_ALIGNED_CHECK,)))


def _likely_units(evidence: Evidence, units: tuple[int, ...]) -> tuple[int, ...]:
    common = math.lcm(*(divisor for divisor in evidence.hints.divisors.values() if divisor > 0))
    return tuple(math.lcm(each, common) for each in units if evidence.space.is_whole)


def aligned_failures(evidence: Evidence) -> Iterator[int]:
    """A value among the failures that is a multiple of whatever the program may need."""
    space = evidence.space
    for low, *_, high in (
        each * 2 for each in evidence.stretches if evidence.fails(each[0]) and space.is_whole
    ):
        # Staying near the boundary keeps the trial cheap.
        reach = min(high - low, 7 * abs(space.value(low)) // space.step + 4096) // 2
        choices = (
            (unit, at)
            for unit in _likely_units(evidence, ALIGNED)
            for at in multiples(space, unit, low + reach)
        )
        for unit, position in islice((each for each in choices if abs(each[1] - low - reach) <= reach), 1):
            if all(space.value(at) % unit for at in evidence.failing if low <= at <= high):
                yield position


def is_on_landmark(evidence: Evidence, flip: Bracket) -> bool:
    marks = landmarks(evidence.space, evidence.hints)
    return any(mark.bracket[0] <= flip[0] and flip[1] <= mark.bracket[1] for mark in marks)


def _beside(evidence: Evidence, flip: Bracket, distances: tuple[float, ...]) -> Iterator[int]:
    (passing, failing), space = evidence.sides(flip), evidence.space
    width, size = failing - passing, abs(space.value(failing)) // space.step
    for distance in distances:
        offset = (
            int(distance) * width if abs(distance) >= 1 else round(distance * size) * (1 if width > 0 else -1)
        )
        position = (failing if distance > 0 else passing) + offset
        units = _likely_units(evidence, _SMOOTH) if _ALIGNED_BEYOND < abs(distance) < 1 else ()
        yield round_near(space, position, abs(offset) // 3, units)


def _against_rules(evidence: Evidence) -> Iterator[int]:
    """For each plain rule that fits too, a position where it and the boundaries disagree."""
    steps, value = Steps(evidence), evidence.space.value
    for rule in (each for each in fitting_rules(evidence, evidence.tested) if each.family.is_plain):
        choices = challenges(evidence, rule.family, 0, evidence.last)
        yield from [at for at in choices if steps.fails_at(at) not in (None, rule.fails(value(at)))][:1]


def _in_stretches(steps: Steps) -> Iterator[int]:
    """Where a stretch is likeliest to hide the other verdict."""
    evidence = steps.evidence
    marks = landmarks(evidence.space, evidence.hints)
    overflows = [mark.position + (mark.exponent > 16) for mark in marks if mark.exponent in OVERFLOWS[:3]]
    for low, high in ((stretch[0], stretch[-1]) for stretch in evidence.stretches):
        if not evidence.fails(low):
            yield from (position for position in overflows if low < position < high)
        if len(evidence.flips) > 1:
            yield from spread(low, high, 4)
    for window in (each for each in evidence.stretches[1:-1] if evidence.fails(each[0])):
        yield from recurrences(evidence, window)
    for island in steps.islands:
        yield from lookalikes(evidence, island[0])
    if steps.islands or evidence.fails(evidence.tested[0]) == evidence.fails(evidence.tested[-1]):
        is_mostly_failing = len(evidence.failing) * 2 > len(evidence.tested)
        yield from likely_passes(evidence) if is_mostly_failing else likely_failures(evidence)
