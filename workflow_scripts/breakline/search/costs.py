"""What a trial will cost, going by those that have run."""

import math
from collections.abc import Sequence
from functools import cached_property
from statistics import median
from typing import NamedTuple

from breakline import tuning
from breakline.model.boundaries import Observation
from breakline.search.early_ends import seconds_by_which_it_fails
from breakline.search.space import Hints, Space

QUICK = 1.0  # seconds; shorter trials count as equal, so that their jitter steers no search
NEGLIGIBLE = 10.0  # node-seconds, on which nothing is worth saving
_APART = 0.9  # octaves between two samples, from which their growth is more than noise
_WORTH_AN_EARLY_END = 2  # A whole pass must take so many times as long.
_STEEPEST = 4  # power of the size
_FURTHEST = 200  # doublings; a float holds no more than about a thousand

Place = tuple[float, ...]  # in octaves along each axis


class Sample(NamedTuple):
    place: Place
    seconds: float


def extrapolate(samples: Sequence[Sample], place: Place, unknown_growth: float) -> float:
    """Estimate seconds from the nearest sample, by the power that joins it to one well apart.

    In other directions the seconds double `unknown_growth` times in each octave upwards.
    """
    nearest = min(samples, key=lambda each: math.dist(each.place, place))
    step = [to - start for to, start in zip(place, nearest.place, strict=True)]
    doublings = 0.0
    if apart := [each for each in samples if math.dist(each.place, nearest.place) >= _APART]:
        other = min(apart, key=lambda each: math.dist(each.place, place))
        length = math.dist(other.place, nearest.place)
        direction = [(to - start) / length for to, start in zip(other.place, nearest.place, strict=True)]
        along = sum(part * unit for part, unit in zip(step, direction, strict=True))
        power = math.log2(other.seconds / nearest.seconds) / length
        doublings = along * min(max(power, -_STEEPEST), _STEEPEST)
        step = [part - along * unit for part, unit in zip(step, direction, strict=True)]
    doublings += unknown_growth * sum(part for part in step if part > 0)
    return nearest.seconds * 2 ** min(doublings, _FURTHEST)


def share_to_cut(low_cost: float, high_cost: float) -> float:
    """Return where the next trial tells most for its cost: 0.5 is the middle, and 0 the low end.

    This is close to the best both where failures cost more than passes, and where cost grows with the value.
    """
    cheaper, dearer = sorted((low_cost, high_cost))
    if dearer <= NEGLIGIBLE or not cheaper:
        return 0.5
    share = min(1 / math.log2(2 * dearer / cheaper), 0.5)
    if dearer > tuning.FAR_MORE_EXPENSIVE * cheaper:
        share = min(share, tuning.SHARE_BESIDE_THE_CHEAP_END)
    return share if low_cost < high_cost else 1 - share


def cost_of_a_halving(low_cost: float, high_cost: float) -> float:
    """Return what it takes on average to halve a bracket whose ends cost this."""
    share = share_to_cut(low_cost, high_cost)
    bits = -share * math.log2(share) - (1 - share) * math.log2(1 - share)
    return (share * high_cost + (1 - share) * low_cost) / bits


class Costs:
    """It estimates the node-seconds of the positions of one axis."""

    def __init__(self, space: Space, seen: Sequence[Observation], hints: Hints) -> None:
        self._space, self._hints = space, hints
        self._every = [each for each in seen if each.outcome.is_evidence]
        self._seen = [each for each in self._every if not each.ended_early]

    @cached_property
    def _estimates_at_the_ends(self) -> list[float]:
        return [self._estimated(self._space.value(end)) for end in (0, self._space.last)]

    @cached_property
    def matter(self) -> bool:
        """Tell whether any trial takes long. If not, all trials count as equal."""
        if any(each.seconds >= QUICK for each in self._seen):
            return True
        return bool(self._hints.seconds) and max(self._estimates_at_the_ends) > QUICK

    @cached_property
    def fall_with_the_value(self) -> bool:
        """Tell whether larger values cost less, which only the user's estimate can say beforehand."""
        low, high = self._estimates_at_the_ends
        return not self._space.ordinal and 2 * high * self.nodes(self._space.last) < low * self.nodes(0)

    def _estimated(self, value: int) -> float:
        return max(self._hints.seconds(value) if self._hints.seconds else 0, QUICK)

    def nodes(self, position: int) -> int:
        return self._hints.nodes(self._space.value(position)) if self._hints.nodes else 1

    def _place(self, position: int) -> Place:
        return (self._space.octave(position),)

    @cached_property
    def _measured(self) -> dict[bool, dict[int, float]]:
        """Return the usual seconds of each position, by whether it failed."""
        runs: dict[bool, dict[int, list[float]]] = {False: {}, True: {}}
        for each in self._seen:
            if (position := self._space.position(each.value)) is not None:
                runs[each.outcome.is_failure].setdefault(position, []).append(max(each.seconds, QUICK))
        return {fails: {at: median(own) for at, own in runs[fails].items()} for fails in runs}

    @cached_property
    def _samples(self) -> dict[bool, list[Sample]]:
        """Return the times as multiples of the user's estimate, whose shape serves until trials differ."""
        samples: dict[bool, list[Sample]] = {False: [], True: []}
        for fails, measured in self._measured.items():
            for position, seconds in measured.items():
                share = seconds / self._estimated(self._space.value(position))
                samples[fails].append(Sample(self._place(position), share))
        return samples

    def _seconds(self, position: int, fails: bool) -> float:
        if position in self._measured[fails]:
            return self._measured[fails][position]
        estimate, place = self._estimated(self._space.value(position)), self._place(position)
        own = self._samples[fails] or self._samples[not fails]
        if not own:
            return estimate
        growth = 0.0 if self._hints.seconds else 1.0
        if fails and (passes := self._samples[False]):  # failures are taken to grow as the passes do
            start = own[0].place
            growth = math.log2(
                extrapolate(passes, (start[0] + 1,), growth) / extrapolate(passes, start, growth)
            )
        return estimate * extrapolate(own, place, growth)

    @cached_property
    def _enough(self) -> float | None:
        return seconds_by_which_it_fails(self._every) if self._hints.may_end_early and self.matter else None

    def early_end(self, position: int) -> float | None:
        """Return the seconds after which a trial here may be ended, if that saves most of a pass."""
        if not self._enough or self._seconds(position, False) <= _WORTH_AN_EARLY_END * self._enough:
            return None
        value = self._space.value(position)
        is_among_failures = any(each.value <= value and each.outcome.is_failure for each in self._every)
        return None if is_among_failures else self._enough

    def of(self, position: int, *, fails: bool, is_whole: bool = False) -> float:
        seconds = (not fails and not is_whole and self.early_end(position)) or self._seconds(position, fails)
        return self.nodes(position) * max(min(seconds, self._hints.time_limit), QUICK)

    @cached_property
    def negligible(self) -> float:
        """Nothing is saved by leaving out a trial that costs about as little as any."""
        each = (seconds * self.nodes(at) for own in self._measured.values() for at, seconds in own.items())
        return max(NEGLIGIBLE, 2 * min(each, default=0))

    def is_dear(self, position: int, *, fails: bool) -> bool:
        return self.matter and self.of(position, fails=fails) > self.negligible
