"""The shrinker. Every pass replaces the current case only by a simpler one that fails in the same way.

Simpler means earlier in the order of the settings, which puts the allocation first. So it ends, and where
settings trade off it ends with the smallest allocation.
"""

import math
from functools import partial
from itertools import combinations, islice

from breakline import tuning
from breakline.kinds.shrink.evidence import ShrinkEvidence
from breakline.model.boundaries import Observation
from breakline.search.cases import Case, Request, first_seen, moved
from breakline.search.landmarks import ALIGNED, plain_near
from breakline.search.narrowing import Line, Testable, octaves_to_try
from breakline.search.policy import Policy
from breakline.search.space import Space
from breakline.search.tallies import BESIDE_AN_ANSWER

_FEW = 8  # values, which are tried from the simplest up
_MOST_RUNS = 100  # of one case, should it be skipped or fail in other ways as well
_SHORT = 64  # positions, among which every skipped one is stepped over
_MOST_PERIODS = 12
_MOST_PAIRS = 6  # So many pairs of settings are lowered together.
_WORTH_A_SECOND_RUN = 60  # A reported case of more node-seconds runs only once at first.


class Shrinker:
    def __init__(self, evidence: ShrinkEvidence, policy: Policy, request: Request) -> None:
        self._evidence, self._settings = evidence, evidence.settings
        self._policy, self._request = policy, request
        self._case = evidence.reported
        self._testable = [Testable(each.space) for each in evidence.settings]
        self._passes_in_a_row = 0

    def run(self) -> None:
        if self._evidence.is_broken or not self._reproduces():
            return
        axes = range(len(self._settings))
        for axis in axes:
            self._minimise(axis)
        if self._evidence.meets_a_limit:  # Repeats show whether chance blurs it, before any finer steps.
            self._confirm()
        while True:
            before = self._case
            for axis in axes:
                self._step_down(axis)
            self._trade_allocation()
            if self._case == before:
                self._lower_together()
            if self._case == before:
                for axis in axes:
                    self._follow_remainder(axis)
                self._look_below()
            if self._case == before:
                self._confirm()
                self._case = min(self._case, self._evidence.smallest or self._case)
            if self._case == before:
                return

    def _runs_of(self, case: Case) -> int:
        return len(self._evidence.runs.get(case, ()))

    def _reproduces(self) -> bool:
        evidence, case, care = self._evidence, self._case, self._policy.care
        if not evidence.counted:
            lacking = max(care.attempts, self._policy.repeats) - self._runs_of(case)
            if lacking > 0 and not evidence.is_blocked(case):
                self._request(case, lacking if evidence.of(case).passes else 1)
            return False
        # Failures after a pass are a race, or the program has stopped working. The simplest case tells which.
        simplest = (0,) * len(case)
        if evidence.of(case).passes and simplest not in evidence.runs and not evidence.excludes(simplest):
            self._request(simplest, likely=False)
        # A race that shows now saves a wrong start.
        wanted = evidence.runs_of_the_anchor if evidence.is_chancy else care.confirmations // 2
        seen = first_seen(evidence.runs, case)
        if not evidence.is_chancy and seen and seen.seconds > _WORTH_A_SECOND_RUN:
            wanted = 1
        if (lacking := wanted - self._runs_of(case)) > 0:
            self._request(case, lacking, likely=True)
        return True

    def _fails(self, case: Case, likely: bool | None = None) -> bool | None:
        return self._evidence.ask(case, self._request, likely)

    def _try(self, axis: int, position: int, likely: bool | None = None) -> bool | None:
        """Try a position of one setting, and move on to that case if it fails."""
        case = moved(self._case, axis, position)
        fails = self._fails(case, likely)
        if fails:
            self._case, self._passes_in_a_row = case, 0
        elif fails is False:
            self._passes_in_a_row += 1
        return fails

    def _repeat(self) -> None:
        """Run the current case a second time, since it may have failed by accident."""
        if self._runs_of(self._case) == 1:
            self._request(self._case, 1, likely=True)

    def _line(self, axis: int, width: int = 1) -> Line:
        """Return the line of one setting, on which it takes `width` passes to rule out all below them."""

        def fails(position_in_space: int) -> bool | None:
            position = self._settings[axis].in_space(position_in_space)
            verdict = self._try(axis, position)
            for beside in range(position + 1, min(position + width, self._case[axis])):
                if verdict is False and self._try(axis, beside):
                    return True
            if self._passes_in_a_row == tuning.SUSPICIOUS_STREAK:
                self._repeat()
            return verdict

        def seen(position_in_space: int) -> Observation | None:
            position = self._settings[axis].in_space(position_in_space)
            return first_seen(self._evidence.runs, moved(self._case, axis, position))

        line = Line(self._testable[axis], fails, seen)
        line.at(self._settings[axis].in_space(self._case[axis]))
        return line

    def _minimise(self, axis: int, width: int = 1) -> None:
        setting, line = self._settings[axis], self._line(axis, width)
        few = width
        if self._case[axis] < _FEW:
            few = _FEW
        elif setting.is_allocation:
            few = _FEW // 2
        tried_first = range(min(few, self._case[axis]))
        if not tried_first or any(line.at(setting.in_space(position)) for position in tried_first):
            return
        low, high = sorted(map(setting.in_space, (tried_first[-1], self._case[axis])))
        line.narrow(low, high, high_fails=not setting.is_reversed, aim=partial(self._middle, axis, line))

    def _middle(self, axis: int, line: Line, *ends_in_space: int) -> int:
        """Halve the bracket in octaves, but keep the current remainders, in case those decide."""
        setting = self._settings[axis]
        low, high = sorted(map(setting.in_space, ends_in_space))
        if (guessed := line.guessed(*ends_in_space)) is not None:
            return guessed
        middle, octaves = (low + high) // 2, setting.octave(high) - setting.octave(low)
        if octaves > 2:
            # Strides from below are cheap, and leave no gap in which a window could hide.
            middle = setting.at_octave(setting.octave(low) + min(octaves / 2, tuning.SHRINK_STRIDE))
            self._passes_in_a_row = 0  # They are to be expected here.
        if (cheaper := line.towards_the_cheaper(*ends_in_space)) is not None:
            middle = setting.in_space(cheaper)
        reach = max(min(middle - low, high - middle) // (16 if octaves > tuning.SHRINK_STRIDE else 2), 1)
        if setting.space.scale:
            middle = setting.in_space(plain_near(setting.space, setting.in_space(middle), reach))
        elif setting.space.is_whole:
            unit = self._largest_unit(axis, reach)
            middle = high - round((high - middle) / unit) * unit
        return setting.in_space(min(max(middle, low + 1), high - 1))

    def _largest_unit(self, axis: int, reach: int) -> int:
        """Return a multiple of the usual block sizes and of the other settings, as far as there is room."""
        common = 1
        for other, setting in enumerate(self._settings):
            size = setting.number(self._case[other])
            if other != axis and setting.space.is_whole and 0 < math.lcm(common, size) <= reach:
                common = math.lcm(common, size)
        units = (*(math.lcm(common, each) for each in ALIGNED), common, *ALIGNED)
        return next((unit for unit in units if unit <= 2 * reach), 1)

    def _step_down(self, axis: int) -> None:
        """Narrowing takes every pass to vouch for all below it, and other settings have moved since."""
        setting, start = self._settings[axis], self._case[axis]
        step = max(int(setting.space.precision * abs(setting.number(start)) / setting.space.step * 0.99), 1)
        has_neighbours = self._case == self._evidence.smallest and not self._evidence.is_blurred
        tried = self._evidence.simpler(axis) if has_neighbours else []
        step = next((start - case[axis] for case in tried if setting.is_narrow(case[axis], start)), step)
        passes = 0
        near = range(1, _SHORT + 1 if start <= _SHORT else 5)
        for distance in (*near, *(2**bits for bits in range(3, 11))):
            position = start - step * distance
            if position < 0 or passes == 2:
                return
            fails = self._try(axis, position, likely=False)
            if fails:
                self._repeat()
                self._minimise(axis, width=1 + passes * 2)
                self._lower_together()
                return
            if fails is False:
                passes += 1
            elif distance >= 4 and self._evidence.fails_otherwise(moved(self._case, axis, position)):
                return

    def _lower_together(self) -> None:
        """A failure that depends on the difference of two sizes stays only if both fall at once."""
        sizes = [
            axis for axis, each in enumerate(self._settings) if each.space.is_whole and self._case[axis] > 1
        ]
        for pair in islice(combinations(sizes, 2), _MOST_PAIRS):
            steps = min(self._case[axis] for axis in pair)
            lowest = tuple(at - steps * (axis in pair) for axis, at in enumerate(self._case))
            line = Line(Testable(Space(0, steps)), partial(self._try_above, lowest, pair))
            if steps and line.at(steps - 1) and not line.at(0):
                line.narrow(0, steps - 1)

    def _try_above(self, lowest: Case, pair: tuple[int, int], steps: int) -> bool | None:
        case = tuple(at + steps * (axis in pair) for axis, at in enumerate(lowest))
        if fails := self._fails(case, likely=False):
            self._case = case
        return fails

    def _trade_allocation(self) -> None:
        """An uneven split may need fewer ranks once a size is one larger, or one smaller."""
        settings, case = self._settings, self._case
        allocations = [axis for axis, each in enumerate(settings) if each.is_allocation and case[axis] > 1]
        sizes = [
            axis
            for axis, each in enumerate(settings)
            if each.space.is_whole and not each.is_allocation and each.space.last >= _FEW and case[axis]
        ]
        for axis in allocations:
            for size in sizes[:2]:
                nudged = moved(case, size, case[size] + (1 if case[size] < settings[size].space.last else -1))
                for position in dict.fromkeys((1, case[axis] - 1)):
                    fewer = moved(nudged, axis, position)
                    if self._fails(fewer, likely=False):
                        self._case = fewer
                        return

    def _follow_remainder(self, axis: int) -> None:
        """If the next larger value passes too, only some remainder fails, which narrowing steps over."""
        setting, start = self._settings[axis], self._case[axis]
        is_sharp = setting.space.is_whole and not self._evidence.is_blurred
        if not is_sharp or start < _SHORT or not self._policy.care.makes_checks:
            return
        above = moved(self._case, axis, start + 1)
        if start == setting.space.last or self._fails(above, likely=True) is not False:
            return
        number = abs(setting.number(start)) // setting.space.step
        periods = [
            each
            for whole in (number, number - 1)
            for each in range(3, min(start, 1024) + 1)
            if whole % each == 0
        ]
        for period in periods[:_MOST_PERIODS]:
            if self._try(axis, start - period, likely=False):
                self._narrow_in_steps(axis, period)
                return

    def _narrow_in_steps(self, axis: int, period: int) -> None:
        steps, first = divmod(self._case[axis], period)
        line = Line(Testable(Space(0, steps)), lambda count: self._try(axis, first + count * period))
        if not line.at(0):
            line.narrow(0, steps)

    def _look_below(self) -> None:
        """Narrowing may have stepped over a window of failures, most likely a close one."""
        if not self._policy.care.makes_checks:
            return
        for axis, setting in enumerate(self._settings):
            start = self._case[axis]
            known = {0, start, *self._evidence.tried_below(self._case, axis)}
            widest = partial(self._widest_gap, setting.octave(start))
            for octave in octaves_to_try(map(setting.octave, known), widest):
                position = setting.at_octave(octave)
                low = max((at for at in known if at <= position), default=0)
                high = min((at for at in known if at >= position), default=start)
                if high - low > 1 and self._try(
                    axis, self._like_current(axis, position, low, high), likely=False
                ):
                    self._repeat()
                    self._minimise(axis)
                    return

    def _widest_gap(self, top: float, octave: float) -> float:
        return min(tuning.SHRINK_NEAREST_GAP * 4.0 ** int(top - octave), self._policy.care.passing_gap)

    def _like_current(self, axis: int, position: int, low: int, high: int) -> int:
        """Return a position close by that is as likely to run, and to fail, as the current one."""
        setting, start = self._settings[axis], self._case[axis]
        reach = min(position - low, high - position, position // 8) // 4
        if setting.space.is_whole and reach:
            unit = self._largest_unit(axis, reach)
            position = start - round((start - position) / unit) * unit
        elif reach:
            position = setting.in_space(plain_near(setting.space, setting.in_space(position), reach))
        testable = setting.in_space(self._testable[axis].likely_near(setting.in_space(position)))
        return testable if low < testable < high else position

    def _confirm(self) -> None:
        """Repeats expose chance. The passes come last, to show that the program still works."""
        evidence, case = self._evidence, self._case
        confirmations = self._policy.care.confirmations
        wanted = max(2 * confirmations if evidence.is_chancy else confirmations, self._policy.repeats)
        lacking = wanted - self._runs_of(case)
        if lacking > 0 or (evidence.of(case).failures < 2 and self._runs_of(case) < _MOST_RUNS):
            self._request(case, max(lacking, 1), likely=True)
        if case != evidence.smallest:
            return
        if self._fails(evidence.restored(evidence.restorable), likely=True) is False:
            for axis in evidence.restorable:
                self._fails(evidence.restored([axis]), likely=True)
        for axis in range(len(case)):
            simpler = evidence.simpler(axis)
            # Which rank speaks last, and so the message, may differ from run to run.
            if (
                simpler
                and evidence.fails_otherwise(simpler[0])
                and self._runs_of(simpler[0]) < confirmations - 1
            ):
                self._request(simpler[0], 1, likely=False)
            if neighbour := next((each for each in simpler if not evidence.is_blocked(each)), None):
                evidence.ask(
                    neighbour, self._request, False, self._policy.runs_beside_an_answer, BESIDE_AN_ANSWER
                )
