"""A resource over the course of a trial, with a leak's slope and forecast."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from breakline.report.examples import failing_examples
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.metric_plot import NOTABLE_MEMORY
from breakline.report.figures.scales import Scale, label_and_unit
from breakline.report.figures.sheet import Panel, Sheet, most_panels
from breakline.report.figures.style import ACCENT, FITTED, FORECAST, INTERVAL, LIMIT, tone
from breakline.report.study_results import Line, StudyResults, is_evidence, number
from breakline.units import format_bytes, format_count

_MOST_RESOURCES = 3
_FEWEST_SAMPLES = 8
_FARTHEST_FORECAST = 10  # times the length of the run; beyond that the samples would shrink to a dot
Leak = Mapping[str, Any]


@dataclass
class _Course:
    trial: Line
    clock: str
    xs: list[float]
    ys: list[float]
    leak: Leak | None

    @property
    def shows_limit(self) -> bool:
        return bool(self.leak and 0 < (self.leak["forecast"] or 0) <= _FARTHEST_FORECAST * self.xs[-1])

    @property
    def reach(self) -> float:
        if not self.leak:
            return self.xs[-1]
        return max(self.leak["forecast"], self.xs[-1]) if self.shows_limit else 2 * self.xs[-1]

    def fitted(self, at: float) -> float:
        return self.leak["intercept"] + self.leak["rate"] * at if self.leak else 0


def _course(trial: Line, samples: Sequence[Line], resource: str, leak: Leak | None, by_step: bool) -> _Course:
    clock = "step" if (leak["per"] == "step" if leak else by_step and trial["last_step"]) else "seconds"
    pairs = (
        (number(each[clock]), number(each.get(f"metric:{resource}", each.get(resource, ""))))
        for each in samples
    )
    seen: dict[float, float] = {}
    for x, y in pairs:
        if x is not None and y is not None and (y or f"metric:{resource}" in samples[0]):
            seen.setdefault(x, y)  # later samples at the last step show the program's shutdown
    xs = sorted(seen)
    if len(xs) > 1 and seen[xs[-1]] < 0.9 * seen[xs[-2]]:
        xs.pop()  # taken while it was shutting down
    return _Course(trial, clock, xs, [seen[x] for x in xs], leak)


def _title(results: StudyResults, course: _Course, unit: str) -> str:
    names = results.matrix.telling_axes
    row = results.describe({name: course.trial[name] for name in names}, course.trial["fidelity"])
    if not (leak := course.leak):
        return row
    rate = format_bytes(leak["rate"]) if unit == "B" else f"{leak['rate']:.3g}"
    forecast = float(f"{leak['forecast'] or 0:.3g}")
    near = "before" if leak["speeding_up"] else "near"
    reached = f", limit {near} {leak['per']}\xa0{format_count(forecast)}" if forecast > 0 else ""
    return f"{row}\n+{rate} per {leak['per']}{reached}"


def _draw_leak(sheet: Sheet, axes: Axes, course: _Course, leak: Leak) -> None:
    start, end, reach = leak["measured_from"], leak["measured_to"], course.reach
    sheet.line(axes, [start, end], [course.fitted(start), course.fitted(end)], "fitted slope", **FITTED)
    sheet.line(axes, [end, reach], [course.fitted(end), course.fitted(reach)], "forecast", **FORECAST)
    slow, fast = (
        [course.fitted(end), course.fitted(end) + rate * (reach - end)] for rate in leak["rate_interval"]
    )
    axes.fill_between([end, reach], slow, fast, zorder=0, **INTERVAL)
    sheet.area_key("range of the slope", **INTERVAL)


def _limit(results: StudyResults, course: _Course, resource: str) -> float | None:
    if course.leak:
        return course.leak["limit"] if course.shows_limit else None
    limit = results.matrix.settings(results.values(course.trial)).limits.memory
    return limit if resource == "memory" and limit and limit < 4 * max(course.ys) else None


def _chart(results: StudyResults, resource: str, courses: Sequence[_Course], total: int) -> Chart:
    label, unit = label_and_unit(results, resource)
    limits = [_limit(results, course, resource) for course in courses]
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
    sheet = Sheet(
        results.style,
        [Panel(x, _title(results, course, unit)) for x, course in zip(xs, courses, strict=True)],
        y,
    )
    look: dict[str, Any] = {"color": tone(ACCENT, results.style), "linewidth": 2.2, "alpha": 0.45}
    sheet.key("measured", Line2D([], [], **look))
    for axes, x, course, limit in zip(sheet.axes, xs, courses, limits, strict=True):
        sheet.trace(axes, course.xs, course.ys, **look)
        sheet.marks(axes, [(course.xs[-1], course.ys[-1], course.trial["outcome"])])
        if course.leak:
            _draw_leak(sheet, axes, course, course.leak)
        if limit:
            words = f"limit, {y.spell(limit)}" if len(set(limits) - {None}) == 1 else "limit"
            sheet.line(axes, [x.low, x.high], [limit, limit], words, **LIMIT)
    words = caption(
        results,
        f"{label} over the course of one trial in each panel; the mark at the end is its outcome.",
        "Slopes are fitted after the warm-up; dashed lines are forecasts."
        if any(each.leak for each in courses)
        else "",
        shown_of(len(courses), total, "rows", "samples.tsv"),
    )
    columns = (*results.matrix.axes, "trial_id", "outcome", "fidelity")
    data = [
        {name: course.trial[name] for name in columns}
        | {
            f"sample_{course.clock}": x,
            f"sample_{resource}": y,
            "fitted": course.fitted(x) if course.leak else None,
        }
        for course in courses
        for x, y in zip(course.xs, course.ys, strict=True)
    ]
    return Chart(f"over_time_{resource}", sheet.finish(common_fidelity(results)), words, data)


def _watched(results: StudyResults) -> dict[str, list[Line]]:
    """By resource: a trial of each row in a hunt for leaks, else an `oom` beside a pass."""
    if results.matrix.study.leaks is None:
        watched: dict[str, list[Line]] = {}
        for example in failing_examples(results):
            failing = example.failing
            pair = [*filter(None, [example.passing]), failing]
            if failing["outcome"] == "oom" and (number(failing["peak_memory"]) or 0) >= NOTABLE_MEMORY:
                watched.setdefault("memory", []).extend(pair)
        return watched
    leaks = results.findings["leaks"]
    watched = {}
    for resource in list(dict.fromkeys(leak["resource"] for leak in leaks))[:_MOST_RESOURCES] or ["memory"]:
        leaking = {leak["trial_id"] for leak in leaks if leak["resource"] == resource}
        rows = ([each for each in group.trials if is_evidence(each)] for group in results.groups())
        chosen = [max(trials, key=lambda each: each["trial_id"] in leaking) for trials in rows if trials]
        watched[resource] = sorted(chosen, key=lambda each: each["trial_id"] not in leaking)
    return watched


def resource_plots(results: StudyResults) -> Iterator[Chart]:
    watched = _watched(results)
    if not watched:
        return
    samples = results.samples(
        {trial["trial_id"] for trials in watched.values() for trial in trials[: most_panels(results.style)]}
    )
    for resource, trials in watched.items():
        leaks = {leak["trial_id"]: leak for leak in results.findings["leaks"] if leak["resource"] == resource}
        by_step = any(leak["per"] == "step" for leak in leaks.values())
        courses = (
            _course(trial, samples[trial["trial_id"]], resource, leaks.get(trial["trial_id"]), by_step)
            for trial in trials[: most_panels(results.style)]
        )
        if long_enough := [course for course in courses if len(course.xs) >= _FEWEST_SAMPLES]:
            yield _chart(results, resource, long_enough, len(trials))
