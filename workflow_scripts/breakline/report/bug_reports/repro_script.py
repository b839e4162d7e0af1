"""A batch script that shows a failure with nothing but bash."""

import math
import re
import shlex
from pathlib import Path
from typing import Any

from breakline.hostlists import fold_hosts
from breakline.masking import MASKED
from breakline.model.outcomes import Outcome
from breakline.report import logs
from breakline.report.bug_reports.carried_files import (
    Scrub,
    files_used,
    filled_decks,
    other_lines,
    read_files,
    subfolders,
)
from breakline.report.bug_reports.examples import Example
from breakline.report.bug_reports.symptoms import MARGIN, symptom_of
from breakline.report.markup import render
from breakline.report.study_results import StudyResults
from breakline.report.words.provenance import software_lines
from breakline.report.words.wording import VERBS
from breakline.schedulers.slurm_allocation import step_memory
from breakline.study.job_script import WRAPPED, as_words, submission_in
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


def shell_line(trial: Trial, template: str | None) -> str:
    """Fill it in with a variable for each folder, in the form that suits the quotes around it."""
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
    """Return one shell word, in which folders and the home are expanded."""
    variables = {f"{{{name}}}": f'"${variable}"' for name, variable in _FOLDERS.items()} | {
        "$HOME": '"$HOME"'
    }
    pieces = re.split(r"(\{(?:repros|scratch|build|checkout)\}|\$HOME\b)", text)
    return "".join(variables.get(piece) or shlex.quote(piece) for piece in pieces if piece) or "''"


def variables_of(trial: Trial) -> dict[str, str | None]:
    """Return those that it sets, and None for those that it unsets."""
    threads = {"OMP_NUM_THREADS": str(trial.shape.threads)} if "threads" in trial.names else {}
    return {
        **(trial.plain_variables or {}),
        **{name: value or None for name, value in (threads | trial.env()).items()},
    }


