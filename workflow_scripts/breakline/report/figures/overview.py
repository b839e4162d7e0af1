"""Every study's thresholds in one figure, each in the quantity that decides it."""

import math
from collections.abc import Iterator, Sequence
from typing import Literal

from breakline.model.findings import Stack
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.figures import quantities
from breakline.report.figures.chart import Chart, shown_of, stacks_of
from breakline.report.figures.lanes import Lane, lane_of
from breakline.report.figures.law_plot import collapsed
from breakline.report.figures.layout import Layout, Panel
from breakline.report.figures.scales import categories, numbers
from breakline.report.study_results import StudyResults, failing_first, fidelity_of
from breakline.report.words.scopes import scope_of, scope_words
from breakline.report.words.wording import VERBS, shown, verb_for
from breakline.store.measured import Measured
from breakline.study.schema import Figures

_MOST_A_STUDY, _MOST_LANES = 3, 14
_MOST_MARKS = 120


def _label(results: StudyResults, detail: str, trials: Sequence[Measured]) -> str:
    fidelity = fidelity_of(trials)
    return f"{results.name}{detail and f': {detail}'}{fidelity and f' [{fidelity}]'}"


def _law_lanes(results: StudyResults) -> Iterator[Lane]:
    for law in results.laws[:_MOST_A_STUDY]:
        placed, cut = collapsed(results, law, results.trials), law.cuts[0]
        scope = (
            scope_of(results.answer, [row for row in results.answer.measured_rows if law.covers(row)]) or {}
        )
        ends = f"passes at {shown(cut.passes_to)}, fails at {shown(cut.fails_from)}"
        if cut.passes_again_from is not None:
            ends += f", passes at {shown(cut.passes_again_from)}"
        yield Lane(
            _label(results, scope_words(results.answer, scope, ", "), [trial for _, trial in placed]),
            f"{quantities.spelt(results, cut.quantity)}: {ends}",
            [(at, trial.outcome) for at, trial in placed],
            [law.bracket],
        )


def _row_lanes(results: StudyResults) -> Iterator[Lane]:
    """For rows that fail outside the laws."""
    groups = [
        group
        for group in results.groups(results.across)
        if any(row.failures and not any(law.covers(row.values) for law in results.laws) for row in group.rows)
    ]
    for group in failing_first(groups, _MOST_A_STUDY):
        trials = group.evidence
        lane = lane_of(
            results, _label(results, results.describe(group.key), trials), trials, group.thresholds, float
        )
        lane.note = f"{results.title(results.across)}: {lane.note}"
        yield lane


def _leak_lanes(results: StudyResults) -> Iterator[Lane]:
    """A study that fails in time has the steps at which its runs ended."""
    trials = [each for each in results.trials if each.outcome.is_evidence and each.end.steps]
    failures = [each for each in trials if each.outcome.is_failure and each.outcome is not Outcome.LEAK]
    leaking = [each for each in trials if each.outcome is Outcome.LEAK]
    if failing := failures or leaking:
        first = min(failing, key=lambda each: each.end.steps or 0)
        words = f"{VERBS[first.outcome]} {'after' if failures else 'within'} step {shown(first.end.steps)}"
        points = [(each.end.steps or 0, each.outcome) for each in trials]
        yield Lane(_label(results, "", trials), f"last step: {words}", points)


def _lanes(results: StudyResults) -> list[Lane]:
    outcomes = results.findings.outcomes
    lanes = list(_law_lanes(results))
    if results.across in results.matrix.numeric and results.presenter.has_lanes:
        lanes += _row_lanes(results)
    if lanes := lanes or list(_leak_lanes(results)):
        return lanes[:_MOST_A_STUDY]
    note = "no failure" if Outcome.PASS in outcomes else "nothing measured"
    if failures_in(outcomes):
        note = (
            f"{verb_for(outcomes)}; no numeric threshold" if results.presenter.has_lanes else results.headline
        )
    return [Lane(_label(results, "", [each for each in results.trials if each.outcome.is_evidence]), note)]


def _thinned(lane: Lane) -> Lane:
    """Keeps both sides of every change of outcome, as far as there is room."""
    points = sorted(set(lane.points))
    ends = [
        point
        for at, point in enumerate(points)
        if at in (0, len(points) - 1) or len({outcome for _, outcome in points[at - 1 : at + 2]}) > 1
    ]
    lane.points = (
        points if len(points) <= _MOST_MARKS else sorted({*ends, *points[:: len(points) // _MOST_MARKS]})
    )
    return lane


class Overview:
    def __init__(self) -> None:
        self._lanes, self._cut_short, self._stacks = list[Lane](), list[str](), dict[str, Stack]()

    def add(self, results: StudyResults) -> None:
        lanes = _lanes(results)
        self._lanes += map(_thinned, lanes)
        self._cut_short += [results.name] if len(lanes) == _MOST_A_STUDY else []
        self._stacks[results.name] = results.stack

    def chart(self, width: Literal["single", "double"] = "double") -> Chart | None:
        every, cut_short = self._lanes, self._cut_short
        lanes = sorted(every, key=lambda lane: not lane.points)[:_MOST_LANES]
        if not lanes[0].points:
            return None
        lanes = [lane for lane in lanes if lane.points]
        panels = [
            Panel(
                numbers(lane.note.partition(": ")[0], (at for at, _ in lane.points)),
                lane.label + "\n" + lane.note.partition(": ")[2],
            )
            for lane in lanes
        ]
        layout = Layout(
            Figures(width=width),
            panels,
            categories("", [" "]),
            height=22,
            least_width=230 if width == "double" else 150,
        )
        for axes, lane in zip(layout.axes, lanes, strict=True):
            axes.spines["left"].set_visible(False)
            layout.marks(
                axes,
                [(at, 0.15 if outcome.is_failure else -0.15, outcome) for at, outcome in lane.points],
                0.9,
            )
        sentences = (
            "Thresholds of all studies: a panel for each law, and for failing rows outside the laws.",
            "Each has its own quantity and scale.",
            f"At most {_MOST_A_STUDY} panels a study are drawn, so {', '.join(cut_short)} may have more."
            if cut_short
            else "",
            shown_of(len(lanes), len(every), "findings", "the list of answers"),
            "Fidelity is given in brackets, where a study states it.",
            *stacks_of(self._stacks),
        )
        data = [
            {
                "lane": lane.label,
                "threshold": lane.note,
                "value": "" if math.isnan(at) else f"{at:.17g}",
                "outcome": outcome,
            }
            for lane in lanes
            for at, outcome in list[tuple[float, str]](lane.points) or [(math.nan, "")]
        ]
        name = "overview" if width == "double" else "overview_single"
        return Chart(name, layout.finish(), " ".join(filter(None, sentences)), data)
