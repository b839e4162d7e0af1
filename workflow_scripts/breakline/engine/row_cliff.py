"""Joins a row's stored trials to the scan for cliffs. Where trials fail, the usual search follows it."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from breakline.cliffs.profile import Profile
from breakline.cliffs.scan import Scan, place_of
from breakline.engine.profiles import measured_in, profile_of
from breakline.engine.row_search import RowSearch
from breakline.model.boundaries import Row
from breakline.store.measured import Measured

_MOST_TRIALS = 700
_MOST_MISSES = 2  # runs of a value that gave no number


class RowCliff(RowSearch):
    def _position(self, trial: Measured) -> int:
        return self.space.floor(self.number(trial.values[self.axis]))

    def profile(self, trials: Sequence[Measured] | None = None) -> Profile:
        metric, place = self._matrix.study.cliff or "", partial(place_of, self.space)
        return profile_of(
            self._matrix, metric, self.observed() if trials is None else trials, self._position, place
        )

    def _scan_wants(self) -> Counter[int]:
        study, by_position = self._matrix.study, dict[int, list[Measured]]()
        for each in self.observed():
            by_position.setdefault(self._position(each), []).append(each)
        runs = {
            at: [each.number(study.cliff or "") or 0 for each in measured_in(own, study.cliff or "")]
            for at, own in by_position.items()
        }

        def is_blocked(position: int) -> bool:
            if own := by_position.get(position):
                return not runs[position] or len(own) - len(runs[position]) > _MOST_MISSES
            return bool(self.hints.excludes and self.hints.excludes(self.space.value(position)))

        def profile(positions: Sequence[int]) -> Profile:
            return self.profile([each for at in set(positions) for each in by_position.get(at, ())])

        lacking = Counter[int]()
        for position, count in Scan(
            self.space, runs, profile, is_blocked, study.effort, study.repeats
        ).wanted():
            lacking[position] = count - len(runs.get(position, ()))
        return lacking

    def has_failures(self) -> bool:
        return any(each.outcome.is_failure for each in self.seen())

    def _wanted(self, count: int, running: list[Row]) -> list[Row]:
        """A value's runs lie apart in time, so that a busy moment spoils only one."""
        if not (lacking := self._scan_wants()):
            return super()._wanted(count, running) if self.has_failures() else []
        lacking -= Counter(self.space.floor(self.number(values[self.axis])) for values in running)
        return [self._values(self.space.value(at)) for at, _ in lacking.most_common(count)]

    def is_scanned(self) -> bool:
        return not self._scan_wants() and len(self.profile().positions) >= min(3, self.space.last + 1)

    def is_established(self) -> bool:
        return (
            super().is_established() and not self._scan_wants() if self.has_failures() else self.is_scanned()
        )

    def _trial_counts(self) -> tuple[int, int]:
        usual, most = super()._trial_counts()
        return 2 * usual, most + _MOST_TRIALS
