"""Turns a study's journals into tables, findings and, with a baseline, verdicts."""

from pathlib import Path

from breakline.engine.answer import Answer
from breakline.files import write_text
from breakline.model.verdicts import Baseline
from breakline.report.summary import summary
from breakline.results.findings_file import FINDINGS_FILE, findings_json
from breakline.results.tables import write_tables
from breakline.results.verdict_files import write_verdicts
from breakline.store.campaigns import BRIEF
from breakline.store.store import Store


def tabulate(answer: Answer, folder: Path) -> None:
    write_tables(answer, folder)
    write_verdicts(answer, folder)
    write_text(folder / FINDINGS_FILE, findings_json(answer))
    write_text(folder / BRIEF, summary(answer, is_brief=True))
    write_text(folder / "summary.txt", summary(answer))


def main(name: str, baseline: str = "", inconclusive: str = "pass") -> None:
    folder = Path(name).resolve()
    tabulate(Answer(Store.open(folder), Baseline(baseline, inconclusive) if baseline else None), folder)
