"""A finished figure with its caption and data, and the scales and words that figures of a study share."""

import re
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from matplotlib.figure import Figure

from breakline.files import write_table, write_text
from breakline.model.boundaries import Value
from breakline.model.findings import Stack
from breakline.model.laws import Law
from breakline.report.drawing.scales import Scale, categories, numbers
from breakline.report.drawing.style import theme
from breakline.report.drawing.xy import Drawing, render
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import shown, stack_words, value_words
from breakline.store.measured import Measured
from breakline.text import one_line
from breakline.units import format_bytes

# Without dates, the same results give the same bytes.
_METADATA: dict[str, dict[str, None]] = {"pdf": {"CreationDate": None}, "svg": {"Date": None}, "png": {}}
_DOTS_PER_INCH = 300
_MEASURED = {
    "peak_memory": ("Peak memory per node", "B"),
    "peak_gpu_memory": ("Peak GPU memory", "B"),
    "memory": ("Memory", "B"),
    "gpu_memory": ("GPU memory", "B"),
    "seconds": ("Run time", "s"),
    "descriptors": ("Open file descriptors", ""),
    "mappings": ("Memory mappings", ""),
}
MOST_CHARTS = 6  # A figure that is drawn for each row stops at so many.
Data = Sequence[Mapping[str, object]]
Place = Callable[[Value], float]


@dataclass
class Chart:
    name: str
    figure: Figure
    caption: str
    data: Data

    def save(self, folder: Path) -> None:
        for kind, metadata in _METADATA.items():
            self.figure.savefig(folder / f"{self.name}.{kind}", dpi=_DOTS_PER_INCH, metadata=metadata)
        write_table(folder / f"{self.name}.tsv", [column for line in self.data for column in line], self.data)
        sentences = re.sub(r"(?<=\.) (?=[A-Z])", "\n", one_line(self.caption))
        write_text(folder / f"{self.name}.txt", f"{sentences}\n")


def study_charts(results: StudyResults) -> Generator[Chart, None, None]:
    """Save each before asking for the next, since the study's theme holds only while this runs."""
    with theme(results.style):
        for name in ("divergence", *results.presenter.figures):
            yield from import_module(f"breakline.report.figures.{name}").charts(results)


def chart(
    results: StudyResults, name: str, drawing: Drawing, sentences: Sequence[str], data: Data, note: str = ""
) -> Chart:
    """Where rows differ in fidelity, their labels carry it. Otherwise the legend does."""
    fidelity = f"Fidelity: {results.fidelity}" if results.fidelity and results.has_one_fidelity else ""
    stack = stack_words(results.stack) or "none, as nothing ran"
    provenance = f"Fidelity: {results.fidelity or 'not stated'}. Stack: {stack}."
    caption = " ".join(filter(None, (f"{results.matrix.title}.", *sentences, provenance)))
    return Chart(name, render(drawing, results.style, [fidelity, note]), caption, data)


def stacks_of(named: Mapping[str, Stack]) -> list[str]:
    """Return a sentence for each distinct stack, with the names that share it."""
    sharing: dict[str, list[str]] = {}
    for name, stack in named.items():
        sharing.setdefault(stack_words(stack), []).append(name)
    return [f"Stack of {', '.join(names)}: {words}." for words, names in sharing.items() if words]


def shown_of(count: int, total: int, what: str, table: str) -> str:
    return f"Only {count:,} of {total:,} {what} are shown; {table} has all." if count < total else ""


def trial_data(trial: Measured) -> dict[str, object]:
    return {**trial.values, "outcome": trial.outcome, "fidelity": trial.fidelity, "trial_id": trial.id}


def page_name(name: str, index: int) -> str:
    return f"{name}_{index + 1}" if index else name


def spelt(results: StudyResults, quantity: str) -> str:
    formula = quantity.replace("**", "^").replace("*", " \N{MULTIPLICATION SIGN} ")
    return results.style.labels.get(quantity) or formula


def law_key(results: StudyResults, law: Law) -> str:
    low, high = law.bracket
    return f"law: {spelt(results, law.quantities[0])} between {shown(low)} and {shown(high)}"


def label_and_unit(results: StudyResults, name: str) -> tuple[str, str]:
    """The name is that of an axis, quantity, metric or resource. Ticks in bytes carry their own unit."""
    words, unit = spelt(results, name), ""
    if name in results.matrix.study.metrics:
        unit = results.matrix.study.metrics[name].unit
    elif name in _MEASURED and name not in results.matrix.axes:
        words, unit = _MEASURED[name]
    if not unit and (name.rpartition("_")[2] == "bytes" or "*itemsize" in name):
        unit = "B"
    return results.style.labels.get(name) or (f"{words} ({unit})" if unit not in ("", "B") else words), unit


def scale_of(results: StudyResults, name: str, values: Iterable[float], *, from_zero: bool = False) -> Scale:
    label, unit = label_and_unit(results, name)
    return numbers(label, values, unit, from_zero=from_zero)


def names_of(results: StudyResults, axis: str, values: Sequence[Value]) -> Scale:
    """Return a scale on which these values are evenly spaced."""
    label, unit = label_and_unit(results, axis)

    def name(value: Value) -> str:
        if unit == "B" and isinstance(value, int) and value > 0 and value.bit_count() == 1:
            return format_bytes(value)
        return value_words(value) if axis else "the command"

    return categories(
        label, list(map(name, values)), may_thin=axis in results.matrix.numeric or len(values) > 40
    )


def axis_scale(results: StudyResults, axis: str, values: Sequence[Value]) -> tuple[Scale, Place]:
    """Return a scale for these values of an axis, and the function that places a value on it."""
    search = (results.matrix.study.search | results.matrix.study.shrink).get(axis)
    listed = search.values if search else None
    if axis in results.matrix.numeric and not listed:
        return scale_of(results, axis, map(float, values)), float
    order = list(dict.fromkeys([*(listed or results.order(axis)), *values]))
    return names_of(results, axis, order), {value: float(at) for at, value in enumerate(order)}.__getitem__
