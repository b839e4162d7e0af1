"""Runs a stored trial again, supervised as before, with its output on the terminal."""

import contextlib
import shlex
import sys
import tempfile
from pathlib import Path

from breakline.errors import UserError
from breakline.model.outcomes import Outcome
from breakline.model.records import Record
from breakline.schedulers.caller import keep_variables
from breakline.schedulers.choice import enclosing_allocation
from breakline.store.campaigns import study_folders
from breakline.store.judging import judged
from breakline.store.measured import Measured, read_trial
from breakline.store.store import Store
from breakline.study.inputs import data_files, files_digest, input_digest
from breakline.study.sbatch_options import as_words
from breakline.study.schema import Config
from breakline.text import one_line
from breakline.trial.prepare.environments import provide_all
from breakline.trial.prepare.input_watch import InputWatch
from breakline.trial.runner import ProcessRunner
from breakline.trial.watch.supervisor import Supervisor


def _stored(campaign: Path, trial_id: str) -> tuple[Store, Measured]:
    for store in (Store.open(folder, to_run=True) for folder in study_folders(campaign)):
        for measured in store.trials():
            if measured.id == trial_id:
                return store, measured
    raise UserError(f"no trial '{trial_id}' in {campaign}; see the column trial_id of a trials.tsv")


def replay(campaign: Path, trial_id: str, config: Config) -> int:
    store, before = _stored(campaign, trial_id)
    trial, matrix = before.trial, store.matrix
    if not matrix.folder.is_dir():
        raise UserError(f"the trial ran in {matrix.folder}, which does not exist here")
    keep_variables()
    allocation = enclosing_allocation(config)
    if trial.job and not allocation.job_id:
        words = shlex.join(as_words(trial.job.request))
        raise UserError(f"this trial needs its job: sbatch {words} --wrap 'breakline replay ...'")
    if trial.shape.nodes > len(allocation.nodes):
        shape = f"-N {trial.shape.nodes} --ntasks-per-node {trial.shape.ranks_per_node}"
        raise UserError(
            f"this trial needs {trial.shape.nodes} nodes: sbatch {shape} --wrap 'breakline replay ...'"
        )
    for name, certain in trial.input_names():
        if (
            name in matrix.files
            and (content := input_digest(matrix.folder, name, certain)) != matrix.files[name]
        ):
            print(f"Note: {name} has changed since the trial was stored.", file=sys.stderr)
            matrix.files[name] = content
    for name, content in (before.start.inputs or {}).items():
        if name in matrix.data and files_digest(data_files(matrix.folder, name)) != content:
            print(f"Note: {name} has changed since the trial was stored.", file=sys.stderr)
    print(f"$ {one_line(trial.shell(trial.settings.command))}", file=sys.stderr)
    environments = provide_all([trial], config)
    inputs = InputWatch(matrix, store.outputs, 0)
    with (
        contextlib.closing(Supervisor(allocation)) as supervisor,
        tempfile.TemporaryDirectory(prefix=".replay", dir=campaign) as name,
    ):
        runner = ProcessRunner(Path(name), config, supervisor, environments, inputs, echo=sys.stdout.buffer)
        attempt = runner.prepare(trial, before.start)
        end, log = attempt.run()
    now = read_trial(Record("", attempt.start, end), trial, log, next(iter(attempt.fingerprints), None))
    now = judged(now, store.references.get(trial.reference.key) if trial.reference else now)
    for label, measured in (("Stored:", before), ("Now:   ", now)):
        print(one_line(f"{label} {measured.diagnosis}"), file=sys.stderr)
    return int(now.outcome is not Outcome.PASS)
