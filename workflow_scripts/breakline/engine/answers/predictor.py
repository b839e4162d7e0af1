"""What the findings say of a point that may never have run. None is the answer wherever they do not say."""

import itertools
from fractions import Fraction

from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row, Value
from breakline.model.outcomes import Outcome, agreed


def predict(inquiry: Inquiry, values: Row) -> Outcome | None:
    """An axis that is left out stands for all its planned values."""
    matrix = inquiry.matrix
    if not values.keys() >= set(matrix.free_axes):
        return None
    rows = [row for row in matrix.rows if row.items() <= (row | values).items()]
    if not rows:
        left_out = [axis for axis in matrix.row_axes if axis not in values]
        choices = itertools.product(*(matrix.columns[axis] for axis in left_out))
        rows = [dict(zip(left_out, choice, strict=True)) for choice in choices]
    return agreed(_at(inquiry, row | values) for row in rows)


def _at(inquiry: Inquiry, point: Row) -> Outcome | None:
    trials = [each for each in inquiry.as_read.history(point) if each.values == point]
    if not trials:
        return inquiry.predict(point)
    usual = (each for each in trials if each.outcome.is_evidence and each.id not in inquiry.one_offs)
    return agreed(each.outcome for each in usual)


def beyond_trials(inquiry: Inquiry, values: Row) -> dict[str, tuple[Value, Value]]:
    """Return the axes along which a point lies outside all trials, with the span of those trials."""
    spans = {}
    for axis, value in values.items():
        if axis in inquiry.matrix.numeric and inquiry.evidence:
            tried = sorted((each.values[axis] for each in inquiry.evidence), key=Fraction)
            if not Fraction(tried[0]) <= Fraction(value) <= Fraction(tried[-1]):
                spans[axis] = tried[0], tried[-1]
    return spans
