"""What an inquiry into suspects finds."""

from dataclasses import dataclass

from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome


@dataclass(frozen=True)
class TriedSet:
    names: list[str]
    values: Row
    outcome: Outcome  # this and the next two are of its first failure, or else of its first run
    cause: str
    trial_id: str
    failures: int
    runs: int


@dataclass(frozen=True)
class Culprit:
    """This is one item, or several that fail only together."""

    names: list[str]
    axes: list[str]  # of each
    inseparable: list[str]  # those of them without which the others could not be tested
    failing: TriedSet
    passing: TriedSet  # a like set, without one of them
    with_them: tuple[int, int]  # failures and runs, in all sets that hold no other culprit
    without_them: tuple[int, int]
    confidence: float


@dataclass(frozen=True)
class Accusation:
    """These are the culprits of one row."""

    row: Row
    culprits: list[Culprit]
    doubtful: list[Culprit]  # singled out, but by too few runs
    cleared: TriedSet | None  # the rest, if it passes
    failing_anyway: list[TriedSet]  # the good side; or sets of so many hosts, whichever they are
    smallest_so_far: TriedSet | None  # of the failing sets that no culprit explains, while it is unfinished
    other_failures: list[TriedSet]  # those sets, once it is finished
    untested: dict[str, str]  # each with the reason
    is_finished: bool


@dataclass(frozen=True)
class BadHost:
    """A boundary's failure turned out to follow this host."""

    name: str
    at: Row
    outcome: Outcome
    with_it: tuple[int, int]  # failures and runs
    without_it: tuple[int, int]
