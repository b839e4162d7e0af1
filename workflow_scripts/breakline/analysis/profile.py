"""A measurement along one axis, in logarithms, and the steps in it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import combinations, pairwise
from statistics import fmean, median
from typing import NamedTuple

from breakline import tuning

LEAST_JUMP = math.log(1.5)
CONFIRMING_RUNS = 5
NARROW = 0.002  # a gap in the logarithm across which no trend matters
CLOSE = 0.1  # likewise, across which none explains a step
_LEAST_WIDE_JUMP = 1.7 * LEAST_JUMP
_TREND_POINTS, _TREND_SPACING = 4, 0.3  # on each side of a gap, and the least logarithm between them
_BEND = 0.5  # between the exponents of two halves
WIDEST_STEP = 1.2  # in the logarithm; across more, a bend may pass for a step


class Step(NamedTuple):
    low: int
    high: int
    jump: float  # the logarithm, beyond the trend; negative for a drop


def robust_slope(points: Sequence[tuple[float, float]]) -> float:
    """Return Theil and Sen's estimate, the median of the slopes between all pairs of points."""
    return median((y2 - y1) / (x2 - x1) for (x1, y1), (x2, y2) in combinations(points, 2))


class Profile:
    def __init__(
        self,
        places: Mapping[int, float],
        runs: Mapping[int, Sequence[float]],
        resolution: float = 0,
        *,
        higher_is_better: bool = False,
    ) -> None:
        """Take each position's place on the axis's own logarithmic scale, and what was measured there.

        Differences of a few times the `resolution` are rounding.
        """
        self.places, self._resolution, self.sign = places, resolution, -1 if higher_is_better else 1
        self.logs = {
            at: sorted(map(self.log_of, own))
            for at, own in sorted(runs.items())
            if own and min(own) + resolution > 0 <= min(own)
        }
        self.positions = list(self.logs)
        self._levels: dict[int, float] = {}

    def best(self, position: int) -> float:
        """Return the mean of the runs near the best, since a disturbed run is always a worse one."""
        return fmean(self._near_best(position))

    def _near_best(self, position: int) -> list[float]:
        logs = self.logs[position][:: self.sign]
        return [each for each in logs if abs(each - logs[0]) < max(LEAST_JUMP, 4 * self.noise)]

    def level(self, position: int) -> float:
        """Return the logarithm that stands for a position: the best, unless most of many runs are worse."""
        if position not in self._levels:
            logs, near = self.logs[position], self._near_best(position)
            is_best_usual = len(logs) < CONFIRMING_RUNS or 2 * len(near) > len(logs)
            self._levels[position] = fmean(near) if is_best_usual else median(logs)
        return self._levels[position]

    def log_of(self, number: float) -> float:
        return math.log(max(number, self._resolution / 2))

    def typical(self, position: int) -> float:
        """Return the position's level in the units in which it was measured."""
        return 0 if (value := math.exp(self.level(position))) < 0.51 * self._resolution else value

    @cached_property
    def noise(self) -> float:
        """Estimate the standard deviation of a run, from the gaps between repeats."""
        gaps = [abs(a - b) for own in self.logs.values() for a, b in combinations(own[:CONFIRMING_RUNS], 2)]
        return 1.05 * median(gaps) if gaps else 0

    def is_worse(self, jump: float) -> bool:
        return jump * self.sign > 0

    def _beside(self, start: int, direction: int, distance: float) -> int | None:
        """Return the nearest position that is at least so far away."""
        place, key = self.places[start] + direction * distance, self.places.__getitem__
        index = (
            bisect_left(self.positions, place, key=key)
            if direction > 0
            else bisect_right(self.positions, place, key=key) - 1
        )
        return self.positions[index] if 0 <= index < len(self.positions) else None

    def _trend(self, start: int, direction: int) -> float | None:
        chosen = [start]
        while (
            len(chosen) < _TREND_POINTS
            and (at := self._beside(chosen[-1], direction, _TREND_SPACING)) is not None
        ):
            chosen.append(at)
        slopes = [
            (self.level(b) - self.level(a)) / (self.places[b] - self.places[a]) for a, b in pairwise(chosen)
        ]
        return median(slopes) if slopes else None

    def trends(self, low: int, high: int) -> list[float]:
        return [slope for slope in (self._trend(low, -1), self._trend(high, 1)) if slope is not None]

    def _local_slopes(self, low: int, high: int) -> list[float]:
        """Return the slopes just beside the gap, which keep up with growth faster than any power."""
        width, slopes = self.places[high] - self.places[low], []
        if not NARROW < width < _TREND_SPACING:
            return []
        for end, direction in ((low, -1), (high, 1)):
            at = self._beside(end, direction, 0.6 * width)
            if at is not None and abs(distance := self.places[at] - self.places[end]) <= 2 * width:
                slopes.append((self.level(at) - self.level(end)) / distance)
        return slopes

    def jump(self, low: int, high: int, trends: Sequence[float] | None = None) -> float:
        """Return the rise that no trend explains. A bend from one trend to the other is no jump."""
        width, rise = self.places[high] - self.places[low], self.level(high) - self.level(low)
        if abs(math.exp(self.level(high)) - math.exp(self.level(low))) <= 3 * self._resolution:
            return 0
        slopes = (
            [*self.trends(low, high), *self._local_slopes(low, high)] if trends is None else trends
        ) or [0]
        return max(rise - max(slopes) * width, 0) + min(rise - min(slopes) * width, 0)

    def beyond_noise(self, runs: int) -> float:
        """Return the least jump that counts between two values with so many runs each."""
        return max(LEAST_JUMP, tuning.JUMP_IN_NOISES * self.noise * math.sqrt(2 / runs))

    def _is_step(self, low: int, high: int, runs: int) -> bool:
        width, trends = self.places[high] - self.places[low], self.trends(low, high)
        if width < CLOSE:
            return abs(self.jump(low, high)) >= self.beyond_noise(runs)
        least = max(_LEAST_WIDE_JUMP, self.beyond_noise(runs))
        if len(trends) == 2:
            return abs(self.jump(low, high)) >= least
        # At an end of the range, as from one node to two, the missing trend may be flat.
        return (
            high - low == 1
            and min(abs(self.jump(low, high, [*trends, 0])), abs(self.jump(low, high))) >= least
        )

    def confirmed_steps(self) -> list[Step]:
        """Return the steps between values that were run often, and most of whose runs do not overlap."""
        often = [at for at in self.positions if len(self.logs[at]) >= CONFIRMING_RUNS]
        return [
            Step(low, high, self.jump(low, high))
            for low, high in pairwise(often)
            if (high - low == 1 or self.places[high] - self.places[low] <= WIDEST_STEP)
            and self._is_step(low, high, CONFIRMING_RUNS)
            and self._are_apart(low, high)
        ]

    def _are_apart(self, low: int, high: int) -> bool:
        under, over = sorted((self.logs[low], self.logs[high]), key=median)
        return sum(a < b for a in under for b in over) >= 0.75 * len(under) * len(over)

    def steps(self) -> list[Step]:
        """Find steps in a grid's data. The next values on both sides must bear each one out."""
        found, positions = [], self.positions
        for index, (low, high) in enumerate(pairwise(positions)):
            # This spares a long grid the work.
            is_slight = abs(self.level(high) - self.level(low)) < LEAST_JUMP
            if is_slight and self.places[high] - self.places[low] < NARROW:
                continue
            if not self._is_step(low, high, min(len(self.logs[low]), len(self.logs[high]))):
                continue
            before, after = positions[max(index - 1, 0)], positions[min(index + 2, len(positions) - 1)]
            jump, trends = self.jump(low, high), self.trends(low, high)
            wider = self.jump(before, high, trends), self.jump(low, after, trends)
            if jump and all(each / jump > 0.5 for each in wider):
                found.append(Step(low, high, jump))
        return found

    def exponent(self) -> tuple[float, int, bool] | None:
        """Return the power of growth in the upper half, where that half begins, and whether it is steady."""
        if len(self.positions) < 3:
            return None
        middle = (self.places[self.positions[0]] + self.places[self.positions[-1]]) / 2
        upper = [at for at in self.positions if self.places[at] >= middle]
        upper = upper if len(upper) > 2 else self.positions[-3:]
        spaced = {round(self.places[at] / _TREND_SPACING): at for at in upper}.values()
        points = [(self.places[at], self.level(at)) for at in spaced]
        if len(points) < 2:
            return None
        half = len(points) // 2
        early, late = (
            (robust_slope(each) for each in (points[: half + 1], points[half:]))
            if len(points) > 2
            else (0, 0)
        )
        return robust_slope(points), min(spaced), abs(late - early) <= _BEND + 4 * self.noise
