"""Works out a law's quantity for any trial, and where along an axis the law puts the boundary."""

import math
import re
from collections.abc import Mapping
from typing import Any

from breakline.report.study_results import Line, StudyResults
from breakline.results.row_search import law_quantities, law_values
from breakline.results.wording import shown
from breakline.study.matrix import Matrix

Law = Mapping[str, Any]


def evaluate(matrix: Matrix, quantity: str, values: Mapping[str, Any]) -> float | None:
    """`quantity` is declared, an axis, or a product or ratio of axes."""
    known = law_values(matrix, values)
    if quantity in matrix.study.quantities:
        return law_quantities(matrix, known).get(quantity)
    result: float = 1
    for operator, name in re.findall(r"([*/]?)(\w+)", quantity):
        factor = known.get(name)
        if not isinstance(factor, int | float) or (operator == "/" and not factor):
            return None
        result = result / factor if operator == "/" else result * factor
    return result


def bracket(law: Law) -> tuple[float, float]:
    low, high = sorted((law["cuts"][0]["passes_to"], law["cuts"][0]["fails_from"]))
    return low, high


def middle(law: Law) -> float:
    low, high = bracket(law)
    return math.sqrt(low * high) if low > 0 else (low + high) / 2


def spelt(results: StudyResults, quantity: str) -> str:
    return results.style.labels.get(quantity) or quantity.replace("*", " \N{MULTIPLICATION SIGN} ")


def law_key(results: StudyResults, law: Law) -> str:
    low, high = bracket(law)
    return f"law: {spelt(results, law['quantities'][0])} between {shown(low)} and {shown(high)}"


def crossing(results: StudyResults, law: Law, row: Line) -> int | None:
    """The searched value at which a row meets the law, if it does within its range."""
    matrix, values, target = results.matrix, results.values(row), middle(law)
    search = matrix.search(values)
    if search.min is None or search.max is None:
        return None

    def is_above(value: int) -> bool | None:
        found = evaluate(matrix, law["quantities"][0], {**values, results.across: value})
        return None if found is None else found > target

    low, high = search.min, search.max
    start = is_above(low)
    if {start, is_above(high)} != {True, False}:
        return None
    while high - low > 1:
        half = (low + high) // 2
        low, high = (half, high) if is_above(half) == start else (low, half)
    return high