def _exports(trial: Trial, scrub: Scrub) -> list[str]:
    return [
        f"unset {name}" if value is None else f"export {name}={_word(scrub(value))}"
        for name, value in variables_of(trial).items()
        if name.isidentifier()  # An exported function has no such name.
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


class ReproScript:
    def __init__(self, results: StudyResults, example: Example, scrub: Scrub) -> None:
        self._results, self._example, self._scrub = results, example, scrub
        sides = {"failing": example.failing, "passing": example.passing}
        self._trials = {name: example.as_shown(each.trial) for name, each in sides.items() if each}
        self.commands = {name: self.as_typed(trial) for name, trial in self._trials.items()}
        self._uses, self.decks = files_used(results, example), filled_decks(self._trials["failing"], scrub)
        self.inputs = list(read_files(results, self._uses, list(self._trials.values()), scrub))
        if ".." not in str([self.commands, [each.text for each in (*self.inputs, *self.decks)]]):
            # Then it found those files by another way, such as the PATH.
            self.inputs = [each for each in self.inputs if not each.name.startswith("../")]
            self._uses = [each for each in self._uses if not each.name.startswith("../")]
        self._cases = {name: self._case(name) for name in self._trials}

    def _is_launched(self, trial: Trial) -> bool:
        return trial.shape.has_ranks and not (trial.own_launcher or self._example.failing.end.started_once)

    def as_typed(self, trial: Trial) -> str:
        """Return its command as a person would type it. The script has the exact launch."""
        shape, scrub = trial.shape, self._scrub
        build, line = (
            scrub(shell_line(trial, each)) for each in (trial.settings.build, trial.settings.command)
        )
        if self._is_launched(trial):
            launcher = f"{f'srun -N {shape.nodes}' if shape.nodes > 1 else 'mpiexec'} -n {shape.ranks}"
            is_simple = not re.search(r"[;&|<>\n(]|^\w+=", line)
            line = f"{launcher} {line}" if is_simple else f"# on every rank, under {launcher}:\n{line}"
        notes = [f"# {scrub(each)}" for each in software_lines(trial)]
        if trial.matrix.has_checkout:
            notes.append(f"# commit in $REPRO_CHECKOUT: {trial.commit}")
        return logs.visible("\n".join(filter(None, [*notes, *_exports(trial, scrub), build, line])))

    def _seconds(self, trial: Trial) -> int:
        """Return its time limit. A hang need not be waited out for the whole of the study's."""
        limit, failing = trial.settings.limits.time, self._example.failing
        if failing.outcome == Outcome.HANG or failing.diagnosis.others_waited:
            limit = min(limit, max(3 * failing.seconds, 3 * (self._example.passing or failing).seconds, 5))
        return math.ceil(limit)

    def _case(self, name: str) -> dict[str, Any]:
        trial, scrub = self._trials[name], self._scrub
        software, settings, seconds = trial.software, trial.settings, self._seconds(trial)
        is_file = software.conda in trial.matrix.files
        conda = f"{{repros}}/{software.conda.rpartition('/')[2]}" if is_file else scrub(software.conda)
        command, without_slurm = (
            _submitting(trial, seconds) if trial.job else (shell_line(trial, settings.command), "")
        )
        memory = (settings.limits.memory or 0) * (1 + MARGIN if name == "passing" else 1 - MARGIN)
        return {
            "command": scrub(command),
            "without_slurm": scrub(without_slurm),
            # Slurm keeps a job's time, and its wait in the queue is no hang.
            "seconds": _LONGEST_WAIT if trial.job else seconds,
            "build": scrub(shell_line(trial, build_line(trial))),
            "requires": {what: scrub(shell_line(trial, check)) for what, check in settings.requires.items()},
            "exports": _exports(trial, scrub),
            "pip": list(map(scrub, software.pip)),
            "commit": trial.commit if trial.matrix.has_checkout else "",
            "other_lines": other_lines(trial, self._example.failing.trial, scrub),
            "modules": list(map(scrub, software.modules)),
            "conda": conda and _word(conda),
            "container": software.container and _word(scrub(software.container)),
            "shape": trial.shape,
            "hosts": ",".join(trial.required_hosts),
            "launched": self._is_launched(trial),
            "memory_kib": int(memory) // 1024,
        }

    def _allocation(self, seconds: float) -> dict[str, object]:
        trials = self._trials.values()
        ranks_per_node = max(trial.shape.ranks_per_node for trial in trials)
        memory = max(trial.settings.limits.memory or 0 for trial in trials)
        hosts = {host for trial in trials for host in trial.required_hosts}
        return {
            "nodes": max(len(hosts), *(trial.shape.nodes for trial in trials)),
            "nodelist": fold_hosts(hosts),
            "ntasks-per-node": ranks_per_node,
            "cpus-per-task": max(trial.shape.threads for trial in trials),
            "gpus-per-node": max(trial.shape.gpus_per_node for trial in trials),
            "mem": memory and f"{step_memory(memory, ranks_per_node) >> 20}M",
            "time": math.ceil(seconds / 60) + 10,
        }

    def text(self, log: str) -> str:
        example, matrix, scrub = self._example, self._results.matrix, self._scrub
        failing = self._trials["failing"]
        seconds, patterns = self._seconds(failing), matrix.study.patterns
        # So many runs show, 999 times in 1000, a failure somewhat rarer than was measured.
        needed = math.ceil(math.log(0.001) / math.log(1 - example.alike / (example.runs + 4)))
        attempts = min(needed, _MOST_ATTEMPTS) if example.by_chance else 1
        whole = str([self._cases, self.inputs, self.decks, "{checkout}" if matrix.has_checkout else ""])
        return render(
            "repro.sh",
            secrets=sorted(set(re.findall(rf"{MASKED}(\w+)", whole)), key=lambda name: (-len(name), name)),
            title=scrub(matrix.title),
            verb=VERBS[example.failing.outcome],
            cases=self._cases,
            script=self,
            failing=failing,
            find_module=FIND_MODULE_COMMAND,
            subfolders=list(map(scrub, subfolders(self._results, self._uses))),
            folders={own: name for name, own in _FOLDERS.items() if own in whole or f"{{{name}}}" in whole},
            seconds=seconds,
            word=_word,
            symptom=symptom_of(self._results, example, log, scrub),
            pass_patterns=patterns.pass_,
            fail_patterns=[each for kind in Outcome if kind.is_failure for each in getattr(patterns, kind)],
            skip_patterns=[*patterns.skipped, *patterns.infrastructure],
            attempts=attempts,
            flavour=re.sub(r"\W", "", example.failing.end.mpi_flavour) or "pmi2",
            allocation=self._allocation(
                2 * seconds + (attempts - 1) * min(3 * example.failing.seconds + 1, seconds)
            ),
        )
