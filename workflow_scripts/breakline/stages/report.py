"""Writes the campaign's report.html."""

from pathlib import Path

from breakline.report.page import campaign_page
from breakline.report.study_results import has_tables
from breakline.results.files import write_text
from breakline.results.store import study_folders


def main(campaign: str) -> None:
    folder = Path(campaign).resolve()
    studies = [study for study in study_folders(folder) if has_tables(study)]
    without_tables = [study.name for study in study_folders(folder) if study not in studies]
    write_text(folder / "report.html", campaign_page(folder, studies, without_tables))
