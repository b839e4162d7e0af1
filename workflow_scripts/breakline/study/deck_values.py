"""Finds the values in a deck, a namelist, a config file or a script, and changes one in its place."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import PurePath
from typing import NamedTuple

from breakline.errors import suggestion
from breakline.model.boundaries import Value
from breakline.study.expressions import read_number
from breakline.text import FILE_VALUE, as_float, clipped

_NUMBER = r"[+-]?(?:\d[\d_]*\.?\d*|\.\d+)(?:[eEdD][+-]?\d+)?"
_QUOTED = r""""(?:[^"\\]|\\.)*"|(?<!\w)'[^']*'"""
_BRACKETS = r"\((?:[^()=]|\((?:[^()=]|\([^()=]*\))*\))*\)"
_TOKEN = re.compile(
    rf"""(?x)
    {_QUOTED} | :?= | : | (?:^|(?<=^\ ))[\w.-]+(?=:)  # a string, a sign of assignment, or an unindented key
    | (?: \$\{{(?!\w+:=)[^}}]*\}}  # or a word, made of: a variable,
        | (?<=[\w$*/^+-]){_BRACKETS} | (?![(\s\d.,]*\)){_BRACKETS}(?=\ ?[-+*/^])  # the brackets of a formula,
        | :(?=[\w/]) | [^\s=:,;"'()\[\]{{}}] )+  # the colon of a time or an address, and plain characters
    """
)
_NAME = re.compile(r"[-&]{0,2}([A-Za-z_][\w.%/-]*(?:\(\d+\))?)")  # as in --nx, &grid, cfg%nx and levels(2)
_OPERATOR = re.compile(r"[-+*/^%]|\*\*|//|<<")
_WITH_A_UNIT = re.compile(rf"({_NUMBER})(_\w+|[A-Za-z]+|/|&)?")  # as in 4GB, 1.0_dp and a namelist's last
_DEFAULT = re.compile(r"\$\{\w+:?-(.*)\}|\$\(\((.*)\)\)")  # as in ${N:-40} and $((2**10))
_PRODUCT = re.compile(r"[\d_ ]+((\*\*?|\^|<<)[\d_ ]+)+")
_SIGNS = ("=", ":", ":=")
_ASSIGNING = (*_SIGNS, "equal", "index", "string", "internal")
_SEMICOLON_COMMENTS = (".mdp", ".top", ".itp", ".ini", ".cfg")


class DeckValue(NamedTuple):
    name: str  # It is the word before the value.
    line: int
    ordinal: int  # This counts the values of that name on its line, from 1.
    start: int
    text: str  # It has no quotes.
    is_first: bool  # No other value stands between it and its name.
    is_assigned: bool

    @property
    def number(self) -> int | float | None:
        """Return the number that it spells, without any unit."""
        default = _DEFAULT.fullmatch(self.text)
        text = (default[1] or default[2] or "") if default else self.text
        if plain := _WITH_A_UNIT.fullmatch(text):
            return _plain_number(plain[1])
        with suppress(ValueError):
            return read_number(text) if _PRODUCT.fullmatch(text) else None
        return None

    @property
    def unit(self) -> str:
        """Return what follows its number, as in 4GB."""
        return (found[2] or "") if (found := _WITH_A_UNIT.fullmatch(self.text)) else ""

    def spelt(self, value: Value) -> str:
        """Return a new value as the file would have it: with its unit, and a real number with a point."""
        new, old = str(value), _WITH_A_UNIT.fullmatch(self.text)
        if as_float(new) is None:
            return new
        if self.number == (value if isinstance(value, int) else float(value)):
            return self.text
        if "." not in new and ((old and "." in old[1]) or "e" in new):
            new = re.sub(r"(?=e)|$", ".0", new, count=1)
        return new + self.unit


def _plain_number(text: str) -> int | float:
    digits = text.replace("_", "")
    if re.fullmatch(r"[+-]?\d+", digits):
        return int(digits)
    number = float(re.sub("[dD]", "e", digits))
    return int(number) if "." not in digits and number.is_integer() else number


def without_comment(line: str, file: str) -> str:
    """Return the line up to its comment, whose mark follows a space or a number, and is not in a string."""
    marks = "#;" if PurePath(file).suffix in _SEMICOLON_COMMENTS else "#"
    comment = rf"(?:(?<![^\s\d\ufeff])[{marks}]|^\s*//|(?<![^\s\d,])!(?![=\[!])).*"
    return re.sub(rf"({_QUOTED})|{comment}", lambda found: found[1] or "", line)


