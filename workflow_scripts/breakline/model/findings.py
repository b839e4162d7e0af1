"""What a study's trials show beyond its thresholds."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from breakline.model.boundaries import Row, Status, Threshold, Value
from breakline.model.laws import Cut
from breakline.model.outcomes import Outcome

HazardCourse = Literal["steady", "rising", "falling", "one_step", "unknown"]
FAILURES_TO_AFFIRM = 8  # It takes so many to call a rate steady.

Stack = dict[str, list[str]]  # each part's distinct values


@dataclass(frozen=True)
class Leak:
    resource: str
    per: str  # "step" or "second"
    rate: float
    rate_interval: tuple[float, float]
    intercept: float
    measured_from: float
    measured_to: float
    limit: float | None
    forecast: float | None  # the step or second at which the limit is reached
    forecast_interval: tuple[float, float] | None
    speeding_up: bool  # then the forecast, which follows a line, is only the latest moment


@dataclass(frozen=True)
class Hazard:
    rate: float  # failures per step; only an average unless the failure is memoryless
    interval: tuple[float, float]  # 95%
    failures: int
    runs: int
    steps: float  # in all runs, those that survived included
    course: HazardCourse
    earliest_step: float | None  # No failure came before this one.

    @property
    def memoryless(self) -> str:
        return {"steady": "yes", "unknown": "too few failures"}.get(self.course, "no")


@dataclass(frozen=True)
class TrialLeak:
    row: Row
    trial_id: str
    leak: Leak


@dataclass(frozen=True)
class Trend:
    """It says how a measurement grows along an axis, and where it will meet its limit."""

    row: Row
    axis: str
    metric: str
    model: str
    coefficients: tuple[float, float, float]
    limit: float | None
    meets_limit_at: float | None
    interval: tuple[float | None, float | None]
    measured: tuple[float, float]
    never_negative: bool
    predictions: list[dict[str, float]]
    curve: list[list[float]]  # at, value, low, high


@dataclass(frozen=True)
class RowSummary:
    values: Row
    fidelity: str
    outcome: Outcome | None  # its commonest failure; without evidence, why it has none
    trials: int
    failures: int


@dataclass(frozen=True)
class Gap:
    """These rows lack a full answer, for one reason."""

    cause: str
    rows: int
    values: Row = field(default_factory=dict)  # These rows have them in common, and other rows differ.


@dataclass(frozen=True)
class StackChange:
    part: str
    was: str
    now: str


@dataclass(frozen=True)
class Neighbour:
    """This is the smallest case with one setting made simpler."""

    axis: str
    value: Value
    outcome: Outcome
    runs: int
    is_nearest: bool  # False if the values between could not be tested, or fail in another way
    failures: int  # So many further runs failed as the smallest case does.


@dataclass(frozen=True)
class SideFailure:
    """A shrink met this other way of failing. The case is the simplest that showed it."""

    values: Row
    outcome: Outcome
    cause: str
    trial_id: str
    count: int


@dataclass(frozen=True)
class Untried:
    """This is the widest stretch of a setting in which a case below the smallest could hide."""

    axis: str
    first: Value
    last: Value


@dataclass(frozen=True)
class Smallest:
    row: Row
    values: Row  # of the shrunk settings
    matters: list[str]
    irrelevant: list[str]  # it fails with these at their simplest
    passes_restored: bool  # with those as reported, bar the allocation; so a larger value avoids the failure
    neighbours: list[Neighbour]
    reported: Row
    outcome: Outcome
    cause: str
    trial_id: str
    failures: int
    runs: int
    is_minimal: bool  # False if it is only the best so far
    others: list[SideFailure]
    strays: int  # like failures, at cases that passed when they were run again
    broke_in_time: bool  # after the first run all failed in another way
    must_be_small: list[str]  # of the irrelevant ones, those with which alone as reported it passes
    restored: Row  # the case that `passes_restored` speaks of
    untried: list[Untried]
    is_blurred: bool  # Smaller cases fail by chance, so sizes were not shrunk to the last digit.


@dataclass(frozen=True)
class Reduction:
    row: Row
    values: Row  # The value of each file says which of its lines are kept.
    lengths: dict[str, tuple[int, int]]  # Each file has its number of lines before and after.
    outcome: Outcome
    cause: str
    trial_id: str
    failures: int
    runs: int
    is_minimal: bool


@dataclass(frozen=True)
class Workaround:
    settings: dict[str, str]
    slowdown: float | None  # This and the next are factors, at a case that passes both ways.
    memory_factor: float | None
    priced_at: Row | None
    breaks_passing_case: bool
    values: Row  # It was shown to be a cure here.
    passes: int
    seconds: float
    largest_tried: Row | None
    only_moves_it: bool | None  # It is None where the study has no larger case.
    cautions: list[str]


@dataclass(frozen=True)
class SmallerCase:
    shape: dict[str, str]
    settings: dict[str, str]
    runs: int


@dataclass(frozen=True)
class Cures:
    """It says what other settings do to one failure."""

    values: Row
    outcome: Outcome
    cause: str
    workarounds: list[Workaround]  # The best comes first.
    rate: tuple[int, int]  # So many runs failed without any setting, of so many.
    unhelpful: list[str]
    is_open: bool  # Some settings have passed, but in too few runs.
    smaller_case: SmallerCase | None
    overridden: list[str]  # These were not tried, since a script sets the same name.


@dataclass(frozen=True)
class Frontier:
    row: Row
    axes: list[str]
    status: Status
    cuts: list[Cut]  # the law: it fails beyond any of these or, with `needs_all`, beyond all
    needs_all: bool
    curve: list[tuple[Row, Row]]  # a pass and a failure on either side of each crossing
    outcomes: list[Outcome]  # of the failures, the commonest first
    strays: list[Row]  # points that both passed and failed
    is_cut_short: bool = False  # Cases far beyond it were too expensive to try.


@dataclass(frozen=True)
class Cliff:
    row: Row
    axis: str
    metric: str
    passes_at: Value
    fails_at: Value  # on the worse side
    factor: float  # beyond what its trend explains
    levels: tuple[float, float]  # of the metric, at those two


@dataclass(frozen=True)
class VersionChange:
    row: Row
    axis: str
    is_fix: bool
    version: str  # the earliest known to be bad or, for a fix, good again
    subject: str  # of a commit
    suspects: list[str]  # any of these may have brought the change; `version` is the last
    before: list[str]  # the latest versions known to lack it
    at: Row  # the size at which the versions differ
    outcome: Outcome
    cause: str
    trial_id: str
    message: str = ""  # the program's own
    good_fails_at: Row | None = None  # a larger size, if the limit only moved
    is_slight: bool = False  # by less than a factor of two
    is_aside: bool = False  # on the branch of the range's older end, and not in its newer one
    bad_from: str = ""  # of a fix: the oldest bad version, where those before it gave no verdict
    cliff: Cliff | None = None  # The bad one is slow, by this much.

    @property
    def is_exact(self) -> bool:
        return len(self.suspects) == 1


@dataclass(frozen=True)
class Growth:
    """A metric without a cliff goes as the axis to this power."""

    row: Row
    axis: str
    metric: str
    exponent: float
    span: tuple[Value, Value]  # over which that was measured
    is_steady: bool  # if not, the exponent is only an average


@dataclass(frozen=True)
class Excess:
    """This is the first trial along an axis whose metric lay beyond its `limit`."""

    values: Row
    metric: str
    measured: float
    limit: float
    trial_id: str


@dataclass(frozen=True)
class Spent:
    trials: int
    node_hours: float
    gpu_hours: float
    jobs: int = 0  # These are Slurm's.


@dataclass(frozen=True)
class Provenance:
    """It says when and on what a study was measured."""

    span: tuple[float, float] | None  # the starts of its first and last trials
    hosts: list[str]
    stack: Stack


class Past(NamedTuple):
    """This is a study in one campaign. They sort by age."""

    last: float
    first: float
    campaign: str
    thresholds: list[Threshold]
    stack: Stack
