"""All rows collapsed onto the quantity that decides, with the known limit marked."""

from collections.abc import Iterator, Sequence
from typing import Any

from breakline.kinds.quantities import evaluate
from breakline.model.laws import Law
from breakline.report.figures import quantities
from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, shown_of, trial_data
from breakline.report.figures.lanes import Lane, draw_lanes
from breakline.report.figures.scales import scale_of
from breakline.report.figures.style import LIMIT
from breakline.report.study_results import StudyResults, failing_first
from breakline.report.words.laws import law_note
from breakline.store.measured import Measured

_MOST_LANES = 16
_MOST_LAWS = 4
_BRACKET: dict[str, Any] = {"facecolor": "#777777", "alpha": 0.3, "linewidth": 0}


def collapsed(results: StudyResults, law: Law, trials: Sequence[Measured]) -> list[tuple[float, Measured]]:
    """The trials that the law speaks of, each with its value of the quantity."""
    covered = (trial for trial in trials if trial.outcome.is_evidence and law.covers(trial.values))
    placed = ((evaluate(results.matrix, law.quantities[0], each.values), each) for each in covered)
    return [(value, trial) for value, trial in placed if value is not None]


def _chart(results: StudyResults, law: Law, name: str) -> Chart | None:
    quantity, hypothesis = law.quantities[0], law.hypothesis
    every = [
        group
        for group in results.groups(results.across)
        if any(each.outcome.is_evidence and law.covers(each.values) for each in group.trials)
    ]
    if not every or (quantity == results.across and not hypothesis):
        return None  # the outcome map shows as much
    groups = failing_first(every, _MOST_LANES)
    placed = [collapsed(results, law, group.trials) for group in groups]
    lanes = [
        Lane(
            results.label(group),
            "",
            [(at, trial.outcome) for at, trial in pairs],
        )
        for group, pairs in zip(groups, placed, strict=True)
    ]
    if len({at for pairs in placed for at, _ in pairs}) < 3:
        return None
    if len(every) > len(groups):
        placed = [collapsed(results, law, results.trials)]
        points = sorted({(at, trial.outcome) for at, trial in placed[0]})
        lanes.append(Lane(f"all {len(every):,} rows", "", points))
    # A limit in bytes is drawn at the same number of items.
    in_items = hypothesis and hypothesis.quantity != quantity
    limit = hypothesis.limit if hypothesis else 0
    if in_items:
        values = placed[0][0][1].values
        limit /= evaluate(results.matrix, "itemsize", values) or float("nan")
    limit = limit if limit > 0 else 0
    x = scale_of(
        results, quantity, [*(at for lane in lanes for at, _ in lane.points), *filter(None, [limit])]
    )
    x.anchor = limit or 1
    layout = draw_lanes(results.style, lanes, x)
    axes, (low, high) = layout.axes[0], law.bracket
    ends = [-0.5, len(lanes) - 0.5]
    if (x.share(high) - x.share(low)) * layout.width >= 2:
        axes.axvspan(low, high, **_BRACKET)
        layout.area_key(quantities.law_key(results, law), **_BRACKET)
    else:
        layout.line(axes, [high, high], ends, quantities.law_key(results, law), color="#999999", linewidth=2)
    if hypothesis and limit:
        words = f"known limit: {hypothesis.name}{' bytes' if in_items else ''}"
        layout.line(axes, [limit, limit], ends, words, zorder=4, **LIMIT | {"linewidth": 1.2})
    words = caption(
        results,
        f"The trials against {quantities.spelt(results, quantity)}.",
        law_note(results.answer.inquiry.law_result),
        shown_of(len(groups), len(every), "rows", "the last lane"),
    )
    data = [trial_data(trial) | {quantity: str(at)} for pairs in placed for at, trial in pairs]
    return Chart(name, layout.finish(common_fidelity(results)), words, data)


def law_plots(results: StudyResults) -> Iterator[Chart]:
    for index, law in enumerate(results.laws[:_MOST_LAWS]):
        if chart := _chart(results, law, page_name("law", index)):
            yield chart
