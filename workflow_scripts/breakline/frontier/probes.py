"""The trials of one replay of a survey: at single points, and along lines that cross the frontier."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from breakline.frontier.evidence import COARSE, Axis, Evidence, verdicts_of
from breakline.laws.fitting import FittedLaw, Quantity
from breakline.search.cases import Case, Runs, Unknown, moved
from breakline.search.landmarks import plain_near
from breakline.search.ranges import first_where

# They spread points evenly in up to three dimensions.
_IRRATIONALS = 0.8191725134, 0.6710436067, 0.5497004779
_T = TypeVar("_T")


@dataclass(frozen=True)
class Line:
    axis: int
    case: Case  # its position along the axis is the guess
    guess: tuple[int, int] | None = None  # positions that should enclose the crossing
    rises: bool = True


class Probes:
    """`memo` outlives a replay, and keeps what was worked out after each sequence of answers."""

    def __init__(
        self,
        axes: Sequence[Axis],
        declared: Sequence[Quantity],
        runs: Runs,
        excludes: Callable[[Case], bool],
        memo: dict[Any, Any],
    ) -> None:
        self.axes, self.known = axes, verdicts_of(runs)
        self._declared, self._runs, self._excludes, self._memo = declared, runs, excludes, memo

    def restart(self, unknown: Unknown) -> None:
        self.path: dict[Case, bool] = {}
        self._unknown, self._answers, self.spent, self._has_skips = unknown, 0, 0, False

    def fails(self, case: Case, likely: bool | None = None) -> bool | None:
        """None if it cannot be tested."""
        if case in self.path:
            return self.path[case]
        is_blocked = case not in self.known and (case in self._runs or self._excludes(case))
        fails = (
            None if is_blocked else self.known[case] if case in self.known else self._unknown(case, 1, likely)
        )
        self._answers = hash((self._answers, case, fails))
        self.spent += case in self._runs or not is_blocked
        self._has_skips |= is_blocked
        if fails is not None:
            self.path[case] = fails
        return fails

    def repeat(self, case: Case, runs: int = 2) -> None:
        """A failure that passes then takes the replay along another path."""
        self.spent += 1
        if 0 < len(self._runs.get(case, ())) < runs:
            self._unknown(case, 1, self.path.get(case, self.known.get(case)))

    def once(self, name: str, work: Callable[[], _T]) -> _T:
        if (key := (name, self._answers)) not in self._memo:
            self._memo[key] = work()
        found: _T = self._memo[key]
        return found

    def evidence(self) -> Evidence:
        return self.once("evidence", lambda: Evidence(self.axes, dict(self.path), self._declared))

    def case_at(self, point: Sequence[float]) -> Case:
        case = []
        for axis, octave in zip(self.axes, point, strict=True):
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

    def spread(self, start: int, stop: int) -> Iterator[list[float]]:
        spans = [axis.octave(axis.space.last) for axis in self.axes]
        return (
            [span * ((0.5 + index * step) % 1) for span, step in zip(spans, _IRRATIONALS, strict=False)]
            for index in range(start, stop)
        )

    def scattered(self, number: int) -> list[Case]:
        return self.once(f"scattered {number}", lambda: list(map(self.case_at, self.spread(0, number))))

    def guess(self, line: Line, law: FittedLaw) -> tuple[int, int]:
        evidence, last = self.evidence(), self.axes[line.axis].space.last

        def verdict(position: int) -> bool | None:
            return law.fails(evidence.values(moved(line.case, line.axis, position)))

        before = first_where(lambda at: verdict(at) is not (not line.rises), 0, last + 1) - 1
        return before, first_where(lambda at: verdict(at) is line.rises, 0, last + 1)

    def near(
        self, line: Line, target: int, reach: int, within: tuple[int, int], likely: bool | None = None
    ) -> tuple[int, bool] | None:
        """The verdict at `target` or, if that cannot be tested, at a position close by."""
        axis = self.axes[line.axis]
        if axis.space.scale and not axis.space.step > 1:
            target = self._plain(
                axis, target, min(reach, int(abs(axis.space.value(target)) * axis.space.precision / 4))
            )
        choices = [target]
        if self._has_skips and moved(line.case, line.axis, target) not in self.path:
            choices = [self._plain(axis, target, reach), target]
        for position in dict.fromkeys((*choices, target + 1, target - 1, target + reach, target - reach)):
            if (
                within[0] < position < within[1]
                and (fails := self.fails(moved(line.case, line.axis, position), likely)) is not None
            ):
                return position, fails
        return None

    def locate(self, line: Line, low: int, high: int, precision: float) -> tuple[int, int]:
        space = self.axes[line.axis].space
        at_low = self.path[moved(line.case, line.axis, low)]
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
                found := self.near(line, middle, max(min(middle - low, high - middle) // 2, 1), (low, high))
            ):
                break
            low, high = (found[0], high) if found[1] == at_low else (low, found[0])
        if precision <= COARSE:
            self.repeat(moved(line.case, line.axis, low if at_low else high))
        return low, high
