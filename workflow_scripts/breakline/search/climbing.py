"""Comes from the cheap end of a range, a rung at a time, so that no trial costs far more than the last."""

from collections.abc import Iterator
from functools import lru_cache

from breakline import tuning
from breakline.search.chance import Chance
from breakline.search.conclusion import Reading
from breakline.search.evidence import Evidence
from breakline.search.guesses import guesses
from breakline.search.landmarks import plain_near, powers, round_near
from breakline.search.memory_scatter import MemoryScatter
from breakline.search.pattern import STEADY, Pattern
from breakline.search.ranges import first_where
from breakline.search.skips import is_closed, testable_in, testable_near
from breakline.search.space import Space
from breakline.search.steps import Steps

# While every trial is quick: values that bisection would try in any case.
_SCOUTS = (2**8, 2**16, 2**24)
_OFTEN_ACCEPTED = (2**8, 840, 24_000)  # while none has run
_FEWEST_POSITIONS = 16
_MANY_FACTORS = (21_000, 840, 24)
_RUNGS_SIDE_BY_SIDE = 3


@lru_cache(maxsize=256)
def _beyond(space: Space, start: int, octaves: float, is_mirrored: bool) -> int:
    """Return the first distance that lies so many octaves beyond `start`, or else the last."""

    def is_beyond(distance: int) -> bool:
        ends = (space.last - distance, space.last - start) if is_mirrored else (start, distance)
        return space.octaves(*ends) >= octaves

    return first_where(is_beyond, min(start + 1, space.last), space.last)


