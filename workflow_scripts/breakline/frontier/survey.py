"""Maps a frontier: where it meets the edges of the box, then always where it is least known.

Each line is aimed at the place that the law or the curve so far predicts, and so is a challenge to it.
"""

import math
from functools import partial
from itertools import count, product

from breakline.frontier.checks import CHECKS, check, sharpen
from breakline.frontier.evidence import COARSE, SPARE_CROSSINGS, Evidence
from breakline.laws.fitting import FittedLaw
from breakline.frontier.probes import Line, Probes
from breakline.search.cases import Case, Unknown, moved
from breakline.search.space import Effort

_TRIALS = {"quick": 0.5, "normal": 1, "thorough": 2.5}  # times 150 for each axis beyond the first
_RESERVE = 22  # trials, for the last line and the checks after it
_CANDIDATES = 100
_MISSES = COARSE, 0.05, 0.3, 3, math.inf  # how far to look, relative to the value, from a wrong guess
_ROUGH = 0.06  # the width of crossings on a surface without a law, which needs many more than a curve
_LAWLESS_LINES = 3  # after which no law is sought


def most_trials(axes: int, effort: Effort) -> int:
    return int(150 * (axes - 1) * _TRIALS[effort])


class Survey:
    def __init__(self, probes: Probes, effort: Effort) -> None:
        self._probes, self._axes, self._effort = probes, probes.axes, effort

    def run(self, unknown: Unknown) -> None:
        self._probes.restart(unknown)
        self._surprises: list[tuple[list[float], float]] = []
        if self._cross_edges():
            self._cross_interior()
            sharpen(self._probes)
        check(self._probes, self._effort)

    def _cross_edges(self) -> bool:
        """False if all trials agree. The largest corner goes first: its allocation serves the rest."""
        corners = list(product(*((axis.space.last, 0) for axis in self._axes)))
        for corner in corners:
            self._probes.fails(corner, likely=corner == corners[0])
        edges = [Line(axis, corner) for corner in corners for axis in range(len(corner)) if not corner[axis]]
        edges = [
            line
            for line in edges
            if {self._probes.path.get(end) for end in self._ends(line)} == {True, False}
        ]
        for line in edges:
            self._probes.locate(line, 0, self._axes[line.axis].space.last, COARSE)
        for case in [] if edges else self._probes.scattered(4 * CHECKS * len(self._axes)):
            if len(set(self._probes.path.values())) < 2:
                self._probes.fails(case, likely=any(self._probes.path.values()))
        if not edges and len(set(self._probes.path.values())) == 2:
            self._walk()
        return len(set(self._probes.path.values())) == 2

    def _ends(self, line: Line) -> list[Case]:
        return [moved(line.case, line.axis, end) for end in (0, self._axes[line.axis].space.last)]

    def _walk(self) -> None:
        """From a pass to the nearest failure, one axis at a time, until the verdict changes."""
        evidence = self._probes.evidence()
        case, goal = min(
            product(evidence.passes, evidence.failures),
            key=lambda pair: math.dist(*map(evidence.point, pair)),
        )
        for axis in range(len(case)):
            if self._probes.fails(step := moved(case, axis, goal[axis])) and case in self._probes.path:
                low, high = sorted((case[axis], goal[axis]))
                self._probes.locate(Line(axis, case), low, high, COARSE)
                return
            case = step

    def _cross_interior(self) -> None:
        survived = lawless = 0
        most = most_trials(len(self._axes), self._effort) - _RESERVE - CHECKS * (len(self._axes) - 1)
        for number in count():
            evidence = self._probes.evidence()
            law = evidence.candidate if lawless < _LAWLESS_LINES else None
            precision = _ROUGH if lawless >= _LAWLESS_LINES and len(self._axes) > 2 else COARSE
            is_proven = (
                law and evidence.law and survived >= SPARE_CROSSINGS * len(self._axes) * _TRIALS[self._effort]
            )
            if is_proven or self._probes.spent >= most or number > most or not evidence.curve:
                return
            if not (
                line := self._probes.once(
                    f"line {number}", partial(self._next_line, evidence, law, number, precision)
                )
            ):
                return
            bracket = self._aim(line, evidence, precision)
            if lawless >= _LAWLESS_LINES:
                continue
            # Only exact crossings tell 3*a + 40*b from its near neighbours.
            if bracket and (refitted := self._probes.evidence().law):
                guess = self._probes.once("sharper", partial(self._probes.guess, line, refitted))
                self._probes.locate(Line(line.axis, line.case, guess), *bracket, 0)
            now = self._probes.evidence().candidate
            same = (
                law and now and [each.name for each, _ in law.parts] == [each.name for each, _ in now.parts]
            )
            survived, lawless = survived + 1 if same else 0, 0 if now else lawless + 1

    def _next_line(
        self, evidence: Evidence, law: FittedLaw | None, number: int, precision: float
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

        on_curve = map(curve.nearest, self._probes.spread(number * _CANDIDATES, (number + 1) * _CANDIDATES))
        inside = [
            at for at in on_curve if all(-1 < value < span + 1 for value, span in zip(at, spans, strict=True))
        ]
        clipped = ([min(max(value, 0), span) for value, span in zip(at, spans, strict=True)] for at in inside)
        crossed = {(each.axis, moved(each.fails, each.axis, 0)) for each in evidence.crossings}
        for point in sorted(clipped, key=need, reverse=True):
            case, slopes = self._probes.case_at(point), curve.slopes(point)
            axis = max(range(len(case)), key=lambda at: slopes[at] * min(case[at] + 1, 1 / COARSE) ** 0.5)
            if (axis, moved(case, axis, 0)) not in crossed:
                line, space = Line(axis, case, None, evidence.signs[axis] > 0), self._axes[axis].space
                reach = int(min(2 * precision, _ROUGH) * abs(space.value(case[axis])) / space.step) + 1
                guess = (law and self._probes.guess(line, law)) or (case[axis] - reach, case[axis] + reach)
                return Line(axis, case, guess, line.rises)
        return None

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
                if found := self._probes.near(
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
            self._probes.locate(line, ends[False], ends[True], precision)
            if len(ends) == 2 and ends[False] < ends[True]
            else None
        )
        point = self._probes.once(
            "point",
            lambda: evidence.point(
                *(moved(line.case, line.axis, at) for at in bracket or line.case[line.axis : line.axis + 1])
            ),
        )
        self._surprises.append(
            (point, self._probes.once("miss", lambda: abs(curve.excess(point))) if bracket else 0)
        )
        return bracket
