"""What the figures of a study share: their scales, and the provenance in their captions."""

import math
from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from pkgutil import resolve_name
from typing import Any, NamedTuple, Self

from matplotlib.axes import Axes

from breakline.analysis.stack_changes import stack_of
from breakline.engine.answers.baseline import if_same_axes
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict, Verdict
from breakline.report.drawing.chart import Chart, Data, most_rows
from breakline.report.drawing.scales import Scale, names, numbers
from breakline.report.drawing.style import theme
from breakline.report.study_results import Group, StudyResults, failing_first
from breakline.report.words.provenance import stack_words
from breakline.report.words.wording import value_words
from breakline.store.measured import Measured
from breakline.text import describe_row
from breakline.units import format_bytes, plural

MOST_CHARTS = 6  # A figure that is drawn for each row stops at so many.
MOST_ROWS, MOST_PANELS = 200, 48  # All pages of an outcome map hold so many.
_MOST_COMPARED = 24
_QUIET = [Verdict.INCONCLUSIVE, Verdict.UNCHANGED, Verdict.NOT_COMPARABLE]
_MEASURED = {
    "peak_memory": ("Peak memory per node", "B"),
    "peak_gpu_memory": ("Peak GPU memory", "B"),
    "memory": ("Memory", "B"),
    "gpu_memory": ("GPU memory", "B"),
    "seconds": ("Run time", "s"),
    "descriptors": ("Open file descriptors", ""),
    "mappings": ("Memory mappings", ""),
}


class StudyChart(Chart):
    def __init__(self, results: StudyResults, name: str, *layout: Any, page: int = 0, **sizes: Any) -> None:
        super().__init__(f"{name}_{page + 1}" if page else name, results.style, *layout, **sizes)
        self._results = results

    def finish(self, sentences: Iterable[str], data: Data, *remarks: str) -> Self:
        """Add the study's title, fidelity and stack. Rows that differ in fidelity have it in their labels."""
        results = self._results
        fidelity = f"Fidelity: {results.fidelity or 'not stated'}"
        stack = f"Stack: {stack_words(results.stack) or 'none, as nothing ran'}."
        if "skipped" in self.keys:
            early = [each.end.ended_early for each in results.trials if each.outcome is Outcome.SKIPPED]
            if any(early):
                label = "ended early" if all(early) else "skipped or ended early"
                self.keys[label] = self.keys.pop("skipped")
        key = fidelity if results.fidelity and results.has_one_fidelity else ""
        return super().finish(
            [f"{results.matrix.title}.", *sentences, f"{fidelity}.", stack], data, key, *remarks
        )


def study_charts(results: StudyResults) -> Generator[Chart, None, None]:
    """Yield the study's figures. Save each before the next, since its theme holds only while this runs."""
    with theme(results.style):
        for name in ("estimates:divergence", *results.presenter.figures, "measures:over_time"):
            yield from resolve_name(f"breakline.report.figures.{name}")(results)


def shown_of(some: Sequence[object], every: Sequence[object], what: str, table: str) -> str:
    words = f"Only {len(some):,} of {len(every):,} {what} are shown; {table} has all."
    return words if len(some) < len(every) else ""


def trial_data(trial: Measured) -> dict[str, object]:
    return {**trial.values, "outcome": trial.outcome, "fidelity": trial.fidelity, "trial_id": trial.id}


def spelt(results: StudyResults, quantity: str) -> str:
    formula = quantity.replace("**", "^").replace("*", " \N{MULTIPLICATION SIGN} ")
    return results.style.labels.get(quantity) or formula


def label_and_unit(results: StudyResults, name: str) -> tuple[str, str]:
    """Return those of an axis, quantity, metric or resource. Ticks in bytes carry their own unit."""
    words, unit = spelt(results, name), ""
    if name in results.matrix.study.metrics:
        unit = results.matrix.study.metrics[name].unit
    elif name in _MEASURED and name not in results.matrix.axes:
        words, unit = _MEASURED[name]
    if not unit and (name.rpartition("_")[2] == "bytes" or "*itemsize" in name):
        unit = "B"
    return results.style.labels.get(name) or (f"{words} ({unit})" if unit not in ("", "B") else words), unit


def scale_of(results: StudyResults, name: str, values: Iterable[float], **options: Any) -> Scale:
    label, unit = label_and_unit(results, name)
    return numbers(label, values, unit, **options)


