"""A measurement against scale, with its limit, its fit and the forecast that follows."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from breakline.model.findings import Cliff, Trend
from breakline.model.outcomes import Outcome
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.scales import label_and_unit, scale_of
from breakline.report.figures.style import FITTED, FORECAST, INTERVAL, LIMIT
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.study.expressions import expression

NOTABLE_MEMORY = 32 * 2**20
_MOST_METRICS = 6
_FARTHEST_LIMIT = 64  # times the largest value; a limit beyond that would flatten the data
_GUIDE: dict[str, Any] = {"color": "#bbbbbb", "linewidth": 0.6}
Points = list[tuple[float, float, Outcome]]


def _points(group: Group, axis: str, metric: str) -> Points:
    return [
        (float(trial.values[axis]), value, trial.outcome)
        for trial in group.trials
        if trial.outcome.is_evidence and (value := trial.number(metric)) is not None
    ]


def _medians(points: Points) -> dict[float, float]:
    at: dict[float, list[float]] = {}
    for x, y, _ in sorted(points):
        at.setdefault(x, []).append(y)
    return {x: median(values) for x, values in at.items()}


def _spread(points: Points) -> float:
    """The largest median at one place over the smallest."""
    medians = _medians(points).values()
    low, high = min(medians, default=0), max(medians, default=0)
    return 1 if low == high else high / low if low > 0 else np.inf


def _says_something(results: StudyResults, metric: str, series: Sequence[Points]) -> bool:
    points = [point for each in series for point in each]
    if not any(len({x for x, _, _ in each}) > 1 for each in series) or all(x == y for x, y, _ in points):
        return False
    if metric == results.matrix.study.cliff or any(
        metric in expression(text).names for text in results.matrix.study.fail_if.values()
    ):
        return True
    largest, spread = max(y for _, y, _ in points), max(map(_spread, series))
    if metric == "seconds":  # the time of a trial that hung or crashed says little
        timed = [[point for point in each if point[2] in (Outcome.PASS, Outcome.TIMEOUT)] for each in series]
        return any(_spread(each) >= 4 and max(y for _, y, _ in each) >= 5 for each in timed)
    if metric in ("peak_memory", "peak_gpu_memory"):
        near_limit = largest * 4 > results.findings.limits.get(metric, np.inf)
        return near_limit or (largest >= NOTABLE_MEMORY and spread >= 1.25)
    return spread >= 1.1 or metric in results.findings.limits


def _limit(results: StudyResults, group: Group, metric: str) -> float | None:
    if metric not in ("peak_memory", "seconds"):
        return results.findings.limits.get(metric)
    each = (trial.trial.settings.limits for trial in group.trials)
    limits = {limits.time if metric == "seconds" else limits.memory for limits in each}
    return limits.pop() if len(limits) == 1 else None


def _follows(forecast: Trend, points: Points) -> bool:
    """A curve predicts nothing if it turns, or is off or unsure by a factor of two where it was fitted."""
    xs, values, lows, highs = np.array(forecast.curve, float).T
    unsure = (highs - lows > 2 * np.abs(values))[xs <= forecast.measured[1] * 1.001]
    turns = np.diff(values).min() < 0 < np.diff(values).max()
    if turns or unsure.mean() > 0.2:
        return False
    medians = _medians(
        [point for point in points if point[2] == Outcome.PASS and point[0] >= forecast.measured[0]]
    )
    return all(y / 2 <= np.interp(x, xs, values) <= 2 * y for x, y in medians.items() if x > 0 and y > 0)


def _draw_forecast(layout: Layout, axes: Axes, forecast: Trend) -> None:
    xs, values, lows, highs = np.array(forecast.curve, float).T
    end = forecast.measured[1]
    joint = float(np.interp(end, xs, values))
    layout.line(axes, [*xs[xs < end], end], [*values[xs < end], joint], "fit", **FITTED)
    layout.line(axes, [end, *xs[xs > end]], [joint, *values[xs > end]], "forecast", **FORECAST)
    axes.fill_between(xs, lows, highs, zorder=0, **INTERVAL)
    layout.area_key("95% prediction interval", **INTERVAL)


def _chart(
    results: StudyResults, axis: str, metric: str, every: Sequence[Group], cliffs: Sequence[Cliff]
) -> Chart:
    groups = failing_first(every, most_panels(results.style))
    series = [_points(group, axis, metric) for group in groups]
    fits = [each for each in results.findings.forecasts if (each.axis, each.metric) == (axis, metric)]
    forecasts = [
        next((each for each in fits if group.holds(each.row) and _follows(each, points)), None)
        for group, points in zip(groups, series, strict=True)
    ]
    xs, ys = [x for points in series for x, _, _ in points], [y for points in series for _, y, _ in points]
    limits = [_limit(results, group, metric) for group in groups]
    drawn = [
        limit if limit and limit <= (4 if metric == "seconds" else _FARTHEST_LIMIT) * max(ys) else None
        for limit in limits
    ]
    for forecast, limit in zip(forecasts, drawn, strict=True):
        if forecast:
            curve = forecast.curve
            reach = [point for point in curve if point[1] <= 1.1 * (limit or np.inf)] or curve[:1]
            xs, ys = [*xs, reach[-1][0]], [*ys, reach[-1][1]]
    x = scale_of(results, axis, xs)
    x.tested = sorted({at for points in series for at, _, _ in points}) if len(set(xs)) <= 10 else ()
    y = scale_of(results, metric, [*ys, *(1.05 * limit for limit in drawn if limit)], from_zero=True)
    layout = Layout(results.style, [Panel(x, results.label(group)) for group in groups], y)
    data: list[dict[str, object]] = []
    for axes, group, points, forecast, limit in zip(
        layout.axes, groups, series, forecasts, drawn, strict=True
    ):
        layout.marks(axes, points, shrink=1 if len(points) < 200 else 0.5)
        key = {**group.key, "fidelity": fidelity_of(group.rows)}
        data += [
            {**key, axis: f"{at:.17g}", metric: f"{value:.15g}", "outcome": outcome}
            for at, value, outcome in points
        ]
        if limit:
            words = f"limit, {y.spell(limit)}" if len(set(drawn) - {None}) == 1 else "limit"
            layout.line(axes, [x.low, x.high], [limit, limit], words, **LIMIT)
        for cliff in (each for each in cliffs if each.metric == metric and group.holds(each.row)):
            layout.line(
                axes,
                [float(cliff.fails_at)] * 2,
                [y.low, y.high],
                "cliff",
                zorder=1,
                **_GUIDE | {"linewidth": 2},
            )
        if (
            not forecast
            and len(medians := _medians([each for each in points if each[2] == Outcome.PASS])) > 1
        ):
            layout.trace(axes, list(medians), list(medians.values()), **_GUIDE)
        if forecast:
            _draw_forecast(layout, axes, forecast)
            names = (axis, f"{metric}_fitted", f"{metric}_low", f"{metric}_high")
            data += [key | dict(zip(names, point, strict=True)) for point in forecast.curve]
    hidden = sorted({limit for limit, shown in zip(limits, drawn, strict=True) if limit and not shown})
    stopped = {"peak_memory": Outcome.OOM, "peak_gpu_memory": Outcome.OOM, "seconds": Outcome.TIMEOUT}.get(
        metric
    )
    models = sorted({forecast.model for forecast in forecasts if forecast})
    words = caption(
        results,
        f"{label_and_unit(results, metric)[0]} against {results.title(axis)}; each mark is a trial.",
        f"Fits ({', '.join(models)}) use the complete runs beyond any step; dashed parts are forecasts."
        if models
        else "",
        "A trial that was cut short shows what it had reached, not what it needed."
        if any(outcome == stopped for points in series for _, _, outcome in points)
        else "",
        f"The limit ({', '.join(map(y.spell, hidden))}) is off the scale." if hidden else "",
        shown_of(len(groups), len(every), "rows", "trials.tsv"),
    )
    name = f"metric_{metric}" if metric in results.matrix.study.metrics else metric
    return Chart(name, layout.finish(common_fidelity(results)), words, data)


def metric_plots(results: StudyResults, cliffs: Sequence[Cliff]) -> Iterator[Chart]:
    axis = results.across
    if axis not in results.matrix.numeric:
        return
    groups, drawn = results.groups(axis), 0
    for metric in ("peak_memory", "peak_gpu_memory", *results.matrix.study.metrics, "seconds"):
        series = [_points(group, axis, metric) for group in groups]
        if drawn < _MOST_METRICS and _says_something(results, metric, series):
            drawn += 1
            measured = [group for group, points in zip(groups, series, strict=True) if points]
            yield _chart(results, axis, metric, measured, cliffs)
