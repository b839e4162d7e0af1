"""Cuts a grid's rows into lines, along each of which one axis varies."""

from collections.abc import Iterator
from typing import NamedTuple

from breakline.model.boundaries import Row, Value
from breakline.study.axes import names_in
from breakline.study.matrix import Matrix


class RowLine(NamedTuple):
    others: Row  # the axes that stay fixed
    axis: str  # empty if the grid has none to report along
    rows: list[Row]


def grid_axes(matrix: Matrix) -> list[str]:
    """Return the axes to report along. Of axes that vary together, the first stands for all."""
    leading = (names_in(key)[0] for key in matrix.study.matrix)
    ordered = (axis for axis in leading if axis in (*matrix.numeric, *matrix.histories))
    return matrix.study.along or [axis for axis in ordered if len(matrix.columns[axis]) > 1]


def _moving_with(matrix: Matrix, axis: str) -> list[str]:
    for key, table in matrix.study.matrix.items():
        if axis in names_in(key):
            # If its values repeat, the axes beside it do not just follow it.
            return [axis] if len(matrix.columns[axis]) < len(table) else list(names_in(key))
    return []


def grid_lines(matrix: Matrix) -> Iterator[RowLine]:
    for axis in grid_axes(matrix) or [""]:
        moving = _moving_with(matrix, axis)
        others = [name for name in matrix.row_axes if name not in moving]
        groups: dict[tuple[Value, ...], list[Row]] = {}
        for row in matrix.rows:
            groups.setdefault(tuple(row[name] for name in others), []).append(row)
        for values, rows in groups.items():
            yield RowLine(dict(zip(others, values, strict=True)), axis, rows)
