"""The searches of all rows, each of which learns from the others."""

from functools import cached_property

from breakline.kinds.along_axes import AlongAxes
from breakline.kinds.choosing import Choosing
from breakline.kinds.cliff.courses import Course
from breakline.kinds.cliff.row import CliffRow
from breakline.kinds.inquiry import Expectation
from breakline.kinds.lines import TrialLine
from breakline.kinds.threshold.row import ThresholdRow
from breakline.model.boundaries import Row, Status, Value
from breakline.model.outcomes import Outcome
from breakline.search.prediction import SolvedRow
from breakline.store.measured import Measured
from breakline.store.store import Store


class Thresholds(Choosing[ThresholdRow], AlongAxes):
    def __init__(self, store: Store, run: str = "") -> None:
        super().__init__(store, run)
        self.row_type = CliffRow if self.matrix.study.cliff else ThresholdRow
        self._solved: dict[tuple[Value, ...], SolvedRow] = {}  # Each row has this to tell the others.
        self._unread = self.matrix.rows

    def row(self, row: Row, expected: Expectation | None = None) -> ThresholdRow:
        search, key = super().row(row), self.store.row_key(row)
        if expected:
            for each in filter(self.store.evidence, self._unread):
                self._solved[self.store.row_key(each)] = self.row(each).solved()
            self._unread = [row]  # It may run trials before the next row is asked for.
            search.learn([solved for other, solved in self._solved.items() if other != key], expected.prior)
        return search

    @cached_property
    def courses(self) -> list[Course]:
        return [row.course for row in self.rows if isinstance(row, CliffRow)]

    @cached_property
    def lines(self) -> list[TrialLine]:
        return [TrialLine(each.row, each.axis, self.as_read.evidence(each.row)) for each in self.rows]

    @cached_property
    def accidents(self) -> dict[str, Measured]:
        return {name: repeat for row in self.rows for name, repeat in row.accidents().items()}

    def is_cleared(self, row: Row) -> bool:
        return self.row(row).is_established()

    def predict_on(self, line: TrialLine, value: Value) -> Outcome | None:
        """Where a metric decides, the search's own hypothesis knows too little."""
        row = self.row(line.row)
        has_cliffs = isinstance(row, CliffRow) and not row.levels
        if has_cliffs or any(each.is_blurred for each in self.thresholds_on(line)):
            return super().predict_on(line, value)
        if any(each.status is Status.INCOMPLETE for each in self.thresholds_on(line)):
            return None
        return row.outcome_at(value)


INQUIRY = Thresholds