def _values_on(line: str) -> Iterator[tuple[str, int, str, bool, bool]]:
    """Yield each value's name, place and text, whether it is the first, and whether it is assigned."""
    tokens = list(_TOKEN.finditer(line))
    name, is_first, is_assigned = "", False, False
    while tokens:
        token = tokens.pop(0)
        start, end = token.span()
        if token[0] in _ASSIGNING or (
            is_assigned and is_first and token[0][0] in "&!"
        ):  # YAML's anchors and tags
            is_assigned = True
            continue
        is_a_name = bool(tokens) and tokens[0][0] in _SIGNS
        # An assigned formula, as in `n = 2 * m`, is one value.
        while is_assigned and len(tokens) > 1 and _OPERATOR.fullmatch(tokens[0][0]):
            end, tokens = tokens[1].end(), tokens[2:]
        if end == token.end() and token[0][0] in "\"'":
            start, end = start + 1, end - 1
        word = _NAME.fullmatch(text := line[start:end])
        if name and not is_a_name and (is_first or not word):
            yield name, start, text, is_first, is_assigned
        if word or is_a_name:
            name, is_first, is_assigned = word[1] if word else "", True, False
        else:
            is_first = False


@lru_cache(maxsize=64)
def values_in(text: str, file: str) -> list[DeckValue]:
    """Return every value that follows a name, in the order of the text."""
    found, offset = [], 0
    for number, line in enumerate(text.split("\n"), 1):
        ordinals = Counter[str]()
        code = without_comment(line, file).replace("\ufeff", " ")
        for name, start, own, is_first, is_assigned in _values_on(code):
            ordinals[name] += 1
            found.append(DeckValue(name, number, ordinals[name], offset + start, own, is_first, is_assigned))
        offset += len(line) + 1
    return found


def file_of(axis: str) -> str:
    """Return the file of an axis named FILE:NAME, or nothing for any other axis."""
    return axis.rpartition(":")[0] if FILE_VALUE.fullmatch(axis) else ""


def _named(values: list[DeckValue], name: str) -> list[DeckValue]:
    """Fortran ignores case, and `grid.nx` may go by its last part."""
    exact = [each for each in values if each.name == name]
    return exact or [each for each in values if re.split("[.%]", each.name)[-1].lower() == name.lower()]


def _meant(values: list[DeckValue], typed: str) -> list[DeckValue]:
    """An assignment goes before a number after the name, and that before a mere mention."""
    rest, _, ordinal = typed.partition("#")
    name, _, line = rest.partition("@")
    found = [each for each in _named(values, name) if line in ("", str(each.line))]
    found = [each for each in found if (str(each.ordinal) == ordinal if ordinal else each.is_first)]
    if any(each.is_assigned for each in found):
        return [each for each in found if each.is_assigned]
    return [each for each in found if each.number is not None] or found


def shortest_name(text: str, file: str, value: DeckValue) -> str:
    """Return the axis that stands for this value and no other."""
    name, line, ordinal = value.name, f"@{value.line}", f"#{value.ordinal}"
    names = (name, name + line, name + ordinal, name + line + ordinal)
    values = values_in(text, file)
    return f"{file}:{next((each for each in names if _meant(values, each) == [value]), names[-1])}"


@lru_cache(maxsize=256)
def value_at(text: str, axis: str) -> DeckValue:
    """Raise ValueError, with the reason, unless the axis names exactly one value of this text."""
    file, _, typed = axis.rpartition(":")
    values = values_in(text, file)
    if len(found := _meant(values, typed)) == 1:
        return found[0]
    if not found:
        names = {each.name for each in values if each.is_assigned or each.number is not None}
        raise ValueError(f"{file} gives no value to '{typed}'; {suggestion(typed, sorted(names))}")
    lines = text.split("\n")
    choices = (
        f"{shortest_name(text, file, each)} for `{clipped(lines[each.line - 1].strip(), 60)}`"
        for each in found[:6]
    )
    raise ValueError(f"{file} has '{typed}' {len(found)} times; write {', or '.join(choices)}")


def with_values(text: str, changes: Iterable[tuple[DeckValue, Value]]) -> str:
    """Return the text with these values changed, and every other character as it was."""
    for old, new in sorted(changes, key=lambda change: -change[0].start):
        text = text[: old.start] + old.spelt(new) + text[old.start + len(old.text) :]
    return text
