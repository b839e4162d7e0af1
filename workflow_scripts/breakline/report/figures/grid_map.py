"""The outcome map of a grid: two axes to a panel, and a panel for each combination of the others."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Row, Threshold
from breakline.model.outcomes import Outcome
from breakline.report.drawing import lettering
from breakline.report.drawing.cells import HALO, Cells, Contour
from breakline.report.drawing.layers import Lines
from breakline.report.drawing.scales import categories
from breakline.report.drawing.style import INK, NEVER_TRIED
from breakline.report.drawing.xy import Drawing, Panel, most_panels, most_rows
from breakline.report.figures.chart import Chart, chart, law_key, names_of, page_name, shown_of
from breakline.report.figures.maps import MOST_ROWS, left_out, middle, pages
from breakline.report.study_results import Group, StudyResults, failing_first

_MOST_CELLS = 250  # More values along one side are pooled.
_MOST_PANELS = 48
Path = list[tuple[float, float]]


class _Side:
    """The values of one axis, pooled into cells if there are too many to see."""

    def __init__(self, results: StudyResults, axis: str) -> None:
        planned = {row.values.get(axis, "") for row in results.rows}
        values = [value for value in results.order(axis) if value in planned]
        self.axis, self.pooled = axis, math.ceil(len(values) / _MOST_CELLS)
        self.cell = {value: at // self.pooled for at, value in enumerate(values)}
        # A pool goes by its last value, which is the round one on an axis that counts from 1.
        self.scale = names_of(
            results, axis, list({cell: value for value, cell in self.cell.items()}.values())
        )
        self.size = len(self.scale.names)

    def of(self, values: Row) -> int:
        return self.cell[values.get(self.axis, "")]


def _axis_up(results: StudyResults) -> str:
    """Return nothing where the rows are better listed by name."""
    matrix = results.matrix
    if results.style.y and results.style.y != results.across:
        return results.style.y
    others = [
        axis for axis in matrix.row_naming_axes(beside=[results.across]) if axis not in results.answer.shared
    ]
    sizes = {axis: len(matrix.columns[axis]) for axis in others if axis in matrix.numeric}
    up = max(sizes, key=sizes.__getitem__, default="")
    if sizes.get(up, 0) < 3 and len(others) > 1:
        return ""
    rows = (row.values for row in results.rows if row.outcome is not Outcome.SKIPPED)
    panels = {tuple(row[axis] for axis in others if axis != up) for row in rows}
    return (
        up if len(panels) <= most_panels(results.style) and results.keeps_fidelity(results.across, up) else ""
    )


def _edge(line: Threshold, side: _Side, beside: int) -> Path:
    """Return a boundary along one side, in the row of cells `beside`."""
    low, high = sorted(side.cell[end] for end in line.ends)
    if high - low > 1:  # It may lie anywhere in the cells that were left out.
        return [(low + 0.5, beside), (high - 0.5, beside)]
    return [((low + high) / 2, beside - 0.5), ((low + high) / 2, beside + 0.5)]


def _boundaries(edges: Sequence[Path], x: _Side) -> Lines:
    look = {"color": INK, "linewidth": 1.6 if x.size < 50 else 0.7, "solid_capstyle": "projecting"}
    return Lines(edges, "boundary (between tested values)", look | HALO)


def _laws(results: StudyResults, group: Group, x: _Side, y: _Side) -> Iterator[Contour]:
    """A law of one axis alone would only repeat the boundary."""
    for law in results.laws:
        quantity, level = law.quantities[0], middle(law)
        if min(x.size, y.size) < 2 or not {x.axis, y.axis} <= results.matrix.axes_behind(quantity):
            continue
        field = np.full((y.size, x.size), np.nan)
        for row in (row.values for row in group.rows if row.trials and law.covers(row.values)):
            field[y.of(row), x.of(row)] = evaluate(results.matrix, quantity, row)
        known = field[np.isfinite(field)]
        if known.size and known.min() < level < known.max():
            if known.min() > 0:
                field, level = np.log(field), math.log(level)
            yield Contour(field, level, law_key(results, law))


def _in_panels(results: StudyResults, groups: Sequence[Group], x: _Side, y: _Side) -> Drawing:
    panels = []
    for group in groups:
        cells = Cells(
            ((x.of(each.values), y.of(each.values), each.outcome) for each in group.trials), x.size, y.size
        )
        lines = [line for line in group.thresholds if line.is_bracket]
        edges = [
            _edge(line, x, y.of(line.row)) for line in lines if line.axis == x.axis and y.axis in line.row
        ]
        upright = (
            _edge(line, y, x.of(line.row)) for line in lines if line.axis == y.axis and x.axis in line.row
        )
        edges += [[(across, up) for up, across in edge] for edge in upright]
        panels.append(
            Panel(x.scale, [cells, _boundaries(edges, x), *_laws(results, group, x, y)], results.label(group))
        )
    height = min(max(2.2 * y.size, 5), 31 if len(groups) < 5 else 15)
    return Drawing(panels, y.scale, is_wide=x.size > 12, height=height)


def _in_rows(results: StudyResults, groups: Sequence[Group], x: _Side) -> Drawing:
    labels, rows = list(map(results.label, groups)), list(enumerate(groups))
    is_wide = max(map(lettering.width, labels)) > 88 or x.size > 10 or len(groups) > 16
    is_wide |= sum(map(lettering.width, x.scale.names)) > 200
    trials = ((x.of(each.values), row, each.outcome) for row, group in rows for each in group.trials)
    edges = [_edge(line, x, row) for row, group in rows for line in group.thresholds if line.is_bracket]
    panel = Panel(x.scale, [Cells(trials, x.size, len(groups)), _boundaries(edges, x)])
    return Drawing([panel], categories("", labels, downward=True), is_wide, height=5)


def _how_to_read(results: StudyResults, sides: Sequence[_Side]) -> Iterator[str]:
    yield f"Outcome at each point of the matrix: {results.headline}."
    if results.across in results.matrix.numeric:
        yield "Each tested value has a cell of the same width, and nothing between them was tried."
    if results.matrix.study.repeats > 1:
        yield "A split cell shows the share of its trials that failed."
    if any(line.status.is_unsharp for line in results.thresholds):
        yield "No boundary is drawn where failure is irregular or a matter of chance."
    if pooling := [f"{side.pooled} values of {side.axis}" for side in sides if side.pooled > 1]:
        yield f"A cell pools {' and '.join(pooling)}, and shows a failure if any of them fails."


def charts(results: StudyResults) -> Iterator[Chart]:
    x, up = _Side(results, results.across), _axis_up(results)
    y = _Side(results, up) if up else None
    every = results.drawn_groups(*filter(None, (x.axis, up)))
    note, omissions = left_out(results, every, [x.axis, up])
    groups = failing_first(every, _MOST_PANELS if y else MOST_ROWS)
    parts = pages(
        groups,
        most_panels(results.style) if y else most_rows(results.style, list(map(results.label, groups))),
    )
    for index, part in enumerate(parts):
        sentences = [
            *_how_to_read(results, [x, y] if y else [x]),
            f"Part {index + 1} of {len(parts)}." if len(parts) > 1 else "",
            shown_of(len(groups), len(every), "panels" if y else "rows", "rows.tsv"),
            *omissions,
        ]
        data = [
            row.values
            | {"trials": row.trials, "failed_trials": row.failures if row.trials else None}
            | {"fidelity": row.fidelity, "outcome": row.outcome or NEVER_TRIED}
            for group in part
            for row in group.rows
        ]
        drawing = _in_panels(results, part, x, y) if y else _in_rows(results, part, x)
        yield chart(results, page_name("outcomes", index), drawing, sentences, data, note)
