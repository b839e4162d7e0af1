"""A batch script that shows a failure with nothing but bash, and judges whether it did."""

import math
import re
import shlex
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from breakline.hostlists import fold_hosts
from breakline.masking import MASKED
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.examples import Example
from breakline.report.bug_reports.script_judge import judge_of
from breakline.report.markup import render
from breakline.report.study_results import StudyResults
from breakline.report.words.wording import VERBS
from breakline.schedulers.slurm_allocation import step_memory
from breakline.store.artifact import is_program
from breakline.store.used import read_uses
from breakline.study.inputs import input_digest, locate
from breakline.study.job_script import WRAPPED, submission_in
from breakline.study.sbatch_options import as_words
from breakline.study.trials import Trial, build_line
from breakline.trial.judge.diagnosis import hidden_failure, regex
from breakline.trial.judge.inner_failures import ANNOUNCED
from breakline.trial.prepare.software import FIND_MODULE_COMMAND

_FOLDERS = {
    "repros": "REPRO_SOURCES",
    "scratch": "REPRO_SCRATCH",
    "build": "REPRO_BUILD",
    "checkout": "REPRO_CHECKOUT",
}
_LARGEST_EMBEDDED = 100_000
_MOST_ATTEMPTS = 200
_LONGEST_WAIT = 30 * 86400
_MARGIN = 0.05  # the script counts memory a little differently, and its two cases lie close to the limit
_GAUGES = ("memory", "descriptors", "mappings", "threads")
_EXCEPTION_NAME = re.compile(r"^[\w.]*(?:Error|Exception|Interrupt)\b", re.MULTILINE)
_UNLISTED = "the study does not list it under inputs"
Scrub = Callable[[str], str]


@dataclass
class Input:
    name: str  # as the script knows it
    text: str | None = None
    missing: str = ""  # why it is not embedded
    edited: bool = False

    @property
    def fence(self) -> str:
        """Ends the here-document, and so is no line of the text."""
        return "END_OF_FILE" + "_" * max(map(len, re.findall(r"END_OF_FILE_*", self.text or "")), default=0)


@dataclass
class ReproScript:
    text: str
    inputs: list[Input]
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


def _input(trial: Trial, name: str, scrub: Scrub) -> Input:
    folder, is_environment = trial.matrix.folder, name == trial.software.conda
    path = locate(folder, name)
    own = f"{{repros}}/{locate(folder, name).name}" if is_environment else scrub(name)
    if input_digest(folder, name) != (trial.matrix.files | trial.matrix.program)[name]:
        return Input(own, missing="it has changed or gone since the trials ran")
    if re.match(r"/|~|\$|\.\./", own):
        return Input(own, missing="it lies outside the study's folder")
    if not path.is_file() or path.stat().st_size > _LARGEST_EMBEDDED:
        return Input(own, missing="it is large, or several files")
    text = path.read_bytes().decode(errors="replace")
    if re.search("[\0\ufffd]", text):
        return Input(own, missing="it is not text")
    public = text if name.startswith("{repros}") else scrub(text)
    return Input(own, public, edited=public != text)


def _inputs(results: StudyResults, example: Example, trials: list[Trial], scrub: Scrub) -> Iterator[Input]:
    matrix, folder = results.matrix, results.answer.store.folder
    declared = {name: trial for trial in trials for name in trial.input_names() if name in matrix.files}
    yield from (_input(trial, name, scrub) for name, trial in declared.items())
    ids = {each.id for each in (example.failing, example.passing) if each}
    read = {use.name for own, uses in (read_uses(folder) if folder else ()) if ids & set(own) for use in uses}
    for name in (name for name in matrix.program if name not in declared and (name in read or not read)):
        # Nobody chose to publish a file of data that the command merely reads.
        yield (
            _input(trials[0], name, scrub)
            if is_program(matrix, name)
            else Input(scrub(name), missing=_UNLISTED)
        )


