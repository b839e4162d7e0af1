"""A resource over the course of a trial, with a leak's slope and forecast."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from breakline.model.findings import Leak
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.examples import failing_examples
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of, trial_data
from breakline.report.figures.layout import Layout, Panel, most_panels
from breakline.report.figures.metric_plot import NOTABLE_MEMORY
from breakline.report.figures.scales import Scale, label_and_unit
from breakline.report.figures.style import ACCENT, FITTED, FORECAST, INTERVAL, LIMIT, tone
from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.units import format_bytes, format_count

_MOST_RESOURCES = 3
_FEWEST_SAMPLES = 8
_FARTHEST_FORECAST = 10  # times the length of the run; beyond that the samples would shrink to a dot


@dataclass
class _Course:
    trial: Measured
    clock: str
    xs: list[float]
    ys: list[float]
    leak: Leak | None

    @property
    def shows_limit(self) -> bool:
        return bool(self.leak and 0 < (self.leak.forecast or 0) <= _FARTHEST_FORECAST * self.xs[-1])

    @property
    def reach(self) -> float:
        if not self.leak:
            return self.xs[-1]
        return max(self.leak.forecast or 0, self.xs[-1]) if self.shows_limit else 2 * self.xs[-1]

    def fitted(self, at: float) -> float:
        return self.leak.intercept + self.leak.rate * at if self.leak else 0


def _leak_of(trial: Measured, resource: str) -> Leak | None:
    return next((leak for leak in trial.leaks if leak.resource == resource), None)


def _course(trial: Measured, resource: str, by_step: bool) -> _Course:
    leak, series = _leak_of(trial, resource), trial.end.series
    clock = "step" if (leak.per == "step" if leak else by_step and trial.end.steps is not None) else "seconds"
    pairs = zip(
        series.get(clock, ()), series.get(f"metric:{resource}", series.get(resource, ())), strict=False
    )
    seen: dict[float, float] = {}
    for x, y in pairs:
        if x is not None and y is not None and (y or f"metric:{resource}" in series):
            seen.setdefault(x, y)  # later samples at the last step show the program's shutdown
    xs = sorted(seen)
    if len(xs) > 1 and seen[xs[-1]] < 0.9 * seen[xs[-2]]:
        xs.pop()  # taken while it was shutting down
    return _Course(trial, clock, xs, [seen[x] for x in xs], leak)


def _title(results: StudyResults, course: _Course, unit: str) -> str:
    names = results.matrix.naming_axes
    row = results.describe({name: course.trial.values[name] for name in names}, course.trial.fidelity)
    if not (leak := course.leak):
        return row
    rate = format_bytes(leak.rate) if unit == "B" else f"{leak.rate:.3g}"
    forecast = float(f"{leak.forecast or 0:.3g}")
    near = "before" if leak.speeding_up else "near"
    reached = f", limit {near} {leak.per}\xa0{format_count(forecast)}" if forecast > 0 else ""
    return f"{row}\n+{rate} per {leak.per}{reached}"


def _draw_leak(layout: Layout, axes: Axes, course: _Course, leak: Leak) -> None:
    start, end, reach = leak.measured_from, leak.measured_to, course.reach
    layout.line(axes, [start, end], [course.fitted(start), course.fitted(end)], "fitted slope", **FITTED)
    layout.line(axes, [end, reach], [course.fitted(end), course.fitted(reach)], "forecast", **FORECAST)
    slow, fast = (
        [course.fitted(end), course.fitted(end) + rate * (reach - end)] for rate in leak.rate_interval
    )
    axes.fill_between([end, reach], slow, fast, zorder=0, **INTERVAL)
    layout.area_key("range of the slope", **INTERVAL)


def _limit(course: _Course, resource: str) -> float | None:
    if course.leak:
        return course.leak.limit if course.shows_limit else None
    limit = course.trial.trial.settings.limits.memory
    return limit if resource == "memory" and limit and limit < 4 * max(course.ys) else None


def _chart(results: StudyResults, resource: str, courses: Sequence[_Course], total: int) -> Chart:
    label, unit = label_and_unit(results, resource)
    limits = [_limit(course, resource) for course in courses]
    top = max(
        *(max(*course.ys, course.fitted(course.reach)) for course in courses), *filter(None, limits), 1e-9
    )
    y = Scale(label, min(0, *(min(course.ys) for course in courses)), 1.1 * top, unit=unit)
    reach = {course.clock: course.reach for course in sorted(courses, key=lambda course: course.reach)}
    # Panels share their range, so that slopes compare, unless that would shrink a run to a dot.
    ends = [
        reach[each.clock] if reach[each.clock] <= _FARTHEST_FORECAST * each.xs[-1] else each.reach
        for each in courses
    ]
    xs = [
        Scale("Step" if each.clock == "step" else "Time (s)", 0, 1.06 * end)
        for each, end in zip(courses, ends, strict=True)
    ]
    layout = Layout(
        results.style,
        [Panel(x, _title(results, course, unit)) for x, course in zip(xs, courses, strict=True)],
        y,
    )
    look: dict[str, Any] = {"color": tone(ACCENT, results.style), "linewidth": 2.2, "alpha": 0.45}
    layout.key("measured", Line2D([], [], **look))
    for axes, x, course, limit in zip(layout.axes, xs, courses, limits, strict=True):
        layout.trace(axes, course.xs, course.ys, **look)
        layout.marks(axes, [(course.xs[-1], course.ys[-1], course.trial.outcome)])
        if course.leak:
            _draw_leak(layout, axes, course, course.leak)
        if limit:
            words = f"limit, {y.spell(limit)}" if len(set(limits) - {None}) == 1 else "limit"
            layout.line(axes, [x.low, x.high], [limit, limit], words, **LIMIT)
    words = caption(
        results,
        f"{label} over the course of one trial in each panel; the mark at the end is its outcome.",
        "Slopes are fitted after the warm-up; dashed lines are forecasts."
        if any(each.leak for each in courses)
        else "",
        shown_of(len(courses), total, "rows", "samples.tsv"),
    )
    data = [
        {**course.trial.values, "trial_id": course.trial.id}
        | trial_data(course.trial)
        | {
            f"sample_{course.clock}": x,
            f"sample_{resource}": y,
            "fitted": course.fitted(x) if course.leak else None,
        }
        for course in courses
        for x, y in zip(course.xs, course.ys, strict=True)
    ]
    return Chart(f"over_time_{resource}", layout.finish(common_fidelity(results)), words, data)


def _watched(results: StudyResults) -> dict[str, list[Measured]]:
    """By resource: a trial of each row in a hunt for leaks, else an `oom` beside a pass."""
    if results.matrix.study.leaks is None:
        watched: dict[str, list[Measured]] = {}
        for example in failing_examples(results):
            failing = example.failing
            pair = [*filter(None, [example.passing]), failing]
            if failing.outcome == Outcome.OOM and (failing.end.peak_memory or 0) >= NOTABLE_MEMORY:
                watched.setdefault("memory", []).extend(pair)
        return watched
    resources = list(dict.fromkeys(each.leak.resource for each in results.findings.leaks))[:_MOST_RESOURCES]
    rows = [group.evidence for group in results.groups() if group.evidence]

    def leakiest(resource: str) -> list[Measured]:
        def is_tight(trial: Measured) -> bool:
            return not _leak_of(trial, resource)

        return sorted((min(trials, key=is_tight) for trials in rows), key=is_tight)

    return {resource: leakiest(resource) for resource in resources or ["memory"]}


def resource_plots(results: StudyResults) -> Iterator[Chart]:
    for resource, trials in _watched(results).items():
        by_step = any(
            (each.leak.resource, each.leak.per) == (resource, "step") for each in results.findings.leaks
        )
        courses = (_course(trial, resource, by_step) for trial in trials[: most_panels(results.style)])
        if long_enough := [course for course in courses if len(course.xs) >= _FEWEST_SAMPLES]:
            yield _chart(results, resource, long_enough, len(trials))
