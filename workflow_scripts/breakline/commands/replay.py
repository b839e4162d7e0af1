"""Runs a stored trial again, supervised as before, with its output on the terminal."""

import contextlib
import shlex
import sys
from argparse import Namespace
from dataclasses import replace
from pathlib import Path

from breakline.api.launch import Launch
from breakline.errors import UserError
from breakline.model.outcomes import Outcome
from breakline.model.records import Record
from breakline.schedulers.caller import keep_variables
from breakline.schedulers.choice import enclosing_allocation
from breakline.store.campaigns import study_folders
from breakline.store.judging import judged
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.inputs import input_digest
from breakline.study.job_script import as_words
from breakline.study.load import load_config
from breakline.text import one_line
from breakline.trial.prepare.building import remove_links
from breakline.trial.prepare.software import provide_all
from breakline.trial.runner import ProcessRunner
from breakline.trial.watch.supervisor import Supervisor


def _stored(campaign: Path, trial_id: str) -> tuple[Store, Measured]:
    for store in (Store.open(folder, to_run=True) for folder in study_folders(campaign)):
        for measured in store.trials():
            if measured.id == trial_id:
                return store, measured
    raise UserError(f"no trial '{trial_id}' in {campaign}; see the column trial_id of a trials.tsv")


def replay(given: Namespace) -> int:
    trial_id, config = given.trial_id, load_config({})
    store, before = _stored(Launch.of(given).stored_campaign(), trial_id)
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
    for name, content in (matrix.files | matrix.program).items():
        if input_digest(matrix.folder, name) != content:
            print(f"Note: {name} has changed since the trial was stored.", file=sys.stderr)
    print(f"$ {one_line(trial.shell(trial.settings.command))}", file=sys.stderr)
    environments = provide_all([trial], config)
    assert store.folder
    with contextlib.closing(Supervisor(allocation)) as supervisor:
        runner = ProcessRunner(
            store.folder,
            config,
            supervisor,
            environments,
            matrix.folder,
            stamp=store.stamps.current,
            echo=sys.stdout.buffer,
        )
        with contextlib.closing(runner):
            attempt = runner.prepare(trial, replace(before.start, id=f"{trial_id}-replayed"))
            end, log = attempt.run()
    remove_links(store.folder)
    record, fingerprint = Record("", attempt.start, end), next(iter(attempt.fingerprints), None)
    now = store.reader.read(record, trial, fingerprint, log)
    now = judged(now, store.references.get(trial.reference.key) if trial.reference else now)
    for label, measured in (("Stored:", before), ("Now:   ", now)):
        print(one_line(f"{label} {measured.diagnosis}"), file=sys.stderr)
    return int(now.outcome is not Outcome.PASS)
