"""The stages that turn journals into tables, figures and pages. They run no trial."""

from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.files import write_bytes, write_text
from breakline.model.outcomes import failures_in
from breakline.model.verdicts import Baseline
from breakline.paths import DRAWN
from breakline.report.bug_reports.bug_report import write_bug_reports
from breakline.report.history import history_of
from breakline.report.page import Page
from breakline.report.study_results import StudyResults
from breakline.report.threshold_tables import write_threshold_tables
from breakline.report.words.summary import summary
from breakline.results.findings_file import FINDINGS_FILE, findings_json, last_judged, open_answer
from breakline.results.ownership import OwnFiles, fresh_folder
from breakline.results.tables import TABLE_FILES, VERDICT_FILES, write_tables, write_verdicts
from breakline.store.campaigns import BRIEF, require_campaign, study_folders
from breakline.store.nights import HISTORY
from breakline.store.store import Store


def tabulate_answer(answer: Answer, folder: Path) -> None:
    answer.store.reader.keep()
    own = OwnFiles(folder)
    own.release_tables()
    write_tables(answer, folder)
    write_verdicts(answer, folder)
    write_text(folder / FINDINGS_FILE, findings_json(answer))
    write_text(folder / BRIEF, summary(answer, is_brief=True))
    write_text(folder / "summary.txt", summary(answer))
    own.note_tables([*TABLE_FILES, *VERDICT_FILES, FINDINGS_FILE, "summary.txt"])


def tabulate(name: str, baseline: str = "", inconclusive: str = "pass") -> None:
    """Write a study's tables, its findings and, with a baseline, its verdicts."""
    folder, compared = Path(name).resolve(), Baseline(baseline, inconclusive) if baseline else None
    tabulate_answer(Answer(Store.open(folder), compared), folder)


def _draw_answer(answer: Answer, folder: Path) -> None:
    results = StudyResults(answer)
    drawn = fresh_folder(folder / DRAWN, "figures", "bug-reports")
    write_threshold_tables(results, drawn)
    write_bug_reports(results, drawn)
    for name, text in results.presenter.files().items():
        write_bytes(drawn / name, text.encode(errors="surrogateescape"))
    if results.trials:
        from breakline.report.figures.studies import study_charts  # slow to import

        for chart in study_charts(results):
            chart.save(drawn / "figures")
    for name in ("figures", "bug-reports"):
        (folder / name).mkdir(exist_ok=True)
    OwnFiles(folder).copy_drafts(drawn)


def draw(name: str) -> None:
    """Draw a study's figures, and write its threshold tables and bug reports."""
    folder = Path(name).resolve()
    _draw_answer(open_answer(folder), folder)


def report(campaign: str) -> None:
    """Write a campaign's own figures and its page. Studies are read one at a time, which saves memory."""
    folder = Path(campaign).resolve()
    every = study_folders(folder)
    judged = {
        study: found for study in every if (found := last_judged(study)) and (study / "trials.tsv").exists()
    }
    with_overview = len(judged) > 1 and any(failures_in(each.outcomes) for each in judged.values())
    drawn, findings, stacks = fresh_folder(folder / DRAWN, "figures"), [], {}
    page = Page(folder, [sum(each.outcomes.values()) for each in judged.values()])
    for study in judged:
        results = StudyResults(open_answer(study))
        if (study / "figures").exists() and not (study / DRAWN).exists():  # an earlier version drew it
            _draw_answer(results.answer, study)
        history = history_of(results, study)
        # A study that is named "figures" keeps its files.
        if (history or with_overview) and folder / "figures" not in every:
            from breakline.report.drawing.style import theme  # These are slow to import.
            from breakline.report.figures import lanes

            findings += lanes.findings_of(results)
            stacks[results.name] = results.stack
            if history:
                with theme(results.style):
                    lanes.history_chart(results, history).save(drawn / "figures")
        page.add(results, study)
    if findings and with_overview:
        lanes.draw_overviews(findings, stacks, drawn / "figures")
    own = OwnFiles(folder)
    own.copy_drafts(drawn)
    own.release_tables()
    write_text(folder / "report.html", page.html([study.name for study in every if study not in judged]))
    own.note_tables(["report.html"])


def replot(campaign: str, baseline: str = "", inconclusive: str = "pass") -> None:
    """Rebuild all of a campaign's outputs. Without a baseline, each study is compared as it last was."""
    folder = Path(campaign).resolve()
    for name in {folder.name, baseline} - {"", HISTORY}:
        require_campaign(folder.parent, name)
    for study in study_folders(folder):
        answer = open_answer(study, Baseline(baseline, inconclusive) if baseline else None)
        tabulate_answer(answer, study)
        _draw_answer(answer, study)
    report(str(folder))
