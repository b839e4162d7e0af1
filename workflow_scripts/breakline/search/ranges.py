"""Bisection over any range of integers; the standard library's stops at 2^63 values."""

from collections.abc import Callable


def first_where(holds: Callable[[int], bool], start: int, stop: int) -> int:
    """The first of start..stop - 1 from which `holds` is true, or else `stop`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (start, middle) if holds(middle) else (middle + 1, stop)
    return start
