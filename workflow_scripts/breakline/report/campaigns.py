"""The figures of a campaign as a whole. The plotting libraries load only if there is one to draw."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from breakline.engine.answers.answer import Answer
from breakline.errors import UserError
from breakline.model.findings import Past, Stack
from breakline.report.study_results import StudyResults
from breakline.store.campaigns import thaw
from breakline.store.store import Store
from breakline.study.schema import Figures

if TYPE_CHECKING:
    from breakline.report.figures.overview import Finding

_MOST_CAMPAIGNS = 20


def _past(answer: Answer, folder: Path) -> Past | None:
    if not (span := answer.provenance.span):
        return None
    return Past(span[1], span[0], folder.parent.name, answer.thresholds, answer.provenance.stack)


def history_of(results: StudyResults, folder: Path) -> list[Past]:
    """The study in sibling campaigns, oldest first and ending with this one; empty if that shows nothing.

    Later campaigns are left out, so that running another never changes this one's figures.
    """
    if not (own := _past(results.answer, folder)) or not results.across or not results.presenter.has_lanes:
        return []
    earlier = []
    for sibling in {campaign / folder.name for campaign in folder.parents[1].iterdir()} - {folder}:
        with suppress(UserError, OSError):  # it lacks this study, or is no concern of this run
            matrix = thaw(sibling)
            past = set(matrix.axes) == set(results.matrix.axes) and _past(
                Answer(Store(matrix, sibling)), sibling
            )
            earlier += [past] if past and past < own else []
    history = [*sorted(earlier), own][-_MOST_CAMPAIGNS:]
    lines = (line for each in history for line in each.thresholds)
    has_failed = any(line.axis == results.across and line.fails_at is not None for line in lines)
    return history if earlier and has_failed else []


class CampaignFigures:
    def __init__(self, folder: Path, *, with_overview: bool) -> None:
        self._folder, self._with_overview = folder, with_overview
        self._findings: list[Finding] = []
        self._stacks: dict[str, Stack] = {}

    def add(self, results: StudyResults, study: Path) -> None:
        if self._with_overview:
            from breakline.report.figures.overview import findings_of

            self._findings += findings_of(results)
            self._stacks[results.name] = results.stack
        if history := history_of(results, study):
            from breakline.report.drawing.style import theme
            from breakline.report.figures.history import history_chart

            with theme(results.style):
                history_chart(results, history).save(self._folder)

    def finish(self) -> None:
        if self._findings:
            from breakline.report.drawing.style import theme
            from breakline.report.figures.overview import overview_chart

            with theme(Figures()):
                for width in ("double", "single"):
                    overview_chart(self._findings, self._stacks, width).save(self._folder)
