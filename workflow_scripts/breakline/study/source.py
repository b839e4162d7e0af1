"""Reads YAML as text, with the place of every key, so that the schema decides what a value means."""

import re
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML, MappingNode, Node, ScalarNode, YAMLError
from ruamel.yaml.error import MarkedYAMLError

from breakline.errors import UserError

MAX_BYTES = 2**20
MAX_NODES = 300_000  # aliases can make a small file expand without end
_NO_BREAK_SPACE = "the file has no-break spaces, as text from a web page does; replace them with spaces"
_CURLY = "\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_IN_CURLY_QUOTES = re.compile(rf"[{_CURLY}](.*[{_CURLY}]|[^{_CURLY}]*)", re.DOTALL)
_CURLY_QUOTES = "curly quotes, as a word processor makes them, quote nothing; type straight ones (')"
_DECIMAL_COMMAS = (
    "a comma separates values; write decimals with a point, as in [0.5, 1.25], "
    "or else put a space after every comma"
)
_RANGE = re.compile(r"-?\d[^./]*(\.\d+)?\.\.-?\d[^/]*")
_PROSE = {"title", "source", "labels", "unit"}
Location = Sequence[str | int]


class Unquoted(str):
    """This text was typed without quotes, and may therefore be a number."""


def _has_decimal_commas(items: Sequence[Node]) -> bool:
    """In [0,5, 1,25] or [0,5; 1,25], some commas stand within numbers, and others between them."""
    if not all(isinstance(item, ScalarNode) and not item.style for item in items):
        return False
    if len({item.start_mark.line for item in items}) > 1:
        return False
    text = "".join(
        item.value + ("," if following.start_mark.index == item.end_mark.index + 1 else ", ")
        for item, following in pairwise(items)
    ) + "".join(item.value for item in items[-1:])
    numbers = re.split(r"[,;]? +|;", text)
    are_numbers = all(re.fullmatch(r"[+-]?\d+(,(?!0\d\d$)\d+([eE][+-]?\d+)?)?", each) for each in numbers)
    return are_numbers and len(numbers) > 1 and "," in "".join(numbers)


class Source:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._places: dict[tuple[str | int, ...], tuple[int, int]] = {}
        try:
            if path.stat().st_size > MAX_BYTES:
                raise UserError(f"{path}: larger than 1 MiB; write long lists as ranges")
            root = YAML(typ="base", pure=True).compose(path.read_bytes())
            self._is_json = isinstance(root, MappingNode) and all(key.style == '"' for key, _ in root.value)
            self.data: dict[str, Any] = (root and self._convert(root, ())) or {}
        except OSError as error:
            raise UserError(f"{path}: {error.strerror}") from error
        except MarkedYAMLError as error:
            raise self._syntax_error(error) from error
        except YAMLError as error:
            raise UserError(f"{path}: not UTF-8 text ({str(error).splitlines()[0]})") from error
        except RecursionError:
            raise UserError(f"{path}: nested too deeply") from None
        if not isinstance(self.data, dict):
            raise UserError(f"{path}:1:1: expected lines of the form 'key: value'")

    def place(self, location: Location) -> str:
        """Return the `file:line:column` of this key, or of the nearest one above it."""
        for length in range(len(location), 0, -1):
            if found := self._places.get(tuple(location[:length])):
                return f"{self.path}:{found[0]}:{found[1]}"
        return f"{self.path}:1:1"

    def has(self, location: Location) -> bool:
        return tuple(location) in self._places

    def _syntax_error(self, error: MarkedYAMLError) -> UserError:
        mark = error.problem_mark or error.context_mark
        problem = str(error.problem or error.context)
        hint = "check the indentation, and put text that starts with { or holds ': ' in single quotes"
        if "\\t" in problem:
            hint = "indent with spaces, not tabs"
        elif "`" in problem:
            hint = "remove the ``` lines around the study"
        elif "\xa0" in (mark.buffer or ""):
            hint = _NO_BREAK_SPACE
        elif re.search(f"[{_CURLY}]", mark.get_snippet(max_length=999) or ""):
            hint = _CURLY_QUOTES
        elif "escape" in problem:
            hint = "put a pattern in single quotes, where a backslash is just a backslash"
        return UserError(f"{self.path}:{mark.line + 1}:{mark.column + 1}: not valid YAML: {problem}; {hint}")

    def _convert(self, node: Node, location: tuple[str | int, ...]) -> Any:
        if len(self._places) > MAX_NODES:
            raise UserError(f"{self.path}: expands to more than {MAX_NODES:,} entries")
        if isinstance(node, ScalarNode):
            if not node.style and _IN_CURLY_QUOTES.fullmatch(node.value) and _PROSE.isdisjoint(location):
                advice = f"{_CURLY_QUOTES}, around the curly ones if you mean them"
                raise UserError(f"{self.place(location)}: {advice}")
            # JSON has no text without quotes, so there a range is one as it stands.
            if self._is_json and location[-2:-1] == ("matrix",) and _RANGE.fullmatch(node.value):
                return Unquoted(node.value)
            return str(node.value) if node.style else Unquoted(node.value.strip()) or None
        if not isinstance(node, MappingNode):
            if _has_decimal_commas(node.value):
                raise UserError(f"{self.place(location)}: {_DECIMAL_COMMAS}")
            return [self._child(item, item, (*location, index)) for index, item in enumerate(node.value)]
        if node.flow_style and len(node.value) == 1:
            key, value = node.value[0]
            if value.value == "" and node.end_mark.index == key.end_mark.index + 1:
                return f"{{{key.value}}}"  # an unquoted `{name}` is a placeholder, not a mapping
        mapping: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        for key, value in node.value:
            here = f"{self.path}:{key.start_mark.line + 1}:{key.start_mark.column + 1}"
            if not isinstance(key, ScalarNode):
                raise UserError(f"{here}: a key must be plain text; put text that holds braces in quotes")
            if key.value.startswith("\xa0"):
                raise UserError(f"{here}: {_NO_BREAK_SPACE}")
            name = str(key.value).strip()
            if name in mapping:
                first = self._places[(*location, name)][0]
                raise UserError(f"{here}: duplicate key '{name}' (first on line {first}); keep only one")
            converted = self._child(key, value, (*location, name))
            if name == "<<" and isinstance(converted, dict):
                merged = converted
            else:
                mapping[name] = converted
        return merged | mapping

    def _child(self, marker: Node, node: Node, location: tuple[str | int, ...]) -> Any:
        self._places[location] = (marker.start_mark.line + 1, marker.start_mark.column + 1)
        return self._convert(node, location)
