"""What a row still has to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile

from breakline.analysis.changes import FEWEST_RUNS
from breakline.analysis.comparisons import CONFIRMING_RUNS
from breakline.engine.inquiries import inquiry_of
from breakline.engine.inquiry import Inquiry
from breakline.engine.rechecks.recheck import Recheck
from breakline.engine.row_search import RowSearch
from breakline.engine.settling import Point, goals_of, unsettled
from breakline.errors import UserError
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.search.prediction import SolvedRow
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import Timeline
from breakline.study.trials import Trial, describe_row


@dataclass(frozen=True)
class Expectation:
    """What the baseline found in a row."""

    outcomes: tuple[Outcome, ...] = ()  # of a grid
    prior: Prior | None = None  # of a search
    points: dict[str, Point] = field(default_factory=dict)


@dataclass(frozen=True)
class Pending:
    store: Store
    run: str
    retries: int
    expected: Mapping[int, Expectation] = field(default_factory=dict)  # by position of the row
    recheck: Recheck | None = None  # while it lasts, nothing else runs

    @cached_property
    def solved(self) -> dict[tuple[Value, ...], SolvedRow]:
        """What each searched row has to tell the others."""
        store = self.store
        rows = (row for row in store.matrix.rows if store.evidence(row))
        return {store.row_key(row): RowSearch(store, row).solved() for row in rows}

    def search(self, position: int) -> Inquiry | None:
        """None for the row of a grid, and during a recheck."""
        if not self.store.matrix.free_axes or self.recheck:
            return None
        search = inquiry_of(self.store, self.store.matrix.rows[position], self.run)
        if isinstance(search, RowSearch):
            key = self.store.row_key(search.row)
            others = [solved for other, solved in self.solved.items() if other != key]
            search.learn(others, self.expected.get(position, Expectation()).prior)
        return search

    def tell_others(self, search: Inquiry) -> None:
        if isinstance(search, RowSearch) and self.store.evidence(search.row):
            self.solved[self.store.row_key(search.row)] = search.solved()

    def repeats(self, position: int) -> int:
        """A row that differs from the baseline runs a few more times, to show if that was chance."""
        matrix = self.store.matrix
        expected = self.expected.get(position, Expectation()).outcomes
        evidence = self.store.evidence(matrix.rows[position]) if expected else []
        differs = any(each.outcome not in expected for each in evidence)
        return max(matrix.study.repeats, CONFIRMING_RUNS if differs else 1, self._runs_for_scatter(position))

    def _runs_for_scatter(self, position: int) -> int:
        """A later campaign can tell a worse metric from noise far better if this one has shown that noise."""
        matrix = self.store.matrix
        if "repeats" in matrix.study.model_fields_set or not (goals := goals_of(matrix)):
            return 1
        evidence = self.store.evidence(matrix.rows[position])
        has_numbers = all(
            each.ran_through and any(each.number(name) is not None for name in goals) for each in evidence
        )
        return FEWEST_RUNS if has_numbers else 1

    def _unsettled(self, position: int) -> list[Trial]:
        matrix, before = self.store.matrix, self.expected.get(position, Expectation()).points
        wanted = unsettled(matrix, before, self.store.evidence(matrix.rows[position])) if before else ()
        return list(map(matrix.trial, islice(wanted, 1)))

    def stops_row(self, trial: Measured) -> bool:
        """A search goes round a skip, and a trial runs also if its reference cannot."""
        if trial.trial.serves or trial.start.recheck:
            return trial.diagnosis.retry
        return not (
            trial.outcome.is_evidence or (self.store.matrix.free_axes and trial.outcome is Outcome.SKIPPED)
        )

    def _given_up(self, row: Row) -> bool:
        """Each run of the workflow tries afresh, since the user may have mended the cause."""
        latest_first = reversed(self.store.history(row))
        misses = list(takewhile(lambda each: self.stops_row(each) and each.run == self.run, latest_first))
        return bool(misses) and (not misses[0].diagnosis.retry or len(misses) > self.retries)

    def next_trials(self, position: int, search: Inquiry | None) -> list[Trial]:
        """Those that may start now, the most useful first. One that lacks its reference gives way to that."""
        if self.recheck:
            return self.recheck.wanted(self.store.matrix.rows[position])
        trials = self._own_trials(position, search)
        if not self.store.matrix.study.reference:
            return trials
        running, first = {start.key for start in self.store.running}, dict[object, Trial]()
        for index, trial in enumerate(trials):
            if not trial.reference or not self._lacks(trial.reference):
                first[trial.key if trial.key not in first else index] = trial
            elif trial.reference.key not in running:
                first[trial.reference.key] = replace(trial.reference, serves=trial)
        return list(first.values())

    def _lacks(self, reference: Trial) -> bool:
        if not (last := self.store.references.get(reference.key)):
            return True
        is_spent = (
            not last.diagnosis.retry or self.store.reference_misses[reference.key, self.run] > self.retries
        )
        return not last.outcome.is_evidence and not (last.run == self.run and is_spent)

    def _own_trials(self, position: int, search: Inquiry | None) -> list[Trial]:
        store, matrix = self.store, self.store.matrix
        row = matrix.rows[position]
        if self._given_up(row):
            return []
        if not search:
            return (
                [matrix.trial(row)]
                if len(store.evidence(row)) < self.repeats(position)
                else self._unsettled(position)
            )
        wanted, timeline = search.next_values(), store.timeline_of(row)
        is_careful = matrix.study.effort != "quick"
        is_in_doubt = timeline.is_suspicious(by_length=is_careful) or (is_careful and not wanted)
        may_ask = is_in_doubt and not (search.running() or search.out_of_budget() or search.is_released())
        if may_ask and (control := self._control_from(timeline)):
            return [control]
        if not wanted and not (search.running() or search.out_of_budget()):
            return self._unsettled(position)
        trials = []
        for values in wanted:
            try:
                trials.append(matrix.trial(values))
            except ValueError as error:  # at load time only the ends of the range are checked
                raise UserError(f"{matrix.name}: {error} (at {describe_row(values)})") from None
        return trials

    def control(self, *, is_last: bool) -> Trial | None:
        """A trial that has passed, to run again: first, if the last run ended in an outage, or else last."""
        store, timeline = self.store, self.store.timeline
        if self.recheck or store.running or not (control := self._control_from(timeline)):
            return None
        if timeline.outage or timeline.failures[-1].start.control:
            return control
        last = timeline.failures[-1]
        if not is_last or store.matrix.study.effort == "quick" or last.start.is_format_1:
            return None
        if store.matrix.free_axes and any(
            inquiry_of(store, each.values).out_of_budget() for each in (last, control)
        ):
            return None
        positions = range(len(store.matrix.rows))
        return None if any(self.next_trials(at, self.search(at)) for at in positions) else control

    def _control_from(self, timeline: Timeline) -> Trial | None:
        """None also if controls keep being skipped or disturbed."""
        if not (control := timeline.control(self.run)):
            return None
        misses = (
            each
            for each in self.store.history(control.values)
            if each.start.control
            and each.run == self.run
            and not (each.outcome.is_evidence or each.in_outage)
        )
        return None if sum(1 for _ in misses) > self.retries else replace(control.trial, is_control=True)
