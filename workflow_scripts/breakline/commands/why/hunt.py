"""`breakline why -- COMMAND`: runs the job once, and then the study that its numbers and decks make."""

import re
import subprocess
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from breakline.api.launch import Launch
from breakline.commands import find
from breakline.commands.why.candidates import Hunt, hunt_for
from breakline.commands.why.finished_jobs import say_why
from breakline.errors import UserError
from breakline.files import write_text
from breakline.kinds.inquiry import inquiry_of
from breakline.model.boundaries import Row
from breakline.model.findings import Smallest
from breakline.model.outcomes import Outcome
from breakline.paths import WORK
from breakline.report.words.probes import restart_words
from breakline.report.words.wording import VERBS, case_words, listed
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.used import read_uses
from breakline.study.deck_parts import WHOLE
from breakline.study.decks import MAYBE_SEED_OR_PORT
from breakline.study.trials import digest, trial_at
from breakline.text import one_line
from breakline.trial.files.uses import INSTALLED, READ
from breakline.units import format_hours, format_seconds, plural

_DEFAULT_NODE_HOURS = 10
_LARGEST_SHARE = 1 / 5  # One run may take so much of the default budget.
_RUNS_AT_FULL_SIZE = 12  # The other trials are smaller, and add up to about so many.
_TRIALS_PER_SETTING = 20  # So many lower each setting once.
_SEAL = re.compile(r"# Written by `breakline why` \((\w+)\).*\n")


def _is_untouched(text: str, command: str) -> bool:
    """Tell whether an earlier hunt of this command wrote it, and nobody has edited it since."""
    seal = _SEAL.match(text)
    return bool(seal and seal[1] == digest([command, text[seal.end() :]]))


def _say(line: str) -> None:
    print(one_line(line), flush=True)


def _has_slid(case: Smallest, trials: Iterable[Measured]) -> bool:
    """Tell whether some trial has passed although none of its settings was below the smallest case."""
    passes = (each.values for each in trials if each.outcome is Outcome.PASS)
    return any(all(float(at[axis]) >= float(least) for axis, least in case.values.items()) for at in passes)


def _to_hold(case: Smallest, trials: Iterable[Measured], hunt: Hunt) -> Row:
    """Return the settings to hold fixed, so that the thresholds of the others are those of the job itself.

    Lowering some has moved the failure. Others have only reached a value that the program refuses.
    """
    own = [each.axis for each in hunt.settings if each.axis in case.values]
    lowered = [axis for axis in own if case.values[axis] != case.reported[axis]]
    moved = case.must_be_small
    if not moved and case.passes_restored:
        moved = [axis for axis in own if case.values[axis] != case.restored[axis]]
    if not moved and case.failures == case.runs and _has_slid(case, trials):
        moved = [axis for axis in lowered if axis not in case.irrelevant][1:]
    if moved:
        return {axis: case.reported[axis] for axis in moved}
    passing = {each.axis for each in case.neighbours if each.outcome is Outcome.PASS}
    return {axis: case.values[axis] for axis in own if axis in case.matters and axis not in passing}


