"""The outcome map: cells for a grid, and lanes along the axis of a search."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from breakline.model.boundaries import Row, Threshold
from breakline.model.outcomes import Outcome
from breakline.report.drawing import lettering
from breakline.report.drawing.chart import RASTER_FROM, Chart, most_panels, most_rows, trace
from breakline.report.drawing.scales import names
from breakline.report.drawing.style import BOUNDARY, EDGE, MARKS, NEVER_TRIED, Look, marker_of, tone
from breakline.report.figures.lanes import draw_lanes, lane_of, note_on
from breakline.report.figures.studies import StudyChart, axis_scale, names_of, shown_of, trial_data
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.text import describe_row
from breakline.units import plural

_MOST_CELLS = 250  # More values along one side are pooled.
_MOST_ROWS, _MOST_PANELS = 200, 48
_PACKED_FROM = 35  # So many lanes that differ in one number lie along a numeric axis, without labels.
Cells = dict[tuple[int, int], Counter[Outcome]]


class _Side:
    """The values of one axis of a grid, pooled into cells if there are too many to see."""

    def __init__(self, results: StudyResults, axis: str) -> None:
        planned = {row.values.get(axis, "") for row in results.rows}
        values = [value for value in results.order(axis) if value in planned]
        self.axis, self.pooled = axis, math.ceil(len(values) / _MOST_CELLS)
        self.cell = {value: at // self.pooled for at, value in enumerate(values)}
        # A pool goes by its last value, which is the round one on an axis that counts from 1.
        lasts = {cell: value for value, cell in self.cell.items()}
        self.scale, self.size = names_of(results, axis, list(lasts.values())), len(lasts)

    def of(self, values: Row) -> int:
        return self.cell[values.get(self.axis, "")]

    def edge(self, line: Threshold, beside: int) -> list[tuple[float, float]]:
        """Return a boundary along this side, in the line of cells `beside`."""
        low, high = sorted(self.cell[end] for end in line.ends)
        if high - low > 1:  # It may lie anywhere in the cells that were left out.
            return [(low + 0.5, beside), (high - 0.5, beside)]
        return [((low + high) / 2, beside - 0.5), ((low + high) / 2, beside + 0.5)]


def _draw_cells(chart: Chart, panel: Axes, cells: Cells, columns: int, rows: int) -> None:
    """Colour each cell by its commonest failure. A fault that was tried again yields to the answer."""
    width, height = chart.panel_width / columns, chart.panel_height / rows
    is_roomy = min(width, height) >= 0.85 * chart.style.font_size
    colours, places = np.ones((rows, columns, 3)), defaultdict[Outcome | None, list[tuple[int, int]]](list)
    for x, y in product(range(columns), range(rows)):
        counts = cells.get((x, y), Counter())
        ranks = ((each.is_failure, each.is_evidence, count, each) for each, count in counts.items())
        places[max(ranks)[-1] if counts else None].append((x, y))
        failures = sum(count for each, count in counts.items() if each.is_failure)
        share = f"{failures}/{failures + counts[Outcome.PASS]}"
        if failures and counts[Outcome.PASS] and is_roomy and lettering.width(share) < width:
            plate = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
            panel.text(x, y, share, ha="center", va="center", bbox=plate, zorder=5)
    for outcome in filter(places.__contains__, MARKS):
        fill = tone(MARKS[outcome].fill, chart.style)
        colours[[y for _, y in places[outcome]], [x for x, _ in places[outcome]]] = to_rgb(fill)
        look: Look = marker_of(outcome, chart.style, 1 if is_roomy else 0) | {"markerfacecolor": "white"}
        trace(panel, [places[outcome]] if is_roomy else [], **look)
        swatch = Patch(facecolor=fill, edgecolor="#c8c8c8", linewidth=0.4)
        chart.keys[MARKS[outcome].words] = swatch, Line2D([], [], **look)
    gaps = (
        {"edgecolors": "white", "linewidth": 0.5} if is_roomy else {"rasterized": colours.size > RASTER_FROM}
    )
    panel.pcolormesh(np.arange(columns + 1) - 0.5, np.arange(rows + 1) - 0.5, colours, **gaps)
    panel.spines[:].set(visible=True, edgecolor="#c8c8c8")


def _draw_grid(chart: Chart, panel: Axes, groups: Sequence[Group], x: _Side, y: _Side | None) -> None:
    """Draw one group against both sides, or else a line of cells for each group."""
    cells, edges = defaultdict[tuple[int, int], Counter[Outcome]](Counter), []
    for row, group in enumerate(groups):
        for trial in group.trials:
            cells[x.of(trial.values), y.of(trial.values) if y else row][trial.outcome] += 1
        for line in (line for line in group.thresholds if line.is_bracket):
            if line.axis == x.axis and (not y or y.axis in line.row):
                edges.append(x.edge(line, y.of(line.row) if y else row))
            elif y and line.axis == y.axis and x.axis in line.row:
                edges.append([(across, up) for up, across in y.edge(line, x.of(line.row))])
    _draw_cells(chart, panel, cells, x.size, y.size if y else len(groups))
    trace(panel, edges, label="boundary (between tested values)", **EDGE)


def _axis_up(results: StudyResults) -> str:
    """Return the axis that runs up a grid's panels, or nothing where its rows are better listed by name."""
    matrix, across = results.matrix, results.across
    if results.style.y and results.style.y != across:
        return results.style.y
    others = [axis for axis in matrix.row_naming_axes(beside=[across]) if axis not in results.answer.shared]
    sizes = {axis: len(matrix.columns[axis]) for axis in others if axis in matrix.numeric}
    up = max(sizes, key=sizes.__getitem__, default="")
    is_too_short = sizes.get(up, 0) < 3 and len(others) > 1
    has_room = len(results.drawn_groups(across, up)) <= most_panels(results.style)
    return up if has_room and not is_too_short and results.keeps_fidelity(across, up) else ""


