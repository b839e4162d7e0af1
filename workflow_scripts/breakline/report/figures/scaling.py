"""Time, speed-up and efficiency against ranks, nodes or threads, each beside the ideal."""

from collections.abc import Iterator
from statistics import median

from breakline.engine.answers.scaling import Scaling
from breakline.report.drawing.layers import Layer, Lines, Measurements
from breakline.report.drawing.scales import logarithmic, numbers
from breakline.report.drawing.style import FORECAST, SERIES, tone
from breakline.report.drawing.xy import Drawing, Panel
from breakline.report.figures.chart import Chart, chart, label_and_unit, shown_of
from breakline.report.study_results import StudyResults


def _chart(results: StudyResults, what: str, scaling: Scaling) -> Chart:
    shown, axis = scaling.series[: len(SERIES)], scaling.axis
    counts = sorted({count for each in shown for count in each.times})
    layers, ideals, data, ys = list[Layer](), [], list[dict[str, object]](), list[float]()
    for series, (colour, marker) in zip(shown, SERIES, strict=False):
        label = results.describe(series.key, series.fidelity)
        runs = {
            count: [series.measure(what, count, time) for time in own] for count, own in series.times.items()
        }
        points = [(count, y) for count, own in runs.items() for y in own]
        look = {"color": tone(colour, results.style), "marker": marker, "markersize": 4, "linewidth": 0.9}
        layers.append(Measurements(points, label or "median", look, spans=True))
        ideals.append([(count, series.measure(what, count, series.ideal_time(count))) for count in counts])
        ys += [y for _, y in (*points, *ideals[-1])]
        for count, own in runs.items():
            spread = {what: f"{median(own):.6g}", "low": f"{min(own):.6g}", "high": f"{max(own):.6g}"}
            data.append({"series": label, axis: f"{count:g}", **spread, "runs": len(own)})
    layers.append(Lines(ideals, "ideal", FORECAST | {"linewidth": 0.6, "zorder": 1}))
    if what == "time":
        label, unit = label_and_unit(results, scaling.metric)
        y = logarithmic(label, ys, unit)
    elif what == "speedup":
        y = logarithmic("Scaled speed-up" if scaling.is_weak else "Speed-up", ys)
    else:
        y = numbers("Efficiency (%)", ys, "%", from_zero=True)
    x = logarithmic(results.title(axis), counts)
    x.tested = counts if len(counts) <= 10 else ()
    kind, work = ("Weak", f"for each of the {axis}") if scaling.is_weak else ("Strong", "in all")
    sentences = [
        f"{kind} scaling of {scaling.metric}, taking the work {work} as fixed.",
        f"Each series is relative to its own fewest {axis}.",
        "Marks are medians of the runs that ended well; bars span them all.",
        scaling.crowding and f"Note that {scaling.crowding}.",
        shown_of(len(shown), len(scaling.series), "series", "trials.tsv"),
    ]
    return chart(results, f"scaling_{what}", Drawing([Panel(x, layers)], y), sentences, data)


def charts(results: StudyResults) -> Iterator[Chart]:
    if scaling := results.answer.scaling:
        for what in ("speedup", "efficiency") if scaling.is_rate else ("time", "speedup", "efficiency"):
            yield _chart(results, what, scaling)
