"""Ranges of integers of any size; the standard library's tools stop at 2^63 values."""

from collections.abc import Callable, Sequence
from typing import TypeVar

_Item = TypeVar("_Item")
_GOLDEN = 0x9E3779B97F4A7C15  # 2^64 divided by the golden ratio


def first_where(holds: Callable[[int], bool], start: int, stop: int) -> int:
    """Return the first of start..stop - 1 from which `holds` is true, or else `stop`."""
    while start < stop:
        middle = (start + stop) // 2
        start, stop = (start, middle) if holds(middle) else (middle + 1, stop)
    return start


def spread(low: int, high: int, count: int) -> list[int]:
    """Return numbers that cover low..high evenly however many are used, and share no period."""
    return [low + (index * _GOLDEN % 2**64 * (high - low + 1) >> 64) for index in range(1, count + 1)]


def evenly_spaced(items: Sequence[_Item], most: int) -> list[_Item]:
    """Return at most so many of them, the first and the last included."""
    count = min(len(items), most)
    return [items[step * (len(items) - 1) // max(count - 1, 1)] for step in range(count)]
