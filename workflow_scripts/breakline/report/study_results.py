"""A study's answer, sorted into the groups that figures and pages show."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property

from breakline.engine.answers.answer import Answer
from breakline.kinds.grid.lines import grid_axes
from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.findings import RowSummary
from breakline.model.outcomes import Outcome
from breakline.report.presenter import presenter_of
from breakline.report.words.summary import headline_of
from breakline.report.words.wording import value_words
from breakline.search.ranges import evenly_spaced
from breakline.store.measured import Measured
from breakline.text import one_line

_NEEDS_ITS_NAME = re.compile(r"[^A-Za-z].*|.?|no|on|yes|true|false|off|none|auto|default", re.IGNORECASE)


def fidelity_of(items: Iterable[RowSummary | Measured]) -> str:
    return "/".join(sorted({each.fidelity for each in items} - {""}))


def values_of(values: Mapping[str, Value], names: Iterable[str]) -> tuple[Value | None, ...]:
    """A threshold's row has no value for the axis that it runs along."""
    return tuple(map(values.get, names))


@dataclass
class Group:
    """These rows agree in `key`."""

    key: Row
    rows: list[RowSummary] = field(default_factory=list)
    trials: list[Measured] = field(default_factory=list)
    thresholds: list[Threshold] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return any(row.failures for row in self.rows)

    @property
    def evidence(self) -> list[Measured]:
        return [trial for trial in self.trials if trial.outcome.is_evidence]

    def holds(self, row: Row) -> bool:
        return self.key.items() <= row.items()


class StudyResults:
    def __init__(self, answer: Answer) -> None:
        self.answer, self.matrix, self.name = answer, answer.matrix, answer.matrix.name
        self.style = answer.matrix.study.figures
        self.presenter, self.conclusion = presenter_of(answer), headline_of(answer)
        self.headline = str(self.conclusion)
        self.stack = answer.provenance.stack
        self.trials, self.rows, self.thresholds = answer.trials, answer.rows, answer.thresholds
        self.findings, self.laws = answer.findings, answer.inquiry.laws
        ran = [row for row in self.rows if row.trials]
        self.fidelity = fidelity_of(ran)
        self.has_one_fidelity = len({row.fidelity for row in ran}) < 2

    @cached_property
    def across(self) -> str:
        """Return the axis that figures run along, or nothing if nothing varies."""
        matrix = self.matrix
        free = sorted(matrix.free_axes, key=lambda axis: (axis != self.style.x, axis == self.style.y))
        if chosen := next(iter(free), self.style.x):
            return chosen
        crossed = {each.axis for each in self.thresholds if len(each.ends) == 2}
        words = [axis for axis in self.matrix.row_naming_axes() if self.keeps_fidelity(axis)]
        candidates = [axis for axis in grid_axes(matrix) or words if axis != self.style.y]
        return max(candidates, key=lambda axis: (axis in crossed, len(matrix.columns[axis])), default="")

    @cached_property
    def bands(self) -> list[Threshold]:
        return [line for line in self.thresholds if line.status is Status.BAND and line.axis == self.across]

    def keeps_fidelity(self, *axes: str) -> bool:
        """Tell whether one mark holds all along these axes, so that a label can carry it."""
        others = self.matrix.row_naming_axes(beside=axes)
        marks = {
            (values_of(row.values, others), row.fidelity)
            for row in self.rows
            if row.outcome is not Outcome.SKIPPED
        }
        return len(marks) == len(dict(marks))

    def order(self, axis: str) -> list[Value]:
        """Return the planned values, with numbers ascending and words as listed."""
        values = self.matrix.columns.get(axis, [""])
        return sorted(values, key=Fraction) if axis in self.matrix.numeric else values

    def groups(self, *beside: str) -> list[Group]:
        """Return a group for each combination of the other axes, with its thresholds along these."""
        names = self.matrix.row_naming_axes(beside=beside)
        groups: dict[tuple[Value | None, ...], Group] = {}
        for row in self.rows:
            if (key := values_of(row.values, names)) not in groups:
                groups[key] = Group({name: row.values[name] for name in names})
            groups[key].rows.append(row)
        for trial in self.trials:
            groups[values_of(trial.values, names)].trials.append(trial)
        for threshold in self.thresholds:
            if threshold.axis in beside and (group := groups.get(values_of(threshold.row, names))):
                group.thresholds.append(threshold)
        return list(groups.values())

    def drawn_groups(self, *beside: str) -> list[Group]:
        """Return the groups, less those that were skipped throughout, unless all were."""
        every = self.groups(*beside)
        return [
            each for each in every if any(row.outcome is not Outcome.SKIPPED for row in each.rows)
        ] or every

    def title(self, name: str) -> str:
        return one_line(self.style.labels.get(name, name))

    @cached_property
    def _need_their_name(self) -> set[str]:
        texts = {
            axis: (one_line(str(value)) for value in values) for axis, values in self.matrix.columns.items()
        }
        return {axis for axis in texts if any(map(_NEEDS_ITS_NAME.fullmatch, texts[axis]))}

    def describe(self, key: Mapping[str, Value], fidelity: str = "") -> str:
        """A word such as `float32` stands alone; a number needs the name of its axis."""
        parts = (
            f"{self.title(name)}={value_words(value)}"
            if name in self._need_their_name
            else value_words(value)
            for name, value in key.items()
            if self.answer.shared.get(name) != value
        )
        mark = f" [{fidelity}]" if fidelity and not self.has_one_fidelity else ""
        return (", ".join(parts) + mark).strip()

    def label(self, group: Group) -> str:
        return self.describe(group.key, fidelity_of([row for row in group.rows if row.trials] or group.rows))

    def labels(self, groups: Iterable[Group]) -> list[str]:
        return list(map(self.label, groups))


def failing_first(groups: Sequence[Group], most: int) -> list[Group]:
    """Return at most so many, in their own order. Those that fail go first, with room for a few others."""
    failing = [index for index, group in enumerate(groups) if group.fails]
    others = [index for index, group in enumerate(groups) if not group.fails]
    kept = evenly_spaced(failing, most - min(len(others), most // 4))
    return [groups[index] for index in sorted(kept + evenly_spaced(others, most - len(kept)))]
