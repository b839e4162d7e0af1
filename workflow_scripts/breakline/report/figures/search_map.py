"""The outcome map of a search: every row's trials along the searched axis."""

from collections.abc import Iterator, Sequence

from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Row
from breakline.model.laws import Law
from breakline.report.drawing.lanes import in_lanes
from breakline.report.drawing.layers import Lines, Trials
from breakline.report.drawing.style import BOUNDARY, FORECAST
from breakline.report.drawing.xy import Drawing, Panel, most_panels, most_rows
from breakline.report.figures.chart import (
    Chart,
    axis_scale,
    chart,
    law_key,
    names_of,
    page_name,
    shown_of,
    trial_data,
)
from breakline.report.figures.maps import MOST_ROWS, lane_of, left_out, middle, pages
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.search.ranges import first_where

_PACKED_FROM = 35


def _crossing(results: StudyResults, law: Law, row: Row) -> float | None:
    """Return the searched value at which a row meets the law, if it does within its range."""
    search = results.matrix.search(row)

    def is_above(number: int) -> bool | None:
        found = evaluate(results.matrix, law.quantities[0], {**row, results.across: search.value(number)})
        return None if found is None else found > middle(law)

    low, high, _ = search.span
    if search.values or {is_above(low), is_above(high)} != {True, False}:
        return None
    return float(search.value(first_where(lambda number: is_above(number) != is_above(low), low, high)))


def _laws(results: StudyResults, groups: Sequence[Group]) -> Iterator[Lines]:
    """A law of the searched axis alone would only repeat the boundaries."""
    for law in (law for law in results.laws if law.quantities[0] != results.across):
        rows = ((at, group.rows[0]) for at, group in enumerate(groups))
        crossings = (
            (at, _crossing(results, law, row.values))
            for at, row in rows
            if row.trials and law.covers(row.values)
        )
        paths = [[(x, at - 0.5), (x, at + 0.5)] for at, x in crossings if x is not None]
        yield Lines(
            paths, law_key(results, law) if len(results.laws) == 1 else "law of the row's group", FORECAST
        )


def _upright(results: StudyResults, across: str) -> Chart:
    """The axis that `figures.x` names runs across, and the searched one upwards."""
    axis, matrix = results.across, results.matrix
    every = results.drawn_groups(axis, across)
    groups = failing_first(every, most_panels(results.style))
    note, omissions = left_out(results, every, [across])
    trials = [trial for group in groups for trial in group.trials]
    x, place_x = axis_scale(results, across, matrix.columns[across])
    y, place_y = axis_scale(results, axis, [*matrix.columns[axis], *(trial.values[axis] for trial in trials)])
    panels = []
    for group in groups:
        points = [
            (place_x(each.values[across]), place_y(each.values[axis]), each.outcome) for each in group.trials
        ]
        ends = [
            [(place_x(each.row[across]), place_y(each.ends[1]))]
            for each in group.thresholds
            if each.is_bracket
        ]
        boundaries = Lines(ends, "boundary", BOUNDARY | {"marker": "_", "markersize": 10})
        panels.append(Panel(x, [Trials(points, 0.7), boundaries], results.label(group)))
    sentences = [
        f"Outcome of each trial by {results.title(across)} and {results.title(axis)}: {results.headline}.",
        shown_of(len(groups), len(every), "panels", "thresholds.tsv"),
        *omissions,
    ]
    return chart(results, "outcomes", Drawing(panels, y), sentences, list(map(trial_data, trials)), note)


def charts(results: StudyResults) -> Iterator[Chart]:
    axis, style, every = results.across, results.style, results.drawn_groups(results.across)
    if style.x and style.x in results.matrix.row_axes:
        yield _upright(results, style.x)
        return
    note, omissions = left_out(results, every, [])
    up = style.y if style.y in every[0].key else next(iter(every[0].key), "")
    is_packed = len(every) >= _PACKED_FROM and len(every[0].key) == 1 and up in results.matrix.numeric
    is_packed &= results.has_one_fidelity
    if is_packed or style.y == up:
        order = {value: at for at, value in enumerate(results.order(up))}
        every.sort(key=lambda group: order[group.key[up]])
    groups = failing_first(every, MOST_ROWS)
    ends = [end for group in groups for end in results.matrix.search(group.rows[0].values).ends()]
    x, place = axis_scale(
        results, axis, [*ends, *(each.values[axis] for group in groups for each in group.trials)]
    )
    for law in results.laws:
        if law.hypothesis and law.hypothesis.quantity == axis:
            x.anchor = law.hypothesis.limit
    parts = pages(groups, MOST_ROWS if is_packed else most_rows(style, list(map(results.label, groups))))
    for index, part in enumerate(parts):
        lanes = [lane_of(results.label(group), axis, group.trials, group.thresholds, place) for group in part]
        y = names_of(results, up, [group.key[up] for group in part]) if is_packed else None
        drawing = in_lanes(style, lanes, x, [] if x.names else list(_laws(results, part)), y)
        sentences = [
            f"Outcome of each trial along {results.title(axis)}: {results.headline}.",
            "Shading joins neighbours with the same outcome; values between marks were never tried.",
            f"Part {index + 1} of {len(parts)}." if len(parts) > 1 else "",
            shown_of(len(groups), len(every), "rows", "thresholds.tsv"),
            *omissions,
        ]
        data = [trial_data(trial) for group in part for trial in group.trials]
        yield chart(results, page_name("outcomes", index), drawing, sentences, data, note)
