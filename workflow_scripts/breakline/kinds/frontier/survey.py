"""Maps a frontier: where it meets the edges of the box, then always where it is least known.

Each line is aimed at the place that the law or the curve so far predicts, and so is a challenge to it.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import product

from breakline import tuning
from breakline.kinds.frontier.checks import CHECKS, check, sharpen
from breakline.kinds.frontier.evidence import COARSE, FrontierEvidence
from breakline.kinds.frontier.probes import Aim, Probes
from breakline.laws.fitting import FittedLaw
from breakline.search.cases import moved
from breakline.search.narrowing import Line
from breakline.search.policy import Policy

_RESERVE = 24  # trials, for the last line and the checks after it
_CANDIDATES = 100
_MISSES = 0, COARSE, 0.05, 0.3, 3  # It looks so far from a wrong guess, relative to the value.
_FURTHER_MISSES = tuple(4**power for power in range(2, 32))  # These lead to an end that is expensive.
_DETOURS = 3  # on a line, before it is taken that the program refuses the values that the line holds fixed

Box = list[tuple[int, int]]  # the first and the last position of each axis that can be tested


def usual_trials(axes: int, policy: Policy) -> int:
    return round(tuning.FRONTIER_TRIALS * (axes - 1) * policy.care.survey_share)


def _names_in(law: FittedLaw | None) -> list[str]:
    return [quantity.name for quantity, _ in law.parts] if law else []


class FrontierSurvey:
    def __init__(self, probes: Probes, policy: Policy) -> None:
        self._probes, self._axes, self._policy = probes, probes.axes, policy
        self._surprises: list[tuple[list[float], float]] = []  # each line's point, and by how far it missed

    def run(self) -> None:
        self._probes.tell_a_race_from_strays()
        if not self._climb_edges():
            self._cross_edges()
        if self._has_both_verdicts():
            self._cross_interior()
            sharpen(self._probes)
        check(self._probes, self._policy)

    def _has_both_verdicts(self) -> bool:
        return len(set(self._probes.path.values())) == 2

    def _climb_edges(self) -> bool:
        """Come along the edges from the smallest corner. Return False if the largest must run after all."""
        probes, corners, grows_expensive = self._probes, [(0,) * len(self._axes)], False
        crossed: list[tuple[Aim, tuple[int, int]]] = []
        for corner in corners:
            for aim in (Aim(axis, corner) for axis, position in enumerate(corner) if not position):
                line = probes.line(aim, likely=False)
                end = moved(corner, aim.axis, line.space.last)
                if bracket := line.climb(self._policy.effort):
                    crossed.append((aim, bracket))
                elif end in probes.path and end not in corners:
                    corners.append(end)
                grows_expensive |= line.grows_expensive
            if crossed and not grows_expensive:
                return False
        if not crossed or all(corners[-1]) or self._policy.effort == "thorough":
            return False
        probes.is_cut_short = True
        for aim, bracket in crossed:
            probes.locate(aim, *bracket, COARSE)
        return True

    def _cross_edges(self) -> None:
        probes, box = self._probes, [(0, axis.space.last) for axis in self._axes]
        edges = self._crossed_edges(box)
        has_refused_corner = any(corner not in probes.path for corner in product(*box))
        if not edges and has_refused_corner and (testable := self._testable_box()):
            box, edges = testable, self._crossed_edges(testable)
        for aim in edges:
            probes.locate(aim, *box[aim.axis], COARSE)
        if edges:
            return
        for case in probes.scattered(4 * CHECKS * len(self._axes)):
            if not self._has_both_verdicts():
                probes.fails(case, likely=any(probes.path.values()))
        if self._has_both_verdicts():
            self._walk()
        else:  # a failure that needs luck is likeliest there
            probes.repeat(tuple(high for _, high in box), self._policy.care.confirmations)

    def _crossed_edges(self, box: Box) -> list[Aim]:
        """The largest corner goes first, since its allocation serves the rest."""
        probes, corners = self._probes, list(product(*((high, low) for low, high in box)))
        for corner in corners:
            probes.fails(corner, likely=corner == corners[0])
            if corner == corners[0] and self._policy.repeats > 1:
                probes.repeat(corner, self._policy.repeats)
            probes.make_sure(corner)
        edges = []
        for corner, axis in product(corners, range(len(box))):
            verdicts = {probes.path.get(moved(corner, axis, end)) for end in box[axis]}
            if corner[axis] == box[axis][0] and verdicts == {True, False}:
                edges.append(Aim(axis, corner))
        return edges

    def _testable_box(self) -> Box | None:
        """Find the box of testable values around a case that runs, such as a corner."""
        probes = self._probes
        case = next(iter(probes.path), None) or probes.any_case()
        if not case:
            return None
        box = []
        for axis, position in enumerate(case):
            line = probes.line(Aim(axis, case))
            box.append((line.outermost(position, 0), line.outermost(position, line.space.last)))
        return box

    def _walk(self) -> None:
        """Walk from a pass to the nearest failure, one axis at a time, until the verdict changes."""
        evidence = self._probes.evidence()
        pairs = product(evidence.passes, evidence.failures)
        case, goal = min(pairs, key=lambda pair: math.dist(*map(evidence.point, pair)))
        for axis in range(len(case)):
            step = moved(case, axis, goal[axis])
            if self._probes.fails(step) and case in self._probes.path:
                low, high = sorted((case[axis], goal[axis]))
                self._probes.locate(Aim(axis, case), low, high, COARSE)
                return
            case = step

    def _cross_interior(self) -> None:
        probes, axes = self._probes, len(self._axes)
        most = usual_trials(axes, self._policy) - _RESERVE - CHECKS * (axes - 1)
        lines_to_survive = tuning.SPARE_CROSSINGS * axes * self._policy.care.survey_share
        survived = lawless = 0  # lines in a row
        for number in range(most + 1):
            evidence, seeks_a_law = probes.evidence(), lawless < tuning.LAWLESS_LINES
            law = evidence.candidate if seeks_a_law else None
            precision = COARSE if seeks_a_law or axes == 2 else tuning.ROUGH_CROSSING
            is_proven = law and evidence.law and survived >= lines_to_survive
            if is_proven or probes.spent >= most or not evidence.curve:
                return
            aim = probes.once(f"line {number}", partial(self._next_aim, evidence, law, number, precision))
            if not aim:
                return
            bracket = self._cross(aim, evidence, precision)
            if not seeks_a_law:
                continue
            # Only exact crossings tell 3*a + 40*b from its near neighbours.
            if bracket and (refitted := probes.evidence().law):
                guess = probes.once("sharper", partial(probes.guess, aim, refitted))
                probes.locate(replace(aim, guess=guess), *bracket, 0)
            now = probes.evidence().candidate
            survived = survived + 1 if now and _names_in(now) == _names_in(law) else 0
            lawless = 0 if now else lawless + 1

    def _next_aim(
        self, evidence: FrontierEvidence, law: FittedLaw | None, number: int, precision: float
    ) -> Aim | None:
        """Aim far from the lines so far, and more so where those were surprises."""
        assert evidence.curve and evidence.signs
        known = [evidence.point(each.passes, each.fails) for each in evidence.crossings]
        known += [point for point, _ in self._surprises]

        def need(point: list[float]) -> float:
            distance = min(math.dist(other, point) for other in known)
            near = sorted(self._surprises, key=lambda each: math.dist(each[0], point))[: len(point)]
            if law or not near:
                return distance
            misses = sum(miss / (1 + math.dist(other, point)) for other, miss in near)
            return distance * (0.05 + math.sqrt(misses))

        crossed = {(each.axis, moved(each.fails, each.axis, 0)) for each in evidence.crossings}
        for point in sorted(self._points_on_curve(evidence, number), key=need, reverse=True):
            case, slopes = self._probes.case_at(point), evidence.curve.slopes(point)
            # An axis with few values below this one cannot be cut finely.
            axis = max(range(len(case)), key=lambda at: slopes[at] * min(case[at] + 1, 1 / COARSE) ** 0.5)
            if (axis, moved(case, axis, 0)) not in crossed:
                return self._with_guess(Aim(axis, case, rises=evidence.signs[axis] > 0), law, precision)
        return None

    def _points_on_curve(self, evidence: FrontierEvidence, number: int) -> list[list[float]]:
        """Return fresh points on the curve for each line, within the box or moved into it from close by."""
        assert evidence.curve
        spans, found = [axis.octave(axis.space.last) for axis in self._axes], []
        starts = list(self._probes.spread(number * _CANDIDATES, (number + 1) * _CANDIDATES))
        for point in evidence.curve.nearest(starts):
            if all(-1 < octave < span + 1 for octave, span in zip(point, spans, strict=True)):
                found.append([min(max(octave, 0), span) for octave, span in zip(point, spans, strict=True)])
        return found

    def _with_guess(self, aim: Aim, law: FittedLaw | None, precision: float) -> Aim:
        if law:
            return replace(aim, guess=self._probes.guess(aim, law))
        space, position = self._axes[aim.axis].space, aim.case[aim.axis]
        reach = int(min(2 * precision, tuning.ROUGH_CROSSING) * abs(space.value(position)) / space.step) + 1
        return replace(aim, guess=(position - reach, position + reach))

    def _cross(self, aim: Aim, evidence: FrontierEvidence, precision: float) -> tuple[int, int] | None:
        """Enclose the crossing, starting from the guess. Return None if the line has none."""
        probes, curve = self._probes, evidence.curve
        assert curve
        short, beyond = self._enclose(aim, precision)
        bracket = None
        if short and beyond and max(short) < min(beyond):
            bracket = probes.locate(aim, max(short), min(beyond), precision)
        cases = [moved(aim.case, aim.axis, end) for end in bracket] if bracket else [aim.case]
        point = probes.once("point", lambda: evidence.point(*cases))
        miss = probes.once("miss", lambda: abs(curve.excess(point))) if bracket else 0
        self._surprises.append((point, miss))
        return bracket

    def _enclose(self, aim: Aim, precision: float) -> tuple[list[int], list[int]]:
        """Step out from both ends of the guess. Return the positions tried on each side of the crossing."""
        assert aim.guess
        sides: dict[bool, list[int]] = {False: [], True: []}
        for is_upper, start in zip((False, True), aim.guess, strict=True):
            further = _FURTHER_MISSES if is_upper and self._probes.is_cut_short else ()
            line = self._probes.line(aim, likely=is_upper == aim.rises)
            for miss in (each for each in (*_MISSES, *further, math.inf) if not each or each >= precision):
                if sides[is_upper]:
                    break
                position = self._step_out(line, aim.axis, start, miss, is_upper=is_upper)
                if position is not None:
                    sides[line.verdicts[position] == aim.rises].append(position)
                elif not any(sides.values()):
                    return [], []
        return sides[False], sides[True]

    def _step_out(self, line: Line, axis: int, start: int, miss: float, *, is_upper: bool) -> int | None:
        space = line.space
        size = max(abs(space.value(start)) / space.step, 1)
        if miss == math.inf:
            target = space.last if is_upper else 0
        elif is_upper:
            target = start + math.ceil(size * miss)
        else:
            target = start - math.ceil(size * (1 - 1 / (1 + miss)))
        target = self._probes.with_few_digits(axis, min(max(target, 0), space.last))
        return line.around(target, _DETOURS)
