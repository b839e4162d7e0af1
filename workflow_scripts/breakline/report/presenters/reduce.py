"""A deck that was cut down, in words and as a file."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import cast

from breakline.kinds.reduce.inquiry import Reductions
from breakline.model.findings import Reduction
from breakline.report.presenter import NamedFailure
from breakline.report.presenters.shrink import ShrinkPresenter, smallest_claim
from breakline.report.words.claims import Claim
from breakline.report.words.wording import MOST_LINES, VERBS, listed
from breakline.study.deck_parts import WHOLE
from breakline.units import plural


def _lengths(found: Reduction) -> str:
    lengths = found.lengths.items()
    return listed(
        [f"{after:,} of the {plural(before, 'line')} of {file}" for file, (before, after) in lengths]
    )


def _how_far(found: Reduction) -> str:
    if not found.is_minimal:
        return "a shorter deck may fail too"
    return "without any one of its statements it passes, or fails in another way"


class ReducePresenter(ShrinkPresenter):
    @property
    def _reductions(self) -> list[Reduction]:
        return cast(Reductions, self.answer.inquiry).reductions

    def claims(self) -> Iterator[Claim]:
        for found in self._reductions:
            words = f"{VERBS[found.outcome]} with only {_lengths(found)}"
            if case := next((each for each in self.inquiry.smallest if each.row == found.row), None):
                words = f"{smallest_claim(case).words}, with {_lengths(found)}"
            elif found.failures < found.runs:
                words += f", in {found.failures} of {found.runs} runs"
            opening = "" if found.is_minimal else "incomplete: so far "
            yield Claim(opening + words, [found.row], is_incomplete=not found.is_minimal)
        if not self._reductions:
            yield from super().claims()

    def _folder(self, found: Reduction) -> str:
        rows = self.matrix.rows
        return f"reduced/row{rows.index(found.row) + 1}" if len(rows) > 1 else "reduced"

    def details(self) -> Iterator[str]:
        if self.inquiry.smallest:
            yield from super().details()
        for found in self._reductions[:MOST_LINES]:
            prefix = self.answer.prefix(found.row)
            if not self.inquiry.smallest:
                yield f"{prefix}Cause: {found.cause}"
            files = listed([f"{self._folder(found)}/{file}" for file in found.lengths])
            yield f"{prefix}The cut deck is {files} in the results; {_how_far(found)}"

    def files(self) -> dict[str, str]:
        trials = {each.id: each.trial for each in self.answer.trials}
        return {
            str(PurePath(self._folder(found), file)): trials[found.trial_id].deck(file)
            for found in self._reductions
            for file in found.lengths
        }

    def findings_fields(self) -> dict[str, object]:
        return super().findings_fields() | {"reduced": self._reductions}

    def named_failures(self) -> list[NamedFailure] | None:
        """The settings were shrunk with the whole deck, so the passing case beside the cut one has it too."""
        shrunk = zip(self.inquiry.smallest, super().named_failures() or (), strict=False)
        of_settings = {str(case.row): named for case, named in shrunk}
        found = []
        for each in self._reductions:
            words = [f"Only {_lengths(each)} are left; {_how_far(each)}."]
            beside, where = None, f"with {_lengths(each)}"
            if named := of_settings.get(str(each.row)):
                words += ["With the whole deck:", *named.explanation]
                beside = named.passing and named.passing | dict.fromkeys(each.lengths, WHOLE)
                where = named.where or where
            found.append(NamedFailure(each.trial_id, beside, words, where))
        return found or super().named_failures()


PRESENTER = ReducePresenter
