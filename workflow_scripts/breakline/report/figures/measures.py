"""A measurement against scale or over the course of a trial, with its limit, its fit and its forecast."""

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from breakline.engine.probes.probing import deciding_sides
from breakline.model.findings import Leak, Trend
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart, Point, most_panels, trace
from breakline.report.drawing.scales import numbers, spell
from breakline.report.drawing.style import ACCENT, FITTED, FORECAST, GUIDE, INTERVAL, LIMIT, tone
from breakline.report.figures.studies import (
    MOST_CHARTS,
    StudyChart,
    label_and_unit,
    scale_of,
    shown_of,
    trial_data,
)
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.store.measured import Measured
from breakline.units import format_bytes, format_count

_NOTABLE_MEMORY = 32 * 2**20
_FARTHEST_LIMIT = 64  # A limit beyond so many times the largest value would flatten the data.
_FARTHEST_FORECAST = 10  # Beyond so many times the length of the run, its samples would shrink to a dot.
_CUT_SHORT_BY = {"peak_memory": Outcome.OOM, "peak_gpu_memory": Outcome.OOM, "seconds": Outcome.TIMEOUT}
_MOST_RESOURCES, _FEWEST_SAMPLES = 3, 8


class _Series(NamedTuple):
    """This is what one panel shows. A forecast has a place, a value and its two ends at each point."""

    title: str
    points: Sequence[Point]
    limit: float
    forecast: Sequence[Sequence[float]]
    fitted_to: float

    @property
    def within(self) -> list[tuple[float, float]]:
        """Return what the scales must hold. A forecast ends soon after its limit."""
        foreseen = [(x, y) for x, y, *_ in self.forecast if not self.limit or y <= 1.1 * self.limit]
        return [*((x, y) for x, y, _ in self.points), *foreseen[-1:]]


def _draw_fits(chart: Chart, every: Sequence[_Series], unit: str, interval: str) -> None:
    limits = {each.limit for each in every} - {0}
    for panel, series in zip(chart.panels, every, strict=True):
        if series.limit:
            words = f"limit, {spell(series.limit, unit)}" if len(limits) == 1 else "limit"
            panel.axhline(series.limit, label=words, **LIMIT)
        if series.forecast:
            xs, values, lows, highs = np.array(series.forecast, float).T
            for cut, label, look in ((np.minimum, "fit", FITTED), (np.maximum, "forecast", FORECAST)):
                own = cut(xs, series.fitted_to)
                panel.plot(own, np.interp(own, xs, values), label=label, **look)
            panel.fill_between(xs, lows, highs, label=interval, **INTERVAL)


def _points(group: Group, axis: str, metric: str) -> list[Point]:
    measured = ((trial, trial.number(metric)) for trial in group.evidence)
    return [(float(trial.values[axis]), y, trial.outcome) for trial, y in measured if y is not None]


def _medians(points: Sequence[Point], *outcomes: Outcome) -> dict[float, float]:
    """Return the median at each place, of the points with these outcomes if any are given."""
    at: dict[float, list[float]] = {}
    for x, y, _ in sorted(point for point in points if point[2] in outcomes or not outcomes):
        at.setdefault(x, []).append(y)
    return {x: median(values) for x, values in at.items()}


def _says_something(results: StudyResults, metric: str, points: Sequence[Point]) -> bool:
    if len(_medians(points)) < 2 or all(x == y for x, y, _ in points):
        return False
    # The time of a trial that hung or crashed says little.
    medians = _medians(points, *((Outcome.PASS, Outcome.TIMEOUT) if metric == "seconds" else ())).values()
    low, high, limits = min(medians, default=0), max(medians, default=0), results.findings.limits
    if metric in results.matrix.study.deciding_metrics:
        return True
    if metric == "seconds":
        return high >= max(4 * low, 5)
    if metric in ("peak_memory", "peak_gpu_memory"):
        return 4 * high > limits.get(metric, np.inf) or high >= max(1.25 * low, _NOTABLE_MEMORY)
    return (high > low and high >= 1.1 * low) or metric in limits


def _limit(results: StudyResults, group: Group, metric: str) -> float:
    if metric not in ("peak_memory", "seconds"):
        return results.findings.limits.get(metric, 0)
    each = (trial.trial.settings.limits for trial in group.trials)
    limits = {limits.time if metric == "seconds" else limits.memory for limits in each}
    return limits.pop() or 0 if len(limits) == 1 else 0


