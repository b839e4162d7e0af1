"""Turns the hypotheses of a search into boundaries, each with a note on what it rests on."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from breakline.kinds.boundaries import between, kind_boundaries, with_strays
from breakline.model.boundaries import Boundary, Rate, Status
from breakline.search.chance import DOUBT, MOST_TRIALS, Chance
from breakline.search.conclusion import Hypothesis, Reading, gaps_in_whole_runs
from breakline.search.evidence import Bracket, Evidence
from breakline.search.memory_scatter import MemoryScatter
from breakline.search.pattern import Pattern, Scoped
from breakline.search.rates import rate
from breakline.search.rules import Divisors, Family, Powers, Raised, Remainders, Rule, Wrapped
from breakline.search.skips import CONVINCING_SKIPS, is_closed, rule_of_skips
from breakline.search.steps import Steps
from breakline.units import plural

_VALUES_LISTED, _EXAMPLES = 12, 6
_FORMS: dict[Family, str] = {
    Powers(2): "a power of two",
    Powers(10): "a power of ten",
    Raised(2): "a square",
    Raised(3): "a cube",
}


def boundaries_of(reading: Reading) -> list[Boundary]:
    """Return them in ascending order. They are `incomplete` if the trials do not establish them."""
    evidence, space = reading.evidence, reading.evidence.space
    found = [boundary for hypothesis in reading.hypotheses for boundary in _of_hypothesis(hypothesis)]
    found.sort(key=lambda boundary: boundary.fails_at or 0)
    found[0] = found[0].noting(_skips_note(evidence))
    if gaps := gaps_in_whole_runs(evidence):
        found[0] = replace(found[0], only_short_runs=(space.value(gaps[0][0]), space.value(gaps[-1][1])))
    if not reading.is_cut_short:
        return found
    side = f"above {space.words(space.last)}"
    if space.low > reading.whole.space.low:
        side = f"below {space.words(0)}"
    found[0] = found[0].noting(f"no value {side} was tried, to save time")
    return [replace(each, tried_span=(space.low, space.high)) for each in found]


def _of_hypothesis(hypothesis: Hypothesis) -> list[Boundary]:
    if not hypothesis.is_established:
        return _so_far(hypothesis)
    if isinstance(hypothesis, Chance):
        return [_with_untested(_of_chance(hypothesis), hypothesis)]
    first, *others = _of_steps(hypothesis) if isinstance(hypothesis, Steps) else [_of_pattern(hypothesis)]
    return [_with_untested(with_strays(first, hypothesis.evidence), hypothesis), *others]


def _of_steps(steps: Steps) -> list[Boundary]:
    evidence, found = steps.evidence, []
    for flip in evidence.flips:
        note = "" if evidence.space.is_narrow(*flip) else "no value tried between the two could be tested"
        found.append(between(evidence, Status.FOUND, *evidence.sides(flip)).noting(note))
    if steps.islands and steps.islands[-1][-1] == evidence.last:
        note = "this is the very top of the range: widen it to be sure that it is a threshold"
        found[-1] = found[-1].noting(note)
    found = found or [_uniform(evidence)]
    if evidence.kind_changes is None:
        kinds = ", ".join(sorted({kind.outcome for at in evidence.failing for kind in evidence.kinds[at]}))
        found[0] = found[0].noting(f"fails in several ways ({kinds}) with no sharp boundary between them")
    return found + kind_boundaries(evidence)


def _uniform(evidence: Evidence) -> Boundary:
    words, count = evidence.space.words, len(evidence.tested)
    first, last = evidence.tested[0], evidence.tested[-1]
    if count > evidence.last:
        tried = "tried every value"
    elif count <= _VALUES_LISTED:
        tried = f"tried {'; '.join(map(words, evidence.tested))}"
    else:
        tried = f"tried {count} values from {words(first)} to {words(last)}"
    if evidence.failing:
        return between(evidence, Status.ALL_FAIL, None, first).noting(tried)
    return Boundary(Status.ALL_PASS, evidence.space.value(last), note=tried)


def _of_pattern(pattern: Pattern) -> Boundary:
    evidence, scoped = pattern.evidence, pattern.scoped
    boundary = between(evidence, Status.IRREGULAR, *evidence.sides(evidence.flips[0]))
    if scoped:
        rule = ", ".join(
            [_rule_words(scoped.rule), *(_edge_words(evidence, scoped, at) for at in scoped.edges)]
        )
        return replace(boundary, rule=rule, note="this rule holds for every value tried")
    words, (low, high) = evidence.space.words, pattern.zone
    inside = [position for position in evidence.tested if low <= position <= high]
    failing = list(filter(evidence.fails, inside))
    note = (
        f"no single threshold: {len(failing)} of the {len(inside)} values tried from {words(low)} to "
        f"{words(high)} fail, such as {'; '.join(map(words, failing[:_EXAMPLES]))}"
    )
    for side, outer in (("below", evidence.tested[0]), ("above", evidence.tested[-1])):
        if not low <= outer <= high:
            note += f"; {side} that zone all values tried {'fail' if evidence.fails(outer) else 'pass'}"
    if len(evidence.tested) <= evidence.last:
        note += "; untried values may fail too"
    return replace(boundary, note=note, zone=(evidence.space.value(low), evidence.space.value(high)))


def _rule_words(rule: Rule) -> str:
    """Complete "it fails when the value is"."""
    family = rule.family
    if isinstance(family, Remainders) and family.modulus == 2 and not family.axes:
        return "odd" if rule.fails(1) else "even"
    if isinstance(family, Remainders):
        axes = " or ".join(family.axes)
        words = f"divisible by {axes}" if axes else f"a multiple of {family.modulus}"
        if family.remainder:
            words = f"{family.remainder} more than a multiple of {axes or family.modulus}"
    elif isinstance(family, Wrapped):
        scaled = f" once multiplied by {family.factor:,}" if family.factor > 1 else ""
        words = f"negative as a signed {family.bits}-bit integer{scaled}, first at {family.first_seen:,}"
    else:
        words = f"a divisor of {family.axis}" if isinstance(family, Divisors) else _FORMS[family]
    return words if rule.members_fail else f"not {words}"


def _edge_words(evidence: Evidence, scoped: Scoped, edge: Bracket) -> str:
    low, high = map(evidence.space.words, edge)
    if edge[1] == scoped.start:
        return f"and at all values up to {low}" if evidence.fails(edge[0]) else f"from {high} up"
    return f"and at all values from {high} up" if evidence.fails(edge[1]) else f"up to {low}"


def _of_chance(chance: Chance) -> Boundary:
    evidence, value = chance.evidence, chance.evidence.space.value
    first, last = min(evidence.failures), max(evidence.failures)
    if isinstance(chance, MemoryScatter):
        safe, failing = chance.band
        note = "between these values the peak is so close to the limit that chance decides"
        return _by_chance(evidence, Status.BAND, safe, failing, note, [safe + 1, failing])
    if chance.is_window:
        note = "passes at both ends of the range; between them it fails, and repeats disagree"
        before = max(position for position in evidence.tested if position < first)
        window = _by_chance(evidence, Status.IRREGULAR, before, first, note, [first, last + 1])
        return replace(window, zone=(value(first), value(last)))
    if chance.doubt_of_clean_end > DOUBT:
        status, note = Status.BAND, "fails by chance, and no value is known to be safe"
        if evidence.fails(evidence.tested[0]) and evidence.fails(evidence.tested[-1]):
            status = Status.IRREGULAR
            note = "always fails at both ends of the range, and passes at times between them"
        return _by_chance(evidence, status, None, first, note, [1, evidence.last])
    low, high = sorted(chance.band)
    cuts = [low + 1, (low + high + 1) // 2, high]
    return _by_chance(evidence, Status.BAND, *chance.band, _band_note(chance), cuts)


def _band_note(chance: Chance) -> str:
    if chance.rises and chance.always_failing:
        return "failure is a matter of chance between these values"
    if chance.rises:
        return "failure grows likelier up to the end of the range"
    failures = sum(each.failures for each in chance.onset.beyond)
    runs = failures + sum(each.passes for each in chance.onset.beyond)
    return (
        f"failures start between these values, with {1 - DOUBT:.0%} probability if their rate is "
        f"steady; beyond, {failures} of {runs} runs failed"
    )


def _by_chance(
    evidence: Evidence, status: Status, passing: int | None, failing: int, note: str, cuts: list[int]
) -> Boundary:
    """Return a boundary whose outcome is how runs fail where some pass, and not an `oom` far beyond."""
    usual, value = Counter(map(evidence.kind, evidence.mixed)).most_common(1)[0][0], evidence.space.value
    if evidence.trials >= MOST_TRIALS:
        note += f"; the search stops at {MOST_TRIALS} trials"
    passes_at = None if passing is None else value(passing)
    return Boundary(status, passes_at, value(failing), usual.outcome, note, _rates_between(evidence, cuts))


def _rates_between(evidence: Evidence, cuts: Sequence[int]) -> tuple[Rate, ...]:
    """Return the rates of the stretches that start at position 0 and at each of `cuts`."""
    rates, value = [], evidence.space.value
    for start, stop in pairwise(sorted({0, *cuts, evidence.last + 1})):
        if inside := [position for position in evidence.tested if start <= position < stop]:
            failures, runs = sum(evidence.failures[at] for at in inside), sum(map(evidence.runs, inside))
            rates.append(rate(value(inside[0]), value(inside[-1]), failures, runs))
    return tuple(rates)


def _skips_note(evidence: Evidence) -> str:
    if not evidence.skipped or not evidence.tested:
        return ""
    if rule := rule_of_skips(evidence):
        return f"values that are {_rule_words(rule)} cannot be tested"
    words, tested, told = evidence.space.words, evidence.tested, 0
    stretches = []
    for low, high in pairwise((-1, *tested, evidence.last + 1)):
        inside = sum(low < position < high for position in evidence.skipped)
        is_outer = low < 0 or high > evidence.last
        if inside >= CONVINCING_SKIPS or (inside and is_outer):
            told += inside
            outer = f"below {words(high)}" if low < 0 else f"above {words(low)}"
            stretches.append(outer if is_outer else f"between {words(low)} and {words(high)}")
    if told == len(evidence.skipped):
        return f"no value tried {', or '.join(stretches)} could be tested"
    count = len(evidence.skipped)
    return f"{count} of the {count + len(tested)} values tried could not be tested"


def _with_untested(boundary: Boundary, hypothesis: Hypothesis) -> Boundary:
    """Add the widest stretch of each verdict in which a window of the other could hide."""
    evidence, space = hypothesis.evidence, hypothesis.evidence.space
    untried = evidence.last + 1 - len(evidence.tested) - len(evidence.skipped)
    if space.is_short:
        return boundary.noting(f"{untried} of the {evidence.last + 1} values not tried" if untried else "")
    whole_runs = [at for at in evidence.tested if at in evidence.whole_passes or evidence.fails(at)]
    gaps = sorted(
        each for each in evidence.gaps(whole_runs) if hypothesis.fails_at(sum(each[1]) // 2) is not None
    )
    widest = {evidence.fails(low): (space.value(low), space.value(high)) for _, (low, high) in gaps}
    return replace(boundary, untested=tuple((fails, *ends) for fails, ends in sorted(widest.items())))


def _so_far(hypothesis: Hypothesis) -> list[Boundary]:
    evidence = hypothesis.evidence
    stopped = f"stopped after {plural(evidence.trials, 'trial')}"

    def unfinished(passing: int | None, failing: int, why: str) -> Boundary:
        return between(evidence, Status.INCOMPLETE, passing, failing).noting(stopped + why)

    if not evidence.tested:
        return [Boundary(Status.INCOMPLETE, note="no trial gave evidence")]
    if not evidence.failures:
        passes_at = evidence.space.value(evidence.tested[-1])
        return [Boundary(Status.INCOMPLETE, passes_at, note=f"{stopped}, none of which failed")]
    if not evidence.passes:
        return [unfinished(None, evidence.failing[0], ", none of which passed")]
    if isinstance(hypothesis, Chance) or not evidence.flips:
        # Under chance a pass vouches for nothing, so there is no passing side to report.
        first, last = min(evidence.failures), max(evidence.failures)
        rates = _rates_between(evidence, [first, last + 1])
        return [replace(unfinished(None, first, "; repeats disagree"), rates=rates)]
    if isinstance(hypothesis, Pattern):
        return [unfinished(*evidence.sides(evidence.flips[0]), "; passes and failures alternate")]
    stages = {True: ", before the last checks", False: ", before the bracket closed"}
    return [unfinished(*evidence.sides(flip), stages[is_closed(evidence, flip)]) for flip in evidence.flips]