def _pages(
    results: StudyResults, every: list[Group], beside: Sequence[str], most: int, on_a_page: int
) -> Iterator[tuple[Sequence[Group], list[str], str]]:
    """Yield the groups of each figure, with sentences and a remark on what it leaves out."""
    groups = failing_first(every, most)
    hidden = sum(not row.trials for row in results.rows)
    hidden -= sum(not row.trials for group in every for row in group.rows)
    remark = f"Not shown: {plural(hidden, 'skipped row')}" if hidden else ""
    naming = set(results.matrix.naming_axes) - set(beside)
    shared = {axis: value for axis, value in results.answer.shared.items() if axis in naming}
    sentences = [
        shown_of(groups, every, "rows or panels", "thresholds.tsv"),
        f"All rows shown have {describe_row(shared)}." if shared else "",
        remark and f"{remark} ({'; '.join(gap.cause for gap in results.findings.skipped[:2])}).",
    ]
    count = math.ceil(len(groups) / on_a_page)
    for page, part in enumerate(np.array_split(range(len(groups)), count), 1):
        yield (
            [groups[at] for at in part],
            [f"Part {page} of {count}." if count > 1 else "", *sentences],
            remark,
        )


def _grid(results: StudyResults) -> Iterator[Chart]:
    x, up = _Side(results, results.across), _axis_up(results)
    y, every = _Side(results, up) if up else None, results.drawn_groups(*filter(None, (x.axis, up)))
    sentences = [
        f"Outcome at each point of the matrix: {results.headline}.",
        "Nothing between the values was tried. A cell shows a failure if any of its trials failed.",
    ]
    if any(line.status.is_unsharp for line in results.thresholds):
        sentences.append("No boundary is drawn where failure is irregular or a matter of chance.")
    if pooling := [f"{side.pooled} values of {side.axis}" for side in (x, y) if side and side.pooled > 1]:
        sentences.append(f"A cell pools {' and '.join(pooling)}.")
    on_a_page = most_panels(results.style) if y else most_rows(results.style, results.labels(every))
    pages = _pages(results, every, [x.axis, up], _MOST_PANELS if y else _MOST_ROWS, on_a_page)
    for page, (groups, omissions, remark) in enumerate(pages):
        labels = results.labels(groups)
        if y:
            height = min(max(2.2 * y.size, 5), 31 if len(groups) < 5 else 15)
            layout, parts = (y.scale, labels), [[group] for group in groups]
        else:
            height, layout, parts = 5, (names("", labels, downward=True), [""]), [list(groups)]
        is_wide = x.size > 10 or len(groups) > 16 or max(map(len, [*labels, *x.scale.ticks.values()])) > 18
        chart = StudyChart(results, "outcomes", x.scale, *layout, page=page, is_wide=is_wide, height=height)
        for panel, own in zip(chart.panels, parts, strict=True):
            _draw_grid(chart, panel, own, x, y)
        data = [
            row.values
            | {"trials": row.trials, "failed_trials": row.failures if row.trials else None}
            | {"fidelity": row.fidelity, "outcome": row.outcome or NEVER_TRIED}
            for group in groups
            for row in group.rows
        ]
        yield chart.finish([*sentences, *omissions], data, remark)