def _follows(forecast: Trend, points: Sequence[Point]) -> bool:
    """A curve predicts nothing if it turns, or is off or unsure by a factor of two where it was fitted."""
    xs, values, lows, highs = np.array(forecast.curve, float).T
    unsure = (highs - lows > 2 * np.abs(values))[xs <= forecast.measured[1] * 1.001]
    if np.diff(values).min() < 0 < np.diff(values).max() or unsure.mean() > 0.2:
        return False
    medians = _medians([point for point in points if point[0] >= forecast.measured[0]], Outcome.PASS)
    return all(y / 2 <= np.interp(x, xs, values) <= 2 * y for x, y in medians.items() if x > 0 and y > 0)


def _against_scale(results: StudyResults, axis: str, metric: str, every: Sequence[Group]) -> Chart:
    groups, (label, unit) = failing_first(every, most_panels(results.style)), label_and_unit(results, metric)
    _, ys, outcomes = zip(*(point for group in groups for point in _points(group, axis, metric)), strict=True)
    farthest = (4 if metric == "seconds" else _FARTHEST_LIMIT) * max(ys)
    fits = [each for each in results.findings.forecasts if (each.axis, each.metric) == (axis, metric)]
    sentences, series, data = [f"{label} against {results.title(axis)}; each mark is a trial."], [], []
    for group in groups:
        points, limit = _points(group, axis, metric), _limit(results, group, metric)
        fit = next((each for each in fits if group.holds(each.row) and _follows(each, points)), None)
        curve, end = (fit.curve, fit.measured[1]) if fit else ((), 0)
        series.append(
            _Series(results.label(group), points, limit if 0 < limit <= farthest else 0, curve, end)
        )
        if fit:
            sentences.append(f"A fit ({fit.model}) uses complete runs beyond any step; dashes are forecasts.")
        if limit and not series[-1].limit:
            sentences.append(f"The limit ({spell(limit, unit)}) is off the scale.")
        key: dict[str, object] = {**group.key, "fidelity": fidelity_of(group.rows)}
        data += [key | {axis: f"{x:.17g}", metric: f"{y:.15g}", "outcome": end} for x, y, end in points]
        columns = (axis, f"{metric}_fitted", f"{metric}_low", f"{metric}_high")
        data += [key | dict(zip(columns, point, strict=True)) for point in curve]
    xs, ys = zip(*(point for each in series for point in each.within), strict=True)
    y = scale_of(results, metric, [*ys, *(each.limit for each in series if each.limit)], from_zero=True)
    name = f"metric_{metric}" if metric in results.matrix.study.metrics else metric
    chart = StudyChart(results, name, scale_of(results, axis, xs), y, [each.title for each in series])
    for panel, group, own in zip(chart.panels, groups, series, strict=True):
        chart.mark(panel, own.points, 1 if len(own.points) < 200 else 0.5)
        trace(panel, [] if own.forecast else [list(_medians(own.points, Outcome.PASS).items())], **GUIDE)
        for cliff in results.answer.inquiry.cliffs:
            if cliff.metric == metric and group.holds(cliff.row):
                panel.axvline(float(cliff.fails_at), label="cliff", **GUIDE | {"linewidth": 2})
    _draw_fits(chart, series, unit, "95% prediction interval")
    if _CUT_SHORT_BY.get(metric) in outcomes:
        sentences.append("A trial that was cut short shows what it had reached, not what it needed.")
    return chart.finish([*dict.fromkeys(sentences), shown_of(groups, every, "rows", "trials.tsv")], data)


def metrics(results: StudyResults) -> Iterator[Chart]:
    if (axis := results.across) not in results.matrix.numeric:
        return
    groups, every = (
        results.groups(axis),
        ("peak_memory", "peak_gpu_memory", *results.matrix.study.metrics, "seconds"),
    )
    telling = [
        name
        for name in every
        if any(_says_something(results, name, _points(each, axis, name)) for each in groups)
    ]
    for metric in telling[:MOST_CHARTS]:
        yield _against_scale(
            results, axis, metric, [group for group in groups if _points(group, axis, metric)]
        )


def _leak_of(trial: Measured, resource: str) -> Leak | None:
    return next((leak for leak in trial.leaks if leak.resource == resource), None)


def _clock(trial: Measured, resource: str) -> str:
    leak = _leak_of(trial, resource)
    has_steps = leak.per == "step" if leak else trial.end.steps is not None
    return "step" if has_steps else "seconds"


def _samples(trial: Measured, resource: str) -> list[Point]:
    """Return them up to the program's shutdown, which shows at its last step or as a last fall."""
    series, seen = trial.end.series, dict[float, float]()
    is_metric = f"metric:{resource}" in series
    samples = series.get(f"metric:{resource}" if is_metric else resource, ())
    for x, y in zip(series.get(_clock(trial, resource), ()), samples, strict=False):
        if x is not None and y is not None and (y or is_metric):
            seen.setdefault(x, y)
    points = [(x, y, trial.outcome) for x, y in sorted(seen.items())]
    return points[:-1] if len(points) > 1 and points[-1][1] < 0.9 * points[-2][1] else points


