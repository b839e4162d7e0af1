"""All rows collapsed onto the quantity that decides, with the known limit marked."""

from collections.abc import Iterator, Sequence

from breakline.kinds.quantities import evaluate
from breakline.model.laws import Law
from breakline.report.drawing.chart import Chart
from breakline.report.drawing.scales import names
from breakline.report.drawing.style import FAINT, LIMIT
from breakline.report.figures.lanes import Lane, draw_lanes
from breakline.report.figures.studies import StudyChart, scale_of, shown_of, spelt, trial_data
from breakline.report.study_results import StudyResults, failing_first
from breakline.report.words.laws import law_note
from breakline.report.words.wording import shown
from breakline.store.measured import Measured

_MOST_LANES, _MOST_LAWS = 16, 4


def collapsed(results: StudyResults, law: Law, trials: Sequence[Measured]) -> list[tuple[float, Measured]]:
    """Return the trials that the law speaks of, each with its value of the quantity."""
    covered = (trial for trial in trials if trial.outcome.is_evidence and law.covers(trial.values))
    placed = ((evaluate(results.matrix, law.quantities[0], each.values), each) for each in covered)
    return [(value, trial) for value, trial in placed if value is not None]


def charts(results: StudyResults) -> Iterator[Chart]:
    for page, law in enumerate(results.laws[:_MOST_LAWS]):
        quantity, known, limit = law.quantities[0], law.hypothesis, 0.0
        placed = collapsed(results, law, results.trials)
        if (quantity == results.across and not known) or len({at for at, _ in placed}) < 3:
            continue  # The outcome map shows as much.
        if known:  # A limit in bytes is drawn at the same number of items.
            in_bytes = known.quantity != quantity
            itemsize = evaluate(results.matrix, "itemsize", placed[0][1].values) if in_bytes else 1
            limit = max(known.limit / itemsize, 0) if itemsize else 0
        every = [group for group in results.groups(results.across) if collapsed(results, law, group.trials)]
        groups = failing_first(every, _MOST_LANES)
        labels, rows = results.labels(groups), [collapsed(results, law, group.trials) for group in groups]
        if len(every) > len(groups):
            labels, rows = [*labels, f"all {len(every):,} rows"], [*rows, placed]
        x = scale_of(results, quantity, [*(at for at, _ in placed), limit or placed[0][0]], anchor=limit)
        y, is_wide = names("", labels, downward=True), max(map(len, labels)) > 12
        chart = StudyChart(results, "law", x, y, page=page, is_wide=is_wide, height=5)
        panel = chart.panels[0]
        draw_lanes(chart, panel, x, [Lane([(at, trial.outcome) for at, trial in own]) for own in rows])
        words = f"law: {spelt(results, quantity)} between {' and '.join(map(shown, law.bracket))}"
        panel.axvspan(*law.bracket, label=words, facecolor="#d4d4d4", edgecolor=FAINT, zorder=0)
        if known and limit:
            panel.axvline(limit, label=f"known limit: {known.name}{' bytes' if in_bytes else ''}", **LIMIT)
        sentences = [
            f"The trials against {spelt(results, quantity)}.",
            law_note(results.answer.inquiry.law_result),
            shown_of(groups, every, "rows", "the last lane"),
        ]
        yield chart.finish(sentences, [trial_data(trial) | {quantity: str(at)} for at, trial in placed])
