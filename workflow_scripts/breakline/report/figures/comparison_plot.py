"""Before and after: each row in the baseline and in this campaign, with its verdict."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from statistics import median

from breakline.analysis.stack_changes import stack_of
from breakline.report.figures.chart import Chart, caption, common_fidelity, shown_of
from breakline.report.figures.lanes import Lane, draw_lanes, lane_of, pages, searched_scale
from breakline.report.figures.rate_plot import rate_scale
from breakline.report.figures.scales import categories, scale_of
from breakline.report.figures.sheet import Panel, Sheet
from breakline.report.figures.style import FAINT, INK
from breakline.report.study_results import Line, StudyResults, as_cell
from breakline.results.baseline import baseline_store
from breakline.results.findings import measurement, used_fingerprints
from breakline.results.store import Measured, Store
from breakline.results.thresholds import thresholds
from breakline.results.wording import stack_words
from breakline.search.rates import rate

_MOST_SEARCHES, _MOST_ROWS, _MOST_METRICS = 10, 24, 2
_URGENCY = ("regressed", "fixed", "improved", "inconclusive", "unchanged", "not_comparable")
Data = list[dict[str, object]]
Sides = Mapping[str, Mapping[tuple[str, ...], list[Measured]]]  # evidence by side and row
Estimate = tuple[float, float, float]  # with its low and high ends


def _label(results: StudyResults, verdict: Line) -> str:
    return results.describe({name: verdict[name] for name in results.matrix.telling()}, verdict["fidelity"])


def _key(results: StudyResults, row: Mapping[str, object]) -> tuple[str, ...]:
    return tuple(as_cell(row[axis]) for axis in results.matrix.row_axes)


def _by_row(results: StudyResults, store: Store) -> dict[tuple[str, ...], list[Measured]]:
    return {_key(results, row): found for row in store.matrix.rows if (found := store.evidence(row))}


def _searches(
    results: StudyResults, verdicts: Sequence[Line], sides: Sides, stores: dict[str, Store]
) -> tuple[Sheet, Data]:
    axis, data = results.across, Data()
    found = {name: thresholds(store) for name, store in stores.items()}
    drawn = []
    for verdict in verdicts:
        row = {name: verdict[name] for name in results.matrix.row_axes}
        for side, rows in sides.items():
            trials = [
                {axis: as_cell(each.trial.values[axis]), "outcome": each.outcome.name}
                for each in rows.get(_key(results, verdict), [])
            ]
            own = (
                each
                for each in found[side]
                if {name: as_cell(value) for name, value in each.row.items()} == row
            )
            drawn.append(
                (
                    verdict,
                    side,
                    trials,
                    [{name: as_cell(value) for name, value in vars(each).items()} for each in own],
                )
            )
            data += [
                {**row, **trial, "side": side, "verdict": verdict["verdict"], "fidelity": verdict["fidelity"]}
                for trial in trials
            ]
    x, place = searched_scale(results, [str(line[axis]) for line in data])
    lanes: list[Lane] = []
    for verdict, side, trials, lines in drawn:
        lanes.append(
            lane_of(results, ": ".join(filter(None, (_label(results, verdict), side))), trials, lines, place)
        )
        if side == "after":
            lanes[-1].note = f"{verdict['verdict'].replace('_', ' ')}: {lanes[-1].note}"
    sheet = draw_lanes(results.style, lanes, x)
    sheet.axes[0].hlines([row - 0.5 for row in range(2, len(lanes), 2)], x.low, x.high, FAINT, linewidth=0.4)
    return sheet, data


def _estimate(evidence: Sequence[Measured], metric: str) -> Estimate | None:
    if metric == "failure_rate":
        failures = sum(each.outcome.name != "pass" for each in evidence)
        return (failures / len(evidence), *rate(0, 0, failures, len(evidence)).interval) if evidence else None
    passing = (measurement(each, metric) for each in evidence if each.outcome.name == "pass")
    values = [value for value in passing if value is not None]
    return (median(values), min(values), max(values)) if values else None


def _grid(results: StudyResults, verdicts: Sequence[Line], sides: Sides) -> tuple[Sheet, Data]:
    evidence = {
        side: [rows.get(_key(results, verdict), []) for verdict in verdicts] for side, rows in sides.items()
    }
    directed = [name for name, metric in results.matrix.study.metrics.items() if metric.better]
    reasons = " ".join(verdict["reason"] for verdict in verdicts if verdict["verdict"] != "unchanged")
    slow = any(each.record["seconds"] >= 1 for runs in evidence["after"] for each in runs)
    timed = ["seconds"] if "seconds" in reasons or (slow and not directed) else []
    metrics = [
        "failure_rate",
        *sorted([*directed, *timed], key=lambda name: name not in reasons)[:_MOST_METRICS],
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
        estimates = dict(sorted(estimates.items(), key=lambda pair: pair[0] not in reasons)[:1])
    panels = [
        Panel(
            rate_scale()
            if metric == "failure_rate"
            else scale_of(results, metric, [end for *_, each in found for end in each], from_zero=True)
        )
        for metric, found in estimates.items()
    ]
    y = categories("", [_label(results, verdict) for verdict in verdicts], downward=True)
    notes = [verdict["verdict"].replace("_", " ") for verdict in verdicts]
    sheet, data = (
        Sheet(
            results.style,
            panels,
            y,
            wide=True,
            height=4 * results.style.font_size,
            notes=notes,
            least_width=1,
        ),
        Data(),
    )
    for axes, (metric, found) in zip(sheet.axes, estimates.items(), strict=True):
        for side, row, (value, low, high) in found:
            at, colour = (row - 0.18, FAINT) if side == "before" else (row + 0.18, INK)
            axes.plot([low, high], [at, at], color=colour, linewidth=0.8)
            look = {"marker": "o", "markerfacecolor": "white"} if side == "before" else {"marker": "s"}
            sheet.line(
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
            line = {name: verdicts[row][name] for name in (*results.matrix.row_axes, "verdict", "fidelity")}
            data.append(
                {**line, "side": side, "measure": metric, "estimate": value, "low_end": low, "high_end": high}
            )
    return sheet, data


def comparison_plots(results: StudyResults) -> Iterator[Chart]:
    """Reads the journals, as the verdicts did: an imported baseline need not have tables."""
    comparison, matrix = results.findings.get("comparison"), results.matrix
    if not comparison or not (before := baseline_store(results.folder, comparison["baseline"])):
        return
    if (set(before.matrix.row_axes), before.matrix.searched) != (set(matrix.row_axes), matrix.searched):
        return
    ranked = sorted(
        results.verdicts, key=lambda line: (line["fails_gate"] != "yes", _URGENCY.index(line["verdict"]))
    )
    stores = {"before": before, "after": Store(results.folder)}
    sides = {side: _by_row(results, store) for side, store in stores.items()}
    measured = (line for line in ranked if any(_key(results, line) in rows for rows in sides.values()))
    if not (verdicts := list(islice(measured, _MOST_SEARCHES if matrix.searched else _MOST_ROWS))):
        return
    labels = [f"{_label(results, verdict)}: before" for verdict in verdicts]
    lanes = [verdict for verdict in verdicts for _ in range(2 if matrix.searched else 1)]
    verdicts = verdicts[: len(pages(results.style, lanes, labels)[0]) * len(verdicts) // len(lanes)]
    sheet, data = (
        _searches(results, verdicts, sides, stores) if matrix.searched else _grid(results, verdicts, sides)
    )
    words = caption(
        results,
        f"Each row before (campaign {comparison['baseline']}) and after, with its verdict.",
        ""
        if matrix.searched
        else "Failure rates have 95% intervals; other marks give the median and range of passing trials.",
        shown_of(len(verdicts), len(ranked), "rows, the changed ones first,", "verdicts.tsv"),
        f"Stack before: {stack_words(stack_of(used_fingerprints(before)))}.",
    )
    yield Chart("before_after", sheet.finish(common_fidelity(results)), words, data)
