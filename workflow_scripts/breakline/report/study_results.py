"""A study's tables, read back as text and sorted into the groups that figures and pages show."""

import csv
import math
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from breakline.results.files import one_line, read_json, read_table
from breakline.results.store import thaw
from breakline.results.thresholds import grid_axes
from breakline.results.wording import VERBS, shown
from breakline.study.values import Value

Line = dict[str, str]
_TABLES = ("findings.json", "trials.tsv", "thresholds.tsv", "rows.tsv")
_NEEDS_ITS_NAME = re.compile(r"[^A-Za-z].*|.?|no|on|yes|true|false|off|none|auto|default", re.IGNORECASE)


def has_tables(folder: Path) -> bool:
    return all((folder / name).exists() for name in _TABLES)


def number(text: str) -> float | None:
    try:
        value = float(text)
    except ValueError:
        return None
    return value if math.isfinite(value) else None


def as_cell(value: object) -> str:
    """A value as the tables spell it."""
    return "" if value is None else one_line(str(value))


def is_evidence(trial: Line) -> bool:
    return trial["outcome"] == "pass" or trial["outcome"] in VERBS


def covers(law: Mapping[str, Any], line: Line) -> bool:
    """A line of thresholds.tsv has no value for the axis that it runs along."""
    scope = law["holds_for"].items()
    return all(
        line[axis] in map(as_cell, values)
        for axis, values in scope
        if axis in line and line.get("axis") != axis
    )


def fidelity_of(lines: Iterable[Line]) -> str:
    marks = {mark for text in {line["fidelity"] for line in lines} for mark in text.split("/")}
    return "/".join(sorted(marks - {""}))


@dataclass
class Group:
    """Rows that agree in `key`."""

    key: Line
    rows: list[Line] = field(default_factory=list)
    trials: list[Line] = field(default_factory=list)
    thresholds: list[Line] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return any(row["outcome"] in VERBS for row in self.rows)

    def holds(self, row: Mapping[str, Any]) -> bool:
        """Whether a row of findings.json is one of these."""
        return all(as_cell(row.get(name)) == text for name, text in self.key.items())


