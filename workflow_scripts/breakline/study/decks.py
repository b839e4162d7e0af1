"""Finds the values in a deck, a namelist, a config file or a script, and changes one in its place."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path, PurePath
from typing import NamedTuple

from breakline.errors import suggestion
from breakline.model.boundaries import Value
from breakline.study.expressions import read_number
from breakline.study.inputs import locate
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
_MOST_BYTES = 4 * 2**20
_BETWEEN_WORDS = re.compile(r"[\W_\d]|(?<=[a-z])(?=[A-Z])")  # as in master_port and masterPort
_SEED_OR_ID = re.compile(  # It is sought in a name whose words are set apart by spaces.
    r"seed|\b(i?rand(om)?|rng|port|[ugp]?ids?|index|version|year|date|devices?|unit|debug|verbos\w+)\b"
)
# A lone letter does not say what it sets, and a seed or a port that is lowered would be taken for the cause.
MAYBE_SEED_OR_PORT = re.compile(
    r"""(?<!\S)-(?:s[ =]+["']?[\d$]|p[ =]+["']?(?:(?:22|80|443|\d{4,5})\b|\$))\S*"""
)
_VARIABLE_IN_A_WORD = re.compile(r"[\w/.]\$|\$\{?\w+\}?[._/][A-Za-z]")
# LAMMPS has an id or a type after the first of these words, and a seed somewhere after the second.
_BEFORE_AN_ID = re.compile(r"(un)?(fix|compute|dump)(_modify)?|region|mass|type|.+_coeff|create_atoms")
_BEFORE_A_SEED = re.compile(
    r"\b(create|random|langevin|type/\w+|gaussian|dpd|brownian|temp/cs\w+|deposit|pour|gcmc|evaporate|\w+/swap"
    r"|prob|gld|gle|qtb|ttm|widom|temper|prd)(/\w+)*\s+\S+"
)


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
        is_a_tag = is_assigned and is_first and token[0][0] in "&!"  # YAML has these, and anchors.
        if token[0] in _ASSIGNING or is_a_tag:
            is_assigned = True
            continue
        is_a_name = bool(tokens) and tokens[0][0] in _SIGNS
        # An assigned formula, as in `n = 2 * m`, is one value.
        while is_assigned and len(tokens) > 1 and _OPERATOR.fullmatch(tokens[0][0]):
            end, tokens = tokens[1].end(), tokens[2:]
        if end == token.end() and token[0][0] in "\"'":
            start, end = start + 1, end - 1
        text = line[start:end]
        word = _NAME.fullmatch(text)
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
    found = _meant(values, typed)
    if len(found) == 1:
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


def read_deck(folder: Path, name: str, *, as_it_is: bool = False) -> str:
    """With `as_it_is`, the text keeps its line endings and any byte order mark."""
    if not (path := locate(folder, name)).is_file():
        raise ValueError(f"there is no file '{name}'")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{name} is larger than {_MOST_BYTES >> 20} MiB; list bulk data under inputs")
    encoding, newline = ("utf-8", "") if as_it_is else ("utf-8-sig", None)
    with path.open(encoding=encoding, newline=newline, errors="surrogateescape") as file:
        text = file.read()
    if "\0" in text:
        raise ValueError(f"{name} is binary or UTF-16; save it as UTF-8 text")
    return text


def _is_a_seed_or_id(value: DeckValue, text: str) -> bool:
    before = text[text.rfind("\n", 0, value.start) + 1 : value.start]
    if not value.is_first and f"-{value.name}" in before:  # It only follows an option's value.
        return False
    if _SEED_OR_ID.search(_BETWEEN_WORDS.sub(" ", value.name).lower()):
        return True
    options = MAYBE_SEED_OR_PORT.finditer(before + value.text)
    if any(option.end() > len(before) for option in options):
        return True
    is_of_lammps = _BEFORE_AN_ID.fullmatch(value.name) or _BEFORE_A_SEED.search(before)
    return bool(is_of_lammps) and not value.is_assigned


def _only_names_things(variable: str, text: str) -> bool:
    """Tell whether a variable is used, and only as a part of paths or other words, as in `run_$N`."""
    mentions = re.findall(rf"\S*\b{re.escape(variable)}\b\S*", text)[1:]
    return bool(mentions) and all(map(_VARIABLE_IN_A_WORD.search, mentions))


def sizes_in(text: str, file: str) -> list[DeckValue]:
    """Return the numbers that can be lowered, less seeds, ports, ids and the variables that hold those."""
    values = values_in(text, file)
    fixed = {each for each in values if _is_a_seed_or_id(each, text)}
    variables = {name for each in fixed for name in re.findall(r"\$[{(]*(\w+)", each.text)}
    return [
        each
        for each in values
        if each not in fixed and not re.match(r"0\d", each.text)
        if (each.number or 0) > (1 if isinstance(each.number, int) else 0)
        if not (each.is_assigned and (each.name in variables or _only_names_things(each.name, text)))
    ]


def numbered_values(text: str, file: str) -> dict[tuple[int, int], DeckValue]:
    """Return the file's numbers, each by its line and its place among the numbers there."""
    found, place, line = {}, 0, 0
    for value in (each for each in values_in(text, file) if each.number is not None):
        place, line = place + 1 if value.line == line else 1, value.line
        found[line, place] = value
    return found
