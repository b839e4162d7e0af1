"""Maps a frontier: where it meets the edges of the box, then always where it is least known.

Each line is aimed at the place that the law or the curve so far predicts, and so is a challenge to it.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count, product
from typing import Any, TypeVar

from breakline.frontier.evidence import COARSE, SPARE_CROSSINGS, Axis, Evidence, verdicts_of
from breakline.frontier.laws import Formula, Quantity
from breakline.search.cases import Case, Runs, Unknown, moved
from breakline.search.landmarks import plain_near
from breakline.search.ranges import first_where
from breakline.search.space import Effort

_TRIALS = {"quick": 0.5, "normal": 1, "thorough": 2.5}  # times 150 for each axis beyond the first
_RESERVE = 22  # trials, for the last line and the checks after it
_CHECKS = 6  # for each axis, far from the frontier
_CANDIDATES = 100
_MISSES = (
    COARSE,
    0.05,
    0.3,
    3,
    math.inf,
)  # how far to look, relative to the value, from a guess that was wrong
_ROUGH = 0.06  # the width of crossings on a surface without a law, which needs many more than a curve
_SHORT = 32  # values
_RUNS_IN_DOUBT = 4
_MOST_SHARPENINGS = 6
_LAWLESS_LINES = 3  # after which no law is sought
_IRRATIONALS = (
    0.8191725134,
    0.6710436067,
    0.5497004779,
)  # they spread points evenly in up to three dimensions
_T = TypeVar("_T")


@dataclass(frozen=True)
class Line:
    axis: int
    case: Case  # its position along the axis is the guess
    guess: tuple[int, int] | None = None  # positions that should enclose the crossing
    rises: bool = True


def most_trials(axes: int, effort: Effort) -> int:
    return int(150 * (axes - 1) * _TRIALS[effort])


class Survey:
    """`memo` outlives a replay, and keeps what was worked out after each sequence of answers."""

    def __init__(
        self,
        axes: Sequence[Axis],
        declared: Sequence[Quantity],
        runs: Runs,
        excludes: Callable[[Case], bool],
        effort: Effort,
    ) -> None:
        self._axes, self._declared, self._runs, self._excludes, self._effort = (
            axes,
            declared,
            runs,
            excludes,
            effort,
        )
        self._known = verdicts_of(runs)

    def run(self, memo: dict[Any, Any], unknown: Unknown) -> None:
        self._memo, self._unknown = memo, unknown
        self._path: dict[Case, bool] = {}
        self._answers, self._spent, self._has_skips = 0, 0, False
        self._surprises: list[tuple[list[float], float]] = []
        if self._cross_edges():
            self._cross_interior()
            self._sharpen()
        self._check()

    def _fails(self, case: Case, likely: bool | None = None) -> bool | None:
        """None if it cannot be tested."""
        if case in self._path:
            return self._path[case]
        is_blocked = case not in self._known and (case in self._runs or self._excludes(case))
        fails = (
            None
            if is_blocked
            else self._known[case]
            if case in self._known
            else self._unknown(case, 1, likely)
        )
        self._answers = hash((self._answers, case, fails))
        self._spent += case in self._runs or not is_blocked
        self._has_skips |= is_blocked
        if fails is not None:
            self._path[case] = fails
        return fails

    def _repeat(self, case: Case, runs: int = 2) -> None:
        """A failure that passes then takes the replay along another path."""
        self._spent += 1
        if 0 < len(self._runs.get(case, ())) < runs:
            self._unknown(case, 1, self._path.get(case, self._known.get(case)))

    def _once(self, name: str, work: Callable[[], _T]) -> _T:
        if (key := (name, self._answers)) not in self._memo:
            self._memo[key] = work()
        found: _T = self._memo[key]
        return found

    def _evidence(self) -> Evidence:
        return self._once("evidence", lambda: Evidence(self._axes, dict(self._path), self._declared))

    def _case_at(self, point: Sequence[float]) -> Case:
        case = []
        for axis, octave in zip(self._axes, point, strict=True):
            position = first_where(lambda at: axis.octave(at) >= octave, 0, axis.space.last)  # noqa: B023
            case.append(
                self._plain(axis, position, position // 8)
                if self._has_skips or axis.space.scale
                else position
            )
        return tuple(case)

    @staticmethod
    def _plain(axis: Axis, position: int, reach: int) -> int:
        """A round value within reach, which a choosy program is likelier to accept."""
        return plain_near(axis.space, position, reach) if 0 < position < axis.space.last else position

    def _spread(self, start: int, stop: int) -> Iterator[list[float]]:
        spans = [axis.octave(axis.space.last) for axis in self._axes]
        return (
            [span * ((0.5 + index * step) % 1) for span, step in zip(spans, _IRRATIONALS, strict=False)]
            for index in range(start, stop)
        )

    def _scattered(self, number: int) -> list[Case]:
        return self._once(f"scattered {number}", lambda: list(map(self._case_at, self._spread(0, number))))

    def _cross_edges(self) -> bool:
        """False if all trials agree. The largest corner goes first: its allocation serves the rest."""
        corners = list(product(*((axis.space.last, 0) for axis in self._axes)))
        for corner in corners:
            self._fails(corner, likely=corner == corners[0])
        edges = [Line(axis, corner) for corner in corners for axis in range(len(corner)) if not corner[axis]]
        edges = [line for line in edges if {self._path.get(end) for end in self._ends(line)} == {True, False}]
        for line in edges:
            self._locate(line, 0, self._axes[line.axis].space.last, COARSE)
        for case in [] if edges else self._scattered(4 * _CHECKS * len(self._axes)):
            if len(set(self._path.values())) < 2:
                self._fails(case, likely=any(self._path.values()))
        if not edges and len(set(self._path.values())) == 2:
            self._walk()
        return len(set(self._path.values())) == 2

    def _ends(self, line: Line) -> list[Case]:
        return [moved(line.case, line.axis, end) for end in (0, self._axes[line.axis].space.last)]

    def _walk(self) -> None:
        """From a pass to the nearest failure, one axis at a time, until the verdict changes."""
        evidence = self._evidence()
        case, goal = min(
            product(evidence.passes, evidence.failures),
            key=lambda pair: math.dist(*map(evidence.point, pair)),
        )
        for axis in range(len(case)):
            if self._fails(step := moved(case, axis, goal[axis])) and case in self._path:
                low, high = sorted((case[axis], goal[axis]))
                self._locate(Line(axis, case), low, high, COARSE)
                return
            case = step

    def _cross_interior(self) -> None:
        survived = lawless = 0
        most = most_trials(len(self._axes), self._effort) - _RESERVE - _CHECKS * (len(self._axes) - 1)
        for number in count():
            evidence = self._evidence()
            law = evidence.candidate if lawless < _LAWLESS_LINES else None
            precision = _ROUGH if lawless >= _LAWLESS_LINES and len(self._axes) > 2 else COARSE
            is_proven = (
                law and evidence.law and survived >= SPARE_CROSSINGS * len(self._axes) * _TRIALS[self._effort]
            )
            if is_proven or self._spent >= most or number > most or not evidence.curve:
                return
            if not (
                line := self._once(
                    f"line {number}", partial(self._next_line, evidence, law, number, precision)
                )
            ):
                return
            bracket = self._aim(line, evidence, precision)
            if lawless >= _LAWLESS_LINES:
                continue
            # Only exact crossings tell 3*a + 40*b from its near neighbours.
            if bracket and (refitted := self._evidence().law):
                guess = self._once("sharper", partial(self._guess, line, refitted))
                self._locate(Line(line.axis, line.case, guess), *bracket, 0)
            now = self._evidence().candidate
            same = (
                law and now and [each.name for each, _ in law.parts] == [each.name for each, _ in now.parts]
            )
            survived, lawless = survived + 1 if same else 0, 0 if now else lawless + 1

    def _next_line(
        self, evidence: Evidence, law: Formula | None, number: int, precision: float
    ) -> Line | None:
        """Far from the lines so far, and more so where those were surprises."""
        assert evidence.curve and evidence.signs
        curve, spans = evidence.curve, [axis.octave(axis.space.last) for axis in self._axes]
        known = [evidence.point(each.passes, each.fails) for each in evidence.crossings] + [
            at for at, _ in self._surprises
        ]

        def need(point: list[float]) -> float:
            near = sorted(self._surprises, key=lambda each: math.dist(each[0], point))[: len(point)]
            doubt = (
                1
                if law or not near
                else 0.05 + sum(miss / (1 + math.dist(at, point)) for at, miss in near) ** 0.5
            )
            return min(math.dist(at, point) for at in known) * doubt

        on_curve = map(curve.nearest, self._spread(number * _CANDIDATES, (number + 1) * _CANDIDATES))
        inside = [
            at for at in on_curve if all(-1 < value < span + 1 for value, span in zip(at, spans, strict=True))
        ]
        clipped = ([min(max(value, 0), span) for value, span in zip(at, spans, strict=True)] for at in inside)
        crossed = {(each.axis, moved(each.fails, each.axis, 0)) for each in evidence.crossings}
        for point in sorted(clipped, key=need, reverse=True):
            case, slopes = self._case_at(point), curve.slopes(point)
            axis = max(range(len(case)), key=lambda at: slopes[at] * min(case[at] + 1, 1 / COARSE) ** 0.5)
            if (axis, moved(case, axis, 0)) not in crossed:
                line, space = Line(axis, case, None, evidence.signs[axis] > 0), self._axes[axis].space
                reach = int(min(2 * precision, _ROUGH) * abs(space.value(case[axis])) / space.step) + 1
                guess = (law and self._guess(line, law)) or (case[axis] - reach, case[axis] + reach)
                return Line(axis, case, guess, line.rises)
        return None

    def _guess(self, line: Line, law: Formula) -> tuple[int, int]:
        evidence, last = self._evidence(), self._axes[line.axis].space.last

        def verdict(position: int) -> bool | None:
            return law.fails(evidence.values(moved(line.case, line.axis, position)))

        before = first_where(lambda at: verdict(at) is not (not line.rises), 0, last + 1) - 1
        return before, first_where(lambda at: verdict(at) is line.rises, 0, last + 1)

    def _aim(self, line: Line, evidence: Evidence, precision: float) -> tuple[int, int] | None:
        """Encloses the crossing, starting from the guess. None if the line has none."""
        curve = evidence.curve
        assert line.guess and curve
        space, ends = self._axes[line.axis].space, dict[bool, int]()
        for side, start in zip((False, True), line.guess, strict=True):
            size, sign = max(abs(space.value(start)) / space.step, 1), 1 if side else -1
            for miss in (0, *(each for each in _MISSES if each >= precision)) if side not in ends else ():
                reach = (
                    math.ceil(size * (miss if side else 1 - 1 / (1 + miss)))
                    if miss < math.inf
                    else space.last
                )
                target = min(max(start + sign * reach, 0), space.last)
                if found := self._near(
                    line,
                    target,
                    max(reach // 4, int(size / 16), 2),
                    (-1, space.last + 1),
                    likely=side == line.rises,
                ):
                    is_beyond = found[1] == line.rises
                    ends[is_beyond] = (min if is_beyond else max)(found[0], ends.get(is_beyond, found[0]))
                    if is_beyond == side:
                        break
                elif not ends:
                    break  # the program refuses the values that the line holds fixed
        bracket = (
            self._locate(line, ends[False], ends[True], precision)
            if len(ends) == 2 and ends[False] < ends[True]
            else None
        )
        point = self._once(
            "point",
            lambda: evidence.point(
                *(moved(line.case, line.axis, at) for at in bracket or line.case[line.axis : line.axis + 1])
            ),
        )
        self._surprises.append(
            (point, self._once("miss", lambda: abs(curve.excess(point))) if bracket else 0)
        )
        return bracket

    def _near(
        self, line: Line, target: int, reach: int, within: tuple[int, int], likely: bool | None = None
    ) -> tuple[int, bool] | None:
        """The verdict at `target` or, if that cannot be tested, at a position close by."""
        axis = self._axes[line.axis]
        if axis.space.scale and not axis.space.step > 1:
            target = self._plain(
                axis, target, min(reach, int(abs(axis.space.value(target)) * axis.space.precision / 4))
            )
        choices = [target]
        if self._has_skips and moved(line.case, line.axis, target) not in self._path:
            choices = [self._plain(axis, target, reach), target]
        for position in dict.fromkeys((*choices, target + 1, target - 1, target + reach, target - reach)):
            if (
                within[0] < position < within[1]
                and (fails := self._fails(moved(line.case, line.axis, position), likely)) is not None
            ):
                return position, fails
        return None

    def _locate(self, line: Line, low: int, high: int, precision: float) -> tuple[int, int]:
        space = self._axes[line.axis].space
        at_low = self._path[moved(line.case, line.axis, low)]
        while not space.is_narrow(low, high):
            first, second = space.value(low), space.value(high)
            if not space.ordinal and second - first <= precision * min(abs(first), abs(second)):
                break
            is_wide = second > 2 * max(first, 1) > 0 <= first and space.scale != "linear"
            middle = space.floor(math.isqrt(max(first, 1) * second)) if is_wide else (low + high) // 2
            middle = next(
                (at for at in line.guess or () if low < at < high), min(max(middle, low + 1), high - 1)
            )
            if not (
                found := self._near(line, middle, max(min(middle - low, high - middle) // 2, 1), (low, high))
            ):
                break
            low, high = (found[0], high) if found[1] == at_low else (low, found[0])
        if precision != _ROUGH:
            self._repeat(moved(line.case, line.axis, low if at_low else high))
        return low, high

    def _sharpen(self) -> None:
        """Bisects the points inside a law's brackets, to tell a limit of 65,500 from one of 2^16."""
        evidence = self._evidence()
        if (
            not (law := evidence.law)
            or len(law.parts) > 1
            or not all(each.space.is_whole for each in self._axes)
        ):
            return
        inside = self._once("inside", partial(self._inside, evidence, law))
        for _ in range(_MOST_SHARPENINGS):
            if not inside:
                return
            fails = self._fails(inside[middle := len(inside) // 2])
            if fails:
                self._repeat(inside[middle])
            inside = inside[:middle] * (fails is not False) + inside[middle + 1 :] * (not fails)

    def _inside(self, evidence: Evidence, law: Formula) -> list[Case]:
        """One for each value of the law's quantity, from passing to failing."""
        (quantity, cut), found = law.parts[0], dict[float, Case]()
        axis = max(range(len(self._axes)), key=lambda at: self._axes[at].space.last)
        for case in map(self._case_at, self._spread(0, _CANDIDATES)):
            before, after = self._guess(Line(axis, case, None, (evidence.signs or ())[axis] > 0), law)
            for position in {before + 1, (before + after) // 2, after - 1} if after - before > 1 else ():
                point = moved(case, axis, position)
                found[quantity.of(evidence.values(point))] = point
        return [found[value] for value in sorted(found, reverse=cut.failing_side == "below")]

    def _at_untried_values(self, evidence: Evidence) -> list[tuple[Case, Case]]:
        """One count of ranks may fail alone. For each such value, the least and the most that should pass."""
        cases = []
        for index, axis in enumerate(self._axes if evidence.signs and self._effort != "quick" else ()):
            passed = {case[index] for case in evidence.passes}
            for position in set(range(axis.space.last + 1) if axis.space.last < _SHORT else ()) - passed:
                choices = (moved(case, index, position) for case in evidence.passes)
                safe = (case for case in choices if evidence.fails(case) is False)
                if ordered := sorted(safe, key=lambda case: sum(evidence.point(case))):
                    cases.append((ordered[0], ordered[-1]))
        return cases

    def _check(self) -> None:
        """Points far from the frontier, the failures that contradict it, and at last a pass beside it."""
        expected = self._evidence()
        for case in self._scattered(_CHECKS * len(self._axes)):
            if self._fails(case, likely=False) and expected.signs and not expected.fails(case):
                self._repeat(case, _RUNS_IN_DOUBT)
        for least, most in self._once("untried", partial(self._at_untried_values, self._evidence())):
            if self._fails(most, likely=False):
                self._repeat(most, _RUNS_IN_DOUBT)
                self._fails(least)
        evidence = self._evidence()
        doubted = self._once(
            "doubted",
            lambda: min(map(evidence.contradictions, product((1, -1), repeat=len(self._axes))), key=len),
        )
        # A failure may have been a stray on a path that was since left.
        aside = (case for case, fails in self._known.items() if fails and case not in self._path)
        for case in [case for case in aside if evidence.signs and not evidence.fails(case)][: 4 * _CHECKS]:
            self._repeat(case)
        for case in doubted[:_CHECKS]:
            self._repeat(case, _RUNS_IN_DOUBT)
        for crossing in evidence.crossings[-2:]:
            self._repeat(crossing.passes)
