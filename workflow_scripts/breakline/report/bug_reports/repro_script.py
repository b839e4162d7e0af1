"""A batch script that shows a failure with nothing but bash, and judges whether it did."""

import math
import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from breakline.hostlists import fold_hosts
from breakline.masking import MASKED
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.carried_files import (
    Input,
    Scrub,
    filled_decks,
    other_lines,
    read_files,
    subfolders,
    uses_of,
)
from breakline.report.bug_reports.examples import Example
from breakline.report.bug_reports.symptoms import MARGIN, symptom_of
from breakline.report.markup import render
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import VERBS
from breakline.schedulers.slurm_allocation import step_memory
from breakline.study.job_script import WRAPPED, submission_in
from breakline.study.sbatch_options import as_words
from breakline.study.trials import Trial, build_line
from breakline.trial.prepare.software import FIND_MODULE_COMMAND

_FOLDERS = {
    "repros": "REPRO_SOURCES",
    "scratch": "REPRO_SCRATCH",
    "build": "REPRO_BUILD",
    "checkout": "REPRO_CHECKOUT",
}
_MOST_ATTEMPTS = 200
_LONGEST_WAIT = 30 * 86400


@dataclass
class ReproScript:
    text: str
    files: list[Input]
    edited: bool  # whether names were replaced in what it runs


def shell_line(trial: Trial, template: str | None) -> str:
    """With a variable for each folder, in the form that suits the quotes around it."""
    # The way a mark with a quote in it comes back escaped tells which quotes it stands in.
    marks = {name: f"\0'{variable}\0" for name, variable in _FOLDERS.items() if name not in trial.names}
    line = trial.shell(template, marks)
    for name, mark in marks.items():
        variable = _FOLDERS[name]
        line = line.replace(shlex.quote(mark), f'"${variable}"')
        line = line.replace(mark.replace("'", "'\\''"), f"'\"${variable}\"'")
        line = line.replace(mark, f"${{{variable}}}")
    return line.strip()


def _word(text: str) -> str:
    """One shell word, in which folders and the home are expanded."""
    pieces = re.split(r"(\{(?:repros|scratch|build|checkout)\}|\$HOME\b)", text)
    variables = {f"{{{name}}}": f'"${variable}"' for name, variable in _FOLDERS.items()} | {
        "$HOME": '"$HOME"'
    }
    return "".join(variables.get(piece) or shlex.quote(piece) for piece in pieces if piece) or "''"


def exports(trial: Trial, scrub: Scrub) -> list[str]:
    threads = {"OMP_NUM_THREADS": str(trial.shape.threads)} if "threads" in trial.names else {}
    named = {name: value or None for name, value in (threads | trial.env()).items()}
    return [
        f"unset {name}" if value is None else f"export {name}={_word(scrub(value))}"
        for name, value in {**(trial.plain_variables or {}), **named}.items()
        if name.isidentifier()  # an exported function has no such name
    ]


def _submitting(trial: Trial, seconds: int) -> tuple[str, str]:
    """Return a line that submits the job script and prints its output, and one that runs it without Slurm."""
    call = submission_in(shell_line(trial, trial.settings.command))
    assert call and trial.job
    options = {name: value for name, value in call.options.items() if not name.startswith("mail-")}
    options |= {"nodelist": ",".join(trial.required_hosts)} if trial.required_hosts else {}
    words = as_words(trial.job.of_axes | options | {"wait": True, "time": str(math.ceil(seconds / 60))})
    log, shape = '"$REPRO_SCRATCH/job.log"', trial.shape
    script = "" if call.script == WRAPPED else f'"$REPRO_SCRATCH"/{shlex.quote(Path(call.script).name)}'
    sbatch = f"sbatch {shlex.join(words)} -o {log} -e {log} {script} {call.arguments}"
    of_slurm = f"SLURM_NTASKS={shape.ranks} SLURM_NNODES=1 SLURM_CPUS_PER_TASK={shape.threads}"
    program = f"bash {script}" if script else f"sh -c {shlex.quote(str(call.options['wrap']))}"
    return (
        f"{call.entering}{call.variables}{sbatch}; status=$?; cat {log}; exit $status",
        f"{call.entering}{call.variables}{of_slurm} {program} {call.arguments}",
    )


