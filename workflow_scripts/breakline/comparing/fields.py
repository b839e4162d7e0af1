"""An array of a run's output, which may be far larger than memory."""

import itertools
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

_PIECE = 2**21  # So many elements are read at a time.
NAMES_A_STEP = re.compile(r"(?i)(time_?)?steps?|[in]step|it|iter(ation)?s?|cycles?|epochs?|frames?|t|times?")
NAMES_AN_ID = re.compile(r"(?i)(\w+_)?(ids?|tags?)|gid|index|idx")
Index = tuple[int | slice, ...]


@dataclass
class Field:
    name: str
    data: Any  # It has a shape and a dtype, and can be sliced.
    steps: np.ndarray | None = None  # These belong to its first axis.
    step: float | None = None  # All of it belongs to this one.
    last_digit: float = 0  # Its largest number was printed to this place.
    least_scale: float = 0  # It is a sum that cancels, of terms that may be this large.
    ids: Any = None  # These name its rows, whose order then means nothing.
    may_end_sooner: bool = False  # It is a solver's history, which stops at a tolerance.


def pieces(shape: tuple[int, ...]) -> Iterator[Index]:
    """Cut an array along as few leading axes as it takes."""
    if not shape:
        yield ()
        return
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= _PIECE)
    length = max(_PIECE // max(math.prod(shape[axis + 1 :]), 1), 1)
    for outer in itertools.product(*map(range, shape[:axis])):
        for start in range(0, shape[axis], length):
            yield (*(slice(at, at + 1) for at in outer), slice(start, start + length))
