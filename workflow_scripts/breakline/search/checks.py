"""Trials that try to refute sharp boundaries. Bisection agrees with itself whatever the program does."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise

from breakline import tuning
from breakline.search.coverage import (
    SHORT_LIST,
    beside_multiples,
    beside_overflows,
    likely_failures,
    likely_passes,
    lookalikes,
    near_the_top,
    recurrences,
)
from breakline.search.evidence import Bracket, Evidence, WantedRuns
from breakline.search.landmarks import OVERFLOWS, landmarks, multiples, powers
from breakline.search.ranges import spread
from breakline.search.rules import challenges, earlier_wrap, fitting_rules, later_wrap
from breakline.search.skips import testable_near
from breakline.search.steps import Steps

# From these shares on, a check moves to a value that programs may treat apart, such as a multiple of 1,000.
_ALIGNED_AMONG_PASSES, _ALIGNED_AMONG_FAILURES = -0.04, 0.1
_NEARBY = (2, -2, 3, -3, 5, -5)  # where strays may instead be the blur of the boundary
_CLOSELY = (
    *tuning.CHECK_DISTANCES,
    *_NEARBY,
    *(sign * count for count in (14, 23, 47, 101) for sign in (1, -1)),
    *(
        sign * share
        for share in (0.0007, 0.002, 0.006, 0.02, 0.05, 0.08, 0.14, 0.23, 0.37)
        for sign in (1, -1)
    ),
)
_EXHAUSTIVE = 8
# These are multiples of as many likely block sizes as fit, the most telling first.
_BLOCKS = (168_000 << 10, 168_000 << 6, 168_000, 24_000, 3000, 1000, 192, 24, 6, 2)
_ALIGNED_SPAN = 0.015, 0.3  # One of them is sought between these shares of the value beyond a boundary.


def suspects(evidence: Evidence) -> list[int]:
    """Return the positions at which other rows, or the baseline, lead one to expect failures."""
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
            yield from _beside(
                evidence, flip, _CLOSELY if is_thorough or is_crowded else _usual(evidence, flip)
            )
        yield from (*earlier_wrap(evidence), *later_wrap(evidence), *_against_rules(evidence))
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


def _usual(evidence: Evidence, flip: Bracket) -> tuple[float, ...]:
    """Return the distances to check. A boundary that the baseline had too needs fewer."""
    if evidence.mixed:
        return tuning.CHECK_DISTANCES + _NEARBY
    if evidence.is_as_expected and evidence.hints.prior.from_baseline:
        return tuning.CHECK_DISTANCES[: tuning.CHECKS_AS_EXPECTED]
    return (
        tuning.CHECK_DISTANCES[: tuning.CHECKS_ON_A_LANDMARK]
        if is_on_landmark(evidence, flip)
        else tuning.CHECK_DISTANCES
    )


def first_checks(steps: Steps) -> list[int]:
    """Return the checks that come before all others, where only a few can be paid for."""
    evidence, space, last = steps.evidence, steps.evidence.space, steps.evidence.last
    if evidence.flips:
        return list(aligned_failures(evidence))
    if not evidence.passes:
        return []
    aligned = [_aligned_between(evidence, last >> bits, 3 * last >> bits + 1) for bits in (1, 2, 3)]
    remainders = beside_multiples(evidence, last >> 5)
    return [*remainders, last - 1, *powers(space, 10), *filter(None, aligned), *near_the_top(space)]


def _aligned_between(evidence: Evidence, near: int, far: int) -> int | None:
    """Return the position nearest to `near` whose value is a multiple of whatever the program may need."""
    space, (low, high) = evidence.space, sorted((near, far))
    if not space.is_whole:
        return None
    common = math.lcm(*(divisor for divisor in evidence.hints.divisors.values() if divisor > 0))
    units = [*(math.lcm(unit, common) for unit in _BLOCKS), *_BLOCKS]
    return next((at for unit in units for at in multiples(space, unit, near) if low <= at <= high), None)


def aligned_failures(evidence: Evidence) -> Iterator[int]:
    """Yield an aligned value just beyond each boundary, since the failure may spare such values."""
    space = evidence.space
    for passing, failing in map(evidence.sides, evidence.flips):
        size = abs(space.value(failing)) // space.step * (1 if failing > passing else -1)
        near, far = (min(max(failing + int(share * size), 0), evidence.last) for share in _ALIGNED_SPAN)
        if (position := _aligned_between(evidence, near, far)) is not None:
            yield position


def far_from_strays(evidence: Evidence, passing: int, failing: int) -> list[WantedRuns]:
    """Return runs that tell accidents, which strike at any value, from rare failures beside a boundary."""
    space = evidence.space
    alike = [at for at in evidence.mixed if evidence.kind(at) == evidence.kind(failing)]
    if space.is_short or sum(evidence.failures[at] for at in alike) < 2:
        return []
    size, shares = abs(space.value(failing)) // space.step, (-0.5, -0.75) if passing < failing else (1, 3)
    near, far = (min(max(failing + int(share * size), 0), evidence.last) for share in shares)
    if any(abs(at - failing) >= abs(near - failing) for at in alike):
        return []
    positions = spread(min(near, far), max(near, far), tuning.RUNS_FAR_FROM_STRAYS)
    return list(Counter(testable_near(evidence, at) for at in positions).items())


def is_on_landmark(evidence: Evidence, flip: Bracket) -> bool:
    marks = landmarks(evidence.space, evidence.hints)
    return any(mark.bracket[0] <= flip[0] and flip[1] <= mark.bracket[1] for mark in marks)


def _beside(evidence: Evidence, flip: Bracket, distances: tuple[float, ...]) -> Iterator[int]:
    (passing, failing), space = evidence.sides(flip), evidence.space
    width, size = failing - passing, abs(space.value(failing)) // space.step
    for distance in distances:
        if abs(distance) >= 1:
            offset = int(distance) * width
        else:
            offset = round(distance * size) * (1 if width > 0 else -1)
        position = (failing if distance > 0 else passing) + offset
        if -1 < distance < _ALIGNED_AMONG_PASSES or _ALIGNED_AMONG_FAILURES < distance < 1:
            position = _aligned_between(evidence, position - offset // 3, position + offset // 3) or position
        yield position


def _against_rules(evidence: Evidence) -> Iterator[int]:
    """For each plain rule that fits too, yield a position where it and the boundaries disagree."""
    steps, value = Steps(evidence), evidence.space.value
    for rule in (each for each in fitting_rules(evidence, evidence.tested) if each.family.is_plain):
        choices = challenges(evidence, rule.family, 0, evidence.last)
        yield from [at for at in choices if steps.fails_at(at) not in (None, rule.fails(value(at)))][:1]


def _in_stretches(steps: Steps) -> Iterator[int]:
    """Yield the positions at which a stretch is likeliest to hide the other verdict."""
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
