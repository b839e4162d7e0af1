"""A shrink: each setting's value from trial to trial, and the smallest case that it ended with."""

from collections.abc import Iterator

from breakline.report.drawing.layers import Rule, Trials
from breakline.report.drawing.scales import Scale
from breakline.report.drawing.style import LIMIT
from breakline.report.drawing.xy import Drawing, Panel, most_panels
from breakline.report.figures.chart import (
    MOST_CHARTS,
    Chart,
    axis_scale,
    chart,
    page_name,
    shown_of,
    trial_data,
)
from breakline.report.presenters.shrink import smallest_words
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words


def charts(results: StudyResults) -> Iterator[Chart]:
    for index, case in enumerate(results.presenter.inquiry.smallest[:MOST_CHARTS]):
        trials, ranges = results.answer.store.observed(case.row), results.matrix.ranges(case.row)
        kept = sorted(ranges, key=lambda axis: axis in case.irrelevant)[: most_panels(results.style)]
        is_open = case.passes_restored and not case.must_be_small
        verdicts = dict.fromkeys(case.irrelevant, "simplest" if is_open else "does not matter")
        verdicts |= dict.fromkeys(case.matters, "matters") | dict.fromkeys(
            case.must_be_small, "must be small"
        )
        panels = []
        for axis in (axis for axis in ranges if axis in kept):
            x, place = axis_scale(
                results, axis, [*ranges[axis].ends(), *(each.values[axis] for each in trials)]
            )
            marks = Trials(
                [(place(each.values[axis]), at, each.outcome) for at, each in enumerate(trials, 1)], 0.75
            )
            title = f"{axis} = {value_words(case.values[axis])}: {verdicts.get(axis, 'not settled')}"
            panels.append(Panel(x, [marks, Rule("smallest case", LIMIT, x=place(case.values[axis]))], title))
        y = Scale("Trial", len(trials) * 1.04 + 1, -0.04 * len(trials))
        finding = f"{results.answer.prefix(case.row)}{smallest_words(case)}"
        sentences = [
            f"The settings of each trial, from the reported case at the top: {finding}.",
            shown_of(len(kept), len(ranges), "settings", "trials.tsv"),
        ]
        data = [{"trial": at, **trial_data(each)} for at, each in enumerate(trials, 1)]
        yield chart(results, page_name("shrink", index), Drawing(panels, y, height=15), sentences, data)
