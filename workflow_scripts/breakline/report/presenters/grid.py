"""A grid in words and figures."""

from collections.abc import Iterator, Sequence

from breakline.analysis.leak_words import describe_leak
from breakline.model.boundaries import Threshold
from breakline.model.outcomes import Outcome
from breakline.report.presenters.along_axes import AlongAxesPresenter
from breakline.report.words.claims import Claim
from breakline.report.words.wording import VERBS, shown


class GridPresenter(AlongAxesPresenter):
    figures = ("cells:outcomes", *AlongAxesPresenter.figures, "estimates:scaling", "estimates:before_after")

    def claims_beside_laws(self, failing: Sequence[Threshold]) -> Iterator[Claim]:
        if not self.inquiry.laws and (leak := self._leak()):
            yield leak
            failing = [
                each for each in failing if not any(each.row.items() <= row.items() for row in leak.rows)
            ]
        yield from super().claims_beside_laws(failing)

    def _leak(self) -> Claim | None:
        """Word the first leak that has a forecast, with how it ended where a run went that far."""
        if not (leaks := [each for each in self.answer.findings.leaks if each.leak.forecast]):
            return None
        leak = leaks[0].leak
        own = [each for each in leaks if each.leak.resource == leak.resource]
        rows, ids = list({str(each.row): each.row for each in own}.values()), {each.trial_id for each in own}
        trials = (each for each in self.answer.trials if each.id in ids and each.end.steps)
        ended = next((each for each in trials if each.outcome not in (Outcome.LEAK, Outcome.PASS)), None)
        if not ended:
            are_alike = len({describe_leak(each.leak) for each in own}) == 1
            return Claim(f"leaks {describe_leak(leak)}", rows if are_alike else rows[:1])
        exact = ended.number("failed_step")
        moment = f"at step {shown(exact)}" if exact else f"after step {shown(ended.end.steps)}"
        words = f"leaks {leak.resource.replace('_', ' ')}, and a long run {VERBS[ended.outcome]} {moment}"
        if leak.per == "step":
            words += f" (forecast: {shown(round(leak.forecast or 0))})"
        return Claim(words, rows)


PRESENTER = GridPresenter
