"""The numbers that laws are made of, at given values of the axes."""

import contextlib
from collections.abc import Mapping
from typing import Any

from breakline.laws.products import ITEMSIZE
from breakline.study.expressions import expression, itemsize
from breakline.study.matrix import Matrix


def law_values(matrix: Matrix, values: Mapping[str, Any]) -> dict[str, Any]:
    """Return the values that laws are made of: numbers as numbers, and the item size of a type's name."""
    found = matrix.as_numbers(values)
    for name, value in values.items():
        if "type" in name.lower() or name.lower() == "precision":
            with contextlib.suppress(ValueError):
                found.setdefault(ITEMSIZE, itemsize(value))
    return found


def law_quantities(matrix: Matrix, values: Mapping[str, Any]) -> dict[str, float]:
    found = matrix.quantities(values).items()
    return {
        name: value for name, value in found if isinstance(value, int | float) and not isinstance(value, bool)
    }


def evaluate(matrix: Matrix, quantity: str, values: Mapping[str, Any]) -> float | None:
    """Return the value of a quantity that is declared, or that is a formula of the axes."""
    known = law_values(matrix, values)
    if quantity in matrix.study.quantities:
        return law_quantities(matrix, known).get(quantity)
    with contextlib.suppress(ValueError):
        found = expression(quantity)(known)
        return found if isinstance(found, int | float) else None
    return None
