"""One job: runs its rows' trials until they are done, or it must stop."""

import contextlib
import os
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

from breakline.engine.running.budget import Meter, expected_seconds, patience_with
from breakline.engine.running.kept_files import KeptFiles
from breakline.engine.running.loop import Loop, SharedSearch
from breakline.engine.running.pending import Pending
from breakline.errors import UserError
from breakline.model.records import End, Start
from breakline.paths import stage_command
from breakline.schedulers.local import stop_with_the_run
from breakline.schedulers.protocol import ALLOCATION_MARGIN, Job
from breakline.schedulers.slurm_site import held_by
from breakline.store.journal import Journal, live_journals
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.store.used import UseLog
from breakline.study.config import Config
from breakline.study.trials import Trial
from breakline.trial.crowding import Turns
from breakline.trial.files.originals import ORIGINALS, recover
from breakline.trial.files.workplace import remove_abandoned_copies
from breakline.trial.prepare.preparation import scratch_of
from breakline.trial.prepare.software import pip_key, provide
from breakline.trial.runner import Attempt, ProcessRunner
from breakline.trial.watch.nodes import NodeLost
from breakline.trial.watch.supervisor import Supervisor
from breakline.workflow.plan import Plan
from breakline.workflow.progress import ProgressLog

_MOST_IDLE = 60  # seconds of all its nodes that a job may leave unused, before a smaller one takes over
_TO_LAUNCH = 5  # seconds


class _JobRunner:
    """It runs the trials that fit this job's nodes and time."""

    def __init__(
        self, plan: Plan, job: Job, store: Store, supervisor: Supervisor, progress: ProgressLog
    ) -> None:
        assert store.folder
        folder, self._progress = store.folder, progress
        self._job, self._scheduler, self._allocation = job, plan.request.scheduler, supervisor.allocation
        self._environments, self._config = plan.environments, plan.request.config
        self._processes = ProcessRunner(
            folder,
            plan.request.config,
            supervisor,
            plan.environments,
            store.matrix.folder,
            self._scheduler.is_remote,
            store.stamps.current,
        )
        cores = self._scheduler.threads(job.needs)
        self._turns = Turns(cores, is_shared=self._scheduler.kind == "local")
        self._store, self._supervisor = store, supervisor
        self._uses, self._kept = UseLog(folder), KeptFiles(store, folder, self._config.keep_files)
        self.meter = Meter(store, job.share)
        if self._scheduler.is_remote:
            nodes, gpus = held_by(self._allocation.job_id, self._allocation.nodes)
            gpus = gpus or job.needs.nodes * job.needs.gpus_per_node
            self.meter = Meter(store, job.share, nodes, gpus, self._allocation.began)
        self._has_run = False
        self._idle = 0.0  # seconds of all its nodes, since the last trial that used them all

    def _idle_share(self, trial: Trial) -> float:
        return 1 - trial.shape.nodes / self._job.needs.nodes if self._scheduler.is_remote else 0

    def close(self) -> None:
        self._processes.close()

    def note(self, measured: Measured) -> None:
        self._progress.finished(measured, self._store)
        self._kept.note(measured.id)
        share = self._idle_share(measured.trial)
        self._has_run, self._idle = True, self._idle + share * measured.seconds if share else 0

    def admits(self, trial: Trial) -> bool:
        software, provided = trial.software, self._environments
        if not trial.shape.impossible and not self._scheduler.has_room(self._job, trial):
            return False
        # The next plan installs what is missing, where there is a network.
        if self._scheduler.is_remote and software.has_packages and pip_key(software) not in provided:
            return False
        left = self._allocation.seconds_left() - _TO_LAUNCH - ALLOCATION_MARGIN
        if not self._has_run:
            return True
        if software.conda and software.conda not in provided:
            return False
        idle_share = 0 if trial.serves else self._idle_share(trial)  # A reference shares its trial's job.
        if left > trial.time_limit and idle_share <= 0:
            return True
        expected = expected_seconds(self._store, trial)
        seconds = trial.time_limit if expected is None else expected
        would_idle = idle_share > 0 and self._idle + idle_share * seconds > _MOST_IDLE
        return left > min(1.5 * seconds, trial.time_limit) and not would_idle

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        if trial.software.has_packages and not self._scheduler.is_remote:
            provide(trial, self._config, self._environments)
        self._progress.starting(trial, self._store)
        trial.patience = patience_with(self._store, trial)
        if self.meter.nodes:
            start = replace(start, held=self.meter.nodes * min(trial.shape.nodes / self._job.needs.nodes, 1))
        attempt = self._processes.prepare(trial, start)
        self._supervisor.deadline = time.monotonic() + self.meter.seconds_left(trial)
        return replace(attempt, run=partial(self._run_in_turn, attempt))

    def _run_in_turn(self, attempt: Attempt) -> tuple[End, str]:
        end, log = self._turns.run(attempt.run)
        if self._processes.uses:
            self._uses.add(attempt.start.id, self._processes.uses)
        return end, log


