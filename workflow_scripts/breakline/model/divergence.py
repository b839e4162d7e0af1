"""Where two runs differ, and whether that is only round-off."""

from dataclasses import dataclass
from enum import StrEnum, auto

Key = tuple[str, str]  # It has a file and a field, with a star in place of any step.


class Likeness(StrEnum):
    """The gravest comes last."""

    IDENTICAL = auto()
    ROUND_OFF = auto()
    CANNOT_TELL = auto()
    DIFFERS = auto()

    @property
    def gravity(self) -> int:
        return list(Likeness).index(self)


class Reason(StrEnum):
    NUMBERS = auto()
    TOLERATED = auto()
    NOT_A_NUMBER = auto()
    MISSING = auto()  # The reference has it, and the other run lacks it.
    EXTRA = auto()
    SHAPE = auto()
    LENGTH = auto()
    BYTES = auto()
    WORDS = auto()  # One run says that it has passed, and the other does not.
    PRINTED_COUNT = auto()  # It differs beside identical files, so it may only describe the run.
    PRINTED_RESULT = auto()  # It differs beside identical steps.
    UNREADABLE = auto()
    ONE_FOR_EACH_RANK = auto()
    VARIES_BY_ITSELF = auto()
    NOTHING = auto()
    GONE = auto()  # The files of one run are no longer kept.


@dataclass(frozen=True)
class Difference:
    """This is of one field, or of a whole file."""

    verdict: Likeness
    file: str = ""
    field: str = ""
    step: int | float | None = None
    reason: Reason = Reason.NUMBERS
    size: float = 0  # It is relative to the field's largest value: at `step`, or else the largest of all.
    place: str = ""
    on_edges_of: int = 0  # The places lie between so many ranks.
    detail: str = ""
    curve: tuple[tuple[float, float], ...] = ()  # Each point has a step and a size.


@dataclass(frozen=True)
class Divergence(Difference):
    """It reads as the difference that decides, and holds those of all fields."""

    fields: tuple[Difference, ...] = ()
    identical_fields: int = 0
    left_aside: tuple[str, ...] = ()

    @property
    def noisy(self) -> list[Key]:
        """Return what varies by itself, if both runs were of one trial."""
        read = (each for each in self.fields if each.reason is not Reason.UNREADABLE)
        return sorted({(each.file, each.field) for each in read if each.verdict is not Likeness.ROUND_OFF})
