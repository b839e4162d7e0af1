"""Puts a smallest case and a frontier into plain sentences."""

from collections import Counter
from collections.abc import Iterator, Mapping

from breakline.model.boundaries import Status, Value
from breakline.model.findings import Frontier, Neighbour, Smallest
from breakline.model.laws import Cut
from breakline.model.outcomes import Outcome
from breakline.report.words.wording import VERBS, shown, verb_for
from breakline.units import format_apart, plural


def case_words(values: Mapping[str, Value]) -> str:
    return ", ".join(f"{name}={shown(value)}" for name, value in values.items())


def smallest_words(case: Smallest) -> str:
    verb, chance = (
        VERBS[case.outcome],
        f", in {case.failures} of {case.runs} runs" * (case.failures < case.runs),
    )
    if case.broke_in_time:
        return (
            f"broke in time: the reported case {verb} in its first run, and every later run fails in another "
            "way, even at the simplest values; have the command clear up what a failed run leaves behind"
        )
    if not case.is_minimal:
        return f"incomplete: the smallest case so far that {verb} is {case_words(case.values)}{chance}"
    return f"the smallest case that {verb} is {case_words(case.values)}{chance}"


def _neighbour_words(near: Neighbour) -> str:
    at = case_words({near.axis: near.value})
    if near.outcome is Outcome.SKIPPED:
        return f"{at} cannot be tested"
    if near.outcome is not Outcome.PASS:
        return f"{at} fails in another way ({near.outcome})"
    between = (
        "" if near.is_nearest else ", and the values tried in between are skipped or fail in another way"
    )
    return f"{at} passes ({plural(near.runs, 'run')}){between}"


def smallest_details(case: Smallest) -> Iterator[str]:
    if case.cause:
        yield f"Cause: {case.cause}"
    neighbours = {each.axis: _neighbour_words(each) for each in case.neighbours}
    for name in case.matters:
        beside = neighbours.get(name, "the next simpler value is ruled out")
        yield f"{name} matters: {shown(case.values[name])} (reported: {shown(case.reported[name])}); {beside}"
    if (names := case.irrelevant) and case.passes_restored:
        yield f"{' or '.join(names)} must be small: it fails at the simplest, and passes as reported"
    elif names:
        yield f"Does not matter, since it fails at the simplest value too: {', '.join(names)}"
    if names := [name for name in case.values if name not in (*case.matters, *case.irrelevant)]:
        yield f"Not settled: {', '.join(names)}"
    if case.strays:
        yield f"Not counted: {plural(case.strays, 'like failure')} at cases that mostly pass"
    for other in case.others:
        cause = f" ({other.cause})" * bool(other.cause)
        where = f"{other.outcome} at {case_words(other.values)}{cause}"
        yield f"Another failure, in {plural(other.count, 'trial')}: {where}"


def cut_words(cut: Cut) -> str:
    """Only between neighbours is it known where failure begins."""
    passes, fails = format_apart(cut.passes_to, cut.fails_from)
    gap, is_round = abs(cut.fails_from - cut.passes_to), float(f"{cut.passes_to:.3g}") == cut.passes_to
    if (
        (gap == 1 and cut.passes_to % 1 == 0)
        or passes == fails
        or (is_round and gap < 1e-5 * abs(cut.passes_to))
    ):
        return f"{cut.quantity} is {cut.failing_side} {passes}"
    onward, more = ("up", "more") if cut.failing_side == "above" else ("down", "less")
    return f"{cut.quantity} is {fails} or {more} (it passes {onward} to {passes})"


def frontier_words(frontier: Frontier) -> str:
    verb, axes = verb_for(Counter(frontier.outcomes)) or "fails", " and ".join(frontier.axes)
    if frontier.cuts:
        words = (
            f"{verb} when {(' and ' if frontier.needs_all else ' or ').join(map(cut_words, frontier.cuts))}"
        )
        return f"incomplete: so far it {words}" if frontier.status is Status.INCOMPLETE else words
    crossed = plural(len(frontier.curve), "place")
    return {
        Status.FOUND: f"{verb} beyond a frontier in {axes} with no simple law, measured at {crossed}",
        Status.BAND: f"{verb} by chance, with no sharp frontier in {axes}",
        Status.IRREGULAR: f"{verb} irregularly, with no single frontier in {axes}",
        Status.ALL_FAIL: f"{verb} at every {axes} tried",
        Status.ALL_PASS: f"passes at every {axes} tried",
        Status.INCOMPLETE: f"incomplete: the frontier in {axes} was crossed at {crossed} so far",
    }[frontier.status]


def extrapolation_words(spans: Mapping[str, tuple[Value, Value]]) -> str:
    tried = " and ".join(f"{axis}={shown(low)} to {shown(high)}" for axis, (low, high) in spans.items())
    return tried and f"this is an extrapolation: the trials cover only {tried}"
