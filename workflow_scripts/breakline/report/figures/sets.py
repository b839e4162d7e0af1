"""Suspects: which of them each set held, and how its runs ended."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from breakline.kinds.suspects.inquiry import SuspectsRow
from breakline.model.outcomes import Outcome, commonest_failure, failures_in
from breakline.report.drawing.layers import Box, Boxes, Layer, Rule
from breakline.report.drawing.scales import categories
from breakline.report.drawing.style import LIMIT, MARKS, tone
from breakline.report.drawing.xy import Drawing, Panel
from breakline.report.figures.chart import MOST_CHARTS, Chart, chart, page_name, shown_of, trial_data
from breakline.report.presenters.suspects import unit_of
from breakline.report.study_results import StudyResults
from breakline.search.cases import Case
from breakline.text import clipped
from breakline.units import plural

_MOST_SETS = 32
_LONGEST_NAME = 28


def _bars(case: Case, line: int) -> Iterator[Box]:
    """Yield one for each run of neighbours."""
    for _, stretch in groupby(enumerate(case), lambda each: each[1] - each[0]):
        items = [item for _, item in stretch]
        yield items[0] - 0.5, items[-1] + 0.5, line - 0.35, line + 0.35


def _chart(results: StudyResults, row: SuspectsRow, name: str) -> Chart:
    trials, sets, unit = row.observed(), dict[Case, Counter[Outcome]](), unit_of(results.matrix)
    for trial in trials:
        sets.setdefault(row.case_run_by(trial), Counter())[trial.outcome] += 1
    culprits = row.evidence().culprits
    decisive = {case for each in culprits for case in (each.witness, *each.contrasts.values())}
    kept = sorted(sets, key=lambda case: (case not in decisive, not failures_in(sets[case])))[:_MOST_SETS]
    shown = {str(number): case for number, case in enumerate(sets, start=1) if case in kept}
    layers, notes = list[Layer](), []
    for line, case in enumerate(shown.values()):
        failures, passes = failures_in(sets[case]), sets[case][Outcome.PASS]
        outcome = commonest_failure(sets[case]) or (Outcome.PASS if passes else Outcome.SKIPPED)
        notes.append(f"{outcome} {failures or passes}/{failures + passes}" if failures or passes else outcome)
        mark = MARKS[outcome]
        look = {"facecolor": tone(mark.fill, results.style), "edgecolor": tone(mark.colour, results.style)}
        layers.append(Boxes(list(_bars(case, line)), mark.words, look | {"linewidth": 0.5, "zorder": 3}))
    for group in culprits:
        words = f"culprit: {clipped(' with '.join(row.names(group.items)), 2 * _LONGEST_NAME)}"
        layers += [Rule(words, LIMIT, x=item) for item in group.items]
    names = [
        clipped(each, _LONGEST_NAME) for items in results.matrix.suspects.values() for each in items.names
    ]
    panel = Panel(categories(unit[0].upper() + unit[1:], names, may_thin=True), layers)
    drawing = Drawing([panel], categories("Set", list(shown), downward=True), len(names) > 8, 5, notes=notes)
    sentences = [
        f"{results.answer.prefix(row.row)}The {plural(len(sets), 'set')} tried, in order; a bar covers the "
        f"{unit}s that a set held. Beside it stand its outcome, and in how many of its runs.",
        shown_of(len(shown), len(sets), "sets", "trials.tsv"),
    ]
    return chart(results, name, drawing, sentences, list(map(trial_data, trials)))


def charts(results: StudyResults) -> Iterator[Chart]:
    rows = [row for row in results.presenter.inquiry.rows if row.trials_with_evidence()]
    for index, row in enumerate(rows[:MOST_CHARTS]):
        yield _chart(results, row, page_name("sets", index))