def names_of(results: StudyResults, axis: str, values: Sequence[Value]) -> Scale:
    """Return a scale on which these values are evenly spaced."""
    label, unit = label_and_unit(results, axis)

    def name(value: Value) -> str:
        if unit == "B" and isinstance(value, int) and value > 0 and value.bit_count() == 1:
            return format_bytes(value)
        return value_words(value) if axis else "the command"

    places = {value: float(at) for at, value in enumerate(values)}
    return replace(names(label, list(map(name, values))), axis=axis, place=places.__getitem__)


def axis_scale(results: StudyResults, axis: str, values: Sequence[Value]) -> Scale:
    """Return a scale for these values of an axis, whether they are numbers or not."""
    search = (results.matrix.study.search | results.matrix.study.shrink).get(axis)
    listed = search.values if search else None
    if axis in results.matrix.numeric and not listed:
        return replace(scale_of(results, axis, map(float, values)), axis=axis)
    return names_of(results, axis, list(dict.fromkeys([*(listed or results.order(axis)), *values])))


def place(values: Row, x: Scale, y: Scale) -> tuple[float, float]:
    return x.place(values[x.axis]), y.place(values.get(y.axis, 0))


def mark_trials(chart: Chart, panel: Axes, trials: Iterable[Measured], x: Scale, y: Scale) -> None:
    chart.mark(panel, [(*place(each.values, x, y), each.outcome) for each in trials], 0.8)


class MapPage(NamedTuple):
    number: int
    groups: list[Group]
    omissions: list[str]  # These are sentences for its caption.
    remark: str  # This is for its legend.


def pages(
    results: StudyResults, every: list[Group], beside: Sequence[str], most: int, on_a_page: int
) -> Iterator[MapPage]:
    """Share out the groups of an outcome map, and say what it leaves out."""
    groups = failing_first(every, most)
    hidden = sum(not row.trials for row in results.rows)
    hidden -= sum(not row.trials for group in every for row in group.rows)
    remark = f"Not shown: {plural(hidden, 'skipped row')}" if hidden else ""
    naming = set(results.matrix.naming_axes) - set(beside)
    shared = {axis: value for axis, value in results.answer.shared.items() if axis in naming}
    sentences = [
        shown_of(groups, every, "rows or panels", "thresholds.tsv"),
        f"All rows shown have {describe_row(shared)}." if shared else "",
        remark and f"{remark} ({'; '.join(gap.cause for gap in results.findings.skipped[:2])}).",
    ]
    count = math.ceil(len(groups) / on_a_page)
    for at in range(count):
        own = groups[at * len(groups) // count : (at + 1) * len(groups) // count]
        yield MapPage(at, own, [f"Part {at + 1} of {count}." if count > 1 else "", *sentences], remark)


class Comparison:
    """It holds the verdicts that fit a figure, the gravest first. Without a baseline there are none."""

    def __init__(self, results: StudyResults, lanes_a_row: int) -> None:
        self._results, answer, self.verdicts = results, results.answer, list[RowVerdict]()
        if not answer.baseline or not (before := if_same_axes(answer.before, answer.store)):
            return
        self._baseline, self.sides = answer.baseline, {"before": inquiry_of(before), "after": answer.inquiry}
        order = [*(each for each in Verdict if each not in _QUIET), *_QUIET]
        every = [
            each for each in answer.verdicts if before.evidence(each.row) or answer.store.evidence(each.row)
        ]
        every.sort(key=lambda each: (not answer.fails_gate(each), order.index(each.change.verdict)))
        room = most_rows(results.style, ["", *(f"{self.label(each)}: before" for each in every)])
        self.verdicts = every[: max(min(room, _MOST_COMPARED) // lanes_a_row, 1)]

    def label(self, verdict: RowVerdict) -> str:
        matrix = self._results.matrix
        key = {name: verdict.row[name] for name in matrix.row_naming_axes()}
        return self._results.describe(key, matrix.settings(verdict.row).fidelity or "")

    def cells(self, verdict: RowVerdict, side: str) -> dict[str, object]:
        fidelity = self._results.matrix.settings(verdict.row).fidelity
        return {**verdict.row, "side": side, "verdict": verdict.change.verdict, "fidelity": fidelity}

    def sentences(self) -> list[str]:
        return [
            f"Each row before (campaign {self._baseline.campaign}) and after, with its verdict.",
            shown_of(
                self.verdicts, self._results.answer.verdicts, "rows, the changed ones first,", "verdicts.tsv"
            ),
            f"Stack before: {stack_words(stack_of(self.sides['before'].store.used_fingerprints()))}.",
        ]
