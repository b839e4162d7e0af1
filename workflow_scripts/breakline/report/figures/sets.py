"""Suspects: which of them each set held, and how its runs ended."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from breakline.kinds.suspects.inquiry import SuspectsRow
from breakline.model.outcomes import Outcome, commonest_failure, failures_in
from breakline.report.drawing.chart import Chart
from breakline.report.drawing.scales import names
from breakline.report.drawing.style import LIMIT, MARKS, tone
from breakline.report.figures.studies import MOST_CHARTS, StudyChart, shown_of, trial_data
from breakline.report.presenters.suspects import unit_of
from breakline.report.study_results import StudyResults
from breakline.search.cases import Case
from breakline.units import plural

_MOST_SETS = 32


def _outcome(counts: Counter[Outcome]) -> tuple[Outcome, str]:
    """Return how a set's runs ended, and a note that counts them."""
    failures, passes = failures_in(counts), counts[Outcome.PASS]
    outcome = commonest_failure(counts) or (Outcome.PASS if passes else Outcome.SKIPPED)
    return outcome, f"{outcome} {failures or passes}/{failures + passes}" if failures or passes else outcome


def _chart(results: StudyResults, row: SuspectsRow, page: int) -> Chart:
    trials, sets, unit = row.observed(), dict[Case, Counter[Outcome]](), unit_of(results.matrix)
    for trial in trials:
        sets.setdefault(row.case_run_by(trial), Counter())[trial.outcome] += 1
    culprits = row.evidence().culprits
    decisive = {case for each in culprits for case in (each.witness, *each.contrasts.values())}
    kept = sorted(sets, key=lambda case: (case not in decisive, not failures_in(sets[case])))[:_MOST_SETS]
    shown = {str(number): case for number, case in enumerate(sets, start=1) if case in kept}
    items = [name for each in results.matrix.suspects.values() for name in each.names]
    x, y = names(unit[0].upper() + unit[1:], items), names("Set", list(shown), downward=True)
    notes = [_outcome(sets[case])[1] for case in shown.values()]
    chart = StudyChart(results, "sets", x, y, page=page, notes=notes, is_wide=len(items) > 8, height=5)
    for line, case in enumerate(shown.values()):
        runs = (list(run) for _, run in groupby(enumerate(case), lambda each: each[1] - each[0]))
        bars, mark = [(run[0][1] - 0.5, len(run)) for run in runs], MARKS[_outcome(sets[case])[0]]
        fill, rim = tone(mark.fill, results.style), tone(mark.colour, results.style)
        chart.panels[0].broken_barh(bars, (line - 0.35, 0.7), fc=fill, ec=rim, lw=0.5, label=mark.words)
    for group in culprits:
        for item in group.items:
            chart.panels[0].axvline(item, label=f"culprit: {' with '.join(row.names(group.items))}", **LIMIT)
    sentences = [
        f"{results.answer.prefix(row.row)}The {plural(len(sets), 'set')} tried, in order; a bar covers the "
        f"{unit}s that a set held. Beside it stand its outcome, and in how many of its runs.",
        shown_of(kept, list(sets), "sets", "trials.tsv"),
    ]
    return chart.finish(sentences, list(map(trial_data, trials)))


def charts(results: StudyResults) -> Iterator[Chart]:
    rows = [row for row in results.presenter.inquiry.rows if row.trials_with_evidence()]
    return (_chart(results, row, page) for page, row in enumerate(rows[:MOST_CHARTS]))
