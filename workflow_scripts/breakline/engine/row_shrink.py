"""Joins a row's stored trials to the shrinker."""

from collections import Counter

from breakline.engine.row_cases import RowCases
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Neighbour, SideFailure, Smallest
from breakline.search.cases import Case, next_cases
from breakline.shrink.evidence import Evidence, Setting
from breakline.shrink.passes import ATTEMPTS, Shrinker
from breakline.store.store import Store

_ALLOCATION = ("nodes", "gpus_per_node", "ranks", "ranks_per_node", "threads")  # the dearest first
_MOST_TRIALS = 1000
_SIZE = 64  # values; a shorter range is a switch


class RowShrink(RowCases):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        matrix = store.matrix

        def cost(name: str) -> tuple[int, bool]:
            shapes = (
                shape
                for shape in _ALLOCATION
                if name in matrix.axes_behind(shape) and (shape == name or shape in matrix.study.quantities)
            )
            return min(map(_ALLOCATION.index, shapes), default=len(_ALLOCATION)), self.spaces[
                name
            ].last < _SIZE

        self.axes = sorted(self.ranges, key=cost)
        self._settings = [
            Setting(self.spaces[name], self.ranges[name].simplest == "max", cost(name)[0] < len(_ALLOCATION))
            for name in self.axes
        ]

    def values(self, case: Case) -> Row:
        numbers = {
            name: each.number(at) for name, each, at in zip(self.axes, self._settings, case, strict=True)
        }
        return self.row | {name: search.value(numbers[name]) for name, search in self.ranges.items()}

    def case(self, values: Row) -> Case:
        pairs = zip(self.axes, self._settings, strict=True)
        return tuple(each.position(self.ranges[name].number(values[name]) or 0) for name, each in pairs)

    def evidence(self) -> Evidence:
        return Evidence(self._settings, self.runs(), self.excludes)

    def _wanted(self, count: int, running: list[Row]) -> list[Row]:
        evidence, study = self.evidence(), self._matrix.study
        cases = next_cases(
            lambda unknown: Shrinker(evidence, study.effort, study.repeats, unknown).run(),
            count,
            list(map(self.case, running)),
        )
        return list(map(self.values, cases))

    def _is_cleared(self, evidence: Evidence) -> bool:
        """Whether the reported case has passed often enough to say that it does not fail."""
        return not evidence.manners and evidence.passes[evidence.reported] >= ATTEMPTS["quick"]

    def is_established(self) -> bool:
        return (evidence := self.evidence()).is_established or self._is_cleared(evidence)

    def _trial_counts(self) -> tuple[int, int]:
        return 30 + 4 * len(self.axes), _MOST_TRIALS + 8 * self._matrix.study.repeats

    def smallest(self) -> Smallest | None:
        """The best case so far; None if the failure has not been seen."""
        evidence = self.evidence()
        if not (case := evidence.smallest):
            return None
        alike = (
            each
            for each in self.observed()
            if self._read[each.id][0] == case and self._read[each.id][1].manner in evidence.manners
        )
        trial, order = next(alike), [self.axes.index(name) for name in self.ranges]
        return Smallest(
            row=self.row,
            values={name: trial.values[name] for name in self.ranges},
            matters=[self.axes[axis] for axis in order if case[axis] and evidence.is_minimal_in(axis)],
            irrelevant=[self.axes[axis] for axis in order if not case[axis]],
            passes_restored=evidence.is_clear(evidence.restored),
            neighbours=[found for axis in order if (found := self._neighbour(evidence, axis))],
            reported={name: self.values(evidence.reported)[name] for name in self.ranges},
            outcome=trial.outcome,
            cause=trial.diagnosis.cause,
            trial_id=trial.id,
            failures=evidence.alike[case],
            runs=len(evidence.runs[case]),
            is_minimal=evidence.is_established,
            broke_in_time=evidence.is_broken,
            others=self._side_failures(evidence),
            strays=sum(count for each, count in evidence.alike.items() if evidence.is_clear(each)),
        )

    def _neighbour(self, evidence: Evidence, axis: int) -> Neighbour | None:
        """The nearest simpler value that passes, or else the nearest that was tried."""
        simpler, name = evidence.simpler(axis), self.axes[axis]
        case = next((each for each in simpler if evidence.is_clear(each)), next(iter(simpler), None))
        if not case:
            return None
        outcome = min((run.outcome for run in evidence.runs[case]), key=lambda each: each.is_failure)
        return Neighbour(
            name,
            self.values(case)[name],
            outcome,
            sum(run.outcome == outcome for run in evidence.runs[case]),
            is_nearest=case == simpler[0],
        )

    def _side_failures(self, evidence: Evidence) -> list[SideFailure]:
        others = [
            each
            for each in self.observed()
            if each.outcome.is_failure and self._read[each.id][1].manner not in evidence.manners
        ]
        counts = Counter(self._read[each.id][1].manner for each in others)
        simplest = {
            self._read[each.id][1].manner: each
            for each in sorted(others, key=lambda each: self._read[each.id][0], reverse=True)
        }
        return [
            SideFailure(
                {name: each.values[name] for name in self.ranges},
                each.outcome,
                each.diagnosis.cause,
                each.id,
                counts[manner],
            )
            for manner, each in simplest.items()
        ]

    def thresholds(self) -> list[Threshold]:
        """A line for each setting, through the smallest case."""
        evidence, smallest = self.evidence(), self.smallest()
        if not smallest or not (case := evidence.smallest):
            name, runs = self.axes[0], evidence.passes[evidence.reported]
            status = Status.ALL_PASS if self._is_cleared(evidence) else Status.INCOMPLETE
            ends = self.values(evidence.reported)[name] if runs else None, None
            note = f"the reported case passed {runs} of {runs} runs" if runs else "no trial gave evidence"
            return [self._line(evidence.reported, name, status, ends, None, note)]
        lines, neighbours = [], {each.axis: each for each in smallest.neighbours}
        for name, value in smallest.values.items():
            near = neighbours.get(name)
            passes_at = (
                near.value if near and not near.outcome.is_failure and near.outcome.is_evidence else None
            )
            status, note = Status.INCOMPLETE, "the shrink stopped before this setting was settled"
            if name in smallest.irrelevant:
                status, note = Status.ALL_FAIL, "it fails at the simplest value too"
            elif name in smallest.matters:
                status = (
                    Status.BAND if evidence.is_chancy and smallest.failures < smallest.runs else Status.FOUND
                )
                note = (
                    ""
                    if passes_at is not None and near and near.is_nearest
                    else "the next simpler values cannot be tested, or fail in another way"
                )
            lines.append(self._line(case, name, status, (passes_at, value), smallest.outcome, note))
        return lines
