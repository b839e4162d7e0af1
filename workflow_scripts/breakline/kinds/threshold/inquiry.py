"""The searches of all rows, each of which learns from the others."""

from functools import cached_property
from typing import Self, TypeVar

from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.choosing import Choosing
from breakline.kinds.inquiry import Expectation
from breakline.kinds.lines import TrialLine
from breakline.kinds.threshold.row import ThresholdRow
from breakline.model.boundaries import Row, Status, Value
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.search.prediction import SolvedRow
from breakline.study.trials import Trial, extreme_trials

SearchedRow = TypeVar("SearchedRow", bound=ThresholdRow)


class Searches(Choosing[SearchedRow], AlongAxes):
    @cached_property
    def _solved(self) -> dict[tuple[Value, ...], SolvedRow]:
        """What each row has to tell the others."""
        rows = (row for row in self.matrix.rows if self.store.evidence(row))
        return {self.store.row_key(row): self.row(row).solved() for row in rows}

    def planned_row(self, row: Row, expected: Expectation) -> SearchedRow:
        search, key = self.row(row), self.store.row_key(row)
        search.learn([solved for other, solved in self._solved.items() if other != key], expected.prior)
        return search

    def note_progress(self, row: Row) -> None:
        if self.store.evidence(row):
            self._solved[self.store.row_key(row)] = self.row(row).solved()

    def prior_from(self, before: Self, row: Row) -> Prior:
        return self.row(row).prior_from(before.row(row))

    def trials_to_make_room_for(self, row: Row) -> list[Trial]:
        return list(extreme_trials(self.matrix, row))

    @cached_property
    def lines(self) -> list[TrialLine]:
        return [TrialLine(each.row, each.axis, self.as_read.evidence(each.row)) for each in self.rows]

    def is_cleared(self, row: Row) -> bool:
        return self.row(row).is_established()

    def is_read_from_neighbours(self, line: TrialLine) -> bool:
        """Whether a metric decides, of which the search's own hypothesis knows too little."""
        return any(each.is_blurred for each in self.thresholds_on(line))

    def predict_on(self, line: TrialLine, value: Value) -> Outcome | None:
        if self.is_read_from_neighbours(line):
            return super().predict_on(line, value)
        if any(each.status is Status.INCOMPLETE for each in self.thresholds_on(line)):
            return None
        return self.row(line.row).outcome_at(value)


class Thresholds(Searches[ThresholdRow]):
    row_type = ThresholdRow


INQUIRY = Thresholds
