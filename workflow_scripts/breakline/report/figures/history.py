"""Each of a study's thresholds from one campaign to the next."""

import math
from collections.abc import Iterator, Sequence

from breakline.columns import THRESHOLD
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Past
from breakline.model.outcomes import Outcome
from breakline.report.drawing.layers import Boxes, Layer, Lines, Trials
from breakline.report.drawing.scales import Scale, categories
from breakline.report.drawing.style import CHANCE, DOT, FAINT, FITTED, GUIDE
from breakline.report.drawing.xy import Drawing, Panel, most_panels
from breakline.report.figures.chart import Chart, Place, axis_scale, chart, shown_of, stacks_of
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.units import timestamp

_SIDE = 0.09  # This parts the two marks of a boundary, which often lie at the same height.
_MARKERS = {Status.ALL_PASS: "1", Status.ALL_FAIL: "2", Status.INCOMPLETE: "+"}


def _layers(at: int, lines: Sequence[Threshold], y: Scale, place: Place) -> Iterator[Layer]:
    for line in lines:
        ends = list(map(place, line.ends))
        if line.status.is_unsharp:
            is_wide = (
                line.status == Status.BAND and len(ends) == 2 and abs(ends[0] - ends[1]) > 0.2 * min(ends)
            )
            low, high = ends if is_wide else (y.low, y.high)
            yield Boxes([(at - 0.25, at + 0.25, low, high)], "no sharp boundary", CHANCE)
        elif line.is_bracket:
            yield Lines([[(at - _SIDE, ends[0]), (at + _SIDE, ends[1])]], "boundary lies in between", FITTED)
        elif line.status in _MARKERS and ends:
            look = DOT | {"marker": _MARKERS[line.status], "markersize": 6, "markeredgewidth": 0.7}
            yield Lines([[(at + 2.5 * _SIDE, ends[0])]], line.status.replace("_", " "), look)
        side = _SIDE * (len(ends) - 1)
        marks = ((at - side, line.passes_at, Outcome.PASS), (at + side, line.fails_at, line.outcome))
        yield Trials([(x, place(end), outcome) for x, end, outcome in marks if end is not None and outcome])
    if not any(line.ends for line in lines):
        yield Lines([[(at, y.low)]], "not measured", DOT | {"color": FAINT, "marker": "x", "markersize": 6})


def history_chart(own: StudyResults, history: Sequence[Past]) -> Chart:
    axis, matrix = own.across, own.matrix
    # A row is the same row only if all its axes agree, also those that no longer vary.
    fixed = {name: matrix.columns[name][0] for name in matrix.row_axes if len(matrix.columns[name]) == 1}
    lines = [[line for line in past.thresholds if line.axis == axis] for past in history]

    def course(group: Group) -> list[list[Threshold]]:
        wanted = (fixed | group.key).items()
        return [[line for line in each if wanted <= (fixed | line.row).items()] for each in lines]

    every = own.groups(axis)
    failing = [
        group for group in every if any(line.fails_at is not None for each in course(group) for line in each)
    ]
    groups = failing_first(failing or every, most_panels(own.style))
    shown = [
        (past, line)
        for group in groups
        for past, each in zip(history, course(group), strict=True)
        for line in each
    ]
    y, place = axis_scale(own, axis, [end for _, line in shown for end in line.ends])
    panels = []
    for group in groups:
        steps = list(enumerate(course(group)))
        sharp = [
            (at, place(each[0].ends[-1]) if [line.status for line in each] == [Status.FOUND] else math.nan)
            for at, each in steps
        ]
        layers = [
            Lines([sharp], "", GUIDE),
            *(layer for at, each in steps for layer in _layers(at, each, y, place)),
        ]
        panels.append(
            Panel(categories("Campaign", [each.campaign for each in history]), layers, own.label(group))
        )
    sentences = [
        f"The passing and failing {own.title(axis)} on either side of each threshold, oldest campaign first.",
        shown_of(len(groups), len(failing), "rows with a failure", "each campaign's thresholds.tsv"),
        *stacks_of({past.campaign: past.stack for past in history[:-1]}),
    ]
    data = [
        {"campaign": past.campaign, "measured": timestamp(past.last), **line.row}
        | {name: getattr(line, name) for name in THRESHOLD}
        for past, line in shown
    ]
    drawing = Drawing(panels, y, is_wide=len(history) > 6, least_width=5 + 2 * max(len(history), 5))
    return chart(own, f"history_{own.name}", drawing, sentences, data)
