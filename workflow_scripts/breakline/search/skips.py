"""Values that cannot be tested: how to go round them, and what they have in common."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import chain, pairwise

from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.evidence import Bracket, Evidence
from breakline.search.landmarks import round_near
from breakline.search.ranges import first_where, spread
from breakline.search.rules import Family, Rule, families_with, fitting_rules, prime_factors

_PATIENCE = 12  # skips in one gap, after which only its two edges are still sought
_PATIENCE_WITH_RULE = 3
CONVINCING_SKIPS = 6  # behind a rule, or a stretch that is called untestable
_SCAN = 1024  # values on each side that are held against the study's exclusions
_BINARY = tuple(2**exponent for exponent in range(64, 0, -1))
_DECIMAL = tuple(10**exponent for exponent in range(20, 0, -1))


def testable_in(evidence: Evidence, gap: Bracket, target: int, *, exactly: bool = True) -> int | None:
    """Choose a position in place of `target`, inside a gap between tested ones, if it has any.

    Pass `exactly` where it matters how far an untestable stretch in the gap reaches.
    """
    low, high = gap
    if not evidence.skips and not evidence.hints.excludes:
        return target if low < target < high else None
    skipped = evidence.skipped[bisect_right(evidence.skipped, low) : bisect_left(evidence.skipped, high)]
    if not skipped:
        return _first_free(evidence, gap, _substitutes(evidence, gap, target))
    parts = [part for part in pairwise((low, *skipped, high)) if part[1] - part[0] > 1]
    if len(skipped) >= _PATIENCE_WITH_RULE and (rule := rule_of_skips(evidence)) and not rule.members_fail:
        return _first_free(evidence, gap, _members(evidence, rule.family, gap, target))
    if not exactly and len(skipped) >= _PATIENCE // 2:
        return None
    if (
        len(skipped) < _PATIENCE_WITH_RULE
        and (found := _first_free(evidence, gap, _alike(evidence, gap, target))) is not None
    ):
        return found
    if len(skipped) >= _PATIENCE:
        edges = (part for part in parts if part[0] in evidence.latest or part[1] in evidence.latest)
        parts = [part for part in edges if not evidence.space.is_narrow(*part)]
    for part in sorted(parts, key=lambda part: (part[0] - part[1], part)):
        if (found := testable_in(evidence, part, _middle(evidence, part))) is not None:
            return found
    if len(skipped) < _PATIENCE or low not in evidence.latest or high not in evidence.latest:
        return None
    return _first_free(evidence, gap, chain(_alike(evidence, gap, low + 1), _alike(evidence, gap, high - 1)))


def testable_near(evidence: Evidence, position: int) -> int:
    """Return `position`, or one close by if the study or a rule of the skips so far rules it out."""
    if not (evidence.skips or evidence.hints.excludes) or position in evidence.latest:
        return position
    rule, value = rule_of_skips(evidence), evidence.space.value
    if not evidence.hints.excludes and not (rule and rule.fails(value(position))):
        return position
    gap = (-1, evidence.last + 1)
    choices = (
        _members(evidence, rule.family, gap, position) if rule else _substitutes(evidence, gap, position)
    )
    allowed = (at for at in choices if gap[0] < at < gap[1] and not (rule and rule.fails(value(at))))
    return next((at for at in allowed if not evidence.is_untestable(at)), position)


def is_likely_skipped(evidence: Evidence, position: int) -> bool:
    if position in evidence.latest or not (evidence.skips or evidence.hints.excludes):
        return False
    if evidence.is_untestable(position) or (rule := rule_of_skips(evidence)):
        return evidence.is_untestable(position) or bool(rule and rule.fails(evidence.space.value(position)))
    tried = sorted((*evidence.tested, *evidence.skipped))
    index = bisect_left(tried, position)
    return any(at in evidence.skipped for at in tried[max(index - 1, 0) : index + 1])


def is_closed(evidence: Evidence, bracket: Bracket) -> bool:
    return evidence.space.is_narrow(*bracket) or testable_in(evidence, bracket, sum(bracket) // 2) is None


def open_ends(evidence: Evidence) -> list[int]:
    """Return the ends that have not run, or the positions to try in their place."""
    found: list[int | None] = []
    for end, outermost in ((0, evidence.tested[:1]), (evidence.last, evidence.tested[-1:])):
        if end not in evidence.latest and not evidence.is_untestable(end):
            found.append(end)
        elif outermost not in ([], [end]) and not evidence.is_part:
            gap = (outermost[0], end + 1) if end else (-1, outermost[0])
            found.append(testable_in(evidence, gap, end))
    return [position for position in found if position is not None]


@lru_cache(maxsize=512)
def rule_of_skips(evidence: Evidence) -> Rule | None:
    """Find the rule by which values are skipped, as if a skip were a failure."""
    if len(evidence.skipped) < CONVINCING_SKIPS or len(evidence.tested) < _PATIENCE_WITH_RULE:
        return None
    marked = ((evidence.tested, Outcome.PASS), (evidence.skipped, Outcome.ERROR))
    seen = [Observation(evidence.space.value(at), outcome) for some, outcome in marked for at in some]
    skips = Evidence(evidence.space, seen, replace(evidence.hints, excludes=None))
    return next(iter(fitting_rules(skips, skips.tested)), None) if len(skips.flips) > 2 else None


def _middle(evidence: Evidence, gap: Bracket) -> int:
    """Return the middle of a gap, by octaves where it has several."""
    low, high = max(gap[0], 0), min(gap[1], evidence.last)
    if (octaves := evidence.space.octaves(low, high)) < 2:
        return sum(gap) // 2
    return first_where(lambda at: evidence.space.octaves(low, at) >= octaves / 2, low + 1, high - 1)


def _first_free(evidence: Evidence, gap: Bracket, choices: Iterator[int]) -> int | None:
    return next((at for at in choices if gap[0] < at < gap[1] and not evidence.is_untestable(at)), None)


def _members(evidence: Evidence, family: Family, gap: Bracket, target: int) -> Iterator[int]:
    """Yield the family's nearest members beside `target`, then those that a shorter period would add."""
    space, value = evidence.space, evidence.space.value(target)
    above = family.following(value)
    below = first_where(lambda at: not at <= family.following(at) < value, space.value(gap[0]), value) - 1
    others = (member + offset for offset in family.fractions for member in (below, space.value(gap[0])))
    # Those may lie in a stretch that is skipped for another reason.
    primes = prime_factors(family.modulus) if gap[0] in evidence.latest else []
    shortest = (space.value(gap[0]) + prime for prime in primes if prime > 2)
    nearest = sorted((above, below), key=lambda member: abs(member - value))
    found = map(space.position, (*filter(family.has, nearest), *others, *shortest))
    return (position for position in found if position is not None)


