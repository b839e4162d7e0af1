"""The outcome map of a search: every row's trials along the searched axis."""

import math
from collections.abc import Iterator, Sequence

from breakline.model.boundaries import Status
from breakline.report.figures import quantities
from breakline.report.figures.chart import (
    Chart,
    caption,
    common_fidelity,
    left_out,
    page_name,
    shown_of,
    trial_data,
)
from breakline.report.figures.lanes import MOST_ROWS, draw_lanes, lane_of, pages, searched_scale
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import names_of
from breakline.report.figures.style import FORECAST, INK
from breakline.report.study_results import Group, StudyResults, failing_first

_PACKED_FROM = 35


def _draw_laws(results: StudyResults, layout: Layout, groups: Sequence[Group]) -> None:
    """Through each row's predicted boundary. A law of the searched axis alone would only repeat the bars."""
    for law in results.laws:
        if law.quantities[0] == results.across:
            continue
        xs, ys = list[float](), list[float]()
        for row, group in enumerate(groups):
            measured = group.rows[0].trials and law.covers(group.rows[0].values)
            at = quantities.crossing(results, law, group.rows[0].values) if measured else None
            xs += [math.nan if at is None else float(at)] * 2
            ys += [row - 0.5, row + 0.5]
        if not all(map(math.isnan, xs)):
            words = quantities.law_key(results, law) if len(results.laws) == 1 else "law of the row's group"
            layout.line(layout.axes[0], xs, ys, words, **FORECAST | {"linewidth": 0.7})


def _upright(results: StudyResults, across: str) -> Chart:
    """With the axis that `figures.x` names running across, and the searched one upwards."""
    axis, matrix = results.across, results.matrix
    every = results.drawn_groups(axis, across)
    groups, (note, omissions) = (
        failing_first(every, most_panels(results.style)),
        left_out(results, every, [across]),
    )
    x, place_x = searched_scale(results, matrix.columns[across], across)
    trials = [trial for group in groups for trial in group.trials]
    y, place_y = searched_scale(results, [*matrix.columns[axis], *(trial.values[axis] for trial in trials)])
    layout = Layout(results.style, [Panel(x, results.label(group)) for group in groups], y)
    for axes, group in zip(layout.axes, groups, strict=True):
        layout.marks(
            axes,
            [
                (place_x(each.values[across]), place_y(each.values[axis]), each.outcome)
                for each in group.trials
            ],
            0.7,
        )
        if sharp := [
            each for each in group.thresholds if each.status is Status.FOUND and len(each.ends) == 2
        ]:
            xs, ys = zip(*((place_x(each.row[across]), place_y(each.ends[1])) for each in sharp), strict=True)
            layout.line(
                axes,
                xs,
                ys,
                "boundary",
                color=INK,
                linestyle="none",
                marker="_",
                markersize=10,
                markeredgewidth=1.1,
                zorder=4,
            )
    words = caption(
        results,
        f"Outcome of each trial by {results.title(across)} and {results.title(axis)}: {results.headline}.",
        shown_of(len(groups), len(every), "panels", "thresholds.tsv"),
        omissions,
    )
    data = [{**trial_data(trial), "trial_id": trial.id} for trial in trials]
    return Chart("outcomes", layout.finish(common_fidelity(results), note), words, data)


def search_maps(results: StudyResults) -> Iterator[Chart]:
    axis, every = results.across, results.drawn_groups(results.across)
    note, omissions = left_out(results, every, [])
    if results.style.x in results.matrix.row_axes:
        yield _upright(results, results.style.x or "")
        return
    up = results.style.y if results.style.y in every[0].key else next(iter(every[0].key), "")
    packed = len(every) >= _PACKED_FROM and len(every[0].key) == 1 and up in results.matrix.numeric
    packed &= results.has_one_fidelity
    if packed or results.style.y == up:
        order = {value: at for at, value in enumerate(results.order(up))}
        every.sort(key=lambda group: order[group.key[up]])
    groups = failing_first(every, MOST_ROWS)
    ends = [end for group in groups for end in results.matrix.search(group.rows[0].values).ends()]
    x, place = searched_scale(
        results, [*ends, *(trial.values[axis] for group in groups for trial in group.trials)]
    )
    for hypothesis in filter(None, (law.hypothesis for law in results.laws)):
        x.anchor = hypothesis.limit if hypothesis.quantity == axis else x.anchor
    parts = [groups] if packed else pages(results.style, groups, [results.label(group) for group in groups])
    for index, part in enumerate(parts):
        lanes = [
            lane_of(results, results.label(group), group.trials, group.thresholds, place) for group in part
        ]
        y = names_of(results, up, [group.key[up] for group in part]) if packed else None
        layout = draw_lanes(results.style, lanes, x, y)
        if not x.names:
            _draw_laws(results, layout, part)
        words = caption(
            results,
            f"Outcome of each trial along {results.title(axis)}: {results.headline}.",
            "Shading joins neighbours with the same outcome; values between marks were never tried.",
            f"Part {index + 1} of {len(parts)}." if len(parts) > 1 else "",
            shown_of(len(groups), len(every), "rows", "thresholds.tsv"),
            omissions,
        )
        data = [{**trial_data(trial), "trial_id": trial.id} for group in part for trial in group.trials]
        yield Chart(page_name("outcomes", index), layout.finish(common_fidelity(results), note), words, data)
