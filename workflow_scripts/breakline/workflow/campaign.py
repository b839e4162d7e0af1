"""Answers the rules' questions: which files, which jobs, and what each must ask for."""

import gc
import os
import re
import shlex
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from breakline.engine.running.budget import open_ledger
from breakline.errors import UserError
from breakline.locks import Claim
from breakline.paths import WORK, stage_command
from breakline.results.ownership import OwnFiles
from breakline.schedulers.caller import keep_variables, keep_variables_of_job
from breakline.schedulers.choice import AnyScheduler
from breakline.schedulers.local import RUN_CLAIM
from breakline.schedulers.protocol import Job
from breakline.schedulers.slurm import IN_JOB_RESOURCES
from breakline.schedulers.slurm_site import require_slurm
from breakline.store.campaigns import lock_campaign
from breakline.store.launches import Given
from breakline.study.fields import as_list
from breakline.study.load import load_config
from breakline.study.source import Source
from breakline.study.trials import digest
from breakline.text import one_line
from breakline.workflow import terminal
from breakline.workflow.invocation import Invocation
from breakline.workflow.plan import plan_path
from breakline.workflow.progress import Progress
from breakline.workflow.study_run import StudyRun, needs_slurm, study_runs

_KNOWN_EXECUTORS = (None, "local", "dryrun", "touch", "slurm")
_NOT_FORCED = "--forceall measures nothing again, as trials cost node-hours; name a new campaign"


class Campaign:
    def __init__(self, workflow: Any, config: Mapping[str, Any], checkpoints: Any) -> None:
        self._workflow, self._checkpoints, self._invocation = workflow, checkpoints, Invocation(workflow)
        self._progress: Progress | None = None
        self._runs: dict[str, StudyRun] = {}  # It stays empty if only `replot` is asked for.
        self.is_main = self._invocation.is_main
        gc.freeze()  # Snakemake would scan all that it has imported, again and again.
        with terminal.refusing(is_module=not self.is_main):
            self._overrides = self._invocation.overrides(config)
            self.config = load_config(self._overrides)
            # A job on a compute node reads the Snakefile again, and needs no more than its plan.
            self.scheduler = self._invocation.scheduler() if workflow.is_main_process else None
        self.folder = Path(self.config.results) / self.config.campaign
        self.stage = shlex.join(stage_command("")[:-1])
        self.comparison = shlex.join([self.config.baseline or "", self.config.inconclusive])
        self.retries = self.config.retries if self.scheduler else 0  # Each is a new job.
        if self.scheduler:
            keep_variables(path=not self._invocation.uses_conda)
            self._invocation.take_over(self.scheduler, self.config.results)
        else:
            keep_variables_of_job()

    @property
    def runs(self) -> dict[str, StudyRun]:
        """The studies are read when a rule first asks, but not before their files are made."""
        if self.awaited:
            self._checkpoints.ready.get()
        if self.scheduler and not self._runs:
            with terminal.refusing(is_module=not self.is_main):
                given = Given.of(self._overrides, self.config, self._invocation.profiles)
                runs = study_runs(self.config, self.scheduler, given)
                self._require_a_fitting_executor(runs, self.scheduler)
                # A dry run starts no job, and nor does Snakemake when it draws, lists, reports or unlocks.
                if self._workflow.execution_settings is not None and not self._workflow.dryrun:
                    self._begin(runs)
            is_forced = getattr(self._invocation.arguments, "forceall", False)
            if is_forced and any(run.store.record_count for run in runs.values()):
                terminal.say(_NOT_FORCED)
            terminal.announce(self.folder, runs)
            self._runs = runs
        return self._runs

    def _require_a_fitting_executor(self, runs: Mapping[str, StudyRun], scheduler: AnyScheduler) -> None:
        executor = getattr(self._invocation.arguments, "executor", None)
        for name, needs in ((name, job.needs) for name, run in runs.items() for job in run.wanted_jobs):
            is_plain = needs.nodes * needs.ranks_per_node == 1 and not (needs.gpus_per_node or needs.memory)
            if executor not in _KNOWN_EXECUTORS and (needs.script or not is_plain):
                raise UserError(
                    f"{name} needs nodes, ranks, GPUs or memory, which {executor} is not asked for; "
                    "use --profile slurm, or run inside an allocation"
                )
        if needs_slurm(runs, scheduler):
            if not self.is_main:
                raise UserError("a job script needs the Slurm executor; add --executor slurm")
            self._invocation.start_again_on_slurm()

    def _begin(self, runs: Mapping[str, StudyRun]) -> None:
        if any(run.matrix.job_scripts and run.first_jobs for run in runs.values()):
            require_slurm()
        self._lock = lock_campaign(self.folder)
        if self.config.max_node_hours:
            open_ledger(self.folder, {name: run.share_of_the_run for name, run in runs.items()})
        self._invocation.go_on_whatever_failed()
        # Snakemake deletes a rule's outputs before it runs.
        if changing := [run.folder for run in runs.values() if not run.settled_run]:
            for folder in (*changing, self.folder):
                OwnFiles(folder).release_tables()

    @cached_property
    def awaited(self) -> list[str]:
        """Return the files that a host's rules may have to make first: studies, their inputs and `after`."""
        if self.is_main or not self.scheduler:
            return []
        files = [each for each in self.config.studies if Path(each).suffix in (".yaml", ".yml", ".json")]
        named = (
            os.path.normpath(Path(file).parent / name)
            for file in filter(os.path.isfile, files)
            for name in as_list(Source(Path(file)).data.get("inputs") or [])
        )
        return [*files, *(name for name in named if not re.search(r"[*?{\[]", name)), *self.config.after]

    def command_of(self, wildcards: Any) -> str:
        return one_line(self.runs[wildcards.study].matrix.study.command) if self.scheduler else ""

    def path(self, *parts: str) -> str:
        """Return a pattern for a rule, below the campaign's folder."""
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
        return [self.plan_of_job(wildcards)] if self.scheduler else []

    def last_plan(self, wildcards: Any) -> str:
        return self.runs[wildcards.study].last_plan(self._checkpoints.plan)

    def last_plans(self, _: Any) -> list[str]:
        return [run.last_plan(self._checkpoints.plan) for run in self.runs.values()]

    def _job(self, wildcards: Any) -> Job:
        return self.runs[wildcards.study].jobs(int(wildcards.round))[wildcards.job]

    def threads(self, wildcards: Any) -> int:
        return self.scheduler.threads(self._job(wildcards).needs) if self.scheduler else 1

    def resources(self) -> dict[str, object]:
        def of_job(ask: Callable[[Job], object]) -> Callable[[Any], object]:
            return lambda wildcards: ask(self._job(wildcards))

        asked = self.scheduler.resources(self.config) if self.scheduler else IN_JOB_RESOURCES
        return {name: of_job(value) if callable(value) else value for name, value in asked.items()}

    def on_start(self) -> None:
        if self.scheduler:
            running = Claim(self.folder / WORK, "running")
            os.environ[RUN_CLAIM] = str(running.path)
            self._invocation.stop_on_signals(running.release)
            folders = {name: run.folder / WORK / run.name for name, run in self._runs.items()}
            self._progress = Progress(folders, terminal.say, is_quiet=self._workflow.output_settings.quiet)

    def on_end(self, *, failed: bool) -> None:
        if self._progress:
            self._progress.close()
        if failed and self._runs:
            terminal.salvage(self.folder, self._runs, self.config)
        terminal.conclude(self.folder, [run.folder for run in self._runs.values()])
