"""Joins a row's stored trials to the bisection of versions."""

import re
from dataclasses import replace

from breakline.engine.row_cases import RowCases
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import VersionChange
from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, next_cases, replay
from breakline.search.space import Space
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.matrix import Matrix
from breakline.study.trials import describe_row
from breakline.trial.judge.diagnosis import own_message
from breakline.units import plural
from breakline.versions.bisection import Bisection
from breakline.versions.lineage import Change, Lineage

_MOST_TRIALS = 1500


def lineage_of(matrix: Matrix, axis: str, names: list[int | str]) -> Lineage:
    history = matrix.histories.get(axis)
    return Lineage(len(names), history.parents if history and history.names == names else ())


def version_change(
    matrix: Matrix, axis: str, names: list[int | str], change: Change, row: Row, failure: Measured
) -> VersionChange:
    history, version = matrix.histories.get(axis), names[change.version]
    return VersionChange(
        row=row,
        axis=axis,
        is_fix=not change.fails,
        version=str(version),
        subject=history.subjects[history.names.index(str(version))] if history and history.subjects else "",
        suspects=[str(names[each]) for each in change.suspects],
        before=[str(names[each]) for each in change.before],
        at={name: failure.values[name] for name in matrix.axes if name != axis and name not in row},
        outcome=failure.outcome,
        cause=failure.diagnosis.cause,
        trial_id=failure.id,
        message=own_message(failure.diagnosis),
        is_aside=change.version in lineage_of(matrix, axis, names).aside(),
    )


class RowVersions(RowCases):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.axis = store.matrix.bisected or ""
        self.size = next((axis for axis in self.ranges if axis != self.axis), None)
        self.axes, self._names = [self.axis, *filter(None, [self.size])], self.ranges[self.axis].values or []
        self._lineage = lineage_of(store.matrix, self.axis, self._names)
        self._sizes = self.spaces[self.size] if self.size else Space(0, 0)

    def values(self, case: Case) -> Row:
        size = {self.size: self.ranges[self.size].value(self._sizes.value(case[1]))} if self.size else {}
        found = {self.axis: self._names[case[0]], **size}
        return self.row | {axis: found[axis] for axis in self.ranges}

    def case(self, values: Row) -> Case:
        size = self._sizes.floor(self.ranges[self.size].number(values[self.size]) or 0) if self.size else 0
        return self._names.index(values[self.axis]), size

    def manner(self, trial: Measured) -> object:
        """Versions reword their messages, but seldom change the type of an exception."""
        return trial.outcome, *re.findall(r"\b\w+(?:Error|Exception)\b", trial.gist[1])[:1]

    def _bisection(self) -> Bisection:
        study = self._matrix.study
        return Bisection(self._lineage, self._sizes, self.runs(), self.excludes, study.effort, study.repeats)

    def so_far(self) -> Bisection:
        replay((found := self._bisection()).run)
        return found

    def _wanted(self, count: int, running: list[Row]) -> list[Row]:
        cases = next_cases(
            lambda unknown: self._bisection().run(unknown), count, list(map(self.case, running))
        )
        return list(map(self.values, cases))

    def is_established(self) -> bool:
        return self.so_far().is_finished and bool(self._store.evidence(self.row))

    def _trial_counts(self) -> tuple[int, int]:
        return 12 + len(self._names).bit_length() + self._sizes.last.bit_length(), _MOST_TRIALS

    def _failure_at(self, case: Case) -> Measured:
        return next(
            each for each in self.observed() if self.case(each.values) == case and each.outcome.is_failure
        )

    def changes(self) -> list[VersionChange]:
        if not (found := self.so_far()).failing:
            return []
        size, changes = found.failing[1], []
        for each in found.changes:
            change = version_change(
                self._matrix, self.axis, self._names, each, self.row, self._failure_at((each.bad, size))
            )
            if self.size and found.tallies and set(each.good) & set(found.fails_later):
                near = [(at, found.shifted[at]) for at in each.good if at in found.shifted]
                larger = {self.size: self.values(next(iter(near), found.tallies.anchor))[self.size]}
                change = replace(change, good_fails_at=larger, is_slight=bool(near))
            changes.append(change)
        return changes

    def _note(self, found: Bisection) -> str:
        untried = len(self._names) - len({version for version, _ in self.runs()})
        other = [
            each
            for each in self.observed()
            if found.tallies and found.tallies.is_blocked(self.case(each.values))
        ]
        notes = [f"{untried} of the {len(self._names)} versions not tried" * bool(untried)]
        if other:
            versions = plural(len({each.values[self.axis] for each in other}), "version")
            example = describe_row({self.axis: other[0].values[self.axis]})
            notes.append(f"{versions} gave no verdict, such as {example} ({other[0].diagnosis})")
        if found.tallies and found.tallies.is_chancy:
            notes.append("runs disagreed, so each case was run until its verdict was sure")
        for version in found.fails_later[:1]:
            case = self.values((version, found.tallies.anchor[1] if found.tallies else 0))
            where = describe_row({axis: case[axis] for axis in self.axes})
            notes.append(f"the limit only moved: it fails at {where} too")
        return "; ".join(filter(None, notes))

    def thresholds(self) -> list[Threshold]:
        """A line for each change of version, and one for the size."""
        found, names = self.so_far(), self._names
        note = self._note(found)

        def status(finished: Status) -> Status:
            return finished if self.is_established() else Status.INCOMPLETE

        if not found.failing:
            passed = [
                case for case, runs in self.runs().items() if any(run.outcome is Outcome.PASS for run in runs)
            ]
            case = max(passed, default=(0, 0))
            return [
                self._line(
                    case,
                    self.axis,
                    status(Status.ALL_PASS),
                    (names[case[0]] if passed else None, None),
                    None,
                    note,
                )
            ]
        (version, size), outcome = found.failing, self._failure_at(found.failing).outcome
        sides = [
            (each.before[-1], each.version) if each.fails else (each.version, each.before[-1])
            for each in found.changes
        ]
        lines = [
            self._line(
                (bad, size),
                self.axis,
                status(Status.FOUND),
                (names[good], names[bad]),
                outcome,
                note * (not index),
            )
            for index, (good, bad) in enumerate(sides)
        ] or [
            self._line(
                found.failing,
                self.axis,
                status(Status.ALL_FAIL),
                (None, names[min(found.verdicts, default=version)]),
                outcome,
                note,
            )
        ]
        if self.size:
            passes_at = None if found.passing is None else self.values((version, found.passing))[self.size]
            ends = passes_at, self.values(found.failing)[self.size]
            lines.append(
                self._line(
                    found.failing,
                    self.size,
                    status(
                        Status.ALL_FAIL
                        if passes_at is None and not self._passes_above(version, size)
                        else Status.FOUND
                    ),
                    ends,
                    outcome,
                )
            )
        return lines

    def _passes_above(self, version: int, size: int) -> bool:
        return any(
            case[0] == version and case[1] > size and runs[0].outcome is Outcome.PASS
            for case, runs in self.runs().items()
        )
