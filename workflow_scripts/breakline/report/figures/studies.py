"""What the figures of a study share: their scales, and the provenance in their captions."""

from collections.abc import Generator, Iterable, Mapping, Sequence
from importlib import import_module
from typing import Any, Self

from matplotlib.axes import Axes

from breakline.model.boundaries import Value
from breakline.model.findings import Stack
from breakline.report.drawing.chart import Chart, Data
from breakline.report.drawing.scales import Scale, names, numbers
from breakline.report.drawing.style import theme
from breakline.report.study_results import StudyResults
from breakline.report.words.provenance import stack_words
from breakline.report.words.wording import value_words
from breakline.store.measured import Measured
from breakline.units import format_bytes

MOST_CHARTS = 6  # A figure that is drawn for each row stops at so many.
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

    def mark_trials(
        self,
        panel: Axes,
        trials: Iterable[Measured],
        x: tuple[str, Scale],
        y: tuple[str, Scale],
        size: float = 1,
    ) -> None:
        """Mark each at its values of two axes, which are given with their scales."""
        places = ((each.values[x[0]], each.values.get(y[0], 0), each.outcome) for each in trials)
        self.mark(
            panel, [(x[1].place(across), y[1].place(up), outcome) for across, up, outcome in places], size
        )

    def finish(self, sentences: Iterable[str], data: Data, *remarks: str) -> Self:
        """Add the study's title, fidelity and stack. Rows that differ in fidelity have it in their labels."""
        results = self._results
        fidelity = f"Fidelity: {results.fidelity or 'not stated'}"
        stack = f"Stack: {stack_words(results.stack) or 'none, as nothing ran'}."
        key = fidelity if results.fidelity and results.has_one_fidelity else ""
        return super().finish(
            [f"{results.matrix.title}.", *sentences, f"{fidelity}.", stack], data, key, *remarks
        )


def study_charts(results: StudyResults) -> Generator[Chart, None, None]:
    """Yield the study's figures. Save each before the next, since its theme holds only while this runs."""
    with theme(results.style):
        for name in ("divergence", *results.presenter.figures):
            yield from import_module(f"breakline.report.figures.{name}").charts(results)


def stacks_of(named: Mapping[str, Stack]) -> list[str]:
    """Return a sentence for each distinct stack, with the names that share it."""
    sharing: dict[str, list[str]] = {}
    for name, stack in named.items():
        sharing.setdefault(stack_words(stack), []).append(name)
    return [f"Stack of {', '.join(own)}: {words}." for words, own in sharing.items() if words]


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

    scale = names(label, list(map(name, values)))
    scale.place = {value: float(at) for at, value in enumerate(values)}.__getitem__
    return scale


def axis_scale(results: StudyResults, axis: str, values: Sequence[Value]) -> Scale:
    """Return a scale for these values of an axis, whether they are numbers or not."""
    search = (results.matrix.study.search | results.matrix.study.shrink).get(axis)
    listed = search.values if search else None
    if axis in results.matrix.numeric and not listed:
        return scale_of(results, axis, map(float, values))
    return names_of(results, axis, list(dict.fromkeys([*(listed or results.order(axis)), *values])))
