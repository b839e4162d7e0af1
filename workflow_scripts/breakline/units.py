"""Numbers as people type them, and as people like to read them."""

import math
import re
from datetime import UTC, datetime
from decimal import Decimal
from fractions import Fraction
from typing import NamedTuple

_DIGITS = r"(?:\d[\d_]*(?:\.\d*)?|\.\d+)(?:[eE][+-]?\d{1,3})?"
_SIZES = {"b": 1}
for _power, _letter in enumerate("kmgtp", start=1):
    _SIZES |= {_letter: 1024**_power, f"{_letter}ib": 1024**_power, f"{_letter}i": 1024**_power}
    _SIZES[f"{_letter}b"] = 1000**_power
_TIMES: dict[str, Fraction] = {
    name: Fraction(seconds)
    for names, seconds in (
        ("ms", "1/1000"),
        ("s sec secs second seconds", "1"),
        ("m min mins minute minutes", "60"),
        ("h hr hrs hour hours", "3600"),
        ("d day days", "86400"),
    )
    for name in names.split()
}
_PRINTED_TIMES = {
    name: seconds
    for names, seconds in (
        ("ns nanoseconds", 1e-9),
        ("us µs usec microseconds", 1e-6),
        ("ms msec milliseconds", 1e-3),
        ("s sec secs seconds", 1),
        ("min mins minutes", 60),
        ("h hour hours", 3600),
    )
    for name in names.split()
}
_PERIODS = ("s", "sec", "second", "min", "h", "hr", "hour", "d", "day")
_AMOUNT = re.compile(r"(?:([kKMGTP])(i)?)?(B|b|bytes?|(?i:flops?))(/s(?:ec)?|ps)?")
# Where nothing says whether a size or a time is meant, `m` could be either, so it is neither.
UNIT_LITERAL = rf"{_DIGITS}\s?(?:[kKMGTP]i?B|[KMGTP]i?|k|B|ms|s|min|h)\b"


# Fortran writes a D for double precision, and leaves out the letter before three digits.
PRINTED_NUMBER = r"[-+]?(?:(?:\d+\.\d*|\.\d+)(?:[eEdD][-+]?\d+|[-+]\d{3}\b)?|\d+(?:[eE][-+]?\d+)?)"


def without_fortran(number: str) -> str:
    """Spell the exponent of a printed number with an e."""
    return re.sub(r"(?<=[\d.])(?:[dD]|(?=[-+]\d{3}$))", "e", number)


def exact(number: float | Fraction) -> int | float:
    return int(number) if number == int(number) else float(number)


def _fraction(digits: str) -> Fraction:
    return Fraction(digits.replace("_", ""))


def read_size(text: str) -> int | float | None:
    """Return the bytes in `4GiB`, `4G` (binary, as in Slurm) or `4 GB` (decimal), or else None."""
    match = re.fullmatch(rf"({_DIGITS})\s*([a-z]+)", text.strip().lower())
    if not match or match[2] not in _SIZES:
        return None
    return exact(_fraction(match[1]) * _SIZES[match[2]])


def read_duration(text: str) -> int | float | None:
    """Return the seconds in `90s`, `1h30m` or Slurm's `[days-][hh:]mm:ss`, or else None."""
    text = text.strip().lower()
    if clock := re.fullmatch(r"(?:(?:(\d+)-)?(\d+):)?(\d+):([0-5]\d)", text):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    part = rf"({_DIGITS})\s*([a-z]+)\s*"
    parts = re.findall(part, text)
    if not re.fullmatch(f"(?:{part})+", text) or any(unit not in _TIMES for _, unit in parts):
        return None
    return exact(sum(_fraction(digits) * _TIMES[unit] for digits, unit in parts))


def read_unit_literal(text: str) -> int | float:
    number = read_size(text)
    return number if number is not None else read_duration(text) or 0


def format_bytes(count: float) -> str:
    power = min(int(math.log2(max(abs(count), 1)) // 10), 5)
    scaled = count / 1024**power
    return f"{scaled:.{3 if abs(scaled) < 1000 else 4}g} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def format_seconds(seconds: float) -> str:
    for unit, length in (("d", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * length:
            return f"{seconds / length:.3g} {unit}"
    return f"{seconds:.3g} s"


def format_hours(hours: float) -> str:
    """Give three digits or more, and never an exponent."""
    return f"{hours:.0f}" if hours >= 100 else f"{Decimal(f'{hours:.3g}'):f}"


def format_count(number: float) -> str:
    """Name large powers of two and their neighbours, since those are what thresholds are made of."""
    if number != int(number):
        return f"{number:.6g}"
    if number >= 2**16 - 1:
        power = round(math.log2(number))
        offset = int(number) - 2**power
        if abs(offset) <= 1:
            return f"2^{power}{('', ' + 1', ' - 1')[offset]}"
    return f"{int(number):,}" if abs(number) >= 10_000 else str(int(number))


def format_apart(first: float, second: float) -> tuple[str, str]:
    """Give every digit that a search can have told apart."""
    one, other = (format_count(each) if each == int(each) else f"{each:.15g}" for each in (first, second))
    is_close = abs(first - second) < abs(first) / 100
    return (one, other) if is_close else (format_count(first), format_count(second))


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class Unit(NamedTuple):
    """A program prints this unit after a metric."""

    dimension: str
    factor: float
    better: str  # It is "lower", "higher", or empty if the unit does not tell.


def unit_of(text: str) -> Unit | None:
    if text in _PRINTED_TIMES:
        return Unit("time", _PRINTED_TIMES[text], "lower")
    if not (amount := _AMOUNT.fullmatch(text)):
        what, _, per = text.rpartition("/")
        if what and per in _PERIODS:
            # In ns/day the day is the time spent, but in s/day it may be the one that is simulated.
            return None if _PRINTED_TIMES.get(what, 0) >= 1 else Unit(text, 1, "higher")
        return unit_of(what) if what else None
    prefix, is_binary, what, is_rate = amount.groups()
    factor = (1024 if is_binary else 1000) ** " KMGTP".index((prefix or " ").upper())
    if what.lower().startswith("flop"):
        return Unit("work rate", factor, "higher")
    factor = factor / 8 if what == "b" else factor
    return Unit("data rate", factor, "higher") if is_rate else Unit("data", factor, "lower")


def converted(number: float, unit: str, wanted: str) -> float | None:
    """The answer is None for a unit of another dimension. Without both units the number stays."""
    own, other = unit_of(unit), unit_of(wanted)
    if not own or not other or own == other:
        return number
    return number * own.factor / other.factor if own.dimension == other.dimension else None
