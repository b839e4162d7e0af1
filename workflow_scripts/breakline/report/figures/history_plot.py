"""Each of a study's thresholds from one campaign to the next."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from breakline.columns import THRESHOLD
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Past
from breakline.model.outcomes import Outcome
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of, stacks_of
from breakline.report.figures.lanes import Place, searched_scale
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import categories
from breakline.report.figures.style import CHANCE, FAINT, INK
from breakline.report.study_results import StudyResults, failing_first, values_of
from breakline.units import timestamp

_SIDE = 0.09  # between the two marks of a boundary, which often lie at the same height


def _draw_campaign(layout: Layout, axes: Axes, at: int, lines: Sequence[Threshold], place: Place) -> None:
    for line in lines:
        passes, fails = (None if end is None else place(end) for end in (line.passes_at, line.fails_at))
        ends = [end for end in (passes, fails) if end is not None]
        if line.status.is_unsharp:
            enclosed = (
                line.status == Status.BAND and len(ends) == 2 and abs(ends[0] - ends[1]) > 0.2 * min(ends)
            )
            axes.fill_between([at - 0.25, at + 0.25], *(ends if enclosed else axes.get_ylim()), **CHANCE)
            layout.area_key("no sharp boundary", **CHANCE)
        elif line.status == Status.FOUND and len(ends) == 2:
            layout.line(
                axes, [at - _SIDE, at + _SIDE], ends, "boundary lies in between", color=INK, linewidth=0.9
            )
        elif line.status != Status.FOUND and ends:
            words = line.status.replace("_", " ")
            marker = {Status.ALL_PASS: "1", Status.ALL_FAIL: "2"}.get(line.status, "+")
            layout.line(
                axes,
                [at + 2.5 * _SIDE],
                ends[:1],
                words,
                color=INK,
                marker=marker,
                linestyle="none",
                markeredgewidth=0.7,
            )
        side = _SIDE * (len(ends) - 1)
        points = [] if passes is None else [(at - side, passes, Outcome.PASS)]
        points += [(at + side, fails, line.outcome)] if fails is not None and line.outcome else []
        layout.marks(axes, points)
    if not any(line.ends for line in lines):
        look = {"color": FAINT, "marker": "x", "linestyle": "none"}
        layout.line(axes, [at], [axes.get_ylim()[0]], "not measured", clip_on=False, zorder=5, **look)


def history_plot(own: StudyResults, history: Sequence[Past]) -> Chart:
    axis, campaigns = own.across, [each.campaign for each in history]
    every = own.groups(axis)
    # A row is the same row only if all its axes agree, also those that no longer vary.
    fixed = [name for name in own.matrix.row_axes if len(own.matrix.columns[name]) == 1 and name != axis]
    tables: list[dict[tuple[Value | None, ...], list[Threshold]]] = [{} for _ in history]
    for table, past in zip(tables, history, strict=True):
        for line in (line for line in past.thresholds if line.axis == axis):
            table.setdefault(values_of(own.rows[0].values | line.row, (*every[0].key, *fixed)), []).append(
                line
            )
    ending = values_of(own.rows[0].values, fixed)
    courses = {
        id(group): [table.get((*group.key.values(), *ending), []) for table in tables] for group in every
    }
    failing = [
        group
        for group in every
        if any(line.fails_at is not None for lines in courses[id(group)] for line in lines)
    ]
    groups = failing_first(failing or every, most_panels(own.style))
    shown = [
        (group, at, line) for group in groups for at, lines in enumerate(courses[id(group)]) for line in lines
    ]
    y, place = searched_scale(own, [end for *_, line in shown for end in line.ends])
    x = categories("Campaign", campaigns)
    layout = Layout(
        own.style,
        [Panel(x, own.label(group)) for group in groups],
        y,
        wide=len(history) > 6,
        least_width=(5 + 2 * max(len(history), 5)) * own.style.font_size,
    )
    for axes, group in zip(layout.axes, groups, strict=True):
        course = courses[id(group)]
        sharp = [
            place(lines[0].ends[-1]) if [line.status for line in lines] == [Status.FOUND] else float("nan")
            for lines in course
        ]
        axes.plot(range(len(course)), sharp, color=FAINT, linewidth=0.5, zorder=1)
        for at, lines in enumerate(course):
            _draw_campaign(layout, axes, at, lines, place)
    words = caption(
        own,
        f"The passing and failing {own.title(axis)} on either side of each threshold, oldest campaign first.",
        shown_of(len(groups), len(failing), "rows with a failure", "each campaign's thresholds.tsv"),
        *stacks_of({past.campaign: past.stack for past in history[:-1]}),
    )
    others = [name for name in own.matrix.row_axes if any(name in line.row for line in own.thresholds)]
    data = [
        {"campaign": campaigns[at], "measured": timestamp(history[at].last)}
        | {name: line.row.get(name) for name in others}
        | {name: getattr(line, name) for name in THRESHOLD}
        for _, at, line in shown
    ]
    return Chart(f"history_{own.name}", layout.finish(common_fidelity(own)), words, data)
