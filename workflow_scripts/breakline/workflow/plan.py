"""Plans one round of a run: the jobs for whatever the journals still lack."""

import math
import shutil
import time
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path

from pydantic import BaseModel, Field

from breakline.engine.probes.recheck import Recheck
from breakline.engine.running.budget import ledger, node_seconds_left, with_shares
from breakline.engine.running.expectations import expectations
from breakline.engine.running.jobs import limit_searches, name_places, node_hours_to_finish, plan_jobs
from breakline.engine.running.kept_files import KeptFiles
from breakline.engine.running.loop import Loop
from breakline.engine.running.pending import Pending
from breakline.files import read_json, write_text
from breakline.kinds.inquiry import Expectation
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End, Entry, Purpose, Shortfall, Start
from breakline.paths import WORK
from breakline.schedulers.choice import AnyScheduler
from breakline.schedulers.protocol import Job, Needs
from breakline.schedulers.slurm_site import for_want_of
from breakline.store.campaigns import carry_over, freeze
from breakline.store.changes import Changes
from breakline.store.journal import Journal
from breakline.store.launches import Given
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.config import Config
from breakline.study.load import load_study
from breakline.study.matrix import Matrix
from breakline.study.suspects import PIP
from breakline.study.trials import Trial, extreme_trials
from breakline.trial.files.originals import ORIGINALS, recover
from breakline.trial.observer.library import compiled
from breakline.trial.prepare.building import remove_links
from breakline.trial.prepare.software import Environments, provide, provide_all
from breakline.trial.runner import Attempt
from breakline.trial.watch import gpu

_MOST_INSTALLED_AHEAD = 12
_MOST_STAMPS = 2  # in one run


class Request(BaseModel, frozen=True):
    """The Snakefile asks this of one study. Its paths are absolute."""

    study_file: Path
    config: Config
    scheduler: AnyScheduler = Field(discriminator="kind")
    state: str = ""  # changes with the study, its input files and its baseline
    given: Given = Given()


class Plan(BaseModel, frozen=True):
    request: Request
    jobs: dict[str, Job]
    records: int  # in the journals, when it was made
    environments: dict[str, str | Diagnosis]
    expected: Mapping[int, Expectation]
    purpose: Purpose | None = None  # If it has one, its jobs run such probes alone.

    @classmethod
    def read(cls, path: Path) -> "Plan":
        return cls.model_validate_json(path.read_bytes())


def plan_path(folder: Path, run: str, round_number: int) -> Path:
    return folder / WORK / run / f"round{round_number}.json"


@dataclass(frozen=True)
class _Refusing:
    job: Job
    varies_allocation: bool

    def admits(self, trial: Trial) -> bool:
        needs = self.job.needs
        if trial.probe:
            return needs in (Needs.of(trial), Needs.with_reference(trial))
        if self.varies_allocation:
            return Needs.of(trial).cover(needs)
        return not trial.matrix.free_axes or trial.shape.nodes >= needs.nodes

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        return Attempt(start, lambda: (End(self.job.refusal), ""))


def _environments(pending: Pending, jobs: list[Job], request: Request) -> Environments:
    """Provide those of each row's next trials and ends. One for CUDA takes gigabytes, so it needs a GPU."""
    matrix, found = pending.store.matrix, Environments()
    if PIP not in matrix.suspects and not any(matrix.study.texts("conda", "pip")):
        return found
    for job in jobs:
        ends = [trial for row in job.rows for trial in extreme_trials(matrix, matrix.rows[row])]
        trials = [trial for row in job.rows for trial in pending.next_trials(row, pending.row(row))]
        trials += [trial.serves for trial in trials if trial.serves]
        if request.scheduler.kind == "local" and job.needs.gpus_per_node and not gpu.count():
            lacking = Diagnosis(Outcome.SKIPPED, "needs a GPU")
            found = dict.fromkeys((trial.software.conda for trial in (*ends, *trials)), lacking) | found
            continue
        # Of many releases a bisection needs few. A job on this machine installs those as it goes.
        if request.scheduler.is_remote and len({trial.software for trial in ends}) <= _MOST_INSTALLED_AHEAD:
            trials += ends
        found = provide_all(trials, request.config, found)
        for trial in ends:
            provide(trial, request.config, found, packages=False)
    return found


def open_store(matrix: Matrix, folder: Path, config: Config, scheduler: AnyScheduler) -> Store:
    """Fit a study that was just loaded to its scheduler and to its stored trials."""
    name_places(matrix, config, scheduler)
    carry_over(matrix, folder)
    store = Store(matrix, folder, to_run=True)
    limit_searches(store, config, scheduler)
    return store


