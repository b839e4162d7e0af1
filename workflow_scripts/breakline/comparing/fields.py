"""An array of a run's output, which may be far larger than memory."""

import re
from dataclasses import dataclass
from typing import Any

import numpy as np

# These are whole names: of a count of steps, of that or a time, and of a particle's id.
COUNTS_STEPS = re.compile(r"(?i:(time_?|[in])?step|it|iter(ation)?|cycle|epoch)")
NAMES_A_STEP = re.compile(rf"{COUNTS_STEPS.pattern}|(?i:steps|frames?|times?)|t")
NAMES_AN_ID = re.compile(r"(?i)(\w+_)?(ids?|tags?)|gid|index|idx")
Step = int | float | None  # A float is a time or the number of a frame, with any number of steps in each.


@dataclass
class Field:
    name: str
    data: Any  # It has a shape and a dtype, and can be sliced.
    steps: np.ndarray | None = None  # These belong to its first axis.
    step: Step = None  # All of it belongs to this one.
    last_digit: float = 0  # Its largest number was printed to this place.
    least_scale: float = 0  # It is a sum that cancels, of terms that may be this large.
    ids: Any = None  # These name its rows, whose order then means nothing.
    is_column: bool = False


def as_steps(name: str, labels: np.ndarray) -> np.ndarray:
    return labels.astype(int if COUNTS_STEPS.fullmatch(name) else labels.dtype.name)
