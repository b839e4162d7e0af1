"""Joins a row's stored trials to a procedure over several axes."""

from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Self

from breakline.kinds.case_comparison import Campaign, compare_cases
from breakline.kinds.choosing import ChoosingRow, space_of
from breakline.kinds.lines import with_obstacle
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change
from breakline.search.cases import Case, Request, Run, next_cases
from breakline.search.costs import QUICK
from breakline.search.sameness import DistinctFailures
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.shape import shape_of


class CaseRow(ChoosingRow):
    axes: Sequence[str]  # in the order of a case
    spans_versions = False

    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        numeric = store.matrix.numeric
        self.spaces = {name: space_of(each, is_numeric=name in numeric) for name, each in self.ranges.items()}
        self.excludes = cache(self._is_ruled_out)
        self._failures = DistinctFailures(across_versions=self.spans_versions)
        self._read: dict[tuple[str, Outcome], tuple[Case, Run]] = {}
        self._runs: dict[Case, list[Run]] = {}
        self._state_of_runs = (0, 0)

    @abstractmethod
    def values(self, case: Case) -> Row: ...

    @abstractmethod
    def case(self, values: Row) -> Case: ...

    @abstractmethod
    def proceed(self, request: Request) -> None:
        """Runs its procedure from the start."""

    def _is_ruled_out(self, case: Case) -> bool:
        values = self.values(case)
        if self.matrix.value_exclusions and self.is_excluded(values):
            return True
        with suppress(ValueError):  # the trial itself will say why
            return bool(shape_of(values | self.matrix.quantities(values)).impossible)
        return False

    def read(self, trial: Measured) -> tuple[Case, Run]:
        if (key := (trial.id, trial.outcome)) not in self._read:
            failure = self._failures.first_like(trial.failure) if trial.outcome.is_failure else None
            cost = trial.seconds * trial.trial.shape.nodes if trial.seconds >= QUICK else QUICK
            self._read[key] = self.case(trial.values), Run(trial.outcome, failure, cost)
        return self._read[key]

    def runs(self) -> dict[Case, list[Run]]:
        """The same object until a trial is added or discounted."""
        if self.state != self._state_of_runs:
            self._runs, self._state_of_runs = {}, self.state
            for case, run in map(self.read, self.observed()):
                self._runs.setdefault(case, []).append(run)
        return self._runs

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        return list(map(self.values, next_cases(self.proceed, count, list(map(self.case, running)))))

    def threshold_through(
        self,
        case: Case,
        axis: str,
        status: Status,
        ends: tuple[Value | None, Value | None],
        outcome: Outcome | None,
        note: str = "",
    ) -> Threshold:
        """Along one axis. The ends are where it passes and where it fails."""
        others = {name: value for name, value in self.values(case).items() if name != axis}
        fidelity = self.matrix.settings(self.row).fidelity or ""
        trials = len(self.trials_with_evidence())
        found = Threshold(others, axis, status, *ends, outcome, trials, fidelity, note)
        return with_obstacle(self.store, [self.row], found)

    def as_incomplete(self, threshold: Threshold) -> Threshold:
        return with_obstacle(self.store, [self.row], replace(threshold, status=Status.INCOMPLETE))

    def shown_in_verdict(self) -> list[Threshold]:
        return []

    def implied_outcome(self, values: Row) -> Outcome | None:
        """At values that it did not run, where its answer vouches for one."""
        return None

    def bears_out_a_regression(self, before: Self) -> bool:
        """Whether its answer itself shows that a single new failure was no accident."""
        return False

    def _campaign(self) -> Campaign:
        return Campaign(sorted(self.ranges), self.trials_with_evidence(), self.implied_outcome)

    def compare(self, before: Self, level: float) -> list[Change]:
        change = compare_cases(
            before._campaign(),
            self._campaign(),
            is_finished=self.is_established(),
            is_borne_out=self.bears_out_a_regression(before),
        )
        return [change]
