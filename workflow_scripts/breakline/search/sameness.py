"""Whether two failures are the same."""

from collections.abc import Iterable
from dataclasses import dataclass

from breakline.model.outcomes import Outcome


@dataclass(frozen=True)
class Failure:
    """This is how a trial failed, less what differs between runs of one bug: sizes, ranks and paths."""

    outcome: Outcome
    message: str = ""
    exception: str = ""  # the type that the message names
    codes: tuple[str, ...] = ()  # the error codes in its message
    status: int = 0  # It is 0 where a launcher has hidden it.
    raised_at: str = ""  # the line of an exception that has no message
    places: frozenset[str] = frozenset()  # where the ranks of a hang wait; empty if that is unknown
    is_rejection: bool = False  # it reads like a refusal of the arguments
    is_clash: bool = False  # it reads like software that does not fit together
    is_named: bool = False  # a pattern or a condition of the study describes it

    def is_same(self, other: "Failure", *, across_versions: bool = False) -> bool:
        """Versions reword their messages and move their lines, but seldom change the type of an exception."""
        if (self.outcome, self.exception) != (other.outcome, other.exception):
            return False
        if across_versions:
            return self.is_named == other.is_named
        if (self.message, self.codes, self.raised_at) != (other.message, other.codes, other.raised_at):
            return False
        if self.status and other.status and self.status != other.status:
            return False
        # With fewer ranks, some of the places stay empty.
        return self.places <= other.places or other.places <= self.places

    def is_among(self, others: Iterable["Failure"]) -> bool:
        return any(map(self.is_same, others))


class DistinctFailures:
    """It lets the first of each failure stand for all that are the same, so that they can be counted."""

    def __init__(self, *, across_versions: bool = False) -> None:
        self._across_versions = across_versions
        self._firsts: list[Failure] = []

    def first_like(self, failure: Failure) -> Failure:
        for first in self._firsts:
            if first.is_same(failure, across_versions=self._across_versions):
                return first
        self._firsts.append(failure)
        return failure