class Planner:
    """It decides what runs next: a recheck before all else, then the rows' own trials, then other probes."""

    def __init__(self, store: Store, config: Config, scheduler: AnyScheduler, run: str = "") -> None:
        """Without a `run` it only looks ahead, and writes nothing."""
        assert store.folder
        self._store, self._folder, self._run = store, store.folder, run
        self._config, self._scheduler = config, scheduler
        self.own = Pending(store, run, config.retries, expectations(store, config.baseline))
        self.records = store.record_count  # This includes the refusals that it records itself.

    def _write(self, entry: Entry) -> None:
        if self._run:
            with closing(Journal(self._folder, self._run, type(entry).__name__.lower())) as journal:
                journal.write(entry)

    def _note(self, entry: Entry) -> None:
        self._write(entry)
        self._store.note(entry)

    def look_for_changes(self) -> bool:
        """Return whether trials no longer count, or need a recheck."""
        matrix = self._store.matrix
        changes = Changes(self._store, self._config, is_here=self._scheduler.kind == "local", run=self._run)
        # What keeps changing is left to the next run.
        may_stamp = len(list(self._folder.glob(f"journal/{self._run}-stamp-*"))) < _MOST_STAMPS
        entries = [each for each in (changes.outdated(), changes.stamp() if may_stamp else None) if each]
        for entry in entries:
            self._note(entry)
        if self._run and may_stamp:
            changes.save()
        if self._run and matrix.program != changes.program:
            matrix.program = changes.program
            freeze(matrix, self._folder)
        return bool(entries)

    def _record_refusal(self, pending: Pending, job: Job) -> None:
        with closing(Journal(self._folder, self._run, job.name)) as journal:
            refusing = _Refusing(job, pending.inquiry.varies_allocation)
            self.records += len(list(Loop(pending, refusing, journal).run(job.rows)))

    def note_jobs_that_gave_up(self, last_plan: Path) -> None:
        """One that waited too long for its hosts has left their names in its output."""
        plan = Plan.read(last_plan)
        for job in plan.jobs.values():
            done = last_plan.with_name(f"{last_plan.stem}-{job.name}.done")
            if job.needs.placement.patience and done.exists() and done.stat().st_size:
                refused = replace(job, refusal=for_want_of(read_json(done)))
                self._record_refusal(self.own.with_purpose(plan.purpose, self._config), refused)

    def _jobs_for(self, pending: Pending) -> list[Job]:
        """A run records the jobs that are refused. A shrink or a frontier goes round those, with others."""
        while True:
            planned, before = plan_jobs(pending, self._config, self._scheduler), self.records
            if not self._run:
                return planned
            for job in (job for job in planned if job.refusal):
                self._record_refusal(pending, job)
            jobs = [job for job in planned if not job.refusal]
            if jobs or self.records == before or not (pending.inquiry.varies_allocation or pending.probing):
                return jobs

    def next_jobs(self) -> tuple[Pending, list[Job]]:
        store, config = self._store, self._config
        if store.not_counting[Standing.IN_DOUBT]:
            recheck = Recheck(store, self._run, config)
            pending = replace(self.own, probing=recheck)
            if jobs := self._jobs_for(pending):
                return pending, jobs
            if ruling := recheck.ruling():
                self._note(ruling)
        purposes = [None, Purpose.OTHER_HOSTS]
        purposes += [Purpose.EXPLANATION] if config.explain else []
        purposes += [Purpose.CRASH_STACK] if config.stacks and not store.matrix.study.restart else []
        for purpose in (*purposes, Purpose.WORKAROUND):
            pending = self.own.with_purpose(purpose, config)
            if jobs := self._jobs_for(pending):
                break
        return pending, jobs

    def within_budget(self, pending: Pending, wanted: list[Job]) -> list[Job]:
        store, most = self._store, self._config.max_node_hours
        of_study, of_run = node_seconds_left(store), math.inf
        jobs = with_shares(wanted, of_study)
        if most:
            with ledger(self._folder.parent) as entries:
                entries[self._folder.name] = store.spending.node_seconds_by_run[self._run]
                of_run = most * 3600 - sum(entries.values())
                jobs = with_shares(wanted, min(of_study, of_run))
                entries[self._folder.name] += sum(job.share or 0 for job in jobs)
        if wanted and not jobs:
            budget = (most if of_run < of_study else store.matrix.study.budget.node_hours) or 0
            self._write(Shortfall(time.time(), budget, node_hours_to_finish(pending), of_run < of_study))
        return jobs


def main(output: str, request_json: str) -> None:
    path, request = Path(output).resolve(), Request.model_validate_json(request_json)
    folder, run, number = path.parents[2], path.parent.name, int(path.stem.removeprefix("round"))
    config, scheduler, last_plan = request.config, request.scheduler, plan_path(folder, run, number - 1)
    if number == 0:
        # Jobs of an earlier run, queued or running, stop when they find their plan gone.
        for earlier in set(path.parents[1].iterdir()) - {path.parent}:
            shutil.rmtree(earlier, ignore_errors=True)
        matrix = load_study(request.study_file, config.preset or scheduler.preset, config.study_folder)
        recover(folder.parents[1] / ORIGINALS)
        store = open_store(matrix, folder, config, scheduler)
        freeze(matrix, folder)
    else:
        store = Store.open(folder, to_run=True)
        if store.bad_hosts:  # The site now has fewer nodes to give.
            limit_searches(store, config, scheduler)
            freeze(store.matrix, folder)
    planner = Planner(store, config, scheduler, run)
    if number:
        planner.note_jobs_that_gave_up(last_plan)
    has_changed = planner.look_for_changes()
    pending, jobs = planner.next_jobs()
    if number > 1 and not has_changed and Plan.read(last_plan).records == planner.records:
        # The last round achieved nothing, and nor would another. But it may have spent the budget.
        jobs = [] if with_shares(jobs, node_seconds_left(store)) else jobs
    if jobs := planner.within_budget(pending, jobs):
        compiled("observer", folder.parents[1])  # Compute nodes may have no compiler.
    else:
        remove_links(folder)
        KeptFiles(store, folder, config.keep_files).trim()
    plan = Plan(
        request=request,
        jobs={job.name: job for job in jobs},
        records=planner.records,
        environments=_environments(pending, jobs, request),
        expected=pending.expected,
        purpose=pending.probing.purpose if pending.probing else None,
    )
    write_text(path, plan.model_dump_json())
