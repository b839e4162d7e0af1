"""What the presenters of grids and searches share."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from breakline.kinds.versions.changes import changes_by_row
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Cliff
from breakline.report.presenter import InquiryType, Presenter
from breakline.report.words.along_axes import law_statements, named_laws, row_statements
from breakline.report.words.laws import law_note
from breakline.report.words.statements import Statement
from breakline.report.words.versions import version_details, version_statements

if TYPE_CHECKING:
    from breakline.report.figures.chart import Chart
    from breakline.report.study_results import StudyResults


class AlongAxesPresenter(Presenter[InquiryType]):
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
            yield law_note(result)

    def cliffs(self) -> list[Cliff]:
        return []

    def charts_of_measurements(self, results: "StudyResults") -> Iterator["Chart"]:
        from breakline.report.figures.law_plot import law_plots
        from breakline.report.figures.metric_plot import metric_plots

        yield from law_plots(results)
        yield from metric_plots(results, self.cliffs())
