"""Every study's thresholds in one figure, each in the quantity that decides it."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal, NamedTuple

from breakline.model.findings import Stack
from breakline.model.outcomes import Outcome
from breakline.report.drawing.layers import Trials
from breakline.report.drawing.scales import categories, numbers
from breakline.report.drawing.xy import Drawing, Panel, render
from breakline.report.figures.chart import Chart, shown_of, spelt, stacks_of
from breakline.report.figures.law import collapsed
from breakline.report.figures.maps import note_on
from breakline.report.study_results import StudyResults, failing_first, fidelity_of
from breakline.report.words.scopes import scope_of, scope_words
from breakline.report.words.wording import VERBS, shown
from breakline.store.measured import Measured
from breakline.study.schema import Figures

_MOST_A_STUDY, _MOST_PANELS = 3, 14
_MOST_MARKS = 120


class _Finding(NamedTuple):
    label: str
    quantity: str
    words: str
    points: list[tuple[float, Outcome]]


def _finding(
    results: StudyResults, detail: str, quantity: str, words: str, placed: Sequence[tuple[float, Measured]]
) -> _Finding:
    """Of many trials, keep both sides of every change of outcome."""
    fidelity, points = (
        fidelity_of(trial for _, trial in placed),
        sorted({(at, trial.outcome) for at, trial in placed}),
    )
    if len(points) > _MOST_MARKS:
        changes = [
            each
            for at, each in enumerate(points)
            if len({outcome for _, outcome in points[at - 1 : at + 2]}) > 1
        ]
        points = sorted({*changes, points[-1], *points[:: len(points) // _MOST_MARKS]})
    return _Finding(
        f"{results.name}{detail and f': {detail}'}{fidelity and f' [{fidelity}]'}", quantity, words, points
    )


def _thresholds(results: StudyResults) -> Iterator[_Finding]:
    """Yield each law, and then the rows that fail outside the laws."""
    answer, axis = results.answer, results.across
    for law in results.laws:
        cut, scope = (
            law.cuts[0],
            scope_of(answer, [row for row in answer.measured_rows if law.covers(row)]) or {},
        )
        words = f"passes at {shown(cut.passes_to)}, fails at {shown(cut.fails_from)}"
        if cut.passes_again_from is not None:
            words += f", passes at {shown(cut.passes_again_from)}"
        placed = collapsed(results, law, results.trials)
        yield _finding(results, scope_words(answer, scope, ", "), spelt(results, cut.quantity), words, placed)
    if axis not in results.matrix.numeric or not results.presenter.has_lanes:
        return
    lawless = [
        group
        for group in results.groups(axis)
        if any(row.failures and not any(law.covers(row.values) for law in results.laws) for row in group.rows)
    ]
    for group in failing_first(lawless, _MOST_A_STUDY):
        placed = [(float(each.values[axis]), each) for each in group.evidence]
        yield _finding(
            results, results.describe(group.key), results.title(axis), note_on(group.thresholds), placed
        )


def _last_steps(results: StudyResults) -> Iterator[_Finding]:
    """A study that fails in time has the steps at which its runs ended."""
    placed = [(each.end.steps, each) for each in results.answer.inquiry.evidence if each.end.steps]
    failing = [
        (each.outcome is Outcome.LEAK, steps, each.outcome)
        for steps, each in placed
        if each.outcome.is_failure
    ]
    if failing:
        only_leaks, steps, outcome = min(failing)
        words = f"{VERBS[outcome]} {'within' if only_leaks else 'after'} step {shown(steps)}"
        yield _finding(results, "", "last step", words, placed)


class Overview:
    def __init__(self) -> None:
        self._by_study, self._stacks = dict[str, list[_Finding]](), dict[str, Stack]()

    def add(self, results: StudyResults) -> None:
        self._by_study[results.name] = list(islice(_thresholds(results), _MOST_A_STUDY)) or list(
            _last_steps(results)
        )
        self._stacks[results.name] = results.stack

    def chart(self, width: Literal["single", "double"] = "double") -> Chart | None:
        if not (
            found := [each for own in self._by_study.values() for each in own if each.points][:_MOST_PANELS]
        ):
            return None
        panels = []
        for each in found:
            marks = Trials(
                [(at, 0.15 if outcome.is_failure else -0.15, outcome) for at, outcome in each.points], 0.9
            )
            x = numbers(each.quantity, (at for at, _ in each.points))
            panels.append(Panel(x, [marks], f"{each.label}\n{each.words}"))
        sentences = [
            "Thresholds of all studies: a panel for each law, and for failing rows outside the laws.",
            "Each has its own quantity and scale.",
        ]
        if cut_short := [name for name, own in self._by_study.items() if len(own) == _MOST_A_STUDY]:
            sentences.append(
                f"At most {_MOST_A_STUDY} panels a study are drawn, so {', '.join(cut_short)} may have more."
            )
        total = sum(len(own) or 1 for own in self._by_study.values())
        sentences += [shown_of(len(found), total, "findings", "the list of answers")]
        sentences += ["Fidelity is given in brackets, where a study states it.", *stacks_of(self._stacks)]
        data = [
            {
                "lane": each.label,
                "threshold": f"{each.quantity}: {each.words}",
                "value": f"{at:.17g}",
                "outcome": outcome,
            }
            for each in found
            for at, outcome in each.points
        ]
        figure = render(
            Drawing(panels, categories("", [""]), height=2.8, least_width=28), Figures(width=width)
        )
        name = "overview" if width == "double" else "overview_single"
        return Chart(name, figure, " ".join(filter(None, sentences)), data)