def _work(plan_file: Path, plan: Plan, job: Job, supervisor: Supervisor, progress: ProgressLog) -> None:
    folder, run = plan_file.parents[2], plan_file.parent.name

    def may_go_on() -> bool:
        return not supervisor.stop_reason and plan_file.exists()

    with contextlib.ExitStack() as stack:
        journal = stack.enter_context(contextlib.closing(Journal(folder, run, job.name)))

        # A job that outlived its Snakemake finishes its current trial; we must not repeat that one.
        def earlier_jobs_live() -> bool:
            return may_go_on() and any(not path.name.startswith(run) for path in live_journals(folder))

        if earlier_jobs_live():
            progress.say(f"[{folder.name}] waiting for a job of an earlier run to finish its trial")
        while earlier_jobs_live():
            time.sleep(0.5)
        store = Store.open(folder, to_run=True)
        runner = stack.enter_context(contextlib.closing(_JobRunner(plan, job, store, supervisor, progress)))
        config = plan.request.config
        pending = Pending(store, run, config.retries, plan.expected).with_purpose(plan.purpose, config)
        is_shared = store.matrix.free_axes and not plan.purpose and store.matrix.study.parallel > 1
        shared = SharedSearch(store, journal, plan_file.parent, may_go_on) if is_shared else None
        loop = Loop(pending, runner, journal, shared, runner.meter)
        if not may_go_on():
            return
        for measured in loop.run(job.rows):
            runner.note(measured)
            if not may_go_on():
                break
        loop.record_overhead(is_last=True)


def _clear_up(folder: Path, config: Config) -> None:
    """Do what a job that was killed has left undone."""
    recover(folder.parents[1] / ORIGINALS)
    remove_abandoned_copies(scratch_of(config, folder))


def main(plan_file: str, job_name: str, log_file: str, done_file: str) -> None:
    plan = Plan.read(Path(plan_file))
    # The job is missing if an earlier run's job did its work while this one was being planned.
    if job := plan.jobs.get(job_name):
        config, scheduler = plan.request.config, plan.request.scheduler
        if prefix := scheduler.way_in(job, config):
            own = [*stage_command("trials"), plan_file, job_name, log_file, done_file]
            os.execvp(prefix[0], [*prefix, *own])
        try:
            clear_up = partial(_clear_up, Path(plan_file).resolve().parents[2], config)
            supervisor = Supervisor(scheduler.allocation(config), clear_up)
        except NodeLost as lost:
            raise UserError(str(lost)) from None
        if not scheduler.is_remote:
            stop_with_the_run()
        progress = ProgressLog(Path(log_file), job.trials, is_remote=scheduler.is_remote)
        with contextlib.closing(supervisor), contextlib.closing(progress):
            _work(Path(plan_file).resolve(), plan, job, supervisor, progress)
        if supervisor.signalled:
            raise UserError(f"{job_name}: {supervisor.stop_reason}; its finished trials are kept")
    # Without an error, Snakemake would hold the nodes and wait for our output.
    if not Path(plan_file).exists():
        raise UserError(f"{job_name}: a later run has taken over")
    Path(done_file).touch()
