"""What a row still has to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile

from breakline.engine.probes.probing import Probing
from breakline.engine.running.settling import unsettled
from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, Inquiry, RowInquiry, inquiry_of
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.search.policy import CARE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import Timeline
from breakline.study.trials import Trial, trial_at
from breakline.text import describe_row

_NOTHING_EXPECTED = Expectation()
_MOST_RUNS_FOR_A_TWIN = 4  # A second pass of a reference shows what varies by itself.


@dataclass(frozen=True)
class Pending:
    store: Store
    run: str
    retries: int
    expected: Mapping[int, Expectation] = field(default_factory=dict)  # by position of the row
    probing: Probing | None = None  # While it lasts, nothing else runs.

    @cached_property
    def inquiry(self) -> Inquiry:
        return inquiry_of(self.store, self.run)

    def row(self, position: int) -> RowInquiry:
        values = self.store.matrix.rows[position]
        if self.probing:
            return self.inquiry.row(values)
        return self.inquiry.row(values, self.expected.get(position, _NOTHING_EXPECTED))

    def stops_row(self, trial: Measured) -> bool:
        """A search goes round a skip, and a trial runs also if its reference cannot."""
        if trial.trial.serves or (trial.start.probe and not trial.start.is_control):
            return trial.diagnosis.retry
        is_gone_round = trial.outcome is Outcome.SKIPPED and self.store.matrix.free_axes
        return not (trial.outcome.is_evidence or is_gone_round)

    def _is_given_up(self, row: Row) -> bool:
        """Each run of the workflow tries afresh, since the user may have mended the cause."""
        latest_first = reversed(self.store.history(row))
        misses = list(takewhile(lambda each: self.stops_row(each) and each.run == self.run, latest_first))
        return bool(misses) and (not misses[0].diagnosis.retry or len(misses) > self.retries)

    def next_trials(self, position: int, row: RowInquiry) -> list[Trial]:
        """Those that may start now, the most useful first."""
        if self.probing:
            return self.probing.wanted(row.row)
        trials = [] if self._is_given_up(row.row) else self._own_trials(position, row)
        return self._references_first(trials) if self.store.matrix.study.reference else trials

    def _references_first(self, trials: list[Trial]) -> list[Trial]:
        """A trial that lacks its reference gives way to that."""
        started, found = {start.key for start in self.store.running}, []
        for trial in trials:
            if not trial.reference or not self._lacks(trial.reference):
                found.append(trial)
            elif trial.reference.key not in started:
                started.add(trial.reference.key)
                found.append(replace(trial.reference, serves=trial))
        return found

    def _lacks(self, reference: Trial) -> bool:
        if not (last := self.store.references.get(reference.key)):
            return True
        misses = self.store.reference_misses[reference.key, self.run]
        if (
            self.store.matrix.study.compare is not None
            and last.outcome is Outcome.PASS
            and not self.store.twins
        ):
            return self.store.reference_runs[reference.key] < _MOST_RUNS_FOR_A_TWIN
        is_given_up = last.run == self.run and (not last.diagnosis.retry or misses > self.retries)
        return not last.outcome.is_evidence and not is_given_up

    def _own_trials(self, position: int, row: RowInquiry) -> list[Trial]:
        wanted = row.wanted()
        if control := self._control_amid(row, is_done=not wanted):
            return [control]
        before = self.expected.get(position, _NOTHING_EXPECTED)
        if not wanted and before.points and not (row.is_waiting() or row.is_out_of_budget()):
            wanted = list(islice(unsettled(self.store.matrix, before, self.store.evidence(row.row)), 1))
        return [self._trial(row, values) for values in wanted]

    def _trial(self, row: RowInquiry, values: Row) -> Trial:
        try:
            trial = trial_at(self.store.matrix, values)
        except ValueError as error:  # at load time only the ends of the range are checked
            raise UserError(f"{self.store.matrix.name}: {error} (at {describe_row(values)})") from None
        return replace(trial, seconds_allowed=row.seconds_allowed(values), early_end=row.early_end(values))

    @property
    def _makes_checks(self) -> bool:
        return CARE[self.store.matrix.study.effort].makes_checks

    def _control_amid(self, row: RowInquiry, *, is_done: bool) -> Trial | None:
        if not row.takes_controls():
            return None
        timeline = self.store.timeline_of(row.row)
        is_in_doubt = timeline.is_suspicious(by_length=self._makes_checks) or (self._makes_checks and is_done)
        if not is_in_doubt or row.is_waiting() or row.is_out_of_budget():
            return None
        return self._control_from(timeline)

    def control(self, *, is_last: bool) -> Trial | None:
        """A trial that has passed, to run again: first, if the last run ended in an outage, or else last."""
        store, timeline = self.store, self.store.timeline
        if self.probing or store.running or not (control := self._control_from(timeline)):
            return None
        last = timeline.failures[-1]
        if timeline.outage or last.start.is_control:
            return control
        if not is_last or not self._makes_checks or last.start.is_format_1:
            return None
        if any(self.inquiry.row(each.values).is_out_of_budget() for each in (last, control)):
            return None
        positions = range(len(store.matrix.rows))
        return None if any(self.next_trials(at, self.row(at)) for at in positions) else control

    def _control_from(self, timeline: Timeline) -> Trial | None:
        """None also if controls keep being skipped or disturbed."""
        if not (control := timeline.control(self.run)):
            return None
        controls = (
            each
            for each in self.store.history(control.values)
            if each.start.is_control and each.run == self.run
        )
        misses = sum(not (each.outcome.is_evidence or each.in_outage) for each in controls)
        return None if misses > self.retries else replace(control.trial, probe=Probe(Purpose.CONTROL))
