"""How often a trial fails along an axis, with intervals."""

from collections.abc import Iterator

from breakline.model.boundaries import Rate
from breakline.report.drawing.chart import Chart, most_panels
from breakline.report.drawing.scales import failure_rates
from breakline.report.drawing.style import DOT, FITTED, INK, INTERVAL
from breakline.report.figures.studies import StudyChart, axis_scale, shown_of
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.search.rates import wilson

_CONVINCING_REPEATS = 5  # Fewer that all agree add nothing to the outcome map.


def _rates(results: StudyResults, group: Group) -> list[Rate]:
    if results.matrix.free_axes:
        return [each for threshold in group.thresholds for each in threshold.rates]
    measured = ((row.values.get(results.across, ""), row) for row in group.rows if row.trials)
    return [Rate(at, at, row.failures, row.trials, wilson(row.failures, row.trials)) for at, row in measured]


def charts(results: StudyResults) -> Iterator[Chart]:
    failing = (row for row in results.rows if row.failures)
    if not any(row.failures < row.trials or row.trials >= _CONVINCING_REPEATS for row in failing):
        return
    if not (every := [group for group in results.groups(results.across) if _rates(results, group)]):
        return
    groups, data = failing_first(every, most_panels(results.style)), []
    rates = [rate for group in groups for rate in _rates(results, group)]
    x = axis_scale(results, results.across, [end for rate in rates for end in (rate.low, rate.high)])
    chart = StudyChart(results, "failure_rate", x, failure_rates(), results.labels(groups))
    for panel, group in zip(chart.panels, groups, strict=True):
        for rate in _rates(results, group):
            span, share = [x.place(rate.low), x.place(rate.high)], rate.failures / rate.runs
            low, high = rate.interval
            if rate.low == rate.high:
                panel.plot(span[0], share, label="measured", **DOT)
                panel.plot(span, [low, high], label="95% interval", **FITTED)
            else:
                panel.plot(span, [share, share], label="pooled over a range", color=INK, linewidth=1.4)
                panel.fill_between(span, low, high, label="95% interval of a pool", **INTERVAL)
            data.append(
                {**group.key, "axis": results.across, "from_value": rate.low, "to_value": rate.high}
                | {"failed_trials": rate.failures, "trials": rate.runs}
                | {"failure_rate_low": low, "failure_rate_high": high, "fidelity": fidelity_of(group.rows)}
            )
    counts = sorted({rate.runs for rate in rates})
    sentences = [
        "Share of trials that fail, with Wilson's 95% intervals.",
        f"Each rate rests on {counts[0]}{f' to {counts[-1]}' if len(counts) > 1 else ''} trials.",
        shown_of(groups, every, "rows", "findings.json" if results.matrix.free_axes else "rows.tsv"),
    ]
    yield chart.finish(sentences, data)
