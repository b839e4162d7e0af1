"""What the presenters of grids and searches share."""

from collections.abc import Collection, Iterator, Sequence

from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.cliff.courses import growth_words
from breakline.kinds.versions.changes import changes_by_row
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Growth
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Presenter
from breakline.report.presenters.versions import version_claims, version_details
from breakline.report.words.boundaries import boundary_lines, law_claim, named_laws, row_claims
from breakline.report.words.claims import Claim
from breakline.report.words.laws import law_note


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
        return version_details(self.answer)

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        yield from boundary_lines(self.answer, told)
        result, measured = self.inquiry.law_result, [each for each in self.answer.thresholds if each.trials]
        has_rows_to_join = len(measured) > 1 and any(each.status is Status.FOUND for each in measured)
        if has_rows_to_join or (result.law and result.law.hypothesis):
            yield law_note(result, named_laws(self.answer))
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
