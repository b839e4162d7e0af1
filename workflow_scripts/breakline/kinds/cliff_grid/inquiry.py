"""Reads cliffs from the points that a grid has."""

from functools import cached_property

from breakline.kinds.cliff.courses import Course, course_of, slow_trials, with_cliffs
from breakline.kinds.grid.inquiry import Grid, trials_on
from breakline.kinds.grid.lines import RowLine
from breakline.kinds.profiles import profile_along
from breakline.model.boundaries import Threshold
from breakline.store.store import Store

_FEWEST_POINTS = 4


class CliffGrid(Grid):
    def _course(self, line: RowLine) -> Course:
        trials = trials_on(self.store, line)
        profile, values = profile_along(
            self.matrix, self.matrix.study.cliff or "", trials.evidence, line.axis
        )
        is_finished = len(profile.positions) >= _FEWEST_POINTS
        return course_of(
            self.matrix, trials, profile, dict(enumerate(values)), profile.steps(), is_finished=is_finished
        )

    @cached_property
    def _courses(self) -> dict[tuple[str, str], Course]:
        lines = (line for line in self.row_lines if line.axis in self.matrix.numeric)
        return {(str(line.others), line.axis): self._course(line) for line in lines}

    @property
    def courses(self) -> list[Course]:
        return list(self._courses.values())

    @cached_property
    def as_read(self) -> Store:
        return self.store.copy_with([trial for course in self.courses for trial in slow_trials(course)])

    def thresholds_along(self, line: RowLine) -> list[Threshold]:
        found, course = super().thresholds_along(line), self._courses.get((str(line.others), line.axis))
        return with_cliffs(found, course) if course else found


INQUIRY = CliffGrid
