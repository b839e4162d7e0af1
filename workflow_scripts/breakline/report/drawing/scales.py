"""The range of an axis, and the ticks along it: 2^31, 4 GiB or a row's name."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from matplotlib.ticker import LogLocator, MaxNLocator, MultipleLocator

from breakline.report.drawing import lettering
from breakline.units import format_bytes, format_count

Ticks = Sequence[tuple[float, str]]
_LOGARITHMIC_FROM = 16


@dataclass
class Scale:
    label: str
    low: float
    high: float
    kind: str = "linear"  # It is "symlog" where a wide range includes 0, or else "log".
    unit: str = ""
    tested: Sequence[float] = ()  # These get the ticks, if they leave room.
    anchor: float = 1  # This power of two gets a tick.
    names: Sequence[str] = ()  # These stand for the positions 0, 1, and so on.
    may_thin: bool = True  # Some names may be left out.

    def spell(self, value: float) -> str:
        if self.unit == "B":
            return format_bytes(value)
        if self.unit == "%":
            return f"{100 * value:g}"
        text = format_count(float(f"{value:.12g}"))
        return text if len(text) < 10 or "^" in text else _short_exponent(f"{value:.6g}")

    def ticks(self, length: float, *, level: bool) -> Ticks:
        """Return the most that leave room between their labels, which lie along the axis if `level`."""
        for ticks in (self._at_tested(), *map(self._at_most, range(20 if self.names else 9, 0, -1))):
            ticks = [(at, lettering.printable(text)) for at, text in ticks if 0 <= self._share(at) <= 1]
            size = max((lettering.width(text) for _, text in ticks if level), default=0)
            room = max(size + 0.7 * lettering.line_height(), 1.3 * lettering.line_height())
            places = sorted(length * self._share(at) for at, _ in ticks)
            if ticks and all(high - low >= room for low, high in pairwise(places)):
                return ticks
        return []

    def _share(self, value: float) -> float:
        """Return how far along the axis a value lies."""

        def stretched(at: float) -> float:
            if self.kind == "log":
                return math.log2(at) if at > 0 else -math.inf
            return 1 + math.log2(at) if self.kind == "symlog" and at > 1 else at

        return (stretched(value) - stretched(self.low)) / (stretched(self.high) - stretched(self.low))

    def _at_tested(self) -> Ticks:
        spans_the_axis = self.tested and self._share(self.tested[-1]) - self._share(self.tested[0]) > 0.75
        return [(at, self.spell(at)) for at in self.tested if spans_the_axis]

    def _at_most(self, count: int) -> Ticks:
        if self.names:
            # Counted from 1, an axis has its round values at the ends of round stretches.
            ends = MaxNLocator(count, steps=[1, 2, 5, 10], integer=True).tick_values(0, len(self.names))
            return [(end - 1, self.names[int(end) - 1]) for end in ends if 0 < end <= len(self.names)]
        if self.kind != "linear" and not 0 < self.high < 8 * self.low:
            return self._at_powers(count)
        if self.unit == "B" or self.anchor >= 2**16:
            step = 2 ** max(math.ceil(math.log2((self.high - self.low) / min(count, 7))), 0)
            places = MultipleLocator(step).tick_values(self.low, self.high)
        else:
            is_whole = bool(self.tested) and all(at == int(at) for at in self.tested)
            locator = MaxNLocator(min(count, 6), steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1)
            places = locator.tick_values(self.low, self.high)
        return [(float(at), self.spell(float(at))) for at in places]

    def _at_powers(self, count: int) -> Ticks:
        least = self.low if self.kind == "log" else 1
        if least < 0.2 or (self.unit not in ("", "B") and self.high > 100 * least):
            steps = (1, 2, 5) if self.high < 100 * least and count > 3 else (1,)
            places = LogLocator(subs=steps, numticks=count + 1).tick_values(least, self.high)
            is_tiny = least < 1e-4 and not self.unit
            return [
                (at, _short_exponent(f"{at:.0e}") if is_tiny and at < 1 else self.spell(at)) for at in places
            ]
        powers = range(
            max(math.ceil(math.log2(least)), 0 if self.unit else -2), int(math.log2(self.high)) + 1
        )
        stride, is_raised = math.ceil(len(powers) / count) or 1, self.high >= 2**16 and not self.unit
        ticks = [
            (2.0**power, f"2^{power}" if is_raised and power > 0 else self.spell(2.0**power))
            for power in powers
            if (power - round(math.log2(self.anchor))) % stride == 0
            and (self.kind == "log" or power >= stride - 1)
        ]
        return ticks if self.kind == "log" else [(0, "0"), *ticks]


def _short_exponent(text: str) -> str:
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def numbers(label: str, values: Iterable[float], unit: str = "", *, from_zero: bool = False) -> Scale:
    """The scale is logarithmic where the values span a wide range."""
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
    return Scale(label, 0 if from_zero and low == 0 else low - margin, high + margin, "linear", unit, tested)


def logarithmic(label: str, values: Sequence[float], unit: str = "") -> Scale:
    """The scale spans a factor of at least two."""
    low, high = min(values), max(values)
    margin = max((high / low) ** 0.06, math.sqrt(2.2 * low / high))
    return Scale(label, low / margin, high * margin, "log", unit)


def categories(label: str, names: Sequence[str], *, may_thin: bool = False, downward: bool = False) -> Scale:
    ends = (len(names) - 0.5, -0.5) if downward else (-0.5, len(names) - 0.5)
    return Scale(label, *ends, names=names, may_thin=may_thin)


def failure_rates() -> Scale:
    return Scale("Trials that fail (%)", -0.06, 1.06, unit="%", tested=(0, 0.25, 0.5, 0.75, 1))
