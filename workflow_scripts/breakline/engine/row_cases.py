"""Joins a row's stored trials to a procedure over several axes."""

import re
from abc import abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache

from breakline.engine.inquiry import Inquiry, space_of
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.search.cases import Case, Run
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.shape import shape_of

_CODE = re.compile(r"(?i)\b(?:status|code|errno|error)[ :=(]{1,3}(-?\d{1,5})\b(?![.,]\d)")


class RowCases(Inquiry):
    axes: Sequence[str]  # in the order of a case

    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        numeric = store.matrix.numeric
        self.spaces = {name: space_of(each, is_numeric=name in numeric) for name, each in self.ranges.items()}
        self._read: dict[str, tuple[Case, Run]] = {}
        self._runs = (0, 0), dict[Case, list[Run]]()
        self.excludes = cache(self._is_ruled_out)

    def _is_ruled_out(self, case: Case) -> bool:
        values = self.values(case)
        if self._matrix.value_exclusions and self._excludes(values):
            return True
        with suppress(ValueError):  # the trial itself will say why
            return bool(shape_of(values | self._matrix.quantities(values)).impossible)
        return False

    @abstractmethod
    def values(self, case: Case) -> Row: ...

    @abstractmethod
    def case(self, values: Row) -> Case: ...

    @abstractmethod
    def thresholds(self) -> list[Threshold]: ...

    def runs(self) -> dict[Case, list[Run]]:
        """The same object until a trial is added or discounted."""
        if (state := (len(self._store.history(self.row)), self._store.rereadings)) != self._runs[0]:
            self._runs = state, self._read_runs()
        return self._runs[1]

    def _read_runs(self) -> dict[Case, list[Run]]:
        runs: dict[Case, list[Run]] = {}
        for each in self.observed():
            if each.id not in self._read or self._read[each.id][1].outcome != each.outcome:
                self._read[each.id] = (
                    self.case(each.values),
                    Run(each.outcome, self.manner(each), each.is_rejection),
                )
            case, run = self._read[each.id]
            runs.setdefault(case, []).append(run)
        return runs

    def _line(
        self,
        case: Case,
        axis: str,
        status: Status,
        ends: tuple[Value | None, Value | None],
        outcome: Outcome | None,
        note: str = "",
    ) -> Threshold:
        """A line of thresholds.tsv along one axis through a case."""
        others = {name: value for name, value in self.values(case).items() if name != axis}
        if status is Status.INCOMPLETE and (obstacle := self._store.obstacle(self.row)):
            note, outcome = (
                (f"{note}; {obstacle}", outcome)
                if self._store.evidence(self.row)
                else (str(obstacle), obstacle.outcome)
            )
        fidelity = self._matrix.settings(self.row).fidelity or ""
        return Threshold(
            others, axis, status, *ends, outcome, len(self._store.evidence(self.row)), fidelity, note, "", ()
        )

    def manner(self, trial: Measured) -> object:
        """A message may quote the settings, and is the same failure at others."""
        outcome, words = trial.outcome, "|".join(map(re.escape, trial.trial.matrix.words))
        codes = _CODE.findall(trial.diagnosis.cause) if outcome in (Outcome.ERROR, Outcome.CRASH) else []
        cause = re.sub(rf"\b(?:{words})\b", "", trial.diagnosis.cause) if words else trial.diagnosis.cause
        return *replace(trial, diagnosis=Diagnosis(outcome, cause)).gist, *codes, trial.raised_at
