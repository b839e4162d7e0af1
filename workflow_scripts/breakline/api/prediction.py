"""`breakline predict`."""

import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from breakline.api.studies import load
from breakline.errors import UserError
from breakline.model.outcomes import Outcome
from breakline.store.campaigns import thaw
from breakline.study.expressions import read_number

_UNKNOWN = 3


def say_prediction(folder: Path, typed: Sequence[tuple[str, str]]) -> int:
    """Returns the exit status."""
    result, matrix, values = load(folder), thaw(folder), dict[str, object](typed)
    for axis, text in typed:
        with suppress(ValueError):
            is_number = axis in matrix.numeric and text not in matrix.columns[axis]
            values[axis] = read_number(text.replace(",", "")) if is_number else text
    if values.keys() <= set(matrix.axes) and (
        missing := [axis for axis in matrix.free_axes if axis not in values]
    ):
        raise UserError(f"give a value for {' and '.join(missing)} too")
    with warnings.catch_warnings(action="ignore"):
        outcome = result.predict(**values)
    print(
        " ".join(filter(None, (outcome, outcome.caveat and f"({outcome.caveat})")))
        if outcome
        else "unknown: the findings do not say"
    )
    print(f"  going by: {result.headline}")
    return _UNKNOWN if not outcome else int(Outcome(outcome).is_failure)
