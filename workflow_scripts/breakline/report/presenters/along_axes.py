"""What the presenters of grids and searches share."""

from collections.abc import Iterator, Sequence

from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.cliff.courses import growth_words
from breakline.kinds.versions.changes import changes_by_row
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Growth
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Presenter
from breakline.report.words.along_axes import law_statements, named_laws, row_statements
from breakline.report.words.laws import law_note
from breakline.report.words.statements import Statement
from breakline.report.words.versions import version_details, version_statements


class AlongAxesPresenter(Presenter[AlongAxes]):
    has_lanes = True

    def statements(self) -> list[Statement]:
        answer = self.answer
        if all(each.outcome.is_failure for each in self.inquiry.evidence):
            return []
        has_one_history = len(changes_by_row(self.inquiry.version_changes)) == 1
        versions = version_statements(answer) if has_one_history else ()
        failing = [each for each in answer.thresholds if each.outcome and each.outcome.is_failure]
        return [*versions, *law_statements(answer), *self.statements_beside_laws(failing)]

    def is_told_by_a_law(self, line: Threshold) -> bool:
        return not line.is_rejection and any(law.covers(line.row) for law in named_laws(self.answer))

    def statements_beside_laws(self, failing: Sequence[Threshold]) -> list[Statement]:
        return list(
            row_statements(self.answer, [each for each in failing if not self.is_told_by_a_law(each)])
        )

    def details(self) -> Iterator[str]:
        return version_details(self.answer)

    def remarks(self) -> Iterator[str]:
        result, measured = self.inquiry.law_result, [each for each in self.answer.thresholds if each.trials]
        has_rows_to_join = len(measured) > 1 and any(each.status is Status.FOUND for each in measured)
        if has_rows_to_join or (result.law and result.law.hypothesis):
            yield law_note(result, named_laws(self.answer))

    def caveats(self) -> Iterator[str]:
        """A number that falls at a larger size may be a rate, and then the other side is the slow one."""
        name = self.matrix.study.cliff or ""
        metric = self.matrix.study.metrics.get(name)
        slow = (each for each in self.answer.thresholds if each.outcome is Outcome.SLOW)
        sides = [each.ends for each in slow if len(each.ends) == 2 and each.axis in self.matrix.numeric]
        if metric and not metric.better and any(float(fails) < float(passes) for passes, fails in sides):
            yield f"if a lower {name} is better; else say `better: higher`, or --better {name}=higher"

    def _growths(self) -> list[Growth]:
        return [course.growth for course in self.inquiry.courses if course.growth]

    def statements_without_failure(self, count: str) -> list[Statement]:
        if self.answer.findings.beyond_limits or not self._growths():
            return super().statements_without_failure(count)
        return [
            Statement(f"no cliff: {self.answer.prefix(each.row)}{growth_words(each)}")
            for each in self._growths()
        ]

    def findings_fields(self) -> dict[str, object]:
        return {"growth": self._growths()}
