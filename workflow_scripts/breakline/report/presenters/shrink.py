"""A smallest case, and a deck that was cut down, in words, figures and files."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import cast

from breakline.kinds.reduce.inquiry import Reductions
from breakline.kinds.shrink.inquiry import Shrinks
from breakline.model.boundaries import Status
from breakline.model.findings import Neighbour, Reduction, Smallest
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Claim, NamedFailure, Presenter
from breakline.report.words.wording import MOST_LINES, VERBS, capped, case_words, listed, shown
from breakline.study.deck_parts import WHOLE
from breakline.units import plural

_MOST_SHOWN = 6


def smallest_claim(case: Smallest) -> Claim:
    verb, values = VERBS[case.outcome], case_words(case.values)
    if len(case.values) > _MOST_SHOWN and case.irrelevant:
        others = {name: value for name, value in case.values.items() if name not in case.irrelevant}
        simplest = f"{plural(len(case.irrelevant), 'setting')} at the simplest value"
        values = f"{case_words(others)}, and {simplest}" if others else f"all {simplest}"
    if case.failures < case.runs:
        values += f", in {case.failures} of {case.runs} runs"
    each_time = f" in each of {case.runs} runs" if case.is_blurred and case.failures == case.runs else ""
    words = f"the smallest case that {verb}{each_time} is {values}"
    if case.broke_in_time:
        words = (
            f"stopped working: the reported case {verb} in its first run, and every later run fails in "
            "another way, even at the simplest values; have the command clear up after a failed run"
        )
    elif not case.is_minimal:
        words = f"incomplete: the smallest case so far that {verb} is {values}"
    return Claim(words, [case.row], is_incomplete=case.broke_in_time or not case.is_minimal)


def _neighbour_words(near: Neighbour) -> str:
    at = case_words({near.axis: near.value})
    if near.outcome is Outcome.SKIPPED:
        return f"{at} cannot be tested"
    if near.outcome is not Outcome.PASS:
        return f"{at} fails in another way ({near.outcome})"
    between = (
        "" if near.is_nearest else ", and the values tried in between are skipped or fail in another way"
    )
    if near.failures:
        return f"{at} passes in {near.runs} of {near.runs + near.failures} runs{between}"
    return f"{at} passes ({plural(near.runs, 'run')}){between}"


def _at_their_simplest(case: Smallest) -> Iterator[str]:
    """A setting may be at its simplest because it does not matter, or because it must be small."""
    for name in case.must_be_small:
        yield f"{name} must be small: this case passes with {name}={shown(case.reported[name])}, as reported"
    if case.passes_restored and not case.must_be_small:
        lowered = [name for name, value in case.values.items() if value != case.restored[name]]
        yield f"Some of {', '.join(lowered)} must be small: it passes at {case_words(case.restored)}"
    elif others := [name for name in case.irrelevant if name not in case.must_be_small]:
        yield f"Does not matter, since it fails at the simplest value too: {', '.join(others)}"


def _settings_details(case: Smallest) -> Iterator[str]:
    neighbours = {each.axis: _neighbour_words(each) for each in case.neighbours}
    for name in case.matters:
        beside = neighbours.get(name, "the next simpler value is ruled out")
        yield f"{name} matters: {shown(case.values[name])} (reported: {shown(case.reported[name])}); {beside}"
    yield from _at_their_simplest(case)
    if names := [name for name in case.values if name not in (*case.matters, *case.irrelevant)]:
        yield f"Not settled: {', '.join(names)}"
    if stretches := [f"{each.axis} {_span(each.first, each.last)}" for each in case.untried]:
        yield f"A smaller case may lie among the values not tried, most widely at {', '.join(stretches)}"
    if case.is_blurred:
        failures = plural(case.strays, "failure")
        yield f"Smaller cases may fail by chance ({failures} seen), so sizes were shrunk only roughly"
    elif case.strays:
        yield f"Not counted: {plural(case.strays, 'like failure')} at cases that mostly pass"
    for other in case.others[:_MOST_SHOWN]:
        differing = {name: value for name, value in other.values.items() if value != case.values[name]}
        where = case_words(differing if len(case.values) > _MOST_SHOWN else other.values)
        cause = f" ({other.cause})" if other.cause else ""
        yield f"Another failure, in {plural(other.count, 'trial')}: {other.outcome} at {where}{cause}"


def _span(first: int | str, last: int | str) -> str:
    return f"= {shown(first)}" if first == last else f"from {shown(first)} to {shown(last)}"


def _named_failure(case: Smallest) -> NamedFailure:
    passing = next((each for each in case.neighbours if each.outcome is Outcome.PASS), None)
    how_far = ", until no setting could go one step simpler" if case.is_minimal else "; a smaller may exist"
    explanation = [f"It was shrunk from {case_words(case.reported)}{how_far}."]
    explanation += [f"{line}." for line in _settings_details(case)]
    beside = case.row | case.values | {passing.axis: passing.value} if passing else None
    matters = {
        name: value for name, value in case.values.items() if name in case.matters + case.must_be_small
    }
    return NamedFailure(case.trial_id, beside, explanation, f"at {case_words(matters)}" if matters else "")


class ShrinkPresenter(Presenter[Shrinks]):
    figures = ("trials:shrink",)

    def claims(self) -> Iterator[Claim]:
        return map(smallest_claim, self.inquiry.smallest)

    def claims_without_failure(self, count: str) -> list[Claim]:
        return [Claim(f"the reported case does not reproduce: {count}")]

    def details(self) -> Iterator[str]:
        answer = self.answer
        for case in self.inquiry.smallest[:MOST_LINES]:
            lines = [f"Cause: {case.cause}"] if case.cause else []
            yield from (answer.prefix(case.row) + line for line in (*lines, *_settings_details(case)))
        if len(answer.measured_rows) > 1:
            rows = ((row.row, row.thresholds()[0]) for row in self.inquiry.rows)
            yield from capped(
                [answer.prefix(row) + line.note for row, line in rows if line.status is Status.ALL_PASS]
            )

    def findings_fields(self) -> dict[str, object]:
        return {"smallest": next(iter(self.inquiry.smallest), None), "smallest_by_row": self.inquiry.smallest}

    def named_failures(self) -> list[NamedFailure] | None:
        return list(map(_named_failure, self.inquiry.smallest)) or None


def _lengths(found: Reduction) -> str:
    lengths = found.lengths.items()
    return listed(
        [f"{after:,} of the {plural(before, 'line')} of {file}" for file, (before, after) in lengths]
    )


def _how_far(found: Reduction) -> str:
    if not found.is_minimal:
        return "a shorter deck may fail too"
    return "without any one of its statements it passes, or fails in another way"


class ReducePresenter(ShrinkPresenter):
    @property
    def _reductions(self) -> list[Reduction]:
        return cast(Reductions, self.answer.inquiry).reductions

    def claims(self) -> Iterator[Claim]:
        for found in self._reductions:
            words = f"{VERBS[found.outcome]} with only {_lengths(found)}"
            if case := next((each for each in self.inquiry.smallest if each.row == found.row), None):
                words = f"{smallest_claim(case).words}, with {_lengths(found)}"
            elif found.failures < found.runs:
                words += f", in {found.failures} of {found.runs} runs"
            opening = "" if found.is_minimal else "incomplete: so far "
            yield Claim(opening + words, [found.row], is_incomplete=not found.is_minimal)
        if not self._reductions:
            yield from super().claims()

    def _folder(self, found: Reduction) -> str:
        rows = self.matrix.rows
        return f"reduced/row{rows.index(found.row) + 1}" if len(rows) > 1 else "reduced"

    def details(self) -> Iterator[str]:
        if self.inquiry.smallest:
            if self._reductions:
                yield "With the whole deck:"
            yield from super().details()
        for found in self._reductions[:MOST_LINES]:
            prefix = self.answer.prefix(found.row)
            if not self.inquiry.smallest:
                yield f"{prefix}Cause: {found.cause}"
            files = listed([f"{self._folder(found)}/{file}" for file in found.lengths])
            yield f"{prefix}The cut deck is {files} in the results; {_how_far(found)}"

    def files(self) -> dict[str, str]:
        trials = {each.id: each.trial for each in self.answer.trials}
        return {
            str(PurePath(self._folder(found), file)): trials[found.trial_id].deck(file)
            for found in self._reductions
            for file in found.lengths
        }

    def findings_fields(self) -> dict[str, object]:
        return super().findings_fields() | {"reduced": self._reductions}

    def named_failures(self) -> list[NamedFailure] | None:
        """The settings were shrunk with the whole deck, so the passing case beside the cut one has it too."""
        shrunk = zip(self.inquiry.smallest, super().named_failures() or (), strict=False)
        of_settings = {str(case.row): named for case, named in shrunk}
        found = []
        for each in self._reductions:
            words = [f"Only {_lengths(each)} are left; {_how_far(each)}."]
            beside, where = None, f"with {_lengths(each)}"
            if named := of_settings.get(str(each.row)):
                words += ["With the whole deck:", *named.explanation]
                beside = named.passing and named.passing | dict.fromkeys(each.lengths, WHOLE)
                where = named.where or where
            found.append(NamedFailure(each.trial_id, beside, words, where))
        return found or super().named_failures()
