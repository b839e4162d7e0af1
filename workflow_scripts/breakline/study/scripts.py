"""The scripts that a study's command runs: read once, so that none runs elsewhere or in another shape."""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from breakline.study.decks import read_deck
from breakline.study.inputs import locate
from breakline.study.job_script import (
    AXIS_OPTIONS,
    SBATCH_VARIABLES,
    WRAPPED,
    directives,
    shape_in,
    submission_in,
)
from breakline.study.matrix import Matrix
from breakline.study.shape import RANK_NAMES, Shape
from breakline.study.shell import SHELLS, calls, program_name, starts_ranks
from breakline.study.suspects import HOSTS
from breakline.study.templates import filled, placeholders
from breakline.study.trials import Trial, extreme_trials, trial_at

_MOST_BYTES = 2**20
_SUBMITTERS = ("sbatch", "qsub", "bsub", "llsubmit", "pjsub", "condor_submit", "oarsub", "msub")
_AWAITS = {"sbatch": r"--wait\b(?!-)|-W\b", "qsub": r"-sync y|block=true|-I\b", "bsub": r"-K\b|-I\w?\b"}
_SUBMITS_FROM_PYTHON = re.compile(
    rf"""^[^#\n]*\b(?:run|call|check_call|check_output|Popen|system)\(\s*\[?\s*f?["']({"|".join(_SUBMITTERS)})\b(.*)""",
    re.MULTILINE,
)
_FIXED_COUNT = re.compile(r"(?:^| )(?:-np?|-N|--np|--ntasks|--nodes)[ =]?\d+(?: |$)")


class Script(NamedTuple):
    name: str  # empty for the command itself
    text: str
    calls: list[list[str]]
    is_run: bool  # by the command, and not sourced, or started on each rank


def _text_of(folder: Path, name: str) -> str | None:
    try:
        with locate(folder, name).open("rb") as file:
            content = file.read(_MOST_BYTES)
    except (OSError, ValueError):
        return None
    return None if b"\0" in content else content.decode("utf-8-sig", errors="replace").replace("\r\n", "\n")


def _files_called(call: list[str]) -> Iterator[tuple[str, bool]]:
    """Yield each with whether it is run as the call's program."""
    program, arguments = program_name(call), [word for word in call[1:] if not word.startswith(("-", "+"))]
    if program in ("source", "."):
        yield from ((word, False) for word in arguments[:1])
    elif program in SHELLS or program.startswith("python"):
        yield from ((word, True) for word in arguments if "." in word or "/" in word or word == arguments[0])
    elif starts_ranks(call):
        yield from ((word, False) for word in arguments if "/" in word or word.endswith(".sh"))
    elif "/" in call[0]:
        yield call[0], True


def scripts_of(trial: Trial) -> list[Script]:
    """Return the command or its job script, and then those that these name, at any depth."""
    matrix, job = trial.matrix, trial.job
    decks = {f"{{scratch}}/{name}": text for name, text in trial.decks().items()}
    places, found = {"", job.submission.folder if job else ""}, dict[str, Script]()

    def read(name: str, text: str, caller: str, is_run: bool) -> None:
        first_line = re.match(r"#! *(?:\S*/env +)?(?:\S*/)?(\S+)", text)
        shell = caller if caller in SHELLS else first_line[1] if first_line else ""
        is_python = name.endswith(".py") or shell.startswith("python")
        known = {"PWD": ".", "HOME": "~", "SLURM_SUBMIT_DIR": ".", **trial.env()}
        found[name] = Script(name, text, [] if is_python else list(calls(text, known)), is_run)
        for call in found[name].calls:
            places.update(call[1:2] if call[0] == "cd" else ())
            for word, runs in _files_called(call):
                # What stands before the name of a neighbour is mostly $(dirname "$0").
                beside = str(Path(name).parent / word.rpartition("/")[2]) if word.startswith("$") else word
                for path in (os.path.normpath(Path(place, beside)) for place in sorted(places)):
                    if path not in found and (content := decks.get(path) or _text_of(matrix.folder, path)):
                        read(path, content, program_name(call), is_run and runs)

    name, text = (job.submission.script, job.text) if job else ("", trial.shell(trial.settings.command))
    read(name, text, caller="", is_run=True)
    return list(found.values())


def _check_submitting(script: Script, *, is_in_job: bool) -> None:
    submitting = [(program_name(call), " ".join(call[1:])) for call in script.calls]
    for program, arguments in (*submitting, *_SUBMITS_FROM_PYTHON.findall(script.text)):
        if program in _SUBMITTERS and not re.search(_AWAITS.get(program, "(?!)"), arguments):
            if is_in_job:
                raise ValueError(f"{script.name} calls {program}, as each trial would; take that call out")
            advice = "give the command that the job runs"
            if program == "sbatch":
                advice = "make the whole command `sbatch SCRIPT ARGUMENTS`"
            raise ValueError(
                f"{script.name or 'the command'} calls {program}, which only hands the work off, "
                f"so every trial would pass; {advice}"
            )


