"""Each row in the baseline and in this campaign, with its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from statistics import median

from breakline.analysis.stack_changes import stack_of
from breakline.engine.answers.baseline import if_same_axes
from breakline.kinds.inquiry import Inquiry, inquiry_of
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict, Verdict
from breakline.report.drawing.chart import Chart, Data, most_rows, trace
from breakline.report.drawing.scales import failure_rates, names
from breakline.report.drawing.style import DOT, FAINT, FITTED, GUIDE, INK, Look
from breakline.report.figures.lanes import draw_lanes, lane_of, note_on
from breakline.report.figures.studies import StudyChart, axis_scale, scale_of, shown_of
from breakline.report.study_results import StudyResults
from breakline.report.words.provenance import stack_words
from breakline.search.rates import wilson
from breakline.store.measured import Measured

_MOST_LANES, _MOST_METRICS = 24, 2
_LAST = (Verdict.INCONCLUSIVE, Verdict.UNCHANGED, Verdict.NOT_COMPARABLE)
_LOOKS: dict[str, tuple[float, Look]] = {
    "before": (-0.18, {"color": FAINT, "markerfacecolor": "white"}),
    "after": (0.18, {"color": INK, "marker": "s"}),
}
Sides = Mapping[str, Inquiry]


def _about(results: StudyResults, verdict: RowVerdict, side: str) -> dict[str, object]:
    fidelity = results.matrix.settings(verdict.row).fidelity
    return {**verdict.row, "side": side, "verdict": verdict.change.verdict, "fidelity": fidelity}


def _label(results: StudyResults, verdict: RowVerdict) -> str:
    key = {name: verdict.row[name] for name in results.matrix.row_naming_axes()}
    return results.describe(key, results.matrix.settings(verdict.row).fidelity or "")


def _searches(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Chart, Data]:
    axis, lanes, labels, notes, data = results.across, [], [], [], []
    drawn = [(each, side, sides[side].as_read.evidence(each.row)) for each in verdicts for side in sides]
    x = axis_scale(results, axis, [each.values[axis] for *_, trials in drawn for each in trials])
    for verdict, side, trials in drawn:
        lines = [line for line in sides[side].thresholds if line.row == verdict.row]
        lanes.append(lane_of(axis, trials, lines, x))
        labels.append(f"{_label(results, verdict)}: {side}".removeprefix(": "))
        opening = f"{verdict.change.verdict.replace('_', ' ')}: " if side == "after" else ""
        notes.append(opening + note_on(lines))
        about = _about(results, verdict, side)
        data += [about | {axis: each.values[axis], "outcome": each.outcome} for each in trials]
    y = names("", labels, downward=True)
    chart = StudyChart(results, "before_after", x, y, notes=notes, is_wide=True, height=5)
    draw_lanes(chart, chart.panels[0], x, lanes)
    chart.panels[0].hlines([row - 0.5 for row in range(2, len(lanes), 2)], x.low, x.high, **GUIDE)
    return chart, data


def _estimate(evidence: Sequence[Measured], metric: str) -> tuple[float, ...]:
    """Return a value with its low and high ends, or nothing."""
    if metric == "failure_rate":
        failures = sum(each.outcome.is_failure for each in evidence)
        return (failures / len(evidence), *wilson(failures, len(evidence))) if evidence else ()
    passing = (each.number(metric) for each in evidence if each.outcome is Outcome.PASS)
    values = [value for value in passing if value is not None]
    return (median(values), min(values), max(values)) if values else ()


def _measures(results: StudyResults, verdicts: Sequence[RowVerdict]) -> list[str]:
    """Return those that a grid's panels compare: the failure rate, and the metrics that changed first."""
    directed = [name for name, metric in results.matrix.study.metrics.items() if metric.better]
    changes = (each.change for each in verdicts if each.change.verdict is not Verdict.UNCHANGED)
    changed = {name for change in changes for name in change.metrics}
    if "seconds" in changed or (not directed and any(each.seconds >= 1 for each in results.trials)):
        directed.append("seconds")
    every = ["failure_rate", *sorted(directed, key=lambda name: name not in changed)[:_MOST_METRICS]]
    return [min(every, key=lambda name: name not in changed)] if results.style.width == "single" else every


def _grid(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Chart, Data]:
    found: dict[str, list[tuple[int, str, tuple[float, ...]]]] = {}
    for measure, side, (row, verdict) in product(_measures(results, verdicts), sides, enumerate(verdicts)):
        if estimate := _estimate(sides[side].as_read.evidence(verdict.row), measure):
            found.setdefault(measure, []).append((row, side, estimate))
    xs, data = [], []
    for measure, own in found.items():
        x = scale_of(results, measure, [end for *_, ends in own for end in ends], from_zero=True)
        xs.append(failure_rates() if measure == "failure_rate" else x)
    y = names("", [_label(results, verdict) for verdict in verdicts], downward=True)
    notes = [verdict.change.verdict.replace("_", " ") for verdict in verdicts]
    chart = StudyChart(
        results, "before_after", xs, y, [""] * len(xs), notes=notes, is_wide=True, height=5, least_width=1
    )
    for panel, measure in zip(chart.panels, found, strict=True):
        for row, side, (value, low, high) in found[measure]:
            offset, look = _LOOKS[side]
            trace(panel, [[(low, row + offset), (high, row + offset)]], **FITTED | {"color": look["color"]})
            panel.plot(value, row + offset, label=side, **DOT | look)
            numbers = {"measure": measure, "estimate": value, "low_end": low, "high_end": high}
            data.append(_about(results, verdicts[row], side) | numbers)
    return chart, data


def charts(results: StudyResults) -> Iterator[Chart]:
    answer, is_grid = results.answer, not results.matrix.free_axes
    if not answer.baseline or not (before := if_same_axes(answer.before, answer.store)):
        return
    order = [*(each for each in Verdict if each not in _LAST), *_LAST]
    every = [each for each in answer.verdicts if before.evidence(each.row) or answer.store.evidence(each.row)]
    if not every:
        return
    every.sort(key=lambda each: (not answer.fails_gate(each), order.index(each.change.verdict)))
    lanes = min(most_rows(results.style, [f"{_label(results, each)}: before" for each in every]), _MOST_LANES)
    verdicts = every[: lanes if is_grid else max(lanes // 2, 1)]
    sides = {"before": inquiry_of(before), "after": answer.inquiry}
    chart, data = (_grid if is_grid else _searches)(results, verdicts, sides)
    marks = "Failure rates have 95% intervals; other marks give the median and range of passing trials."
    sentences = [
        f"Each row before (campaign {answer.baseline.campaign}) and after, with its verdict.",
        marks if is_grid else "",
        shown_of(verdicts, answer.verdicts, "rows, the changed ones first,", "verdicts.tsv"),
        f"Stack before: {stack_words(stack_of(before.used_fingerprints()))}.",
    ]
    yield chart.finish(sentences, data)
