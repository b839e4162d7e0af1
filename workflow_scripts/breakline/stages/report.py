"""Draws the figures of the campaign as a whole, and writes its report.html."""

from pathlib import Path

from breakline.files import write_text
from breakline.model.outcomes import failures_in
from breakline.paths import DRAWN
from breakline.report.campaigns import CampaignFigures
from breakline.report.html.page import Page
from breakline.report.study_results import StudyResults
from breakline.results.findings_file import last_judged, open_answer
from breakline.results.ownership import OwnFiles, fresh_folder
from breakline.stages.draw import draw
from breakline.store.campaigns import study_folders


def main(campaign: str) -> None:
    """Studies are read one at a time, so that memory follows the largest and not their sum."""
    folder = Path(campaign).resolve()
    every = study_folders(folder)
    judged = {
        study: found for study in every if (found := last_judged(study)) and (study / "trials.tsv").exists()
    }
    with_overview = len(judged) > 1 and any(failures_in(each.outcomes) for each in judged.values())
    figures, drawn = None, fresh_folder(folder / DRAWN, "figures")
    if folder / "figures" not in every:  # a study of that name keeps its files
        figures = CampaignFigures(drawn / "figures", with_overview=with_overview)
    page = Page(folder, [sum(each.outcomes.values()) for each in judged.values()])
    for study in judged:
        results = StudyResults(open_answer(study))
        if (study / "figures").exists() and not (study / DRAWN).exists():  # an earlier version drew it
            draw(results.answer, study)
        if figures:
            figures.add(results, study)
        page.add(results, study)
    if figures:
        figures.finish()
    own = OwnFiles(folder)
    own.copy_drafts(drawn)
    own.release_tables()
    write_text(folder / "report.html", page.html([study.name for study in every if study not in judged]))
    own.note_tables(["report.html"])
