"""The interface behind which the words and figures of each kind of inquiry stand."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar, cast

from breakline.engine.answers.answer import Answer
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row
from breakline.report.words.statements import Statement
from breakline.report.words.wording import excess_words

InquiryType = TypeVar("InquiryType", bound=Inquiry)


class NamedFailure(NamedTuple):
    """A failing trial that an answer names, for a bug report."""

    trial_id: str
    passing: Row | None  # the values of the case to show beside it
    explanation: list[str]  # in place of the study's law; may be empty
    where: str = ""  # for its title, in place of the values that the passing case lacks
    culprits: Sequence[str] = ()  # of all the suspects, its report shows only these


class Presenter(ABC, Generic[InquiryType]):
    figures: Sequence[str]  # These are modules of report/figures/.
    has_lanes = False  # Its thresholds lie along one axis, so figures of several studies can show them.

    def __init__(self, answer: Answer) -> None:
        self.answer, self.matrix = answer, answer.matrix
        self.inquiry = cast(InquiryType, answer.inquiry)

    @abstractmethod
    def statements(self) -> list[Statement]:
        """Where trials failed. Without any, the failures are only counted."""

    def statements_without_failure(self, count: str) -> list[Statement]:
        """`count` says how many trials passed."""
        if excesses := self.answer.findings.beyond_limits:
            return [Statement(f"{count}, but {excess_words(self.answer, excesses[0])}")]
        return [Statement(count)]

    def caveats(self) -> Iterable[str]:
        """For the headline."""
        return ()

    def details(self) -> Iterable[str]:
        """For the summary and the page."""
        return ()

    def row_lines(self) -> list[str]:
        """For the summary, where the page has a table."""
        return []

    def remarks(self) -> Iterable[str]:
        """For the summary, after its rows."""
        return ()

    def findings_fields(self) -> dict[str, object]:
        """Its own in findings.json."""
        return {}

    def files(self) -> dict[str, str]:
        """Return the text of further files for the study's results, by their names."""
        return {}

    def main_axis(self) -> str | None:
        """The one that figures run along. None leaves it to the study's style and its rows."""
        style, free = self.matrix.study.figures, self.matrix.free_axes
        return style.x or next((axis for axis in free if axis != style.y), next(iter(free), None))

    def named_failures(self) -> list[NamedFailure] | None:
        """None leaves the choice to the bug reports."""
        return None

    def ruled_out(self) -> Iterable[str]:
        """For a bug report."""
        return ()

    def words_without_a_law(self) -> str:
        return "No law was found for this failure."


def presenter_of(answer: Answer) -> Presenter[Any]:
    kind: type[Presenter[Any]] = import_module(f"breakline.report.presenters.{answer.matrix.kind}").PRESENTER
    return kind(answer)
