"""A study's stored trials, classified by its current patterns and sorted into its current rows."""

import copy
from collections import Counter, defaultdict, deque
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
from breakline.model.records import (
    End,
    Fingerprint,
    Outdated,
    Purpose,
    Record,
    Ruling,
    StackGroup,
    Stamp,
    Start,
)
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
from breakline.store.timeline import Outage, Timeline, describe_outage
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial, trial_at
from breakline.trial.judge.masked import masked_diagnosis, masked_fingerprint
from breakline.trial.watch import waits

_LATEST = 48


class Store:
    def __init__(self, matrix: Matrix, folder: Path | None = None, *, to_run: bool = False) -> None:
        """Without a folder the store starts empty. It masks secrets, unless it is opened to run trials."""
        self.matrix, self.folder = matrix, folder
        self.unmasked_study = matrix.study  # Logs are judged as they are, and by this.
        journals = Journals(folder)
        self._known = {record.start.id for record in journals.records} if matrix.free_axes else set[str]()
        self.stamps = Stamps(journals.changes, is_grid=not matrix.free_axes)
        self.fingerprints = journals.fingerprints
        self.running = journals.running
        self.damage = journals.damage
        self.record_count = len(journals.records)
        self.spending = Spending()
        self.spending.shortfall = max(journals.shortfalls, key=lambda each: each.at, default=None)
        self.leftovers = max(journals.leftovers, key=lambda each: each.at, default=None)
        for run, overhead in journals.overheads:
            self.spending.add_overhead(run, overhead)
        self._stored: list[tuple[Record, Trial]] = []
        for record in with_current_keys(journals.records, matrix):
            trial = self.current_trial(record)
            self.spending.add_trial(record, trial)
            if trial:
                self._stored.append((record, trial))
        self.old_trials = {record.start.id for record, _ in self._stored if record.format <= LAST_OLD_FORMAT}
        self.mask: Callable[[str], str] = str
        self.reader, self._read = Reader(matrix, folder), dict[str, Measured]()
        self.rereadings = 0
        if folder and not to_run:
            self.reader.recall([record for record, _ in self._stored])
            public = Public(matrix, journals.records, folder)
            self.matrix, self.mask = public.matrix, public.mask
            self._stored = [public.trial(record, trial) for record, trial in self._stored]
            self.fingerprints = {
                name: masked_fingerprint(each, public.mask) for name, each in self.fingerprints.items()
            }
        self._sort()
        self.damage += [
            f"{name} was edited; its trials are read as it is now" for name in self.reader.edited_logs
        ]

    def starts(self) -> dict[str, Start]:
        """Return the start of each of the study's trials by its id, whether or not that counts."""
        return {record.start.id: record.start for record, _ in self._stored}

    def is_a_fault(self, trial_id: str) -> bool:
        return self._read[trial_id].outcome is Outcome.INFRASTRUCTURE

    def _sort(self) -> None:
        """Once a failure is known to follow a host, nothing that ran there counts."""
        self.bad_hosts: list[BadHost] = []
        self._sort_once()
        while found := self._further_bad_host():
            self.bad_hosts.append(found)
            self._sort_once()
        self.matrix.bad_hosts = tuple(each.name for each in self.bad_hosts)

    def host_doubt(self, trial: Measured) -> HostDoubt:
        earlier = (*self.history(trial.values), *self.not_counting.get(Standing.IN_DOUBT, ()))
        own = [each for each in earlier if each.start.key == trial.start.key]
        runs = (each for each in (*own, *self.on_other_hosts(trial.start.key)) if each.outcome.is_evidence)
        return HostDoubt(
            [
                Sighting(frozenset(expand_hosts(each.start.on)), each.outcome.is_failure)
                for each in runs
                if each.start.on
            ]
        )

    def on_other_hosts(self, key: str) -> list[Measured]:
        return [each for each in self.reruns.get(key, ()) if each.start.purpose is Purpose.OTHER_HOSTS]

    def examined(self, trial: Measured, tool: Tool) -> list[Measured]:
        return [each for each in self.reruns.get(trial.start.key, ()) if each.start.tool is tool]

    def stacks_of(self, trial: Measured) -> Sequence[StackGroup]:
        """Of a crash, those of a further run that crashed too; best of a build with line numbers."""
        if trial.outcome is not Outcome.CRASH or trial.end.stacks or not self.reruns:
            return trial.end.stacks
        again = (each for tool in (Tool.DEBUG, Tool.PLAIN) for each in self.examined(trial, tool))
        return next(
            (each.end.stacks for each in again if each.outcome is Outcome.CRASH and each.end.stacks), ()
        )

    def _further_bad_host(self) -> BadHost | None:
        for checks in map(self.on_other_hosts, self.reruns):
            failure = next((each for each in checks if each.outcome.is_failure), None)
            if failure and (host := (doubt := self.host_doubt(failure)).culprit):
                counts = doubt.counts(host, with_it=True), doubt.counts(host, with_it=False)
                return BadHost(host, failure.values, failure.outcome, *counts)
        return None

    def _standing(self, start: Start) -> Standing:
        if self.bad_hosts and any(each.name in expand_hosts(start.on) for each in self.bad_hosts):
            return Standing.SET_ASIDE
        return self.stamps.standing(start)

    def _sort_once(self) -> None:
        self.reruns: dict[str, list[Measured]] = {}  # By key, these ran on other hosts or under tools.
        self._by_row: dict[tuple[Value, ...], list[Measured]] = {}
        self.timeline = Timeline(latest_first=True)
        self.outages: list[Outage] = []
        self.rereadings += 1
        self.reader.has_stale_verdicts = False
        self.latest = deque[Measured](maxlen=_LATEST)  # of its evidence and its references
        self.out_of_time: dict[str, float] = {}  # by key: the seconds after which a job's end cut it short
        self._timelines: dict[tuple[Value, ...], Timeline] = {}
        self.references: dict[str, Measured] = {}  # by key; not judged by `fail_if`
        self.twins: tuple[Measured, Measured] | None = None  # These are the first two passes of one trial.
        self._first_passes: dict[str, Measured] = {}
        self.reference_misses = Counter[tuple[str, str]]()  # by key and run
        self.reference_runs = Counter[str]()
        self._awaiting: dict[str, list[Measured]] = {}  # the trials that a reference has yet to judge
        self.not_counting: dict[Standing, list[Measured]] = defaultdict(list)  # nor are these judged
        stored, self._stored = self._stored, []
        for record, trial in stored:
            self._add_stored(record, trial)
        if self.reader.has_stale_verdicts:
            self._sort_once()

    def note(self, entry: Stamp | Ruling | Outdated) -> None:
        self.stamps = self.stamps.with_entry(entry)
        self._sort()

    def of_trials_in_doubt(self) -> "Store":
        """Return the store as it would be if they alone counted."""
        earlier = Store(copy.copy(self.matrix))
        for each in self.not_counting[Standing.IN_DOUBT]:
            earlier._count(each)
        return earlier

    @classmethod
    def open(cls, folder: Path, *, to_run: bool = False) -> "Store":
        """The study as it last ran."""
        return cls(thaw(folder), folder, to_run=to_run)

    def refresh(self) -> None:
        """Takes in what other jobs of a search have recorded since."""
        journals = Journals(self.folder)
        self.fingerprints |= journals.fingerprints
        self.running = journals.running
        for record in (each for each in journals.records if each.start.id not in self._known):
            self._known.add(record.start.id)
            self.spending.add_trial(record, None)
            if trial := self.current_trial(record):
                self._add_stored(record, trial)
        if self.reader.has_stale_verdicts:
            self._sort()

    def current_trial(self, record: Record) -> Trial | None:
        """None if the study, its limits or its sources have changed since."""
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

    def _add_stored(self, record: Record, trial: Trial, log: str | None = None) -> Measured:
        self._stored.append((record, trial))
        name = record.start.id
        if log is not None or name not in self._read or not self.reader.is_judged(name):
            measured = self.reader.read(record, trial, self.fingerprints.get(record.start.fingerprint), log)
            if self.mask is not str and (measured.metrics or measured.diagnosis.cause):
                metrics = {name: self.mask(text) for name, text in measured.metrics.items()}
                measured = replace(
                    measured, diagnosis=masked_diagnosis(measured.diagnosis, self.mask), metrics=metrics
                )
            self._read[name] = measured
        return self._place(self._read[name])

    def log(self, trial_id: str, end: End) -> str:
        return self.mask(self.reader.log(trial_id, end))

    def add(self, record: Record, trial: Trial, log: str) -> Measured:
        measured = self._add_stored(record, trial, log)
        if self.reader.has_stale_verdicts:
            self._sort()
        return measured

    def _place(self, measured: Measured) -> Measured:
        self._known.update([measured.id] if self.matrix.free_axes else [])
        if (standing := self._standing(measured.start)) is Standing.COUNTS:
            return self._count(measured)
        if standing is Standing.RERUN:
            measured = self._judged(measured)
            self.reruns.setdefault(measured.start.key, []).append(measured)
        self.not_counting[standing].append(measured)
        return measured

    def _count(self, measured: Measured) -> Measured:
        trial = measured.trial
        if measured.outcome.is_evidence:
            self.latest.append(measured)
            self.out_of_time.pop(measured.start.key, None)
        elif measured.end.ran_out_of_time:
            self.out_of_time[measured.start.key] = measured.seconds
        if self.matrix.study.compare is not None and not self.twins and measured.outcome is Outcome.PASS:
            first = self._first_passes.setdefault(measured.start.key, measured)
            is_of_a_reference = self._is_reference(trial.values) or not self.matrix.study.reference
            self.twins = (first, measured) if first is not measured and is_of_a_reference else None
        if self._is_reference(trial.values):
            self._add_reference(measured)
            if not self._is_planned(trial.values):
                return measured
        measured = self._judged(measured)
        if measured.ran_through and measured.seconds > waits.LEAST_IDLE:
            self._withdraw_hangs(measured)
        timelines = [self.timeline]
        if self.matrix.free_axes:
            timelines.append(self.timeline_of(trial.values))
        history = self._by_row.setdefault(self.row_key(trial.values), [])
        # A grid has the repeats that it asks for; a control that passes adds none.
        if self.matrix.free_axes or not measured.start.is_control or not measured.ran_through:
            history.append(measured)
        for timeline in timelines if measured.end.ended_early else ():
            timeline.failures = timeline.failures if timeline.outage else []  # The program still starts.
        for timeline in timelines if measured.outcome.is_evidence else ():
            if (lost := timeline.add(measured)) and timeline.outage:
                self._discount(lost, timeline.outage)
        return history[-1] if history and history[-1].id == measured.id else measured

    def _withdraw_hangs(self, passed: Measured) -> None:
        """If a value that seemed to hang passes after a longer wait, its row's waits were too short."""
        hangs = [
            each
            for each in self.evidence(passed.values)
            if each.end.idle_for and each.seconds < passed.seconds
        ]
        if any(each.start.key == passed.start.key for each in hangs):
            fault = Diagnosis(Outcome.INFRASTRUCTURE, "it was taken for a hang too soon")
            self._reread([replace(each, diagnosis=fault) for each in hangs])

    def _is_reference(self, values: Row) -> bool:
        return bool(wanted := self.matrix.study.reference) and wanted.items() <= values.items()

    @cached_property
    def _row_keys(self) -> set[tuple[Value, ...]]:
        return set(map(self.row_key, self.matrix.rows))

    def _is_planned(self, values: Row) -> bool:
        """Whether a reference is a trial of the study in its own right too."""
        return self.row_key(values) in self._row_keys and self.matrix.covers(values)

    def _add_reference(self, reference: Measured) -> None:
        """The first that is evidence stays."""
        key = reference.start.key
        self.reference_runs[key] += 1
        self.reference_misses[key, reference.run] += not reference.outcome.is_evidence
        if key not in self.references or not self.references[key].outcome.is_evidence:
            self.references[key] = reference
            for waiting in self._awaiting.pop(key, []):
                self._reread([self._judged(waiting)])

    def _judged(self, measured: Measured) -> Measured:
        study = self.matrix.study
        if not study.fail_if and not study.cliff and study.compare is None:
            return measured
        if not (wanted := measured.trial.reference):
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

    def copy_with(self, trials: Sequence[Measured]) -> "Store":
        """For reading, with these in the place of the trials that have their ids."""
        other = copy.copy(self)
        other._by_row = {key: list(history) for key, history in self._by_row.items()}
        other._reread(trials)
        return other

    def _reread(self, trials: Sequence[Measured]) -> None:
        """Puts these in the place of the trials with their ids."""
        by_id = {each.id: each for each in trials}
        self.rereadings += 1
        for history in map(
            self.history, {self.row_key(each.values): each.values for each in trials}.values()
        ):
            history[:] = [by_id.get(each.id, each) for each in history]

    def _discount(self, trials: list[Measured], outage: Outage) -> None:
        """They become faults, and so are run again once the program works."""
        outage = next((each for each in self.outages if each.first.id == outage.first.id), outage)
        if outage not in self.outages:
            self.outages.append(outage)
        cause = describe_outage(outage)
        lost = [
            replace(
                each,
                diagnosis=Diagnosis(Outcome.INFRASTRUCTURE, cause, line=each.diagnosis.line),
                in_outage=True,
                by_metric=False,
            )
            for each in trials
        ]
        self._reread(lost)

    def timeline_of(self, row: Row) -> Timeline:
        if (key := self.row_key(row)) not in self._timelines:
            self._timelines[key] = Timeline(latest_first=False)
        return self._timelines[key]

    def running_in(self, row: Row) -> list[Start]:
        known = (start for start in self.running if start.values.keys() == set(self.matrix.axes))
        return [start for start in known if self.row_key(start.values) == self.row_key(row)]

    def row_key(self, values: Row) -> tuple[Value, ...]:
        return tuple(values[axis] for axis in self.matrix.row_axes)

    def history(self, row: Row) -> list[Measured]:
        """Every attempt at this row, oldest first."""
        return self._by_row.get(self.row_key(row), []) if self._by_row else []

    def evidence(self, row: Row) -> list[Measured]:
        return [measured for measured in self.history(row) if measured.outcome.is_evidence]

    def observed(self, row: Row, run: str = "") -> list[Measured]:
        """A search's evidence, and the skips that hold in `run`, or in the row's last.

        An earlier skip may have had a cause that is mended now. It stands only if the program itself gave it,
        and went on to accept other values.
        """
        history = self.history(row)
        current = run or (history and history[-1].run)
        last_evidence = {each.run: index for index, each in enumerate(history) if each.outcome.is_evidence}

        def stands(index: int, skip: Measured) -> bool:
            if skip.end.ended_early:
                return True
            return skip.run == current or (index < last_evidence.get(skip.run, 0) and not skip.end.fault)

        return [
            each
            for index, each in enumerate(history)
            if each.outcome.is_evidence or (each.outcome is Outcome.SKIPPED and stands(index, each))
        ]

    def obstacle(self, row: Row) -> Diagnosis | None:
        """The skip or fault at which this row last stopped, if it did."""
        history = self.history(row)
        return history[-1].diagnosis if history and not history[-1].outcome.is_evidence else None

    def trials(self) -> Iterator[Measured]:
        """In the order of the rows. A skip that was checked again, or lifted, is no trial."""
        for row in self.matrix.rows:
            history = self.history(row)
            skips = self.observed(row) if self.matrix.free_axes else []
            kept = {each.id for each in skips if not each.end.fault or self.evidence(row)}
            yield from (
                each
                for each in history
                if each.outcome is not Outcome.SKIPPED or each is history[-1] or each.id in kept
            )

    def used_fingerprints(self, trials: Iterable[Measured] | None = None) -> list[Fingerprint]:
        """Return those of these trials or of all, with the versions that they were seen to load."""
        ends: dict[str, list[End]] = {}
        for each in trials or self.trials():
            ends.setdefault(each.start.fingerprint, []).append(each.end)
        own = set().union(*(settings.env for settings in (self.matrix.study, *self.matrix.study.when)))
        return [
            as_used(self.fingerprints[name], ends[name], own) for name in ends if name in self.fingerprints
        ]
