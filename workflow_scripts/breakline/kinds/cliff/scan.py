"""Measures every octave, and narrows each gap in which the measurement leaves its trend."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import pairwise, takewhile

from breakline import tuning
from breakline.analysis.profile import CONFIRMING_RUNS, LEAST_JUMP, NARROW, Profile
from breakline.kinds.cliff.coverage import FEWEST_POINTS, MOST_CLIFFS, RECURRING, open_gaps, place_of
from breakline.kinds.cliff.uneven import (
    RUNS_BESIDE_A_SPIKE,
    SURELY_ONE_SIDED,
    one_sided_disturbance,
    spike_height,
)
from breakline.search.evidence import WantedRuns
from breakline.search.landmarks import round_near
from breakline.search.narrowing import Line, Testable
from breakline.search.policy import Policy
from breakline.search.ranges import first_where
from breakline.search.space import Space

_SUSPECT = 0.75 * LEAST_JUMP
_DETOURS = 8
_SIDE_BY_SIDE = 8  # So many cheap values of the way up may run at a time.
_SMALLEST_WITH_A_TWIN = 8
_BINARY = tuple(2**exponent for exponent in range(64, 0, -1))
_MANY_FACTORS = (21_000, 840, 210, 21)
_PERHAPS_ONE_SIDED, _MOST_SURVEY_RUNS = 0.015, 8
_TOP_STATIONS, _OFTEN = 3, 4  # so many of their runs are seldom disturbed by a busy machine


class _Lacking(Exception):
    def __init__(self, wanted: list[WantedRuns]) -> None:
        self.wanted = wanted


class Scan:
    def __init__(
        self,
        space: Space,
        runs: Mapping[int, Sequence[float]],
        profile: Callable[[Iterable[int]], Profile],
        is_blocked: Callable[[int], bool],
        failing: Collection[int],
        is_expensive: Callable[[int], bool],
        policy: Policy,
    ) -> None:
        """Take the runs so far. A blocked position is skipped, gives no number, or is `failing`."""
        self._space, self._runs, self._profile = space, runs, profile
        self._is_blocked, self._failing, self._policy = is_blocked, failing, policy
        self._is_expensive = is_expensive
        self._line = Line(Testable(space), self._is_measured)
        self._upcoming: list[int] = []  # positions that may run beside the one that is lacking
        self._stations: list[int] = []  # where the survey measures

    def wanted(self, *, seeks_cliffs: bool) -> list[WantedRuns]:
        """Return the runs that are wanted next. There are none once the scan is over."""
        try:
            for top in self._tops():
                self._survey(top)
                self._repeat_while_disturbance_seems_one_sided()
                if seeks_cliffs:
                    self._narrow_jumps()
                if top in self._failing or self._profile(self._runs).confirmed_steps():
                    break
        except _Lacking as lacking:
            return lacking.wanted
        return []

    def _lacking(self, positions: Iterable[int], runs: int) -> list[WantedRuns]:
        return [
            (at, runs) for at in positions if len(self._runs.get(at, ())) < runs and not self._is_blocked(at)
        ]

    def _need(self, positions: Iterable[int], runs: int) -> None:
        if lacking := self._lacking(positions, runs):
            raise _Lacking(lacking)

    def _is_measured(self, position: int) -> bool | None:
        if self._lacking([position], 1):
            raise _Lacking(self._lacking([position, *self._upcoming], 1))
        return None if self._is_blocked(position) else True

    def _targets(self) -> list[int]:
        """Return where to measure: at the powers of two where there are enough, and else at round values."""
        space = self._space
        first, last = place_of(space, 0), place_of(space, space.last)
        spacing = math.log(2) * self._policy.care.measuring_gap
        spacing /= 2 ** max(math.ceil(math.log2(FEWEST_POINTS * spacing / max(last - first, 1e-9))), 0)
        steps = range(math.ceil(first / spacing + 0.3), math.floor(last / spacing - 0.3) + 1)
        return sorted({0, *(self._round_position(step * spacing, spacing / 4) for step in steps), space.last})

    def _round_position(self, place: float, play: float) -> int:
        space = self._space
        position = first_where(lambda at: place_of(space, at) >= place - 1e-9, 0, space.last)
        if space.is_whole:
            return round_near(space, position, int(abs(space.value(position)) * play) // space.step, _BINARY)
        if space.scale and 0 < position < space.last:
            digits = tuple(10**power for power in range(len(str(position)), -1, -1))
            return round_near(space, position, position // 50, digits)
        return position

    def _tops(self) -> Iterator[int]:
        """Measure upwards. Yield where to stop, if something has shown and the next value is expensive."""
        targets = self._targets()
        for index, target in enumerate(targets):
            may_stop = self._policy.effort != "thorough" and self._is_expensive(target)
            if may_stop and self._shows_a_change(targets[:index]):
                yield targets[index - 1]
            beside = takewhile(
                lambda at: not self._is_expensive(at), targets[index + 1 : index + _SIDE_BY_SIDE]
            )
            if self._lacking([target], 1):
                self._need([target, *beside], 1)
        yield self._space.last

    def _shows_a_change(self, positions: list[int]) -> bool:
        """Tell whether the last one fails, or a jump lies before the last two."""
        profile = self._profile(positions)
        if profile.positions and positions[-1] in self._failing:
            return True
        return any(abs(profile.jump(*gap)) >= LEAST_JUMP for gap in pairwise(profile.positions[:-1]))

    def _testable_ends(self, top: int) -> list[int]:
        """An end that fails is none of the scan's affair, and one that is skipped is gone round."""
        ends = [0, top]
        self._need(ends, 1)
        skipped = [end for end in ends if self._is_blocked(end) and end not in self._failing]
        start = next((end for end in ends if not self._is_blocked(end)), None)
        if skipped and start is None:
            start = self._line.any_position()
        if start is None:
            return ends
        return [self._line.outermost(start, end) if end in skipped else end for end in ends]

    def _survey(self, top: int) -> None:
        """Each station runs twice, or once beside a twin; and a third time where those disagree."""
        first, last = self._testable_ends(top)
        targets = [first, *(at for at in self._targets() if first < at < last), last]
        self._upcoming, stations = targets, set[int | None]()
        for before, target, after in zip(
            [first - 1, *targets], targets, [*targets[1:], last + 1], strict=False
        ):
            if target not in self._failing:
                stations.add(self._line.near(target, (before, after), _DETOURS))
        self._upcoming, self._stations = [], sorted(at for at in stations if at is not None)
        twins = self._twins()
        self._need((at for at in self._stations if at not in twins), 2)
        for runs in range(2, self._policy.repeats + 1):
            self._need(self._stations, runs)
        logs = self._profile(self._stations).logs
        self._need((at for at in logs if logs[at][-1] - logs[at][0] > LEAST_JUMP), 3)
        unlike = [pair for pair in twins.items() if self._differ(*pair)]
        for station, twin in unlike[:RECURRING]:
            self._look_for_a_spike(station, twin)

    def _twins(self) -> dict[int, int]:
        """Pair every other station with an odd value or one with many factors, which alignment sets apart."""
        space, twins = self._space, {}
        gaps = [pair for pair in pairwise(self._stations) if space.is_whole and pair[1] - pair[0] > 1]
        for index, (before, station) in enumerate(gaps[::-2]):
            if abs(space.value(station)) < _SMALLEST_WITH_A_TWIN:
                continue
            target = station - 1
            if index % 3 == 1:
                reach = min(abs(space.value(station)) // space.step // 32, (station - before) // 4)
                target = round_near(space, target - reach, reach, _MANY_FACTORS)
            if (twin := self._line.near(target, (before, station), _DETOURS)) is not None:
                twins[station] = twin
        return twins

    def _differ(self, one: int, other: int) -> bool:
        """Tell whether two close values still differ after further runs."""
        for runs in (1, 2, RUNS_BESIDE_A_SPIKE):
            self._need((one, other), runs)
            profile = self._profile([*self._stations, one, other])
            if one not in profile.logs or other not in profile.logs:
                return False
            if abs(profile.jump(min(one, other), max(one, other))) < profile.beyond_noise(max(runs, 2)):
                return False
        return True

    def _beside(self, position: int, side: int) -> int | None:
        """Return the nearest position on that side that gives a number."""
        reach = max(abs(self._space.value(position)) // self._space.step // 16, 2)
        low, high = sorted((position, position + side * reach))
        return self._line.near(position + side, (max(low, -1), min(high, self._space.last + 1)), _DETOURS)

    def _look_for_a_spike(self, *suspects: int) -> None:
        """A value that differs from its neighbours on both sides is no edge."""
        for position in suspects:
            before, after = self._beside(position, -1), self._beside(position, 1)
            if (
                before is None
                or after is None
                or not (self._differ(before, position) and self._differ(position, after))
            ):
                continue
            if spike_height(
                self._profile([*self._stations, before, position, after]), before, position, after
            ):
                self._need([position], CONFIRMING_RUNS)

    def _repeat_while_disturbance_seems_one_sided(self) -> None:
        """Repeat the top values while they may show a slowdown that strikes by chance."""
        top = self._stations[-_TOP_STATIONS:] if self._policy.care.makes_checks else []
        self._need(top, 3)
        if unsteady := [at for at in top if self._disturbed_runs(at)]:
            self._need(unsteady[-1:], _MOST_SURVEY_RUNS)
        profile = self._profile(self._runs)
        chance, at_most = (one_sided_disturbance(profile, self._runs, first)[0] for first in (1, 0))
        is_often_disturbed = sum(map(self._disturbed_runs, top)) >= _OFTEN
        if chance >= SURELY_ONE_SIDED and (at_most < _PERHAPS_ONE_SIDED or is_often_disturbed):
            for runs in range(2, _MOST_SURVEY_RUNS + 1):
                self._need(self._stations, runs)

    def _disturbed_runs(self, position: int) -> int:
        profile = self._profile([position])
        logs = profile.logs.get(position, [])
        best = min(logs, key=lambda log: profile.sign * log, default=0)
        return sum(abs(log - best) > 1.5 * LEAST_JUMP for log in logs)

    def _narrow_jumps(self) -> None:
        profile = self._profile(self._stations)
        jumps = sorted(((abs(profile.jump(*gap)), gap) for gap in pairwise(profile.positions)), reverse=True)
        for jump, gap in jumps[:MOST_CLIFFS]:
            if jump >= max(_SUSPECT, 2 * profile.noise):
                self._narrow(*gap, insists=False)
        for gap in open_gaps(self._profile(self._runs))[:1]:
            self._narrow(*gap, insists=True)

    def _jump(self, trend: list[float], low: int, high: int, *others: int) -> float:
        return self._profile([*self._stations, low, high, *others]).jump(low, high, trend)

    def _narrow(self, low: int, high: int, *, insists: bool) -> None:
        """Unless it `insists`, it leaves a gap whose jump turns out to be noise."""
        self._need((low, high), 3)
        trends = self._profile([*self._stations, low, high]).trends(low, high)
        trend = [sum(trends) / len(trends)] if trends else []
        low, high = self._line.narrow(low, high, is_like_high=partial(self._is_like_high, trend))
        if not insists and abs(self._jump(trend, low, high)) < _SUSPECT:
            return
        for runs in range(1, max(CONFIRMING_RUNS, self._policy.repeats) + 1):
            self._need((high, low), runs)
        if place_of(self._space, high) - place_of(self._space, low) > NARROW:
            self._need((at for at in (2 * low - high, 2 * high - low) if 0 <= at <= self._space.last), 2)
        if self._space.is_whole:
            self._look_for_a_spike(low, high)

    def _is_like_high(self, trend: list[float], low: int, middle: int, high: int) -> bool | None:
        """Tell whether the middle is like the high end; None if the jump is gone, or lies in both halves.

        One run that is as good as the better end settles it; a disturbed run looks like the worse end.
        """
        whole = self._jump(trend, low, high)
        if abs(whole) < _SUSPECT:
            return None
        for runs in (1, 2, 3, 4):
            self._need([middle], runs)
            profile = self._profile([*self._stations, low, middle, high])
            if middle not in profile.logs:
                return None
            share = profile.jump(low, middle, trend) / whole
            looks_better = (share < 0.5) == profile.is_worse(whole)
            lead = abs(share - 0.5)
            is_clear = lead * abs(whole) > 2.5 * profile.noise and lead > tuning.SHARE_OF_A_JUMP - 0.5
            if (is_clear and (looks_better or runs >= 3)) or (runs == 4 and lead > 0.25):
                return share > 0.5
        return None