def _alike(evidence: Evidence, gap: Bracket, target: int) -> Iterator[int]:
    """Yield members of the families that hold all values that ran, once a few skips suggest one."""
    value = evidence.space.value
    for family in families_with(evidence, evidence.tested):
        if sum(not family.has(value(at)) for at in evidence.skipped) >= _PATIENCE_WITH_RULE:
            yield from _members(evidence, family, gap, target)


def _substitutes(evidence: Evidence, gap: Bracket, target: int) -> Iterator[int]:
    """Yield values like those that have run, then round ones, then any."""
    space, (low, high) = evidence.space, gap
    if evidence.skips and space.is_whole:
        yield from _alike(evidence, gap, target)
        reach = min(target - low, high - target) // 2
        units = [_BINARY, _DECIMAL, tuple(filter(None, evidence.hints.divisors.values())) or _BINARY]
        if len(evidence.skipped) > 1 and math.gcd(*map(space.value, evidence.tested)) > 1:
            yield round_near(space, target, reach, units[len(evidence.skipped) % len(units)])
    yield target
    yield from (target + sign * distance for distance in range(1, _SCAN) for sign in (1, -1))
    nearest = [at for unit in _BINARY + _DECIMAL for at in (round_near(space, target, high - low, (unit,)),)]
    edges = [at for bits in range((high - low).bit_length()) for at in (low + 2**bits, high - 2**bits)]
    yield from sorted([*nearest, *edges, *spread(low, high, 64)], key=lambda at: abs(at - target))
