"""Input decks: files that are filled in for each trial."""

import re
from collections.abc import Mapping
from pathlib import Path

from breakline.study.inputs import locate

_MOST_BYTES = 4 * 2**20
# ${x} is the deck's own, as in LAMMPS and the shell.
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\{)?([A-Za-z_]\w*)(?(1)\})\}")


def read_deck(folder: Path, name: str) -> str:
    if not (path := locate(folder, name)).is_file():
        raise ValueError(f"there is no file '{name}'")
    if path.stat().st_size > _MOST_BYTES:
        raise ValueError(f"{name} is larger than {_MOST_BYTES >> 20} MiB; list bulk data under inputs")
    if "\0" in (text := path.read_text(encoding="utf-8-sig", errors="surrogateescape")):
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
