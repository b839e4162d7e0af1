"""Writes result files whole or not at all."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from pathlib import Path
from typing import Any

from breakline.text import as_float, as_text

_FORMULA_START = ("=", "+", "-", "@", "'")


def write_bytes(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.urandom(4).hex()}")
    partial.write_bytes(content)
    partial.replace(path)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _needs_guard(text: str) -> bool:
    """Tell whether a spreadsheet would take it for a formula. Options such as -O2 only give #NAME?."""
    return (
        text.startswith(_FORMULA_START) and as_float(text) is None and not re.fullmatch(r"-[\w=.,: -]*", text)
    )


@lru_cache(maxsize=4096)  # Most texts of a long table repeat.
def _guarded(value: str) -> str:
    text = as_text(value)
    return f"'{text}" if _needs_guard(text) else text


def _cell(value: object) -> str:
    return _guarded(value) if isinstance(value, str) else as_text(value)


def write_table(path: Path, columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> None:
    text, columns = io.StringIO(), list(dict.fromkeys(columns))  # a study's name may equal a newer column's
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(line.get(column)) for column in columns] for line in lines)
    write_text(path, text.getvalue())
