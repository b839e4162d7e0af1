"""Suspects: which of them each set held, and how its runs ended."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

from breakline.kinds.suspects.inquiry import SuspectsRow
from breakline.model.outcomes import Outcome, commonest_failure, failures_in
from breakline.report.figures.chart import Chart, caption, common_fidelity, page_name, shown_of, trial_data
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.scales import Scale
from breakline.report.figures.style import LIMIT, MARKS, tone
from breakline.report.study_results import StudyResults
from breakline.search.cases import Case
from breakline.text import clipped
from breakline.units import plural

_MOST_ROWS, _MOST_SETS = 6, 32
_LONGEST_NAME = 28


def _outcome(counts: Counter[Outcome]) -> Outcome:
    return commonest_failure(counts) or (Outcome.PASS if counts[Outcome.PASS] else Outcome.SKIPPED)


def _note(counts: Counter[Outcome]) -> str:
    failures, runs = failures_in(counts), failures_in(counts) + counts[Outcome.PASS]
    if not runs:
        return "skipped"
    return f"{_outcome(counts)} {failures or runs}/{runs}"


def _stretches(case: Case) -> Iterator[tuple[float, float]]:
    """The start and the width of each run of neighbours."""
    for _, stretch in groupby(enumerate(case), lambda each: each[1] - each[0]):
        items = [item for _, item in stretch]
        yield items[0] - 0.5, len(items)


def _chart(results: StudyResults, row: SuspectsRow, name: str, unit: str) -> Chart:
    trials, sets = row.trials_as_read(), dict[Case, Counter[Outcome]]()
    for trial in trials:
        sets.setdefault(row.case_run_by(trial), Counter())[trial.outcome] += 1
    culprits = row.evidence().culprits
    decisive = {case for each in culprits for case in (each.witness, *each.contrasts.values())}
    kept = set(
        sorted(sets, key=lambda case: (case not in decisive, not failures_in(sets[case])))[:_MOST_SETS]
    )
    shown = [(number, case) for number, case in enumerate(sets, start=1) if case in kept]
    names = [
        clipped(each, _LONGEST_NAME) for items in results.matrix.suspects.values() for each in items.names
    ]
    x = Scale(unit[0].upper() + unit[1:], -0.5, len(names) - 0.5, names=names)
    y = Scale("Set", len(shown) - 0.5, -0.5, names=[str(number) for number, _ in shown], may_thin=False)
    notes = [_note(sets[case]) for _, case in shown]
    layout = Layout(results.style, [Panel(x)], y, wide=len(names) > 8, notes=notes)
    (axes,) = layout.axes
    for line, (_, case) in enumerate(shown):
        mark = MARKS[_outcome(sets[case])]
        look: dict[str, Any] = {
            "facecolor": tone(mark.fill, results.style),
            "edgecolor": tone(mark.colour, results.style),
        }
        axes.broken_barh(list(_stretches(case)), (line - 0.35, 0.7), linewidth=0.5, zorder=3, **look)
        layout.area_key(mark.words, linewidth=0.5, **look)
    for group in culprits:
        words = f"culprit: {clipped(' with '.join(row.names(group.items)), 2 * _LONGEST_NAME)}"
        for item in group.items:
            layout.line(axes, [item, item], [y.low, y.high], words, **LIMIT)
    words = caption(
        results,
        f"{results.answer.prefix(row.row)}The {plural(len(sets), 'set')} tried, in order; a bar covers the "
        f"{unit}s that a set held. Beside it stand its outcome, and in how many of its runs.",
        shown_of(len(shown), len(sets), "sets", "trials.tsv"),
    )
    data = [{**trial_data(each), "trial_id": each.id} for each in trials]
    return Chart(name, layout.finish(common_fidelity(results)), words, data)


def sets_plots(results: StudyResults, rows: Sequence[SuspectsRow], unit: str) -> Iterator[Chart]:
    with_trials = [row for row in rows if row.trials_with_evidence()]
    for index, row in enumerate(with_trials[:_MOST_ROWS]):
        yield _chart(results, row, page_name("sets", index), unit)
