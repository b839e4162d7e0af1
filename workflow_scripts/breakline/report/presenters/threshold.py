"""A search along one axis in words and figures."""

from collections.abc import Collection, Iterator

from breakline.model.boundaries import Status, Threshold
from breakline.model.outcomes import Outcome
from breakline.report.presenters.along_axes import AlongAxesPresenter
from breakline.store.measured import Measured
from breakline.text import describe_row


class ThresholdPresenter(AlongAxesPresenter):
    figures = ("lanes:outcomes", *AlongAxesPresenter.figures, "lanes:before_after")

    def row_lines(self, told: Collection[str]) -> Iterator[str]:
        yield from super().row_lines(told)
        if trial := next(filter(None, map(self._possible_usage_error, self.answer.thresholds)), None):
            how = "a `skipped` pattern" if self.answer.store.folder else "a return of 'skipped'"
            yield (
                f"The error at {describe_row(trial.values)} may be a usage error: {trial.diagnosis.cause}. "
                f"If so, mark such values with {how} or with `exclude`, and the search goes round them"
            )

    def _possible_usage_error(self, line: Threshold) -> Measured | None:
        """An error beside another kind of failure may be no bug, if it strikes by rule or at the low end."""
        if line.outcome is not Outcome.ERROR or line.status is Status.BAND:
            return None
        evidence = self.answer.store.evidence(line.row)
        errors = {each.values[line.axis]: each for each in evidence[::-1] if each.outcome is Outcome.ERROR}
        if line.fails_at not in errors:
            return None
        trial = errors[line.fails_at]
        kinds = {each.outcome for each in self.answer.thresholds if each.outcome and each.outcome.is_failure}
        is_by_rule_or_low = line.fails_when or self.matrix.search(line.row).ends()[0] in errors
        says_so = "usage" in trial.diagnosis.cause.lower()
        return trial if line.is_rejection or says_so or (len(kinds) > 1 and is_by_rule_or_low) else None


PRESENTER = ThresholdPresenter
