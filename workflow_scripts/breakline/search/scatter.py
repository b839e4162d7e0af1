"""Failures that no few boundaries describe: a remainder rule, or plain irregularity."""

from itertools import pairwise

from breakline.search.evidence import Evidence, spread
from breakline.search.model import Boundary, Hints
from breakline.search.remainders import Rule, fitting_rules

MOST_BOUNDARIES = 4
ISLAND = 3  # a stretch of fewer values than this is a speck, not a window
EXAMPLES = 6


def is_scattered(evidence: Evidence, hints: Hints) -> bool:
    flips = evidence.flips()
    if len(flips) > MOST_BOUNDARIES:
        return True
    if evidence.is_short:
        return len(flips) > 1 and any(rule.is_plain for rule in fitting_rules(evidence, hints))
    return any(
        after[0] - before[1] + 1 < ISLAND and evidence.is_narrow(*before) and evidence.is_narrow(*after)
        for before, after in pairwise(flips)
    )


def probe_scatter(evidence: Evidence, hints: Hints) -> int | None:
    """Rule out chance, which looks the same at first, then test the rule that fits, if any."""
    repeats = 2 if evidence.is_short else 8
    sides = [position for flip in evidence.flips() for position in flip]
    # Counted over all positions, because the flips move as the evidence grows.
    if sum(evidence.runs(at) - 1 for at in evidence.tested) < repeats + _ordinary_repeats(evidence):
        return min(sides, key=evidence.runs)

    rule, start = _best_rule(evidence, hints)
    probes = [position for position in rule.challenges if position >= start] if rule else []
    if not evidence.is_short:
        probes += spread(0, evidence.last, 4)
    position = evidence.first_untested(probes)
    if position is not None:
        return position
    return evidence.first_owed(list(evidence.flips()[0]) * hints.repeats)


def scattered_boundary(evidence: Evidence, hints: Hints) -> Boundary:
    passing, failing = evidence.sides(evidence.flips()[0])
    rule, start = _best_rule(evidence, hints)
    if rule:
        note = f"fails where the value is {rule.words}; this holds for every value tried"
        note += f" from {evidence.value(start)} up, and the smaller ones tried pass" if start else ""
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
        rule=rule.words if rule else "",
    )


def _ordinary_repeats(evidence: Evidence) -> int:
    """Repeats away from every flip, which say little about chance at the flips; at most a few."""
    sides = {position for flip in evidence.flips() for position in flip}
    return min(4, sum(evidence.runs(at) - 1 for at in evidence.tested if at not in sides))


def _best_rule(evidence: Evidence, hints: Hints) -> tuple[Rule | None, int]:
    """A rule for the whole range or, failing that, from the first failure up; and where it starts."""
    for start in (0,) if evidence.is_short else (0, evidence.failing[0]):
        for rule in fitting_rules(evidence, hints, start):
            verdicts = [rule.fails(at) for at in set(rule.challenges) if start <= at <= evidence.last]
            # One odd value out fits some rule or other, and proves none.
            if min(verdicts.count(True), verdicts.count(False)) >= (2 if rule.is_plain else 3):
                return rule, start
    return None, 0
