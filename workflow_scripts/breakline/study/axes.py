"""How a study spells an axis of its matrix: a list, a range, or a table of axes that vary together."""

import math
import re
from collections import Counter
from decimal import Decimal
from fractions import Fraction
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from breakline.model.boundaries import Value
from breakline.study.fields import (
    Model,
    Number,
    as_list,
    hashes_as_text,
    problem,
    read_value,
)
from breakline.study.source import Unquoted
from breakline.units import exact

MAX_TRIALS = 1_000_000
Table = list[list[Value]]  # a line per combination; an ordinary axis has one column
_RANGE_TEXT = re.compile(r"(-?\d[^./]*(?:\.\d+(?:[eE][+-]?\d+)?)?)\.\.(\s*-?\d[^/]*)")
_OPEN_RANGE = re.compile(r"-?\d[\w*^]*\.\.|\.\.-?\d[\w*^]*")
_STRAY_RANGE = re.compile(r"-?\d[\d_*^]*\s*(\.\.+|…)\s*-?\d[\d_*^]*")


def names_in(key: str) -> list[str]:
    return [name.strip() for name in key.split(",")]


def range_in(text: str) -> dict[str, str] | None:
    return {"min": ends[1].strip(), "max": ends[2].strip()} if (ends := _RANGE_TEXT.fullmatch(text)) else None


def spelt_range(typed: Any) -> Any:
    return (isinstance(typed, Unquoted) and range_in(typed)) or typed


class Range(Model):
    min: Number
    max: Number
    step: Annotated[Number, Field(gt=0)] | None = None
    """The difference between neighbours: 1, or the last decimal place of a range shorter than that."""
    factor: Annotated[Number, Field(gt=1)] | None = None
    """The ratio between neighbours."""

    def values(self) -> list[Value]:
        if self.min > self.max:
            raise ValueError("min is above max")
        if self.factor and (self.step or self.min <= 0):
            raise ValueError("a range with a factor needs min above 0, and no step")
        low, high = (Fraction(str(end)) for end in (self.min, self.max))
        places = min(int(Decimal(str(end)).as_tuple().exponent) for end in (self.min, self.max))
        step = Fraction(str(self.step or 1)) if self.step or high - low >= 1 else Fraction(10) ** places
        span = math.log(self.max / self.min, self.factor) if self.factor else (high - low) / step
        if span >= MAX_TRIALS:
            raise ValueError(f"this range has more than {MAX_TRIALS:,} values; use `search`, or a factor")
        indexes = range(int(span + 1e-9) + 1)
        numbers = [self.min * self.factor**i if self.factor else exact(low + i * step) for i in indexes]
        if self.factor and isinstance(self.min, int):
            numbers = [round(number) for number in numbers]
        tidy = (number if isinstance(number, int) else exact(float(f"{number:.12g}")) for number in numbers)
        return list(dict.fromkeys(n if isinstance(n, int) else str(n) for n in tidy if n <= self.max))


def refuse_repeats(lines: Table) -> None:
    line, count = Counter(map(tuple, lines)).most_common(1)[0]
    if count > 1:
        raise ValueError(f"{', '.join(map(str, line))} is listed twice; use `repeats` to run a row again")


def no_range(typed: Any) -> Any:
    if isinstance(typed, Unquoted) and _OPEN_RANGE.fullmatch(typed):
        raise ValueError(f"a range needs both ends, as in 1..2**40; if '{typed}' is text, put it in quotes")
    if isinstance(typed, Unquoted) and _STRAY_RANGE.fullmatch(typed):
        raise ValueError(
            f"a range has two dots and stands alone, as in 1..100; if '{typed}' is text, put it in quotes"
        )
    return typed


def _table(typed: Any) -> Table:
    typed = spelt_range(typed)
    if isinstance(typed, dict):
        return [[value] for value in Range.model_validate(typed).values()]
    if typed is None or typed == []:
        raise ValueError("an axis needs at least one value")
    if isinstance(typed, Unquoted) and "," in typed:
        raise ValueError(f"write a list as [{typed}], or put one value in quotes")
    lines: Table = []
    for index, line in enumerate(hashes_as_text(as_list(typed))):
        try:
            lines.append([read_value(no_range(cell)) for cell in as_list(line)])
        except ValueError as error:
            raise problem(str(error), index) from None
        follows_number = index > 0 and all(isinstance(value, int) for value in lines[index - 1])
        if isinstance(line, Unquoted) and follows_number and re.fullmatch(r"0\d\d", line):
            raise problem(
                f"a comma separates values, so '{line}' stands alone; write 1_000, not 1,000", index
            )
    refuse_repeats(lines)
    return lines


_SCALAR: dict[str, Any] = {"type": ["number", "string", "boolean"]}
_RANGE = {
    "type": "object",
    "properties": dict.fromkeys(Range.model_fields, _SCALAR),
    "required": ["min", "max"],
    "additionalProperties": False,
}
_VERSIONS = [{"type": "object", "required": keys} for keys in (["git", "range"], ["pypi"])]
Axis = Annotated[
    Table, PlainValidator(_table), WithJsonSchema({"anyOf": [{"type": "array"}, _RANGE, *_VERSIONS, _SCALAR]})
]
