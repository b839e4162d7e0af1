"""The trial that would tell rival laws apart."""

import math
from collections.abc import Iterator, Sequence
from itertools import product

from breakline.laws.products import ITEMSIZE, Product
from breakline.model.laws import Cut, Level, Levels, QuantitiesOf

FACTORS = (1, 2, 1 / 2, 4, 1 / 4, 32, 1 / 32)
MOST_AXES = 4


def separating_trial(
    cuts: Sequence[Cut], starts: Sequence[Levels], axes: Sequence[str], quantities_of: QuantitiesOf
) -> dict[str, Level] | None:
    """Return axis values, near one of `starts`, at which the rivals' predictions divide most evenly."""
    if len(cuts) < 2:
        return None
    best, best_division = None, 0
    for values in _variations(starts, axes[:MOST_AXES]):
        declared = quantities_of(values)
        predictions = [
            cut.fails_at(declared.get(cut.quantity, _generated_value(cut.quantity, values))) for cut in cuts
        ]
        division = predictions.count(True) * predictions.count(False)
        if division > best_division:
            best = {name: value for name, value in values.items() if name != ITEMSIZE}
            best_division = division
        if division == len(cuts) ** 2 // 4:
            break
    return best


def _generated_value(name: str, values: Levels) -> float:
    try:
        return float(Product.parse(name).of(values))
    except (KeyError, TypeError, ValueError, ZeroDivisionError):
        return math.nan


def _variations(starts: Sequence[Levels], axes: Sequence[str]) -> Iterator[Levels]:
    """Yield the starts with one or two axes scaled, the mildest changes first."""
    changes = [factors for factors in product(FACTORS, repeat=len(axes)) if len(axes) - factors.count(1) <= 2]
    for factors in sorted(changes, key=lambda factors: sum(abs(math.log(factor)) for factor in factors)):
        for start in starts:
            scaled = {axis: _scale(start[axis], factor) for axis, factor in zip(axes, factors, strict=True)}
            yield {**start, **scaled}


def _scale(value: Level, factor: float) -> Level:
    if isinstance(value, int):
        return max(round(value * factor), min(value, 1))
    return float(value) * factor
