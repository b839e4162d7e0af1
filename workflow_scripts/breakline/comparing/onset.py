"""Tells a fault from round-off. Round-off begins in the last digits and grows smoothly; a fault jumps."""

import math
from collections.abc import Callable, Sequence

from breakline import tuning
from breakline.comparing.fields import Step
from breakline.comparing.measuring import Gap
from breakline.model.divergence import Likeness

Elsewhere = Callable[[Step], float]  # It gives the size to which round-off has grown in other fields.
Finding = tuple[Likeness, Gap | None]  # The gap is the first that is not round-off.
_FASTEST = 0.32  # Chaos adds at most so many decades in a step, which is a doubling.


def _decades(size: float, base: float) -> float:
    return math.log10(size / base) if size > base > 0 else 0


def _carried_over(gaps: Sequence[Gap], at: int, level: float, elsewhere: Elsewhere) -> float:
    """Other fields explain no more growth than their own, so chaos in one hides no fault in another."""
    if gaps[at].step == 0:
        return 0
    now, before = elsewhere(gaps[at].step), elsewhere(gaps[at - 1].step) if at else 0
    return (
        min(tuning.SPREAD_OF_ROUND_OFF * now, max(level, gaps[at].noise) * now / before)
        if before
        else tuning.SPREAD_OF_ROUND_OFF * now
    )


def _allowed_rise(gap: Gap, reached: float, *, is_first: bool) -> float:
    """Return the decades by which a gap may rise at one step. They are fewer where nothing has grown yet."""
    if reached > gap.noise:
        return tuning.SMOOTH_LEAP
    if gap.unchanged > 0.9 and gap.noise > 1e-9:
        return 0.5
    return min(1, _decades(tuning.SATURATED, gap.noise)) if is_first else 1


def _share_of_the_run(gaps: Sequence[Gap], at: int) -> float:
    """Return the share of the steps so far that lies since the previous output."""
    start, previous, step = (gaps[each].step or 0 for each in (0, max(at - 1, 0), at))
    return (step - previous) / (step - start) if at and start <= previous <= step > start else 1


def _jump(gaps: Sequence[Gap], at: int, reached: float, level: float) -> Likeness:
    """Judge a difference that has risen by more than is allowed."""
    gap, rise, share = gaps[at], _decades(gaps[at].size, reached), _share_of_the_run(gaps, at)
    later = [_decades(each.size, gap.size) for each in gaps[at + 1 :]]
    if gap.pair[0].ids is not None and gap.size > 0.9 and reached > max(gap.noise, tuning.MOVES_A_COUNT):
        return Likeness.ROUND_OFF  # A particle has left a periodic box in one run only.
    if gap.unchanged > (0.5 if rise > tuning.KICK else 0.9) or (
        gap.step == 0 and rise > tuning.SMOOTH_LEAP and not at
    ):
        return Likeness.DIFFERS  # Grown round-off would be everywhere, and would have needed time.
    if later and later[0] > rise / 2 and share > 0.1:
        return Likeness.ROUND_OFF  # It grows as fast afterwards.
    is_growing = level > 100 * gap.noise or (level > 1e-11 and max(later, default=0) > 1.5)
    if is_growing and rise < tuning.KICK and gap.size < 10 * tuning.SATURATED:
        return Likeness.ROUND_OFF
    steps = gap.step - ((gaps[at - 1].step or 0) if at else 0) if isinstance(gap.step, int) else math.inf
    # Had it grown evenly since the start, its share of the decades would fall between these two outputs.
    if rise > max(
        tuning.SMOOTH_LEAP,
        min(_FASTEST * abs(steps), tuning.SMOOTH_LEAP + 2 * share * _decades(gap.size, 1e-16)),
    ):
        return Likeness.DIFFERS
    if len(later) > 1 and rise > tuning.SMOOTH_LEAP and max(later[:2]) < rise / 4:
        has_room = gap.size < tuning.SATURATED or max(later) > max(later[:2]) + 1
        if has_room and not (level and share < 0.5):
            return Likeness.DIFFERS  # Chaos that fast would not pause before it has run its course.
    return Likeness.ROUND_OFF if reached > gap.noise and share < 0.5 else Likeness.CANNOT_TELL


def onset(gaps: Sequence[Gap], floor: float = 0, elsewhere: Elsewhere = lambda _: 0) -> Finding:
    """Judge one field. A solver that stops at a tolerance may leave an error of the size `floor`."""
    level = 0.0
    for at, gap in enumerate(gaps):
        is_a_count = not gap.noise
        if gap.size == math.inf or (is_a_count and gap.size and elsewhere(gap.step) < tuning.MOVES_A_COUNT):
            return Likeness.DIFFERS, gap
        reached = max(level, gap.noise, floor, _carried_over(gaps, at, level, elsewhere))
        if not is_a_count and _decades(gap.size, reached) > _allowed_rise(gap, reached, is_first=not at):
            verdict = Likeness.DIFFERS if floor and gap.step is None else _jump(gaps, at, reached, level)
            if verdict is not Likeness.ROUND_OFF:
                return verdict, gap
        level = max(level, gap.size)
    return Likeness.ROUND_OFF if level else Likeness.IDENTICAL, None


def beyond_tolerance(gaps: Sequence[Gap], tolerance: float) -> Finding:
    if first := next((gap for gap in gaps if gap.size > tolerance), None):
        return Likeness.DIFFERS, first
    return Likeness.ROUND_OFF if any(gap.size for gap in gaps) else Likeness.IDENTICAL, None
