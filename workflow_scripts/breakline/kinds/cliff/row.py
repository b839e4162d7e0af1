"""Joins a row's stored trials to the scan for cliffs. Where trials fail, the usual search follows it."""

import math
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import Self

from breakline.analysis.profile import Profile
from breakline.kinds.choosing import until_trials_change
from breakline.kinds.cliff.comparison import compare_cliffs
from breakline.kinds.cliff.courses import Course, course_of, rounded, slow_trials, with_cliffs
from breakline.kinds.cliff.coverage import is_cut_short, is_scanned, place_of
from breakline.kinds.cliff.scan import Scan
from breakline.kinds.cliff.uneven import TwoLevels, two_levels
from breakline.kinds.labels import as_slow
from breakline.kinds.profiles import measured_in, resolution
from breakline.kinds.threshold.row import ThresholdRow
from breakline.model.boundaries import Observation, Row, Threshold, Value
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.verdicts import Change, Verdict
from breakline.search.evidence import Evidence
from breakline.store.measured import Measured

_MOST_SCAN_TRIALS = 700
_MOST_MISSES = 2  # runs of a value that gave no number


class _Measurements:
    """A row's numbers by position, at one moment."""

    def __init__(self, row: "CliffRow") -> None:
        self._row, self.trials = row, dict[int, list[Measured]]()
        observed = row.observed()
        for trial in observed:
            self.trials.setdefault(row.position(trial), []).append(trial)
        self.runs = {
            at: [each.number(row.metric) or 0 for each in measured_in(own, row.metric)]
            for at, own in self.trials.items()
        }
        measured = measured_in(observed, row.metric)
        self._resolution = resolution(measured, row.metric) if measured else 0
        self._places = {at: place_of(row.space, at) for at in self.runs}

    def profile_at(self, positions: Iterable[int]) -> Profile:
        runs = {at: self.runs[at] for at in positions if at in self.runs}
        return Profile(
            self._places,
            runs,
            self._resolution,
            higher_is_better=self._row.matrix.study.is_rate(self._row.metric),
        )

    @cached_property
    def profile(self) -> Profile:
        return self.profile_at(self.runs)

    @cached_property
    def two_levels(self) -> TwoLevels | None:
        return two_levels(self.profile, self.runs)

    def is_blocked(self, position: int) -> bool:
        if own := self.trials.get(position):
            return not self.runs[position] or len(own) - len(self.runs[position]) > _MOST_MISSES
        excludes = self._row.hints.excludes
        return bool(excludes and excludes(self._row.space.value(position)))

    def failing(self) -> set[int]:
        failed = (at for at, own in self.trials.items() if any(each.outcome.is_failure for each in own))
        return {at for at in failed if not self.runs[at]}


