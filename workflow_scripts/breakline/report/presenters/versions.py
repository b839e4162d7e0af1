"""A bisection of versions in words and figures."""

from collections.abc import Iterator
from dataclasses import replace

from breakline.kinds.versions.changes import changes_by_row, latest_stretch
from breakline.kinds.versions.inquiry import Versions
from breakline.report.presenter import NamedFailure, Presenter
from breakline.report.words.along_axes import statement_of
from breakline.report.words.rows import boundary_lines
from breakline.report.words.statements import Statement
from breakline.report.words.versions import version_details, version_statements


class VersionsPresenter(Presenter[Versions]):
    figures = ("versions", "over_time")

    def statements(self) -> list[Statement]:
        found = list(version_statements(self.answer))
        for row in self.inquiry.rows:
            line = row.thresholds()[0]
            if line.outcome and line.outcome.is_failure and not row.changes():
                statement = statement_of([line])
                found.append(replace(statement, words=self.answer.prefix(line.row) + statement.words))
        return found

    def details(self) -> Iterator[str]:
        return version_details(self.answer)

    def row_lines(self) -> list[str]:
        return boundary_lines(self.answer, with_notes=True)

    def named_failures(self) -> list[NamedFailure] | None:
        found = []
        for changes in changes_by_row(self.inquiry.version_changes):
            change = latest_stretch(changes)[0]
            good = change.version if change.is_fix else change.before[-1]
            value = next(
                each for each in self.matrix.ranges(change.row)[change.axis].ends() if str(each) == good
            )
            found.append(NamedFailure(change.trial_id, change.row | change.at | {change.axis: value}, []))
        return found or None

    def words_without_a_law(self) -> str:
        return ""  # none was sought


PRESENTER = VersionsPresenter
