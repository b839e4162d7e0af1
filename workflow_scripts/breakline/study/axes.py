"""How a study spells an axis: a list, a range, or a table of axes that vary together.

A value is an integer, or text exactly as typed. Decimals stay text too, so `1.10` reaches the
command as `1.10`; expressions see them as numbers unless the axis holds versions.
"""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from fractions import Fraction
from functools import cached_property
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PlainValidator, WithJsonSchema, model_validator

from breakline.model.boundaries import Value
from breakline.study.expressions import read_number, version_order
from breakline.study.fields import (
    AxisValue,
    Count,
    Model,
    Number,
    Seconds,
    Share,
    as_list,
    hashes_as_text,
    problem,
    read_value,
    repeated,
)
from breakline.study.source import Unquoted
from breakline.units import exact

_DECIMAL = re.compile(r"[+-]?(\d+\.\d*|\.\d+|\d+)([eE][+-]?\d{1,3})?")
MAX_TRIALS = 1_000_000
Table = list[list[Value]]  # a line per combination; an ordinary axis has one column
_FORTRAN_EXPONENT = re.compile(r"(?<=\d)\.(\d*)[dD](?=[-+]?\d)")
_RANGE_TEXT = re.compile(r"(-?\d[^./]*(?:\.\d+(?:[eE][+-]?\d+)?)?)\.\.(\s*-?\d[^/]*)")
_BAD_RANGES = {
    r"-?\d[\w*^]*\.\.|\.\.-?\d[\w*^]*": "a range needs both ends, as in 1..2**40",
    r"-?\d[\d_*^]*\s*(\.\.+|…)\s*-?\d[\d_*^]*": "a range has two dots and stands alone, as in 1..100",
}
_REAL_PRECISION = 0.001
_DIGITS = 14  # that a real axis resolves, below its smallest magnitude; a double holds 15
_MOST_DECADES = 60
_LOG_FROM = 100  # the ratio of the ends
_POINTED = re.compile(r"\s*-?\d*\.\d*\s*")

Bound = Annotated[int | Decimal, WithJsonSchema({"type": ["number", "string"]})]


def is_numeric(values: Sequence[Value]) -> bool:
    """Tell whether an axis holds numbers. `[1.9, 1.10]` does not: only as versions is it in order."""
    if all(isinstance(value, int) for value in values):
        return True
    if not all(isinstance(value, int) or _DECIMAL.fullmatch(value) for value in values):
        return False
    distinct = list(dict.fromkeys(map(str, values)))
    numbers = [float(text) for text in distinct]
    if len(set(numbers)) < len(numbers):
        return False
    if numbers in (sorted(numbers), sorted(numbers, reverse=True)):
        return True
    as_versions = sorted(distinct, key=version_order)
    fractions = all(0 <= float(text) < 1 and not text.endswith("0") for text in distinct)
    # Nobody pads one decimal and not the others, so 3.10 beside 3.9 is a version in any order.
    places = [text.partition(".")[2] for text in distinct]
    padded = any(len(each) > 1 and each.endswith("0") for each in places) and len(set(map(len, places))) > 1
    return fractions or not (padded or distinct in (as_versions, as_versions[::-1]))


def names_in(key: str) -> list[str]:
    return [name.strip() for name in key.split(",")]


def range_in(text: str) -> dict[str, str] | None:
    text = _FORTRAN_EXPONENT.sub(lambda found: f".{found[1] or 0}e", text)
    return {"min": ends[1].strip(), "max": ends[2].strip()} if (ends := _RANGE_TEXT.fullmatch(text)) else None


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


def _refuse_repeats(lines: Table) -> None:
    for line in repeated(map(tuple, lines)):
        raise ValueError(f"{', '.join(map(str, line))} is listed twice; use `repeats` to run a row again")


def _no_range(typed: Any) -> Any:
    for pattern, rule in _BAD_RANGES.items():
        if isinstance(typed, Unquoted) and re.fullmatch(pattern, typed):
            raise ValueError(f"{rule}; if '{typed}' is text, put it in quotes")
    return typed


def _table(typed: Any) -> Table:
    typed = (isinstance(typed, Unquoted) and range_in(typed)) or typed
    if isinstance(typed, dict):
        return [[value] for value in Range.model_validate(typed).values()]
    if typed is None or typed == []:
        raise ValueError("an axis needs at least one value")
    if isinstance(typed, Unquoted) and "," in typed:
        raise ValueError(f"write a list as [{typed}], or put one value in quotes")
    lines: Table = []
    for index, line in enumerate(hashes_as_text(typed)):
        try:
            lines.append([read_value(_no_range(cell)) for cell in as_list(line)])
        except ValueError as error:
            raise problem(str(error), index) from None
        follows_number = index > 0 and all(isinstance(value, int) for value in lines[index - 1])
        if isinstance(line, Unquoted) and follows_number and re.fullmatch(r"0\d\d", line):
            raise problem(f"a comma separates values, so '{line}' stands alone; write 1_000", index)
    _refuse_repeats(lines)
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


class Budget(Model):
    trials: Count | None = None
    """Trials that one row's search may run."""
    time: Seconds | None = None
    """Trial time after which one row's search starts no more."""


class StudyBudget(Budget):
    node_hours: Annotated[Number, Field(gt=0)] | None = None
    """What all rows together may spend in a campaign, with references, builds, retries and idle nodes."""


def _decimal_text(number: Decimal) -> str:
    """Spell it with a point or a negative exponent, so that it is read as a real number again."""
    if number and number.adjusted() < -6:
        return f"{number.normalize():e}"
    text = f"{number.normalize():f}"
    return text if "." in text else f"{text}.0"


