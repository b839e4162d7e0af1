"""Finds the attributes that part the machines on which a study fails from those on which it passes."""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Attributes = Mapping[str, str]


class Parting(NamedTuple):
    attribute: str
    failing: list[str]
    passing: list[str]
    side: str  # It is "above" or "below" where the values are numbers or versions that do not interleave.


def _order(value: str) -> tuple[int, ...] | None:
    is_a_number = re.fullmatch(r"\d+(\.\d+)*( GiB)?", value)
    return tuple(map(int, re.findall(r"\d+", value))) if is_a_number else None


def _side(failing: Sequence[str], passing: Sequence[str]) -> str:
    bad, good = ([each for each in map(_order, values) if each] for values in (failing, passing))
    if len(bad) < len(failing) or len(good) < len(passing):
        return ""
    return "above" if min(bad) > max(good) else "below" if max(bad) < min(good) else ""


def partings(failing: Sequence[Attributes], passing: Sequence[Attributes]) -> list[Parting]:
    """Return all that fit. One with a single threshold, or with few values, says more, and comes first."""
    found = []
    for name in dict.fromkeys(name for each in (*failing, *passing) for name in each):
        bad, good = (
            sorted({each.get(name, "none") for each in side}, key=lambda value: (_order(value) or (), value))
            for side in (failing, passing)
        )
        if bad and good and set(bad).isdisjoint(good):
            found.append(Parting(name, bad, good, _side(bad, good)))
    return sorted(found, key=lambda each: 2 if each.side else len(each.failing) + len(each.passing))
