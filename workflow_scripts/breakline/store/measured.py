"""A stored trial, as the current study reads it."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from breakline.analysis.leak_words import describe_leak
from breakline.model.boundaries import Row
from breakline.model.divergence import Divergence
from breakline.model.findings import Leak
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Fingerprint, Node, Record, Start
from breakline.search.sameness import Failure
from breakline.store.metric_text import last_reading
from breakline.study.schema import Study
from breakline.study.trials import Trial
from breakline.text import as_float, as_number, plain
from breakline.trial.judge.diagnosis import diagnose
from breakline.trial.judge.failures import failure_of, reads_like_rejection
from breakline.trial.judge.known_messages import regex


@dataclass(frozen=True, slots=True)
class Measured:
    run: str
    start: Start
    end: End
    trial: Trial
    diagnosis: Diagnosis
    metrics: Mapping[str, str]
    leaks: Sequence[Leak] = ()
    in_outage: bool = False  # it failed while every run did, so its diagnosis is that of a fault
    by_metric: bool = False  # it ran to its end, and `fail_if` or `cliff` made a failure of it
    slowdown: float = 0  # the factor, if it is `slow` only by comparison with other trials
    slow_metric: str = ""  # That comparison was of this one.
    metric_lines: Mapping[str, int] | None = None  # in its log, where metrics decide
    units: Mapping[str, str] = field(default_factory=dict)  # It printed these after its metrics.
    divergence: Divergence | None = None  # This is from its reference's output.
    is_setup_fault: bool = False  # outside a study of suspects it would be `infrastructure`

    @property
    def id(self) -> str:
        return self.start.id

    @property
    def values(self) -> Row:
        return self.trial.values

    @property
    def outcome(self) -> Outcome:
        return self.diagnosis.outcome

    @property
    def failure(self) -> Failure:
        if self.by_metric:
            return Failure(self.outcome, is_named=True)
        places = frozenset(group.where for group in self.end.stacks)
        failure = failure_of(self.diagnosis, places, self.trial.matrix.words)
        return replace(failure, is_clash=True) if self.is_setup_fault else failure

    @property
    def is_rejection(self) -> bool:
        return not self.by_metric and reads_like_rejection(self.diagnosis)

    @property
    def own_outcome(self) -> Outcome:
        """Before the comparison with other trials made it `slow`."""
        return Outcome.PASS if self.slowdown else self.outcome

    @property
    def ran_through(self) -> bool:
        return self.outcome is Outcome.PASS or self.by_metric

    @property
    def fidelity(self) -> str:
        return self.trial.settings.fidelity or ""

    @property
    def seconds(self) -> float:
        return self.end.seconds or 0

    @property
    def hosts(self) -> Sequence[str]:
        return self.end.hosts or ([self.end.peak_host] if self.end.peak_host else [])

    def number(self, name: str) -> float | None:
        """A metric, or one of the measurements that every trial has."""
        if name in ("peak_memory", "seconds"):
            return self.end.seconds if name == "seconds" else self.end.peak_memory
        if name == "peak_gpu_memory":
            return max(filter(None, self.end.series.get("gpu_memory", ())), default=None)
        if name == "gpu_utilisation":
            samples = [value for value in self.end.series.get(name, ()) if value is not None]
            return round(fmean(samples), 1) if samples else None
        number = as_float(self.metrics.get(name, ""))
        return number if number is not None and math.isfinite(number) else None

    def exact_number(self, name: str) -> float | None:
        number = self.number(name)
        return as_number(self.metrics[name]) if number is not None and name in self.metrics else number


def _may_be_sought(diagnosis: Diagnosis, trial: Trial, end: End) -> bool:
    """A bad host shows in any fault of the site. A bad setting shows in a lasting one, as a lost library."""
    if diagnosis.outcome is not Outcome.INFRASTRUCTURE or end.fault or not trial.matrix.suspects:
        return False
    return bool(trial.matrix.fewest_places) or not diagnosis.retry


def verdict_on(record: Record, trial: Trial, log: str, study: Study, usual: Collection[int]) -> Diagnosis:
    if record.end.ended_early and not record.end.fault:
        return Diagnosis(
            Outcome.SKIPPED, "ended early, well after failures strike; it only steers the search"
        )
    in_job = bool(record.start.slurm_job and not trial.job)
    return diagnose(
        record.end, log, study.patterns, in_job=in_job, expected=study.expected_failures, usual=usual
    )


def read_trial(
    record: Record,
    trial: Trial,
    log: str,
    fingerprint: Fingerprint | None,
    study: Study,
    diagnosis: Diagnosis,
) -> Measured:
    end, text = record.end, plain(log)
    found = ((name, last_reading(regex(metric.pattern), text)) for name, metric in study.metrics.items())
    readings = {name: each for name, each in found if each}
    metrics = end.metrics or {name: each.text for name, each in readings.items()}
    units = {name: each.unit for name, each in readings.items() if each.unit}
    if is_setup_fault := _may_be_sought(diagnosis, trial, end):
        diagnosis = replace(diagnosis, outcome=Outcome.ERROR, retry=False)
    elif (
        diagnosis.outcome is Outcome.INFRASTRUCTURE
        and not (diagnosis.retry or end.fault)
        and trial.matrix.histories
    ):
        diagnosis = replace(diagnosis, outcome=Outcome.SKIPPED)  # Another version may lack nothing.
    if end.run_number > 1 and diagnosis.outcome.is_failure:
        diagnosis = replace(
            diagnosis, cause=f"{diagnosis.cause} [on run {end.run_number} in the same folder]"
        )
    start = replace(record.start, fingerprint=end.fingerprint) if end.fingerprint else record.start
    measured = Measured(
        record.run, start, end, trial, diagnosis, metrics, units=units, is_setup_fault=is_setup_fault
    )
    if study.fail_if or study.cliff or study.suspects:
        lines = {name: text.count("\n", 0, each.offset) + 1 for name, each in readings.items()}
        measured = replace(measured, metric_lines=lines)
    if study.leaks is None or not measured.outcome.is_evidence:
        return measured
    return _with_leaks(measured, fingerprint.nodes[0] if fingerprint else Node(""))


def _with_leaks(measured: Measured, node: Node) -> Measured:
    from breakline.analysis.leaks import can_judge, find_leaks  # NumPy is slow to import

    end, matrix, diagnosis = measured.end, measured.trial.matrix, measured.diagnosis
    limits = {
        "memory": end.limits.get("memory") or node.memory,
        "gpu_memory": node.gpu_memory,
        "descriptors": end.descriptor_limit or None,
        "mappings": node.max_mappings,
        **{f"metric:{name}": metric.limit for name, metric in matrix.study.metrics.items()},
    }
    leaks = find_leaks(end.series, limits)
    # Along an axis of numbers, the size from which a leak can be seen would pose as a threshold.
    if measured.outcome is Outcome.PASS and matrix.numeric.isdisjoint(matrix.free_axes):
        if leaks:
            diagnosis = Diagnosis(Outcome.LEAK, describe_leak(leaks[0]))
        elif not can_judge(end.series):
            diagnosis = Diagnosis(
                Outcome.SKIPPED, "too short to show a leak; let it run for a second or more"
            )
    return replace(measured, diagnosis=diagnosis, leaks=leaks)
