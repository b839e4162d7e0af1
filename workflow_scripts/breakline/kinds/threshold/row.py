"""Joins a row's stored trials to the search along one axis."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Self

from breakline.kinds import ways
from breakline.kinds.choosing import ChoosingRow, space_of, until_trials_change
from breakline.kinds.lines import TrialLine, thresholds_of
from breakline.kinds.quantities import law_quantities, law_values
from breakline.kinds.threshold.boundaries import boundaries_of
from breakline.kinds.threshold.moves import Searched, compare_lists, compare_searches
from breakline.model.boundaries import Boundary, Observation, Row, Status, Threshold, Value
from breakline.model.laws import Levels
from breakline.model.outcomes import Outcome
from breakline.model.records import EarlyEnd, Prior
from breakline.model.verdicts import Change, Verdict
from breakline.search.conclusion import Reading
from breakline.search.costs import QUICK
from breakline.search.locate import position_at_share
from breakline.search.prediction import SolvedRow, expected_boundaries, suspects
from breakline.search.ranges import evenly_spaced
from breakline.search.space import Hints
from breakline.search.strategy import MOST_TRIALS, next_values
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.axes import Search
from breakline.study.trials import Trial, extreme_trials, trial_at
from breakline.text import describe_row
from breakline.units import plural

_FAILURES_RETRIED = 8  # of a baseline without sharp boundaries
_PASSES_OFFERED = 100
_TRIALS_AT_A_BOUNDARY = 10  # its repeats and its checks
_PLACES_GUESSED = 8


class ThresholdRow(ChoosingRow):
    """The search knows each value by an integer, which `number` and `value` translate."""

    def __init__(self, store: Store, row: Row, run: str = "", like: Search | None = None) -> None:
        """Real numbers get the integers that they have in `like`."""
        super().__init__(store, row, run)
        ((self.axis, self.search),) = self.ranges.items()
        self._numbering = like if like and like.is_real and self.search.is_real else self.search
        self.value = self._numbering.value
        is_numeric = self.axis in store.matrix.numeric
        self.space = space_of(self.search, is_numeric=is_numeric, numbering=self._numbering)
        # What the first trial was told stays with the row, so that its search always goes alike.
        self.prior = next((each.start.prior for each in store.evidence(row)), None)
        self._suspects_from_others: tuple[int, ...] = ()
        self._observations: dict[tuple[str, Outcome], Observation] = {}

    def number(self, value: Value) -> int:
        return self._numbering.number(value) or 0

    def values_at(self, number: int) -> Row:
        return self.row | {self.axis: self.value(number)}

    def _nodes_at(self, number: int) -> int:
        with suppress(ValueError):  # the trial itself will say why
            return trial_at(self.matrix, self.values_at(number)).shape.nodes
        return 1

    @cached_property
    def _varies_nodes(self) -> bool:
        return self._nodes_at(self.space.low) != self._nodes_at(self.space.high)

    @until_trials_change
    def accidents(self) -> dict[str, Measured]:
        return ways.accidents(self.observed())

    def seen(self) -> list[Observation]:
        found, stand_ins = [], self.accidents()
        for own in self.observed():
            trial = stand_ins.get(own.id, own)
            if (key := (trial.id, trial.outcome)) not in self._observations:
                seen = self.observation(self.number(trial.values[self.axis]), trial)
                if self._varies_nodes and not trial.end.returned:  # no job on many nodes is quick
                    seen = replace(seen, seconds=max(seen.seconds, QUICK))
                self._observations[key] = seen
            found.append(self._observations[key])
        return found

    @cached_property
    def hints(self) -> Hints:
        """Make the hints once, after `learn`, since the search caches what it learns of the quantities."""
        matrix, prior = self.matrix, self.prior or Prior()

        def quantity(name: str, number: int) -> float:
            return law_quantities(matrix, self.values_at(number)).get(name, math.nan)

        @cache
        def excludes(number: int) -> bool:
            return self.is_excluded(self.values_at(number))

        @cache
        def seconds(number: int) -> float:
            return matrix.estimated_seconds(self.values_at(number)) or 0

        fixed_nodes, top = self._nodes_at(self.space.low), trial_at(matrix, self.values_at(self.space.high))
        moving = [
            name for name, text in matrix.study.quantities.items() if self.axis in matrix.axes_behind(text)
        ]
        return Hints(
            quantities={name: partial(quantity, name) for name in moving},
            divisors={name: value for name, value in self.row.items() if isinstance(value, int)},
            prior=replace(prior, suspects=prior.suspects + self._suspects_from_others),
            repeats=self.policy.repeats,
            effort="quick" if self._is_as_in_format_1() else self.policy.effort,
            excludes=excludes if matrix.value_exclusions else None,
            seconds=seconds if matrix.study.cost else None,
            nodes=cache(self._nodes_at) if self._varies_nodes else lambda _: fixed_nodes,
            time_limit=top.time_limit,
            may_end_early=self._may_end_early,
        )

    @property
    def _may_end_early(self) -> bool:
        """Metrics, comparisons and leaks need whole runs, and what an ended trial wrote must be undone."""
        study, prior = self.matrix.study, self.prior or Prior()
        needs_whole_runs = study.metrics or study.fail_if or study.cliff or study.leaks or study.reference
        if needs_whole_runs or study.compare is not None or prior.from_baseline or prior.passed:
            return False
        is_undone = study.workdir == "private" and not any(each.end.unobserved for each in self.observed())
        is_plain = study.runs == 1 and study.effort != "thorough" and not self._varies_nodes
        return self.matrix.is_supervised and is_undone and is_plain and self.space.has_sizes

    def early_end(self, values: Row) -> EarlyEnd:
        seconds = self.reading().early_end(self.number(values[self.axis])) if self._may_end_early else None
        if seconds is None:
            return EarlyEnd()
        ends = [each.end for each in self.observed() if each.outcome.is_failure]
        steps = [each.steps for each in ends if each.steps is not None]
        return EarlyEnd(seconds, max((each.lines for each in ends), default=0), max(steps, default=None))

    def learn(self, others: Sequence[SolvedRow], baseline: Prior | None) -> None:
        """Laws are consulted before the first trial, and rules at any time."""
        values = law_values(self.matrix, self.row)
        self._suspects_from_others = suspects(self.space, others, values)
        if self.trials_with_evidence():
            return
        self.prior = baseline
        if baseline and baseline.expected:
            return

        def quantities_of(row: Levels) -> dict[str, float]:
            return law_quantities(self.matrix, {**row, self.axis: self.value(int(row[self.axis]))})

        if expected := expected_boundaries(self.space, others, values, quantities_of, self.axis):
            self.prior = replace(baseline or Prior(), expected=expected, from_baseline=False)

    @until_trials_change
    def reading(self) -> Reading:
        return Reading(self.space, self.seen(), self.hints)

    @until_trials_change
    def boundaries(self) -> list[Boundary]:
        return boundaries_of(self.reading())

    def solved(self) -> SolvedRow:
        return SolvedRow.of(law_values(self.matrix, self.row), self.reading(), self.boundaries())

    def _is_as_in_format_1(self) -> bool:
        """That format knew no `effort`. Its searches count as `quick`, unless the study asks for more."""
        evidence, study = self.trials_with_evidence(), self.matrix.study
        if "effort" in study.model_fields_set and study.effort != "quick":
            return False
        return bool(evidence) and evidence[-1].start.is_format_1

    def _was_finished_in_format_1(self) -> bool:
        return self._is_as_in_format_1() and self.is_established()

    def takes_controls(self) -> bool:
        return not self._was_finished_in_format_1()

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        if self._was_finished_in_format_1():
            return []
        numbers = [self.number(values[self.axis]) for values in running]
        chosen = list(map(self.values_at, next_values(self.reading(), count, numbers)))
        if chosen or running or self.policy.effort == "quick":
            return chosen
        return [each.values for each in ways.in_doubt(self.observed())][:count]

    def is_established(self) -> bool:
        return self.reading().is_established

    def usual_trials(self) -> int:
        size = self.space.last + 1
        brackets = min(size, 1 / self.space.precision) if self.space.scale and self.space.precision else size
        return min(size + 6, int(brackets).bit_length() + 24) + 2 * (self.policy.repeats - 1)

    def likely_trials(self, upcoming: Row) -> list[tuple[Row, float]]:
        """Most trials lie near the boundary. Until one is met, each octave is as likely to hold it."""
        evidence, left = self.reading().whole, self.trials_left()[0]
        low, high = (
            evidence.flips[0] if evidence.flips else (max(evidence.tested, default=0), self.space.last)
        )
        if high - low < 2:
            return [(upcoming, min(left, _TRIALS_AT_A_BOUNDARY + 2 * (self.policy.repeats - 1)))]
        near = min(math.log2(high - low) / (1 if evidence.flips else 2) + _TRIALS_AT_A_BOUNDARY, left)
        shares = ((index + 0.5) / _PLACES_GUESSED for index in range(_PLACES_GUESSED))
        places = (self.space.value(position_at_share(self.space, low, high, share)) for share in shares)
        likely = [(self.values_at(number), near / _PLACES_GUESSED) for number in places]
        return likely if evidence.flips else [(upcoming, left - near), *likely]

    def trials_to_make_room_for(self) -> list[Trial]:
        return list(extreme_trials(self.matrix, self.row))

    def most_trials(self) -> int:
        return self.policy.most_trials(MOST_TRIALS)

    def line(self) -> TrialLine:
        return TrialLine(self.row, self.axis, self.trials_with_evidence())

    def thresholds(self) -> list[Threshold]:
        found = thresholds_of(self.store, self.line(), [self.row], self.boundaries(), self.value)
        if ceiling := self.matrix.ceiling(self.row, self.axis):
            found[-1] = found[-1].noting(
                f"{self.axis} beyond {ceiling[0]} could not be searched: {ceiling[1]}"
            )
        return found

    def shown_in_verdict(self) -> list[Threshold]:
        return self.thresholds()

    def outcome_at(self, value: Value) -> Outcome | None:
        return self.reading().outcome_at(self.number(value)) if self.search.covers(value) else None

    def prior_from(self, before: Self) -> Prior:
        def renumbered(numbers: Iterable[int]) -> tuple[int, ...]:
            values = map(before.value, numbers)
            return tuple(self.number(value) for value in values if self.search.covers(value))

        evidence, expected = before.reading().evidence, list[tuple[int, int]]()
        sharp = [each for each in before.boundaries() if each.status is Status.FOUND]
        for each in sharp:
            ends = renumbered(end for end in (each.passes_at, each.fails_at) if end is not None)
            if len(ends) == 2:
                expected.append((ends[0], ends[1]))
        failed = sorted(evidence.failures) if len(sharp) < len(before.boundaries()) else []
        passed = sorted(evidence.passes.keys() - evidence.failures.keys())
        added = [self.number(value) for value in self.search.values or () if not before.search.covers(value)]
        retried = renumbered(map(evidence.space.value, evenly_spaced(failed, _FAILURES_RETRIED)))
        return Prior(
            tuple(expected),
            from_baseline=True,
            suspects=(*retried, *added[-_FAILURES_RETRIED:]),
            passed=renumbered(map(evidence.space.value, evenly_spaced(passed, _PASSES_OFFERED))),
        )

    def compare(self, before: Self, level: float) -> list[Change]:
        if before.search.is_real != self.search.is_real:
            return [
                Change(Verdict.NOT_COMPARABLE, "one campaign searched whole numbers, and the other real ones")
            ]
        old_list, new_list = before.search.values or [], self.search.values or []
        if bool(old_list) != bool(new_list):
            return [Change(Verdict.NOT_COMPARABLE, "one campaign searched a list, and the other a range")]
        if old_list != new_list[: len(old_list)]:
            was, now = (row.outcomes_by_value() for row in (before, self))
            return [compare_lists(was, now, is_finished=before.is_established() and self.is_established())]
        renumbered = type(self)(before.store, self.row, like=self.search)
        old, new = Searched(renumbered.reading()), Searched(self.reading())
        return [compare_searches(old, new, level), *self._lost_values(old, new)]

    def outcomes_by_value(self) -> dict[Value, Outcome | None]:
        """Return the outcome of each value of a searched list."""
        reading = self.reading()
        return {value: reading.outcome_at(number) for number, value in enumerate(self.search.values or ())}

    def _lost_values(self, old: Searched, new: Searched) -> list[Change]:
        """Report the values that passed, and that the program now refuses."""
        passed = {trial.value for trial in old.seen if trial.outcome is Outcome.PASS}
        skipped = {trial.value for trial in self.seen() if trial.outcome is Outcome.SKIPPED}
        lost = sorted(passed & skipped - {trial.value for trial in new.seen})
        if not lost:
            return []
        where = describe_row({self.axis: self.value(lost[0])})
        reason = f"now skips {plural(len(lost), 'value')} that passed, such as {where}"
        return [Change(Verdict.NOT_COMPARABLE, reason, is_loss=True)]
