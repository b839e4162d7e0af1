"""Measures every octave, and bisects each gap in which the measurement leaves its trend."""

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import pairwise

from breakline.cliffs.profile import CONFIRMING_RUNS, LEAST_JUMP, NARROW, Profile
from breakline.search.landmarks import ALIGNED, round_near
from breakline.search.ranges import first_where
from breakline.search.space import Effort, Space

Wanted = list[tuple[int, int]]  # positions, each with the runs that it should have
_OCTAVES_APART = {"quick": 1.5, "normal": 1, "thorough": 0.5}
_FEWEST_POINTS, _MOST_CLIFFS = 12, 4
_SUSPECT = 0.75 * LEAST_JUMP
_KEPT = 0.6  # of a gap's jump that one half must hold; else the rise is spread over it


class _Lacking(Exception):
    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted


def place_of(space: Space, position: int) -> float:
    """The natural logarithm of the value, up to a constant. A linear range is cut evenly."""
    if space.sizes:
        return math.log(space.sizes[position])
    if space.ordinal or space.scale == "linear" or space.low < 0:
        return _FEWEST_POINTS * math.log(2) * position / space.last
    return math.log(
        max(space.value(position), space.high / 2**20 if space.scale else 0.5)
        if not space.low
        else space.value(position)
    )


class Scan:
    def __init__(
        self,
        space: Space,
        runs: Mapping[int, Sequence[float]],
        profile: Callable[[Sequence[int]], Profile],
        is_blocked: Callable[[int], bool],
        effort: Effort,
        repeats: int,
    ) -> None:
        """`profile` is that of some positions. A blocked one is skipped, fails, or gives no number."""
        self._space, self._runs, self._profile, self._is_blocked = space, runs, profile, is_blocked
        self._effort, self._repeats = effort, max(repeats, 2)

    def wanted(self) -> Wanted:
        """Empty once it is over."""
        try:
            points = self._survey()
            profile = self._profile(points)
            jumps = sorted(
                ((abs(profile.jump(*gap)), gap) for gap in pairwise(profile.positions)), reverse=True
            )
            for _, gap in [each for each in jumps if each[0] >= max(_SUSPECT, 2 * profile.noise)][
                :_MOST_CLIFFS
            ]:
                self._close_in(points, *gap)
        except _Lacking as lacking:
            return lacking.wanted
        return []

    def _need(self, wanted: Wanted) -> None:
        if lacking := [
            (at, runs)
            for at, runs in wanted
            if len(self._runs.get(at, ())) < runs and not self._is_blocked(at)
        ]:
            raise _Lacking(lacking)

    def _usable(self, target: int, low: int, high: int) -> int | None:
        """It, or a value near it that the program accepts."""
        reach = max(min(target - low, high - target) // 3, 1)
        plain = round_near(self._space, target, reach, ALIGNED) if self._space.is_whole else target
        return next(
            (at for at in (target, plain, target + 1) if low < at < high and not self._is_blocked(at)), None
        )

    def _at(self, place: float) -> int:
        space = self._space
        position = first_where(lambda at: place_of(space, at) >= place - 1e-9, 0, space.last)
        digits = tuple(10**power for power in range(len(str(position)), -1, -1))
        return (
            round_near(space, position, position // 50, digits)
            if space.scale and 0 < position < space.last
            else position
        )

    def _survey(self) -> list[int]:
        """At the powers of two, where there are any. Two runs each, and a third where those disagree."""
        space = self._space
        first, last = place_of(space, 0), place_of(space, space.last)
        spacing = math.log(2) * _OCTAVES_APART[self._effort]
        spacing /= 2 ** max(math.ceil(math.log2(_FEWEST_POINTS * spacing / max(last - first, 1e-9))), 0)
        places = (
            step * spacing
            for step in range(math.ceil(first / spacing + 0.3), math.floor(last / spacing - 0.3) + 1)
        )
        targets = sorted({0, *map(self._at, places), space.last})
        neighbours = zip(targets, [-1, *targets], [*targets[1:], space.last + 1], strict=False)
        points = sorted(
            {at for target, low, high in neighbours if (at := self._usable(target, low, high)) is not None}
        )
        self._need([(at, runs) for runs in (1, self._repeats) for at in points])
        profile = self._profile(points)
        self._need([(at, 3) for at, logs in profile.logs.items() if logs[-1] - logs[0] > LEAST_JUMP])
        return points

    def _close_in(self, points: list[int], low: int, high: int) -> None:
        space, trends = self._space, self._profile(points).trends(low, high)
        self._need([(low, 3), (high, 3)])
        trends = [sum(trends) / len(trends)] if trends else []
        while not space.is_narrow(low, high):
            whole = self._profile([*points, low, high]).jump(low, high, trends)
            if abs(whole) < _SUSPECT:
                return
            target = (
                self._at((place_of(space, low) + place_of(space, high)) / 2)
                if space.value(high) > 1.2 * space.value(low)
                else (low + high) // 2
            )
            if (middle := self._usable(min(max(target, low + 1), high - 1), low, high)) is None:
                break
            self._need([(middle, 1)])
            if (half := self._half(points, low, middle, high, trends, whole)) is None:
                break
            low, high = half
        self._need(
            [(at, runs) for runs in range(1, max(CONFIRMING_RUNS, self._repeats) + 1) for at in (high, low)]
        )
        if place_of(space, high) - place_of(space, low) > NARROW:
            self._need([(at, 2) for at in (2 * low - high, 2 * high - low) if 0 <= at <= space.last])

    def _half(
        self, points: list[int], low: int, middle: int, high: int, trends: list[float], whole: float
    ) -> tuple[int, int] | None:
        """One run that is as good as the better end settles it; a disturbed run looks like the worse end."""
        for runs in (1, 2, 3, 4):
            self._need([(middle, runs)])
            profile = self._profile([*points, low, middle, high])
            if middle not in profile.logs:
                return None
            share = profile.jump(low, middle, trends) / whole
            is_better = (share < 0.5) == (profile.is_worse(whole))
            is_clear = abs(share - 0.5) * abs(whole) > 2.5 * profile.noise and abs(share - 0.5) > _KEPT - 0.5
            if (is_clear and runs >= (1 if is_better else 3)) or (runs == 4 and abs(share - 0.5) > 0.25):
                return (low, middle) if share > 0.5 else (middle, high)
        return None
