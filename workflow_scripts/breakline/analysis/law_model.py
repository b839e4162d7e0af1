"""What the search for a law is given, and what it finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Value = int | float | str


@dataclass(frozen=True)
class Point:
    values: Mapping[str, Value]
    failed: bool


@dataclass(frozen=True)
class Cut:
    """Where one quantity divides the passes from the failures."""

    quantity: str
    failing_side: Literal["above", "below"]
    passes_to: float  # the passing value nearest the failures
    fails_from: float  # the failing value nearest the passes
    exact: bool = True  # False where a few points between the two lie on the wrong side
    passes_again_from: float | None = None  # where the failures form a window


@dataclass(frozen=True)
class Hypothesis:
    """A known limit that would explain the cut."""

    quantity: str
    name: str
    limit: float
    meaning: str
    within_bracket: bool  # False where it takes a small overhead to reach it


@dataclass(frozen=True)
class Law:
    quantities: tuple[str, ...]  # all that explain the data, declared ones first
    limit: float  # in the first quantity
    failing_side: Literal["above", "below"]  # in the first quantity
    cuts: tuple[Cut, ...]  # one for each of `quantities`
    hypothesis: Hypothesis | None
    separating_trial: dict[str, Value] | None
    holds_for: dict[str, tuple[Value, ...]]  # empty where it holds for every row


@dataclass(frozen=True)
class LawResult:
    law: Law | None
    ruled_out: tuple[str, ...]
    note: str
    by_group: tuple[Law, ...] = ()  # where no law is common to all; each names its group in `holds_for`