def _case(trial: Trial, example: Example, scrub: Scrub, memory_share: float) -> dict[str, Any]:
    software, settings, seconds = trial.software, trial.settings, _seconds(example, trial)
    is_file = software.conda in trial.matrix.files
    conda = f"{{repros}}/{software.conda.rpartition('/')[2]}" if is_file else scrub(software.conda)
    command, without_slurm = (
        _submitting(trial, seconds) if trial.job else (shell_line(trial, settings.command), "")
    )
    return {
        "command": scrub(command),
        "without_slurm": scrub(without_slurm),
        # Slurm keeps a job's time, and its wait in the queue is no hang.
        "seconds": _LONGEST_WAIT if trial.job else seconds,
        "build": scrub(shell_line(trial, build_line(trial))),
        "requires": {what: scrub(shell_line(trial, check)) for what, check in settings.requires.items()},
        "exports": exports(trial, scrub),
        "pip": [scrub(each) for each in software.pip],
        "commit": trial.commit * trial.matrix.has_checkout,
        "other_lines": other_lines(trial, example.failing.trial, scrub),
        "modules": [scrub(name) for name in software.modules],
        "conda": conda and _word(conda),
        "container": software.container and _word(scrub(software.container)),
        "shape": trial.shape,
        "hosts": ",".join(trial.required_hosts),
        "launched": trial.shape.has_ranks and not (trial.own_launcher or example.failing.end.started_once),
        "memory_kib": int(memory_share * (settings.limits.memory or 0)) // 1024,
    }


def _seconds(example: Example, trial: Trial) -> int:
    """A hang need not be waited out for the study's whole time limit."""
    limit = trial.settings.limits.time
    if example.failing.outcome == Outcome.HANG or example.failing.diagnosis.others_waited:
        taken = [each.seconds for each in (example.failing, example.passing) if each]
        limit = min(limit, max(3 * max(taken), 5))
    return math.ceil(limit)


def _folders_in(text: str) -> dict[str, str]:
    return {
        variable: name for name, variable in _FOLDERS.items() if variable in text or f"{{{name}}}" in text
    }


def _attempts(example: Example) -> int:
    """Enough to see, 999 times in 1000, a failure somewhat rarer than was measured."""
    if not example.by_chance:
        return 1
    return min(math.ceil(math.log(0.001) / math.log(1 - example.alike / (example.runs + 4))), _MOST_ATTEMPTS)


def repro_script(
    results: StudyResults,
    example: Example,
    trials: Mapping[str, Trial],
    commands: Mapping[str, str],
    log: str,
    scrub: Scrub,
) -> ReproScript:
    """`trials` has the `failing` trial and, if there is one, the `passing`; `commands` has them as typed."""
    failing, every = trials["failing"], list(trials.values())
    symptom = symptom_of(results, example, failing, log, scrub)
    shares = {"passing": 1 + MARGIN, "failing": 1 - MARGIN}
    seconds = _seconds(example, failing)
    cases = {name: _case(trial, example, scrub, shares[name]) for name, trial in trials.items()}
    uses, decks = uses_of(results, example), filled_decks(failing, scrub)
    inputs = list(read_files(results, uses, every, scrub))
    if ".." not in str([commands, [each.text for each in (*inputs, *decks)]]):
        # Then it found those files by another way, such as the PATH.
        inputs = [each for each in inputs if not each.name.startswith("../")]
        uses = [each for each in uses if not each.name.startswith("../")]
    attempts = _attempts(example)
    ranks_per_node = max(trial.shape.ranks_per_node for trial in every)
    memory = max(trial.settings.limits.memory or 0 for trial in every)
    hosts = {host for trial in every for host in trial.required_hosts}
    usual = 3 * example.failing.seconds + 1
    patterns = results.matrix.study.patterns
    edited = cases != {
        name: _case(trial, example, str, shares[name]) for name, trial in trials.items()
    } or any(each.edited for each in (*inputs, *decks))
    whole = str([cases, inputs, decks])
    masked = re.findall(rf"{MASKED}(\w+)", whole)
    text = render(
        "repro.sh",
        secrets=sorted(set(masked), key=lambda name: (-len(name), name)),
        title=scrub(results.matrix.title),
        verb=VERBS[example.failing.outcome],
        cases=cases,
        commands=commands,
        find_module=FIND_MODULE_COMMAND,
        inputs=inputs,
        decks=decks,
        subfolders=[scrub(name) for name in subfolders(results, uses)],
        folders=_folders_in(whole + "{checkout}" if failing.matrix.has_checkout else whole),
        nodes=failing.shape.nodes,
        is_launched=failing.is_launched,
        runs=results.matrix.study.runs,
        seconds=seconds,
        edited=edited,
        word=_word,
        symptom=symptom,
        pass_patterns=patterns.pass_,
        fail_patterns=[each for kind in Outcome if kind.is_failure for each in getattr(patterns, kind)],
        skip_patterns=[*patterns.skipped, *patterns.infrastructure],
        attempts=attempts,
        flavour=re.sub(r"\W", "", example.failing.end.mpi_flavour) or "pmi2",
        submits=bool(failing.job),
        allocation={
            "nodes": max(len(hosts), *(trial.shape.nodes for trial in every)),
            "nodelist": fold_hosts(hosts),
            "ntasks-per-node": ranks_per_node,
            "cpus-per-task": max(trial.shape.threads for trial in every),
            "gpus-per-node": max(trial.shape.gpus_per_node for trial in every),
            "mem": memory and f"{step_memory(memory, ranks_per_node) >> 20}M",
            "time": math.ceil((2 * seconds + (attempts - 1) * min(usual, seconds)) / 60) + 10,
        },
    )
    return ReproScript(text, [*decks, *inputs], edited)