def public_job_script(trial: Trial, folders: Mapping[str, object] | None = None) -> dict[str, str]:
    """By its name, and without the lines that would send mail to its author."""
    if not (job := trial.job_script(folders)) or job.submission.script == WRAPPED:
        return {}
    return {Path(job.submission.script).name: re.sub(r"(?m)^#SBATCH.*--mail-.*\n", "", job.text)}


def _submitting(trial: Trial, seconds: int) -> str:
    """A line that submits the script's filled copy, waits for its job, and prints what that wrote."""
    call = submission_in(shell_line(trial, trial.settings.command))
    assert call and trial.job
    options = {name: value for name, value in call.options.items() if not name.startswith("mail-")}
    options |= {"nodelist": ",".join(trial.required_hosts)} if trial.required_hosts else {}
    words = as_words(trial.job.of_axes | options | {"wait": True, "time": str(math.ceil(seconds / 60))})
    log = '"$REPRO_SCRATCH/job.log"'
    script = "".join(f'"$REPRO_SCRATCH"/{shlex.quote(name)}' for name in public_job_script(trial))
    sbatch = f"sbatch {shlex.join(words)} -o {log} -e {log} {script} {call.arguments}"
    return f"{call.entering}{call.variables}{sbatch}; status=$?; cat {log}; exit $status"


def _case(trial: Trial, scrub: Scrub, memory_share: float, seconds: int) -> dict[str, Any]:
    software, settings = trial.software, trial.settings
    folders = {"scratch": "@REPRO_SCRATCH@"}
    is_file = software.conda in trial.matrix.files
    conda = f"{{repros}}/{software.conda.rpartition('/')[2]}" if is_file else scrub(software.conda)
    return {
        "command": scrub(_submitting(trial, seconds) if trial.job else shell_line(trial, settings.command)),
        # Slurm keeps a job's time, and its wait in the queue is no hang.
        "seconds": _LONGEST_WAIT if trial.job else seconds,
        "build": scrub(shell_line(trial, build_line(trial))),
        "requires": {what: scrub(shell_line(trial, check)) for what, check in settings.requires.items()},
        "exports": exports(trial, scrub),
        "pip": [scrub(each) for each in software.pip],
        "commit": trial.commit * trial.matrix.has_checkout,
        "decks": [
            Input(name, scrub(text).encode(errors="replace").decode())
            for name, text in (trial.decks(folders) | public_job_script(trial, folders)).items()
        ],
        "modules": [scrub(name) for name in software.modules],
        "conda": conda and _word(conda),
        "container": software.container and _word(scrub(software.container)),
        "shape": trial.shape,
        "hosts": ",".join(trial.required_hosts),
        "launched": trial.shape.has_ranks and not trial.own_launcher,
        "memory_kib": int(memory_share * (settings.limits.memory or 0)) // 1024,
    }