class StudyResults:
    def __init__(self, folder: Path) -> None:
        self.folder, self.name = folder, folder.name
        self.matrix = thaw(folder)
        self.style = self.matrix.study.figures
        self.findings: dict[str, Any] = read_json(folder / "findings.json")

    @cached_property
    def trials(self) -> list[Line]:
        return read_table(self.folder / "trials.tsv")

    @cached_property
    def thresholds(self) -> list[Line]:
        return read_table(self.folder / "thresholds.tsv")

    @cached_property
    def rows(self) -> list[Line]:
        return read_table(self.folder / "rows.tsv")

    @cached_property
    def verdicts(self) -> list[Line]:
        return read_table(self.folder / "verdicts.tsv") if self.findings.get("comparison") else []

    @cached_property
    def stacks(self) -> dict[str, list[dict[str, Any]]]:
        return read_json(self.folder / "stacks.json")

    @cached_property
    def fingerprints(self) -> dict[str, dict[str, Any]]:
        return read_json(self.folder / "fingerprints.json")

    def samples(self, trial_ids: Collection[str]) -> dict[str, list[Line]]:
        """Streamed, since this table can be a hundred times as long as the trials'."""
        found: dict[str, list[Line]] = {trial_id: [] for trial_id in trial_ids}
        with (self.folder / "samples.tsv").open(encoding="utf-8", newline="") as file:
            lines = csv.reader(file, delimiter="\t")
            header = next(lines)
            for cells in lines:
                if cells[0] in found:
                    found[cells[0]].append(dict(zip(header, cells, strict=True)))
        return found

    @cached_property
    def fidelity(self) -> str:
        return fidelity_of(self.rows)

    @cached_property
    def has_one_fidelity(self) -> bool:
        return len({row["fidelity"] for row in self.rows}) < 2

    @cached_property
    def laws(self) -> list[dict[str, Any]]:
        """Less any that would put a sharp boundary on a row that has none."""
        unsharp = [line for line in self.thresholds if line["status"] in ("band", "irregular")]
        laws = self.findings["laws_by_group"] or filter(None, [self.findings["law"]])
        return [law for law in laws if not any(covers(law, line) for line in unsharp)]

    @cached_property
    def across(self) -> str:
        """The axis that figures run along; empty if nothing varies."""
        matrix = self.matrix
        if chosen := matrix.searched or self.style.x:
            return chosen
        crossed = {line["axis"] for line in self.thresholds if line["passes_at"] and line["fails_at"]}
        words = [axis for axis in self.matrix.telling() if self.keeps_fidelity(axis)]
        candidates = [axis for axis in grid_axes(matrix) or words if axis != self.style.y]
        return max(candidates, key=lambda axis: (axis in crossed, len(matrix.columns[axis])), default="")

    def keeps_fidelity(self, *axes: str) -> bool:
        """Whether one mark holds all along these axes, so that a label can carry it."""
        others = self.matrix.telling(beside=axes)
        marks = {(tuple(row[name] for name in others), row["fidelity"]) for row in self.rows}
        return len(marks) == len(dict(marks))

    @cached_property
    def _spellings(self) -> dict[str, dict[str, Value]]:
        return {
            axis: {as_cell(each): each for each in values} for axis, values in self.matrix.columns.items()
        }

    def value(self, axis: str, text: str) -> Value:
        """A cell as the study typed it."""
        known = self._spellings[axis].get(text)
        if known is not None:
            return known
        return int(text) if axis == self.matrix.searched and re.fullmatch(r"-?\d+", text) else text

    def values(self, line: Line) -> dict[str, Value]:
        return {axis: self.value(axis, line[axis]) for axis in self.matrix.axes if axis in line}

    def shown(self, axis: str, text: str) -> str:
        return one_line(shown(self.value(axis, text)))

    def order(self, axis: str) -> list[str]:
        """The planned values: numbers ascending, words as listed."""
        texts = list(self._spellings[axis]) if axis else [""]
        return sorted(texts, key=_exact) if axis in self.matrix.numeric else texts

    def groups(self, *beside: str) -> list[Group]:
        """One for each combination of the other axes, with its thresholds along these."""
        names = self.matrix.telling(beside=beside)
        groups: dict[tuple[str, ...], Group] = {}
        for row in self.rows:
            key = tuple(row[name] for name in names)
            if key not in groups:
                groups[key] = Group(dict(zip(names, key, strict=True)))
            groups[key].rows.append(row)
        for trial in self.trials:
            groups[tuple(trial[name] for name in names)].trials.append(trial)
        for line in self.thresholds:
            group = groups.get(tuple(line.get(name, "") for name in names))
            if group and line["axis"] in beside:
                group.thresholds.append(line)
        return list(groups.values())

    def title(self, name: str) -> str:
        return one_line(self.style.labels.get(name, name))

    @cached_property
    def _need_their_name(self) -> set[str]:
        return {axis for axis, texts in self._spellings.items() if any(map(_NEEDS_ITS_NAME.fullmatch, texts))}

    def describe(self, key: Mapping[str, str], fidelity: str = "") -> str:
        """A word such as `float32` stands alone; a number needs the name of its axis."""
        parts = (
            f"{self.title(name)}={self.shown(name, text)}" if name in self._need_their_name else text
            for name, text in key.items()
        )
        mark = f" [{fidelity}]" if fidelity and not self.has_one_fidelity else ""
        return (", ".join(parts) + mark).strip()

    def label(self, group: Group) -> str:
        return self.describe(group.key, fidelity_of(group.rows))


def _exact(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdecimal() else float(text)


def most_telling(groups: Sequence[Group], most: int) -> list[Group]:
    """In their own order. Groups that fail are kept first, with room for a few that do not."""
    failing = [index for index, group in enumerate(groups) if group.fails]
    others = [index for index, group in enumerate(groups) if not group.fails]
    kept = _spread(failing, most - min(len(others), most // 4))
    return [groups[index] for index in sorted(kept + _spread(others, most - len(kept)))]


def _spread(indices: list[int], most: int) -> list[int]:
    count = min(len(indices), most)
    return [indices[step * (len(indices) - 1) // max(count - 1, 1)] for step in range(count)]