def _course(results: StudyResults, trial: Measured, resource: str, unit: str) -> _Series:
    points, leak = _samples(trial, resource), _leak_of(trial, resource)
    title = results.describe(
        {name: trial.values[name] for name in results.matrix.naming_axes}, trial.fidelity
    )
    if not leak:
        memory = trial.trial.settings.limits.memory or 0
        is_near = resource == "memory" and memory < 4 * max(y for _, y, _ in points)
        return _Series(title, points, memory if is_near else 0, (), 0)
    title += f"\n+{format_bytes(leak.rate) if unit == 'B' else f'{leak.rate:.3g}'} per {leak.per}"
    last, limit, reach = leak.measured_to, 0.0, 2 * points[-1][0]
    if leak.forecast and leak.forecast > 0:
        moment = f"{leak.per}\xa0{format_count(float(f'{leak.forecast:.3g}'))}"
        title += f", limit {'before' if leak.speeding_up else 'near'} {moment}"
        if leak.forecast <= _FARTHEST_FORECAST * points[-1][0]:
            limit, reach = leak.limit or 0, max(leak.forecast, points[-1][0])
    line = [(x, leak.intercept + leak.rate * x) for x in (leak.measured_from, last, reach)]
    curve = [
        (x, y, *(y + (rate - leak.rate) * max(x - last, 0) for rate in leak.rate_interval)) for x, y in line
    ]
    return _Series(title, points, limit, curve, last)


def _watched(results: StudyResults) -> Iterator[tuple[str, list[Measured]]]:
    """Yield for each resource a trial of each row in a hunt for leaks, or else an `oom` beside a pass."""
    if results.matrix.study.leaks is None:
        for sides in deciding_sides(results.answer.inquiry, Outcome.OOM)[:1]:
            if (sides.failing.end.peak_memory or 0) >= _NOTABLE_MEMORY:
                yield "memory", [trial for trial in (sides.passing, sides.failing) if trial]
        return
    resources = list(dict.fromkeys(each.leak.resource for each in results.findings.leaks))[:_MOST_RESOURCES]
    for resource in resources or ["memory"]:
        by_row: dict[str, Measured] = {}
        for trial in sorted(results.answer.inquiry.evidence, key=lambda each: not _leak_of(each, resource)):
            row = {axis: value for axis, value in trial.values.items() if axis != results.matrix.searched}
            by_row.setdefault(str(row), trial)
        yield resource, list(by_row.values())


def over_time(results: StudyResults) -> Iterator[Chart]:
    for resource, every in _watched(results):
        first, (label, unit) = every[: most_panels(results.style)], label_and_unit(results, resource)
        if not (trials := [each for each in first if len(_samples(each, resource)) >= _FEWEST_SAMPLES]):
            continue
        series, xs, data = [_course(results, trial, resource, unit) for trial in trials], [], []
        for trial, own in zip(trials, series, strict=True):
            clock, leak = _clock(trial, resource), _leak_of(trial, resource)
            reach = max(x for x, _ in own.within)
            xs.append(numbers("Step" if clock == "step" else "Time (s)", [0, reach], from_zero=True))
            for x, y, _ in own.points:
                sample = {f"sample_{clock}": x, f"sample_{resource}": y}
                data.append(trial_data(trial) | sample | {"fitted": leak and leak.intercept + leak.rate * x})
        ys = [0, *(each.limit for each in series), *(y for each in series for _, y in each.within)]
        scale, titles = numbers(label, ys, unit, from_zero=True), [each.title for each in series]
        chart, colour = (
            StudyChart(results, f"over_time_{resource}", xs, scale, titles),
            tone(ACCENT, results.style),
        )
        for panel, own in zip(chart.panels, series, strict=True):
            trace(
                panel,
                [[(x, y) for x, y, _ in own.points]],
                label="measured",
                color=colour,
                lw=2.2,
                alpha=0.45,
            )
            chart.mark(panel, own.points[-1:])
        _draw_fits(chart, series, unit, "range of the slope")
        sentences = [
            f"{label} over the course of one trial in each panel; the mark at the end is its outcome."
        ]
        if any(each.forecast for each in series):
            sentences.append("Slopes are fitted after the warm-up; dashed lines are forecasts.")
        yield chart.finish([*sentences, shown_of(trials, every, "rows", "samples.tsv")], data)