def _symptom(results: StudyResults, example: Example, trial: Trial, log: str) -> dict[str, Any]:
    """The sign by which the script knows this failure from any other."""
    failing, outcome = example.failing, example.failing.outcome
    patterns, limit = results.matrix.study.patterns, trial.settings.limits.memory
    if failing.by_metric:
        judge = judge_of(results, failing, example.passing)
        return (
            {"kind": "metric", "code": judge[0], "words": judge[1]}
            if judge
            else {"kind": "unseen", "words": "exceeds what this script cannot measure"}
        )
    if pattern := next((each for each in getattr(patterns, outcome) if regex(each).search(log)), None):
        return {"kind": "pattern", "pattern": pattern, "words": f"prints a line that matches {pattern}"}
    if failing.diagnosis.others_waited and (raised := _EXCEPTION_NAME.findall(log)):
        words = f"raises {raised[-1]} on a rank, and the others wait"
        return {"kind": "pattern", "pattern": rf"^\Q{raised[-1]}\E\b", "words": words, "is_final": True}
    if outcome in (Outcome.HANG, Outcome.TIMEOUT) and trial.job:
        return {
            "kind": "pattern",
            "pattern": "DUE TO TIME LIMIT",
            "words": "is still running at the time limit",
        }
    if trial.job and (outcome is Outcome.LEAK or (outcome is Outcome.OOM and limit)):
        return {"kind": "unseen", "words": "uses what this script cannot measure in a job"}
    if outcome in (Outcome.HANG, Outcome.TIMEOUT):
        return {"kind": "time", "words": "is still running at the time limit"}
    if outcome == Outcome.OOM and limit and (failing.end.peak_memory or 0) >= (1 - _MARGIN) * limit:
        return {"kind": "memory", "words": f"goes above {1 - _MARGIN:.0%} of the memory limit"}
    if outcome == Outcome.LEAK:
        if not (leak := next((leak for leak in failing.leaks if leak.resource in _GAUGES), None)):
            return {"kind": "unseen", "words": "leaks what this script cannot measure"}
        # The script compares two moments 40% of the run apart, and asks for well under what is due.
        growth = 0.15 * leak.rate * (leak.measured_to - leak.measured_from)
        least = max(math.ceil(growth / (1024 if leak.resource == "memory" else 1)), 1)
        return {
            "kind": "growth",
            "gauge": leak.resource,
            "least": least,
            "words": f"keeps growing in {leak.resource}",
        }
    if hidden := hidden_failure(failing.end, results.matrix.study.expected_failures):
        if ANNOUNCED.search(log):
            words = "has a process that fails, and goes on"
            return {"kind": "pattern", "pattern": ANNOUNCED.pattern, "words": words}
        if hidden.of == "stage":
            return {"kind": "status", "status": "[1-9]*", "pipefail": True, "words": "fails in a pipeline"}
        return {"kind": "unseen", "words": "goes on after a failure that it does not print"}
    status = failing.end.exit or 0
    if status and trial.is_launched:  # launchers differ in what they pass on
        return {"kind": "status", "status": "[1-9]*", "words": "exits with an error"}
    if status:
        status = status if status > 0 else 128 - status
        return {"kind": "status", "status": status, "words": f"exits with status {status}"}
    return (
        {"kind": "no_pass_line", "words": "ends without the line that marks a pass"}
        if patterns.pass_
        else {"kind": "unseen", "words": "fails in a way that only its output shows"}
    )


def _seconds(example: Example, trial: Trial) -> int:
    """A hang need not be waited out for the study's whole time limit."""
    limit = trial.settings.limits.time
    if example.failing.outcome == Outcome.HANG:
        taken = [each.seconds for each in (example.failing, example.passing) if each]
        limit = min(limit, max(3 * max(taken), 5))
    return math.ceil(limit)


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
    symptom = _symptom(results, example, failing, log)
    shares = {"passing": 1 + _MARGIN, "failing": 1 + (-_MARGIN if symptom["kind"] == "memory" else _MARGIN)}
    seconds = _seconds(example, failing)
    cases = {name: _case(trial, scrub, shares[name], seconds) for name, trial in trials.items()}
    inputs = list(_inputs(results, example, every, scrub))
    attempts = _attempts(example)
    ranks_per_node = max(trial.shape.ranks_per_node for trial in every)
    memory = max(trial.settings.limits.memory or 0 for trial in every)
    hosts = {host for trial in every for host in trial.required_hosts}
    usual = 3 * example.failing.seconds + 1
    patterns = results.matrix.study.patterns
    edited = cases != {
        name: _case(trial, str, shares[name], seconds) for name, trial in trials.items()
    } or any(each.edited for each in inputs)
    masked = re.findall(rf"{MASKED}(\w+)", str([cases, inputs]))
    text = render(
        "repro.sh",
        secrets=sorted(set(masked), key=lambda name: (-len(name), name)),
        title=scrub(results.matrix.title),
        verb=VERBS[example.failing.outcome],
        cases=cases,
        commands=commands,
        find_module=FIND_MODULE_COMMAND,
        inputs=inputs,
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
    return ReproScript(text, inputs, edited)
