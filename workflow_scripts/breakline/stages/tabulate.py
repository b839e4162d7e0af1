"""Turns a study's journals into tables, findings and, with a baseline, verdicts."""

from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.files import write_text
from breakline.model.verdicts import Baseline
from breakline.report.words.summary import summary
from breakline.results.findings_file import FINDINGS_FILE, findings_json
from breakline.results.ownership import OwnFiles
from breakline.results.tables import TABLE_FILES, write_tables
from breakline.results.verdict_files import VERDICT_FILES, write_verdicts
from breakline.store.campaigns import BRIEF
from breakline.store.store import Store


def tabulate(answer: Answer, folder: Path) -> None:
    answer.store.reader.keep()
    own = OwnFiles(folder)
    own.release_tables()
    write_tables(answer, folder)
    write_verdicts(answer, folder)
    write_text(folder / FINDINGS_FILE, findings_json(answer))
    write_text(folder / BRIEF, summary(answer, is_brief=True))
    write_text(folder / "summary.txt", summary(answer))
    own.note_tables([*TABLE_FILES, *VERDICT_FILES, FINDINGS_FILE, "summary.txt"])


def main(name: str, baseline: str = "", inconclusive: str = "pass") -> None:
    folder = Path(name).resolve()
    tabulate(Answer(Store.open(folder), Baseline(baseline, inconclusive) if baseline else None), folder)
