"""The boundaries of every row, from its search or from its neighbours in the grid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from breakline.analysis.boundaries import grid_boundaries
from breakline.engine.inquiries import inquiry_of
from breakline.engine.inquiry import list_space
from breakline.engine.row_cases import RowCases
from breakline.engine.row_search import RowSearch, observation
from breakline.model.boundaries import Boundary, Row, Status, Threshold, Value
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
        axis for axis in leading if axis in matrix.numeric and len(matrix.columns[axis]) > 1
    ]


def _grid_lines(matrix: Matrix) -> Iterator[tuple[Row, str, list[Row]]]:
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
        for others, axis, rows in _grid_lines(store.matrix):
            yield Line(others, axis, [each for row in rows for each in store.evidence(row)])


def _thresholds(
    store: Store,
    line: Line,
    rows: Sequence[Row],
    boundaries: Sequence[Boundary],
    value: Callable[[int], Value],
) -> Iterator[Threshold]:
    obstacle = next(filter(None, map(store.obstacle, rows)), None)
    fidelity = "/".join(dict.fromkeys(store.matrix.settings(row).fidelity or "" for row in rows))
    for boundary in boundaries:
        outcome, note = boundary.outcome, boundary.note
        if obstacle and boundary.status == Status.INCOMPLETE:
            outcome, note = (
                (outcome, f"{note}; {obstacle}") if line.evidence else (obstacle.outcome, str(obstacle))
            )
        yield Threshold(
            line.row,
            line.axis,
            boundary.status,
            None if boundary.passes_at is None else value(boundary.passes_at),
            None if boundary.fails_at is None else value(boundary.fails_at),
            outcome,
            len(line.evidence),
            fidelity,
            note,
            boundary.rule,
            tuple(
                replace(rate, low=value(int(rate.low)), high=value(int(rate.high))) for rate in boundary.rates
            ),
            tuple(map(value, boundary.zone or ())),
            tuple(map(value, boundary.strays)),
            boundary.is_rejection and any(each.outcome and not each.is_rejection for each in boundaries),
        )


def search_thresholds(store: Store, search: RowSearch) -> list[Threshold]:
    line = Line(search.row, search.axis, store.evidence(search.row))
    found = list(_thresholds(store, line, [search.row], search.reading().boundaries, search.value))
    if ceiling := store.matrix.ceiling(search.row, search.axis):
        note = f"{search.axis} beyond {ceiling[0]} could not be searched: {ceiling[1]}"
        found[-1] = replace(found[-1], note="; ".join(filter(None, (found[-1].note, note))))
    return found


def case_inquiries(store: Store) -> list[RowCases]:
    """Those over several axes."""
    every = (inquiry_of(store, row) for row in store.matrix.rows if store.matrix.has_cases)
    return [each for each in every if isinstance(each, RowCases)]


def thresholds(store: Store) -> list[Threshold]:
    matrix = store.matrix
    found: list[Threshold] = []
    if matrix.searched:
        return [each for row in matrix.rows for each in search_thresholds(store, RowSearch(store, row))]
    if matrix.free_axes:
        return [each for inquiry in case_inquiries(store) for each in inquiry.thresholds()]
    for others, axis, rows in _grid_lines(matrix):
        order = list(dict.fromkeys(row.get(axis, "") for row in rows))
        if axis in matrix.numeric:
            order.sort(key=float)
        position = {value: index for index, value in enumerate(order)}
        evidence = [each for row in rows for each in store.evidence(row)]
        seen = [observation(position[each.values.get(axis, "")], each) for each in evidence]
        boundaries = grid_boundaries(list_space(order, is_numeric=False), seen)
        if not axis:
            boundaries = [replace(each, passes_at=None, fails_at=None) for each in boundaries]
        found += _thresholds(store, Line(others, axis, evidence), rows, boundaries, order.__getitem__)
    return found
