"""Expands a study into rows."""

import itertools
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Protocol

from pydantic import BaseModel

from breakline.model.boundaries import Row, Value
from breakline.paths import BUILT_IN_STUDIES
from breakline.study.axes import Search, is_numeric, names_in
from breakline.study.deck_parts import CutAxis
from breakline.study.decks import file_of
from breakline.study.expressions import Spelled, expression
from breakline.study.kinds import kind_of, looks_like_releases
from breakline.study.schema import Settings, Study
from breakline.study.shape import RANK_NAMES, SHAPE_NAMES, shape_of
from breakline.study.suspects import HOSTS, Items, names_chosen
from breakline.study.templates import deck_placeholders, placeholders
from breakline.study.versions import History
from breakline.text import describe_row

FOLDER_NAMES = ("scratch", "build", "repros")


class FreeAxis(Protocol):
    """Breakline chooses the values of such an axis: a range, a list, a history or a set."""

    def ends(self) -> list[Value]:
        """Return values that between them need all the software and all the room that it can."""

    def covers(self, value: Value) -> bool: ...


@dataclass
class Matrix:
    """This is a study as it was when a run began, with the digests of its input files."""

    name: str
    folder: Path
    study: Study
    files: dict[str, str] = field(default_factory=dict)  # The study declares these, so they go into the keys.
    program: dict[str, str] = field(default_factory=dict)  # Its trials read these of the user's own files.
    old_inputs: dict[str, dict[str, Any]] = field(default_factory=dict)  # See store/old_formats.py.
    spellings: dict[str, dict[str, str]] = field(default_factory=dict)  # Each axis has values such as 8M.
    sbatch_variables: dict[str, str] = field(default_factory=dict)  # The shell gives sbatch these options.
    # By row and axis: the last value searched, and why.
    ceilings: dict[str, tuple[Value, str]] = field(default_factory=dict)
    histories: dict[str, History] = field(default_factory=dict)  # of the axes of commits or releases
    suspects: dict[str, Items] = field(default_factory=dict)
    bad_hosts: tuple[str, ...] = ()  # that its trials keep off, since a failure followed them
    decks: dict[str, str] = field(default_factory=dict)  # Trials fill in, change or cut these files' texts.
    reduced: list[str] = field(default_factory=list)  # These are the files of `reduce`, with their includes.
    job_scripts: dict[str, str] = field(default_factory=dict)  # the text of each that the command submits
    launchers: dict[str, str] = field(default_factory=dict)  # called in scripts; by Trial.wording
    file: str = ""  # the study file: its name in `folder`, or in the built-in ones, or else its path
    preset: str = ""  # that it was loaded with, if it has one of that name
    stored_kind: str = ""  # so that stored trials are read as what they were run for
    studies_compared: int = 1  # So many studies of its baseline share the false alarms allowed.
    calls_a_function: bool = False  # in place of a command, so no limit holds
    _settings: dict[tuple[int, ...], Settings] = field(default_factory=dict, init=False, repr=False)

    @property
    def is_supervised(self) -> bool:
        """Tell whether a trial can be ended from outside."""
        return not self.calls_a_function

    @property
    def title(self) -> str:
        return self.study.title or self.name

    def study_file(self) -> Path | None:
        """Return it if it is still there. Earlier formats did not store its name."""
        names = [self.file] if self.file else [f"{self.name}.{ending}" for ending in ("yaml", "yml", "json")]
        paths = (folder / name for folder in (self.folder, BUILT_IN_STUDIES) for name in names)
        return next((path for path in paths if path.is_file()), None)

    @cached_property
    def kind(self) -> str:
        return self.stored_kind or kind_of(self.study, self.histories)

    @cached_property
    def searched(self) -> str | None:
        """Return the axis along which each row is searched, if there is just one and it is no history."""
        axes = list(self.study.search)
        return axes[0] if len(axes) == 1 and axes[0] not in self.histories else None

    @cached_property
    def version_axes(self) -> list[str]:
        """Return the axes of commits or releases, also where the study lists releases itself."""
        worded = self.study.placeholders("pip") | self.columns.keys() - self.numeric
        listed = {axis for axis, values in self.columns.items() if values[1:] and looks_like_releases(values)}
        return [axis for axis in self.columns if axis in self.histories or axis in listed & worded]

    @cached_property
    def commit_axis(self) -> str | None:
        return next((axis for axis, history in self.histories.items() if history.repository), None)

    @cached_property
    def has_checkout(self) -> bool:
        """Tell whether {checkout} stands for the tree of a commit, and not for an axis or a quantity."""
        return bool(self.commit_axis) and "checkout" not in (*self.axes, *self.study.quantities)

    @cached_property
    def free_axes(self) -> list[str]:
        """Return those whose values Breakline chooses. A grid has none."""
        return [*self.study.search, *self.study.shrink, *self.study.suspects, *self.reduced]

    @cached_property
    def fewest_places(self) -> int:
        """Return how many hosts or GPUs a trial needs, if those are the suspects, and otherwise 0."""
        return max((each.fewest for each in self.suspects.values()), default=0)

    def free(self, row: Row | None = None) -> dict[str, FreeAxis]:
        ranges = self.study.search | self.study.shrink if row is None else self.ranges(row)
        return {**ranges, **self.suspects, **dict.fromkeys(self.reduced, CutAxis())}

    @property
    def templates(self) -> dict[str, str]:
        """Return the text of each file whose placeholders are filled in."""
        return {name: self.decks[name] for name in self.study.templates} | self.job_scripts

    @cached_property
    def words(self) -> tuple[str, ...]:
        """Return the values of the free axes that are no numbers, the longest first."""
        lists = (self.columns[axis] for axis in self.free_axes if axis not in (*self.numeric, *self.reduced))
        words = {str(value) for values in lists for value in values}
        if self.suspects:
            words = {name for each in self.suspects.values() if not each.fewest for name in each.names}
        return tuple(sorted(words, key=lambda word: (-len(word), word)))

    @cached_property
    def row_axes(self) -> list[str]:
        return [name for key in self.study.matrix for name in names_in(key)]

    @cached_property
    def axes(self) -> list[str]:
        return [*self.row_axes, *self.free_axes]

    @cached_property
    def columns(self) -> dict[str, list[Value]]:
        """Return the distinct values of each axis, as listed; for a searched range, its ends."""
        columns = {
            name: list(dict.fromkeys(line[index] for line in table))
            for key, table in self.study.matrix.items()
            for index, name in enumerate(names_in(key))
        }
        return columns | {name: axis.ends() for name, axis in self.free().items()}

    @cached_property
    def numeric(self) -> set[str]:
        worded = {*self.histories, *self.suspects}
        return {name for name, values in self.columns.items() if name not in worded and is_numeric(values)}

    def row_naming_axes(self, beside: Sequence[str] = ()) -> list[str]:
        """Return the axes that name a row, given those `beside` them. Of tied axes, few will do."""
        found = []
        for key, table in self.study.matrix.items():
            names = list(names_in(key))
            # The first names the combination for a reader, even where others would tell it apart.
            needed = self._scaling_axes | set([] if set(names) & set(beside) else names[:1])
            kept = list(range(len(names)))
            for index, name in reversed(list(enumerate(names))):
                if name in beside or (name in needed and len(self.columns[name]) > 1):
                    continue
                rest = [other for other in kept if other != index]
                if len({tuple(line[at] for at in rest) for line in table}) == len(table):
                    kept = rest
            found += [names[index] for index in kept if names[index] not in beside]
        return found

    @cached_property
    def _scaling_axes(self) -> set[str]:
        """Return the axes that share a quantity with the searched one. Unnamed, they would pass the blame."""
        behind = map(self.axes_behind, self.study.quantities)
        return {axis for axes in behind if not axes.isdisjoint(self.free_axes) for axis in axes}

    @cached_property
    def naming_axes(self) -> list[str]:
        return [*self.row_naming_axes(), *self.free_axes]

    def row_key(self, values: Row) -> tuple[Value, ...]:
        return tuple(values[axis] for axis in self.row_axes)

    def prefix(self, values: Mapping[str, object]) -> str:
        """Name a row at the start of a line."""
        named = {axis: values[axis] for axis in self.naming_axes if axis in values}
        return f"{describe_row(named)}: " if named else ""

    @cached_property
    def rows(self) -> list[Row]:
        rows = (
            dict(zip(self.row_axes, itertools.chain.from_iterable(lines), strict=True))
            for lines in itertools.product(*self.study.matrix.values())
        )
        conditions = [text for text in self.study.exclude if text not in self.value_exclusions]
        return [row for row in rows if not any(self.compute(text, row) for text in conditions)]

    @cached_property
    def value_exclusions(self) -> list[str]:
        """Return the exclusions that speak of a free axis."""
        return [text for text in self.study.exclude if self.axes_behind(text) & set(self.free_axes)]

    def compute(self, formula: str, values: Row) -> Any:
        return expression(formula)(_Names(self, values))

    def excludes(self, values: Row) -> bool:
        return any(self.compute(text, values) for text in self.value_exclusions)

    def as_numbers(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {
            name: Spelled(value) if isinstance(value, str) and name in self.numeric else value
            for name, value in values.items()
        }

    def quantities(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Return the declared quantities, less those that cannot be computed at these values."""
        found = _implied(self, values)
        names = _Names(self, values) if self.study.quantities else {}
        for name in self.study.quantities:
            with suppress(ValueError):
                found[name] = names[name]
        return found

    def estimated_seconds(self, values: Row) -> float | None:
        """Return the study's `cost`, if it has one that can be computed there."""
        with suppress(ValueError, TypeError, OverflowError):
            return float(self.compute(self.study.cost, values)) if self.study.cost else None
        return None

    def settings(self, values: Row) -> Settings:
        if not self.study.when:
            return self.study
        names, unset = _Names(self, values), set(self.free_axes) - values.keys()
        applying = tuple(
            index
            for index, override in enumerate(self.study.when)
            if not (unset and unset & self.axes_behind(override.if_)) and expression(override.if_)(names)
        )
        if applying not in self._settings:
            merged = {name: getattr(self.study, name) for name in Settings.model_fields}
            for override in (self.study.when[index] for index in applying):
                for name in override.model_fields_set & set(merged):
                    merged[name] = _overridden(merged[name], getattr(override, name))
            self._settings[applying] = Settings.model_construct(**merged)
        return self._settings[applying]

    def ranges(self, row: Row) -> dict[str, Search]:
        settings = self.settings(row)
        return {
            axis: search.up_to(ceiling[0]) if (ceiling := self.ceiling(row, axis)) else search
            for axis, search in (settings.search | settings.shrink).items()
        }

    def covers(self, values: Row) -> bool:
        """Tell whether each free axis has its value within its row's range."""
        free = self.free({axis: values[axis] for axis in self.row_axes})
        return all(axis.covers(values[name]) for name, axis in free.items())

    def search(self, row: Row) -> Search:
        return self.ranges(row)[self.searched or ""]

    def ceiling(self, row: Row, axis: str) -> tuple[Value, str] | None:
        return self.ceilings.get(self._ceiling_key(row, axis)) if self.ceilings else None

    def set_ceiling(self, row: Row, axis: str, last: Value, cause: str) -> None:
        self.ceilings[self._ceiling_key(row, axis)] = last, cause

    def _ceiling_key(self, row: Row, axis: str) -> str:
        return json.dumps([row.get(name) for name in self.row_axes]) + ("" if self.searched else axis)

    def axes_behind(self, formula: str) -> set[str]:
        names = expression(formula).names
        quantities = self.study.quantities
        derived = [self.axes_behind(quantities[name]) for name in names & quantities.keys()]
        # A rank count that no axis gives follows from those that do.
        if (names - {*self.axes, *quantities}).intersection(RANK_NAMES):
            names = names.union(RANK_NAMES)
        return names.intersection(self.axes).union(*derived)

    @cached_property
    def unused_axes(self) -> list[str]:
        """Return those that change nothing about a trial, alone or through an axis that varies with them."""
        study = self.study
        names = {*SHAPE_NAMES, *study.placeholders(), *self.reduced, *filter(file_of, self.axes)}
        names.update(*map(placeholders, study.inputs), *map(deck_placeholders, self.templates.values()))
        names.update(axis for axis, items in self.suspects.items() if not items.needs_placeholder)
        names.update(*(expression(override.if_).names for override in study.when))
        if self.commit_axis and self.has_checkout and "checkout" in names:
            names.add(self.commit_axis)
        used = names.union(*map(self.axes_behind, names & set(self.study.quantities)))
        groups = map(names_in, [*self.study.matrix, *self.free_axes])
        return [axis for group in groups if used.isdisjoint(group) for axis in group]


def _implied(matrix: Matrix, values: Mapping[str, Any]) -> dict[str, Any]:
    """Chosen hosts are a trial's nodes."""
    if HOSTS in matrix.suspects and HOSTS in values:
        return {"nodes": len(names_chosen(values[HOSTS])) or 1}
    return {}


def _overridden(old: Any, new: Any) -> Any:
    if isinstance(old, BaseModel):
        return old.model_copy(update={key: getattr(new, key) for key in new.model_fields_set})
    return old | new if isinstance(old, dict) else new


class _Names(dict[str, Any]):
    """It holds what an expression can see. Quantities are made on demand, so an exclusion can guard one."""

    def __init__(self, matrix: Matrix, values: Mapping[str, Any]) -> None:
        super().__init__(matrix.as_numbers(values) | _implied(matrix, values))
        self._formulas = matrix.study.quantities

    def __missing__(self, name: str) -> Any:
        if name in self._formulas:
            self[name] = expression(self._formulas[name])(self)
            return self[name]
        if name in RANK_NAMES:
            return getattr(shape_of(self), name)
        raise KeyError(name)
