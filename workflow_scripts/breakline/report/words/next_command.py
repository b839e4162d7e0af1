"""The command to type after an answer. It runs the study as it was run, from the current folder."""

import os
import re
import shlex
from pathlib import Path

from breakline.engine.answers.answer import Answer
from breakline.masking import MASKED
from breakline.model.outcomes import Outcome, failures_in
from breakline.paths import BUILT_IN_STUDIES
from breakline.store.launches import last_given
from breakline.store.nights import HISTORY
from breakline.study.config import Config


def _as_typed(path: Path) -> str:
    return shlex.quote(str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path))


def _asking_for_secrets(masked: str) -> str:
    """Quote a word so that the shell takes each masked value from a variable, and stops without it."""
    before, *rest = re.split(rf"{MASKED}(\w+)", masked)
    asked = (
        f'"${{{name}:?}}"{after and shlex.quote(after)}'
        for name, after in zip(rest[::2], rest[1::2], strict=True)
    )
    return shlex.quote(before) + "".join(asked)


def _results_option(folder: Path) -> str:
    results = _as_typed(folder.parents[1])
    return "" if results == Config().results else f" --results {results}"


def _run_again(answer: Answer, folder: Path) -> str:
    matrix = answer.matrix
    file = matrix.study_file() or Path(matrix.file or f"{matrix.name}.yaml")
    command = f"breakline run {matrix.name if file.parent == BUILT_IN_STUDIES else _as_typed(file)}"
    if file.parent not in (BUILT_IN_STUDIES, matrix.folder, Path()):
        command += f" --set study_folder={_as_typed(matrix.folder)}"
    if matrix.preset:
        command += f" --preset {shlex.quote(matrix.preset)}"
    given = last_given(folder)
    for key, value in given.settings.items():
        command += f" --set {_asking_for_secrets(answer.store.mask(f'{key}={value}'))}"
    if answer.store.ran_on_slurm and "SLURM_JOB_ID" not in os.environ:
        for profile in given.profiles or ["slurm"]:
            command += f" --profile {_as_typed(Path(profile))}"
    return command + _results_option(folder)


def next_command(answer: Answer) -> str:
    if not (folder := answer.store.folder):
        return ""
    run, campaign = _run_again(answer, folder), folder.parent.name
    has_failed = failures_in(answer.findings.outcomes)
    is_open = any(each.divergence and each.outcome is Outcome.SKIPPED for each in answer.trials)
    if answer.findings.unanswered or (is_open and not has_failed):
        against = f" --baseline {answer.baseline.campaign}" if answer.baseline else ""
        return f"Next, once that is mended: {run} --campaign {campaign}{against}"
    if answer.baseline and answer.baseline.campaign == HISTORY:
        return f"Next, to see all nights: breakline history{_results_option(folder)}"
    if not has_failed and answer.matrix.study.workarounds is not None:
        return "Next, since no failure showed that could be cured: run it again with --repeats 20"
    if not has_failed:
        return f"Next, after an upgrade: {run} --campaign {campaign}-2 --baseline {campaign}"
    if answer.explanations or answer.cures or answer.matrix.fewest_places:
        return f"Next, to send it on: cat {_as_typed(folder)}/bug-reports/*.md"
    return f"Next, to find the line at fault: breakline explain {_as_typed(folder)}"
