"""A grid, or a search along one axis, in words and figures."""

from collections.abc import Collection, Iterator, Sequence

from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.cliff.courses import growth_words
from breakline.kinds.versions.changes import changes_by_row
from breakline.leak_words import describe_leak
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Growth
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Claim, Presenter
from breakline.report.presenters.versions import version_claims, version_details
from breakline.report.words.boundaries import boundary_lines, law_claim, law_note, named_laws, row_claims
from breakline.report.words.ways import way_lines
from breakline.report.words.wording import VERBS, shown
from breakline.store.measured import Measured
from breakline.text import describe_row


class AlongAxesPresenter(Presenter[AlongAxes]):
    figures: Sequence[str] = ("lanes:laws", "measures:metrics", "estimates:rates")
    has_lanes = True

    def claims(self) -> Iterator[Claim]:
        answer, laws = self.answer, named_laws(self.answer)
        if all(each.outcome.is_failure for each in self.inquiry.evidence):
            return
        if len(changes_by_row(self.inquiry.version_changes)) == 1:
            yield from version_claims(answer)
        yield from (law_claim(answer, law) for law in laws)
        failing = [each for each in answer.thresholds if each.outcome and each.outcome.is_failure]
        first = {str(each.row): each.outcome for each in reversed(failing) if not each.is_rejection}

        def is_told(line: Threshold) -> bool:
            """A law tells where a search begins to fail, and not of another kind of failure further on."""
            is_first = not self.matrix.searched or line.outcome is first.get(str(line.row))
            return is_first and not line.is_rejection and any(law.covers(line.row) for law in laws)

        yield from self.claims_beside_laws([each for each in failing if not is_told(each)])

    def claims_beside_laws(self, failing: Sequence[Threshold]) -> Iterator[Claim]:
        return row_claims(self.answer, failing)

    def details(self) -> Iterator[str]:
        yield from version_details(self.answer)
        yield from way_lines(self.answer)

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        yield from boundary_lines(self.answer, told)
        result, measured = self.inquiry.law_result, [each for each in self.answer.thresholds if each.trials]
        has_rows_to_join = len(measured) > 1 and any(each.status is Status.FOUND for each in measured)
        if has_rows_to_join or (result.law and result.law.hypothesis):
            yield law_note(self.answer, named_laws(self.answer))
        yield from super().row_lines(told)

    def caveats(self) -> Iterator[str]:
        """Warn that a number which falls at a larger size may be a rate, whose other side is the slow one."""
        name = self.matrix.study.cliff or ""
        metric = self.matrix.study.metrics.get(name)
        slow = (each for each in self.answer.thresholds if each.outcome is Outcome.SLOW)
        sides = [each.ends for each in slow if len(each.ends) == 2 and each.axis in self.matrix.numeric]
        if metric and not metric.better and any(float(fails) < float(passes) for passes, fails in sides):
            yield f"if a lower {name} is better; else say `better: higher`, or --better {name}=higher"

    def _growths(self) -> list[Growth]:
        return [course.growth for course in self.inquiry.courses if course.growth]

    def claims_without_failure(self, count: str) -> list[Claim]:
        if self.answer.findings.beyond_limits or not self._growths():
            return super().claims_without_failure(count)
        return [
            Claim(f"no cliff: {self.answer.prefix(each.row)}{growth_words(each)}") for each in self._growths()
        ]

    def findings_fields(self) -> dict[str, object]:
        return {"growth": self._growths()}


class GridPresenter(AlongAxesPresenter):
    figures = ("cells:outcomes", *AlongAxesPresenter.figures, "estimates:scaling", "estimates:before_after")

    def claims_beside_laws(self, failing: Sequence[Threshold]) -> Iterator[Claim]:
        if not self.inquiry.laws and (leak := self._leak()):
            yield leak
            failing = [
                each for each in failing if not any(each.row.items() <= row.items() for row in leak.rows)
            ]
        yield from super().claims_beside_laws(failing)

    def _leak(self) -> Claim | None:
        """Word the first leak that has a forecast, with how it ended where a run went that far."""
        if not (leaks := [each for each in self.answer.findings.leaks if each.leak.forecast]):
            return None
        leak = leaks[0].leak
        own = [each for each in leaks if each.leak.resource == leak.resource]
        rows, ids = list({str(each.row): each.row for each in own}.values()), {each.trial_id for each in own}
        trials = (each for each in self.answer.trials if each.id in ids and each.end.steps)
        ended = next((each for each in trials if each.outcome not in (Outcome.LEAK, Outcome.PASS)), None)
        if not ended:
            are_alike = len({describe_leak(each.leak) for each in own}) == 1
            return Claim(f"leaks {describe_leak(leak)}", rows if are_alike else rows[:1])
        exact = ended.number("failed_step")
        moment = f"at step {shown(exact)}" if exact else f"after step {shown(ended.end.steps)}"
        words = f"leaks {leak.resource.replace('_', ' ')}, and a long run {VERBS[ended.outcome]} {moment}"
        if leak.per == "step":
            words += f" (forecast: {shown(round(leak.forecast or 0))})"
        return Claim(words, rows)


class ThresholdPresenter(AlongAxesPresenter):
    figures = ("lanes:outcomes", *AlongAxesPresenter.figures, "lanes:before_after")

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        yield from super().row_lines(told)
        if trial := next(filter(None, map(self._possible_usage_error, self.answer.thresholds)), None):
            how = "a `skipped` pattern" if self.answer.store.folder else "a return of 'skipped'"
            yield (
                f"The error at {describe_row(trial.values)} may be a usage error: {trial.diagnosis.cause}. "
                f"If so, mark such values with {how} or with `exclude`, and the search goes round them"
            )

    def _possible_usage_error(self, line: Threshold) -> Measured | None:
        """An error beside another kind of failure may be no bug, if it strikes by rule or at the low end."""
        if line.outcome is not Outcome.ERROR or line.status is Status.BAND:
            return None
        evidence = self.answer.store.evidence(line.row)
        errors = {each.values[line.axis]: each for each in evidence[::-1] if each.outcome is Outcome.ERROR}
        if line.fails_at not in errors:
            return None
        trial = errors[line.fails_at]
        kinds = {each.outcome for each in self.answer.thresholds if each.outcome and each.outcome.is_failure}
        is_by_rule_or_low = line.fails_when or self.matrix.search(line.row).ends()[0] in errors
        says_so = "usage" in trial.diagnosis.cause.lower()
        return trial if line.is_rejection or says_so or (len(kinds) > 1 and is_by_rule_or_low) else None
