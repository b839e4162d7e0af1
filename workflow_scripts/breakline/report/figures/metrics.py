"""A measurement against scale, with its limit, its fit and the forecast that follows."""

from collections.abc import Iterator, Sequence
from statistics import median

import numpy as np

from breakline.model.findings import Trend
from breakline.model.outcomes import Outcome
from breakline.report.drawing.layers import Band, Layer, Lines, Measurements, Point, Rule, Trials
from breakline.report.drawing.style import FITTED, FORECAST, GUIDE, INTERVAL, LIMIT
from breakline.report.drawing.xy import Drawing, Panel, most_panels
from breakline.report.figures.chart import MOST_CHARTS, Chart, chart, label_and_unit, scale_of, shown_of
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


def _forecast_layers(forecast: Trend) -> list[Layer]:
    curve, end = [(x, y) for x, y, *_ in forecast.curve], forecast.measured[1]
    joint = end, float(np.interp(end, [x for x, _ in curve], [y for _, y in curve]))
    return [
        Lines([[*(point for point in curve if point[0] < end), joint]], "fit", FITTED),
        Lines([[joint, *(point for point in curve if point[0] > end)]], "forecast", FORECAST),
        Band([(x, low, high) for x, _, low, high in forecast.curve], "95% prediction interval", INTERVAL),
    ]


def _chart(results: StudyResults, axis: str, metric: str, every: Sequence[Group]) -> Chart:
    groups = failing_first(every, most_panels(results.style))
    series = [_points(group, axis, metric) for group in groups]
    xs, ys, outcomes = map(list, zip(*(point for points in series for point in points), strict=True))
    tested, farthest = sorted(set(xs)), (4 if metric == "seconds" else _FARTHEST_LIMIT) * max(ys)
    limits = [_limit(results, group, metric) or 0 for group in groups]
    drawn = {limit for limit in limits if 0 < limit <= farthest}
    spell = scale_of(results, metric, ys).spell
    fits = [each for each in results.findings.forecasts if (each.axis, each.metric) == (axis, metric)]
    cliffs = [each for each in results.answer.inquiry.cliffs if each.metric == metric]
    contents, data, models = list[list[Layer]](), list[dict[str, object]](), set[str]()
    for group, points, limit in zip(groups, series, limits, strict=True):
        layers: list[Layer] = [Trials(points, 1 if len(points) < 200 else 0.5)]
        layers += [
            Rule("cliff", GUIDE | {"linewidth": 2}, x=float(each.fails_at))
            for each in cliffs
            if group.holds(each.row)
        ]
        if limit in drawn:
            layers.append(Rule(f"limit, {spell(limit)}" if len(drawn) == 1 else "limit", LIMIT, y=limit))
        key = {**group.key, "fidelity": fidelity_of(group.rows)}
        data += [
            {**key, axis: f"{x:.17g}", metric: f"{y:.15g}", "outcome": outcome} for x, y, outcome in points
        ]
        if forecast := next(
            (each for each in fits if group.holds(each.row) and _follows(each, points)), None
        ):
            within = [point for point in forecast.curve if limit not in drawn or point[1] <= 1.1 * limit]
            xs, ys = [*xs, *(point[0] for point in within[-1:])], [*ys, *(point[1] for point in within[-1:])]
            layers += _forecast_layers(forecast)
            names = (axis, f"{metric}_fitted", f"{metric}_low", f"{metric}_high")
            data += [key | dict(zip(names, point, strict=True)) for point in forecast.curve]
            models.add(forecast.model)
        else:
            layers.append(Measurements([(x, y) for x, y, each in points if each == Outcome.PASS], "", GUIDE))
        contents.append(layers)
    x = scale_of(results, axis, xs)
    x.tested = tested if len(set(xs)) <= 10 else ()
    y = scale_of(results, metric, [*ys, *(1.05 * limit for limit in drawn)], from_zero=True)
    sentences = [f"{label_and_unit(results, metric)[0]} against {results.title(axis)}; each mark is a trial."]
    if models:
        sentences.append(
            f"Fits ({', '.join(sorted(models))}) use complete runs beyond any step; dashes are forecasts."
        )
    if _CUT_SHORT_BY.get(metric) in outcomes:
        sentences.append("A trial that was cut short shows what it had reached, not what it needed.")
    if hidden := sorted(set(limits) - drawn - {0}):
        sentences.append(f"The limit ({', '.join(map(spell, hidden))}) is off the scale.")
    sentences.append(shown_of(len(groups), len(every), "rows", "trials.tsv"))
    panels = [Panel(x, layers, results.label(group)) for group, layers in zip(groups, contents, strict=True)]
    name = f"metric_{metric}" if metric in results.matrix.study.metrics else metric
    return chart(results, name, Drawing(panels, y), sentences, data)


def charts(results: StudyResults) -> Iterator[Chart]:
    axis = results.across
    if axis not in results.matrix.numeric:
        return
    groups, metrics = (
        results.groups(axis),
        ("peak_memory", "peak_gpu_memory", *results.matrix.study.metrics, "seconds"),
    )
    telling = [
        name
        for name in metrics
        if _says_something(results, name, [_points(each, axis, name) for each in groups])
    ]
    for metric in telling[:MOST_CHARTS]:
        yield _chart(results, axis, metric, [group for group in groups if _points(group, axis, metric)])
