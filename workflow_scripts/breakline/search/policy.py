"""How hard every kind of inquiry looks, how often it repeats a trial, and when it must stop."""

import math
from dataclasses import dataclass
from typing import Literal

Effort = Literal["quick", "normal", "thorough"]


@dataclass(frozen=True)
class Care:
    """This is what an effort buys."""

    passing_gap: float  # the most octaves left untested among passes
    failing_gap: float  # likewise among failures, each of which may cost a timeout
    attempts: int  # runs of a reported case, before it is said not to fail
    confirmations: int  # runs of the failing case that an answer names
    versions_scanned: int  # before none is said to fail
    versions_between: int  # besides the ends, once a failure is known
    measuring_gap: float  # octaves between the values at which a metric is measured
    survey_share: float  # of a frontier's usual trials
    makes_checks: bool = True  # whether it looks for what no trial has hinted at


CARE: dict[Effort, Care] = {
    "quick": Care(4.2, 4.2, 5, 2, 9, 0, 1.5, 0.5, makes_checks=False),
    "normal": Care(3, 4.2, 15, 4, 65, 3, 1, 1),
    "thorough": Care(1, 1, 40, 8, 513, 63, 0.5, 2.5),
}
_RUNS_PER_REPEAT = 8  # by which `repeats` raises the most trials of a row


@dataclass(frozen=True)
class Policy:
    """It holds the effort and the budget of one row."""

    effort: Effort = "normal"
    repeats: int = 1
    parallel: int = 1
    allowed_trials: float = math.inf
    allowed_seconds: float = math.inf

    @property
    def care(self) -> Care:
        return CARE[self.effort]

    @property
    def runs_beside_an_answer(self) -> int:
        """Return how often each side of a boundary runs."""
        return max(self.repeats, 2)

    def most_trials(self, without_repeats: int) -> int:
        return without_repeats + _RUNS_PER_REPEAT * self.repeats

    def room(self, trials: int, seconds: float) -> float:
        """Return how many trials the budget still allows, after so many and so long."""
        if seconds >= self.allowed_seconds:
            return 0
        return self.allowed_trials - trials
