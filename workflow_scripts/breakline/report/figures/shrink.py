"""A shrink: each setting's value from trial to trial, and the smallest case that it ended with."""

from collections.abc import Iterator

from breakline.report.drawing.chart import Chart, most_panels
from breakline.report.drawing.scales import numbers
from breakline.report.drawing.style import LIMIT
from breakline.report.figures.studies import MOST_CHARTS, StudyChart, axis_scale, shown_of, trial_data
from breakline.report.presenters.shrink import smallest_claim
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words


def charts(results: StudyResults) -> Iterator[Chart]:
    for page, case in enumerate(results.presenter.inquiry.smallest[:MOST_CHARTS]):
        trials, ranges = results.answer.store.observed(case.row), results.matrix.ranges(case.row)
        axes = sorted(ranges, key=lambda axis: axis in case.irrelevant)[: most_panels(results.style)]
        is_open = case.passes_restored and not case.must_be_small
        verdicts = dict.fromkeys(case.irrelevant, "simplest" if is_open else "does not matter")
        verdicts |= dict.fromkeys(case.matters, "matters") | dict.fromkeys(
            case.must_be_small, "must be small"
        )
        titles = [
            f"{axis} = {value_words(case.values[axis])}: {verdicts.get(axis, 'not settled')}" for axis in axes
        ]
        xs = [
            axis_scale(results, axis, [*ranges[axis].ends(), *(each.values[axis] for each in trials)])
            for axis in axes
        ]
        y = numbers("Trial", [0, len(trials) + 1], from_zero=True)
        y.low, y.high = y.high, y.low
        chart = StudyChart(results, "shrink", xs, y, titles, page=page, height=15)
        for panel, axis, x in zip(chart.panels, axes, xs, strict=True):
            chart.mark(
                panel,
                [(x.place(each.values[axis]), at, each.outcome) for at, each in enumerate(trials, 1)],
                0.75,
            )
            panel.axvline(x.place(case.values[axis]), label="smallest case", **LIMIT)
        finding = f"{results.answer.prefix(case.row)}{smallest_claim(case).words}"
        sentences = [
            f"The settings of each trial, from the reported case at the top: {finding}.",
            shown_of(axes, list(ranges), "settings", "trials.tsv"),
        ]
        yield chart.finish(
            sentences, [{"trial": at, **trial_data(each)} for at, each in enumerate(trials, 1)]
        )
