"""How often a trial fails along an axis, with intervals."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from matplotlib.lines import Line2D

from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.lanes import searched_scale
from breakline.report.figures.scales import Scale
from breakline.report.figures.sheet import Panel, Sheet, most_panels
from breakline.report.figures.style import INK
from breakline.report.study_results import Group, StudyResults, as_cell, fidelity_of, most_telling

_TELLING_REPEATS = 5  # fewer that all agree add nothing to the outcome map
_POOLED: dict[str, Any] = {"facecolor": "#d0d0d0", "linewidth": 0}


class _Rate(NamedTuple):
    from_value: str
    to_value: str
    failed_trials: int
    trials: int
    failure_rate_low: float
    failure_rate_high: float


def rate_scale() -> Scale:
    return Scale("Trials that fail (%)", -0.06, 1.06, unit="%", tested=(0, 0.25, 0.5, 0.75, 1))


def _rates(results: StudyResults, group: Group) -> list[_Rate]:
    if results.matrix.searched:
        pools = (
            pool for each in results.findings["rates"] if group.holds(each["row"]) for pool in each["rates"]
        )
        return [
            _Rate(
                as_cell(each["low"]), as_cell(each["high"]), each["failures"], each["runs"], *each["interval"]
            )
            for each in pools
        ]
    return [
        _Rate(
            at,
            at,
            int(row["failed_trials"]),
            int(row["trials"]),
            float(row["failure_rate_low"]),
            float(row["failure_rate_high"]),
        )
        for row in group.rows
        for at in [row.get(results.across, "")]
        if row["failure_rate"]
    ]


def rate_plots(results: StudyResults) -> Iterator[Chart]:
    failing = [row for row in results.rows if row["failure_rate"] not in ("", "0")]
    repeated = any(row["failure_rate"] != "1" or int(row["trials"]) >= _TELLING_REPEATS for row in failing)
    if not (results.findings["rates"] if results.matrix.searched else repeated):
        return
    every = [group for group in results.groups(results.across) if _rates(results, group)]
    groups = most_telling(every, most_panels(results.style))
    series = [_rates(results, group) for group in groups]
    x, place = searched_scale(results, [end for rates in series for rate in rates for end in rate[:2]])
    sheet = Sheet(results.style, [Panel(x, results.label(group)) for group in groups], rate_scale())
    dot = {"color": INK, "marker": "o", "markersize": 3.2, "linestyle": "none"}
    for axes, rates in zip(sheet.axes, series, strict=True):
        if single := [rate for rate in rates if rate.from_value == rate.to_value]:
            places = [place(rate.from_value) for rate in single]
            sheet.line(axes, places, [rate.failed_trials / rate.trials for rate in single], "measured", **dot)
            axes.vlines(
                places,
                [rate.failure_rate_low for rate in single],
                [rate.failure_rate_high for rate in single],
                INK,
                linewidth=0.8,
            )
            sheet.key("95% interval", Line2D([], [], color=INK, marker="|", markersize=9, linestyle="none"))
        for rate in (rate for rate in rates if rate.from_value != rate.to_value):
            ends = [place(rate.from_value), place(rate.to_value)]
            sheet.line(
                axes,
                ends,
                [rate.failed_trials / rate.trials] * 2,
                "pooled over a range",
                color=INK,
                linewidth=1.2,
            )
            axes.fill_between(ends, rate.failure_rate_low, rate.failure_rate_high, zorder=0, **_POOLED)
            sheet.area_key("95% interval of a pool", **_POOLED)
    counts = sorted({rate.trials for rates in series for rate in rates})
    words = caption(
        results,
        "Share of trials that fail, with Wilson's 95% intervals.",
        f"Each rate rests on {counts[0]}{f' to {counts[-1]}' if len(counts) > 1 else ''} trials.",
        shown_of(len(groups), len(every), "rows", "findings.json" if results.matrix.searched else "rows.tsv"),
    )
    data = [
        {**group.key, "axis": results.across, **rate._asdict(), "fidelity": fidelity_of(group.rows)}
        for group, rates in zip(groups, series, strict=True)
        for rate in rates
    ]
    yield Chart("failure_rate", sheet.finish(common_fidelity(results)), words, data)
