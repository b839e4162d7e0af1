"""The range of an axis, and the ticks that it may get: 2^31, 4 GiB or a row's name."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from matplotlib.ticker import LogLocator, MaxNLocator, MultipleLocator

from breakline.model.boundaries import Value
from breakline.units import format_bytes, format_count


@dataclass
class Scale:
    label: str
    low: float
    high: float
    ticks: dict[float, str]  # A chart leaves some out where it has no room for all.
    kind: str = "linear"  # It is "symlog" where a wide range includes 0, or else "log".
    anchor: int = 0  # The tick with this index is never left out.
    has_names: bool = False
    place: Callable[[Value], float] = float
    axis: str = ""  # It shows this axis of a study.


def spell(value: float, unit: str = "") -> str:
    if unit == "B":
        return format_bytes(value)
    if unit == "%":
        return f"{100 * value:g}"
    text = format_count(float(f"{value:.12g}"))
    return text if len(text) < 10 or "^" in text else _short_exponent(f"{value:.6g}")


def _short_exponent(text: str) -> str:
    return text.replace("e+0", "e").replace("e+", "e").replace("e-0", "e-")


def _ticks(low: float, high: float, unit: str, kind: str, *, is_whole: bool) -> dict[float, str]:
    if kind == "linear" or 0 < high < 8 * low:
        locator = MaxNLocator(6, steps=[1, 2, 5, 10], integer=is_whole, min_n_ticks=1)
        step = 2 ** max(math.ceil(math.log2((high - low) / 7)), 0)
        places = (MultipleLocator(step) if unit == "B" else locator).tick_values(low, high)
    elif kind == "log" and (low < 0.2 or unit not in ("", "B")):
        places = LogLocator(subs=(1, 2, 5) if high < 100 * low else (1,), numticks=99).tick_values(low, high)
        if low < 1e-4 and not unit:
            return {at: _short_exponent(f"{at:.0e}") if at < 1 else spell(at) for at in places}
    else:
        powers = range(1 if kind == "symlog" else 0 if is_whole else -2, int(math.log2(high)) + 1)
        is_raised = high >= 2**16 and not unit
        ticks = {2.0**at: f"2^{at}" if is_raised and at > 0 else spell(2.0**at, unit) for at in powers}
        return {0: "0", **ticks}
    return {float(at): spell(at, unit) for at in places}


def numbers(
    label: str,
    values: Iterable[float],
    unit: str = "",
    *,
    from_zero: bool = False,
    is_logarithmic: bool = False,
    anchor: float = 0,
) -> Scale:
    """Return a scale that holds the values. It is logarithmic anyway where they span a wide range."""
    distinct = sorted(set(map(float, values))) or [0.0, 1.0]
    low, high = distinct[0], distinct[-1]
    if low > 0 and (is_logarithmic or high / low >= (64 if from_zero else 16)):
        margin = max((high / low) ** 0.06, math.sqrt(2.2 * low / high))
        kind, low, high = "log", low / margin, high * margin
    elif low == 0 and high > 1 and distinct[1] >= 1 and high / distinct[1] > 256 and not from_zero:
        kind, low, high = "symlog", -0.5, high**1.05
    else:
        low = min(low, 0) if from_zero else low
        margin = 0.07 * (high - low) or 0.5 * abs(high) or 1
        kind, low, high = "linear", 0 if from_zero and low == 0 else low - margin, high + margin
    is_whole = unit != "%" and all(value.is_integer() for value in distinct)
    every = _ticks(low, high, unit, kind, is_whole=is_whole)
    ticks = {at: text for at, text in every.items() if low <= at <= high}
    distances = [abs(at - anchor) for at in ticks] or [0]
    return Scale(label, low, high, ticks, kind, distances.index(min(distances)))


def names(label: str, texts: Sequence[str], *, downward: bool = False) -> Scale:
    """Return a scale with these at 0, 1 and so on. Running downward, it is a list and shows them all."""
    low, high = (len(texts) - 0.5, -0.5) if downward else (-0.5, len(texts) - 0.5)
    # Counted from 1, an axis has its round values at the ends of round stretches.
    return Scale(label, low, high, dict(enumerate(texts)), anchor=-1, has_names=True)


def failure_rates() -> Scale:
    return numbers("Trials that fail (%)", [0, 1], "%")
