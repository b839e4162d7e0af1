"""Finds the few items of a set on which a failure depends. Suspects, decks and workarounds all use it."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from breakline.search.ranges import first_where

Item = TypeVar("Item")
Holds = Callable[[Sequence[Item]], bool | None]  # The answer is None if the set cannot be tested.


def shortest_start(
    kept: Sequence[Item], others: Sequence[Item], holds: Holds[Item], least: int = 1, most: int | None = None
) -> int:
    """Return how many of the others it takes beside those kept. The first `most` of them are enough."""
    most = len(others) if most is None else most
    return first_where(lambda count: bool(holds([*kept, *others[:count]])), least, most)


def _shortest_from_the_end(kept: Sequence[Item], others: Sequence[Item], holds: Holds[Item]) -> int:
    """Drop one, two, four and so on, since the lines that a failure needs tend to be neighbours."""
    enough, dropped = len(others), 1
    while enough:
        count = max(len(others) - dropped, 0)
        if not holds([*kept, *others[:count]]):
            return shortest_start(kept, others, holds, count + 1, enough)
        enough, dropped = count, 2 * dropped
    return 0


def needed_items(
    items: Sequence[Item],
    holds: Holds[Item],
    confirm: Callable[[Sequence[Item]], None],
    most: float = math.inf,
) -> list[Item] | None:
    """Find each by a bisection. The answer is None if there are more than `most`."""
    kept, others = list[Item](), list(items)
    while others and not (kept and holds(kept)):
        if len(kept) == most:
            return None
        count = shortest_start(kept, others, holds)
        if kept and count == len(others):  # So it goes after a one-off failure, and seldom otherwise.
            confirm([*kept, *others])
        *others, last = others[:count]
        kept.append(last)
    return kept


def needed_in_order(items: Sequence[Item], holds: Holds[Item]) -> list[Item]:
    """Return the items that are needed. Every set tried has all those before the one in question."""
    kept, others = list[Item](), list(items)
    while count := _shortest_from_the_end(kept, others, holds):
        *others, last = others[:count]
        kept.append(last)
    return kept
