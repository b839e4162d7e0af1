"""Reads a metric's last value, and its unit, from a log."""

import re
from typing import NamedTuple

from breakline.trial.watch.output import captured, last_match

_NO_NUMBER = re.compile(
    r"(?i)[-+]?\b(?:nan|inf(?:inity)?)\b|\*{3,}"
)  # Fortran prints stars for a number too wide.
_STAND_INS = ("1", "1.0", "1.0e-01", "1.0E-01")
_UNIT = re.compile(r" ?([A-Za-zµ]+(?:/s(?:ec)?)?)(?![\w=:])")
_TIMES = {"ns": 1e-9, "us": 1e-6, "µs": 1e-6, "usec": 1e-6, "ms": 1e-3, "msec": 1e-3, "min": 60, "h": 3600}
_TIMES |= dict.fromkeys(("s", "sec", "secs", "seconds"), 1)
_AMOUNT = re.compile(r"(?:([kKMGTP])(i)?)?(B|b|bytes?|(?i:flops?))(/s(?:ec)?|ps)?")


class Reading(NamedTuple):
    text: str
    unit: str
    offset: int


class Unit(NamedTuple):
    dimension: str
    factor: float
    better: str  # It is "lower", "higher", or empty if the unit does not tell.


def unit_of(text: str) -> Unit | None:
    if text in _TIMES:
        return Unit("time", _TIMES[text], "lower")
    if not (amount := _AMOUNT.fullmatch(text)):
        return Unit(text, 1, "higher") if re.search(r"\w/(s|sec|day|h)$", text) else None
    is_work = amount[3].lower().startswith("flop")
    is_rate = bool(amount[4]) or is_work
    factor = (1024 if amount[2] else 1000) ** " KMGTP".index((amount[1] or " ").upper()) / (
        8 if amount[3] == "b" else 1
    )
    return Unit(
        f"{'work' if is_work else 'data'}{' rate' if is_rate else ''}",
        factor,
        "higher" if is_rate else "lower",
    )


def converted(number: float, unit: str, wanted: str) -> float | None:
    """The answer is None for a unit of another dimension. Without both units the number stays."""
    own, other = unit_of(unit), unit_of(wanted)
    if not own or not other or own == other:
        return number
    return number * own.factor / other.factor if own.dimension == other.dimension else None


def last_reading(pattern: re.Pattern[str], log: str) -> Reading | None:
    """A pattern for digits passes over a final nan, so it is tried again with a number in that place."""
    match = last_match(pattern, log)
    for odd in reversed(list(_NO_NUMBER.finditer(log, match.end() if match else len(log)))[-20:]):
        start, end = log.rfind("\n", 0, odd.start()) + 1, log.find("\n", odd.end())
        for number in _STAND_INS:
            line = log[start : odd.start()] + number + log[odd.end() : end if end >= 0 else None]
            if any(
                each.start(min(each.re.groups, 1)) == odd.start() - start for each in pattern.finditer(line)
            ):
                return Reading("nan" if "*" in odd[0] else odd[0], "", odd.start())
    if not match:
        return None
    unit = _UNIT.match(log, max(match.end(min(match.re.groups, 1)), 0))
    return Reading(captured(match), unit[1] if unit and unit_of(unit[1]) else "", match.start())
