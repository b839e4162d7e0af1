"""Cliffs in words and figures. They are boundaries like any other, so only their lack needs words."""

from collections.abc import Iterator

from breakline.kinds.cliff.courses import growth_words
from breakline.kinds.cliff.inquiry import Cliffs
from breakline.kinds.cliff_grid.inquiry import CliffGrid
from breakline.model.findings import Cliff, Growth
from breakline.model.outcomes import Outcome
from breakline.report.presenters.along_axes import AlongAxesPresenter
from breakline.report.presenters.threshold import ThresholdPresenter
from breakline.report.words.statements import Statement


class CoursePresenter(AlongAxesPresenter[Cliffs | CliffGrid]):
    def cliffs(self) -> list[Cliff]:
        return [cliff for course in self.inquiry.courses for cliff in course.cliffs]

    def caveats(self) -> Iterator[str]:
        """A number that falls at a larger size may be a rate, and then the other side is the slow one."""
        name = self.matrix.study.cliff or ""
        metric = self.matrix.study.metrics.get(name)
        slow = (each for each in self.answer.thresholds if each.outcome is Outcome.SLOW)
        sides = [each.ends for each in slow if len(each.ends) == 2 and each.axis in self.matrix.numeric]
        if metric and not metric.better and any(float(fails) < float(passes) for passes, fails in sides):
            yield f"if a lower {name} is better; else say `better: higher`, or --better {name}=higher"

    def _growths(self) -> list[Growth]:
        return [course.growth for course in self.inquiry.courses if course.growth]

    def statements_without_failure(self, count: str) -> list[Statement]:
        if self.answer.findings.beyond_limits or not self._growths():
            return super().statements_without_failure(count)
        return [
            Statement(f"no cliff: {self.answer.prefix(each.row)}{growth_words(each)}")
            for each in self._growths()
        ]

    def findings_fields(self) -> dict[str, object]:
        return {"cliffs": self.cliffs(), "growth": self._growths()}


class CliffPresenter(CoursePresenter, ThresholdPresenter[Cliffs | CliffGrid]):
    pass


PRESENTER = CliffPresenter
