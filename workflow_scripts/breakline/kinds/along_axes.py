"""What grids and searches share: trials lie on lines along one axis, and a law may join those lines."""

from abc import abstractmethod
from collections.abc import Iterable, Sequence
from functools import cached_property

from breakline.kinds.cliff.courses import Course
from breakline.kinds.inquiry import Inquiry
from breakline.kinds.lines import TrialLine
from breakline.kinds.quantities import evaluate
from breakline.kinds.study_laws import laws_of
from breakline.kinds.versions.changes import listed_changes
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.findings import Cliff, VersionChange
from breakline.model.laws import Law, LawResult
from breakline.model.outcomes import Outcome, agreed
from breakline.store.measured import Measured

_SHARP = (Status.FOUND, Status.ALL_PASS, Status.ALL_FAIL)


def _by_neighbours(placed: Sequence[tuple[float, Outcome]], target: float) -> Outcome | None:
    """Return the outcome of the nearest trials on both sides, if they agree."""
    below = max((at for at, _ in placed if at <= target), default=None)
    above = min((at for at, _ in placed if at >= target), default=None)
    if below is None or above is None:
        return None
    return agreed(outcome for at, outcome in placed if at in (below, above))


def _place(value: Value) -> float:
    return value if isinstance(value, int) else float(value)


class AlongAxes(Inquiry):
    @property
    @abstractmethod
    def courses(self) -> list[Course]:
        """Return what the metric of `cliff` does along each line."""

    @property
    def cliffs(self) -> list[Cliff]:
        return [cliff for course in self.courses for cliff in course.cliffs]

    @cached_property
    def law_result(self) -> LawResult:
        return laws_of(self.as_read, self.decisive_trials)

    @cached_property
    def version_changes(self) -> list[VersionChange]:
        if not self.matrix.version_axes or any(each.status.is_unsharp for each in self.thresholds):
            return []
        return listed_changes(self.matrix, self.decisive_trials, self.is_cleared)

    def is_cleared(self, row: Row) -> bool:
        """Tell whether a row in which nothing failed has been tried enough to say that it does not."""
        return True

    def thresholds_on(self, line: TrialLine) -> list[Threshold]:
        return [each for each in self.thresholds if (each.row, each.axis) == (line.row, line.axis)]

    def predict(self, point: Row) -> Outcome | None:
        other_axes = len(self.matrix.axes) - 1
        straight = (line for line in self.lines if line.axis and len(line.row) == other_axes)
        if through := [line for line in straight if line.row.items() <= point.items()]:
            return agreed(self.predict_on(line, point[line.axis]) for line in through)
        return agreed(self._by_law(law, point) for law in self.laws if self._reaches(law, point))

    def predict_on(self, line: TrialLine, value: Value) -> Outcome | None:
        found = self.thresholds_on(line)
        if line.axis not in self.matrix.numeric or any(each.encloses(value) for each in found):
            return None
        strays = {stray for each in found for stray in each.strays}
        placed = []
        for trial in line.evidence:
            at = trial.values[line.axis]
            placed.append((_place(at), Outcome.PASS if at in strays else trial.outcome))
        outcome = _by_neighbours(placed, _place(value))
        unsure = next((each for each in found if each.status not in _SHARP), None)
        if not unsure:
            return outcome
        if unsure.status is not Status.BAND or unsure.passes_at is None or outcome is not Outcome.PASS:
            return None
        # Beyond the last safe value, runs that passed may have been lucky.
        safe = _place(unsure.passes_at)
        failing = [at for at, each in placed if each.is_failure]
        return outcome if all((_place(value) - safe) * (at - safe) < 0 for at in failing) else None

    def _covered(self, law: Law) -> Iterable[Measured]:
        return (each for each in self.evidence if law.covers(each.values))

    def _reaches(self, law: Law, point: Row) -> bool:
        """An axis that is no part of the law is known not to matter only where it was tried."""
        parts = {name for cut in law.cuts for name in self.matrix.axes_behind(cut.quantity)}
        for axis, value in point.items():
            tried = {each.values[axis] for each in self._covered(law)}
            if value in tried:
                continue
            if axis not in self.matrix.numeric or len(tried) < 2:
                return False
            if axis not in parts and not min(map(float, tried)) < float(value) < max(map(float, tried)):
                return False
        return law.covers(point)

    def _by_law(self, law: Law, point: Row) -> Outcome | None:
        """Every quantity that fits the data must say the same."""
        outcomes = []
        for cut in law.cuts:
            target, ends = evaluate(self.matrix, cut.quantity, point), (cut.passes_to, cut.fails_from)
            if target is None or min(ends) < target < max(ends):
                return None
            placed = []
            for trial in self._covered(law):
                if (at := evaluate(self.matrix, cut.quantity, trial.values)) is not None:
                    placed.append((at, trial.outcome))
            outcomes.append(_by_neighbours(placed, target))
        return agreed(outcomes)
