"""The statements and blocks of a deck, and the axis whose values say which of its lines are kept."""

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import groupby
from pathlib import Path, PurePath
from typing import NamedTuple

from breakline.model.boundaries import Row, Value
from breakline.study.decks import file_of, numbered_values, value_at, with_values, without_comment

WHOLE = "all"
_OPENS_A_GROUP = re.compile(r"(?i)[&$](?!end)[a-z]\w*(?![\w=]|.*(/|[&$]end)\s*$)")
_CLOSES = re.compile(r"(?i)(/|[&$]?end\w*( +\w+)*|fi|done\b.*|esac|[)\]}]+[,;]?|</[\w:-]+>|EOF)$")
_GOES_ON = re.compile(r"(else|elif|then|do|except|finally)\b|[{\[]$|[)\]}].*[{\[(:]$")
_FIXED = re.compile(r"\ufeff?#!|#SBATCH")
_INCLUDES = re.compile(r"""(?im)^\s*(?:[#@]?include(?:_\w+)?|source|FILE)\s*[=(]?\s*["'<]?([\w./+-]+)""")


@dataclass
class Part:
    """This is a statement with its continuation lines, or the lines that open and close a block."""

    lines: list[int]
    indent: int
    parent: int | None
    is_group: bool = False  # It is a namelist or a section, whose content need not be indented.
    needs_a_body: bool = False
    is_comment: bool = False
    words: set[str] = field(default_factory=set)


def _statements(lines: list[str], file: str) -> Iterator[list[int]]:
    is_script, own = bool(re.search(r"\.\w*sh$", file)) or lines[0].startswith("#!"), list[int]()
    for number, line in enumerate(lines, 1):
        own.append(number)
        is_in_quotes = sum(lines[at - 1].count('"""') for at in own) % 2
        code = without_comment(line, file).rstrip()
        if not (is_in_quotes or code.endswith("\\" if is_script else ("\\", "&"))) or number == len(lines):
            yield own
            own = []


def lines_of(text: str) -> list[str]:
    return text.removesuffix("\n").split("\n")


def fixed_lines(text: str) -> list[int]:
    return [number for number, line in enumerate(lines_of(text), 1) if _FIXED.match(line)]


@lru_cache(maxsize=64)
def parts_of(text: str, file: str) -> list[Part]:
    """Return them in the order of the text, so that each block comes before its content."""
    lines, parts, open_parts = lines_of(text), list[Part](), list[int]()
    for own in (each for each in _statements(lines, file) if not _FIXED.match(lines[each[0] - 1])):
        code = without_comment(lines[own[0] - 1], file).replace("\ufeff", "").expandtabs().rstrip()
        indent, code = len(code) - len(code.lstrip()), code.lstrip()
        if not code:
            parts.append(Part(own, indent, None, is_comment=True))
            continue
        ends_a_group = bool(re.match(r"(?i)/$|[&$]end", code))
        is_of_a_block = _CLOSES.match(code) or _GOES_ON.match(code)
        while open_parts and not (top := parts[open_parts[-1]]).is_group:
            is_inside = top.indent < indent or (top.indent == indent and top.needs_a_body and code[0] == "-")
            if not ends_a_group and (is_inside or (is_of_a_block and top.indent == indent)):
                break
            open_parts.pop()
        if open_parts and (ends_a_group or (is_of_a_block and parts[open_parts[-1]].indent == indent)):
            parts[open_parts[-1]].lines += own
            if not _GOES_ON.match(code):
                open_parts.pop()
            continue
        words = {
            word for at in own for word in re.findall(r"[A-Za-z]\w*", without_comment(lines[at - 1], file))
        }
        words |= {word.partition("_")[2] for word in words if word[1:2] == "_"}  # LAMMPS reads x as v_x.
        parent = open_parts[-1] if open_parts else None
        open_parts.append(len(parts))
        parts.append(
            Part(own, indent, parent, bool(_OPENS_A_GROUP.match(code)), code.endswith(":"), words=words)
        )
    return parts


def included_files(folder: Path, file: str, text: str) -> list[str]:
    """Return the files below the folder that this text includes by their plain names."""
    found = []
    for name in _INCLUDES.findall(text):
        paths = (os.path.normpath(each) for each in (name, PurePath(file).parent / name))
        below = [each for each in paths if not each.startswith(("/", "..")) and (folder / each).is_file()]
        found += below[:1]
    return found


class Cut(NamedTuple):
    """This is what is left of a file. As the value of an axis it reads like `6-7,10,24; 24#1=1`."""

    lines: frozenset[int]
    numbers: Mapping[tuple[int, int], int]  # Each new value is found by its line and its place there.

    def __str__(self) -> str:
        stretches = (list(run) for _, run in groupby(enumerate(sorted(self.lines)), lambda at: at[1] - at[0]))
        lines = ",".join(f"{run[0][1]}-{run[-1][1]}" if run[1:] else str(run[0][1]) for run in stretches)
        numbers = [f"{line}#{place}={new}" for (line, place), new in sorted(self.numbers.items())]
        return "; ".join([f"lines {lines or 'none'}", *numbers])

    @classmethod
    def read(cls, value: Value) -> "Cut":
        lines, *numbers = str(value).split("; ")
        stretches = re.findall(r"(\d+)(?:-(\d+))?", lines)
        kept = (line for first, last in stretches for line in range(int(first), int(last or first) + 1))
        changes = (map(int, re.split("[#=]", each)) for each in numbers)
        return cls(frozenset(kept), {(line, place): new for line, place, new in changes})

    def keep(self, text: str, file: str) -> str:
        kept = "".join(f"{line}\n" for number, line in enumerate(lines_of(text), 1) if number in self.lines)
        return re.sub(r",(\s*\n\s*[\]}])", r"\1", kept) if file.endswith(".json") else kept


class CutAxis:
    def ends(self) -> list[Value]:
        return [WHOLE]

    def covers(self, value: Value) -> bool:
        return value == WHOLE or str(value).startswith("lines ")


def edited(text: str, file: str, values: Row, *, is_cut: bool) -> str:
    """Return the file with the values of its axes, and with only the lines that the trial keeps."""
    changes = [(value_at(text, axis), value) for axis, value in values.items() if file_of(axis) == file]
    if not is_cut or values[file] == WHOLE:
        return with_values(text, changes)
    cut, numbers = Cut.read(values[file]), numbered_values(text, file)
    changes += [(numbers[place], new) for place, new in cut.numbers.items() if place in numbers]
    return cut.keep(with_values(text, changes), file)
