"""Spells Python's values as a study file would, so that one schema reads both."""

import os
from collections.abc import Iterable, Mapping
from numbers import Integral, Number
from typing import Any

from breakline.errors import UserError
from breakline.model.boundaries import Value
from breakline.study.axes import MAX_TRIALS, range_in
from breakline.study.fields import read_value

AXIS_SECTIONS = ("matrix", "search", "shrink")
Originals = dict[str, dict[Value, object]]  # for each axis, what its values stand for


def native(value: Any) -> Any:
    """Turn a NumPy scalar into Python's own type."""
    return value.item() if getattr(value, "size", None) == 1 and getattr(value, "ndim", None) == 0 else value


def is_listing(value: object) -> bool:
    return isinstance(value, Iterable) and not isinstance(value, str | bytes | Mapping | type)


def in_order(values: Iterable[Any]) -> list[Any]:
    if isinstance(values, set | frozenset):
        raise UserError(f"the set {values} has no order; use a list")
    return list(values)


def label(value: object) -> Value:
    """Return any object as an axis value. A switch is 0 or 1, so that expressions can test it."""
    value = native(value)
    if isinstance(value, Integral):
        return int(value)
    return read_value(f"{value:.12g}" if isinstance(value, float) else str(getattr(value, "__name__", value)))


def as_axis(values: Any) -> Any:
    """Turn a range into the study file's long form, and leave anything else as it is."""
    if isinstance(values, range) and values and values.step > 0:
        return {"min": values[0], "max": values[-1], "step": values.step}
    if isinstance(values, range) and values[MAX_TRIALS:]:
        raise UserError(f"{values} is too long to list; let it ascend")
    return (isinstance(values, str) and range_in(values)) or values


def spelt(value: Any, *place: str) -> Any:
    """Turn Python's values into lists and dicts of text. Text stays text, as if it were in quotes."""
    value = native(value)
    if isinstance(value, Mapping):
        read = as_axis if place and place[-1] in AXIS_SECTIONS else lambda each: each
        unset = "" if place[-1:] == ("env",) else None
        given = ((str(key), unset if each is None else read(each)) for key, each in value.items())
        return {key: spelt(each, *place, key) for key, each in given if each is not None}
    if is_listing(value):
        return [spelt(each, *place) for each in in_order(value)]
    if isinstance(value, str | Number | os.PathLike):
        return str(value).lower() if isinstance(value, bool) else str(value)
    raise UserError(f"{'.'.join(place)}: {value!r} cannot stand in a study; use text or a number")
