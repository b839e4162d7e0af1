"""A resource over the course of a trial, with a leak's slope and forecast."""

from collections.abc import Iterator, Sequence

from matplotlib.axes import Axes

from breakline.model.findings import Leak
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.examples import failing_examples
from breakline.report.drawing.chart import Chart, most_panels, trace
from breakline.report.drawing.scales import numbers, spell
from breakline.report.drawing.style import ACCENT, FITTED, FORECAST, INTERVAL, LIMIT, tone
from breakline.report.figures.metrics import NOTABLE_MEMORY
from breakline.report.figures.studies import StudyChart, label_and_unit, shown_of, trial_data
from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.units import format_bytes, format_count

_MOST_RESOURCES = 3
_FEWEST_SAMPLES = 8
_FARTHEST_FORECAST = 10  # Beyond so many times the length of the run, its samples would shrink to a dot.


def _leak_of(trial: Measured, resource: str) -> Leak | None:
    return next((leak for leak in trial.leaks if leak.resource == resource), None)


class _Course:
    """One trial's samples of a resource."""

    def __init__(self, trial: Measured, resource: str) -> None:
        self.trial, self.leak, series = trial, _leak_of(trial, resource), trial.end.series
        has_steps = self.leak.per == "step" if self.leak else trial.end.steps is not None
        self.clock, is_metric = "step" if has_steps else "seconds", f"metric:{resource}" in series
        seen: dict[float, float] = {}
        samples = series.get(f"metric:{resource}" if is_metric else resource, ())
        for x, y in zip(series.get(self.clock, ()), samples, strict=False):
            if x is not None and y is not None and (y or is_metric):
                seen.setdefault(x, y)  # Later samples at the last step show the program's shutdown.
        self.points = sorted(seen.items())
        if len(self.points) > 1 and self.points[-1][1] < 0.9 * self.points[-2][1]:
            self.points.pop()  # It was taken during the shutdown.
        self.reach, self.limit = max(seen, default=0), 0.0
        memory = trial.trial.settings.limits.memory or 0
        if self.leak and 0 < (self.leak.forecast or 0) <= _FARTHEST_FORECAST * self.reach:
            self.reach, self.limit = max(self.leak.forecast or 0, self.reach), self.leak.limit or 0
        elif self.leak:
            self.reach *= 2
        elif resource == "memory" and memory < 4 * max(seen.values(), default=0):
            self.limit = memory

    def fitted(self, at: float) -> float | None:
        return self.leak.intercept + self.leak.rate * at if self.leak else None

    def title(self, results: StudyResults, unit: str) -> str:
        values, leak = self.trial.values, self.leak
        words = results.describe(
            {name: values[name] for name in results.matrix.naming_axes}, self.trial.fidelity
        )
        if leak:
            words += f"\n+{format_bytes(leak.rate) if unit == 'B' else f'{leak.rate:.3g}'} per {leak.per}"
        if leak and leak.forecast and leak.forecast > 0:
            moment = f"{leak.per}\xa0{format_count(float(f'{leak.forecast:.3g}'))}"
            words += f", limit {'before' if leak.speeding_up else 'near'} {moment}"
        return words

    def draw(self, chart: Chart, panel: Axes, unit: str) -> None:
        trace(
            panel, [self.points], label="measured", color=tone(ACCENT, chart.style), linewidth=2.2, alpha=0.45
        )
        chart.mark(panel, [(*self.points[-1], self.trial.outcome)])
        if leak := self.leak:
            xs = [leak.measured_from, leak.measured_to, self.reach]
            ys = [leak.intercept + leak.rate * at for at in xs]
            panel.plot(xs[:2], ys[:2], label="fitted slope", **FITTED)
            panel.plot(xs[1:], ys[1:], label="forecast", **FORECAST)
            low, high = ([ys[1], ys[1] + rate * (xs[2] - xs[1])] for rate in leak.rate_interval)
            panel.fill_between(xs[1:], low, high, label="range of the slope", **INTERVAL)
        if self.limit:
            panel.axhline(self.limit, label=f"limit, {spell(self.limit, unit)}", **LIMIT)


def _chart(results: StudyResults, resource: str, courses: Sequence[_Course], omissions: str) -> Chart:
    label, unit = label_and_unit(results, resource)
    ends = [end for each in courses for end in (each.limit, each.fitted(each.reach) or 0)]
    y = numbers(label, [0, *ends, *(y for each in courses for _, y in each.points)], unit, from_zero=True)
    xs = []
    for course in courses:
        # Panels share their range, so that slopes compare, unless that would shrink a run to a dot.
        shared = max(each.reach for each in courses if each.clock == course.clock)
        reach = shared if shared <= _FARTHEST_FORECAST * course.points[-1][0] else course.reach
        xs.append(numbers("Step" if course.clock == "step" else "Time (s)", [0, reach], from_zero=True))
    chart = StudyChart(
        results, f"over_time_{resource}", xs, y, [each.title(results, unit) for each in courses]
    )
    for panel, course in zip(chart.panels, courses, strict=True):
        course.draw(chart, panel, unit)
    sentences = [f"{label} over the course of one trial in each panel; the mark at the end is its outcome."]
    if any(each.leak for each in courses):
        sentences.append("Slopes are fitted after the warm-up; dashed lines are forecasts.")
    data = [
        trial_data(each.trial)
        | {f"sample_{each.clock}": x, f"sample_{resource}": y, "fitted": each.fitted(x)}
        for each in courses
        for x, y in each.points
    ]
    return chart.finish([*sentences, omissions], data)


def _watched(results: StudyResults) -> Iterator[tuple[str, list[Measured]]]:
    """Yield for each resource a trial of each row in a hunt for leaks, or else an `oom` beside a pass."""
    if results.matrix.study.leaks is None:
        examples = (each for each in failing_examples(results) if each.failing.outcome == Outcome.OOM)
        large = (each for each in examples if (each.failing.end.peak_memory or 0) >= NOTABLE_MEMORY)
        yield "memory", [trial for each in large for trial in (each.passing, each.failing) if trial]
        return
    resources = list(dict.fromkeys(each.leak.resource for each in results.findings.leaks))[:_MOST_RESOURCES]
    for resource in resources or ["memory"]:
        by_row: dict[str, Measured] = {}
        for trial in sorted(results.answer.inquiry.evidence, key=lambda each: not _leak_of(each, resource)):
            row = {axis: value for axis, value in trial.values.items() if axis != results.matrix.searched}
            by_row.setdefault(str(row), trial)
        yield resource, list(by_row.values())


def charts(results: StudyResults) -> Iterator[Chart]:
    for resource, trials in _watched(results):
        every = (_Course(trial, resource) for trial in trials[: most_panels(results.style)])
        if courses := [course for course in every if len(course.points) >= _FEWEST_SAMPLES]:
            yield _chart(results, resource, courses, shown_of(courses, trials, "rows", "samples.tsv"))
