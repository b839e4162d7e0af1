"""A study's stored trials, classified by its current patterns and sorted into its current rows."""

import copy
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from breakline.analysis.stack_changes import as_used
from breakline.hostlists import expand_hosts
from breakline.model.accusations import BadHost
from breakline.model.boundaries import Row, Value
from breakline.model.divergence import Divergence
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Entry, Fingerprint, Leftovers, Purpose, Record, StackGroup, Start
from breakline.model.tools import Tool
from breakline.search.host_doubt import HostDoubt, Sighting
from breakline.store.campaigns import thaw
from breakline.store.comparisons import Side, divergence_of, with_divergence
from breakline.store.journal import Journals
from breakline.store.judging import judged, unusable_reference
from breakline.store.measured import Measured
from breakline.store.old_formats import LAST_OLD_FORMAT, with_current_keys
from breakline.store.public import Public
from breakline.store.reading import Reader
from breakline.store.spending import Spending
from breakline.store.standing import Stamps, Standing
from breakline.store.timeline import Outage, Timeline
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial, trial_at
from breakline.trial.judge.masked import masked_diagnosis, masked_fingerprint
from breakline.trial.watch import waits

_LATEST = 48


class Store:
    def __init__(self, matrix: Matrix, folder: Path | None = None, *, to_run: bool = False) -> None:
        """Without a folder the store starts empty. It masks secrets, unless it is opened to run trials."""
        self.matrix, self.folder, self.row_key = matrix, folder, matrix.row_key
        self.unmasked_study = matrix.study  # Logs are judged as they are, and by this.
        journals = Journals(folder)
        self.stamps = Stamps((entry for _, entry in journals.notes), is_grid=not matrix.free_axes)
        self.spending, self.reader = Spending(journals.notes), Reader(matrix, folder)
        self.leftovers = max(journals.of(Leftovers), key=lambda each: each.at, default=None)
        self.record_count, self.rereadings = len(journals.records), 0
        self.fingerprints: dict[str, Fingerprint] = {}
        self.every: dict[str, Measured] = {}  # By id, these are the study's trials, counting or not.
        self.mask: Callable[[str], str] = str
        self._known = set[str]()
        self._stored = self._news_in(journals)
        self.old_trials = {record.start.id for record, _ in self._stored if record.format <= LAST_OLD_FORMAT}
        if folder and not to_run:
            self.reader.recall([record for record, _ in self._stored])
            public = Public(matrix, journals.records, folder)
            self.matrix, self.mask = public.matrix, public.mask
            masked = [(record, public.trial(trial)) for record, trial in self._stored]
            self._stored = [(public.record(record, trial), trial) for record, trial in masked]
            for name, each in self.fingerprints.items():
                self.fingerprints[name] = masked_fingerprint(each, public.mask)
        self._sort()
        edited = (f"{name} was edited; its trials are read as it is now" for name in self.reader.edited_logs)
        self.damage = [*journals.damage, *edited]

    @classmethod
    def open(cls, folder: Path, *, to_run: bool = False) -> "Store":
        """Open the study as it last ran."""
        return cls(thaw(folder), folder, to_run=to_run)

    # What comes in

    def _news_in(self, journals: Journals) -> list[tuple[Record, Trial]]:
        """Account for the records that are new, and return those that belong to the study as it is."""
        self.running = journals.running
        self.fingerprints |= {each.id: each for each in journals.of(Fingerprint)}
        new, found = [each for each in journals.records if each.start.id not in self._known], []
        for record in with_current_keys(new, self.matrix):
            trial = self.current_trial(record)
            self._known.add(record.start.id)
            self.spending.add_trial(record, trial)
            if trial:
                found.append((record, trial))
        return found

    def refresh(self) -> None:
        """Take in what other jobs of a search have recorded since."""
        for record, trial in self._news_in(Journals(self.folder)):
            self.add(record, trial, None)

    def add(self, record: Record, trial: Trial, log: str | None) -> Measured:
        self._known.add(record.start.id)
        self._stored.append((record, trial))
        measured = self._place(self._read(record, trial, log))
        if self.reader.has_stale_verdicts:
            self._sort()
        return measured

    def note(self, entry: Entry) -> None:
        self.stamps = self.stamps.with_entry(entry)
        self._sort()

    def current_trial(self, record: Record) -> Trial | None:
        """Return None if the study, its limits or its sources have changed since."""
        matrix, values, watched = self.matrix, record.start.values, record.end.patterns_watched
        if values.keys() != set(matrix.axes):
            return None
        try:
            trial = trial_at(matrix, {axis: values[axis] for axis in matrix.axes})
            if matrix.free_axes and not matrix.covers(values) and not self._is_reference(values):
                return None
        except ValueError:
            return None
        # The dropped middle of a long log was searched only for the patterns of its day.
        unseen = watched is not None and set(matrix.study.patterns.every) - set(watched)
        return trial if trial.key == record.start.key and not unseen else None

    def _read(self, record: Record, trial: Trial, log: str | None = None) -> Measured:
        name = record.start.id
        if log is not None or name not in self.every or name not in self.reader.verdicts:
            measured = self.reader.read(record, trial, self.fingerprints.get(record.start.fingerprint), log)
            if self.mask is not str and (measured.metrics or measured.diagnosis.cause):
                metrics = {metric: self.mask(text) for metric, text in measured.metrics.items()}
                diagnosis = masked_diagnosis(measured.diagnosis, self.mask)
                measured = replace(measured, diagnosis=diagnosis, metrics=metrics)
            self.every[name] = measured
        return self.every[name]

    # How trials are sorted

    def _sort(self) -> None:
        """Once a failure is known to follow a host, nothing that ran there counts."""
        self.bad_hosts: list[BadHost] = []
        self._sort_once()
        while found := self._further_bad_host():
            self.bad_hosts.append(found)
            self._sort_once()
        self.matrix.bad_hosts = tuple(each.name for each in self.bad_hosts)

    def _sort_once(self) -> None:
        self.rereadings += 1
        self.reader.has_stale_verdicts = False
        self._by_row: dict[tuple[Value, ...], list[Measured]] = {}
        self.not_counting: dict[Standing, list[Measured]] = defaultdict(list)
        self.reruns: dict[str, list[Measured]] = {}  # By key, these are the probes that are no evidence.
        self.latest = deque[Measured](maxlen=_LATEST)  # This has evidence, references included.
        self.out_of_time: dict[str, float] = {}  # By key, a job's end cut it short after so many seconds.
        self.timeline, self.outages = Timeline(latest_first=True), list[Outage]()
        self.timelines = defaultdict[object, Timeline](lambda: Timeline(latest_first=False))  # by row
        self.references: dict[str, Measured] = {}  # By key, these are not judged by `fail_if`.
        self.reference_runs = defaultdict[str, list[Measured]](list)
        self._awaiting: dict[str, list[Measured]] = {}  # A reference has yet to judge these.
        self.twins: tuple[Measured, Measured] | None = None  # These are the first two passes of one trial.
        self._first_passes: dict[str, Measured] = {}
        for record, trial in self._stored:
            self._place(self._read(record, trial))
        if self.reader.has_stale_verdicts:
            self._sort_once()

    def _place(self, measured: Measured) -> Measured:
        standing = self.stamps.standing(measured.start)
        if any(each.name in expand_hosts(measured.start.on) for each in self.bad_hosts):
            standing = Standing.SET_ASIDE
        if standing is Standing.COUNTS:
            return self._count(measured)
        if standing is Standing.RERUN:
            measured = self._judged(measured)
            self.reruns.setdefault(measured.key, []).append(measured)
        self.not_counting[standing].append(measured)
        return measured

    def _count(self, measured: Measured) -> Measured:
        matrix, values, row = self.matrix, measured.values, self.row_key(measured.values)
        if measured.outcome.is_evidence:
            self.latest.append(measured)
            self.out_of_time.pop(measured.key, None)
        elif measured.end.ran_out_of_time:
            self.out_of_time[measured.key] = measured.seconds
        if matrix.study.compare is not None and not self.twins and measured.outcome is Outcome.PASS:
            first = self._first_passes.setdefault(measured.key, measured)
            if first is not measured and (self._is_reference(values) or not matrix.study.reference):
                self.twins = first, measured
        if self._is_reference(values):
            self._add_reference(measured)
            if row not in self._planned_rows or not matrix.covers(values):
                return measured
        measured = self._judged(measured)
        if measured.ran_through and measured.seconds > waits.LEAST_IDLE:
            self._withdraw_hangs(measured)
        history = self._by_row.setdefault(row, [])
        # A grid has the repeats that it asks for; a control that passes adds none.
        if matrix.free_axes or not measured.start.is_control or not measured.ran_through:
            history.append(measured)
        of_its_row = [self.timelines[row]] if matrix.free_axes else []
        for timeline in (self.timeline, *of_its_row):
            if (lost := timeline.add(measured)) and timeline.outage:
                self._discount(lost, timeline.outage)
        return history[-1] if history and history[-1].id == measured.id else measured

    def _withdraw_hangs(self, passed: Measured) -> None:
        """If a value that seemed to hang passes after a longer wait, its row's waits were too short."""
        idle = (each for each in self.evidence(passed.values) if each.end.idle_for)
        hangs = [each for each in idle if each.seconds < passed.seconds]
        if any(each.key == passed.key for each in hangs):
            fault = Diagnosis(Outcome.INFRASTRUCTURE, "it was taken for a hang too soon")
            self._reread([replace(each, diagnosis=fault) for each in hangs])

    def _discount(self, trials: list[Measured], outage: Outage) -> None:
        """Turn an outage's trials into faults, so that they run again once the program works."""
        outage = next((each for each in self.outages if each.first.id == outage.first.id), outage)
        if outage not in self.outages:
            self.outages.append(outage)
        cause, lost = str(outage), []
        for each in trials:
            fault = Diagnosis(Outcome.INFRASTRUCTURE, cause, line=each.diagnosis.line)
            lost.append(replace(each, diagnosis=fault, in_outage=True, by_metric=False))
        self._reread(lost)

    def _reread(self, trials: Iterable[Measured]) -> None:
        """Put these in the place of the trials with their ids."""
        by_id = {each.id: each for each in trials}
        self.rereadings += 1
        for row in {self.row_key(each.values) for each in by_id.values()} & self._by_row.keys():
            self._by_row[row][:] = [by_id.get(each.id, each) for each in self._by_row[row]]

    def copy_with(self, trials: Iterable[Measured]) -> "Store":
        """Return a copy for reading, with these in the place of the trials that have their ids."""
        other = copy.copy(self)
        other._by_row = {key: list(history) for key, history in self._by_row.items()}
        other._reread(trials)
        return other

    def of_trials_in_doubt(self) -> "Store":
        """Return the store as it would be if they alone counted."""
        earlier = Store(copy.copy(self.matrix))
        for each in self.not_counting[Standing.IN_DOUBT]:
            earlier._count(each)
        return earlier

    # References

    def _is_reference(self, values: Row) -> bool:
        wanted = self.matrix.study.reference
        return bool(wanted) and wanted.items() <= values.items()

    @cached_property
    def _planned_rows(self) -> set[tuple[Value, ...]]:
        return set(map(self.row_key, self.matrix.rows))

    def _add_reference(self, reference: Measured) -> None:
        """Add a run of a reference. The first that is evidence stays the reference."""
        key = reference.key
        self.reference_runs[key].append(reference)
        if key not in self.references or not self.references[key].outcome.is_evidence:
            self.references[key] = reference
            for waiting in self._awaiting.pop(key, []):
                self._reread([self._judged(waiting)])

    def _judged(self, measured: Measured) -> Measured:
        study = self.matrix.study
        if not (wanted := study.reference and measured.trial.reference):
            return judged(measured, measured)
        reference = self.references.get(wanted.key)
        if not reference or not reference.outcome.is_evidence:
            self._awaiting.setdefault(wanted.key, []).append(measured)
        measured = judged(measured, reference)
        if study.compare is None or measured.outcome is not Outcome.PASS or not self.folder:
            return measured
        if lacking := unusable_reference(study, reference):
            return replace(measured, diagnosis=lacking)
        return with_divergence(measured, self.divergence(self.side(reference or measured), measured))

    def side(self, trial: Measured) -> Side:
        assert self.folder
        return Side(trial, self.folder, self.reader.log)

    def divergence(self, reference: Side, trial: Measured) -> Divergence:
        twins = self.twins and (self.side(self.twins[0]), self.side(self.twins[1]))
        return divergence_of(self.unmasked_study, reference, self.side(trial), twins)

    # Probes

    def on_other_hosts(self, key: str) -> list[Measured]:
        return [each for each in self.reruns.get(key, ()) if each.start.purpose is Purpose.OTHER_HOSTS]

    def host_doubt(self, trial: Measured) -> HostDoubt:
        earlier = (*self.history(trial.values), *self.not_counting[Standing.IN_DOUBT])
        runs = [*(each for each in earlier if each.key == trial.key), *self.on_other_hosts(trial.key)]
        seen = ((each.start.on, each.outcome) for each in runs if each.start.on and each.outcome.is_evidence)
        return HostDoubt([Sighting(frozenset(expand_hosts(on)), outcome.is_failure) for on, outcome in seen])

    def _further_bad_host(self) -> BadHost | None:
        for checks in map(self.on_other_hosts, self.reruns):
            if failure := next((each for each in checks if each.outcome.is_failure), None):
                doubt = self.host_doubt(failure)
                if host := doubt.culprit:
                    counts = doubt.counts(host, with_it=True), doubt.counts(host, with_it=False)
                    return BadHost(host, failure.values, failure.outcome, *counts)
        return None

    def examined(self, trial: Measured, tool: Tool) -> list[Measured]:
        return [each for each in self.reruns.get(trial.key, ()) if each.start.tool is tool]

    def stacks_of(self, trial: Measured) -> Sequence[StackGroup]:
        """A crash has those of a further run that crashed too, at best of a build with line numbers."""
        if trial.outcome is not Outcome.CRASH or trial.end.stacks:
            return trial.end.stacks
        again = (*self.examined(trial, Tool.DEBUG), *self.examined(trial, Tool.PLAIN))
        return next(filter(None, (each.end.stacks for each in again if each.outcome is Outcome.CRASH)), ())

    # What counts

    def history(self, row: Row) -> list[Measured]:
        """Return every attempt at this row, oldest first."""
        return self._by_row.get(self.row_key(row), []) if self._by_row else []

    def evidence(self, row: Row) -> list[Measured]:
        return [measured for measured in self.history(row) if measured.outcome.is_evidence]

    def evidence_at(self, values: Row) -> list[Measured]:
        return [each for each in self.evidence(values) if each.values == values]

    def observed(self, row: Row, run: str = "") -> list[Measured]:
        """Return a search's evidence, and the skips that hold in `run`, or in the row's last.

        An earlier skip may have had a cause that is mended now. It stands only if the program itself gave it,
        and went on to accept other values.
        """
        history = self.history(row)
        current = run or (history and history[-1].run)
        last_evidence = {each.run: index for index, each in enumerate(history) if each.outcome.is_evidence}

        def stands(index: int, trial: Measured) -> bool:
            if trial.outcome is not Outcome.SKIPPED:
                return trial.outcome.is_evidence
            is_the_programs = index < last_evidence.get(trial.run, 0) and not trial.end.fault
            return trial.end.ended_early or trial.run == current or is_the_programs

        return [each for index, each in enumerate(history) if stands(index, each)]

    def obstacle(self, row: Row) -> Diagnosis | None:
        """Return the skip or fault at which this row last stopped, if it did."""
        history = self.history(row)
        return history[-1].diagnosis if history and not history[-1].outcome.is_evidence else None

    @property
    def ran_on_slurm(self) -> bool:
        return any(each.start.slurm_job for each in self.trials())

    def trials(self) -> Iterator[Measured]:
        """Yield them in the order of the rows. A skip that was checked again, or lifted, is no trial."""
        for row in self.matrix.rows:
            history = self.history(row)
            skips = self.observed(row) if self.matrix.free_axes else []
            kept = {each.id for each in skips if not each.end.fault or self.evidence(row)}
            for each in history:
                if each.outcome is not Outcome.SKIPPED or each is history[-1] or each.id in kept:
                    yield each

    def running_in(self, row: Row) -> list[Start]:
        known = (start for start in self.running if start.values.keys() == set(self.matrix.axes))
        return [start for start in known if self.row_key(start.values) == self.row_key(row)]

    def log(self, trial_id: str, end: End) -> str:
        return self.mask(self.reader.log(trial_id, end))

    def used_fingerprints(self, trials: Iterable[Measured] | None = None) -> list[Fingerprint]:
        """Return those of these trials or of all, with the versions that they were seen to load."""
        ends: dict[str, list[End]] = {}
        for each in trials or self.trials():
            if each.start.fingerprint in self.fingerprints:
                ends.setdefault(each.start.fingerprint, []).append(each.end)
        own = set().union(*(settings.env for settings in self.matrix.study.layers))
        return [as_used(self.fingerprints[name], ends[name], own) for name in ends]


def limits_of(store: Store, evidence: Sequence[Measured]) -> dict[str, float]:
    """Return the limit of each measurement, where all these trials had the same."""
    nodes = (node for each in store.fingerprints.values() for node in each.nodes)
    candidates: dict[str, set[float | None]] = {
        "peak_memory": {each.trial.settings.limits.memory for each in evidence},
        "peak_gpu_memory": {node.gpu_memory for node in nodes if node.gpu_memory},
        **{name: {metric.limit} for name, metric in store.matrix.study.metrics.items()},
    }
    return {
        name: limit for name, limits in candidates.items() if len(limits) == 1 and (limit := limits.pop())
    }
