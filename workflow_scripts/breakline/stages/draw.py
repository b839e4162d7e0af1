"""Draws a study's figures, and writes its threshold tables and bug reports."""

from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.files import write_bytes
from breakline.paths import DRAWN
from breakline.report.bug_reports.bug_report import write_bug_reports
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import write_threshold_tables
from breakline.results.findings_file import open_answer
from breakline.results.ownership import OwnFiles, fresh_folder


def draw(answer: Answer, folder: Path) -> None:
    results = StudyResults(answer)
    drawn = fresh_folder(folder / DRAWN, "figures", "bug-reports")
    write_threshold_tables(results, drawn)
    write_bug_reports(results, drawn)
    for name, text in results.presenter.files().items():
        write_bytes(drawn / name, text.encode(errors="surrogateescape"))
    if results.trials:
        from breakline.report.figures.chart import study_charts  # slow to import

        for chart in study_charts(results):
            chart.save(drawn / "figures")
    for name in ("figures", "bug-reports"):
        (folder / name).mkdir(exist_ok=True)
    OwnFiles(folder).copy_drafts(drawn)


def main(name: str) -> None:
    folder = Path(name).resolve()
    draw(open_answer(folder), folder)
