"""A stored trial, as the current study reads it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from statistics import fmean

from breakline.model.boundaries import Row
from breakline.model.divergence import Divergence
from breakline.model.findings import Leak
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Start
from breakline.search.sameness import Failure
from breakline.study.trials import Trial
from breakline.text import as_float, as_number
from breakline.trial.judge.failures import failure_of, reads_like_rejection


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
    def key(self) -> str:
        return self.start.key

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
        """Return the one that it had before the comparison with other trials made it `slow`."""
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
        """Return a metric, or one of the measurements that every trial has."""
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
