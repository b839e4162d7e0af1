"""A frontier in words and figures."""

from collections import Counter
from collections.abc import Collection, Iterator

from breakline.kinds.frontier.inquiry import FrontierRow, Frontiers
from breakline.model.boundaries import Status
from breakline.model.laws import Cut
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Claim, Presenter
from breakline.report.words.boundaries import law_note
from breakline.report.words.wording import MOST_LINES, case_words, shown, verb_for
from breakline.units import format_apart, plural


def _cut_words(row: FrontierRow, cut: Cut) -> str:
    """Only between neighbours is it known where failure begins."""
    is_above = cut.failing_side == "above"
    if listed := row.listed_words(cut.quantity):
        first = shown(listed[int(cut.fails_from)])
        return f"{cut.quantity} is {first} or {'later' if is_above else 'earlier'} in its list"
    passes, fails = format_apart(cut.passes_to, cut.fails_from)
    gap, is_round = abs(cut.fails_from - cut.passes_to), float(f"{cut.passes_to:.3g}") == cut.passes_to
    are_neighbours = gap == 1 and cut.passes_to % 1 == 0
    if are_neighbours or passes == fails or (is_round and gap < 1e-5 * abs(cut.passes_to)):
        return f"{cut.quantity} is {cut.failing_side} {passes}"
    onward, more = ("up", "more") if is_above else ("down", "less")
    return f"{cut.quantity} is {fails} or {more} (it passes {onward} to {passes})"


def frontier_words(row: FrontierRow) -> str:
    frontier = row.frontier
    verb, axes = verb_for(Counter(frontier.outcomes)) or "fails", " and ".join(frontier.axes)
    crossed = plural(len(frontier.curve), "place")
    if frontier.status is Status.BAND and not row.blur:
        verb += " by chance"
    reach = " (not tried far beyond that)" if frontier.is_cut_short else ""
    if row.blur:
        reach += "; near the frontier, chance decides"
    if frontier.cuts:
        joint = " and " if frontier.needs_all else " or "
        words = f"{verb} when {joint.join(_cut_words(row, cut) for cut in frontier.cuts)}{reach}"
        return f"incomplete: so far it {words}" if frontier.status is Status.INCOMPLETE else words
    if row.has_a_curve:
        lawless = "" if row.blur else " with no simple law"  # Chance may hide one.
        return f"{verb} beyond a frontier in {axes}{lawless}, measured at {crossed}{reach}"
    return {
        Status.BAND: f"{verb}, with no sharp frontier in {axes}",
        Status.IRREGULAR: f"{verb} irregularly, with no single frontier in {axes}",
        Status.ALL_FAIL: f"{verb} at every {axes} tried",
        Status.ALL_PASS: f"passes at every {axes} tried",
        Status.INCOMPLETE: f"incomplete: the frontier in {axes} was crossed at {crossed} so far",
    }[frontier.status]


def _ways_of_failing(row: FrontierRow) -> Iterator[str]:
    """Yield an example of each, where the frontier does not tell them apart."""
    frontier, evidence = row.frontier, row.trials_with_evidence()
    if len(frontier.outcomes) < 2 and frontier.status is not Status.IRREGULAR:
        return
    for outcome in frontier.outcomes:
        own = [each for each in evidence if each.outcome is outcome]
        example = case_words({axis: own[-1].values[axis] for axis in frontier.axes})
        yield f"{outcome} in {plural(len(own), 'trial')}, such as {example} ({own[-1].diagnosis.cause})"
    if frontier.status is Status.IRREGULAR and Outcome.ERROR in frontier.outcomes:
        yield "If an error only refuses its values, mark it as `skipped` or `exclude` them"


def _details(row: FrontierRow) -> Iterator[str]:
    frontier = row.frontier
    if row.has_a_curve and not frontier.cuts:
        shown_crossings = frontier.curve[:: len(frontier.curve) // MOST_LINES + 1]
        yield f"It begins to fail at {'; '.join(case_words(fails) for _, fails in shown_crossings)}"
    if frontier.strays:
        points = plural(len(frontier.strays), "point")
        yield f"Runs disagreed at {points}, such as {case_words(frontier.strays[0])}"
    yield from _ways_of_failing(row)


class FrontierPresenter(Presenter[Frontiers]):
    figures = ("trials:frontiers",)

    def claims(self) -> Iterator[Claim]:
        for row in self.inquiry.measured_rows:
            if row.frontier.outcomes or row.frontier.strays:
                yield Claim(
                    frontier_words(row), [row.row], is_incomplete=row.frontier.status is Status.INCOMPLETE
                )

    def details(self) -> Iterator[str]:
        for row in self.inquiry.measured_rows[:MOST_LINES]:
            yield from (self.answer.prefix(row.row) + line for line in _details(row))

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        result = self.inquiry.law_result
        if result.law and result.law.hypothesis:
            yield law_note(self.answer, result.every)
        yield from super().row_lines(told)

    def findings_fields(self) -> dict[str, object]:
        frontiers = [row.frontier for row in self.inquiry.measured_rows]
        return {"frontier": next(iter(frontiers), None), "frontier_by_row": frontiers}
