"""Joins a row's stored trials to a procedure over several axes."""

from abc import abstractmethod
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import cache
from typing import Self

from breakline.kinds.case_comparison import Campaign, compare_cases
from breakline.kinds.choosing import ChoosingRow, space_of, until_trials_change
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change
from breakline.search.cases import Case, Request, Run, next_cases
from breakline.search.costs import QUICK
from breakline.search.sameness import DistinctFailures, Failure
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.shape import shape_of


class CaseRow(ChoosingRow):
    def __init__(self, store: Store, row: Row, run: str = "", *, spans_versions: bool = False) -> None:
        super().__init__(store, row, run)
        numeric = store.matrix.numeric
        self.spaces = {name: space_of(each, is_numeric=name in numeric) for name, each in self.ranges.items()}
        self.excludes = cache(self._is_ruled_out)
        self._failures = DistinctFailures(across_versions=spans_versions)
        self._read: dict[tuple[str, Outcome], tuple[Case, Run]] = {}

    @abstractmethod
    def values(self, case: Case) -> Row: ...

    @abstractmethod
    def case(self, values: Row) -> Case: ...

    @abstractmethod
    def proceed(self, request: Request) -> None:
        """Run the row's procedure from the start."""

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
            seen = self.observation(0, trial)
            if seen.seconds >= QUICK:
                seen = replace(seen, seconds=seen.seconds * trial.trial.shape.nodes)
            self._read[key] = self.case(trial.values), Run(trial.outcome, failure, seen)
        return self._read[key]

    def by_case(self, trials: Iterable[Measured]) -> dict[Case, list[Run]]:
        runs: dict[Case, list[Run]] = {}
        for case, run in map(self.read, trials):
            runs.setdefault(case, []).append(run)
        return runs

    @until_trials_change
    def runs(self) -> dict[Case, list[Run]]:
        return self.by_case(self.observed())

    def trials_at(self, case: Case) -> list[Measured]:
        return [each for each in self.observed() if self.read(each)[0] == case]

    def failure_at(self, case: Case, counted: Collection[Failure]) -> Measured:
        """Return the first trial of a case that failed in one of these ways."""
        return next(each for each in self.trials_at(case) if self.read(each)[1].failure in counted)

    def choose(self, count: int, running: list[Row]) -> list[Row]:
        return list(map(self.values, next_cases(self.proceed, count, list(map(self.case, running)))))

    def implied_outcome(self, values: Row) -> Outcome | None:
        """Return the outcome at values that did not run, where the answer vouches for one."""
        return None

    def bears_out_a_regression(self, before: Self) -> bool:
        """Tell whether the answer itself shows that a single new failure was no accident."""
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
