"""What a campaign has to show as a whole, decided without loading the plotting libraries."""

from collections.abc import Sequence
from pathlib import Path

from breakline.report.study_results import StudyResults, has_tables
from breakline.results.wording import VERBS

_MOST_CAMPAIGNS = 20


def merits_overview(studies: Sequence[Path]) -> bool:
    return len(studies) > 1 and any(
        set(StudyResults(each).findings["outcomes"]) & set(VERBS) for each in studies
    )


def history_of(study: Path) -> list[StudyResults]:
    """The study in sibling campaigns, oldest first and ending with this one; empty if that shows nothing.

    Later campaigns are left out, so that running another never changes this one's figures.
    """
    own = StudyResults(study)
    if not own.findings["measured"] or not own.across:
        return []

    def age(results: StudyResults) -> tuple[str, str, str]:
        first, last = results.findings["measured"]
        return last, first, results.folder.parent.name

    folders = (campaign / study.name for campaign in study.parents[1].iterdir())
    siblings = (StudyResults(folder) for folder in folders if folder != study and has_tables(folder))
    earlier = [
        each
        for each in siblings
        if each.findings["measured"]
        and age(each) < age(own)
        and set(each.matrix.axes) == set(own.matrix.axes)
    ]
    history = [*sorted(earlier, key=age), own][-_MOST_CAMPAIGNS:]
    if not earlier:
        return []
    lines = (line for each in history for line in each.thresholds)
    return history if any(line["axis"] == own.across and line["fails_at"] for line in lines) else []
