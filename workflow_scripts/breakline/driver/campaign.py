"""Answers the rules' questions: which files, which jobs, and what each must ask for."""

import shlex
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from breakline.driver import terminal
from breakline.driver.engine_errors import show_errors
from breakline.driver.invocation import machine_memory_mb, read_config, read_site
from breakline.driver.study_run import StudyRun
from breakline.errors import UserError
from breakline.paths import stage_command
from breakline.results.baseline import require_campaign
from breakline.stages.jobs import Job, Site
from breakline.stages.plan import WORK, plan_path
from breakline.study.load import load_studies
from breakline.study.matrix import digest
from breakline.study.schema import Config


def study_runs(config: Config, site: Site) -> dict[str, StudyRun]:
    studies = load_studies(config, on_slurm=site.on_slurm)
    if config.baseline:
        require_campaign(Path(config.results), config.baseline)
    return {matrix.name: StudyRun(path, matrix, config, site) for path, matrix in studies.items()}


def check_budget(config: Config, runs: Mapping[str, StudyRun]) -> None:
    if (
        config.max_node_hours
        and (hours := sum(run.worst_node_hours() for run in runs.values())) > config.max_node_hours
    ):
        raise UserError(
            f"the worst case is {hours:.3g} node-hours, above max_node_hours ({config.max_node_hours:g}); "
            "lower limits.time, give searches a budget or raise max_node_hours. "
            "`breakline plan` has the details"
        )


class Campaign:
    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow = workflow
        with terminal.refusing():
            self.config = read_config(workflow, config)
        self.folder = Path(self.config.results) / self.config.campaign
        self.stage = shlex.join(stage_command("")[:-1])
        self.comparison = shlex.join([self.config.baseline or "", self.config.inconclusive])
        # A job on a compute node reads the Snakefile again, and needs no more than its plan.
        self.site = read_site(workflow) if workflow.is_main_process else None
        if self.site:
            show_errors(workflow)
        if self.site and workflow.execution_settings:
            workflow.execution_settings.keep_going = True  # one study's failure must not stop the others
        if self.site and not self.site.on_slurm:
            workflow.register_resource("mem_mb", (self.site.memory_given or 0) >> 20 or machine_memory_mb())
            workflow.register_resource("local_gpus", 1)

    @cached_property
    def runs(self) -> dict[str, StudyRun]:
        if not self.site:
            return {}
        with terminal.refusing():
            runs = study_runs(self.config, self.site)
            check_budget(self.config, runs)
        terminal.announce(self.folder, runs, self.config)
        return runs

    def path(self, *parts: str) -> str:
        """A pattern for a rule, below the campaign's folder."""
        return str(Path(str(self.folder).replace("{", "{{").replace("}", "}}"), *parts))

    def work_path(self, name: str) -> str:
        return self.path("{study}", WORK, "{run}", name)

    def in_every_study(self, name: str) -> Callable[[Any], list[str]]:
        return lambda _: [str(run.folder / name) for run in self.runs.values()]

    def gate_marker(self, _: Any) -> str:
        return str(self.folder / WORK / f"passed-{digest([run.name for run in self.runs.values()])}")

    def round_before(self, wildcards: Any) -> list[str]:
        run, number = self.runs[wildcards.study], int(wildcards.round) - 1
        if number < 0:
            return []
        plan = plan_path(run.folder, run.name, number)
        return [str(plan), *(str(plan.with_name(f"round{number}-{job}.done")) for job in run.jobs(number))]

    def plan_of_job(self, wildcards: Any) -> str:
        return str(plan_path(self.folder / wildcards.study, wildcards.run, int(wildcards.round)))

    def planned(self, wildcards: Any) -> list[str]:
        """On a compute node Snakemake must not look behind the plan, or it might plan again."""
        return [self.plan_of_job(wildcards)] if self.site else []

    def last_plan(self, checkpoint: Any) -> Callable[[Any], str]:
        return lambda wildcards: self.runs[wildcards.study].last_plan(checkpoint)

    def last_plans(self, checkpoint: Any) -> Callable[[Any], list[str]]:
        return lambda _: [run.last_plan(checkpoint) for run in self.runs.values()]

    def _job(self, wildcards: Any) -> Job:
        return self.runs[wildcards.study].jobs(int(wildcards.round))[wildcards.job]

    def threads(self, wildcards: Any) -> int:
        return self._job(wildcards).local_cores(self.site) if self.site else 1

    def resources(self) -> dict[str, Any]:
        config, site = self.config, self.site
        if site and not site.on_slurm:
            most = (site.memory_given or 0) >> 20 or machine_memory_mb()
            return {
                "mem_mb": lambda wildcards: min(-(-self._job(wildcards).room.memory // 2**20), most),
                "local_gpus": lambda wildcards: min(self._job(wildcards).room.gpus_per_node, 1),
            }
        # With this key, even empty, the executor starts us once and leaves the nodes to our own steps.
        resources: dict[str, Any] = {"mpi": ""}
        if site:
            names = ["nodes", "tasks", "cpus_per_task", "mem_mb", "runtime", "slurm_extra"]
            names += ["slurm_partition"] if config.slurm_partition or config.slurm_gpu_partition else []
            for name in names:
                resources[name] = lambda wildcards, name=name: self._job(wildcards).slurm_resources(config)[
                    name
                ]
        return resources | ({"slurm_account": config.slurm_account} if config.slurm_account else {})

    def on_start(self) -> None:
        if self.site and self.site.on_slurm:
            terminal.follow_progress(
                [run.folder / WORK / run.name for run in vars(self).get("runs", {}).values()]
            )

    def on_end(self, *, failed: bool) -> None:
        runs: dict[str, StudyRun] = vars(self).get("runs", {})  # none if only `replot` was asked for
        if failed and runs:
            terminal.salvage(self.folder, runs, self.config)
        terminal.conclude(self.folder, [run.folder for run in runs.values()])