class CliffRow(ThresholdRow):
    @property
    def metric(self) -> str:
        return self.matrix.study.cliff or ""

    def position(self, trial: Measured) -> int:
        return self.space.floor(self.number(trial.values[self.axis]))

    @until_trials_change
    def measurements(self) -> _Measurements:
        return _Measurements(self)

    @property
    def levels(self) -> TwoLevels | None:
        return self.measurements().two_levels

    def _is_on_worse_level(self, levels: TwoLevels, trial: Measured) -> bool:
        return trial.outcome is Outcome.PASS and levels.is_slow(
            self.position(trial), trial.number(self.metric) or 0
        )

    def seen(self) -> list[Observation]:
        seen = super().seen()
        if not (levels := self.levels):
            return seen
        pairs = zip(self.observed(), seen, strict=True)
        return [
            Observation(each.value, Outcome.SLOW) if self._is_on_worse_level(levels, trial) else each
            for trial, each in pairs
        ]

    def _has_failures(self) -> bool:
        return any(each.outcome.is_failure for each in self.seen())

    def _lacking_runs(self) -> Counter[int]:
        """Return how many runs each position still lacks."""
        found, levels = self.measurements(), self.levels
        is_expensive = partial(self._evidence().costs.is_dear, fails=False)
        scan = Scan(
            self.space,
            found.runs,
            found.profile_at,
            found.is_blocked,
            found.failing(),
            is_expensive,
            self.policy,
        )
        wanted = scan.wanted(seeks_cliffs=not levels)
        if levels and not wanted:  # a disturbed run would break the rule
            runs = 3 if levels.has_disturbed_runs else 2
            wanted = [(at, runs) for at in sorted(levels.slow) if not found.is_blocked(at)]
        return +Counter({at: runs - len(found.runs.get(at, ())) for at, runs in wanted})

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        """A value's runs lie apart in time, so that a busy moment spoils only one."""
        if not (lacking := self._lacking_runs()):
            return super().choose(count, running) if self._has_failures() else []
        lacking -= Counter(self.space.floor(self.number(values[self.axis])) for values in running)
        return [self.values_at(self.space.value(at)) for at, _ in lacking.most_common(count)]

    @until_trials_change
    def _evidence(self) -> Evidence:
        return Evidence(self.space, self.seen(), self.hints)

    def _is_scanned(self) -> bool:
        return is_scanned(self._evidence(), self.measurements().profile)

    def is_established(self) -> bool:
        if self.levels:
            return super().is_established()
        if not self._has_failures():
            return self._is_scanned()
        has_numbers = len(self.measurements().profile.positions) >= 3
        return super().is_established() and (self._is_scanned() or not has_numbers)

    def why_stuck(self) -> Diagnosis | None:
        if self.trials_with_evidence() and not self.store.obstacle(self.row) and not self.wanted():
            return passing_fault(f"`cliff` needs a positive {self.metric} at three values")
        return super().why_stuck()

    def usual_trials(self) -> int:
        return 2 * super().usual_trials()

    def most_trials(self) -> int:
        return super().most_trials() + _MOST_SCAN_TRIALS

    @cached_property
    def course(self) -> Course:
        if self.levels:
            return Course(self.line(), [], None, self.is_established())
        profile = self.measurements().profile
        values = {at: self.value(self.space.value(at)) for at in profile.positions}
        steps = profile.confirmed_steps()
        return course_of(self.matrix, self.line(), profile, values, steps, is_finished=self._is_scanned())

    def _contrast_words(self, levels: TwoLevels) -> str:
        return f"{self.metric} is about {rounded(math.exp(levels.contrast)):g} times worse than its trend"

    def relabelled(self) -> Iterator[Measured]:
        if not (levels := self.levels):
            yield from slow_trials(self.course)
            return
        for trial in filter(partial(self._is_on_worse_level, levels), self.trials_with_evidence()):
            yield as_slow(trial, self.metric, math.exp(levels.contrast), self._contrast_words(levels))

    def _highest_tried(self) -> Value | None:
        evidence = self._evidence()
        is_cut = is_cut_short(evidence, self.measurements().profile)
        return self.value(self.space.value(evidence.tested[-1])) if is_cut else None

    def thresholds(self) -> list[Threshold]:
        found = super().thresholds()
        if not (levels := self.levels):
            return [
                replace(each, highest_tried=self._highest_tried()) for each in with_cliffs(found, self.course)
            ]
        note = f"where it is slow, {self._contrast_words(levels)}; no cliff was sought besides"
        return [each.noting(note) if each.outcome is Outcome.SLOW else each for each in found]

    def compare(self, before: Self, level: float) -> list[Change]:
        if bool(before.levels) != bool(self.levels):
            return [self._change_of_levels(before)]
        changes = (
            []
            if self.levels
            else [compare_cliffs(before.course, self.course, before._highest_tried(), self._highest_tried())]
        )
        if before._has_failures() or self._has_failures():
            changes += super().compare(before, level)
        return changes

    def _change_of_levels(self, before: Self) -> Change:
        """Give the verdict where only one of the two campaigns has two levels."""
        if self.levels:
            # A scan of an earlier format measured round values alone, and so could not have seen them.
            slow = (self.value(self.space.value(at)) for at in self.levels.slow)
            known = {each.values[self.axis] for each in before.trials_with_evidence()}
            was_slow = {each.values[self.axis] for each in before.relabelled()}
            is_new = not (known - was_slow).isdisjoint(slow) or self.levels.is_by_chance
            reason = f"{self.metric} now has two levels, and had one"
            return Change(Verdict.REGRESSED if is_new else Verdict.INCONCLUSIVE, reason)
        if self.course.cliffs or not self.course.is_finished:
            return Change(Verdict.INCONCLUSIVE, f"{self.metric} had two levels, and now has another course")
        return Change(Verdict.FIXED, f"{self.metric} no longer has two levels")
