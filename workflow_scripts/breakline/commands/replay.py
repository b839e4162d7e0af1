"""Runs a stored trial again, supervised as before, with its output on the terminal."""

import os
import sys
import tempfile
from pathlib import Path

from breakline.errors import UserError
from breakline.results.files import one_line
from breakline.results.store import Measured, Store, study_folders
from breakline.stages.plan import provide_environments
from breakline.study.inputs import input_digest
from breakline.study.schema import Config
from breakline.trial.allocation import Allocation
from breakline.trial.journal import Journal
from breakline.trial.runner import Runner
from breakline.trial.supervisor import Supervisor
from breakline.trial.workshop import Workshop


def _stored(campaign: Path, trial_id: str) -> tuple[Store, Measured]:
    for store in map(Store, study_folders(campaign)):
        for measured in store.trials():
            if measured.record["id"] == trial_id:
                return store, measured
    raise UserError(f"no trial '{trial_id}' in {campaign}; see the column trial_id of a trials.tsv")


def replay(campaign: Path, trial_id: str, config: Config) -> int:
    store, before = _stored(campaign, trial_id)
    trial, matrix = before.trial, store.matrix
    if not matrix.folder.is_dir():
        raise UserError(f"the trial ran in {matrix.folder}, which does not exist here")
    allocation = Allocation.current(on_slurm="SLURMD_NODENAME" in os.environ)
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
            matrix.files[name] = content or ""
    print(f"$ {one_line(trial.shell(trial.settings.command))}", file=sys.stderr)
    environments = provide_environments([trial], Path(config.environments))
    supervisor = Supervisor(allocation)
    with tempfile.TemporaryDirectory(prefix=".replay", dir=campaign) as name:
        folder = Path(name)
        runner = Runner(
            folder, config, supervisor, Workshop(folder, config, environments), echo=sys.stdout.buffer
        )
        try:
            record, log = runner.run(trial, Journal(folder, "replay", "replay"), trial_id)
        finally:
            supervisor.close()
    store.fingerprints |= runner.fingerprints
    now = store.add(record, trial, log).outcome
    for label, outcome in (("Stored:", before.outcome), ("Now:   ", now)):
        print(one_line(f"{label} {outcome.name}{outcome.cause and ': '}{outcome.cause}"), file=sys.stderr)
    return int(now.name != "pass")
