"""Figures of what repeated trials give: rates, a grid against its baseline, scaling and differences."""

from collections.abc import Iterator, Sequence
from itertools import product
from statistics import median
from typing import Any

from breakline.model.boundaries import Rate
from breakline.model.divergence import Likeness
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Verdict
from breakline.report.drawing.chart import Chart, most_panels, trace
from breakline.report.drawing.scales import failure_rates, names, numbers, spell
from breakline.report.drawing.style import (
    DOT,
    FAINT,
    FITTED,
    FORECAST,
    INK,
    INTERVAL,
    LIMIT,
    Look,
    series_looks,
)
from breakline.report.figures.studies import Comparison, StudyChart, axis_scale, scale_of, shown_of
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.search.rates import wilson
from breakline.store.comparisons import difference_words, name_of
from breakline.store.measured import Measured

_CONVINCING_REPEATS = 5  # Fewer that all agree add nothing to the outcome map.
_MOST_METRICS = 2
_SIDES: dict[str, tuple[float, Look]] = {
    "before": (-0.18, {"color": FAINT, "markerfacecolor": "white"}),
    "after": (0.18, {"color": INK, "marker": "s"}),
}


def _rates(results: StudyResults, group: Group) -> list[Rate]:
    if results.matrix.free_axes:
        return [each for threshold in group.thresholds for each in threshold.rates]
    measured = ((row.values.get(results.across, ""), row) for row in group.rows if row.trials)
    return [Rate(at, at, row.failures, row.trials, wilson(row.failures, row.trials)) for at, row in measured]


def rates(results: StudyResults) -> Iterator[Chart]:
    failing = (row for row in results.rows if row.failures)
    if not any(row.failures < row.trials or row.trials >= _CONVINCING_REPEATS for row in failing):
        return
    if not (every := [group for group in results.groups(results.across) if _rates(results, group)]):
        return
    groups, data = failing_first(every, most_panels(results.style)), []
    shown = [rate for group in groups for rate in _rates(results, group)]
    x = axis_scale(results, results.across, [end for rate in shown for end in (rate.low, rate.high)])
    chart = StudyChart(results, "failure_rate", x, failure_rates(), results.labels(groups))
    for panel, group in zip(chart.panels, groups, strict=True):
        for rate in _rates(results, group):
            span, share = [x.place(rate.low), x.place(rate.high)], rate.failures / rate.runs
            low, high = rate.interval
            if rate.low == rate.high:
                panel.plot(span[0], share, label="measured", **DOT)
                panel.plot(span, [low, high], label="95% interval", **FITTED)
            else:
                panel.plot(span, [share, share], label="pooled over a range", color=INK, linewidth=1.4)
                panel.fill_between(span, low, high, label="95% interval of a pool", **INTERVAL)
            data.append(
                {**group.key, "axis": results.across, "from_value": rate.low, "to_value": rate.high}
                | {"failed_trials": rate.failures, "trials": rate.runs}
                | {"failure_rate_low": low, "failure_rate_high": high, "fidelity": fidelity_of(group.rows)}
            )
    counts = sorted({rate.runs for rate in shown})
    sentences = [
        "Share of trials that fail, with Wilson's 95% intervals.",
        f"Each rate rests on {counts[0]}{f' to {counts[-1]}' if len(counts) > 1 else ''} trials.",
        shown_of(groups, every, "rows", "findings.json" if results.matrix.free_axes else "rows.tsv"),
    ]
    yield chart.finish(sentences, data)


def _estimate(evidence: Sequence[Measured], metric: str) -> tuple[float, ...]:
    """Return a value with its low and high ends, or nothing."""
    if metric == "failure_rate":
        failures = sum(each.outcome.is_failure for each in evidence)
        return (failures / len(evidence), *wilson(failures, len(evidence))) if evidence else ()
    passing = (each.number(metric) for each in evidence if each.outcome is Outcome.PASS)
    values = [value for value in passing if value is not None]
    return (median(values), min(values), max(values)) if values else ()


