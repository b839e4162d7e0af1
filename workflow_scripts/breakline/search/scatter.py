"""Failures that no few boundaries describe: a remainder rule, or plain irregularity."""

from collections.abc import Iterator
from itertools import pairwise

from breakline.search.evidence import Evidence, spread
from breakline.search.explore import EXHAUSTIVE
from breakline.search.locate import split
from breakline.search.model import Boundary, Hints
from breakline.search.remainders import Rule, fitting_rules
from breakline.search.wraps import fitting_wrap, probe_first_failure

MOST_BOUNDARIES = 4
ISLAND = 3  # a stretch of fewer values than this is a speck, not a window
EXAMPLES = 6
REPEATS = 12
HOLDS = "this rule holds for every value tried"


def is_scattered(evidence: Evidence, hints: Hints) -> bool:
    flips = evidence.flips()
    if len(flips) > MOST_BOUNDARIES:
        return True
    if evidence.is_short:
        return len(flips) > 1 and any(rule.is_plain for rule in fitting_rules(evidence, hints))
    return len(specks_at_ends(evidence)) == 2 or any(
        after[0] - before[1] + 1 < ISLAND and evidence.is_narrow(*before) and evidence.is_narrow(*after)
        for before, after in pairwise(flips)
    )


def specks_at_ends(evidence: Evidence) -> list[int]:
    """The ends of a long range whose verdict only they, or they and a neighbour, share."""
    flips = evidence.flips()
    if evidence.is_short or not flips:
        return []
    widths = {0: flips[0][1], evidence.last: evidence.last - flips[-1][0]}
    return [end for end, width in widths.items() if width < ISLAND]


def probe_scatter(evidence: Evidence, hints: Hints) -> int | None:
    """Rule out chance, which looks the same at first, then test the rules that fit."""
    sides = [position for flip in evidence.flips() for position in flip]
    # Counted over all positions, because the flips move as the evidence grows.
    repeats = evidence.trials - len(evidence.tested)
    if repeats < (4 if evidence.is_short else REPEATS):
        return min(sides, key=evidence.runs)

    probes = list(range(evidence.last)) if evidence.last < EXHAUSTIVE else []
    onset: list[int] = []
    is_telling = False
    for rule, start in _rules(evidence, hints):
        is_telling = _is_telling(evidence, rule, start)
        # The onset goes first, because the challenges move with it.
        if is_telling and (position := _probe_onset(evidence, hints, rule)) is not None:
            return position
        probes += [position for position in rule.challenges if position >= start]
        if is_telling:
            if (spared := _last_spared(evidence, rule)) is not None:
                onset = [spared, evidence.failing[0]]
            break
    if not evidence.is_short:
        probes += spread(0, evidence.last, 4)
    position = evidence.first_untested(probes)
    if position is None and not is_telling:
        position = probe_first_failure(evidence, hints)
    if position is not None:
        return position
    return evidence.first_owed(onset * max(2, hints.repeats) or list(evidence.flips()[0]) * hints.repeats)


def _last_spared(evidence: Evidence, rule: Rule) -> int | None:
    """The last position below all failures that passes although the rule says it fails."""
    return max((at for at in evidence.passing if at < evidence.failing[0] and rule.fails(at)), default=None)


def _probe_onset(evidence: Evidence, hints: Hints, rule: Rule) -> int | None:
    """Bisect among the values that the rule condemns: the others pass on both sides of its onset."""
    low, high = _last_spared(evidence, rule), evidence.failing[0]
    if low is None:
        return rule.first_failing(0, high)
    if evidence.is_narrow(low, high):
        return None
    while high - low > 1:
        middle = split(evidence, hints, (low, high))
        if (position := rule.first_failing(middle, high)) is not None:
            return position
        high = middle
    return None


def scattered_boundary(evidence: Evidence, hints: Hints) -> Boundary:
    passing, failing = evidence.sides(evidence.flips()[0])
    rule = next((rule for rule, start in _rules(evidence, hints) if _is_telling(evidence, rule, start)), None)
    words = rule.words if rule else ""
    if rule:
        spared = _last_spared(evidence, rule)
        words += "" if spared is None else f", from {evidence.value(failing):,} up"
        note = HOLDS
        if spared is not None:
            note += f", and {evidence.value(spared):,} and the smaller ones tried pass"
    elif wrap := fitting_wrap(evidence):
        words, note = f"{wrap.words}, first at {evidence.value(failing):,}", HOLDS
    else:
        note = f"no single threshold: {len(evidence.failing)} of the {len(evidence.tested)} values tried fail"
        if not evidence.space.ordinal:
            note += f", such as {', '.join(str(evidence.value(at)) for at in evidence.failing[:EXAMPLES])}"
        if len(evidence.tested) <= evidence.last:
            note += "; untried values may fail too"
    return Boundary(
        "irregular",
        evidence.value(passing),
        evidence.value(failing),
        evidence.kind(failing),
        note,
        rule=words,
    )


def _rules(evidence: Evidence, hints: Hints) -> Iterator[tuple[Rule, int]]:
    """Rules for the whole range, then those that hold from the first failure up; and where each starts."""
    for start in {0} if evidence.is_short else sorted({0, evidence.failing[0]}):
        for rule in fitting_rules(evidence, hints, start):
            yield rule, start


def _is_telling(evidence: Evidence, rule: Rule, start: int) -> bool:
    """A few odd values out fit some rule or other, and prove none."""
    verdicts = [rule.fails(at) for at in set(rule.challenges) if start <= at <= evidence.last]
    return min(verdicts.count(True), verdicts.count(False)) >= (2 if rule.is_plain else 4)
