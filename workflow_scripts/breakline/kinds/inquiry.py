"""The interface behind which each kind of inquiry stands."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from importlib import import_module
from typing import Self

from breakline.kinds.lines import TrialLine, decisive
from breakline.kinds.metrics import MeasuredPoint
from breakline.model.boundaries import Row, Threshold
from breakline.model.findings import Cliff, VersionChange
from breakline.model.laws import Law, LawResult
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import EarlyEnd, Prior
from breakline.model.verdicts import RowVerdict
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial


@dataclass(frozen=True)
class Expectation:
    """This is what the baseline found in a row."""

    outcomes: tuple[Outcome, ...] = ()
    prior: Prior | None = None
    points: dict[str, MeasuredPoint] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)


class RowInquiry(ABC):
    """It says which trials one row wants, and follows its store as trials are added."""

    row: Row
    prior: Prior | None = None  # is stored with each of its trials
    allowed_seconds = math.inf

    @abstractmethod
    def wanted(self) -> list[Row]:
        """Return the values of the trials that may start now, the most useful first."""

    @abstractmethod
    def is_over(self) -> bool:
        """Tell whether the row has its answer or has spent its budget, whatever it would try next."""

    @abstractmethod
    def trials_left(self) -> tuple[int, int]:
        """Return about how many more trials a deterministic bug takes, and the most that any can."""

    def likely_trials(self, upcoming: Row) -> list[tuple[Row, float]]:
        """Return values like those of the trials left, each with a count. `upcoming` is the next."""
        return [(upcoming, self.trials_left()[0])]

    def is_out_of_budget(self) -> bool:
        return False

    def is_waiting(self) -> bool:
        """Tell whether other jobs run trials of this row."""
        return False

    def takes_controls(self) -> bool:
        """Tell whether passes may run again amid its trials, to show that the program still works."""
        return False

    def prior_from(self, before: Self) -> Prior | None:
        return None

    def trials_to_make_room_for(self) -> list[Trial]:
        """Return those besides its next one that its job must be able to run."""
        return []

    def seconds_allowed(self, values: Row) -> float | None:
        """Return the time after which this trial can no longer show what is sought, if there is one."""
        return None

    def early_end(self, values: Row) -> EarlyEnd:
        """Return the point after which this trial has shown enough to steer by."""
        return EarlyEnd()

    def why_stuck(self) -> Diagnosis | None:
        """Say why it has no answer, though it met no fault."""
        return None


class Inquiry(ABC):
    """It answers a study's question once, from the trials that the store then holds."""

    # Whether any of its trials may need another allocation than the last. A job is then asked for the next
    # trial alone, and one that Slurm refuses is gone round.
    varies_allocation = False

    def __init__(self, store: Store, run: str = "") -> None:
        """With `run`, earlier skips are in doubt; see Store.observed."""
        self.store, self.matrix, self.run = store, store.matrix, run

    # What it wants

    @abstractmethod
    def row(self, row: Row, expected: Expectation | None = None) -> RowInquiry:
        """With `expected` the row is to choose trials, so it learns from the baseline and from other rows."""

    # What its trials show

    @property
    def as_read(self) -> Store:
        """Return the store, or a copy of it where some outcomes follow only from all trials together."""
        return self.store

    @property
    @abstractmethod
    def thresholds(self) -> list[Threshold]: ...

    @property
    def lines(self) -> list[TrialLine]:
        return []

    @property
    def law_result(self) -> LawResult:
        return LawResult()

    @property
    def version_changes(self) -> list[VersionChange]:
        return []

    @property
    def cliffs(self) -> list[Cliff]:
        return []

    @cached_property
    def evidence(self) -> list[Measured]:
        return [each for each in self.as_read.trials() if each.outcome.is_evidence]

    @property
    def accidents(self) -> dict[str, Measured]:
        """Return, by the id of each run that failed unlike any other, the repeat that stands in for it."""
        return {}

    @cached_property
    def one_offs(self) -> set[str]:
        """Return the ids of those runs, and of the failures at values that otherwise pass."""
        strays = [line.row | {line.axis: at} for line in self.thresholds for at in line.strays]
        failures = (each for each in self.evidence if each.outcome.is_failure)
        at_strays = (each.id for each in failures if any(at.items() <= each.values.items() for at in strays))
        return {*self.accidents, *at_strays}

    @cached_property
    def decisive_trials(self) -> list[Measured]:
        return decisive([each for each in self.evidence if each.id not in self.one_offs], self.thresholds)

    @cached_property
    def laws(self) -> list[Law]:
        """Return the laws, less any that would put a sharp boundary on a row that has none."""
        unsharp = [each for each in self.thresholds if each.status.is_unsharp and not each.is_rejection]
        return [law for law in self.law_result.every if not any(law.covers(each.row) for each in unsharp)]

    # How that compares with a baseline, and what it predicts

    @abstractmethod
    def compare(self, before: Self, rows: Sequence[Row]) -> list[RowVerdict]:
        """Give the verdicts of these rows, which have evidence in both campaigns."""

    def predict(self, point: Row) -> Outcome | None:
        """Return the outcome at values that have not run, or None where the findings do not say."""
        return None

    def is_estimate(self, values: Row) -> bool:
        """Tell whether neither a law nor a trial vouches for the prediction at these values."""
        return False


def inquiry_of(store: Store, run: str = "") -> Inquiry:
    kind: type[Inquiry] = import_module(f"breakline.kinds.{store.matrix.kind}.inquiry").INQUIRY
    return kind(store, run)
