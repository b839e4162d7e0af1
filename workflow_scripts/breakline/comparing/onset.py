"""Tells a fault from round-off. Round-off begins in the last digits and grows smoothly; a fault jumps."""

import math
from collections.abc import Callable, Sequence

from breakline.comparing.measuring import Gap
from breakline.model.divergence import Likeness

Explained = Callable[[float | None], float]  # It gives the size that round-off has reached by a step.
_LEAP = 2  # A smooth difference may rise by so many decades from one output to the next.
_FASTEST = 0.32  # Chaos adds at most so many decades in a step, which is a doubling.
_UNCHANGED = 0.5  # Round-off that has grown large leaves fewer values than this untouched.
_MOVES_A_COUNT = 1e-7  # From this size on, round-off may change whole numbers too.


def _decades(size: float, base: float) -> float:
    return math.log10(size / base) if size > base else 0


def _steps_between(first: Gap | None, second: Gap) -> float:
    """Times say nothing of the steps between them."""
    if second.step is None or not float(second.step).is_integer():
        return math.inf
    return second.step - (first.step or 0 if first else 0)


def _jump(gaps: Sequence[Gap], at: int, reached: float) -> Likeness:
    """Judge a difference that has risen by more than a leap."""
    gap, rise = gaps[at], _decades(gaps[at].size, reached)
    if (
        at + 1 < len(gaps)
        and _decades(gaps[at + 1].size, gap.size) > rise / 2
        and not gap.unchanged > _UNCHANGED
    ):
        return Likeness.ROUND_OFF  # It grows as fast afterwards.
    if gap.unchanged > _UNCHANGED and not gap.pair[0].last_digit > 1e-5:
        return Likeness.DIFFERS
    if rise > _LEAP + _FASTEST * _steps_between(gaps[at - 1] if at else None, gap):
        return Likeness.DIFFERS
    # Had it grown evenly since the start, this much of its growth would fall between these two outputs.
    start, previous = gaps[0].step or 0, gaps[at - 1].step or 0 if at else 0
    share = ((gap.step or 0) - previous) / ((gap.step or 0) - start) if at and gap.step != start else 1
    if rise > _LEAP + 2 * share * _decades(gap.size, gap.epsilon):
        return Likeness.DIFFERS
    return Likeness.ROUND_OFF if at and reached > gap.noise and share < 0.5 else Likeness.CANNOT_TELL


def onset(gaps: Sequence[Gap], explained: Explained) -> tuple[Likeness, Gap | None]:
    """Return the verdict on one field, and the gap at which it is no longer round-off."""
    largest = 0.0
    for at, gap in enumerate(gaps):
        if gap.size == math.inf:
            return Likeness.DIFFERS, gap
        elsewhere = explained(gap.step)
        if not gap.epsilon:
            if gap.size and elsewhere < _MOVES_A_COUNT:
                return Likeness.DIFFERS, gap
        else:
            reached = max(largest, gap.noise, elsewhere)
            # Where nothing has grown yet, the allowance for noise leaves less room for a leap.
            leap = _LEAP if reached > gap.noise else _LEAP / 2
            if (
                _decades(gap.size, reached) > leap
                and (found := _jump(gaps, at, reached)) is not Likeness.ROUND_OFF
            ):
                return found, gap
        largest = max(largest, gap.size)
    return Likeness.ROUND_OFF if largest else Likeness.IDENTICAL, None


def beyond_tolerance(gaps: Sequence[Gap], tolerance: float) -> tuple[Likeness, Gap | None]:
    if first := next((gap for gap in gaps if gap.size > tolerance), None):
        return Likeness.DIFFERS, first
    return Likeness.ROUND_OFF if any(gap.size for gap in gaps) else Likeness.IDENTICAL, None
