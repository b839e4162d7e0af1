"""A measurement against scale, with its limit, its fit and the forecast that follows."""

from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np
from matplotlib.axes import Axes

from breakline.model.findings import Trend
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart, Point, most_panels, trace
from breakline.report.drawing.scales import spell
from breakline.report.drawing.style import FITTED, FORECAST, GUIDE, INTERVAL, LIMIT
from breakline.report.figures.studies import MOST_CHARTS, StudyChart, label_and_unit, scale_of, shown_of
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of

NOTABLE_MEMORY = 32 * 2**20
_FARTHEST_LIMIT = 64  # A limit beyond so many times the largest value would flatten the data.
_CUT_SHORT_BY = {"peak_memory": Outcome.OOM, "peak_gpu_memory": Outcome.OOM, "seconds": Outcome.TIMEOUT}


def _points(group: Group, axis: str, metric: str) -> list[Point]:
    measured = ((trial, trial.number(metric)) for trial in group.evidence)
    return [(float(trial.values[axis]), y, trial.outcome) for trial, y in measured if y is not None]


def _medians(points: Sequence[Point]) -> dict[float, float]:
    at: dict[float, list[float]] = {}
    for x, y, _ in sorted(points):
        at.setdefault(x, []).append(y)
    return {x: median(values) for x, values in at.items()}


def _spread(points: Sequence[Point]) -> float:
    """Return the largest median at one place over the smallest."""
    medians = _medians(points).values()
    low, high = min(medians, default=0), max(medians, default=0)
    if low == high:
        return 1
    return high / low if low > 0 else np.inf


def _says_something(results: StudyResults, metric: str, series: Sequence[list[Point]]) -> bool:
    points = [point for each in series for point in each]
    if not any(len({x for x, _, _ in each}) > 1 for each in series) or all(x == y for x, y, _ in points):
        return False
    if metric in results.matrix.study.deciding_metrics:
        return True
    largest, spread = max(y for _, y, _ in points), max(map(_spread, series))
    if metric == "seconds":  # The time of a trial that hung or crashed says little.
        timed = [[point for point in each if point[2] in (Outcome.PASS, Outcome.TIMEOUT)] for each in series]
        return any(_spread(each) >= 4 and max(y for _, y, _ in each) >= 5 for each in timed)
    if metric in ("peak_memory", "peak_gpu_memory"):
        is_near_limit = largest * 4 > results.findings.limits.get(metric, np.inf)
        return is_near_limit or (largest >= NOTABLE_MEMORY and spread >= 1.25)
    return spread >= 1.1 or metric in results.findings.limits


def _limit(results: StudyResults, group: Group, metric: str) -> float | None:
    if metric not in ("peak_memory", "seconds"):
        return results.findings.limits.get(metric)
    each = (trial.trial.settings.limits for trial in group.trials)
    limits = {limits.time if metric == "seconds" else limits.memory for limits in each}
    return limits.pop() if len(limits) == 1 else None


def _follows(forecast: Trend, points: Sequence[Point]) -> bool:
    """A curve predicts nothing if it turns, or is off or unsure by a factor of two where it was fitted."""
    xs, values, lows, highs = np.array(forecast.curve, float).T
    unsure = (highs - lows > 2 * np.abs(values))[xs <= forecast.measured[1] * 1.001]
    if np.diff(values).min() < 0 < np.diff(values).max() or unsure.mean() > 0.2:
        return False
    medians = _medians(
        [point for point in points if point[2] == Outcome.PASS and point[0] >= forecast.measured[0]]
    )
    return all(y / 2 <= np.interp(x, xs, values) <= 2 * y for x, y in medians.items() if x > 0 and y > 0)


def _draw_forecast(panel: Axes, forecast: Trend) -> None:
    xs, values, lows, highs = np.array(forecast.curve, float).T
    end = forecast.measured[1]
    for own, label, look in (
        (np.minimum(xs, end), "fit", FITTED),
        (np.maximum(xs, end), "forecast", FORECAST),
    ):
        panel.plot(own, np.interp(own, xs, values), label=label, **look)
    panel.fill_between(xs, lows, highs, label="95% prediction interval", **INTERVAL)


