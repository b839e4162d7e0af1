"""Time, speed-up and efficiency against ranks, nodes or threads, each beside the ideal."""

from collections.abc import Iterator
from statistics import median

from breakline.engine.answers.scaling import Scaling
from breakline.report.drawing.chart import Chart, trace
from breakline.report.drawing.scales import numbers, spell
from breakline.report.drawing.style import FORECAST, series_looks
from breakline.report.figures.studies import StudyChart, scale_of, shown_of
from breakline.report.study_results import StudyResults


def _chart(results: StudyResults, what: str, scaling: Scaling) -> Chart:
    import seaborn as sns  # It is slow to import, and most studies do not scale.

    looks, axis, data = series_looks(results.style), scaling.axis, []
    shown = scaling.series[: len(looks)]
    counts = sorted({count for each in shown for count in each.times})
    ideals = [
        [(count, each.measure(what, count, each.ideal_time(count))) for count in counts] for each in shown
    ]
    runs = [
        [(at, each.measure(what, at, time)) for at, own in each.times.items() for time in own]
        for each in shown
    ]
    ys = [y for path in (*runs, *ideals) for _, y in path]
    if what == "time":
        y = scale_of(results, scaling.metric, ys, is_logarithmic=True)
    elif what == "speedup":
        y = numbers("Scaled speed-up" if scaling.is_weak else "Speed-up", ys, is_logarithmic=True)
    else:
        y = numbers("Efficiency (%)", ys, "%", from_zero=True)
    x = numbers(results.title(axis), counts, is_logarithmic=True)
    x.ticks = {count: spell(count) for count in counts}
    chart = StudyChart(results, f"scaling_{what}", x, y)
    for series, points, look in zip(shown, runs, looks, strict=False):
        label, (across, up) = results.describe(series.key, series.fidelity), zip(*points, strict=True)
        spans = {"estimator": "median", "errorbar": ("pi", 100), "err_style": "bars", "legend": False}
        sns.lineplot(x=across, y=up, ax=chart.panels[0], label=label or "median", **spans, **look)
        for count in series.times:
            own = [value for at, value in points if at == count]
            spread = {what: f"{median(own):.6g}", "low": f"{min(own):.6g}", "high": f"{max(own):.6g}"}
            data.append({"series": label, axis: f"{count:g}", **spread, "runs": len(own)})
    trace(chart.panels[0], ideals, label="ideal", **FORECAST | {"linewidth": 0.6, "zorder": 1})
    kind, work = ("Weak", f"for each of the {axis}") if scaling.is_weak else ("Strong", "in all")
    sentences = [
        f"{kind} scaling of {scaling.metric}, taking the work {work} as fixed.",
        f"Each series is relative to its own fewest {axis}.",
        "Marks are medians of the runs that ended well; bars span them all.",
        scaling.crowding and f"Note that {scaling.crowding}.",
        shown_of(shown, scaling.series, "series", "trials.tsv"),
    ]
    return chart.finish(sentences, data)


def charts(results: StudyResults) -> Iterator[Chart]:
    if scaling := results.answer.scaling:
        for what in ("speedup", "efficiency") if scaling.is_rate else ("time", "speedup", "efficiency"):
            yield _chart(results, what, scaling)
