"""Each of a study's thresholds from one campaign to the next."""

from collections.abc import Sequence

from breakline.columns import THRESHOLD
from breakline.model.boundaries import Threshold
from breakline.model.findings import Past
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart, most_panels
from breakline.report.drawing.scales import Scale, names
from breakline.report.figures.lanes import Lane, draw_lanes
from breakline.report.figures.studies import StudyChart, axis_scale, shown_of, stacks_of
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.units import timestamp


def _lane(lines: Sequence[Threshold], x: Scale) -> Lane:
    ends = (end for line in lines for end in ((line.passes_at, Outcome.PASS), (line.fails_at, line.outcome)))
    return Lane([(x.place(at), outcome) for at, outcome in ends if at is not None and outcome], lines)


def history_chart(own: StudyResults, history: Sequence[Past]) -> Chart:
    axis, matrix = own.across, own.matrix
    # A row is the same row only if all its axes agree, also those that no longer vary.
    fixed = {name: matrix.columns[name][0] for name in matrix.row_axes if len(matrix.columns[name]) == 1}

    def lines_of(group: Group, past: Past) -> list[Threshold]:
        along = (line for line in past.thresholds if line.axis == axis)
        return [line for line in along if (fixed | group.key).items() <= (fixed | line.row).items()]

    def has_failed(group: Group) -> bool:
        return any(line.fails_at is not None for past in history for line in lines_of(group, past))

    failing = list(filter(has_failed, own.groups(axis)))
    most = most_panels(own.style) // (3 if len(history) > 8 else 1)
    groups = failing_first(failing or own.groups(axis), most)
    shown = [(past, line) for group in groups for past in history for line in lines_of(group, past)]
    x = axis_scale(own, axis, [end for _, line in shown for end in line.ends])
    y = names("Campaign", [past.campaign for past in history], downward=True)
    chart = StudyChart(own, f"history_{own.name}", x, y, own.labels(groups), height=5, least_width=20)
    for panel, group in zip(chart.panels, groups, strict=True):
        draw_lanes(chart, panel, x, [_lane(lines_of(group, past), x) for past in history])
    sentences = [
        f"The passing and failing {own.title(axis)} on either side of each threshold, oldest campaign first.",
        shown_of(groups, failing, "rows with a failure", "each campaign's thresholds.tsv"),
        *stacks_of({past.campaign: past.stack for past in history[:-1]}),
    ]
    data = [
        {"campaign": past.campaign, "measured": timestamp(past.last), **line.row}
        | {name: getattr(line, name) for name in THRESHOLD}
        for past, line in shown
    ]
    return chart.finish(sentences, data)
