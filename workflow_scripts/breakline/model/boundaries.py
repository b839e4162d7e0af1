"""Where passes end and failures begin, along one axis."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import NamedTuple

from breakline.model.outcomes import Outcome

Value = int | str
Row = dict[str, Value]


class Status(StrEnum):
    """These come in the order in which a reader wants to see them."""

    FOUND = "found"
    BAND = "band"
    IRREGULAR = "irregular"
    ALL_FAIL = "all_fail"
    INCOMPLETE = "incomplete"
    ALL_PASS = "all_pass"

    @property
    def is_unsharp(self) -> bool:
        """Tell whether nothing is known of the values between those tried."""
        return self in (Status.BAND, Status.IRREGULAR)

    @property
    def order(self) -> int:
        return list(Status).index(self)


class FailureKind(NamedTuple):
    """This is a way of failing."""

    outcome: Outcome
    is_rejection: bool = False  # an error that reads like a refusal of the arguments


@dataclass(frozen=True)
class Observation:
    """This is one trial that is evidence, or that skipped its value."""

    value: int
    outcome: Outcome
    is_rejection: bool = False
    seconds: float = 0
    memory: tuple[int, int] = (0, 0)  # These are the peaks on the host and on the GPU.
    memory_limits: tuple[int, int] = (0, 0)  # These are 0 where they are not known.
    numbers: tuple[int, ...] = ()  # Its failure's message has these.
    ended_early: bool = False  # It passed only as far as it ran.
    forbids_early_ends: bool = False

    @property
    def kind(self) -> FailureKind:
        return FailureKind(self.outcome, self.is_rejection)


@dataclass(frozen=True)
class Rate:
    """It counts failures among the runs at low..high, with a 95% interval for the rate."""

    low: Value
    high: Value
    failures: int
    runs: int
    interval: tuple[float, float]


@dataclass(frozen=True)
class Boundary:
    """It speaks in the integers of a search: values of a range, or positions in a list."""

    status: Status
    passes_at: int | None = None
    fails_at: int | None = None
    outcome: Outcome | None = None  # how it fails at `fails_at`
    note: str = ""  # plain words: what was tried, the remainder rule, a change of failure
    rates: tuple[Rate, ...] = ()
    rule: str = ""  # for `irregular`: the values that fail are, say, "not a multiple of 1024"
    zone: tuple[int, int] | None = None  # for `irregular` without a rule: where passes and failures alternate
    strays: tuple[int, ...] = ()  # values that failed by accident, and pass when they are run again
    is_rejection: bool = False
    untested: tuple[tuple[bool, int, int], ...] = ()  # See Threshold.
    tried_span: tuple[int, int] | None = None  # where trials beyond it were too dear
    only_short_runs: tuple[int, ...] = ()  # See Threshold.

    def noting(self, note: str) -> "Boundary":
        return replace(self, note="; ".join(filter(None, (self.note, note))))


@dataclass(frozen=True)
class Threshold:
    """This is a boundary in the study's own values, and a line of thresholds.tsv."""

    row: Row  # the other axes
    axis: str  # empty if the study has none to report along
    status: Status
    passes_at: Value | None
    fails_at: Value | None
    outcome: Outcome | None
    trials: int
    fidelity: str
    note: str = ""
    fails_when: str = ""
    rates: tuple[Rate, ...] = ()
    zone: tuple[Value, ...] = ()
    strays: tuple[Value, ...] = ()
    is_rejection: bool = False  # it reads like a usage error, and the row fails in another way too
    # The widest stretch between trials among the passes, and among the failures, has a verdict and two ends.
    untested: tuple[tuple[bool, Value, Value], ...] = ()
    only_short_runs: tuple[Value, ...] = ()  # Between these two, far apart, all trials were ended early.
    highest_tried: Value | None = None  # where larger values were too dear
    lowest_tried: Value | None = None  # likewise

    @property
    def ends(self) -> list[Value]:
        return [end for end in (self.passes_at, self.fails_at) if end is not None]

    @property
    def is_bracket(self) -> bool:
        return self.status is Status.FOUND and len(self.ends) == 2

    @property
    def is_exact(self) -> bool:
        """Tell whether it lies between two whole numbers that are neighbours."""
        whole = [end for end in self.ends if isinstance(end, int)]
        return self.is_bracket and len(whole) == 2 and abs(whole[0] - whole[1]) == 1

    @property
    def is_blurred(self) -> bool:
        """Tell whether a metric wavers around its limit between the two ends."""
        return self.status is Status.FOUND and bool(self.zone)

    @property
    def is_cut_short(self) -> bool:
        return self.highest_tried is not None or self.lowest_tried is not None

    def encloses(self, value: Value) -> bool:
        """Tell whether a number lies strictly between the two ends."""
        ends = sorted(map(float, self.ends))
        return len(ends) == 2 and ends[0] < float(value) < ends[1]

    def noting(self, note: str) -> "Threshold":
        return replace(self, note="; ".join(filter(None, (self.note, note))))
