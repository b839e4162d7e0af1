"""Joins a row's stored trials to the survey of a frontier."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

from breakline.engine.quantities import law_quantities
from breakline.engine.row_cases import RowCases
from breakline.frontier.evidence import Axis, Evidence, verdicts_of
from breakline.laws.fitting import Quantity, Values
from breakline.frontier.probes import Probes
from breakline.frontier.survey import Survey, most_trials
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Frontier
from breakline.model.outcomes import Outcome, commonest_failure
from breakline.search.cases import Case, Runs, next_cases
from breakline.store.store import Store

_FEWEST_POINTS = 12  # for each axis, behind any answer
_NEAREST = 3
_MOST_STRAYS = 0.15  # of the runs at passing points


class RowFrontier(RowCases):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.axes = list(self.ranges)
        self._axes = [Axis(name, self.spaces[name], self._numbering(name)) for name in self.axes]
        moving = (
            name
            for name, text in self._matrix.study.quantities.items()
            if self._matrix.axes_behind(text) & set(self.axes)
        )
        is_numeric = all(axis.number for axis in self._axes)
        self._declared = [Quantity(name, partial(self._quantity, name)) for name in moving if is_numeric]
        self._memo: dict[Any, Any] = {}
        self._evidence: tuple[Runs, Evidence] | None = None

    def _numbering(self, name: str) -> Callable[[int], float] | None:
        """A list of numbers counts as such only if it rises."""
        space, search = self.spaces[name], self.ranges[name]
        if space.is_whole:
            return space.value
        is_rising = name in self._matrix.numeric and (
            not search.values or search.values == sorted(search.values, key=float)
        )

        def number(position: int) -> float:
            return value if isinstance(value := search.value(space.value(position)), int) else float(value)

        return number if is_rising else None

    def _quantity(self, name: str, values: Values) -> float:
        return law_quantities(self._matrix, self.row | dict(zip(self.axes, values, strict=True))).get(
            name, math.nan
        )

    def values(self, case: Case) -> Row:
        pairs = zip(self.axes, case, strict=True)
        return self.row | {name: self.ranges[name].value(self.spaces[name].value(at)) for name, at in pairs}

    def case(self, values: Row) -> Case:
        """The nearest one, for values beyond the ranges."""
        places = (
            (space, space.floor(self.ranges[name].number(values[name]) or 0))
            for name, space in self.spaces.items()
        )
        return tuple(min(max(at, 0), space.last) for space, at in places)

    def evidence(self) -> Evidence:
        runs = self.runs()
        if not self._evidence or self._evidence[0] is not runs:
            self._evidence = runs, Evidence(self._axes, verdicts_of(runs), self._declared)
        return self._evidence[1]

    def _wanted(self, count: int, running: list[Row]) -> list[Row]:
        probes = Probes(self._axes, self._declared, self.runs(), self.excludes, self._memo)
        cases = next_cases(
            Survey(probes, self._matrix.study.effort).run, count, list(map(self.case, running))
        )
        return list(map(self.values, cases))

    def is_established(self) -> bool:
        return self._has_last_runs() or (bool(self.evidence().verdicts) and not self._wanted(1, []))

    def _has_last_runs(self) -> bool:
        """A survey's last runs repeat a pass beside the frontier."""
        evidence, runs = self.evidence(), self.runs()
        size = math.prod(space.last + 1 for space in self.spaces.values())
        if not evidence.passes or not evidence.failures or not evidence.signs:
            return len(runs) >= min(_FEWEST_POINTS * len(self.axes), size // 2) and bool(evidence.verdicts)
        return any(
            sum(run.outcome is Outcome.PASS for run in runs[each.passes]) > 1 for each in evidence.crossings
        )

    def _trial_counts(self) -> tuple[int, int]:
        usual = most_trials(len(self.axes), self._matrix.study.effort)
        return usual, 3 * usual

    def outcome_at(self, values: Row, *, by_curve: bool = True) -> Outcome | None:
        """Beyond the ranges only a law speaks, or a trial that fails at less or passes at more."""
        evidence, status = self.evidence(), self._settled.status
        if status not in (Status.FOUND, Status.ALL_PASS, Status.ALL_FAIL):
            return None
        if any(
            not axis.number and not self.ranges[axis.name].covers(values[axis.name]) for axis in self._axes
        ):
            return None
        case = self.case(values)
        numbers = tuple(
            at if not axis.number else value if isinstance(value := values[axis.name], int) else float(value)
            for axis, at in zip(self._axes, case, strict=True)
        )
        ends = (
            evidence.values(tuple(space.last * side for space in self.spaces.values())) for side in (0, 1)
        )
        is_inside = all(low <= number <= high for number, low, high in zip(numbers, *ends, strict=True))
        if status is not Status.FOUND:
            fails = status is Status.ALL_FAIL if is_inside else None
        elif (fails := evidence.foretold(numbers)) is None and by_curve and is_inside:
            fails = evidence.fails(case) if evidence.values(case) == numbers or not self._has_lists else None
        return None if fails is None else self._outcome_near(case, numbers) if fails else Outcome.PASS

    def is_estimate(self, values: Row) -> bool:
        """Whether neither a law nor a trial vouches for its outcome."""
        return self.outcome_at(values, by_curve=False) is None

    @cached_property
    def _settled(self) -> Frontier:
        return self.frontier()

    @property
    def _has_lists(self) -> bool:
        return any(space.ordinal for space in self.spaces.values())

    def _outcome_near(self, case: Case, numbers: Values) -> Outcome | None:
        """That of the nearest failures, and of those on either side of it by the law, if they agree."""
        evidence = self.evidence()
        near = sorted(
            evidence.failures, key=lambda each: math.dist(evidence.point(each), evidence.point(case))
        )[:_NEAREST]
        if evidence.law and len(evidence.law.parts) == 1:
            of = evidence.law.parts[0][0].of
            placed, target = (
                sorted((of(evidence.values(each)), each) for each in evidence.failures),
                of(numbers),
            )
            at = bisect_left(placed, target, key=lambda each: each[0])
            near += [each for _, each in placed[max(at - 1, 0) : at + 1]]
        outcomes = set(map(self._outcome, near))
        return outcomes.pop() if len(outcomes) == 1 else None

    def _outcome(self, case: Case) -> Outcome:
        return commonest_failure(Counter(run.outcome for run in self.runs()[case])) or Outcome.PASS

    def frontier(self) -> Frontier:
        evidence, runs = self.evidence(), self.runs()
        strays = [case for case in evidence.passes if any(run.outcome.is_failure for run in runs[case])]
        repeated = sum(len(own) > 1 for own in runs.values())
        is_chancy = len(strays) > max(_MOST_STRAYS * len(evidence.passes), 2) or len(strays) > max(
            repeated / 2, 2
        )
        status = Status.FOUND if evidence.signs and evidence.crossings else Status.IRREGULAR
        if not evidence.passes or not evidence.failures:
            status = Status.ALL_FAIL if evidence.failures else Status.ALL_PASS
        status = Status.BAND if is_chancy else status if self.is_established() else Status.INCOMPLETE
        law = evidence.law if status in (Status.FOUND, Status.INCOMPLETE) else None
        crossings = sorted(evidence.crossings, key=lambda each: each.fails)
        return Frontier(
            row=self.row,
            axes=list(self.axes),
            status=status,
            cuts=[cut for _, cut in law.parts] if law else [],
            needs_all=bool(law and law.needs_all),
            curve=[(self._own(each.passes), self._own(each.fails)) for each in crossings],
            outcomes=[kind for kind, _ in Counter(map(self._outcome, evidence.failures)).most_common()],
            strays=list(map(self._own, strays)),
        )

    def _own(self, case: Case) -> Row:
        values = self.values(case)
        return {name: values[name] for name in self.axes}

    def thresholds(self) -> list[Threshold]:
        """A line for each place where the frontier was crossed."""
        evidence, status = self.evidence(), self.frontier().status
        lines = []
        for each in sorted(evidence.crossings, key=lambda each: (each.axis, each.fails)):
            name = self.axes[each.axis]
            ends = self.values(each.passes)[name], self.values(each.fails)[name]
            lines.append(self._line(each.fails, name, status, ends, self._outcome(each.fails)))
        if lines:
            return lines
        name, case = (
            self.axes[0],
            min(evidence.failures, default=None) or max(evidence.passes, default=(0,) * len(self.axes)),
        )
        value = self.values(case)[name] if evidence.verdicts else None
        found = (None, value) if evidence.failures else (value, None)
        note = f"{len(evidence.failures)} of the {len(evidence.verdicts)} points tried fail"
        return [
            self._line(case, name, status, found, self._outcome(case) if evidence.failures else None, note)
        ]
