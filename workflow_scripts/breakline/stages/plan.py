"""Plans one round of a run: the jobs for whatever the journals still lack."""

import json
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from breakline.results.baseline import baseline_priors
from breakline.results.files import read_json, write_json
from breakline.results.store import Store, freeze
from breakline.stages.jobs import Job, Room, Site, plan_jobs
from breakline.stages.pending import Pending
from breakline.study.load import load_study, preset_for
from breakline.study.matrix import Matrix, Trial
from breakline.study.schema import Config
from breakline.trial import conda, gpu
from breakline.trial.software import Unavailable

WORK = ".work"


@dataclass(frozen=True)
class Request:
    """What the Snakefile asks of one study. Its paths are absolute."""

    study_file: Path
    config: Config
    site: Site
    state: str  # changes with the study, its input files and its baseline

    def to_json(self) -> str:
        config = self.config.model_dump(mode="json", exclude={"studies"})
        return json.dumps([str(self.study_file), config, asdict(self.site), self.state])

    @classmethod
    def from_json(cls, text: str) -> "Request":
        study_file, config, site, state = json.loads(text)
        return cls(Path(study_file), Config.model_validate(config), Site(**site), state)


@dataclass(frozen=True)
class Plan:
    request: Request
    jobs: dict[str, Job]
    records: int  # in the journals, when it was made
    environments: dict[str, dict[str, str]]
    priors: dict[str, Any]  # by row, what the baseline found

    def write(self, path: Path) -> None:
        jobs = {name: asdict(job) for name, job in self.jobs.items()}
        write_json(path, {**vars(self), "request": self.request.to_json(), "jobs": jobs})

    @classmethod
    def read(cls, path: Path) -> "Plan":
        stored = read_json(path)
        jobs = {name: Job(**job | {"room": Room(*job["room"])}) for name, job in stored["jobs"].items()}
        return cls(**stored | {"request": Request.from_json(stored["request"]), "jobs": jobs})


def plan_path(folder: Path, run: str, round_number: int) -> Path:
    return folder / WORK / run / f"round{round_number}.json"


def provide_environments(trials: Iterable[Trial], store: Path) -> dict[str, dict[str, str]]:
    found = {}
    for trial in trials:
        if (entry := trial.software.conda) and entry not in found:
            try:
                found[entry] = {"prefix": str(conda.provide(entry, trial.matrix.folder, store))}
            except Unavailable as refusal:
                found[entry] = refusal.record()
    return found


def _runnable_trials(matrix: Matrix, jobs: list[Job], site: Site) -> Iterator[Trial]:
    """Less those that will be skipped for want of a GPU: a CUDA environment takes gigabytes."""
    if any(settings.conda for settings in (matrix.study, *matrix.study.when)):
        for job in jobs:
            if not job.refusal and (site.on_slurm or not job.room.gpus_per_node or gpu.count()):
                yield from (trial for row in job.rows for trial in matrix.extremes(matrix.rows[row]))


def main(output: str, request_json: str) -> None:
    path, request = Path(output).resolve(), Request.from_json(request_json)
    folder, run, number = path.parents[2], path.parent.name, int(path.stem.removeprefix("round"))
    config = request.config
    if number == 0:
        # Jobs of an earlier run, queued or running, stop when they find their plan gone.
        for earlier in set(path.parents[1].iterdir()) - {path.parent}:
            shutil.rmtree(earlier, ignore_errors=True)
        freeze(load_study(request.study_file, preset_for(config, on_slurm=request.site.on_slurm)), folder)
    store = Store(folder)
    priors = baseline_priors(store, config.baseline)
    jobs = plan_jobs(Pending(store, run, config.retries, priors), config, request.site)
    if number > 1 and Plan.read(plan_path(folder, run, number - 1)).records == store.record_count:
        jobs = []  # the last round achieved nothing, and nor would another
    environments = provide_environments(
        _runnable_trials(store.matrix, jobs, request.site), Path(config.environments)
    )
    Plan(request, {job.name: job for job in jobs}, store.record_count, environments, priors).write(path)
