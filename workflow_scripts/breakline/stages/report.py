"""Draws the figures of the campaign as a whole, and writes its report.html."""

from collections.abc import Sequence
from pathlib import Path

from breakline.report.campaigns import history_of, merits_overview
from breakline.report.folders import emptied
from breakline.report.page import campaign_page
from breakline.report.study_results import has_tables
from breakline.results.files import write_text
from breakline.results.store import study_folders
from breakline.study.schema import Figures


def _draw(folder: Path, studies: Sequence[Path]) -> None:
    """The imports are slow, so they wait until there is something to draw."""
    if merits_overview(studies):
        from breakline.report.figures.overview import overview
        from breakline.report.figures.style import theme

        with theme(Figures()):
            if chart := overview(studies):
                chart.save(folder)
    for history in filter(None, map(history_of, studies)):
        from breakline.report.figures.history_plot import history_plot
        from breakline.report.figures.style import theme

        with theme(history[-1].style):
            history_plot(history).save(folder)


def main(campaign: str) -> None:
    folder = Path(campaign).resolve()
    studies = [study for study in study_folders(folder) if has_tables(study)]
    without_tables = [study.name for study in study_folders(folder) if study not in studies]
    if folder / "figures" not in study_folders(folder):  # a study of that name keeps its files
        _draw(emptied(folder / "figures"), studies)
    write_text(folder / "report.html", campaign_page(folder, studies, without_tables))
