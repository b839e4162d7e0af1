"""Input decks: files that are filled in, changed or cut for each trial."""

import re
from collections.abc import Mapping
from pathlib import Path

from breakline.model.boundaries import Row
from breakline.study.deck_parts import WHOLE, Cut
from breakline.study.deck_values import DeckValue, file_of, value_at, values_in, with_values
from breakline.study.inputs import locate

_MOST_BYTES = 4 * 2**20
# ${x} is the deck's own, as in LAMMPS and the shell.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\{)?([A-Za-z_]\w*)(?(1)\})\}")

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


def deck_placeholders(text: str) -> set[str]:
    return {match[2] for match in _PLACEHOLDER.finditer(text) if not match[1]}


def filled(text: str, values: Mapping[str, object]) -> str:
    """Braces around any other name stay as they are."""

    def fill(match: re.Match[str]) -> str:
        name = match[2]
        return match[0] if name not in values else f"{{{name}}}" if match[1] else str(values[name])

    return _PLACEHOLDER.sub(fill, text)


def _is_a_seed_or_id(value: DeckValue, text: str) -> bool:
    before = text[text.rfind("\n", 0, value.start) + 1 : value.start]
    if not value.is_first and f"-{value.name}" in before:  # It only follows an option's value.
        return False
    if _SEED_OR_ID.search(_BETWEEN_WORDS.sub(" ", value.name).lower()):
        return True
    options = MAYBE_SEED_OR_PORT.finditer(before + value.text)
    if any(option.end() > len(before) for option in options):
        return True
    return not value.is_assigned and bool(
        _BEFORE_AN_ID.fullmatch(value.name) or _BEFORE_A_SEED.search(before)
    )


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


def edited(text: str, file: str, values: Row, *, is_cut: bool) -> str:
    """Return the file with the values of its axes, and with only the lines that the trial keeps."""
    changes = [(value_at(text, axis), value) for axis, value in values.items() if file_of(axis) == file]
    if not is_cut or values[file] == WHOLE:
        return with_values(text, changes)
    cut, numbers = Cut.read(values[file]), numbered_values(text, file)
    changes += [(numbers[place], new) for place, new in cut.numbers.items() if place in numbers]
    return cut.keep(with_values(text, changes), file)
