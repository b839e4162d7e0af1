"""Narrows a bracket along one line through several axes.

It goes round values that give no verdict exactly as the search along one axis does, through `skips`.
"""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import lru_cache
from itertools import pairwise

from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.climbing import Climb
from breakline.search.conclusion import Reading
from breakline.search.costs import QUICK, share_to_cut
from breakline.search.coverage import likely_passes
from breakline.search.evidence import Bracket, Evidence
from breakline.search.guesses import guessed_in
from breakline.search.landmarks import plain_near
from breakline.search.locate import position_at_share
from breakline.search.policy import Effort
from breakline.search.ranges import first_where
from breakline.search.skips import rule_of_skips, testable_in, testable_near
from breakline.search.space import Hints, Space

Ask = Callable[[int], bool | None]  # whether a position fails; None if it gives no verdict
Seen = Callable[[int], Observation | None]  # It gives what the run of a position has shown besides.
Positions = frozenset[int]


@lru_cache(maxsize=512)
def _evidence(space: Space, ran: Positions, skipped: Positions) -> Evidence:
    seen = [Observation(space.value(at), Outcome.PASS) for at in ran - skipped]
    seen += [Observation(space.value(at), Outcome.SKIPPED) for at in skipped]
    return Evidence(space, seen, Hints())


# Each trial makes a procedure ask all its earlier questions again.
@lru_cache(maxsize=4096)
def _substitute(evidence: Evidence, gap: Bracket, target: int) -> int | None:
    return testable_in(evidence, gap, target)


@lru_cache(maxsize=1024)
def _next_rung(space: Space, seen: tuple[Observation, ...], effort: Effort) -> int | None:
    """Failures below all passes may only refuse small values, so they do not end the climb."""
    first_pass = min((each.value for each in seen if each.outcome is Outcome.PASS), default=math.inf)
    seen = tuple(
        replace(each, outcome=Outcome.PASS) if each.outcome.is_failure and each.value < first_pass else each
        for each in seen
    )
    reading, tried = Reading(space, seen, Hints(effort=effort)), {space.floor(each.value) for each in seen}
    rungs = [*Climb(reading).rungs(), *([] if reading.is_cut_short else [space.last])]
    return next((at for at in rungs if at not in tried), None)


@lru_cache(maxsize=1024)
def _guessed(space: Space, seen: tuple[Observation, ...], bracket: Bracket) -> int | None:
    return guessed_in(Evidence(space, seen, Hints()), bracket)


