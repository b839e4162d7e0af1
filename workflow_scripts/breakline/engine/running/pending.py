"""What a row still has to run."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import islice, takewhile

from breakline.engine.probes.curing import Curing
from breakline.engine.probes.host_check import HostCheck
from breakline.engine.probes.origins import CrashStacks, Explaining
from breakline.engine.probes.probing import Probing, is_given_up
from breakline.engine.probes.recheck import Recheck
from breakline.engine.running.expectations import unsettled
from breakline.errors import UserError
from breakline.kinds.inquiry import Expectation, Inquiry, RowInquiry, inquiry_of
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.records import Probe, Purpose
from breakline.search.policy import CARE
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.timeline import Timeline
from breakline.study.config import Config
from breakline.study.trials import Trial, trial_at
from breakline.text import describe_row

_PROBINGS: list[type[Probing | Recheck]] = [Recheck, HostCheck, Explaining, CrashStacks, Curing]
_NOTHING_EXPECTED = Expectation()
_MOST_RUNS_FOR_A_TWIN = 4  # A second pass of a reference shows what varies by itself.


@dataclass(frozen=True)
class Pending:
    store: Store
    run: str
    retries: int
    expected: Mapping[int, Expectation] = field(default_factory=dict)  # by position of the row
    probing: Probing | Recheck | None = None  # While it lasts, nothing else runs.

    def with_purpose(self, purpose: Purpose | None, config: Config) -> "Pending":
        """Return what is pending of such probes. Without a purpose, that is the rows' own trials."""
        probings = (each(self.store, self.run, config) for each in _PROBINGS if each.purpose is purpose)
        return replace(self, probing=next(probings, None))

    @cached_property
    def inquiry(self) -> Inquiry:
        return inquiry_of(self.store, self.run)

    def row(self, position: int) -> RowInquiry:
        expected = None if self.probing else self.expected.get(position, _NOTHING_EXPECTED)
        return self.inquiry.row(self.store.matrix.rows[position], expected)

    def stops_row(self, trial: Measured) -> bool:
        """A search goes round a skip, and a trial runs also if its reference cannot."""
        if trial.trial.serves or (trial.start.probe and not trial.start.is_control):
            return trial.diagnosis.retry
        is_gone_round = trial.outcome is Outcome.SKIPPED and self.store.matrix.free_axes
        return not (trial.outcome.is_evidence or is_gone_round)

    def next_trials(self, position: int, row: RowInquiry) -> list[Trial]:
        """Return those that may start now, the most useful first."""
        if self.probing:
            return self.probing.wanted(row.row)
        misses = list(takewhile(self.stops_row, reversed(self.store.history(row.row))))
        if is_given_up(reversed(misses), self.run, self.retries):
            return []
        trials = self._own_trials(position, row)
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
        store = self.store
        best, runs = store.references.get(reference.key), store.reference_runs[reference.key]
        if not best or not best.outcome.is_evidence:
            return not is_given_up(runs, self.run, self.retries)
        lacks_a_twin = store.matrix.study.compare is not None and not store.twins
        return lacks_a_twin and best.outcome is Outcome.PASS and len(runs) < _MOST_RUNS_FOR_A_TWIN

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
        timeline = self.store.timelines[self.store.row_key(row.row)]
        is_in_doubt = timeline.is_suspicious(by_length=self._makes_checks) or (self._makes_checks and is_done)
        if not is_in_doubt or row.is_waiting() or row.is_out_of_budget():
            return None
        return self._control_from(timeline)

    def control(self, *, is_last: bool) -> Trial | None:
        """Return a pass to run again. It comes first if the last run ended in an outage, and else last."""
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
        """Return None also if controls keep being skipped or disturbed."""
        if not (control := timeline.control(self.run)):
            return None
        own = (each for each in self.store.history(control.values) if each.run == self.run)
        misses = sum(
            each.start.is_control and not (each.outcome.is_evidence or each.in_outage) for each in own
        )
        return None if misses > self.retries else replace(control.trial, probe=Probe(Purpose.CONTROL))
