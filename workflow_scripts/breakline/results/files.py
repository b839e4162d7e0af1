"""Writes result files whole or not at all, and reads them back."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breakline.trial.output import as_float, plain

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\ud800-\udfff\ufffe\uffff]")
_FORMULA_START = ("=", "+", "-", "@", "'")


def write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{path.name}.{os.getpid()}")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)


def write_json(path: Path, content: object) -> None:
    write_text(path, json.dumps(content, indent=1) + "\n")


def read_json(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def one_line(text: str) -> str:
    """Safe for a terminal, a table cell and XML."""
    return text if text.isprintable() else _CONTROL.sub(" ", plain(text))


def _needs_guard(text: str) -> bool:
    """Whether a spreadsheet would take it for a formula. Options such as -O2 only give #NAME?."""
    return (
        text.startswith(_FORMULA_START) and as_float(text) is None and not re.fullmatch(r"-[\w=.,: -]*", text)
    )


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = one_line(value)
        return f"'{text}" if _needs_guard(text) else text
    return f"{value:.10g}" if isinstance(value, float) else value


def write_table(path: Path, columns: Sequence[str], lines: Iterable[Mapping[str, object]]) -> None:
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(columns)
    writer.writerows([_cell(line.get(column)) for column in columns] for line in lines)
    write_text(path, text.getvalue())


def read_table(path: Path) -> list[dict[str, str]]:
    """Every cell as text, less the apostrophe that guards a formula."""
    csv.field_size_limit(2**30)
    with path.open(encoding="utf-8", newline="") as file:
        lines = csv.DictReader(file, delimiter="\t")
        return [{name: cell.removeprefix("'") for name, cell in line.items()} for line in lines]
