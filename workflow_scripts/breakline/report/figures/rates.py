"""How often a trial fails along an axis, with intervals."""

from collections.abc import Iterator

from breakline.model.boundaries import Rate
from breakline.report.drawing.layers import Boxes, Layer, Lines
from breakline.report.drawing.scales import failure_rates
from breakline.report.drawing.style import DOT, FITTED, INTERVAL
from breakline.report.drawing.xy import Drawing, Panel, most_panels
from breakline.report.figures.chart import Chart, Place, axis_scale, chart, shown_of
from breakline.report.study_results import Group, StudyResults, failing_first, fidelity_of
from breakline.search.rates import wilson

_CONVINCING_REPEATS = 5  # Fewer that all agree add nothing to the outcome map.


def _rates(results: StudyResults, group: Group) -> list[Rate]:
    if results.matrix.free_axes:
        return [each for threshold in group.thresholds for each in threshold.rates]
    measured = ((row.values.get(results.across, ""), row) for row in group.rows if row.trials)
    return [Rate(at, at, row.failures, row.trials, wilson(row.failures, row.trials)) for at, row in measured]


def _layers(rates: list[Rate], place: Place) -> list[Layer]:
    placed = [(place(each.low), place(each.high), each.failures / each.runs, each.interval) for each in rates]
    single, pooled = (
        [each for each in placed if each[0] == each[1]],
        [each for each in placed if each[0] != each[1]],
    )
    return [
        Lines([[(x, rate)] for x, _, rate, _ in single], "measured", DOT),
        Lines([[(x, end) for end in ends] for x, _, _, ends in single], "95% interval", FITTED),
        Lines(
            [[(low, rate), (high, rate)] for low, high, rate, _ in pooled],
            "pooled over a range",
            FITTED | {"linewidth": 1.4},
        ),
        Boxes([(low, high, *ends) for low, high, _, ends in pooled], "95% interval of a pool", INTERVAL),
    ]


def charts(results: StudyResults) -> Iterator[Chart]:
    failing = (row for row in results.rows if row.failures)
    if not any(row.failures < row.trials or row.trials >= _CONVINCING_REPEATS for row in failing):
        return
    if not (every := [group for group in results.groups(results.across) if _rates(results, group)]):
        return
    shown = [(group, _rates(results, group)) for group in failing_first(every, most_panels(results.style))]
    ends = [end for _, rates in shown for rate in rates for end in (rate.low, rate.high)]
    x, place = axis_scale(results, results.across, ends)
    panels = [Panel(x, _layers(rates, place), results.label(group)) for group, rates in shown]
    counts = sorted({rate.runs for _, rates in shown for rate in rates})
    sentences = [
        "Share of trials that fail, with Wilson's 95% intervals.",
        f"Each rate rests on {counts[0]}{f' to {counts[-1]}' if len(counts) > 1 else ''} trials.",
        shown_of(len(shown), len(every), "rows", "findings.json" if results.matrix.free_axes else "rows.tsv"),
    ]
    names = (
        "axis",
        "from_value",
        "to_value",
        "failed_trials",
        "trials",
        "failure_rate_low",
        "failure_rate_high",
    )
    data = [
        group.key
        | dict(
            zip(
                names,
                (results.across, each.low, each.high, each.failures, each.runs, *each.interval),
                strict=True,
            )
        )
        | {"fidelity": fidelity_of(group.rows)}
        for group, rates in shown
        for each in rates
    ]
    yield chart(results, "failure_rate", Drawing(panels, failure_rates()), sentences, data)
