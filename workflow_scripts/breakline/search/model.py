"""What a search is given, and what it concludes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Literal

Status = Literal["found", "band", "irregular", "all_pass", "all_fail", "incomplete"]


@dataclass(frozen=True)
class Space:
    """The values low, low + step, ... up to high."""

    low: int
    high: int
    step: int = 1
    precision: float = 0.0  # a bracket this narrow, relative to its values, is enough
    ordinal: bool = False  # the values are positions in a list, so arithmetic on them means nothing


@dataclass(frozen=True)
class Observation:
    """One trial that says something about the bug: never `infrastructure` or `skipped`."""

    value: int
    outcome: str
    steps: float | None = None  # the last step that the program reported


@dataclass(frozen=True)
class Hints:
    """What is known about a row before its first trial."""

    quantities: Mapping[str, Callable[[int], float]] = field(default_factory=dict)
    divisors: Mapping[str, int] = field(default_factory=dict)  # the row's other integer axes
    # (passes_at, fails_at) of each predicted boundary. Predictions from a law that all fail on the
    # same side are rival guesses at one boundary, the likeliest first.
    expected: tuple[tuple[int, int], ...] = ()
    from_baseline: bool = False  # `expected` was measured on this very row, in another campaign
    repeats: int = 1  # the least number of runs on each side of a boundary


@dataclass(frozen=True)
class Rate:
    """Failures among the runs at low..high, with a 95% interval for the rate."""

    low: int
    high: int
    failures: int
    runs: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Boundary:
    """A line of thresholds.tsv."""

    status: Status
    passes_at: int | None = None
    fails_at: int | None = None
    outcome: str = ""  # how it fails at `fails_at`
    note: str = ""  # plain words: what was tried, the remainder rule, a change of failure
    rates: tuple[Rate, ...] = ()
    rule: str = ""  # for `irregular`: the values that fail are, say, "not a multiple of 1024"