class Search(Model):
    min: Bound | None = None
    """With a decimal point, as in 0.0..1.0, the axis holds real numbers."""
    max: Bound | None = None
    """Both ends are tried."""
    step: Annotated[Bound, Field(gt=0)] | None = None
    """Try only min, min + step, and so on."""
    precision: Annotated[Share, Field(lt=1)] = 0
    """Stop once the bracket is this narrow, relative to its values: 0.01 or 1%. For real numbers, 0.1%."""
    scale: Literal["linear", "log"] | None = None
    """How real numbers are halved. If left out, `log` where max is at least 100 times a positive min."""
    values: Annotated[list[AxisValue], BeforeValidator(hashes_as_text)] | None = None
    """An ordered list, such as versions, in place of min and max."""
    versions: bool | None = None
    """Whether `values`, searched beside a size, are versions. If left out, their look and their use tell."""
    budget: Budget = Budget()
    """What the search along this axis may spend."""
    simplest: Literal["min", "max"] = "min"
    """In `shrink`, the simple end. With `max`, as for free memory, `min` is the reported value."""

    @model_validator(mode="before")
    @classmethod
    def _whole_or_real(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        numbers: dict[str, int | float] = {}
        for key in (key for key in ("min", "max", "step") if data.get(key) is not None):
            try:
                numbers[key] = read_number(str(data[key]))
            except ValueError as error:
                raise problem(str(error), key) from None
        # Python spells 1e6 with a point, so one in a large max alone says nothing.
        pointed = {key for key in numbers if _POINTED.fullmatch(str(data[key]))}
        is_real = "min" in pointed or ("max" in pointed and abs(numbers["max"]) < 1000)
        if is_real or any(isinstance(number, float) for number in numbers.values()):
            return data | {key: Decimal(_decimal_text(Decimal(str(each)))) for key, each in numbers.items()}
        return data | numbers

    @model_validator(mode="after")
    def _has_a_range(self) -> Self:
        if self.values is not None:
            if len(self.values) < 2 or self.min is not None or self.max is not None:
                raise ValueError("give at least two values, and neither min nor max")
            _refuse_repeats([[value] for value in self.values])
        elif self.min is None or self.max is None:
            raise ValueError("give min and max, or a list of values")
        elif self.min >= self.max or self.min + (self.step or 0) > self.max:
            raise ValueError("max must be at least one step above min")
        elif self.scale == "log" and self.min <= 0:
            raise ValueError("a log scale needs min above 0")
        elif self.is_real and abs(self.number(self.ends()[1]) or 0) > 10 ** (_MOST_DECADES + _DIGITS):
            raise ValueError(f"a range of real numbers may span at most {_MOST_DECADES} powers of ten")
        return self

    @property
    def is_real(self) -> bool:
        return isinstance(self.min, Decimal)

    @cached_property
    def _exponent(self) -> int:
        """A real axis is searched in whole multiples of ten to this power."""
        given = [Decimal(each) for each in (self.min, self.max, self.step) if each]
        finest = min(int(each.normalize().as_tuple().exponent) for each in given)
        return min(min(each.adjusted() for each in given) - _DIGITS, finest)

    def number(self, value: Value | Decimal) -> int | None:
        """Return the integer that the search knows a value by."""
        if self.values:
            return next((place for place, each in enumerate(self.values) if each == value), None)
        if not self.is_real:
            return value if isinstance(value, int) else None
        try:
            return int(Decimal(value).scaleb(-self._exponent))
        except (ArithmeticError, ValueError):
            return None

    def value(self, number: int) -> Value:
        if self.values:
            return self.values[number]
        return _decimal_text(Decimal(number).scaleb(self._exponent)) if self.is_real else number

    @cached_property
    def span(self) -> tuple[int, int, int]:
        """Return the lowest and the highest integer, and their step."""
        if self.values:
            return 0, len(self.values) - 1, 1
        return self.span_of(self)

    def span_of(self, other: "Search") -> tuple[int, int, int]:
        low, high, step = (self.number(each or 0) or 0 for each in (other.min, other.max, other.step))
        return low, high, step or 1

    @property
    def real_scale(self) -> Literal["linear", "log"] | None:
        low, high, _ = self.span
        return (self.scale or ("log" if 0 < _LOG_FROM * low <= high else "linear")) if self.is_real else None

    @property
    def closeness(self) -> float:
        """Return the precision in force."""
        usual = _REAL_PRECISION if self.is_real and not self.step else 0
        return 0 if self.values else self.precision or usual

    def ends(self) -> list[Value]:
        return self.values or [self.value(end) for end in self.span[:2]]

    def covers(self, value: Value) -> bool:
        (low, high, step), number = self.span, self.number(value)
        return number is not None and low <= number <= high and (number - low) % step == 0

    def up_to(self, last: Value) -> "Search":
        given = self.model_dump(mode="json", exclude_unset=True)
        shorter = {"values": self.values[: self.values.index(last) + 1]} if self.values else {"max": last}
        return Search.model_validate(given | shorter)


def long_shrink(typed: Any) -> Any:
    """A range may descend, from its simplest value to the reported one."""
    typed = long_search(typed)
    with suppress(KeyError, TypeError, ValueError):
        if read_number(str(typed["min"])) > read_number(str(typed["max"])) and "simplest" not in typed:
            return typed | {"min": typed["max"], "max": typed["min"], "simplest": "max"}
    return typed


def long_search(typed: Any) -> Any:
    typed = {"values": list(map(_no_range, typed))} if isinstance(typed, list) else typed
    # One value cannot be searched, so text in quotes is a range here too.
    typed = (isinstance(typed, str) and range_in(typed)) or typed
    if isinstance(typed, str):
        raise ValueError(f"cannot search '{typed}'; write a range such as 1..100, or a list in brackets")
    return typed
