"""How a row compares with its baseline."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum

from breakline.model.boundaries import Row, Threshold
from breakline.model.divergence import Divergence
from breakline.model.outcomes import Outcome


class Verdict(StrEnum):
    """The gravest comes first."""

    REGRESSED = "regressed"
    NOT_COMPARABLE = "not_comparable"
    INCONCLUSIVE = "inconclusive"
    FIXED = "fixed"
    IMPROVED = "improved"
    UNCHANGED = "unchanged"


@dataclass(frozen=True)
class Change:
    verdict: Verdict
    reason: str
    p_value: float | None = None
    repeats_needed: int | None = None
    metrics: tuple[str, ...] = ()  # those that the reason speaks of
    is_loss: bool = False  # the baseline had something that can no longer be compared


@dataclass(frozen=True)
class RowVerdict:
    row: Row
    change: Change
    was: Sequence[Threshold] | Counter[Outcome] = ()  # of a search, or of a grid's row
    now: Sequence[Threshold] | Counter[Outcome] = ()
    lost: bool = False  # it had evidence in the baseline, and has none now
    reworded: bool = False  # unchanged, but it fails with another message
    divergence: Divergence | None = None  # This is between the outputs of the two campaigns.


@dataclass(frozen=True)
class Baseline:
    """It names the campaign to compare with, and says whether an `inconclusive` row may pass."""

    campaign: str
    inconclusive: str = "pass"
