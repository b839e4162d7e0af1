"""Each of a study's thresholds from one campaign to the next."""

from collections.abc import Sequence

from matplotlib.axes import Axes

from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of, stacks_of
from breakline.report.figures.lanes import Place, searched_scale
from breakline.report.figures.scales import categories
from breakline.report.figures.sheet import Panel, Sheet, most_panels
from breakline.report.figures.style import CHANCE, FAINT, INK
from breakline.report.study_results import Line, StudyResults, most_telling
from breakline.results.wording import VERBS

_SIDE = 0.09  # between the two marks of a boundary, which often lie at the same height


def _draw_campaign(sheet: Sheet, axes: Axes, at: int, lines: Sequence[Line], place: Place) -> None:
    for line in lines:
        passes, fails = (place(line[end]) if line[end] else None for end in ("passes_at", "fails_at"))
        ends = [end for end in (passes, fails) if end is not None]
        if line["status"] in ("band", "irregular"):
            enclosed = (
                line["status"] == "band" and len(ends) == 2 and abs(ends[0] - ends[1]) > 0.2 * min(ends)
            )
            axes.fill_between([at - 0.25, at + 0.25], *(ends if enclosed else axes.get_ylim()), **CHANCE)
            sheet.area_key("no sharp boundary", **CHANCE)
        elif line["status"] == "found" and len(ends) == 2:
            sheet.line(
                axes, [at - _SIDE, at + _SIDE], ends, "boundary lies in between", color=INK, linewidth=0.9
            )
        elif line["status"] != "found" and ends:
            words = {"all_pass": "all pass", "all_fail": "all fail"}.get(line["status"], "incomplete")
            marker = {"all_pass": "1", "all_fail": "2"}.get(line["status"], "+")
            sheet.line(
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
        points = [] if passes is None else [(at - side, passes, "pass")]
        points += (
            [(at + side, fails, line["outcome"])] if fails is not None and line["outcome"] in VERBS else []
        )
        sheet.marks(axes, points)
    if not any(line["passes_at"] or line["fails_at"] for line in lines):
        look = {"color": FAINT, "marker": "x", "linestyle": "none"}
        sheet.line(axes, [at], [axes.get_ylim()[0]], "not measured", clip_on=False, zorder=5, **look)


def history_plot(history: Sequence[StudyResults]) -> Chart:
    own = history[-1]
    axis, campaigns = own.across, [each.folder.parent.name for each in history]
    every = own.groups(axis)
    # A row is the same row only if all its axes agree, also those that no longer vary.
    fixed = [name for name in own.matrix.row_axes if len(own.matrix.columns[name]) == 1 and name != axis]
    tables: list[dict[tuple[str, ...], list[Line]]] = [{} for _ in history]
    for table, results in zip(tables, history, strict=True):
        for line in (line for line in results.thresholds if line["axis"] == axis):
            table.setdefault(
                tuple(line.get(name, own.rows[0][name]) for name in (*every[0].key, *fixed)), []
            ).append(line)
    ending = tuple(own.rows[0][name] for name in fixed)
    courses = {
        id(group): [table.get((*group.key.values(), *ending), []) for table in tables] for group in every
    }
    failing = [
        group for group in every if any(line["fails_at"] for lines in courses[id(group)] for line in lines)
    ]
    groups = most_telling(failing or every, most_panels(own.style))
    shown = [
        (group, at, line) for group in groups for at, lines in enumerate(courses[id(group)]) for line in lines
    ]
    y, place = searched_scale(
        own, [line[end] for *_, line in shown for end in ("passes_at", "fails_at") if line[end]]
    )
    x = categories("Campaign", campaigns)
    sheet = Sheet(
        own.style,
        [Panel(x, own.label(group)) for group in groups],
        y,
        wide=len(history) > 6,
        least_width=(5 + 2 * max(len(history), 5)) * own.style.font_size,
    )
    for axes, group in zip(sheet.axes, groups, strict=True):
        course = courses[id(group)]
        sharp = [
            place(lines[0]["fails_at"]) if [line["status"] for line in lines] == ["found"] else float("nan")
            for lines in course
        ]
        axes.plot(range(len(course)), sharp, color=FAINT, linewidth=0.5, zorder=1)
        for at, lines in enumerate(course):
            _draw_campaign(sheet, axes, at, lines, place)
    words = caption(
        own,
        f"The passing and failing {own.title(axis)} on either side of each threshold, oldest campaign first.",
        shown_of(len(groups), len(failing), "rows with a failure", "each campaign's thresholds.tsv"),
        *stacks_of(dict(zip(campaigns, history[:-1], strict=False))),
    )
    data = [
        {"campaign": campaigns[at], "measured": history[at].findings["measured"][1], **line}
        for _, at, line in shown
    ]
    return Chart(f"history_{own.name}", sheet.finish(common_fidelity(own)), words, data)
