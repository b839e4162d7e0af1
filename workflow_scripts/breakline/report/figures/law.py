"""All rows collapsed onto the quantity that decides, with the known limit marked."""

from collections.abc import Iterator, Sequence

from breakline.kinds.quantities import evaluate
from breakline.model.laws import Law
from breakline.report.drawing.lanes import Lane, in_lanes
from breakline.report.drawing.layers import Boxes, Layer, Rule
from breakline.report.drawing.style import FAINT, LIMIT
from breakline.report.figures.chart import (
    Chart,
    chart,
    law_key,
    page_name,
    scale_of,
    shown_of,
    spelt,
    trial_data,
)
from breakline.report.study_results import StudyResults, failing_first
from breakline.report.words.laws import law_note
from breakline.store.measured import Measured

_MOST_LANES = 16
_MOST_LAWS = 4
_BRACKET = {"facecolor": "#d4d4d4", "edgecolor": FAINT, "linewidth": 0.8, "zorder": 0}


def collapsed(results: StudyResults, law: Law, trials: Sequence[Measured]) -> list[tuple[float, Measured]]:
    """Return the trials that the law speaks of, each with its value of the quantity."""
    covered = (trial for trial in trials if trial.outcome.is_evidence and law.covers(trial.values))
    placed = ((evaluate(results.matrix, law.quantities[0], each.values), each) for each in covered)
    return [(value, trial) for value, trial in placed if value is not None]


def charts(results: StudyResults) -> Iterator[Chart]:
    for index, law in enumerate(results.laws[:_MOST_LAWS]):
        quantity, known = law.quantities[0], law.hypothesis
        placed = collapsed(results, law, results.trials)
        if (quantity == results.across and not known) or len({at for at, _ in placed}) < 3:
            continue  # The outcome map shows as much.
        every = [group for group in results.groups(results.across) if collapsed(results, law, group.trials)]
        groups = failing_first(every, _MOST_LANES)
        rows = [(results.label(group), collapsed(results, law, group.trials)) for group in groups]
        if len(every) > len(groups):
            rows.append((f"all {len(every):,} rows", placed))
        lanes = [Lane(label, points=[(at, trial.outcome) for at, trial in own]) for label, own in rows]
        layers: list[Layer] = [Boxes([(*law.bracket, -1, len(lanes))], law_key(results, law), _BRACKET)]
        x = scale_of(results, quantity, (at for at, _ in placed))
        if known:
            # A limit in bytes is drawn at the same number of items.
            in_bytes = known.quantity != quantity
            itemsize = evaluate(results.matrix, "itemsize", placed[0][1].values) if in_bytes else 1
            if itemsize and known.limit > 0:
                x = scale_of(results, quantity, [known.limit / itemsize, *(at for at, _ in placed)])
                x.anchor = known.limit / itemsize
                words = f"known limit: {known.name}{' bytes' if in_bytes else ''}"
                layers.append(Rule(words, LIMIT | {"linewidth": 1.2, "zorder": 4}, x=x.anchor))
        sentences = [
            f"The trials against {spelt(results, quantity)}.",
            law_note(results.answer.inquiry.law_result),
            shown_of(len(groups), len(every), "rows", "the last lane"),
        ]
        data = [trial_data(trial) | {quantity: str(at)} for at, trial in placed]
        yield chart(
            results, page_name("law", index), in_lanes(results.style, lanes, x, layers), sentences, data
        )
