"""What the workflow prints besides Snakemake's own log."""

import contextlib
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from snakemake_interface_common.exceptions import WorkflowError

from breakline.engine.answers.answer import Answer
from breakline.errors import UserError
from breakline.paths import WORK, stage_command
from breakline.report.words.provenance import measured_words
from breakline.store.campaigns import BRIEF, study_folders
from breakline.store.standing import Standing
from breakline.study.config import Config
from breakline.units import plural
from breakline.workflow.gate import objections
from breakline.workflow.study_run import StudyRun

BAD_INPUT = 2


def say(text: str) -> None:
    # With the reader gone, an exception in one of Snakemake's callbacks would leave it waiting for ever.
    with contextlib.suppress(OSError):
        print(text, file=sys.stderr, flush=True)


@contextlib.contextmanager
def refusing(*, is_module: bool = False) -> Iterator[None]:
    """End Snakemake with the message alone, since an exception would get a traceback. A host gets that."""
    try:
        yield
    except (UserError, OSError) as error:
        if is_module:
            raise WorkflowError(f"breakline: {error}") from None
        say(f"breakline: {error}")
        sys.stdout.flush()
        os._exit(BAD_INPUT)


def announce(campaign: Path, runs: Mapping[str, StudyRun]) -> None:
    for name, run in runs.items():
        jobs, store = [job for job in run.first_jobs if not job.refusal], run.store
        if jobs and any(each.outcome.is_evidence for each in store.not_counting[Standing.IN_DOUBT]):
            say(f"{name}: {store.stamps.every[-1].changes} changed; rechecking the stored answer")
        elif jobs:
            rows = len({row for job in jobs for row in job.rows})
            say(f"{name}: {plural(rows, 'row')} to run, in {plural(len(jobs), 'job')}")
        if store.record_count and (stored := sum(each.outcome.is_evidence for each in store.trials())):
            when = measured_words(Answer(store).provenance)
            say(f"{name}: reusing {plural(stored, 'stored trial')}, NOT measured again. {when}")
    if all(run.settled_run for run in runs.values()):
        conclude(campaign, [run.folder for run in runs.values()])


def salvage(campaign: Path, runs: Mapping[str, StudyRun], config: Config) -> None:
    """After a failed job Snakemake makes no tables, but what was measured deserves them."""
    plans = [path for run in runs.values() for path in run.folder.glob(f"{WORK}/{run.name}/round*.json")]
    report = campaign / "report.html"
    if any(not report.exists() or report.stat().st_mtime < path.stat().st_mtime for path in plans):
        subprocess.call([*stage_command("replot"), str(campaign), config.baseline or "", config.inconclusive])


def conclude(campaign: Path, folders: Sequence[Path]) -> None:
    folders = folders or study_folders(campaign)
    is_brief = len(folders) > 1 and all((folder / BRIEF).exists() for folder in folders)
    paths = (folder / (BRIEF if is_brief else "summary.txt") for folder in folders)
    summaries = [path.read_text(encoding="utf-8") for path in paths if path.exists()]
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    place, study = str(campaign).removeprefix(f"{Path.cwd()}/"), folders[0].name if len(folders) == 1 else "*"
    lines = ["", *summaries, f"Report: {place}/report.html", f"Tables and figures: {place}/{study}/"]
    if is_brief:
        lines.append("Each study's summary.txt has its rows and their evidence.")
    lines += [f"FAILED: {objection}" for objection in objections(folders)]
    with contextlib.suppress(BrokenPipeError):
        print(*lines, sep="\n", flush=True)