class _Hunting:
    def __init__(self, given: Namespace) -> None:
        self.launch, self.study = Launch.of(given), find.study_of(given)
        self.path = find.study_file(given, "why", lambda text: _is_untouched(text, self.study["command"]))

    def _settle_budget(self) -> None:
        matrix = find.checked(self.study)
        trial = trial_at(matrix, matrix.rows[0])
        if trial.job and not trial.job.seconds and "time" not in self.study["limits"]:
            _say(f"The job names no time limit, so a run gets {format_seconds(trial.time_limit)}; see --time")
        one_run = trial.time_limit * trial.shape.nodes / 3600
        budget = self.study["budget"]
        if "node_hours" not in budget and one_run >= _LARGEST_SHARE * _DEFAULT_NODE_HOURS:
            need = format_hours(_RUNS_AT_FULL_SIZE * one_run)
            raise UserError(
                f"nothing was started: one run may take {format_hours(one_run)} node-hours, and the hunt "
                f"about {need}. Allow that with --budget {need}nh, or give --time if the job fails sooner"
            )
        budget.setdefault("node_hours", str(_DEFAULT_NODE_HOURS))
        _say(f"This spends at most {budget['node_hours']} node-hours. First the job runs once, as it is.")

    def _run_step(self, study: Mapping[str, Any]) -> Store:
        """Run a study as far as its tables. Each step has the same name, so all share trials and budget."""
        campaign, name = self.launch.campaign, self.path.stem
        study_file = campaign / WORK / "hunts" / f"{name}.yaml"
        write_text(study_file, find.as_yaml(study))
        (table := campaign / name / "trials.tsv").unlink(missing_ok=True)  # Snakemake would take it as done.
        launch = self.launch.setting(studies=study_file, study_folder=Path.cwd())
        if status := launch.run(str(table), output=subprocess.DEVNULL):
            raise SystemExit(status)
        return Store.open(table.parent)

    def _first_run(self) -> tuple[Measured, list[str]]:
        """Return the trial, and the files of the user's that it read."""
        store = self._run_step(self.study | {"restart": "true", "effort": "quick"})
        if not (trials := list(store.trials())) or not store.folder:
            raise UserError("the budget does not cover one run of the job; raise it with --budget")
        trial = next((each for each in trials if each.outcome.is_failure), trials[-1])
        uses = (use for ids, own in read_uses(store.folder) if trial.id in ids for use in own if use.state)
        return trial, [use.name for use in uses if use.how == READ and not INSTALLED.search(use.name)]

    def _settings_to_hold(self, study: dict[str, Any], hunt: Hunt) -> Row:
        """Shrink for a while only, since two settings that move each other's threshold go on for long."""
        if not any(each.axis in study["shrink"] for each in hunt.settings):
            return {}
        trials = _TRIALS_PER_SETTING * (len(study["shrink"]) + 2)
        store = self._run_step(study | {"budget": {"trials": str(trials)} | study["budget"]})
        found = getattr(inquiry_of(store), "smallest", [])
        whole = (each for each in store.trials() if all(each.values[deck] == WHOLE for deck in hunt.decks))
        return _to_hold(found[0], whole, hunt) if found else {}

    def _save(self, study: Mapping[str, Any], notes: Sequence[str]) -> None:
        study = {**study, "workarounds": "true"}
        find.checked(study)
        text = "".join(f"# {one_line(note)}\n" for note in notes) + find.as_yaml(study)
        seal = digest([self.study["command"], text])
        heading = f"# Written by `breakline why` ({seal}). To repeat it: breakline run {self.path}"
        write_text(self.path, f"{heading}\n{text}")

    def _hunt(self, hunt: Hunt, notes: Sequence[str]) -> int:
        own = {"command": hunt.command, "shrink": hunt.shrink, "reduce": hunt.decks}
        study: dict[str, Any] = self.study | own | {"quantities": self.study["quantities"] | hunt.quantities}
        self._save(study, notes)
        _say(f"Saved the study as {self.path}")
        while held := self._settings_to_hold(study, hunt):
            study["shrink"] = {axis: span for axis, span in study["shrink"].items() if axis not in held}
            study["matrix"] = study["matrix"] | {axis: str(value) for axis, value in held.items()}
            self._save(study, notes)
            _say(f"From here on, it holds {case_words(held)}")
        return self.launch.setting(studies=self.path, explain="true").run()

    def run(self) -> int:
        """Do the whole hunt, and return the exit status."""
        self._settle_budget()
        first, files_read = self._first_run()
        after = format_seconds(round(first.seconds, 1))
        if first.outcome is Outcome.PASS:
            _say(f"The job passes, in {after}, so there is nothing to hunt.")
            _say("If it fails only at times, add --repeats 20; if it gives wrong results, add --pattern")
            return 0
        if not first.outcome.is_failure:
            _say(f"The job could not run, which says nothing of the program: {first.diagnosis.cause}")
            return 1
        notes = [f"The job {VERBS[first.outcome]} after {after}: {first.diagnosis.cause}"]
        notes += filter(None, [restart_words(first)])
        for note in notes:
            _say(note)
        hunt = hunt_for(self.study["command"], first.trial, files_read)
        ranks = " * ".join(axis for axis in hunt.shape if axis != "threads")
        if ranks and first.outcome is Outcome.HANG and "MPI_" in first.diagnosis.cause:
            # A lone rank may wait for itself at any size, which is another bug.
            self.study["exclude"].append(f"{ranks} == 1")
        steps = [f"shrinking {plural(len(hunt.shrink), 'setting')}"] if hunt.shrink else []
        steps += [f"cutting {listed(hunt.decks)}"] if hunt.decks else []
        _say(f"Next: {listed([*steps, 'looking for the line at fault'])}")
        if unclear := MAYBE_SEED_OR_PORT.findall(self.study["command"]):
            _say(f"It leaves {listed(unclear)} alone, as a seed or port; `breakline shrink` can lower it")
        if hunt.left_out:
            _say(f"{plural(hunt.left_out, 'smaller number')} of the decks stay as they are")
        return self._hunt(hunt, notes)


def why(given: Namespace) -> int:
    if given.command is None and given.job_or_log:
        say_why(given.job_or_log, given.good, as_json=given.json)
        return 0
    if not given.command or given.job_or_log or given.good or given.json:
        raise UserError(
            "write `breakline why JOB_OR_LOG`, which takes --good and --json, or `why -- COMMAND`"
        )
    return _Hunting(given).run()
