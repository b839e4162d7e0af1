"""Joins a row's stored trials to the bisection of versions."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Self

from breakline.kinds.case_rows import CaseRow
from breakline.kinds.choosing import Choosing, until_trials_change
from breakline.kinds.cliff.courses import rounded
from breakline.kinds.labels import profile_of_versions, with_slow_versions
from breakline.kinds.versions.bisection import Bisection
from breakline.kinds.versions.changes import lineage_of, version_change
from breakline.kinds.versions.evidence import Bug, VersionEvidence
from breakline.kinds.versions.lineage import Turn
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.findings import Cliff, VersionChange
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Change, Verdict
from breakline.search.cases import Case, Request
from breakline.search.policy import CARE
from breakline.search.space import Space
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.kinds import searched_versions
from breakline.study.matrix import Matrix
from breakline.text import describe_row
from breakline.units import plural

_MOST_TRIALS = 1500


def version_axis(matrix: Matrix) -> str:
    """Of two lists of versions, the second serves as the size."""
    listed = (axis for axis in matrix.study.search if axis in matrix.version_axes)
    return [*searched_versions(matrix.study, matrix.histories), *listed, *matrix.study.search][0]


class VersionsRow(CaseRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run, spans_versions=True)
        self.axis = version_axis(self.matrix)
        self.size = next((axis for axis in self.ranges if axis != self.axis), None)
        self.axes = [self.axis, self.size] if self.size else [self.axis]
        self._names = self.ranges[self.axis].values or []
        self._places = {name: place for place, name in enumerate(self._names)}
        self._lineage = lineage_of(store.matrix, self.axis, self._names)
        self._sizes = self.spaces[self.size] if self.size else Space(0, 0)

    def values(self, case: Case) -> Row:
        found = {self.axis: self._names[case[0]]}
        if self.size:
            found[self.size] = self.ranges[self.size].value(self._sizes.value(case[1]))
        return self.row | {axis: found[axis] for axis in self.ranges}

    def case(self, values: Row) -> Case:
        size = self._sizes.floor(self.ranges[self.size].number(values[self.size]) or 0) if self.size else 0
        return self._places[values[self.axis]], size

    def _version_of(self, trial: Measured) -> int:
        return self._places[trial.values[self.axis]]

    def labelled(self, trials: list[Measured]) -> list[Measured]:
        """A release that is too old to be imported here says nothing of the bug."""
        clashes = {each.id for each in trials if each.failure.is_clash and not each.failure.is_named}
        working = (each for each in trials if each.outcome.is_evidence and each.id not in clashes)
        oldest = min(map(self._version_of, working), default=0)
        trials = [
            replace(each, diagnosis=replace(each.diagnosis, outcome=Outcome.SKIPPED))
            if each.id in clashes and self._version_of(each) < oldest
            else each
            for each in trials
        ]
        return (
            with_slow_versions(self.matrix, trials, self._version_of) if self.matrix.study.cliff else trials
        )

    def cliffs(self) -> Iterator[Cliff]:
        """Yield the step in the metric at each turn to or from slow."""
        bug, metric = self.evidence().bug, self.matrix.study.cliff
        if not (bug and metric and bug.failure.outcome is Outcome.SLOW):
            return
        profile = profile_of_versions(self.matrix, self.observed(), self._version_of)
        for turn in bug.comparison.turns:
            good, bad = turn.good[-1], turn.bad
            if good in profile.logs and bad in profile.logs:
                factor = rounded(math.exp(abs(profile.level(bad) - profile.level(good))))
                levels = rounded(profile.typical(good)), rounded(profile.typical(bad))
                yield Cliff(self.row, self.axis, metric, self._names[good], self._names[bad], factor, levels)

    @until_trials_change
    def evidence(self) -> VersionEvidence:
        return VersionEvidence(self._lineage, self._sizes, self.runs(), self.excludes)

    def proceed(self, request: Request) -> None:
        Bisection(self.evidence(), self._sizes, self.policy, request).run()

    def _versions_tried(self) -> set[int]:
        return {version for version, _ in self.runs() if version >= self._lineage.first}

    def _count(self) -> int:
        return len(self._names) - self._lineage.first

    def is_established(self) -> bool:
        evidence = self.evidence()
        if evidence.bug:
            return evidence.bug.is_established(evidence.bug.comparison)
        sizes = {size for _, size in self.runs()}
        in_range = range(self._lineage.first, len(self._names))
        excluded = {at for at in in_range if any(self.excludes((at, size)) for size in sizes)}
        is_scanned = len(self._versions_tried() | excluded) >= min(
            CARE["quick"].versions_scanned, self._count()
        )
        return is_scanned and not evidence.doubtful and bool(self.trials_with_evidence())

    def usual_trials(self) -> int:
        return 12 + len(self._names).bit_length() + self._sizes.last.bit_length()

    def most_trials(self) -> int:
        return self.policy.most_trials(_MOST_TRIALS)

    def changes(self) -> list[VersionChange]:
        bug = self.evidence().bug
        return [self._change(bug, turn) for turn in bug.comparison.turns] if bug else []

    def _larger_failures(self, bug: Bug, versions: list[int]) -> list[Case]:
        """Return these versions' failures beyond the size at which they count as good, smallest first."""
        cases = [(version, size) for version in versions for size in bug.sizes_failing(version)]
        return sorted((case for case in cases if case[1] > bug.comparison.size), key=lambda case: case[1])

    def _change(self, bug: Bug, turn: Turn) -> VersionChange:
        found = bug.comparison
        failure = self.failure_at((turn.bad, found.size), bug.counted)
        change = version_change(self.matrix, self.axis, self._names, turn, self.row, failure)
        cliff = next((each for each in self.cliffs() if each.fails_at == self._names[turn.bad]), None)
        change = replace(change, cliff=cliff)
        if self.size and (larger := self._larger_failures(bug, turn.good)):
            is_slight = self._sizes.value(larger[0][1]) <= 2 * self._sizes.value(found.size)
            change = replace(
                change, good_fails_at={self.size: self.values(larger[0])[self.size]}, is_slight=is_slight
            )
        oldest = min(found.verdicts)
        if turn == found.turns[0] and not turn.fails and oldest > self._lineage.first:
            change = replace(change, bad_from=str(self._names[oldest]))
        return change

    def _note(self, bug: Bug | None) -> str:
        notes = []
        if untried := self._count() - len(self._versions_tried()):
            notes.append(f"{untried} of the {self._count()} versions not tried")
        if not bug:
            return "".join(notes)
        judged = {version for version, _ in bug.by_case}
        if others := [each for each in self.observed() if self.read(each)[0][0] not in judged]:
            versions = plural(len({each.values[self.axis] for each in others}), "version")
            example = describe_row({self.axis: others[0].values[self.axis]})
            notes.append(f"{versions} gave no verdict, such as {example} ({others[0].diagnosis})")
        if bug.is_blurred:
            notes.append("chance decides close to the limit, so a small shift of it would not show")
        elif bug.is_chancy:
            notes.append("runs disagreed, so each case was run until its verdict was sure")
        if larger := self._larger_failures(bug, bug.comparison.good):
            where = describe_row({axis: self.values(larger[-1])[axis] for axis in self.axes})
            notes.append(f"the limit only moved: it fails at {where} too")
        return "; ".join(notes)

    def thresholds(self) -> list[Threshold]:
        """Return a line for each change of version, and one for the size."""
        bug = self.evidence().bug
        first, *others = (
            [*self._version_lines(bug), *self._size_lines(bug)] if bug else [self._passing_line()]
        )
        return [first.noting(self._note(bug)), *others]

    def _line(
        self, case: Case, axis: str, status: Status, ends: tuple[Value | None, Value | None], bug: Bug | None
    ) -> Threshold:
        status = status if self.is_established() else Status.INCOMPLETE
        return self.threshold_at(self.values(case), axis, status, ends, bug.failure.outcome if bug else None)

    def _passing_line(self) -> Threshold:
        passed = [
            case for case, own in self.runs().items() if any(run.outcome is Outcome.PASS for run in own)
        ]
        case = max(passed, default=(0, 0))
        return self._line(
            case, self.axis, Status.ALL_PASS, (self._names[case[0]] if passed else None, None), None
        )

    def _version_lines(self, bug: Bug) -> Iterator[Threshold]:
        found, names = bug.comparison, self._names
        if not found.turns:
            case, oldest = (bug.narrowed_version, found.size), names[min(found.verdicts)]
            yield self._line(case, self.axis, Status.ALL_FAIL, (None, oldest), bug)
        for turn in found.turns:
            good, bad = (turn.before[-1], turn.version) if turn.fails else (turn.version, turn.before[-1])
            yield self._line((bad, found.size), self.axis, Status.FOUND, (names[good], names[bad]), bug)

    def _size_lines(self, bug: Bug) -> Iterator[Threshold]:
        if not self.size:
            return
        version, size = case = bug.narrowed_version, bug.comparison.size
        passing = bug.nearest_pass(version, size)
        passes_at = None if passing is None else self.values((version, passing))[self.size]
        status = Status.FOUND if bug.sizes_passing(version) else Status.ALL_FAIL
        line = self._line(case, self.size, status, (passes_at, self.values(case)[self.size]), bug)
        largest = max(tried for _, tried in self.runs())
        if largest < self._sizes.last and not self.excludes((version, self._sizes.last)):
            line = replace(line, highest_tried=self.values((version, largest))[self.size])
        yield line

    def compare(self, before: Self, level: float) -> list[Change]:
        known = {name for change in before.changes() if not change.is_fix for name in change.before}
        listed = set(map(str, before.ranges[self.axis].values or ()))
        for change in self.changes():
            if change.version not in listed and not change.is_fix and known.isdisjoint(change.before):
                where = describe_row({self.axis: change.version})
                return [Change(Verdict.REGRESSED, f"{where} was added, and gives {change.outcome}")]
        return super().compare(before, level)


class Versions(Choosing[VersionsRow]):
    row_type = VersionsRow
    varies_allocation = True

    @cached_property
    def version_changes(self) -> list[VersionChange]:
        return [change for row in self.rows for change in row.changes()]

    @property
    def cliffs(self) -> list[Cliff]:
        return [change.cliff for change in self.version_changes if change.cliff]


INQUIRY = Versions
