"""Figures of cells: the outcome map of a grid, and the sets of suspects that were tried."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby, product

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from breakline.model.boundaries import Row, Threshold
from breakline.model.outcomes import Outcome, commonest_failure, failures_in
from breakline.report.drawing.chart import RASTER_FROM, Chart, most_panels, most_rows, trace
from breakline.report.drawing.scales import names
from breakline.report.drawing.style import EDGE, LIMIT, MARKS, NEVER_TRIED, Look, marker_of, text_width, tone
from breakline.report.figures.studies import (
    MOST_CHARTS,
    MOST_PANELS,
    MOST_ROWS,
    StudyChart,
    names_of,
    pages,
    shown_of,
    trial_data,
)
from breakline.report.presenters.suspects import unit_of
from breakline.report.study_results import Group, StudyResults
from breakline.report.words.wording import counted
from breakline.search.cases import Case
from breakline.units import plural

_MOST_CELLS = 250  # More values along one side are pooled.
_MOST_SETS = 32


class _Side:
    """It holds the values of one axis of a grid, pooled into cells if there are too many to see."""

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


def _outcome(counts: Counter[Outcome]) -> Outcome | None:
    """Return the commonest failure. A fault that was tried again yields to the answer."""
    return commonest_failure(counts) or max(counts, key=lambda each: each.is_evidence, default=None)


def _draw_cells(
    chart: Chart, panel: Axes, cells: Mapping[tuple[int, int], Counter[Outcome]], columns: int, rows: int
) -> None:
    width, height = chart.panel_width / columns, chart.panel_height / rows
    is_roomy = min(width, height) >= 0.85 * chart.style.font_size
    colours, places = np.ones((rows, columns, 3)), defaultdict[Outcome | None, list[tuple[int, int]]](list)
    for x, y in product(range(columns), range(rows)):
        counts = cells.get((x, y), Counter())
        places[_outcome(counts)].append((x, y))
        share = f"{failures_in(counts)}/{failures_in(counts) + counts[Outcome.PASS]}"
        if failures_in(counts) and counts[Outcome.PASS] and is_roomy and text_width(share) < width:
            plate = {"facecolor": "white", "linewidth": 0, "pad": 0.8}
            panel.text(x, y, share, ha="center", va="center", bbox=plate, zorder=5)
    for outcome in filter(places.__contains__, MARKS):
        fill = tone(MARKS[outcome].fill, chart.style)
        colours[[y for _, y in places[outcome]], [x for x, _ in places[outcome]]] = to_rgb(fill)
        look: Look = marker_of(outcome, chart.style, 1 if is_roomy else 0) | {"markerfacecolor": "white"}
        trace(panel, [places[outcome]] if is_roomy else [], **look)
        swatch = Patch(facecolor=fill, edgecolor="#c8c8c8", linewidth=0.4)
        chart.keys[MARKS[outcome].words] = swatch, Line2D([], [], **look)
    gaps = {"edgecolors": "white", "lw": 0.5} if is_roomy else {"rasterized": colours.size > RASTER_FROM}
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


def outcomes(results: StudyResults) -> Iterator[Chart]:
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
    for page in pages(results, every, [x.axis, up], MOST_PANELS if y else MOST_ROWS, on_a_page):
        groups, labels = page.groups, results.labels(page.groups)
        if y:
            height = min(max(2.2 * y.size, 5), 31 if len(groups) < 5 else 15)
            layout, parts = (x.scale, y.scale, labels), [[group] for group in groups]
        else:
            height, layout, parts = 5, (x.scale, names("", labels, downward=True), [""]), [groups]
        is_wide = x.size > 10 or len(groups) > 16 or max(map(len, [*labels, *x.scale.ticks.values()])) > 18
        chart = StudyChart(results, "outcomes", *layout, page=page.number, is_wide=is_wide, height=height)
        for panel, own in zip(chart.panels, parts, strict=True):
            _draw_grid(chart, panel, own, x, y)
        data = [
            row.values
            | {"trials": row.trials, "failed_trials": row.failures if row.trials else None}
            | {"fidelity": row.fidelity, "outcome": row.outcome or NEVER_TRIED}
            for group in groups
            for row in group.rows
        ]
        yield chart.finish([*sentences, *page.omissions], data, page.remark)


def sets(results: StudyResults) -> Iterator[Chart]:
    """Yield for each row which suspects each set held, and how its runs ended."""
    rows = [row for row in results.presenter.inquiry.rows if row.trials_with_evidence()]
    unit, items = (
        unit_of(results.matrix),
        [name for each in results.matrix.suspects.values() for name in each.names],
    )
    for page, row in enumerate(rows[:MOST_CHARTS]):
        trials, culprits, tried = row.observed(), row.evidence().culprits, dict[Case, Counter[Outcome]]()
        for trial in trials:
            tried.setdefault(row.case_run_by(trial), Counter())[trial.outcome] += 1
        decisive = {case for each in culprits for case in (each.witness, *each.contrasts.values())}
        kept = sorted(tried, key=lambda case: (case not in decisive, not failures_in(tried[case])))[
            :_MOST_SETS
        ]
        shown = {str(number): case for number, case in enumerate(tried, start=1) if case in kept}
        x, y = names(unit[0].upper() + unit[1:], items), names("Set", list(shown), downward=True)
        notes = [counted(tried[case]) for case in shown.values()]
        chart = StudyChart(results, "sets", x, y, page=page, notes=notes, is_wide=len(items) > 8, height=5)
        for line, case in enumerate(shown.values()):
            runs = (list(run) for _, run in groupby(enumerate(case), lambda each: each[1] - each[0]))
            mark, bars = MARKS[_outcome(tried[case])], [(run[0][1] - 0.5, len(run)) for run in runs]
            colour = tone(mark.fill, results.style)
            chart.panels[0].broken_barh(bars, (line - 0.35, 0.7), color=colour, lw=0.3, label=mark.words)
        for group in culprits:
            label = f"culprit: {' with '.join(row.names(group.items))}"
            chart.panels[0].vlines(list(group.items), y.low, y.high, label=label, **LIMIT)
        sentences = [
            f"{results.answer.prefix(row.row)}The {plural(len(tried), 'set')} tried, in order.",
            f"A bar covers the {unit}s that a set held, and beside it stand the outcomes of its runs.",
            shown_of(kept, list(tried), "sets", "trials.tsv"),
        ]
        yield chart.finish(sentences, list(map(trial_data, trials)))
