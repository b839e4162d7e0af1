"""Runs a study through the workflow, or opens one that has run."""

import json
import os
import signal
import subprocess
import sys
from collections import deque
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from breakline.api.launch import Launch, end_with_parent
from breakline.api.result import Result
from breakline.api.spelling import spelt
from breakline.engine.answers.answer import Answer
from breakline.errors import UserError
from breakline.files import write_text
from breakline.kinds.inquiry import inquiry_of
from breakline.model.verdicts import Baseline
from breakline.paths import WORK
from breakline.results.findings_file import open_answer
from breakline.store.campaigns import STUDY_FILE, study_folders
from breakline.store.store import Store
from breakline.study.load import check_name, checked_study, load_config, study_paths
from breakline.study.trials import digest
from breakline.workflow.gate import has_current_tables

PathLike = str | os.PathLike[str]
_LINES_KEPT = 20


def stored_study(folder: PathLike) -> Path:
    path = Path(folder).expanduser().resolve()
    if not (path / STUDY_FILE).is_file():
        nearby = ", ".join(map(str, study_folders(Path(folder)) or study_folders(Path(folder).parent)))
        hint = f"there are: {nearby}" if nearby else "name results/CAMPAIGN/STUDY"
        raise UserError(f"{folder} holds no study's results; {hint}")
    return path


def load(folder: PathLike) -> Result:
    """Read results/CAMPAIGN/STUDY from its journals. This runs nothing and writes nothing."""
    return Result(open_answer(stored_study(folder)))


def run(
    study: PathLike | Mapping[str, Any],
    campaign: str | None = None,
    results: PathLike | None = None,
    profile: PathLike | None = None,
    baseline: str | None = None,
    *,
    name: str = "study",
    cores: int | None = None,
    quiet: bool = False,
    **config: Any,
) -> Result:
    """Run or resume a study, as `breakline run` does: a file, a built-in name, or a dict called `name`.

    Further keywords are config keys. A regression or a row without an answer raises nothing: see `Result.ok`.
    """
    overrides = spelt({"campaign": campaign, "results": results, "baseline": baseline, **config})
    settings = load_config(overrides)
    if isinstance(study, Mapping):
        check_name(name, name)
        data = spelt(study)
        checked_study(data, name, Path.cwd())
        # It is saved under its own digest, so that no other call can replace it.
        study = Path(settings.results, settings.campaign, WORK, digest(data), f"{name}.yaml")
        write_text(study, json.dumps(data, indent=1, ensure_ascii=False))
        overrides.setdefault("study_folder", str(Path.cwd()))
    overrides["studies"] = [os.fspath(study)]
    (path,) = study_paths(load_config(overrides))
    # Snakemake reads each value as YAML. The spaces keep it from stripping the quotes first.
    typed = {key: f" {json.dumps(value, ensure_ascii=False)} " for key, value in overrides.items()}
    launch = Launch(typed, [os.fspath(profile)] if profile else [], cores)
    status, last_lines = _follow(launch.command_line(), quiet)
    folder = Path(settings.results, settings.campaign, path.stem)
    if status in (0, 1) and (folder / STUDY_FILE).exists():
        compared = Baseline(settings.baseline, settings.inconclusive) if settings.baseline else None
        store = Store.open(folder)
        result = Result(Answer(store, compared))
        inquiry = inquiry_of(store)
        ran = all(inquiry.row(row).is_over() or store.obstacle(row) for row in store.matrix.rows)
        if status == 0 or (ran and not result.ok and has_current_tables(folder)):
            return result
    raise UserError("".join(last_lines).strip().removeprefix("breakline: "))


def _follow(command: Sequence[str], quiet: bool) -> tuple[int, Sequence[str]]:
    """Run the command, and pass its output through sys.stderr, so that a notebook shows it."""
    last_lines = deque[str](maxlen=_LINES_KEPT)
    with subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
        start_new_session=True,
        preexec_fn=end_with_parent,
    ) as snakemake:
        try:
            for line in snakemake.stdout or ():
                last_lines.append(line)
                sys.stderr.write("" if quiet else line)
        except BaseException:
            with suppress(ProcessLookupError):
                os.killpg(snakemake.pid, signal.SIGINT)
            snakemake.communicate()  # it needs time to cancel its jobs
            raise
    return snakemake.returncode, last_lines