def _check_directives(script: Script, trial: Trial) -> None:
    try:
        asked = shape_in(directives(filled(script.text, trial.names)))
    except ValueError:
        return
    named = {*trial.values, *trial.quantities}
    named |= {"ranks_per_node"} if "ranks" in named else set()
    for axis in ("nodes", "ranks_per_node", "threads", "gpus_per_node"):
        wanted = getattr(asked, axis)
        if axis not in named and wanted not in (getattr(Shape(), axis), getattr(trial.shape, axis)):
            raise ValueError(
                f"the #SBATCH lines of {script.name} ask for {axis}={wanted}, and only sbatch reads them; "
                f"write `sbatch {script.name}`, or give the study an axis {axis}"
            )


def _check_shape(trial: Trial, launches: list[list[str]]) -> None:
    """An axis of the shape must reach the launcher, through the allocation or a placeholder."""
    job, passed = trial.job, trial.placeholders
    has_own_count = launches and all(_FIXED_COUNT.search(" ".join(_own_options(each))) for each in launches)
    is_ignored = has_own_count and passed.isdisjoint(RANK_NAMES)
    if job and HOSTS in trial.chosen and {"nodelist", "ntasks"} & job.request.keys():
        raise ValueError("the chosen hosts decide --nodelist and --ntasks; use --ntasks-per-node")
    for axis, option in AXIS_OPTIONS.items():
        is_varied = len(trial.matrix.columns.get(axis, ())) > 1 or (axis == "nodes" and HOSTS in trial.chosen)
        if axis in passed or not is_varied:
            continue
        if job and option in job.typed:
            raise ValueError(
                f"--{option}={job.typed[option]} overrides the axis '{axis}'; "
                f"write `sbatch --{option}={{{axis}}} ...`"
            )
        # In a job script, the same ranks may be spread over more nodes.
        if is_ignored and axis in RANK_NAMES and not (job and axis == "nodes"):
            raise ValueError(
                f"`{' '.join(launches[0])}` has its own count, so the axis '{axis}' would change nothing; "
                f"pass {{{axis}}} to it"
            )


def _own_options(launch: list[str]) -> list[str]:
    """Return the words before the program that a launcher starts, whose own -n means something else."""
    for at, word in enumerate(launch[1:], start=1):
        follows_option = at > 1 and launch[at - 1].startswith("-") and "=" not in launch[at - 1]
        if not word.startswith("-") and (not follows_option or "/" in word):
            return launch[1:at]
    return launch[1:]


def _read_job_script(matrix: Matrix, trial: Trial) -> None:
    submission = submission_in(trial.shell(trial.settings.command))
    if not submission or submission.script in matrix.job_scripts:
        return
    name = submission.script
    decks = {f"{{scratch}}/{Path(file).name}": text for file, text in matrix.decks.items()}
    text = "" if name == WRAPPED else decks.get(name) or read_deck(matrix.folder, name)
    if re.search(r"(?m)^#(PBS|BSUB)\b", text) and "--ignore-pbs" not in f"{text} {trial.settings.command}":
        advice = "which sbatch applies too; add --ignore-pbs, or " if "#SBATCH" in text else "so "
        raise ValueError(
            f"{name} has the directives of another scheduler, {advice}write them as #SBATCH lines"
        )
    matrix.job_scripts[name] = text
    matrix.sbatch_variables = {
        option: os.environ[name] for name, option in SBATCH_VARIABLES.items() if os.environ.get(name)
    }


def _distinct_trials(matrix: Matrix) -> Iterator[Trial]:
    """Rows that differ only in their numbers run the same scripts."""
    command = matrix.study.command
    words = placeholders(command) - matrix.numeric - {"repros", "scratch", "build"}
    is_varying = words or matrix.study.when or "sbatch" in command
    seen = set[object]()
    for row in matrix.rows[: None if is_varying else 1]:
        for trial in extreme_trials(matrix, row):
            line = trial.shell(trial.settings.command)
            if (gist := line if "sbatch" in line else trial.wording) not in seen:
                seen.add(gist)
                yield trial


def read_scripts(matrix: Matrix) -> None:
    """Tell the matrix of its job scripts and launchers. Raise ValueError if a trial would mislead."""
    for plain in _distinct_trials(matrix):
        _read_job_script(matrix, plain)
        trial = trial_at(matrix, plain.values)
        if trial.job and trial.software.container:
            raise ValueError("a job script cannot run in `container`; start the container in the script")
        scripts = [script for script in scripts_of(trial) if script.is_run]
        for script in scripts:
            _check_submitting(script, is_in_job=bool(trial.job))
            if script.name and not trial.job:
                _check_directives(script, trial)
        launches = [call for script in scripts for call in script.calls if starts_ranks(call)]
        _check_shape(trial, launches)
        if launches and not trial.job and not trial.own_launcher:
            matrix.launchers[trial.wording] = program_name(launches[0])