def middle_of(space: Space, low: int, high: int) -> int:
    """Return a position strictly inside the bracket. It halves the octaves, where there are several."""
    first, second = max(space.value(low), 1), space.value(high)
    middle = (low + high) // 2
    if space.value(low) >= 0 and second > 2 * first and space.scale != "linear" and not space.ordinal:
        middle = space.floor(math.isqrt(first * second))
    middle = min(max(middle, low + 1), high - 1)
    if space.scale:  # a real value with few digits
        return plain_near(space, middle, min(middle - low, high - middle) // 4)
    return middle


@lru_cache(maxsize=16)
def usually_accepted(space: Space) -> list[int]:
    positions = likely_passes(_evidence(space, frozenset(), frozenset()))
    return [at for at in dict.fromkeys([*positions, space.last]) if 0 <= at <= space.last]


def at_octave(space: Space, octave: float) -> int:
    """Return the first position that lies so many doublings above position 0, or else the last."""
    return first_where(lambda at: space.octaves(0, at) >= octave, 0, space.last)


def octaves_to_try(known: Iterable[float], widest: Callable[[float], float]) -> list[float]:
    """Return the fewest octaves that leave no gap among the `known` wider than `widest` of its top."""
    found = []
    for low, high in pairwise(sorted(known)):
        while high - low > widest(high) + 0.01:
            high -= (high - low) / math.ceil((high - low) / widest(high))
            found.append(high)
    return sorted(found)


class Testable:
    """It holds what all lines along one axis have shown of the positions that give a verdict."""

    def __init__(self, space: Space) -> None:
        self.space = space
        self.ran, self.skipped = set[int](), set[int]()

    def evidence(self, skipped_on_line: Positions = frozenset()) -> Evidence:
        """A skip may be due to another axis. So those of other lines count only if all follow a rule."""
        ran = frozenset(self.ran)
        pooled = _evidence(self.space, ran, frozenset(self.skipped - ran) | skipped_on_line)
        return pooled if rule_of_skips(pooled) else _evidence(self.space, ran, skipped_on_line)

    def likely_near(self, position: int) -> int:
        return testable_near(self.evidence(), position) if self.skipped else position


class Line:
    """It tries the positions of one axis, with all other axes fixed."""

    def __init__(self, testable: Testable, ask: Ask, seen: Seen = lambda _: None) -> None:
        self._seen = seen
        self.space, self._testable, self._ask = testable.space, testable, ask
        self.verdicts: dict[int, bool] = {}
        self._skipped = set[int]()

    def at(self, position: int) -> bool | None:
        verdict = self._ask(position)
        if verdict is None:
            self._skipped.add(position)
        else:
            self.verdicts[position] = verdict
            self._testable.ran.add(position)
        if self.verdicts:  # or else another axis may be what is refused
            self._testable.skipped |= self._skipped
        return verdict

    def near(self, target: int, within: Bracket, most_tries: float = math.inf) -> int | None:
        """Find a position inside the bracket that gives a verdict: the target, or one in its place."""
        tries = 0
        while tries < most_tries:
            tries += 1
            position: int | None = target if within[0] < target < within[1] else None
            if self._skipped or self._testable.skipped:
                position = _substitute(self._testable.evidence(frozenset(self._skipped)), within, target)
            if position is None or self.at(position) is not None:
                return position
        return None

    def any_position(self) -> int | None:
        """Find a position that gives a verdict, among the values that most programs accept."""
        return next((at for at in usually_accepted(self.space) if self.at(at) is not None), None)

    def around(self, target: int, most_tries: int) -> int | None:
        """Find a position close to the target that gives a verdict."""
        reach = max(abs(self.space.value(target)) // self.space.step // 8, 2)
        target = self._testable.likely_near(target)
        return self.near(
            target, (max(target - reach, -1), min(target + reach, self.space.last + 1)), most_tries
        )

    def outermost(self, start: int, end: int) -> int:
        """Go from a position with a verdict to the one nearest to that end of the axis which has one."""
        self.at(start)
        if self.at(end) is not None:
            return end
        while (found := self.near(end, (start, end + 1) if end else (-1, start))) is not None:
            start = found
        return start

    def narrow(
        self,
        low: int,
        high: int,
        *,
        high_fails: bool = True,
        precision: float = 0,
        aim: Callable[[int, int], int | None] | None = None,
        is_like_high: Callable[[int, int, int], bool | None] | None = None,
    ) -> Bracket:
        """Narrow a bracket to neighbours or to `precision`, or until nothing inside can be tested.

        `aim` may choose the next position in a bracket. `is_like_high(low, position, high)` takes the place
        of the verdict where that is relative, as of a metric; None from it ends the narrowing.
        """
        space = self.space
        while not self._is_within(low, high, precision):
            target = aim(low, high) if aim else None
            if target is None:
                target = self.guessed(low, high) or self.towards_the_cheaper(low, high)
            if target is None:
                target = middle_of(space, low, high)
            position = self.near(target, (low, high))
            if position is None:
                break
            side = (
                is_like_high(low, position, high) if is_like_high else self.verdicts[position] == high_fails
            )
            if side is None:
                break
            if side:
                high = position
            else:
                low = position
        return low, high

    def _cost(self, position: int) -> float:
        seen = self._seen(position)
        return max(seen.seconds, QUICK) if seen else 0

    def _observations(self) -> tuple[Observation, ...]:
        """Return its trials as the search along one axis takes them."""
        found = [Observation(self.space.value(at), Outcome.SKIPPED) for at in self._skipped]
        for position, fails in self.verdicts.items():
            seen = self._seen(position) or Observation(0, Outcome.ERROR)
            outcome = seen.outcome if seen.outcome.is_failure else Outcome.ERROR
            value = self.space.value(position)
            found.append(replace(seen, value=value, outcome=outcome if fails else Outcome.PASS))
        return tuple(found)

    def climb(self, effort: Effort) -> Bracket | None:
        """Go up from the cheap end, as far as is worth it. Return the first step from pass to failure."""
        self.at(0)
        while (position := _next_rung(self.space, self._observations(), effort)) is not None:
            self.at(position)
        tried = pairwise(sorted(self.verdicts))
        return next(((low, high) for low, high in tried if self.verdicts[high] > self.verdicts[low]), None)

    @property
    def grows_expensive(self) -> bool:
        return max(map(self._cost, self.verdicts), default=0) > 2 * max(self._cost(0), QUICK)

    def guessed(self, low: int, high: int) -> int | None:
        """Return the position at which the messages or the memory of expensive trials put the boundary."""
        if max(self._cost(low), self._cost(high)) <= QUICK:
            return None
        return _guessed(self.space, self._observations(), (low, high))

    def towards_the_cheaper(self, low: int, high: int) -> int | None:
        """Choose a position nearer the cheaper end, if one end costs far more than the other."""
        share = share_to_cut(self._cost(low), self._cost(high))
        if share == 0.5:
            return None
        position = position_at_share(self.space, low, high, share)
        return plain_near(self.space, position, min(position - low, high - position) // 4)

    def _is_within(self, low: int, high: int, precision: float) -> bool:
        first, second = self.space.value(low), self.space.value(high)
        if self.space.is_narrow(low, high):
            return True
        return not self.space.ordinal and second - first <= precision * min(abs(first), abs(second))
