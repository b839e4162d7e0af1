"""The boundaries of every row, from its search or from its neighbours in the grid."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from breakline.analysis.boundaries import grid_boundaries
from breakline.results.row_search import RowSearch
from breakline.results.store import Measured, Store
from breakline.results.wording import boundary_words
from breakline.search.model import Boundary, Observation
from breakline.study.axes import names_in
from breakline.study.matrix import Matrix, Row
from breakline.study.values import Value


@dataclass(frozen=True)
class Line:
    """Trials that differ in one axis alone."""

    row: Row  # the other axes
    axis: str
    evidence: list[Measured]


@dataclass(frozen=True)
class Threshold:
    row: Row
    axis: str
    status: str
    passes_at: Value | None
    fails_at: Value | None
    outcome: str
    trials: int
    fidelity: str
    note: str
    fails_when: str = ""
    rates: list[dict[str, Any]] = field(default_factory=list)

    def __str__(self) -> str:
        return boundary_words(
            self.status, self.axis, self.passes_at, self.fails_at, self.outcome, self.fails_when
        )

    @property
    def interest(self) -> int:
        """Lowest for what a reader wants to see first."""
        return ("found", "band", "irregular", "all_fail", "incomplete", "all_pass").index(self.status)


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
    else:
        for others, axis, rows in _grid_lines(store.matrix):
            yield Line(others, axis, [each for row in rows for each in store.evidence(row)])


def _thresholds(
    store: Store,
    line: Line,
    rows: Sequence[Row],
    boundaries: Sequence[Boundary],
    value: Callable[[int | None], Value | None],
) -> Iterator[Threshold]:
    obstacle = next(filter(None, map(store.obstacle, rows)), None)
    fidelity = "/".join(dict.fromkeys(store.matrix.settings(row).fidelity or "" for row in rows))
    for boundary in boundaries:
        outcome, note = boundary.outcome, boundary.note
        if obstacle and boundary.status == "incomplete":
            reason = f"{obstacle.outcome.name}: {obstacle.outcome.cause}"
            outcome, note = (
                (outcome, f"{note}; {reason}") if line.evidence else (obstacle.outcome.name, reason)
            )
        yield Threshold(
            line.row,
            line.axis,
            boundary.status,
            value(boundary.passes_at),
            value(boundary.fails_at),
            outcome,
            len(line.evidence),
            fidelity,
            note,
            boundary.rule,
            [asdict(rate) | {"low": value(rate.low), "high": value(rate.high)} for rate in boundary.rates],
        )


def thresholds(store: Store) -> list[Threshold]:
    matrix = store.matrix
    found: list[Threshold] = []
    if matrix.searched:
        for line in lines(store):
            search = RowSearch(store, line.row)
            found += _thresholds(store, line, [line.row], search.boundaries(), search.value)
        return found
    for others, axis, rows in _grid_lines(matrix):
        order: list[Value | None] = list(dict.fromkeys(row.get(axis) for row in rows))
        if axis in matrix.numeric:
            order.sort(key=lambda value: float(value or 0))
        position = {value: index for index, value in enumerate(order)}
        evidence = [each for row in rows for each in store.evidence(row)]
        seen = [Observation(position[each.trial.values.get(axis)], each.outcome.name) for each in evidence]
        boundaries = grid_boundaries(seen, range(len(order)))
        value_at: dict[int | None, Value | None] = dict(enumerate(order))
        found += _thresholds(store, Line(others, axis, evidence), rows, boundaries, value_at.get)
    return found
