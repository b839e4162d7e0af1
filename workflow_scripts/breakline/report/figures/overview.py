"""Every study's thresholds in one figure, each in the quantity that decides it."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Literal, NamedTuple

from breakline.model.findings import Stack
from breakline.model.outcomes import Outcome
from breakline.report.drawing.chart import Chart
from breakline.report.drawing.scales import names, numbers
from breakline.report.figures.lanes import note_on
from breakline.report.figures.law import collapsed
from breakline.report.figures.studies import shown_of, spelt, stacks_of
from breakline.report.study_results import StudyResults, failing_first, fidelity_of
from breakline.report.words.claims import scope_of, scope_words
from breakline.report.words.wording import shown
from breakline.store.measured import Measured
from breakline.study.schema import Figures

_MOST_A_STUDY, _MOST_PANELS = 3, 14


class Finding(NamedTuple):
    label: str
    quantity: str
    words: str
    points: list[tuple[float, Outcome]]


def _thresholds(results: StudyResults) -> Iterator[tuple[str, str, str, list[tuple[float, Measured]]]]:
    """Yield the rows, quantity, words and trials of each law, and of the rows that fail outside the laws."""
    answer, axis = results.answer, results.across
    for law in results.laws:
        scope = scope_of(answer, [row for row in answer.measured_rows if law.covers(row)]) or {}
        cut = law.cuts[0]
        words = f"passes at {shown(cut.passes_to)}, fails at {shown(cut.fails_from)}"
        if cut.passes_again_from is not None:
            words += f", passes at {shown(cut.passes_again_from)}"
        placed = collapsed(results, law, results.trials)
        yield scope_words(answer, scope, ", "), spelt(results, cut.quantity), words, placed
    if axis in results.matrix.numeric and results.presenter.has_lanes:
        lawless = [
            group
            for group in results.groups(axis)
            if any(
                row.failures and not any(law.covers(row.values) for law in results.laws) for row in group.rows
            )
        ]
        for group in failing_first(lawless, _MOST_A_STUDY):
            placed = [(float(each.values[axis]), each) for each in group.evidence]
            yield results.describe(group.key), results.title(axis), note_on(group.thresholds), placed


def findings_of(results: StudyResults) -> list[Finding]:
    found = []
    for rows, quantity, words, placed in _thresholds(results):
        fidelity = fidelity_of(trial for _, trial in placed)
        label = f"{results.name}{rows and f': {rows}'}{fidelity and f' [{fidelity}]'}"
        found.append(Finding(label, quantity, words, sorted({(at, each.outcome) for at, each in placed})))
    return [each for each in found if each.points][:_MOST_A_STUDY]


def overview_chart(
    every: Sequence[Finding], stacks: Mapping[str, Stack], width: Literal["single", "double"]
) -> Chart:
    name, found = "overview" if width == "double" else "overview_single", every[:_MOST_PANELS]
    xs = [numbers(each.quantity, (at for at, _ in each.points)) for each in found]
    titles = [f"{each.label}\n{each.words}" for each in found]
    chart = Chart(name, Figures(width=width), xs, names("", [""]), titles, height=3, least_width=28)
    for panel, each in zip(chart.panels, found, strict=True):
        chart.mark(panel, [(at, 0.15 if end.is_failure else -0.15, end) for at, end in each.points], 0.9)
    sentences = [
        f"Up to {_MOST_A_STUDY} thresholds of each study: its laws, and the rows that fail outside them.",
        "Each has its own quantity and scale. Fidelity is given in brackets, where a study states it.",
        shown_of(found, every, "findings", "the list of answers"),
        *stacks_of(stacks),
    ]
    data = [
        {
            "lane": each.label,
            "threshold": f"{each.quantity}: {each.words}",
            "value": f"{at:.17g}",
            "outcome": end,
        }
        for each in found
        for at, end in each.points
    ]
    return chart.finish(sentences, data)
