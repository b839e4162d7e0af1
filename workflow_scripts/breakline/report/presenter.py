"""The interface behind which the words and figures of each kind of inquiry stand."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, Generic, NamedTuple, TypeVar, cast

from breakline.engine.answers.answer import Answer
from breakline.kinds.inquiry import Inquiry
from breakline.model.boundaries import Row
from breakline.model.outcomes import Outcome
from breakline.report.words.claims import Claim
from breakline.report.words.wording import case_words, excess_words
from breakline.units import plural

InquiryType = TypeVar("InquiryType", bound=Inquiry)


class NamedFailure(NamedTuple):
    """A failing trial that gets a bug report."""

    trial_id: str
    passing: Row | None  # These are the values of the case to show beside it.
    explanation: Sequence[str] = ()  # It stands in the place of the study's answer.
    where: str = ""  # The title ends with this.
    culprits: Sequence[str] = ()  # Of all the suspects, the report shows only these.


class Presenter(ABC, Generic[InquiryType]):
    figures: Sequence[str]  # These are functions in report/figures/.
    has_lanes = False  # Its thresholds lie along one axis, so figures of several studies can show them.

    def __init__(self, answer: Answer) -> None:
        self.answer, self.matrix = answer, answer.matrix
        self.inquiry = cast(InquiryType, answer.inquiry)

    @abstractmethod
    def claims(self) -> Iterator[Claim]:
        """Yield where trials failed. Without any claim, the failures are only counted."""

    def claims_without_failure(self, count: str) -> list[Claim]:
        """Return the answer where `count` says how many trials passed."""
        excesses = self.answer.findings.beyond_limits
        return [Claim(f"{count}, but {excess_words(self.answer, excesses[0])}" if excesses else count)]

    def caveats(self) -> Iterable[str]:
        """Return words for the end of the headline."""
        return ()

    def details(self) -> Iterable[str]:
        """Return lines for the summary and the page."""
        return ()

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        """Yield lines that take the place of the page's table in the summary, after the answers `told`."""
        observed = [each for row in self.answer.measured_rows for each in self.answer.store.observed(row)]
        if count := sum(each.end.ended_early for each in observed):
            yield f"Ended {plural(count, 'trial')} early; a late failure at only their values would be missed"
        if skips := [
            each for each in observed if each.outcome is Outcome.SKIPPED and not each.end.ended_early
        ]:
            example = f"{case_words(skips[-1].values)}: {skips[-1].diagnosis.cause}"
            yield f"Went round {plural(len(skips), 'skipped trial')}, such as {example}"

    def findings_fields(self) -> dict[str, object]:
        """Return this kind's own entries of findings.json."""
        return {}

    def files(self) -> dict[str, str]:
        """Return the text of further files for the study's results, by their names."""
        return {}

    def named_failures(self) -> list[NamedFailure] | None:
        """Return the failures that get a bug report, or None to have the cheapest of each kind picked."""
        return None


def presenter_of(answer: Answer) -> Presenter[Any]:
    kind: type[Presenter[Any]] = import_module(f"breakline.report.presenters.{answer.matrix.kind}").PRESENTER
    return kind(answer)
