"""All rows collapsed onto the quantity that decides, with the known limit marked."""

from collections.abc import Iterator, Sequence
from typing import Any

from breakline.report import quantities
from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, shown_of
from breakline.report.figures.lanes import Lane, draw_lanes
from breakline.report.figures.scales import scale_of
from breakline.report.figures.style import LIMIT
from breakline.report.quantities import Law
from breakline.report.study_results import Line, StudyResults, covers, is_evidence, most_telling

_MOST_LANES = 16
_MOST_LAWS = 4
_BRACKET: dict[str, Any] = {"facecolor": "#777777", "alpha": 0.3, "linewidth": 0}


def collapsed(results: StudyResults, law: Law, trials: Sequence[Line]) -> list[tuple[float, Line]]:
    """The trials that the law speaks of, each with its value of the quantity."""
    covered = (trial for trial in trials if is_evidence(trial) and covers(law, trial))
    placed = (
        (quantities.evaluate(results.matrix, law["quantities"][0], results.values(each)), each)
        for each in covered
    )
    return [(value, trial) for value, trial in placed if value is not None]


def _chart(results: StudyResults, law: Law, name: str) -> Chart | None:
    quantity, hypothesis = law["quantities"][0], law["hypothesis"]
    every = [
        group
        for group in results.groups(results.across)
        if any(is_evidence(each) and covers(law, each) for each in group.trials)
    ]
    if not every or (quantity == results.across and not hypothesis):
        return None  # the outcome map shows as much
    groups = most_telling(every, _MOST_LANES)
    placed = [collapsed(results, law, group.trials) for group in groups]
    lanes = [
        Lane(
            results.label(group),
            "",
            [(at, trial["outcome"]) for at, trial in pairs],
        )
        for group, pairs in zip(groups, placed, strict=True)
    ]
    if len({at for pairs in placed for at, _ in pairs}) < 3:
        return None
    if len(every) > len(groups):
        placed = [collapsed(results, law, results.trials)]
        points = sorted({(at, trial["outcome"]) for at, trial in placed[0]})
        lanes.append(Lane(f"all {len(every):,} rows", "", points))
    # A limit in bytes is drawn at the same number of items.
    in_items = hypothesis and hypothesis["quantity"] != quantity
    limit = hypothesis and hypothesis["limit"]
    if in_items:
        values = results.values(placed[0][0][1])
        limit /= quantities.evaluate(results.matrix, "itemsize", values) or float("nan")
    limit = limit if limit and limit > 0 else None
    x = scale_of(
        results, quantity, [*(at for lane in lanes for at, _ in lane.points), *filter(None, [limit])]
    )
    x.anchor = limit or 1
    sheet = draw_lanes(results.style, lanes, x)
    axes, (low, high) = sheet.axes[0], quantities.bracket(law)
    ends = [-0.5, len(lanes) - 0.5]
    if (x.share(high) - x.share(low)) * sheet.width >= 2:
        axes.axvspan(low, high, **_BRACKET)
        sheet.area_key(quantities.law_key(results, law), **_BRACKET)
    else:
        sheet.line(axes, [high, high], ends, quantities.law_key(results, law), color="#999999", linewidth=2)
    if limit:
        words = f"known limit: {hypothesis['name']}{' bytes' if in_items else ''}"
        sheet.line(axes, [limit, limit], ends, words, zorder=4, **LIMIT | {"linewidth": 1.2})
    rivals = ", ".join(law["quantities"][1:])
    words = caption(
        results,
        f"The trials against {quantities.spelt(results, quantity)}.",
        results.findings["law_note"],
        f"These explain the data equally well: {rivals}."
        if rivals and rivals not in results.findings["law_note"]
        else "",
        shown_of(len(groups), len(every), "rows", "the last lane"),
    )
    columns = (*results.matrix.axes, "outcome", "fidelity")
    data = [
        {each: trial[each] for each in columns} | {quantity: str(at)}
        for pairs in placed
        for at, trial in pairs
    ]
    return Chart(name, sheet.finish(common_fidelity(results)), words, data)


def law_plots(results: StudyResults) -> Iterator[Chart]:
    for index, law in enumerate(results.laws[:_MOST_LAWS]):
        if chart := _chart(results, law, page_name("law", index)):
            yield chart