def _upright_search(results: StudyResults, across: str) -> Iterator[Chart]:
    """Yield maps in which the axis that `figures.x` names runs across, and the searched one upwards."""
    axis, columns = results.across, results.matrix.columns
    x = axis_scale(results, across, columns[across])
    y = axis_scale(results, axis, [*columns[axis], *(each.values[axis] for each in results.trials)])
    every = results.drawn_groups(axis, across)
    pages = _pages(results, every, [across], _MOST_PANELS, most_panels(results.style))
    for page, (groups, omissions, remark) in enumerate(pages):
        chart = StudyChart(results, "outcomes", x, y, results.labels(groups), page=page)
        for panel, group in zip(chart.panels, groups, strict=True):
            chart.mark_trials(panel, group.trials, (across, x), (axis, y), 0.7)
            lines = (line for line in group.thresholds if line.is_bracket)
            ends = ([(x.place(line.row[across]), y.place(line.ends[1]))] for line in lines)
            trace(panel, ends, label="boundary", marker="_", markersize=10, **BOUNDARY)
        data = [trial_data(trial) for group in groups for trial in group.trials]
        yield chart.finish([f"Outcome of each trial: {results.headline}.", *omissions], data, remark)


def _search(results: StudyResults) -> Iterator[Chart]:
    axis, style, every = results.across, results.style, results.drawn_groups(results.across)
    up = style.y if style.y in every[0].key else next(iter(every[0].key), "")
    is_packed = len(every) >= _PACKED_FROM and len(every[0].key) == 1 and up in results.matrix.numeric
    is_packed &= results.has_one_fidelity
    if is_packed or style.y == up:
        order = {value: at for at, value in enumerate(results.order(up))}
        every.sort(key=lambda group: order[group.key[up]])
    ends = [end for group in every for end in results.matrix.search(group.rows[0].values).ends()]
    x = axis_scale(results, axis, [*ends, *(each.values[axis] for each in results.trials)])
    sentences = [
        f"Outcome of each trial along {results.title(axis)}: {results.headline}.",
        "Shading joins neighbours with the same outcome; values between marks were never tried.",
    ]
    on_a_page = _MOST_ROWS if is_packed else most_rows(style, results.labels(every))
    for page, (groups, omissions, remark) in enumerate(_pages(results, every, [], _MOST_ROWS, on_a_page)):
        if is_packed:
            y, notes = names_of(results, up, [group.key[up] for group in groups]), []
        else:
            y = names("", results.labels(groups), downward=True)
            notes = [note_on(group.thresholds) for group in groups]
        height = min(0.75 * len(groups), 50) if is_packed else 5
        chart = StudyChart(results, "outcomes", x, y, page=page, notes=notes, is_wide=True, height=height)
        draw_lanes(
            chart, chart.panels[0], x, [lane_of(axis, each.trials, each.thresholds, x) for each in groups]
        )
        data = [trial_data(trial) for group in groups for trial in group.trials]
        yield chart.finish([*sentences, *omissions], data, remark)


def charts(results: StudyResults) -> Iterator[Chart]:
    if not results.matrix.free_axes:
        return _grid(results)
    across = results.style.x
    return (
        _upright_search(results, across) if across and across in results.matrix.row_axes else _search(results)
    )
