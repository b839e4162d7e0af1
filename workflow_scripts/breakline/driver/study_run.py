"""One study within one invocation: its run's name, and the files of each round."""

import os
import time
from functools import cached_property
from pathlib import Path
from typing import Any

from breakline.results.baseline import baseline_priors
from breakline.results.store import STUDY_FILE, Store, frozen
from breakline.stages.jobs import Job, Site, plan_jobs
from breakline.stages.pending import Pending
from breakline.stages.plan import WORK, Plan, Request, plan_path
from breakline.study.matrix import Matrix, digest
from breakline.study.schema import Config
from breakline.trial.journal import journal_files


class StudyRun:
    def __init__(self, study_file: Path, matrix: Matrix, config: Config, site: Site) -> None:
        self.matrix, self._config, self._site = matrix, config, site
        self.folder = Path(config.results) / config.campaign / matrix.name
        baseline = Path(config.results) / (config.baseline or "") / matrix.name
        compared = [*journal_files(baseline), baseline / STUDY_FILE] if config.baseline else []
        state = digest(
            [frozen(matrix), [(path.name, path.stat().st_size) for path in compared if path.exists()]]
        )
        self.request = Request(study_file.resolve(), config, site, state).to_json()

    @cached_property
    def store(self) -> Store:
        return Store(self.folder, self.matrix)

    @cached_property
    def first_jobs(self) -> list[Job]:
        priors = baseline_priors(self.store, self._config.baseline)
        return plan_jobs(Pending(self.store, "", self._config.retries, priors), self._config, self._site)

    @cached_property
    def name(self) -> str:
        """A new name makes every rule run again. So it is new unless the last run left nothing to do."""
        return self.settled_run or f"{time.strftime('%Y%m%dT%H%M%S', time.gmtime())}{os.urandom(2).hex()}"

    @cached_property
    def settled_run(self) -> str | None:
        plans = sorted(
            (self.folder / WORK).glob("*/round*.json"),
            key=lambda path: (path.parent.name, len(path.name), path.name),
        )
        if self.first_jobs or not plans or plans[-1].stem == "round0":
            return None
        last = Plan.read(plans[-1])
        unchanged = last.request.to_json() == self.request and last.records == self.store.record_count
        return plans[-1].parent.name if unchanged and not last.jobs else None

    def jobs(self, round_number: int) -> dict[str, Job]:
        """Those of round 0 are known before its plan is written, so that a dry run shows them."""
        if round_number == 0 and not self.settled_run:
            return {job.name: job for job in self.first_jobs}
        return Plan.read(plan_path(self.folder, self.name, round_number)).jobs

    def worst_node_hours(self) -> float:
        return sum(job.worst_node_hours for job in self.first_jobs)

    def last_plan(self, checkpoint: Any) -> str:
        """The first plan without jobs. Until it exists, the checkpoint makes Snakemake run one more round."""
        number = 0
        while number == 0 or self.jobs(number):
            number += 1
            checkpoint.get(study=self.matrix.name, run=self.name, round=number)
        return str(plan_path(self.folder, self.name, number))
