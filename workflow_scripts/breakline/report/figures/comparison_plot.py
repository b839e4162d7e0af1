"""Before and after: each row in the baseline and in this campaign, with its verdict."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from statistics import median

from breakline.analysis.stack_changes import stack_of
from breakline.engine.answers.baseline import if_same_axes
from breakline.kinds.inquiry import inquiry_of
from breakline.kinds.threshold.row import ThresholdRow
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict, Verdict
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.lanes import Lane, draw_lanes, lane_of, pages, searched_scale
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.rate_plot import rate_scale
from breakline.report.figures.scales import categories, scale_of
from breakline.report.figures.style import FAINT, INK
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import stack_words
from breakline.search.rates import wilson
from breakline.store.measured import Measured
from breakline.store.store import Store

_MOST_SEARCHES, _MOST_ROWS, _MOST_METRICS = 10, 24, 2
_URGENCY = (
    Verdict.REGRESSED,
    Verdict.FIXED,
    Verdict.IMPROVED,
    Verdict.INCONCLUSIVE,
    Verdict.UNCHANGED,
    Verdict.NOT_COMPARABLE,
)
Data = list[dict[str, object]]
Sides = Mapping[str, Store]  # "before" and "after"
Estimate = tuple[float, float, float]  # with its low and high ends


def _about(results: StudyResults, verdict: RowVerdict) -> dict[str, object]:
    return {"verdict": verdict.change.verdict, "fidelity": results.matrix.settings(verdict.row).fidelity}


def _label(results: StudyResults, verdict: RowVerdict) -> str:
    key = {name: verdict.row[name] for name in results.matrix.row_naming_axes()}
    return results.describe(key, results.matrix.settings(verdict.row).fidelity or "")


def _searches(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Layout, Data]:
    axis = results.across
    drawn = [
        (verdict, side, store.evidence(verdict.row)) for verdict in verdicts for side, store in sides.items()
    ]
    x, place = searched_scale(results, [each.values[axis] for *_, trials in drawn for each in trials])
    lanes, data = list[Lane](), Data()
    for verdict, side, trials in drawn:
        store, label = sides[side], ": ".join(filter(None, (_label(results, verdict), side)))
        found = ThresholdRow(store, verdict.row).thresholds() if verdict.row in store.matrix.rows else []
        lanes.append(lane_of(results, label, trials, found, place))
        if side == "after":
            lanes[-1].note = f"{verdict.change.verdict.replace('_', ' ')}: {lanes[-1].note}"
        data += [
            {
                **verdict.row,
                axis: each.values[axis],
                "outcome": each.outcome,
                "side": side,
                **_about(results, verdict),
            }
            for each in trials
        ]
    layout = draw_lanes(results.style, lanes, x)
    layout.axes[0].hlines([row - 0.5 for row in range(2, len(lanes), 2)], x.low, x.high, FAINT, linewidth=0.4)
    return layout, data


def _estimate(evidence: Sequence[Measured], metric: str) -> Estimate | None:
    if metric == "failure_rate":
        failures = sum(each.outcome.is_failure for each in evidence)
        return (failures / len(evidence), *wilson(failures, len(evidence))) if evidence else None
    passing = (each.number(metric) for each in evidence if each.outcome is Outcome.PASS)
    values = [value for value in passing if value is not None]
    return (median(values), min(values), max(values)) if values else None


def _grid(results: StudyResults, verdicts: Sequence[RowVerdict], sides: Sides) -> tuple[Layout, Data]:
    evidence = {side: [store.evidence(verdict.row) for verdict in verdicts] for side, store in sides.items()}
    directed = [name for name, metric in results.matrix.study.metrics.items() if metric.better]
    changed = {
        name
        for each in verdicts
        if each.change.verdict is not Verdict.UNCHANGED
        for name in each.change.metrics
    }
    slow = any(each.seconds >= 1 for runs in evidence["after"] for each in runs)
    timed = ["seconds"] if "seconds" in changed or (slow and not directed) else []
    metrics = [
        "failure_rate",
        *sorted([*directed, *timed], key=lambda name: name not in changed)[:_MOST_METRICS],
    ]
    estimates = {
        metric: found
        for metric in metrics
        if (
            found := [
                (side, row, each)
                for side, rows in evidence.items()
                for row, runs in enumerate(rows)
                if (each := _estimate(runs, metric))
            ]
        )
    }
    if results.style.width == "single":
        estimates = dict(sorted(estimates.items(), key=lambda pair: pair[0] not in changed)[:1])
    panels = [
        Panel(
            rate_scale()
            if metric == "failure_rate"
            else scale_of(results, metric, [end for *_, each in found for end in each], from_zero=True)
        )
        for metric, found in estimates.items()
    ]
    y = categories("", [_label(results, verdict) for verdict in verdicts], downward=True)
    notes = [verdict.change.verdict.replace("_", " ") for verdict in verdicts]
    layout = Layout(
        results.style,
        panels,
        y,
        wide=True,
        height=4 * results.style.font_size,
        notes=notes,
        least_width=1,
    )
    data = Data()
    for axes, (metric, found) in zip(layout.axes, estimates.items(), strict=True):
        for side, row, (value, low, high) in found:
            at, colour = (row - 0.18, FAINT) if side == "before" else (row + 0.18, INK)
            axes.plot([low, high], [at, at], color=colour, linewidth=0.8)
            look = {"marker": "o", "markerfacecolor": "white"} if side == "before" else {"marker": "s"}
            layout.line(
                axes,
                [value],
                [at],
                side,
                color=colour,
                markersize=3.6,
                linestyle="none",
                clip_on=False,
                **look,
            )
            line = {**verdicts[row].row, **_about(results, verdicts[row])}
            data.append(
                {**line, "side": side, "measure": metric, "estimate": value, "low_end": low, "high_end": high}
            )
    return layout, data


def search_comparisons(results: StudyResults) -> Iterator[Chart]:
    return _comparisons(results, _searches, _MOST_SEARCHES, lanes_a_row=2, legend="")


def grid_comparisons(results: StudyResults) -> Iterator[Chart]:
    legend = "Failure rates have 95% intervals; other marks give the median and range of passing trials."
    return _comparisons(results, _grid, _MOST_ROWS, lanes_a_row=1, legend=legend)


def _comparisons(
    results: StudyResults,
    draw: Callable[[StudyResults, Sequence[RowVerdict], Sides], tuple[Layout, Data]],
    most_rows: int,
    lanes_a_row: int,
    legend: str,
) -> Iterator[Chart]:
    answer = results.answer
    if not answer.baseline or not (before := if_same_axes(answer.before, answer.store)):
        return
    ranked = sorted(
        answer.verdicts, key=lambda each: (not answer.fails_gate(each), _URGENCY.index(each.change.verdict))
    )
    sides = {"before": inquiry_of(before).as_read, "after": answer.store}
    measured = (each for each in ranked if any(store.evidence(each.row) for store in sides.values()))
    if not (verdicts := list(islice(measured, most_rows))):
        return
    labels = [f"{_label(results, verdict)}: before" for verdict in verdicts]
    lanes = [verdict for verdict in verdicts for _ in range(lanes_a_row)]
    verdicts = verdicts[: len(pages(results.style, lanes, labels)[0]) * len(verdicts) // len(lanes)]
    layout, data = draw(results, verdicts, sides)
    words = caption(
        results,
        f"Each row before (campaign {answer.baseline.campaign}) and after, with its verdict.",
        legend,
        shown_of(len(verdicts), len(ranked), "rows, the changed ones first,", "verdicts.tsv"),
        f"Stack before: {stack_words(stack_of(before.used_fingerprints()))}.",
    )
    yield Chart("before_after", layout.finish(common_fidelity(results)), words, data)
