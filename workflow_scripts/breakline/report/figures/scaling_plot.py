"""Time, speed-up and efficiency against ranks, nodes or threads, each beside the ideal."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import cycle
from statistics import median

from breakline.model.outcomes import Outcome
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.scales import Scale, label_and_unit, logarithmic, numbers
from breakline.report.figures.style import FORECAST, SERIES, tone
from breakline.report.study_results import Group, StudyResults
from breakline.study.axes import names_in

_RESOURCES = ("nodes", "ranks", "threads", "ranks_per_node", "gpus_per_node")
_FEWEST_POINTS = 3
_SHORTEST = 0.5  # seconds; less is the program's start


@dataclass
class _Series:
    label: str
    times: dict[float, list[float]]  # by the count of ranks or the like, ascending

    @property
    def base(self) -> tuple[float, float]:
        count = next(iter(self.times))
        return count, median(self.times[count])


def _axis(results: StudyResults) -> str | None:
    matrix, style = results.matrix, results.style
    choices = (*filter(None, [style.x] * bool(style.scaling)), *_RESOURCES)
    fewest = 2 if style.scaling else _FEWEST_POINTS
    return next(
        (
            axis
            for axis in choices
            if axis in matrix.row_axes and axis in matrix.numeric and len(matrix.columns[axis]) >= fewest
        ),
        None,
    )


def _kind(results: StudyResults, axis: str) -> str | None:
    """Unless the study says, the work is taken as fixed; or nothing is drawn, if a size follows the axis."""
    matrix = results.matrix
    if results.style.scaling:
        return results.style.scaling
    follows = any(
        axis in matrix.axes_behind(name) for name in matrix.study.quantities.keys() - set(_RESOURCES)
    )
    is_tied = any(
        axis in (names := names_in(key)) and set(names) - set(_RESOURCES) for key in matrix.study.matrix
    )
    return None if follows or is_tied or any(row.failures for row in results.rows) else "strong"


def _series(results: StudyResults, group: Group, axis: str, metric: str) -> _Series:
    """A rate counts as the time for one unit of work."""
    is_rate = metric in (metrics := results.matrix.study.metrics) and metrics[metric].better == "higher"
    times: dict[float, list[float]] = {}
    for each in (each for each in group.trials if each.outcome in (Outcome.PASS, Outcome.SLOW)):
        if (number := each.number(metric)) and number > 0 and (count := float(each.values[axis])) > 0:
            times.setdefault(count, []).append(
                (count if results.style.scaling == "weak" else 1) / number if is_rate else number
            )
    return _Series(results.label(group), dict(sorted(times.items())))


def _measure(what: str, series: _Series, count: float, time: float, is_weak: bool) -> float:
    first, base = series.base
    speed_up = base / time * (count / first if is_weak else 1)
    return time if what == "time" else speed_up if what == "speedup" else speed_up * first / count


def _chart(
    results: StudyResults, what: str, every: list[_Series], axis: str, metric: str, kind: str
) -> Chart:
    is_weak, shown = kind == "weak", every[: len(SERIES)]
    points = [
        {at: [_measure(what, each, at, time, is_weak) for time in own] for at, own in each.times.items()}
        for each in shown
    ]
    counts = sorted({at for each in shown for at in each.times})
    ideals = [
        [
            _measure(what, each, at, each.base[1] * (1 if is_weak else each.base[0] / at), is_weak)
            for at in counts
        ]
        for each in shown
    ]
    ys = [
        *(y for each in points for own in each.values() for y in own),
        *(y for each in ideals for y in each),
    ]
    label, unit = label_and_unit(results, metric)
    y: Scale = (
        numbers("Efficiency (%)", ys, "%", from_zero=True)
        if what == "efficiency"
        else logarithmic(
            label if what == "time" else "Scaled speed-up" if is_weak else "Speed-up",
            ys,
            unit * (what == "time"),
        )
    )
    x = logarithmic(results.title(axis), counts)
    x.tested = counts if len(counts) <= 10 else ()
    layout, data = Layout(results.style, [Panel(x)], y), list[dict[str, object]]()
    for series, own, ideal, (colour, marker) in zip(shown, points, ideals, cycle(SERIES), strict=False):
        colour, middles = tone(colour, results.style), [median(each) for each in own.values()]
        layout.line(
            layout.axes[0],
            list(own),
            middles,
            series.label or "median",
            color=colour,
            marker=marker,
            markersize=3.5,
            linewidth=0.9,
        )
        spread = [
            [middle - min(each), max(each) - middle]
            for middle, each in zip(middles, own.values(), strict=True)
        ]
        layout.axes[0].errorbar(
            list(own),
            middles,
            list(zip(*spread, strict=True)),
            fmt="none",
            ecolor=colour,
            elinewidth=0.7,
            capsize=2,
            capthick=0.7,
        )
        layout.line(layout.axes[0], counts, ideal, "ideal", zorder=1, **FORECAST | {"linewidth": 0.6})
        data += [
            {
                "series": series.label,
                axis: f"{at:g}",
                what: f"{middle:.6g}",
                "low": f"{min(each):.6g}",
                "high": f"{max(each):.6g}",
                "runs": len(each),
            }
            for (at, each), middle in zip(own.items(), middles, strict=True)
        ]
    words = caption(
        results,
        f"{kind.capitalize()} scaling of {metric}, "
        f"taking the work {'for each of the ' + axis if is_weak else 'in all'} as fixed.",
        f"Each series is relative to its own fewest {axis}. "
        "Marks are medians of the runs that ended well; bars span them all.",
        shown_of(len(shown), len(every), "series", "trials.tsv"),
    )
    return Chart(f"scaling_{what}", layout.finish(common_fidelity(results)), words, data)


def scaling_plots(results: StudyResults) -> Iterator[Chart]:
    metrics = results.matrix.study.metrics
    if not (axis := _axis(results)) or (kind := _kind(results, axis)) in (None, "none"):
        return
    metric = results.style.time or next(
        (name for name, each in metrics.items() if each.better == "lower" or each.unit == "s"), "seconds"
    )
    every = [
        each
        for group in results.groups(axis)
        if len((each := _series(results, group, axis, metric)).times) > 1
    ]
    shows_something = (
        results.style.scaling or metric != "seconds" or any(each.base[1] >= _SHORTEST for each in every)
    )
    is_rate = metric in metrics and metrics[metric].better == "higher"
    for what in ("time", "speedup", "efficiency")[is_rate:] if every and shows_something else ():
        yield _chart(results, what, every, axis, metric, kind or "")
