"""The range of an axis, and ticks that fit along it: 2^31, 4 GiB or a row's name."""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import count, pairwise

from matplotlib.ticker import MaxNLocator

from breakline.model.boundaries import Value
from breakline.report.figures import lettering
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import value_words
from breakline.units import format_bytes, format_count

Ticks = list[tuple[float, str]]
OVERHANG = 7  # points by which a label may pass the end of its axis
_LOGARITHMIC_FROM = 16
_MEASURED = {
    "peak_memory": ("Peak memory per node", "B"),
    "peak_gpu_memory": ("Peak GPU memory", "B"),
    "memory": ("Memory", "B"),
    "gpu_memory": ("GPU memory", "B"),
    "seconds": ("Run time", "s"),
    "descriptors": ("Open file descriptors", ""),
    "mappings": ("Memory mappings", ""),
}


@dataclass
class Scale:
    label: str
    low: float
    high: float
    kind: str = "linear"  # or "log", or "symlog" where a wide range includes 0
    unit: str = ""
    tested: Sequence[float] = ()
    anchor: float = 1  # a power of two that should get a tick
    names: Sequence[str] = field(default_factory=list)  # of the positions 0, 1, ...
    may_thin: bool = True  # whether names may be left out

    def share(self, value: float) -> float:
        """How far along the axis a value lies."""
        low, high, at = (_stretched(each, self.kind) for each in (self.low, self.high, value))
        return (at - low) / (high - low)

    def spell(self, value: float) -> str:
        if self.unit == "B":
            return format_bytes(value)
        if self.unit == "%":
            return f"{100 * value:g}"
        text = format_count(float(f"{value:.12g}"))
        return (
            text if len(text) < 10 or "^" in text else f"{value:.6g}".replace("e+0", "e").replace("e+", "e")
        )

    def ticks(self, length: float, *, level: bool) -> Ticks:
        """The densest set that leaves room between labels; `level` if they lie along the axis."""
        for candidate in self._candidates():
            ticks = [(at, lettering.printable(text)) for at, text in candidate if 0 <= self.share(at) <= 1]
            spans = []
            for at, text in ticks:
                half = (lettering.width(text) if level else lettering.line_height()) / 2
                spans.append((self.share(at) * length - half, self.share(at) * length + half))
            room = lettering.line_height() * (0.8 if level or not self.names else 0.3)
            if all(start - end >= room for (_, end), (start, _) in pairwise(sorted(spans))):
                inside = [start >= -OVERHANG and end <= length + OVERHANG for start, end in spans]
                return [tick for tick, fits in zip(ticks, inside, strict=True) if fits]
        return []

    def _candidates(self) -> Iterator[Ticks]:
        if self.names:
            strides = (step * 10**power for power in count() for step in (1, 2, 5))
            for stride in (stride for stride in strides if stride * 60 >= len(self.names)):
                first = max(
                    range(min(stride, len(self.names))), key=lambda at: _are_round(self.names[at::stride])
                )
                yield [(at, self.names[at]) for at in range(first, len(self.names), stride)]
        if self.tested and self.share(self.tested[-1]) - self.share(self.tested[0]) > 0.75:
            yield [(at, self.spell(at)) for at in self.tested]
        is_narrow = self.kind == "log" and self.high < 8 * self.low
        yield from self._even() if self.kind == "linear" or is_narrow else self._powers()

    def _even(self) -> Iterator[Ticks]:
        if self.unit == "B" or self.anchor >= 2**16:
            for power in count(max(math.ceil(math.log2((self.high - self.low) / 7)), 0)):
                steps = range(math.ceil(self.low / 2**power), math.floor(self.high / 2**power) + 1)
                yield [(step * 2**power, self.spell(step * 2**power)) for step in steps]
        whole = bool(self.tested) and all(at == int(at) for at in self.tested)
        for bins in range(6, 0, -1):
            locator = MaxNLocator(bins, steps=[1, 2, 5, 10], integer=whole, min_n_ticks=1)
            yield [(float(at), self.spell(float(at))) for at in locator.tick_values(self.low, self.high)]

    def _powers(self) -> Iterator[Ticks]:
        least = self.low if self.kind == "log" else 1
        base = 10 if least < 0.2 or (self.unit not in ("", "B") and self.high > 100 * least) else 2
        anchor = round(math.log2(self.anchor)) if base == 2 else 0
        powers = range(math.floor(math.log(least, base)), math.ceil(math.log(self.high, base)) + 1)
        raised = base == 2 and self.high >= 2**16 and not self.unit
        is_tiny = base == 10 and least < 1e-4 and self.unit not in ("B", "%")  # so that none reads 0.0001

        def spelt(power: int) -> str:
            if is_tiny and power < 0:
                return f"1e{power}"
            return f"2^{power}" if raised and power > 0 else self.spell(base**power)

        if base == 10 and self.high < 100 * least:  # Powers alone may give it a single tick.
            yield [
                (at, self.spell(at)) for power in powers for step in (1, 2, 5) if (at := step * 10.0**power)
            ]
        for stride in count(max(len(powers) // 9, 1)):
            first = stride - 1 if self.kind == "symlog" else 0 if raised else powers[0]
            ticks: Ticks = [
                (float(base**power), spelt(power))
                for power in powers
                if (power - anchor) % stride == 0 and power >= first
            ]
            yield ticks if self.kind == "log" else [(0, "0"), *ticks]


def _are_round(names: Sequence[str]) -> bool:
    """10, 20, 30 read better than 1, 11, 21."""
    first = [int(digits) for name in names[:2] if (digits := name.replace(",", "")).isdecimal()]
    return len(first) == 2 and first[1] > first[0] and first[0] % (first[1] - first[0]) == 0


def _stretched(value: float, kind: str) -> float:
    if kind == "log":
        return math.log2(value) if value > 0 else -math.inf
    if kind == "symlog":  # as matplotlib's, with base 2, a threshold of 1 and a linear scale of 1/2
        return value if abs(value) <= 1 else math.copysign(1 + math.log2(abs(value)), value)
    return value


def numbers(label: str, values: Iterable[float], unit: str = "", *, from_zero: bool = False) -> Scale:
    """Logarithmic where the values span a wide range."""
    distinct = sorted(set(map(float, values))) or [0.0, 1.0]
    low, high = distinct[0], distinct[-1]
    tested = distinct if len(distinct) <= 10 and not from_zero else ()
    if low > 0 and high / low >= _LOGARITHMIC_FROM * (4 if from_zero else 1):
        margin = (high / low) ** 0.05
        return Scale(label, low / margin, high * margin, "log", unit, tested)
    if low == 0 and high > 1 and distinct[1] >= 1 and high / distinct[1] > 256 and not from_zero:
        return Scale(label, -0.5, high**1.05, "symlog", unit, tested)
    low = min(low, 0) if from_zero else low
    margin = 0.07 * (high - low) or 0.5 * abs(high) or 1
    return Scale(
        label, low if from_zero and low == 0 else low - margin, high + margin, "linear", unit, tested
    )


def logarithmic(label: str, values: Sequence[float], unit: str = "") -> Scale:
    """Of positive values, over a factor of at least two."""
    low, high = min(values), max(values)
    margin = max((high / low) ** 0.06, math.sqrt(2.2 * low / high))
    return Scale(label, low / margin, high * margin, "log", unit)


def categories(label: str, names: Sequence[str], *, may_thin: bool = False, downward: bool = False) -> Scale:
    ends = (len(names) - 0.5, -0.5) if downward else (-0.5, len(names) - 0.5)
    return Scale(label, *ends, names=names, may_thin=may_thin)


def label_and_unit(results: StudyResults, name: str) -> tuple[str, str]:
    """Of an axis, quantity, metric or resource. Ticks in bytes carry their own unit."""
    study = results.matrix.study
    words, unit = name.replace("**", "^").replace("*", " \N{MULTIPLICATION SIGN} "), ""
    if name in study.metrics:
        unit = study.metrics[name].unit
    elif name in _MEASURED and name not in results.matrix.axes:
        words, unit = _MEASURED[name]
    if not unit and (name.rpartition("_")[2] == "bytes" or "*itemsize" in name):
        unit = "B"
    return results.style.labels.get(name) or (f"{words} ({unit})" if unit not in ("", "B") else words), unit


def scale_of(results: StudyResults, name: str, values: Iterable[float], *, from_zero: bool = False) -> Scale:
    label, unit = label_and_unit(results, name)
    return numbers(label, values, unit, from_zero=from_zero)


def names_of(results: StudyResults, axis: str, values: Sequence[Value]) -> Scale:
    """An axis with its values evenly spaced."""
    label, unit = label_and_unit(results, axis)

    def name(value: Value) -> str:
        if unit == "B" and isinstance(value, int) and value > 0 and value.bit_count() == 1:
            return format_bytes(value)
        return value_words(value) if axis else "the command"

    may_thin = axis in results.matrix.numeric or len(values) > 40
    return categories(label, list(map(name, values)), may_thin=may_thin)