def _chart(results: StudyResults, axis: str, metric: str, every: Sequence[Group]) -> Chart:
    groups, (label, unit) = failing_first(every, most_panels(results.style)), label_and_unit(results, metric)
    series = [_points(group, axis, metric) for group in groups]
    xs, ys, outcomes = map(list, zip(*(point for points in series for point in points), strict=True))
    limits = [_limit(results, group, metric) or 0 for group in groups]
    drawn = {
        limit for limit in limits if 0 < limit <= (4 if metric == "seconds" else _FARTHEST_LIMIT) * max(ys)
    }
    fits = [each for each in results.findings.forecasts if (each.axis, each.metric) == (axis, metric)]
    forecasts = []
    for group, points, limit in zip(groups, series, limits, strict=True):
        forecast = next((each for each in fits if group.holds(each.row) and _follows(each, points)), None)
        forecasts.append(forecast)
        within = [
            at for at in (forecast.curve if forecast else []) if limit not in drawn or at[1] <= 1.1 * limit
        ]
        if within:
            xs, ys = [*xs, within[-1][0]], [*ys, within[-1][1]]
    name = f"metric_{metric}" if metric in results.matrix.study.metrics else metric
    y = scale_of(results, metric, [*ys, *drawn], from_zero=True)
    chart, data = StudyChart(results, name, scale_of(results, axis, xs), y, results.labels(groups)), []
    for panel, group, points, limit, forecast in zip(
        chart.panels, groups, series, limits, forecasts, strict=True
    ):
        chart.mark(panel, points, 1 if len(points) < 200 else 0.5)
        for cliff in results.answer.inquiry.cliffs:
            if cliff.metric == metric and group.holds(cliff.row):
                panel.axvline(float(cliff.fails_at), label="cliff", **GUIDE | {"linewidth": 2})
        if limit in drawn:
            panel.axhline(
                limit, label=f"limit, {spell(limit, unit)}" if len(drawn) == 1 else "limit", **LIMIT
            )
        key: dict[str, object] = {**group.key, "fidelity": fidelity_of(group.rows)}
        data += [key | {axis: f"{x:.17g}", metric: f"{y:.15g}", "outcome": end} for x, y, end in points]
        if forecast:
            _draw_forecast(panel, forecast)
            columns = (axis, f"{metric}_fitted", f"{metric}_low", f"{metric}_high")
            data += [key | dict(zip(columns, point, strict=True)) for point in forecast.curve]
        else:
            trace(
                panel, [list(_medians([each for each in points if each[2] == Outcome.PASS]).items())], **GUIDE
            )
    sentences = [f"{label} against {results.title(axis)}; each mark is a trial."]
    if models := ", ".join(sorted({each.model for each in forecasts if each})):
        sentences.append(f"Fits ({models}) use complete runs beyond any step; dashes are forecasts.")
    if _CUT_SHORT_BY.get(metric) in outcomes:
        sentences.append("A trial that was cut short shows what it had reached, not what it needed.")
    if hidden := [spell(limit, unit) for limit in sorted(set(limits) - drawn - {0})]:
        sentences.append(f"The limit ({', '.join(hidden)}) is off the scale.")
    return chart.finish([*sentences, shown_of(groups, every, "rows", "trials.tsv")], data)


def charts(results: StudyResults) -> Iterator[Chart]:
    if (axis := results.across) not in results.matrix.numeric:
        return
    groups = results.groups(axis)
    telling = [
        name
        for name in ("peak_memory", "peak_gpu_memory", *results.matrix.study.metrics, "seconds")
        if _says_something(results, name, [_points(each, axis, name) for each in groups])
    ]
    for metric in telling[:MOST_CHARTS]:
        yield _chart(results, axis, metric, [group for group in groups if _points(group, axis, metric)])
