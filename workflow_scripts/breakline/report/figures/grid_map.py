"""The outcome map of a grid: two axes to a panel, and a panel for each combination of the others."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.outcomes import Outcome
from breakline.report.figures import lettering, quantities
from breakline.report.figures.cells import paint
from breakline.report.figures.chart import Chart, caption, common_fidelity, left_out, page_name, shown_of
from breakline.report.figures.lanes import MOST_ROWS, pages
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import Scale, categories, names_of
from breakline.report.figures.style import FORECAST, INK, NEVER_TRIED
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.store.measured import Measured

_MOST_CELLS = 250  # along either side; more values are pooled
_MOST_CHOSEN_PANELS = 48
_BOUNDARY = "boundary (between tested values)"


@dataclass
class _Side:
    """The values of one axis, pooled into cells if there are too many to see."""

    axis: str
    cell: dict[Value, int]
    scale: Scale
    pooled: int

    @property
    def size(self) -> int:
        return len(self.scale.names)


def _side(results: StudyResults, axis: str) -> _Side:
    planned = {row.values.get(axis, "") for row in results.rows}
    values = [value for value in results.order(axis) if value in planned]
    pooled = math.ceil(len(values) / _MOST_CELLS)
    cell = {value: at // pooled for at, value in enumerate(values)}
    # A pool goes by its last value, which is the round one on an axis that counts from 1.
    names = [values[min(start + pooled, len(values)) - 1] for start in range(0, len(values), pooled)]
    return _Side(axis, cell, names_of(results, axis, names), pooled)


def _axis_up(results: StudyResults) -> str:
    """Empty where the rows are better listed by name."""
    others = [
        axis
        for axis in results.matrix.row_naming_axes(beside=[results.across])
        if axis not in results.answer.shared
    ]
    if results.style.y and results.style.y != results.across:
        return results.style.y
    sizes = {axis: len(results.matrix.columns[axis]) for axis in others if axis in results.matrix.numeric}
    up = max(sizes, key=sizes.__getitem__, default="")
    if sizes.get(up, 0) < 3 and len(others) > 1:
        return ""
    panels = {
        tuple(row.values[axis] for axis in others if axis != up)
        for row in results.rows
        if row.outcome is not Outcome.SKIPPED
    }
    fits = len(panels) <= most_panels(results.style)
    return up if fits and results.keeps_fidelity(results.across, up) else ""


def _draw_boundaries(
    layout: Layout, axes: Axes, found: Sequence[tuple[Threshold, int, bool]], x: _Side, y: _Side | None
) -> None:
    """Each threshold comes with the cell it keeps on the other side, and whether it runs across."""
    edges, gap = list[tuple[float, float]](), (math.nan, math.nan)
    for line, other, is_across in found:
        side = x if is_across or not y else y
        if line.status != Status.FOUND or len(line.ends) < 2:
            continue
        low, high = sorted(side.cell[end] for end in line.ends)
        if high - low <= 1:
            ends = [((low + high) / 2, other - 0.5), ((low + high) / 2, other + 0.5)]
        else:  # it may lie anywhere in the cells that were left out
            ends = [(low + 0.5, other), (high - 0.5, other)]
        edges += [*(end if is_across else end[::-1] for end in ends), gap]
    if edges:
        xs, ys = zip(*edges, strict=True)
        width = 1.8 if layout.width / x.size > 6 else 0.7
        axes.plot(xs, ys, color="white", linewidth=width + 1.4, solid_capstyle="projecting", zorder=3.9)
        layout.line(
            axes, xs, ys, _BOUNDARY, color=INK, linewidth=width, solid_capstyle="projecting", zorder=4
        )


def _draw_laws(results: StudyResults, layout: Layout, axes: Axes, group: Group, x: _Side, y: _Side) -> None:
    """A law of one axis alone would only repeat the boundary."""
    if min(x.size, y.size) < 2:
        return
    for law in results.laws:
        quantity, level = law.quantities[0], quantities.middle(law)
        if not {x.axis, y.axis} <= results.matrix.axes_behind(quantity):
            continue
        field = np.full((y.size, x.size), np.nan)
        for row in (row for row in group.rows if row.trials and law.covers(row.values)):
            value = evaluate(results.matrix, quantity, row.values)
            field[y.cell[row.values[y.axis]], x.cell[row.values[x.axis]]] = np.nan if value is None else value
        known = field[np.isfinite(field)]
        if known.size and known.min() < level < known.max():
            if known.min() > 0:
                field, level = np.log(field), math.log(level)
            axes.contour(field, [level], colors="white", linewidths=2.2, zorder=4.5)
            axes.contour(
                field, [level], colors=INK, linewidths=0.9, linestyles=[FORECAST["linestyle"]], zorder=5
            )
            layout.key(quantities.law_key(results, law), Line2D([], [], **FORECAST))


def _count(placed: Iterator[tuple[tuple[int, int], Measured]]) -> dict[tuple[int, int], Counter[Outcome]]:
    cells: dict[tuple[int, int], Counter[Outcome]] = {}
    for cell, trial in placed:
        cells.setdefault(cell, Counter())[trial.outcome] += 1
    return cells


def _faceted(results: StudyResults, groups: Sequence[Group], x: _Side, y: _Side) -> Layout:
    panels = [Panel(x.scale, results.label(group)) for group in groups]
    height = min(y.size * 2.2 * results.style.font_size, 250 if len(groups) < 5 else 125)
    layout = Layout(results.style, panels, y.scale, wide=x.size > 12, height=height)
    for axes, group in zip(layout.axes, groups, strict=True):
        cells = _count(
            ((x.cell[each.values.get(x.axis, "")], y.cell[each.values[y.axis]]), each)
            for each in group.trials
        )
        paint(layout, axes, cells, x.size, y.size)
        found = [
            (line, other.cell[line.row[other.axis]], other is y)
            for line in group.thresholds
            if (other := y if line.axis == x.axis else x).axis in line.row
        ]
        _draw_boundaries(layout, axes, found, x, y)
        _draw_laws(results, layout, axes, group, x, y)
    return layout


def _listed(results: StudyResults, groups: Sequence[Group], x: _Side) -> Layout:
    labels = [results.label(group) for group in groups]
    wide = max(map(lettering.width, labels)) > 88 or x.size > 10 or len(groups) > 16
    wide |= sum(map(lettering.width, x.scale.names)) > 200
    y = categories("", labels, downward=True)
    layout = Layout(results.style, [Panel(x.scale)], y, wide=wide, height=3 * results.style.font_size)
    placed = (
        ((x.cell[each.values.get(x.axis, "")], row), each)
        for row, group in enumerate(groups)
        for each in group.trials
    )
    paint(layout, layout.axes[0], _count(placed), x.size, len(groups))
    found = [(line, row, True) for row, group in enumerate(groups) for line in group.thresholds]
    _draw_boundaries(layout, layout.axes[0], found, x, None)
    return layout


def _data(groups: Sequence[Group]) -> list[dict[str, object]]:
    return [
        {
            **row.values,
            "trials": row.trials,
            "failed_trials": row.failures if row.trials else None,
            "fidelity": row.fidelity,
            "outcome": row.outcome or NEVER_TRIED,
        }
        for group in groups
        for row in group.rows
    ]


def grid_maps(results: StudyResults) -> Iterator[Chart]:
    x, up = _side(results, results.across), _axis_up(results)
    y = _side(results, up) if up else None
    every = results.drawn_groups(*filter(None, (x.axis, up)))
    note, omissions = left_out(results, every, [x.axis, up])
    groups = failing_first(every, _MOST_CHOSEN_PANELS if y else MOST_ROWS)
    parts: Sequence[Sequence[Group]]
    if y:
        parts = [
            groups[start : start + most_panels(results.style)]
            for start in range(0, len(groups), most_panels(results.style))
        ]
    else:
        parts = pages(results.style, groups, [results.label(group) for group in groups])
    pooling = [f"{side.pooled} values of {side.axis}" for side in (x, y) if side and side.pooled > 1]
    for index, part in enumerate(parts):
        layout = _faceted(results, part, x, y) if y else _listed(results, part, x)
        words = caption(
            results,
            f"Outcome at each point of the matrix: {results.headline}.",
            "Each tested value has a cell of the same width, and nothing between them was tried."
            if x.axis in results.matrix.numeric
            else "",
            "A split cell shows the share of its trials that failed."
            if results.matrix.study.repeats > 1
            else "",
            "No boundary is drawn where failure is irregular or a matter of chance."
            if any(line.status.is_unsharp for line in results.thresholds)
            else "",
            f"A cell pools {' and '.join(pooling)}, and shows a failure if any of them fails."
            if pooling
            else "",
            f"Part {index + 1} of {len(parts)}." if len(parts) > 1 else "",
            shown_of(len(groups), len(every), "panels" if y else "rows", "rows.tsv"),
            omissions,
        )
        yield Chart(
            page_name("outcomes", index), layout.finish(common_fidelity(results), note), words, _data(part)
        )
