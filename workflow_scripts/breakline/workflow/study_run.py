"""One study within one invocation: its run's name, and the files of each round."""

import math
import os
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from breakline.engine.running.budget import node_seconds_left, with_shares
from breakline.errors import UserError
from breakline.paths import WORK
from breakline.results.ownership import OwnFiles
from breakline.schedulers.choice import AnyScheduler
from breakline.schedulers.protocol import Job
from breakline.store.campaigns import STUDY_FILE, frozen, require_campaign, thaw
from breakline.store.journal import journal_files
from breakline.store.launches import Given
from breakline.store.nights import HISTORY
from breakline.study.config import Config
from breakline.study.load import load_studies
from breakline.study.matrix import Matrix
from breakline.study.trials import digest
from breakline.trial.files.working_copy import require_few_entries
from breakline.workflow.plan import Plan, Planner, Request, open_store, plan_path


class StudyRun:
    def __init__(
        self, study_file: Path, matrix: Matrix, config: Config, scheduler: AnyScheduler, given: Given
    ) -> None:
        self.matrix, self.folder = matrix, Path(config.results) / config.campaign / matrix.name
        if matrix.study.workdir == "private":
            require_few_entries(matrix.folder)
        self.store = open_store(matrix, self.folder, config, scheduler)
        planner = Planner(self.store, config, scheduler)
        self._has_changed = bool(self.store.record_count) and planner.look_for_changes()
        self.wanted_jobs = planner.next_jobs()[1]
        self.share_of_the_run = math.inf  # These are node-seconds of `max_node_hours`.
        baseline = Path(config.results) / (config.baseline or "") / matrix.name
        compared = [*journal_files(baseline), baseline / STUDY_FILE] if config.baseline else []
        sizes = [(path.name, path.stat().st_size) for path in compared if path.exists()]
        state = digest([self.store.damage, frozen(replace(matrix, program={})), sizes])
        config = config.model_copy(update={"studies": []})
        request = Request(
            study_file=study_file.resolve(), config=config, scheduler=scheduler, state=state, given=given
        )
        self.request = request.model_dump_json()

    @property
    def node_seconds_left(self) -> float:
        return min(node_seconds_left(self.store), self.share_of_the_run)

    @cached_property
    def first_jobs(self) -> list[Job]:
        return with_shares(self.wanted_jobs, self.node_seconds_left)

    @cached_property
    def name(self) -> str:
        """A new name makes every rule run again. So it is new unless the last run left nothing to do."""
        return self.settled_run or f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}{os.urandom(2).hex()}"

    @cached_property
    def settled_run(self) -> str | None:
        paths = (self.folder / WORK).glob("*/round*.json")
        plans = sorted(paths, key=lambda path: (path.parent.name, len(path.name), path.name))
        whole = all(OwnFiles(folder).are_all_there() for folder in (self.folder, self.folder.parent))
        if self.first_jobs or self._has_changed or not whole or not plans or plans[-1].stem == "round0":
            return None
        try:
            last, _ = Plan.read(plans[-1]), thaw(self.folder)
        except (ValidationError, UserError):  # from another version, or damaged
            return None
        unchanged = last.request.model_dump_json() == self.request and last.records == self.store.record_count
        return plans[-1].parent.name if unchanged and not last.jobs else None

    def jobs(self, round_number: int) -> dict[str, Job]:
        """Return a round's jobs. Those of round 0 need no written plan, so that a dry run shows them."""
        if round_number == 0 and not self.settled_run:
            return {job.name: job for job in self.first_jobs if not job.refusal}
        return Plan.read(plan_path(self.folder, self.name, round_number)).jobs

    def last_plan(self, checkpoint: Any) -> str:
        """Return the first plan without jobs. Until it exists, the checkpoint brings one more round."""
        number = 0
        while number == 0 or self.jobs(number):
            number += 1
            checkpoint.get(study=self.matrix.name, run=self.name, round=number)
        return str(plan_path(self.folder, self.name, number))


def needs_slurm(runs: Mapping[str, StudyRun], scheduler: AnyScheduler) -> bool:
    """Tell whether a run without a profile is one of job scripts, which go through Slurm all the same."""
    others = [name for name, run in runs.items() if not run.matrix.job_scripts]
    if scheduler.is_remote or len(others) == len(runs):
        return False
    if others:
        raise UserError(f"{others[0]} has no job script; run it apart, or submit all with --profile slurm")
    return True


def study_runs(config: Config, scheduler: AnyScheduler, given: Given) -> dict[str, StudyRun]:
    studies = load_studies(config, scheduler.preset)
    if config.baseline and config.baseline != HISTORY:
        require_campaign(Path(config.results), config.baseline)
    runs = {matrix.name: StudyRun(path, matrix, config, scheduler, given) for path, matrix in studies.items()}
    if config.max_node_hours:
        with_work = sum(bool(run.wanted_jobs) for run in runs.values())
        for run in runs.values():
            run.share_of_the_run = config.max_node_hours * 3600 / with_work if run.wanted_jobs else 0
    return runs
