"""The kinds of value that study and config files hold, and the base of their models."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Any, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainValidator,
    WithJsonSchema,
    model_validator,
)
from pydantic_core import PydanticCustomError

from breakline.errors import suggestion
from breakline.model.boundaries import Value
from breakline.study.expressions import expression, read_number
from breakline.study.source import Unquoted
from breakline.units import UNIT_LITERAL, read_duration, read_size

_TERM = rf"(?:{UNIT_LITERAL}|(?:0|[1-9][\d_]*)(?:\.\d+)?(?:[eE][+-]?\d{{1,3}})?)"
_ARITHMETIC = re.compile(rf"-?\(*{_TERM}\)*(?:\s*(?:\*\*|[\^*+/-]|<<)\s*\(*{_TERM}\)*)*")
_HASH = re.compile(r"(?=.*[a-f])[\da-f]{7,}")
_Item = TypeVar("_Item")
_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})


def problem(message: str, *location: str | int) -> PydanticCustomError:
    """Return an error at a place below the model that is being validated."""
    return PydanticCustomError("problem", "{message}", {"message": message, "below": location})


class Model(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        known = [field.alias or name for name, field in cls.model_fields.items()]
        for key in data:
            if key not in known:
                hint = "put a space after the colon" if ":" in key else suggestion(key, known)
                raise problem(f"unknown key '{key}'; {hint}", key)
        return {key: value for key, value in data.items() if value is not None}


def read_value(typed: Any) -> Value:
    """Return the integer that an axis value spells, or else its text as typed."""
    if isinstance(typed, int):
        return typed
    if not isinstance(typed, str):
        raise ValueError("expected a number or a word" + (" here; it is empty" if typed is None else ""))
    if "\0" in typed:
        raise ValueError("a value cannot hold a NUL character")
    if re.fullmatch(r"0|-?[1-9]\d{0,76}", typed):
        return int(typed)
    if not isinstance(typed, Unquoted):
        return str(typed)
    if re.fullmatch(r"(\d+-)?\d+:\d\d:\d\d", typed):
        number = read_duration(typed)
    # Dates, ranges, fractions and decimals such as 2024-10-1, 4-7, 1/2 and 1.10 stay as typed.
    elif len(typed) < 100 and _ARITHMETIC.fullmatch(typed) and not re.fullmatch(r"[\d./+-]+", typed):
        if _HASH.fullmatch(typed):
            raise ValueError(
                f"'{typed}' could be a hash or a number; put a hash in quotes, or write the number out"
            )
        number = read_number(typed)
        if not isinstance(number, int) and re.fullmatch(r"[\d.eE+-]+", typed):
            return str(typed)
    else:
        return str(typed)
    return number if isinstance(number, int) else str(typed if number is None else number)


def hashes_as_text(typed: Any) -> list[Any]:
    """Beside a hash that can be no number, 12345e1 is one too."""
    listed = as_list(typed)
    hashes = {each for each in listed if isinstance(each, str) and _HASH.fullmatch(each)}
    certain = not all(map(_ARITHMETIC.fullmatch, hashes))
    return [str(each) if certain and isinstance(each, str) and each in hashes else each for each in listed]


def _number(typed: Any) -> Any:
    return read_number(typed) if isinstance(typed, str) else typed


def _share(typed: Any) -> Any:
    return read_number(typed[:-1]) / 100 if str(typed).endswith("%") else _number(typed)


def _whole(typed: Any) -> Any:
    number = _number(typed)
    if isinstance(number, float):
        raise ValueError(f"'{typed}' is not a whole number")
    return number


def _seconds(typed: Any) -> Any:
    if not isinstance(typed, str):
        return typed
    if re.search(r"\d\s*(?:[KGTP]|[kM]i?B)", typed):
        raise ValueError(f"'{typed}' is a size; write a time such as 90s, 10min or 01:30:00")
    try:
        return read_duration(typed) or read_number(typed)
    except ValueError:
        raise ValueError(f"'{typed}' is not a time; write one such as 90s, 10min or 01:30:00") from None


def _bytes(typed: Any) -> Any:
    try:
        count = (read_size(typed) or read_number(typed)) if isinstance(typed, str) else typed
    except ValueError:
        raise ValueError(f"'{typed}' is not a size; write one such as 512MiB or 4G") from None
    if isinstance(count, int | float) and count < 2**20:
        raise ValueError(f"'{typed}' means {count} bytes; add a unit, as in 512MiB or 4G")
    return int(count) if isinstance(count, float) else count


def _regex(pattern: str) -> str:
    try:
        re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise ValueError(f"'{pattern}' is not a regular expression: {error}") from None
    return pattern


def _options(text: str) -> str:
    shlex.split(text)  # raises for an open quote
    return text


def repeated(items: Iterable[_Item]) -> list[_Item]:
    return [item for item, count in Counter(items).items() if count > 1]


def as_list(typed: Any) -> Any:
    return typed if isinstance(typed, list | tuple) else [typed]


def short_for(key: str, spellings: Any) -> BeforeValidator:
    """Take whatever is no mapping as the value of this one key."""
    return BeforeValidator(lambda typed: typed if isinstance(typed, dict) else {key: typed}, spellings)


def switch(on: object, off: object, spellings: Any) -> BeforeValidator:
    """Let `true` and `false` stand for these values."""
    words = dict.fromkeys(("true", "yes", "on"), on) | dict.fromkeys(("false", "no", "off"), off)
    return BeforeValidator(lambda typed: words.get(str(typed).lower(), typed), spellings)


def _one_or_many(schema: dict[str, Any]) -> None:
    many = {"type": schema.pop("type"), "items": schema.pop("items")}
    schema["anyOf"] = [many["items"], many]


OneOrMany = (BeforeValidator(as_list), Field(json_schema_extra=_one_or_many))
AxisValue = Annotated[
    Value, PlainValidator(read_value), WithJsonSchema({"type": ["number", "string", "boolean"]})
]
Number = Annotated[int | float, BeforeValidator(_number), _NUMBER_OR_TEXT]
Share = Annotated[float, Field(ge=0), BeforeValidator(_share), _NUMBER_OR_TEXT]
Whole = Annotated[int, BeforeValidator(_whole), _NUMBER_OR_TEXT]
Count = Annotated[int, Field(ge=1), BeforeValidator(_whole), _NUMBER_OR_TEXT]
Seconds = Annotated[float, Field(gt=0), BeforeValidator(_seconds), _NUMBER_OR_TEXT]
Bytes = Annotated[int, BeforeValidator(_bytes), _NUMBER_OR_TEXT]
Text = Annotated[
    str,
    BeforeValidator(lambda typed: "" if typed is None else typed),
    WithJsonSchema({"type": ["string", "number", "boolean", "null"]}),
]
Options = Annotated[str, AfterValidator(_options)]
Regex = Annotated[str, Field(min_length=1), AfterValidator(_regex)]
ExpressionText = Annotated[str, AfterValidator(lambda text: expression(text).text), _NUMBER_OR_TEXT]
Words = Annotated[list[str], *OneOrMany]
