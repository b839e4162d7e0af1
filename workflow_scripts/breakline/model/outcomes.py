"""How a trial ends."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from enum import StrEnum


class Outcome(StrEnum):
    PASS = "pass"
    WRONG = "wrong"
    ERROR = "error"
    CRASH = "crash"
    OOM = "oom"
    HANG = "hang"
    TIMEOUT = "timeout"
    LEAK = "leak"
    SLOW = "slow"
    INFRASTRUCTURE = "infrastructure"
    SKIPPED = "skipped"

    @property
    def is_evidence(self) -> bool:
        """Tell whether the outcome says anything about the program."""
        return self is not Outcome.INFRASTRUCTURE and self is not Outcome.SKIPPED

    @property
    def is_failure(self) -> bool:
        return self is not Outcome.PASS and self.is_evidence


AT_A_LIMIT = {Outcome.OOM, Outcome.TIMEOUT}  # Peak memory and time vary a little from run to run.


def failures_in(counts: Mapping[Outcome, int]) -> int:
    return sum(count for outcome, count in counts.items() if outcome.is_failure)


def commonest_failure(counts: Mapping[Outcome, int]) -> Outcome | None:
    return max((outcome for outcome in counts if outcome.is_failure), key=counts.__getitem__, default=None)


def agreed(outcomes: Iterable[Outcome | None]) -> Outcome | None:
    distinct = set(outcomes)
    return distinct.pop() if len(distinct) == 1 else None


@dataclass(frozen=True, slots=True)
class Diagnosis:
    """This is an outcome with its cause."""

    outcome: Outcome
    cause: str = ""
    retry: bool = False  # a fault that may pass
    line: int | None = None  # in the trial's log, from 1
    rank: int | None = None
    others_waited: bool = False  # that rank raised an exception, and the job did not end
    quoted: str = ""  # the program's own words in the cause
    status: int = 0  # It is given as by a shell, where it is the program's own.
    place: str = ""  # The program's message names this file and line.
    cure: str = ""  # Slurm would take the job with this setting.
    by_pattern: bool = False  # one of the study's patterns decided it
    lacking: tuple[
        tuple[str, str], ...
    ] = ()  # the hosts for want of which it was skipped, each with the reason

    def __str__(self) -> str:
        return f"{self.outcome}: {self.cause}" if self.cause else self.outcome


def passing_fault(cause: str) -> Diagnosis:
    """Something outside the program interfered, and may not do so again."""
    return Diagnosis(Outcome.INFRASTRUCTURE, cause, retry=True)
