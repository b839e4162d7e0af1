"""Joins a row's stored trials to the survey of a frontier."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from functools import cached_property, partial
from itertools import product
from typing import Any

from breakline.kinds.case_rows import CaseRow
from breakline.kinds.choosing import Choosing, until_trials_change
from breakline.kinds.frontier.evidence import COARSE, WIDEST_BLUR, Axis, FrontierEvidence
from breakline.kinds.frontier.probes import Probes
from breakline.kinds.frontier.survey import FrontierSurvey, usual_trials
from breakline.kinds.frontier.verdicts import Verdicts
from breakline.kinds.quantities import law_quantities
from breakline.laws.finding import law_of_cut
from breakline.laws.fitting import Quantity, Values
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.findings import Frontier
from breakline.model.laws import LawResult
from breakline.model.outcomes import AT_A_LIMIT, Outcome, agreed, commonest_failure
from breakline.search.cases import Case, Request
from breakline.store.store import Store

_FEWEST_POINTS = 12  # for each axis, behind any answer
_SMALL_BOX = 4096  # cases, all of which are held against the study's exclusions
_NEAREST = 3
_MOST_STRAYS = 0.15  # of the passing points
_BLUR_MARGIN = 4  # Chance is taken to decide so many times as far out as it was seen to.
_ROOM, _ROOM_IN_A_RACE = 4, 30  # times the usual trials


def _number(value: Value) -> float:
    return value if isinstance(value, int) else float(value)


class FrontierRow(CaseRow):
    def __init__(self, store: Store, row: Row, run: str = "") -> None:
        super().__init__(store, row, run)
        self.axes = list(self.ranges)
        self._axes = [Axis(name, self.spaces[name], self._numbering(name)) for name in self.axes]
        self._declared = []
        if all(axis.number for axis in self._axes):
            for name, text in self.matrix.study.quantities.items():
                if self.matrix.axes_behind(text) & set(self.axes):
                    self._declared.append(Quantity(name, partial(self._quantity, name)))
        self._memo: dict[Any, Any] = {}

    def _numbering(self, name: str) -> Callable[[int], float] | None:
        """Return what gives the number at a position. A list of numbers has that only if it rises."""
        space, search = self.spaces[name], self.ranges[name]
        if name not in self.matrix.numeric or (
            search.values and search.values != sorted(search.values, key=float)
        ):
            return None
        return lambda position: _number(search.value(space.value(position)))

    def _quantity(self, name: str, values: Values) -> float:
        point = self.row | dict(zip(self.axes, values, strict=True))
        return law_quantities(self.matrix, point).get(name, math.nan)

    def values(self, case: Case) -> Row:
        return self.row | self._own_values(case)

    def _own_values(self, case: Case) -> Row:
        pairs = zip(self.axes, case, strict=True)
        return {name: self.ranges[name].value(self.spaces[name].value(at)) for name, at in pairs}

    def case(self, values: Row) -> Case:
        """Return the case of these values, or the nearest one if they lie beyond the ranges."""
        case = []
        for name, space in self.spaces.items():
            position = space.floor(self.ranges[name].number(values[name]) or 0)
            case.append(min(max(position, 0), space.last))
        return tuple(case)

    @until_trials_change
    def verdicts(self) -> Verdicts:
        return Verdicts(self._axes, self.runs(), self.excludes)

    @until_trials_change
    def evidence(self) -> FrontierEvidence:
        return FrontierEvidence(self._axes, self.verdicts().sure(), self._declared)

    def proceed(self, request: Request) -> None:
        probes = Probes(self._axes, self._declared, self.verdicts(), self.excludes, request, self._memo)
        FrontierSurvey(probes, self.policy).run()

    def is_established(self) -> bool:
        """A frontier needs a pass beside it that was repeated, and the lack of one needs enough points."""
        evidence, tallies = self.evidence(), self.verdicts().tallies
        if evidence.signs and evidence.crossings:
            return any(tallies[each.passes].passes > 1 for each in evidence.crossings)
        if evidence.signs and self._has_top_untried():
            return False  # It is still on its way up.
        return bool(evidence.verdicts) and len(self.runs()) >= self._fewest_points()

    def _has_top_untried(self) -> bool:
        top = tuple(space.last for space in self.spaces.values())
        return top not in self.runs() and not self.excludes(top)

    def _fewest_points(self) -> int:
        size = math.prod(space.last + 1 for space in self.spaces.values())
        if size <= _SMALL_BOX:
            cases = product(*(range(space.last + 1) for space in self.spaces.values()))
            size -= sum(map(self.excludes, cases))
        return min(_FEWEST_POINTS * len(self.axes), size // 2)

    def usual_trials(self) -> int:
        return usual_trials(len(self.axes), self.policy)

    def most_trials(self) -> int:
        return self.policy.most_trials(
            self.usual_trials() * (_ROOM_IN_A_RACE if self.verdicts().race else _ROOM)
        )

    def _has_too_many_strays(self) -> bool:
        verdicts = self.verdicts()
        repeated = sum(tally.runs > 1 for tally in verdicts.tallies.values())
        return len(verdicts.mixed) > max(min(_MOST_STRAYS * len(self.evidence().passes), repeated / 2), 2)

    def _status(self) -> Status:
        evidence, is_race = self.evidence(), bool(self.verdicts().race)
        if not is_race and self._has_too_many_strays() and not evidence.law:
            return Status.BAND
        if not self.is_established():
            return Status.INCOMPLETE
        if is_race:
            return Status.BAND
        if not evidence.passes or not evidence.failures:
            return Status.ALL_FAIL if evidence.failures else Status.ALL_PASS
        return Status.FOUND if evidence.signs and evidence.crossings else Status.IRREGULAR

    @cached_property
    def frontier(self) -> Frontier:
        evidence, verdicts = self.evidence(), self.verdicts()
        law, crossings = evidence.law, sorted(evidence.crossings, key=lambda each: each.fails)
        return Frontier(
            row=self.row,
            axes=list(self.axes),
            status=self._status(),
            cuts=[cut for _, cut in law.parts] if law else [],
            needs_all=bool(law and law.needs_all),
            curve=[(self._own_values(each.passes), self._own_values(each.fails)) for each in crossings],
            outcomes=[kind for kind, _ in Counter(map(self._outcome, evidence.failures)).most_common()],
            strays=[
                self._own_values(case) for case in verdicts.mixed if evidence.verdicts.get(case) is False
            ],
            is_cut_short=bool(crossings) and self._has_top_untried(),
        )

    @cached_property
    def blur(self) -> float:
        """Return the octaves beside the frontier within which chance decides, or 0 if it is not so."""
        evidence, verdicts = self.evidence(), self.verdicts()
        # A few runs that disagree are accidents, unless they met a limit on something that varies.
        met_a_limit = set(self.frontier.outcomes) <= AT_A_LIMIT
        if verdicts.race or not evidence.curve or not (met_a_limit or self.frontier.status is Status.BAND):
            return 0
        points = map(evidence.point, (*verdicts.mixed, *verdicts.unlucky))
        distances = [abs(evidence.curve.excess(point)) for point in points]
        near = [each for each in distances if each <= WIDEST_BLUR]
        return _BLUR_MARGIN * max(*near, COARSE) if len(near) > 2 * (len(distances) - len(near)) else 0

    @property
    def has_a_curve(self) -> bool:
        """Tell whether one frontier divides passes from failures, also if those strike by chance."""
        evidence, status = self.evidence(), self.frontier.status
        is_by_chance = status is Status.BAND and (self.verdicts().race or self.blur)
        return status is Status.FOUND or bool(is_by_chance and evidence.signs and evidence.crossings)

    def listed_words(self, axis: str) -> list[Value]:
        """Return the values of an axis that the law knows only by their order. Other axes give none."""
        is_ordinal = axis in self.axes and not self._axes[self.axes.index(axis)].number
        return list(self.ranges[axis].values or ()) if is_ordinal else []

    def _outcome(self, case: Case) -> Outcome:
        return commonest_failure(Counter(run.outcome for run in self.runs()[case])) or Outcome.PASS

    def thresholds(self) -> list[Threshold]:
        """Return a line for each place where the frontier was crossed."""
        evidence, status = self.evidence(), self.frontier.status
        note = "no case far beyond the frontier was tried, to save time" if self.frontier.is_cut_short else ""
        lines = []
        for each in sorted(evidence.crossings, key=lambda each: (each.axis, each.fails)):
            name, failing = self.axes[each.axis], self.values(each.fails)
            ends = self.values(each.passes)[name], failing[name]
            lines.append(self.threshold_at(failing, name, status, ends, self._outcome(each.fails), note))
        return lines or [self._line_without_a_crossing(status)]

    def _line_without_a_crossing(self, status: Status) -> Threshold:
        evidence, name = self.evidence(), self.axes[0]
        note = f"{len(evidence.failures)} of the {len(evidence.verdicts)} points tried fail"
        if evidence.failures:
            values, outcome = self.values(min(evidence.failures)), self._outcome(min(evidence.failures))
            return self.threshold_at(values, name, status, (None, values[name]), outcome, note)
        values = self.values(max(evidence.passes, default=(0,) * len(self.axes)))
        return self.threshold_at(
            values, name, status, (values[name] if evidence.passes else None, None), note=note
        )

    def implied_outcome(self, values: Row) -> Outcome | None:
        is_inside = all(search.covers(values[axis]) for axis, search in self.ranges.items())
        return self.outcome_at(values, by_curve=False) if is_inside else None

    def outcome_at(self, values: Row, *, by_curve: bool = True) -> Outcome | None:
        """Beyond the ranges only a law speaks, or a trial that fails at less or passes at more."""
        if any(
            not axis.number and not self.ranges[axis.name].covers(values[axis.name]) for axis in self._axes
        ):
            return None
        case = self.case(values)
        pairs = zip(self._axes, case, strict=True)
        numbers = tuple(_number(values[axis.name]) if axis.number else at for axis, at in pairs)
        fails = self._fails_at(case, numbers, by_curve=by_curve)
        if fails is False:
            return Outcome.PASS
        is_steady = self.frontier.status is not Status.BAND or self.blur
        return self._outcome_near(case, numbers) if fails and is_steady else None

    def _fails_at(self, case: Case, numbers: Values, *, by_curve: bool) -> bool | None:
        evidence, status = self.evidence(), self.frontier.status
        lows = evidence.values((0,) * len(case))
        highs = evidence.values(tuple(space.last for space in self.spaces.values()))
        is_inside = all(low <= number <= high for number, low, high in zip(numbers, lows, highs, strict=True))
        if status in (Status.ALL_PASS, Status.ALL_FAIL):
            return status is Status.ALL_FAIL if is_inside else None
        if not self.has_a_curve or (self.frontier.is_cut_short and evidence.is_far_beyond(case)):
            return None
        if evidence.curve and abs(evidence.curve.excess(evidence.point(case))) < self.blur:
            return None
        if (fails := evidence.foretold(numbers)) is not None:
            return fails
        # Between two values of a list, the nearest case says nothing.
        is_placed = evidence.values(case) == numbers or not any(
            space.ordinal for space in self.spaces.values()
        )
        return evidence.fails(case) if by_curve and is_inside and is_placed else None

    def _outcome_near(self, case: Case, numbers: Values) -> Outcome | None:
        """Return the outcome of the nearest failures and of their neighbours by the law, if they agree."""
        evidence, point = self.evidence(), self.evidence().point(case)
        near = sorted(evidence.failures, key=lambda each: math.dist(evidence.point(each), point))[:_NEAREST]
        if evidence.law and len(evidence.law.parts) == 1:
            quantity = evidence.law.parts[0][0].of
            placed = sorted((quantity(evidence.values(each)), each) for each in evidence.failures)
            at = bisect_left(placed, quantity(numbers), key=lambda each: each[0])
            near += [each for _, each in placed[max(at - 1, 0) : at + 1]]
        return agreed(map(self._outcome, near))


class Frontiers(Choosing[FrontierRow]):
    row_type = FrontierRow
    varies_allocation = True

    @cached_property
    def measured_rows(self) -> list[FrontierRow]:
        return [row for row in self.rows if row.trials_with_evidence()]

    @cached_property
    def law_result(self) -> LawResult:
        """Return the laws of the frontiers that are a single quantity."""
        laws = []
        for row in self.measured_rows:
            cuts = row.frontier.cuts
            if len(cuts) == 1 and not row.listed_words(cuts[0].quantity):
                laws.append(
                    law_of_cut(cuts[0], {axis: (row.row[axis],) for axis in self.matrix.row_naming_axes()})
                )
        return (
            LawResult(laws[0])
            if len(laws) == len(self.measured_rows) == 1
            else LawResult(by_group=tuple(laws))
        )

    def _rows_at(self, values: Row) -> list[FrontierRow]:
        return [each for each in self.rows if each.row.items() <= (each.row | values).items()]

    def predict(self, point: Row) -> Outcome | None:
        return agreed(row.outcome_at(point) for row in self._rows_at(point))

    def is_estimate(self, values: Row) -> bool:
        return any(row.outcome_at(row.row | values, by_curve=False) is None for row in self._rows_at(values))


INQUIRY = Frontiers
