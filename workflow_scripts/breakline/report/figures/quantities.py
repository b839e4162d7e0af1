"""A law's quantity in a figure, and where along an axis the law puts the boundary."""

import math

from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Row, Value
from breakline.model.laws import Law
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import shown
from breakline.search.ranges import first_where


def middle(law: Law) -> float:
    low, high = law.bracket
    return math.sqrt(low * high) if low > 0 else (low + high) / 2


def spelt(results: StudyResults, quantity: str) -> str:
    return results.style.labels.get(quantity) or quantity.replace("**", "^").replace(
        "*", " \N{MULTIPLICATION SIGN} "
    )


def law_key(results: StudyResults, law: Law) -> str:
    low, high = law.bracket
    return f"law: {spelt(results, law.quantities[0])} between {shown(low)} and {shown(high)}"


def crossing(results: StudyResults, law: Law, values: Row) -> Value | None:
    """The searched value at which a row meets the law, if it does within its range."""
    matrix, target = results.matrix, middle(law)
    search = matrix.search(values)

    def is_above(number: int) -> bool | None:
        found = evaluate(matrix, law.quantities[0], {**values, results.across: search.value(number)})
        return None if found is None else found > target

    low, high, _ = search.span
    if search.values or {start := is_above(low), is_above(high)} != {True, False}:
        return None
    return search.value(first_where(lambda number: is_above(number) != start, low, high))
