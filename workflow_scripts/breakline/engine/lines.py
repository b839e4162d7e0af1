"""Cuts a study's trials into lines, along each of which one axis varies."""

from collections.abc import Iterator
from dataclasses import dataclass

from breakline.model.boundaries import Row, Value
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.axes import names_in
from breakline.study.matrix import Matrix


@dataclass(frozen=True)
class Line:
    """Trials that differ in one axis alone."""

    row: Row  # the other axes
    axis: str
    evidence: list[Measured]


def grid_axes(matrix: Matrix) -> list[str]:
    """Of axes that vary together, the first leads."""
    leading = (names_in(key)[0] for key in matrix.study.matrix)
    return matrix.study.along or [
        axis
        for axis in leading
        if axis in (*matrix.numeric, *matrix.histories) and len(matrix.columns[axis]) > 1
    ]


def grid_lines(matrix: Matrix) -> Iterator[tuple[Row, str, list[Row]]]:
    for axis in grid_axes(matrix) or [""]:
        moving = next((names for key in matrix.study.matrix if axis in (names := names_in(key))), [])
        tables = (table for key, table in matrix.study.matrix.items() if axis in names_in(key))
        if len(matrix.columns.get(axis, ())) < len(next(tables, ())):
            moving = [axis]  # its values repeat, so the axes beside it do not just follow it
        others = [name for name in matrix.row_axes if name not in moving]
        groups: dict[tuple[Value, ...], list[Row]] = {}
        for row in matrix.rows:
            groups.setdefault(tuple(row[name] for name in others), []).append(row)
        for values, rows in groups.items():
            yield dict(zip(others, values, strict=True)), axis, rows


def lines(store: Store) -> Iterator[Line]:
    if axis := store.matrix.searched:
        yield from (Line(row, axis, store.evidence(row)) for row in store.matrix.rows)
    elif not store.matrix.free_axes:
        for others, axis, rows in grid_lines(store.matrix):
            yield Line(others, axis, [each for row in rows for each in store.evidence(row)])
