"""What the workflow prints besides Snakemake's own log."""

import contextlib
import logging
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from snakemake_interface_common.exceptions import WorkflowError

from breakline.engine.answers.answer import Answer
from breakline.errors import UserError
from breakline.paths import WORK, stage_command
from breakline.report.words.provenance import measured_words
from breakline.store.campaigns import BRIEF, study_folders
from breakline.store.standing import Standing
from breakline.study.schema import Config
from breakline.units import plural
from breakline.workflow.gate import objections
from breakline.workflow.study_run import StudyRun

BAD_INPUT = 2
_OF_THE_GATE = re.compile(r"workflow'? gate ")
_SAID_BY_THE_SUMMARY = re.compile(r"Exiting because a job|At least one job did not")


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


class _Errors(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        text = self.format(record)
        if not (_SAID_BY_THE_SUMMARY.search(text) or _OF_THE_GATE.search(text)):
            say(text)


def _is_news(record: logging.LogRecord) -> bool:
    """The gate has said why it fails, so its command line and its stack add nothing."""
    return getattr(record, "rule_name", "") != "gate" and not _OF_THE_GATE.search(record.getMessage())


def show_errors(workflow: Any) -> None:
    """Let Snakemake's errors through `--quiet all`, which would hide even a refused job."""
    from snakemake.logging import DefaultFormatter, logger

    logger.addFilter(_is_news)
    if any(level.name == "ALL" for level in workflow.output_settings.quiet or ()):
        handler = _Errors(logging.ERROR)
        handler.setFormatter(DefaultFormatter())
        logger.addHandler(handler)


def _relative(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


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
    lines = ["", *summaries, f"Report: {_relative(campaign / 'report.html')}"]
    lines.append(f"Tables and figures: {_relative(folders[0] if len(folders) == 1 else campaign / '*')}/")
    if is_brief:
        lines.append("Each study's summary.txt has its rows and their evidence.")
    lines += [f"FAILED: {objection}" for objection in objections(folders)]
    with contextlib.suppress(BrokenPipeError):
        print(*lines, sep="\n", flush=True)