class Climb:
    """It comes up from the cheap end of the range, and works in distances from there."""

    def __init__(self, reading: Reading) -> None:
        self._reading, self._evidence = reading, reading.whole
        self._space, self._costs = reading.whole.space, reading.whole.costs
        self._reached = max(map(self._turn, self._evidence.tested), default=0)

    def _turn(self, position: int) -> int:
        return self._space.last - position if self._costs.fall_with_the_value else position

    def first(self) -> int:
        return testable_near(self._evidence, self._turn(0))

    def rungs(self) -> list[int]:
        """Return the positions to try before any other, or none once it has climbed far enough."""
        evidence = self._evidence
        if self._reached == self._space.last or self._turn(self._space.last) in evidence.skips:
            return []
        if not self._costs.matter or not evidence.tested:
            return self._scouts()
        if not self._space.has_sizes:
            return []
        if self._reading.is_cut_short and not self._is_next_rung_cheap():
            room = self._room_wanted()
            return [] if room is None else self._testable(room)
        rungs = self._expected() or self._guessed() or [*self._other_values(), *self._further_rungs()]
        return [at for at in rungs if at not in evidence.latest and not evidence.is_untestable(at)]

    def _scouts(self) -> list[int]:
        evidence, space = self._evidence, self._space
        if evidence.flips or evidence.hints.prior.expected or not space.is_whole:
            return []
        least = 4 * max(space.value(self._reached), 1)
        values = _SCOUTS if evidence.tested else _OFTEN_ACCEPTED
        positions = (space.floor(each) for each in values if least <= each <= space.high // 4)
        return [at for at in positions if at > 0 and not evidence.is_untestable(at)][:1]

    def _octaves(self, near: int, far: int) -> float:
        return self._space.octaves(*sorted((self._turn(near), self._turn(far))))

    def _beyond(self, start: int, octaves: float) -> int:
        return _beyond(self._space, start, octaves, self._costs.fall_with_the_value)

    def _cost(self, distance: int) -> float:
        return self._costs.of(self._turn(distance), fails=self._evidence.fails(self._turn(self._reached)))

    def _rung_after(self, start: int) -> int:
        """Take a long stride if it costs little more than the last, and else the next power of two."""
        fails = self._evidence.fails(self._turn(self._reached))
        far = self._beyond(start, tuning.STRIDE_AMONG_FAILURES if fails else tuning.STRIDE_AMONG_PASSES)
        if self._cost(far) <= max(2 * self._cost(start), self._costs.negligible):
            play = (far - start) // 12 if far < self._space.last else 0
            return self._turn(plain_near(self._space, self._turn(far), play))
        near, twos = self._beyond(start, tuning.SHORTEST_STRIDE), map(self._turn, powers(self._space, 2))
        rung = min((at for at in twos if near <= at <= far), default=self._beyond(start, 1))
        return (
            self._space.last if self._octaves(rung, self._space.last) < tuning.SHORTEST_STRIDE / 2 else rung
        )

    def _is_next_rung_cheap(self) -> bool:
        return self._cost(self._rung_after(self._reached)) <= self._costs.negligible

    def _testable(self, distance: int) -> list[int]:
        """Return the position at this distance, or a testable one in its place."""
        beyond = self._beyond(distance, 1) + 1
        low, high = sorted((self._turn(self._reached), self._turn(beyond)))
        found = testable_in(self._evidence, (low, high), self._turn(distance))
        return [] if found is None else [found]

    def _further_rungs(self) -> Iterator[int]:
        rung = self._rung_after(self._reached)
        if rung == self._space.last or not (found := self._testable(rung)):
            yield self._turn(self._space.last)
            return
        yield from found
        for _ in range(_RUNGS_SIDE_BY_SIDE - 1):
            rung = self._rung_after(rung)
            if self._cost(rung) <= self._costs.negligible:
                yield self._turn(rung)

    def _other_values(self) -> list[int]:
        """Rungs are powers of two. A program that fails only at other values would pass them all."""
        space, evidence = self._space, self._evidence
        if not space.is_whole or evidence.failures or evidence.skips:
            return []
        near = space.value(self._reached) // tuning.CHEAPER_OTHER_VALUES
        odd = space.floor(near | 1)
        aligned = round_near(space, odd, odd // 4, _MANY_FACTORS)
        cheap = 2 * self._cost(self._reached) / tuning.CHEAPER_OTHER_VALUES
        return [at for at in (odd, aligned) if 0 < at < self._reached and self._cost(at) < cheap]

    def _expected(self) -> list[int]:
        """Where the baseline or other rows put a boundary, there is no need to feel the way."""
        evidence = self._evidence
        ends = sorted(self._turn(end) for bracket in evidence.expected[:1] for end in bracket)
        return [self._turn(at) for at in ends if at > self._reached and self._turn(at) not in evidence.skips][
            :1
        ]

    def _guessed(self) -> list[int]:
        """Go straight to where memory will run out, if that is no further than a long stride."""
        furthest = self._beyond(self._reached, tuning.STRIDE_AMONG_PASSES)
        ahead = (each.first_failing + each.doubt for each in guesses(self._evidence))
        return [
            at for at in ahead if self._reached < at <= furthest and not self._evidence.is_untestable(at)
        ][:1]

    def _room_wanted(self) -> int | None:
        """A boundary is checked on both sides, and a rule or a rate needs values to show in."""
        if self._reading.evidence.hints.prior.from_baseline and (further := self._expected_further()):
            return further
        within: Evidence = self._reading.evidence
        (first, *others), fewest = self._reading.hypotheses, min(_FEWEST_POSITIONS, self._space.last)
        if isinstance(first, MemoryScatter):
            return None
        if others or not isinstance(first, Steps):
            onset = min(self._distance_of(within, at) for at in within.failures)
            is_sparse = isinstance(first, Pattern) and not first.scoped and len(within.failing) < STEADY
            room = max(self._beyond(onset, tuning.ROOM_FOR_A_PATTERN * (3 if is_sparse else 1)), fewest)
            is_doubtful = isinstance(first, Chance) and first.is_rare
            return self._rung_after(self._reached) if is_doubtful or self._reached < room else None
        if not all(is_closed(within, flip) for flip in within.flips):
            return None
        outermost = max(self._distance_of(within, at) for flip in within.flips for at in flip)
        if self._reached >= max(self._beyond(outermost, tuning.ROOM_FOR_CHECKS / 2), outermost + 2):
            return None
        return self._beyond(self._reached, tuning.ROOM_FOR_CHECKS)

    def _expected_further(self) -> int | None:
        """Return the distance of the baseline's next boundary, if it has a further one."""
        ends = (self._turn(end) for bracket in self._evidence.expected for end in bracket)
        return min((at for at in ends if at > self._reached), default=None)

    def _distance_of(self, within: Evidence, position: int) -> int:
        return self._turn(self._space.floor(within.space.value(position)))
