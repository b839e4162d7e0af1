"""The tools under which a trial may run again, and what they report."""

from dataclasses import dataclass
from enum import StrEnum, auto

from breakline.model.boundaries import Row


class Tool(StrEnum):
    """The one that tells most comes first. Values are part of the stored format."""

    SANITIZERS = auto()  # built again with UBSan, ASan and Fortran's checks
    ADDRESSES = auto()  # likewise without those checks, which end a run at their first finding
    CUDA = "compute-sanitizer"
    OPENCL = "oclgrind"
    VALGRIND = auto()
    DEBUG = auto()  # as PLAIN, and built again with line numbers
    PLAIN = auto()  # as it is, with a handler for fatal signals and a hook for Python's warnings

    @property
    def slowdown(self) -> int:
        """Return how many times slower a run is under this tool, at worst."""
        return 5 if self.has_sanitizers else 50 if self.wraps_the_program else 1

    @property
    def builds_again(self) -> bool:
        return self.has_sanitizers or self in (Tool.DEBUG, Tool.CUDA)

    @property
    def wraps_the_program(self) -> bool:
        return self in (Tool.CUDA, Tool.OPENCL, Tool.VALGRIND)

    @property
    def has_sanitizers(self) -> bool:
        return self in (Tool.SANITIZERS, Tool.ADDRESSES)


FORTRAN_CHECKS = "gfortran -fcheck"  # as its reports name it


class Gravity(StrEnum):
    NOTICE = auto()  # many programs have such, to no harm
    BAD_WRITE = auto()  # never harmless, but a run may survive it
    END = auto()  # where the run died, waits or leaks


@dataclass(frozen=True)
class ToolReport:
    tool: str  # by its own name, such as UBSan
    message: str
    file: str  # from the study's folder, if it lies there
    line: int  # It is 0 in a library without its source.
    source: str = ""  # the text of that line
    gravity: Gravity = Gravity.NOTICE


@dataclass(frozen=True)
class Origin:
    """This report of a tool may explain a failure."""

    file: str
    line: int
    tool: str
    message: str
    source: str
    fails_at: Row
    not_seen_at: Row | None  # the values by which a passing run without it differs
    already_at: Row | None  # likewise of a run that has it, and passes all the same


@dataclass(frozen=True)
class Explanation:
    """It lists the likely origins of one failing trial."""

    trial_id: str
    values: Row
    origins: list[Origin]  # the likeliest first
    ran: list[Tool]
    vanished: list[Tool]  # under which it did not fail
    unusable: dict[Tool, str]  # each with the reason
    on_both_sides: int  # reports that the passing run has too
    bad_writes: list[ToolReport]  # those of them that are no notices
