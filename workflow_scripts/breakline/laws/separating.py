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
    """Axis values, near one of `starts`, where the rivals' predictions divide most evenly."""
    best, best_division = None, 0
    for values in _variations(starts, axes[:MOST_AXES]) if len(cuts) > 1 else ():
        declared = quantities_of(values)
        predictions = [
            _predicts_failure(cut, declared.get(cut.quantity, _generated_value(cut.quantity, values)))
            for cut in cuts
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
    """The starts with one or two axes scaled, the mildest changes first."""
    changes = [factors for factors in product(FACTORS, repeat=len(axes)) if len(axes) - factors.count(1) <= 2]
    for factors in sorted(changes, key=lambda factors: sum(abs(math.log(factor)) for factor in factors)):
        for start in starts:
            scaled = {axis: _scale(start[axis], factor) for axis, factor in zip(axes, factors, strict=True)}
            yield {**start, **scaled}


def _scale(value: Level, factor: float) -> Level:
    if isinstance(value, int):
        return max(round(value * factor), min(value, 1))
    return float(value) * factor


def _predicts_failure(cut: Cut, quantity: float) -> bool | None:
    """None inside the bracket, where the law predicts nothing."""
    sign = 1 if cut.failing_side == "above" else -1
    if sign * quantity <= sign * cut.passes_to:
        return False
    if cut.passes_again_from is not None and quantity > (cut.fails_from + cut.passes_again_from) / 2:
        return None
    return True if sign * quantity >= sign * cut.fails_from else None
