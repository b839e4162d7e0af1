"""Each row in the baseline and in this campaign, with its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from statistics import median

from breakline.analysis.stack_changes import stack_of
from breakline.engine.answers.baseline import if_same_axes
from breakline.kinds.inquiry import Inquiry, inquiry_of
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict, Verdict
from breakline.report.drawing.lanes import in_lanes
from breakline.report.drawing.layers import Layer, Lines, Rule
from breakline.report.drawing.scales import categories, failure_rates
from breakline.report.drawing.style import DOT, FAINT, FITTED, GUIDE
from breakline.report.drawing.xy import Drawing, Panel, most_rows
from breakline.report.figures.chart import Chart, Data, axis_scale, chart, scale_of, shown_of
from breakline.report.figures.maps import lane_of
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import stack_words
from breakline.search.rates import wilson
from breakline.store.measured import Measured

_MOST_LANES, _MOST_METRICS = 24, 2
_LAST = (Verdict.INCONCLUSIVE, Verdict.UNCHANGED, Verdict.NOT_COMPARABLE)
_LOOKS = {"before": (-0.18, {"color": FAINT, "markerfacecolor": "white"}), "after": (0.18, {"marker": "s"})}
Sides = Mapping[str, Inquiry]


def _about(results: StudyResults, verdict: RowVerdict, side: str) -> dict[str, object]:
    fidelity = results.matrix.settings(verdict.row).fidelity
    return {**verdict.row, "side": side, "verdict": verdict.change.verdict, "fidelity": fidelity}


def _label(results: StudyResults, verdict: RowVerdict) -> str:
    key = {name: verdict.row[name] for name in results.matrix.row_naming_axes()}
    return results.describe(key, results.matrix.settings(verdict.row).fidelity or "")


def _searches(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Drawing, Data]:
    axis = results.across
    drawn = [(each, side, sides[side].as_read.evidence(each.row)) for each in verdicts for side in sides]
    x, place = axis_scale(results, axis, [each.values[axis] for *_, trials in drawn for each in trials])
    lanes, data = [], list[dict[str, object]]()
    for verdict, side, trials in drawn:
        found = [line for line in sides[side].thresholds if line.row == verdict.row]
        lanes.append(
            lane_of(": ".join(filter(None, (_label(results, verdict), side))), axis, trials, found, place)
        )
        if side == "after":
            lanes[-1].note = f"{verdict.change.verdict.replace('_', ' ')}: {lanes[-1].note}"
        data += [
            _about(results, verdict, side) | {axis: each.values[axis], "outcome": each.outcome}
            for each in trials
        ]
    dividers = [Rule("", GUIDE, y=row - 0.5) for row in range(2, len(lanes), 2)]
    return in_lanes(results.style, lanes, x, dividers), data


def _estimate(evidence: Sequence[Measured], metric: str) -> tuple[float, ...]:
    """Return a value with its low and high ends, or nothing."""
    if metric == "failure_rate":
        failures = sum(each.outcome.is_failure for each in evidence)
        return (failures / len(evidence), *wilson(failures, len(evidence))) if evidence else ()
    passing = (each.number(metric) for each in evidence if each.outcome is Outcome.PASS)
    values = [value for value in passing if value is not None]
    return (median(values), min(values), max(values)) if values else ()


def _grid(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Drawing, Data]:
    directed = [name for name, metric in results.matrix.study.metrics.items() if metric.better]
    changed = {
        name
        for each in verdicts
        if each.change.verdict is not Verdict.UNCHANGED
        for name in each.change.metrics
    }
    is_timed = "seconds" in changed or (not directed and any(each.seconds >= 1 for each in results.trials))
    measures = sorted([*directed, "seconds"] if is_timed else directed, key=lambda name: name not in changed)
    metrics = ["failure_rate", *measures[:_MOST_METRICS]]
    if results.style.width == "single":
        metrics = [min(metrics, key=lambda name: name not in changed)]
    panels, data = [], []
    for metric in metrics:
        layers, ends = list[Layer](), list[float]()
        for side, (offset, look) in _LOOKS.items():
            for row, verdict in enumerate(verdicts):
                if not (found := _estimate(sides[side].as_read.evidence(verdict.row), metric)):
                    continue
                value, *span = ((each, row + offset) for each in found)
                layers += [
                    Lines([span], "", FITTED | {"color": (DOT | look)["color"]}),
                    Lines([[value]], side, DOT | look),
                ]
                ends += found
                numbers = dict(zip(("estimate", "low_end", "high_end"), found, strict=True))
                data.append(_about(results, verdict, side) | {"measure": metric, **numbers})
        if ends:
            x = (
                failure_rates()
                if metric == "failure_rate"
                else scale_of(results, metric, ends, from_zero=True)
            )
            panels.append(Panel(x, layers))
    y = categories("", [_label(results, verdict) for verdict in verdicts], downward=True)
    notes = [verdict.change.verdict.replace("_", " ") for verdict in verdicts]
    return Drawing(panels, y, is_wide=True, height=5, least_width=1, notes=notes), data


def charts(results: StudyResults) -> Iterator[Chart]:
    answer, is_grid = results.answer, not results.matrix.free_axes
    if not answer.baseline or not (before := if_same_axes(answer.before, answer.store)):
        return
    order = [*(each for each in Verdict if each not in _LAST), *_LAST]
    ranked = sorted(
        answer.verdicts, key=lambda each: (not answer.fails_gate(each), order.index(each.change.verdict))
    )
    if not (
        verdicts := [each for each in ranked if before.evidence(each.row) or answer.store.evidence(each.row)]
    ):
        return
    lanes = min(
        most_rows(results.style, [f"{_label(results, each)}: before" for each in verdicts]), _MOST_LANES
    )
    verdicts = verdicts[: lanes if is_grid else max(lanes // 2, 1)]
    sides = {"before": inquiry_of(before), "after": answer.inquiry}
    drawing, data = (_grid if is_grid else _searches)(results, verdicts, sides)
    sentences = [
        f"Each row before (campaign {answer.baseline.campaign}) and after, with its verdict.",
        "Failure rates have 95% intervals; other marks give the median and range of passing trials."
        if is_grid
        else "",
        shown_of(len(verdicts), len(ranked), "rows, the changed ones first,", "verdicts.tsv"),
        f"Stack before: {stack_words(stack_of(before.used_fingerprints()))}.",
    ]
    yield chart(results, "before_after", drawing, sentences, data)
