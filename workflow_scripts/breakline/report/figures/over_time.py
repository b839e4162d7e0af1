"""A resource over the course of a trial, with a leak's slope and forecast."""

from collections.abc import Iterator, Sequence

from breakline.model.findings import Leak
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.examples import failing_examples
from breakline.report.drawing.layers import Band, Layer, Lines, Measurements, Rule, Trials
from breakline.report.drawing.scales import Scale
from breakline.report.drawing.style import ACCENT, FITTED, FORECAST, INTERVAL, LIMIT, tone
from breakline.report.drawing.xy import Drawing, Panel, most_panels
from breakline.report.figures.chart import Chart, chart, label_and_unit, shown_of, trial_data
from breakline.report.figures.metrics import NOTABLE_MEMORY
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

    def __init__(self, trial: Measured, resource: str, *, by_step: bool) -> None:
        self.trial, self.leak, series = trial, _leak_of(trial, resource), trial.end.series
        has_steps = self.leak.per == "step" if self.leak else by_step and trial.end.steps is not None
        self.clock, is_metric = "step" if has_steps else "seconds", f"metric:{resource}" in series
        seen: dict[float, float] = {}
        samples = series.get(f"metric:{resource}" if is_metric else resource, ())
        for x, y in zip(series.get(self.clock, ()), samples, strict=False):
            if x is not None and y is not None and (y or is_metric):
                seen.setdefault(x, y)  # Later samples at the last step show the program's shutdown.
        self.points = sorted(seen.items())
        if len(self.points) > 1 and self.points[-1][1] < 0.9 * self.points[-2][1]:
            self.points.pop()  # It was taken during the shutdown.
        self.end, self.top = max(seen, default=0), max(seen.values(), default=0)
        self.reach, self.limit = self.end, 0.0
        memory = trial.trial.settings.limits.memory or 0
        if self.leak and 0 < (self.leak.forecast or 0) <= _FARTHEST_FORECAST * self.end:
            self.reach, self.limit = max(self.leak.forecast or 0, self.end), self.leak.limit or 0
        elif self.leak:
            self.reach = 2 * self.end
        elif resource == "memory" and memory < 4 * self.top:
            self.limit = memory

    def fitted(self, at: float) -> float:
        return self.leak.intercept + self.leak.rate * at if self.leak else 0

    def leak_layers(self) -> list[Layer]:
        if not self.leak:
            return []
        start, end, reach = (
            (at, self.fitted(at)) for at in (self.leak.measured_from, self.leak.measured_to, self.reach)
        )
        ends = (end[1] + rate * (self.reach - end[0]) for rate in self.leak.rate_interval)
        return [
            Lines([[start, end]], "fitted slope", FITTED),
            Lines([[end, reach]], "forecast", FORECAST),
            Band([(*end, end[1]), (self.reach, *ends)], "range of the slope", INTERVAL),
        ]


def _title(results: StudyResults, course: _Course, unit: str) -> str:
    trial, leak = course.trial, course.leak
    row = results.describe({name: trial.values[name] for name in results.matrix.naming_axes}, trial.fidelity)
    if not leak:
        return row
    words = f"{row}\n+{format_bytes(leak.rate) if unit == 'B' else f'{leak.rate:.3g}'} per {leak.per}"
    if not leak.forecast or leak.forecast < 0:
        return words
    moment = f"{leak.per}\xa0{format_count(float(f'{leak.forecast:.3g}'))}"
    return f"{words}, limit {'before' if leak.speeding_up else 'near'} {moment}"


def _chart(results: StudyResults, resource: str, courses: Sequence[_Course], total: int) -> Chart:
    label, unit = label_and_unit(results, resource)
    top = max(max(each.top, each.fitted(each.reach), each.limit, 1e-9) for each in courses)
    y = Scale(label, min(0, *(y for each in courses for _, y in each.points)), 1.1 * top, unit=unit)
    look = {"color": tone(ACCENT, results.style), "linewidth": 2.2, "alpha": 0.45}
    limits, panels = {each.limit for each in courses} - {0}, []
    for course in courses:
        # Panels share their range, so that slopes compare, unless that would shrink a run to a dot.
        shared = max(each.reach for each in courses if each.clock == course.clock)
        reach = shared if shared <= _FARTHEST_FORECAST * course.end else course.reach
        last = Trials([(*course.points[-1], course.trial.outcome)])
        layers: list[Layer] = [Measurements(course.points, "measured", look), last, *course.leak_layers()]
        if course.limit:
            layers.append(
                Rule(
                    f"limit, {y.spell(course.limit)}" if len(limits) == 1 else "limit", LIMIT, y=course.limit
                )
            )
        x = Scale("Step" if course.clock == "step" else "Time (s)", 0, 1.06 * reach)
        panels.append(Panel(x, layers, _title(results, course, unit)))
    sentences = [f"{label} over the course of one trial in each panel; the mark at the end is its outcome."]
    if any(each.leak for each in courses):
        sentences.append("Slopes are fitted after the warm-up; dashed lines are forecasts.")
    sentences.append(shown_of(len(courses), total, "rows", "samples.tsv"))
    data = [
        trial_data(each.trial)
        | {
            f"sample_{each.clock}": x,
            f"sample_{resource}": y,
            "fitted": each.fitted(x) if each.leak else None,
        }
        for each in courses
        for x, y in each.points
    ]
    return chart(results, f"over_time_{resource}", Drawing(panels, y), sentences, data)


def _watched(results: StudyResults) -> dict[str, list[Measured]]:
    """Return for each resource a trial of each row in a hunt for leaks, or else an `oom` beside a pass."""
    if results.matrix.study.leaks is None:
        examples = (each for each in failing_examples(results) if each.failing.outcome == Outcome.OOM)
        large = (each for each in examples if (each.failing.end.peak_memory or 0) >= NOTABLE_MEMORY)
        return {"memory": [trial for each in large for trial in (each.passing, each.failing) if trial]}
    resources = list(dict.fromkeys(each.leak.resource for each in results.findings.leaks))[:_MOST_RESOURCES]
    by_values: dict[str, list[Measured]] = {}
    for trial in results.answer.inquiry.evidence:
        values = {axis: value for axis, value in trial.values.items() if axis != results.matrix.searched}
        by_values.setdefault(str(values), []).append(trial)

    def leakiest(resource: str) -> list[Measured]:
        def is_tight(trial: Measured) -> bool:
            return not _leak_of(trial, resource)

        return sorted((min(trials, key=is_tight) for trials in by_values.values()), key=is_tight)

    return {resource: leakiest(resource) for resource in resources or ["memory"]}


def charts(results: StudyResults) -> Iterator[Chart]:
    for resource, trials in _watched(results).items():
        by_step = any(
            (each.leak.resource, each.leak.per) == (resource, "step") for each in results.findings.leaks
        )
        courses = (
            _Course(trial, resource, by_step=by_step) for trial in trials[: most_panels(results.style)]
        )
        if long_enough := [course for course in courses if len(course.points) >= _FEWEST_SAMPLES]:
            yield _chart(results, resource, long_enough, len(trials))
