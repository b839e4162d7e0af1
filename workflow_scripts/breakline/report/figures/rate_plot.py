"""How often a trial fails along an axis, with intervals."""

from collections.abc import Callable, Iterator
from typing import Any

from matplotlib.lines import Line2D

from breakline.model.boundaries import Rate
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.lanes import searched_scale
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import Scale
from breakline.report.figures.style import INK
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.search.rates import wilson

_CONVINCING_REPEATS = 5  # fewer that all agree add nothing to the outcome map
_POOLED: dict[str, Any] = {"facecolor": "#d0d0d0", "linewidth": 0}


def rate_scale() -> Scale:
    return Scale("Trials that fail (%)", -0.06, 1.06, unit="%", tested=(0, 0.25, 0.5, 0.75, 1))


def search_rate_plots(results: StudyResults) -> Iterator[Chart]:
    def rates_of(group: Group) -> list[Rate]:
        return [each for threshold in group.thresholds for each in threshold.rates]

    if any(threshold.rates for threshold in results.thresholds):
        yield from _rate_plots(results, rates_of, "findings.json")


def grid_rate_plots(results: StudyResults) -> Iterator[Chart]:
    def rates_of(group: Group) -> list[Rate]:
        measured = ((row.values.get(results.across, ""), row) for row in group.rows if row.trials)
        return [
            Rate(at, at, row.failures, row.trials, wilson(row.failures, row.trials)) for at, row in measured
        ]

    failing = (row for row in results.rows if row.failures)
    if any(row.failures < row.trials or row.trials >= _CONVINCING_REPEATS for row in failing):
        yield from _rate_plots(results, rates_of, "rows.tsv")


def _rate_plots(
    results: StudyResults, rates_of: Callable[[Group], list[Rate]], source: str
) -> Iterator[Chart]:
    every = [group for group in results.groups(results.across) if rates_of(group)]
    groups = failing_first(every, most_panels(results.style))
    series = [rates_of(group) for group in groups]
    x, place = searched_scale(
        results, [end for rates in series for rate in rates for end in (rate.low, rate.high)]
    )
    layout = Layout(results.style, [Panel(x, results.label(group)) for group in groups], rate_scale())
    dot = {"color": INK, "marker": "o", "markersize": 3.2, "linestyle": "none"}
    for axes, rates in zip(layout.axes, series, strict=True):
        if single := [rate for rate in rates if rate.low == rate.high]:
            places = [place(rate.low) for rate in single]
            layout.line(axes, places, [rate.failures / rate.runs for rate in single], "measured", **dot)
            axes.vlines(
                places,
                [rate.interval[0] for rate in single],
                [rate.interval[1] for rate in single],
                INK,
                linewidth=0.8,
            )
            layout.key("95% interval", Line2D([], [], color=INK, marker="|", markersize=9, linestyle="none"))
        for rate in (rate for rate in rates if rate.low != rate.high):
            ends = [place(rate.low), place(rate.high)]
            layout.line(
                axes,
                ends,
                [rate.failures / rate.runs] * 2,
                "pooled over a range",
                color=INK,
                linewidth=1.2,
            )
            axes.fill_between(ends, rate.interval[0], rate.interval[1], zorder=0, **_POOLED)
            layout.area_key("95% interval of a pool", **_POOLED)
    counts = sorted({rate.runs for rates in series for rate in rates})
    words = caption(
        results,
        "Share of trials that fail, with Wilson's 95% intervals.",
        f"Each rate rests on {counts[0]}{f' to {counts[-1]}' if len(counts) > 1 else ''} trials.",
        shown_of(len(groups), len(every), "rows", source),
    )
    data = [
        {
            **group.key,
            "axis": results.across,
            "from_value": rate.low,
            "to_value": rate.high,
            "failed_trials": rate.failures,
            "trials": rate.runs,
            "failure_rate_low": rate.interval[0],
            "failure_rate_high": rate.interval[1],
            "fidelity": fidelity_of(group.rows),
        }
        for group, rates in zip(groups, series, strict=True)
        for rate in rates
    ]
    yield Chart("failure_rate", layout.finish(common_fidelity(results)), words, data)