def before_after(results: StudyResults) -> Iterator[Chart]:
    """Compare the failure rate, the metrics that changed, and else those that have a better side."""
    compared, found, data = Comparison(results, lanes_a_row=1), dict[str, list[Any]](), []
    if not (verdicts := compared.verdicts):
        return
    changes = (each.change for each in verdicts if each.change.verdict is not Verdict.UNCHANGED)
    changed = [name for change in changes for name in change.metrics]
    directed = [name for name, metric in results.matrix.study.metrics.items() if metric.better]
    measures = ["failure_rate", *list(dict.fromkeys(changed + directed))[:_MOST_METRICS]]
    if results.style.width == "single":
        measures = changed[:1] or measures[:1]
    for measure, side, (row, verdict) in product(measures, _SIDES, enumerate(verdicts)):
        if estimate := _estimate(compared.sides[side].as_read.evidence(verdict.row), measure):
            found.setdefault(measure, []).append((row, side, estimate))
    ends = {name: [end for *_, estimate in own for end in estimate] for name, own in found.items()}
    xs = [
        failure_rates() if name == "failure_rate" else scale_of(results, name, own, from_zero=True)
        for name, own in ends.items()
    ]
    y, titles = names("", list(map(compared.label, verdicts)), downward=True), [""] * len(xs)
    notes = [verdict.change.verdict.replace("_", " ") for verdict in verdicts]
    chart = StudyChart(
        results, "before_after", xs, y, titles, notes=notes, is_wide=True, height=5, least_width=1
    )
    for panel, measure in zip(chart.panels, found, strict=True):
        for row, side, (value, low, high) in found[measure]:
            offset, look = _SIDES[side]
            panel.plot([low, high], [row + offset] * 2, color=look["color"])
            panel.plot(value, row + offset, label=side, **DOT | look)
            cells = {"measure": measure, "estimate": value, "low_end": low, "high_end": high}
            data.append(compared.cells(verdicts[row], side) | cells)
    marks = "Failure rates have 95% intervals; other marks give the median and range of passing trials."
    yield chart.finish([*compared.sentences(), marks], data)


def scaling(results: StudyResults) -> Iterator[Chart]:
    """Yield time, speed-up and efficiency against ranks, nodes or threads, each beside the ideal."""
    if not (found := results.answer.scaling):
        return
    import seaborn as sns  # It is slow to import, and most studies do not scale.

    looks, axis = series_looks(results.style), found.axis
    shown = found.series[: len(looks)]
    counts = sorted({count for each in shown for count in each.times})
    x = numbers(results.title(axis), counts, is_logarithmic=True)
    x.ticks = {count: spell(count) for count in counts}
    kind, work = ("Weak", f"for each of the {axis}") if found.is_weak else ("Strong", "in all")
    sentences = [
        f"{kind} scaling of {found.metric}, taking the work {work} as fixed.",
        f"Each series is relative to its own fewest {axis}.",
        "Marks are medians of the runs that ended well; bars span them all.",
        found.crowding and f"Note that {found.crowding}.",
        shown_of(shown, found.series, "series", "trials.tsv"),
    ]
    measures = ("speedup", "efficiency") if found.is_rate else ("time", "speedup", "efficiency")
    for what in measures:
        ideals = [[(at, each.measure(what, at, each.ideal_time(at))) for at in counts] for each in shown]
        runs = [
            [(at, each.measure(what, at, time)) for at in each.times for time in each.times[at]]
            for each in shown
        ]
        ys = [y for path in (*runs, *ideals) for _, y in path]
        if what == "time":
            y = scale_of(results, found.metric, ys, is_logarithmic=True)
        elif what == "speedup":
            y = numbers("Scaled speed-up" if found.is_weak else "Speed-up", ys, is_logarithmic=True)
        else:
            y = numbers("Efficiency (%)", ys, "%", from_zero=True)
        chart, data = StudyChart(results, f"scaling_{what}", x, y), []
        for series, points, look in zip(shown, runs, looks, strict=False):
            label, (across, up) = results.describe(series.key, series.fidelity), zip(*points, strict=True)
            spans = {"estimator": "median", "errorbar": ("pi", 100), "err_style": "bars", "legend": False}
            sns.lineplot(x=across, y=up, ax=chart.panels[0], label=label or "median", **spans, **look)
            for count in series.times:
                own = [value for at, value in points if at == count]
                spread = {what: f"{median(own):.6g}", "low": f"{min(own):.6g}", "high": f"{max(own):.6g}"}
                data.append({"series": label, axis: f"{count:g}", **spread, "runs": len(own)})
        trace(chart.panels[0], ideals, label="ideal", **FORECAST | {"linewidth": 0.6, "zorder": 1})
        yield chart.finish(sentences, data)


def divergence(results: StudyResults) -> Iterator[Chart]:
    """Yield each field's difference from the reference, against the step."""
    trial = next(iter(results.answer.compared), None)
    if not trial or not (found := trial.divergence):
        return
    every = [each for each in found.fields if each.curve]
    if not (shown := list(zip(every, series_looks(results.style), strict=False))):
        return
    points = [(name_of(each), *point) for each, _ in shown for point in each.curve]
    x = numbers("Step", [step for _, step, _ in points], from_zero=True)
    y = numbers("Relative difference", [size for *_, size in points], is_logarithmic=True)
    chart = StudyChart(results, "divergence", x, y)
    for each, look in shown:
        trace(chart.panels[0], [each.curve], label=name_of(each), markevery=len(each.curve) // 12 + 1, **look)
    if found.verdict is Likeness.DIFFERS and found.step is not None:
        chart.panels[0].axvline(found.step, label="first difference", **LIMIT)
    sentences = [
        f"{results.matrix.prefix(trial.values)}{difference_words(found)}.",
        "Each line is a field's largest difference from the reference, over its largest value.",
        "Steps at which a field is identical are left out.",
        shown_of(shown, every, "fields", "findings.json"),
    ]
    yield chart.finish(
        sentences, [{"field": name, "step": at, "difference": size} for name, at, size in points]
    )
