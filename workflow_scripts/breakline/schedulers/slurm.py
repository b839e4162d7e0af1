"""Submits jobs to Slurm. docs/architecture.md lists the executor's quirks."""

import math
import shlex
import shutil
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Literal

from breakline.model.outcomes import Diagnosis
from breakline.schedulers.protocol import Allocation, Job, Needs, Resources, Scheduler
from breakline.schedulers.slurm_allocation import current_allocation
from breakline.schedulers.slurm_executor import correct_executor
from breakline.schedulers.slurm_request import least_minutes, options_of, refusal_of, words_of
from breakline.schedulers.slurm_site import (
    ask_slurm,
    for_want_of,
    hosts_of_partition,
    out_of_service,
    placement,
)
from breakline.study.sbatch_options import MEMORY_OPTIONS, megabytes_in
from breakline.study.schema import Config
from breakline.study.trials import Trial
from breakline.tools import NoAnswer
from breakline.units import format_bytes

_MOST_JOBS_PER_SHAPE = 4
_WORTH_A_JOB = 600  # seconds of work, at worst, below which another wait in the queue does not pay
# The options that the executor has a resource for, so that a profile can override them.
_RESOURCES = {
    "nodes": "nodes",
    "tasks": "ntasks",
    "cpus_per_task": "cpus-per-task",
    "mem_mb": "mem",
    "runtime": "time",
    "slurm_partition": "partition",
    "slurm_account": "account",
}
# With these the executor adds nothing of its own, so a job script's options go to sbatch as they are typed.
_LEFT_OPEN = {"nodes": None, "ntasks": None, "cpus-per-task": -1, "mem": 0}
# With `mpi`, even empty, the executor starts us once and leaves the nodes to our own steps.
IN_JOB_RESOURCES: Resources = {"mpi": ""}


def queued(runs: Collection[str]) -> list[str]:
    """The executor puts a job's wildcards, and so the run's name, into its comment."""
    if not shutil.which("squeue") or not runs:
        return []
    try:
        listing = ask_slurm("squeue", "--me", "-h", "-o", "%i|%T|%R|%k", patience=0)
    except NoAnswer as silence:
        return [f"Its jobs are unknown: {silence}"]
    return [
        f"Slurm job {job}: {state.lower()} {where}"
        for job, state, where, comment in (line.split("|", 3) for line in listing.splitlines())
        if any(run in comment for run in runs)
    ]


@dataclass(frozen=True)
class Slurm(Scheduler):
    own_resources: bool = False  # a profile or flag overrides what jobs ask for, so we cannot vet it
    defaults: tuple[str, ...] = ()  # the resources for which a profile has a default
    kind: Literal["slurm"] = "slurm"
    is_remote = True

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        correct_executor(say)
        return {}

    def job_count(self, whole: Job) -> int:
        return min(_MOST_JOBS_PER_SHAPE, int(whole.seconds // _WORTH_A_JOB))

    def resources(self, config: Config) -> Resources:
        def value(option: str, job: Job) -> object:
            if job.needs.script and option in _LEFT_OPEN:
                return _LEFT_OPEN[option]
            return options_of(job, config).get(option, 0 if option == "mem" else None)

        def others(job: Job) -> str:
            options = options_of(job, config)
            passed = set(asked.values()) - set(_LEFT_OPEN if job.needs.script else ())
            return shlex.join(words_of(options, *passed))

        # A resource of the rule hides a profile's default, even where a job leaves it empty.
        asked = {
            name: each
            for name, each in _RESOURCES.items()
            if not (name.startswith("slurm_") and name in self.defaults)
        }
        return (
            IN_JOB_RESOURCES
            | {name: partial(value, option) for name, option in asked.items()}
            | {"slurm_extra": others, "least_runtime": least_minutes}
            | {"patience": lambda job: math.ceil(job.needs.placement.patience)}
        )

    def requests(self, job: Job, config: Config) -> dict[str, str]:
        options = options_of(job, config)
        megabytes = megabytes_in(str(options.get("mem")))
        memory = format_bytes(megabytes << 20) if megabytes else "the site's"
        if job.needs.script and not job.needs.script.options.keys().isdisjoint(MEMORY_OPTIONS):
            memory = "the script's"
        return {"memory": memory, "time": f"{options['time']} min"}

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        if (required := job.needs.placement.required) and (lacking := out_of_service(required)):
            return for_want_of(lacking)
        return None if self.own_resources else refusal_of(job, config, with_cure=with_cure)

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        of_script = trial.job and trial.job.request.get("partition")
        place = placement(config, trial.placement.items(), gpus=trial.shape.gpus_per_node > 0)
        return hosts_of_partition(str(of_script or place.partition or ""))

    def has_room(self, job: Job, trial: Trial) -> bool:
        return job.needs.cover(Needs.of(trial))

    def allocation(self, config: Config) -> Allocation:
        return current_allocation(config)
