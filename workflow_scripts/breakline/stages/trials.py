"""One job: runs its rows' trials until they are done, or it must stop."""

import sys
import time
from pathlib import Path
from typing import TextIO

from breakline.errors import UserError
from breakline.results.files import one_line
from breakline.results.row_search import RowSearch
from breakline.results.store import Measured, Store
from breakline.search.prediction import SolvedRow
from breakline.stages.jobs import Job, Room
from breakline.stages.pending import Pending
from breakline.stages.plan import Plan
from breakline.study.matrix import Trial
from breakline.trial.allocation import Allocation
from breakline.trial.journal import Journal, is_live, journal_files
from breakline.trial.remote import NodeLost
from breakline.trial.runner import Runner
from breakline.trial.supervisor import ALLOCATION_MARGIN, Supervisor
from breakline.trial.workshop import Workshop
from breakline.units import format_bytes, format_seconds

_EVERY_TRIAL_UP_TO = 200  # larger jobs show a line a second


class _Shift:
    def __init__(
        self, plan_file: Path, plan: Plan, job: Job, supervisor: Supervisor, progress: TextIO
    ) -> None:
        self._plan_file, self._plan, self._job = plan_file, plan, job
        self._supervisor, self._progress = supervisor, progress
        folder, self._run, config = plan_file.parents[2], plan_file.parent.name, plan.request.config
        self._journal = Journal(folder, self._run, job.name)
        self._await_earlier_runs(folder)
        self._store = Store(folder)
        self._pending = Pending(self._store, self._run, config.retries, plan.priors)
        workshop = Workshop(folder, config, plan.environments)
        self._runner = Runner(folder, config, supervisor, workshop, plan.request.site.memory_given)
        self._count = 0
        self._slowest = self._shown_at = 0.0

    def _await_earlier_runs(self, folder: Path) -> None:
        """A job that outlived its Snakemake finishes its current trial; we must not repeat that one."""
        for path in (path for path in journal_files(folder) if not path.name.startswith(self._run)):
            if self._plan_file.exists() and is_live(path):
                self._say(f"[{folder.name}] waiting for a job of an earlier run to finish its trial")
            while self._plan_file.exists() and not self._supervisor.stop_reason and is_live(path):
                time.sleep(0.2)

    def work(self) -> None:
        store, matrix = self._store, self._store.matrix
        solved: list[SolvedRow] = []
        if matrix.searched:
            solved = [RowSearch(store, row).solved() for row in matrix.rows if store.evidence(row)]
        try:
            for position in self._job.rows if self._plan_file.exists() else ():
                row = matrix.rows[position]
                search = RowSearch(store, row) if matrix.searched else None
                if search and not store.evidence(row):
                    search.prior = self._plan.priors.get(str(position), {})
                    if not search.prior:
                        search.predict_from(solved)
                while (trial := self._pending.next_trial(position, search)) and self._fits(trial):
                    if not self._may_start(trial):
                        return
                    if not self._measure(trial, search).is_evidence:
                        break  # a fault is tried again in the next round, which may get other nodes
                if search:
                    solved.append(search.solved())
        finally:
            self._journal.sync()

    def _fits(self, trial: Trial) -> bool:
        if not self._plan.request.site.on_slurm or trial.shape.impossible or self._job.refusal:
            return True
        return self._job.room.holds(Room.for_trial(trial))

    def _may_start(self, trial: Trial) -> bool:
        if self._supervisor.stop_reason or not self._plan_file.exists():
            return False
        expected = min(trial.settings.limits.time, 2 * self._slowest) + 5
        return not self._count or self._supervisor.allocation.seconds_left() > expected + ALLOCATION_MARGIN

    def _measure(self, trial: Trial, search: RowSearch | None) -> Measured:
        self._count += 1
        trial_id = f"{self._journal.name.rpartition('-')[2]}-{self._count}"
        notes = {"prior": search.prior} if search and search.prior else {}
        record, log = self._runner.run(trial, self._journal, trial_id, notes, self._job.refusal)
        self._store.fingerprints |= self._runner.fingerprints
        measured = self._store.add(record | {"run": self._run}, trial, log)
        self._slowest = max(self._slowest, record.get("seconds", 0))
        if self._job.trials <= _EVERY_TRIAL_UP_TO or search or time.monotonic() > self._shown_at + 1:
            self._show(measured, "" if search else f"/{self._job.trials}")
        return measured

    def _show(self, measured: Measured, total: str) -> None:
        record, outcome = measured.record, measured.outcome
        detail = outcome.cause[:120]
        if measured.is_evidence:
            detail = format_seconds(round(record["seconds"], 2))
            detail += f", {format_bytes(record['peak_memory'])}" if record["peak_memory"] > 2**22 else ""
        matrix = self._store.matrix
        row = matrix.prefix(measured.trial.values)
        self._say(f"[{matrix.name} {self._count}{total}] {row}{outcome.name} ({detail})")
        self._shown_at = time.monotonic()

    def _say(self, line: str) -> None:
        for stream in (self._progress, sys.stderr):
            print(f"{one_line(line)}\n", end="", file=stream, flush=True)


def main(plan_file: str, job_name: str, log_file: str, done_file: str) -> None:
    plan = Plan.read(Path(plan_file))
    # The job is missing if an earlier run's job did its work while this one was being planned.
    if job := plan.jobs.get(job_name):
        try:
            supervisor = Supervisor(Allocation.current(on_slurm=plan.request.site.on_slurm))
        except NodeLost as lost:
            raise UserError(str(lost)) from None
        try:
            with Path(log_file).open("a", encoding="utf-8") as progress:
                _Shift(Path(plan_file).resolve(), plan, job, supervisor, progress).work()
        finally:
            supervisor.close()
        if supervisor.signalled:
            raise UserError(f"{job_name}: {supervisor.stop_reason}; its finished trials are kept")
    if Path(plan_file).exists():
        Path(done_file).touch()
