"""A shrink: each setting's value from trial to trial, and the smallest case that it ended with."""

from collections.abc import Iterator, Sequence

from breakline.model.findings import Smallest
from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, shown_of, trial_data
from breakline.report.figures.lanes import searched_scale
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import numbers
from breakline.report.figures.style import LIMIT
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words

_MOST_ROWS = 6


def shrink_plots(results: StudyResults, cases: Sequence[tuple[Smallest, str]]) -> Iterator[Chart]:
    """Each case comes with its words."""
    for index, (case, finding) in enumerate(cases[:_MOST_ROWS]):
        trials, ranges = results.answer.store.observed(case.row), results.matrix.ranges(case.row)
        kept = sorted(ranges, key=lambda axis: axis in case.irrelevant)[: most_panels(results.style)]
        axes_shown = [axis for axis in ranges if axis in kept]
        scales = [
            searched_scale(results, [*ranges[axis].ends(), *(each.values[axis] for each in trials)], axis)
            for axis in axes_shown
        ]
        is_open = case.passes_restored and not case.must_be_small
        verdicts = dict.fromkeys(case.irrelevant, "simplest" if is_open else "does not matter")
        verdicts |= dict.fromkeys(case.matters, "matters") | dict.fromkeys(
            case.must_be_small, "must be small"
        )
        panels = [
            Panel(scale, f"{axis} = {value_words(case.values[axis])}: {verdicts.get(axis, 'not settled')}")
            for axis, (scale, _) in zip(axes_shown, scales, strict=True)
        ]
        y = numbers("Trial", [1, len(trials) + 1], from_zero=True)
        y.kind, y.low, y.high = "linear", len(trials) * 1.04 + 1, -0.04 * len(trials)
        layout = Layout(results.style, panels, y, height=15 * results.style.font_size)
        for axes, axis, (_, place) in zip(layout.axes, axes_shown, scales, strict=True):
            layout.marks(
                axes,
                [(place(each.values[axis]), at, each.outcome) for at, each in enumerate(trials, 1)],
                0.75,
            )
            layout.line(axes, [place(case.values[axis])] * 2, [y.low, y.high], "smallest case", **LIMIT)
        words = caption(
            results,
            f"The settings of each trial, from the reported case at the top: "
            f"{results.answer.prefix(case.row)}{finding}.",
            shown_of(len(axes_shown), len(ranges), "settings", "trials.tsv"),
        )
        data = [{"trial": at, **trial_data(each), "trial_id": each.id} for at, each in enumerate(trials, 1)]
        yield Chart(page_name("shrink", index), layout.finish(common_fidelity(results)), words, data)
