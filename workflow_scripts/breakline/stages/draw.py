"""Draws a study's figures, and writes its threshold tables and bug reports."""

from pathlib import Path

from breakline.report.bug_report import write_bug_reports
from breakline.report.folders import emptied
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import write_threshold_tables


def main(folder: str) -> None:
    results = StudyResults(Path(folder).resolve())
    write_threshold_tables(results)
    write_bug_reports(results)
    figures = emptied(results.folder / "figures")
    if results.trials:
        from breakline.report.figures.study_figures import study_charts  # slow to import

        for chart in study_charts(results):
            chart.save(figures)
