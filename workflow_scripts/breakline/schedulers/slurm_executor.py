"""Corrects Snakemake's Slurm executor where it would wait for ever. Its version is pinned for this."""

import asyncio
import re
import threading
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from breakline.files import write_json
from breakline.hostlists import expand_hosts
from breakline.schedulers.slurm_commands import OUTAGE_SECONDS, ask_slurm, is_away
from breakline.schedulers.slurm_hosts import busy_beyond, out_of_service
from breakline.schedulers.slurm_site import setting
from breakline.tools import NoAnswer, ask

# The job itself is at fault, so no wait cures these.
_NEVER_STARTS = re.compile(
    r"Max\w*Per(Job|Node)|QOSMin|Partition(Time|Config)|BadConstraints|Invalid|NotAllowed|NeverSatisfied"
    r"|launch.failed.requeued.held|ReservationDeleted|MaxMemPerLimit"
)
_TOO_LONG = re.compile(r"MaxWall|PartitionTimeLimit")
_ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "Prolog")


_FOR_NODES = re.compile(r"Resources|Priority|ReqNodeNotAvail|Nodes required")
_FIRST_LOOK = 15  # seconds, in which a job that can start does so


class Patience(NamedTuple):
    """Of a job that names its hosts."""

    since: float
    seconds: float
    output: Path  # of its rule. If it gives up, this says which hosts were lacking, for the next plan.


class QueueWatch:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._told, self._misses = say, set[tuple[str, str]](), Counter[str]()
        self.is_answering = True
        self.minutes: dict[
            str, tuple[int, int]
        ] = {}  # of each job: what it asks for, and the least that will do
        self.patience: dict[str, Patience] = {}

    def corrected(self, states: dict[str, str], jobs: Collection[str], *, requeues: bool) -> dict[str, str]:
        """The executor gives up a job that FAILED, and judges an UNKNOWN one by its output."""
        states = {job: state.split()[0] for job, state in states.items() if state}  # as in "CANCELLED by 0"
        # After NODE_FAIL it would bar all the job's nodes for good.
        ended = () if requeues else ("PREEMPTED", "NODE_FAIL")
        states |= {job: "FAILED" for job in states if states[job] in ended}
        doubtful = [job for job in jobs if states.get(job, "PENDING") == "PENDING"]
        with suppress(NoAnswer):  # the next look asks again
            listing = (
                ask_slurm("squeue", "--me", "--all", "--states=all", "--format=%i|%r", patience=0)
                if doubtful
                else ""
            )
            reasons = dict(line.split("|", 1) for line in listing.splitlines() if "|" in line)
            for job in doubtful:
                self._misses[job] = 0 if job in reasons or job in states else self._misses[job] + 1
                if self._misses[job] > 1:
                    states[job] = "UNKNOWN"
                elif _TOO_LONG.search(reasons.get(job, "")) and self._shorten(job):
                    continue
                elif _FOR_NODES.search(reasons.get(job, "")) and self._gives_up(job, reasons[job], jobs):
                    states[job] = "COMPLETED"
                elif job in states and self._never_starts(job, reasons.get(job, "None")):
                    ask_slurm("scancel", job, patience=0)
                    states[job] = "FAILED"
        return states

    def note_answer(self, answered: bool) -> None:
        if answered != self.is_answering:
            self._say("Slurm answers again" if answered else "Slurm does not answer; waiting for it")
        self.is_answering = answered

    def _gives_up(self, job: str, reason: str, own_jobs: Collection[str]) -> bool:
        if not (patience := self.patience.get(job)):
            return False
        left = patience.seconds - (waited := time.monotonic() - patience.since)
        if waited < min(_FIRST_LOOK, patience.seconds):
            return False
        hosts = expand_hosts(
            ask_slurm("squeue", "-h", "-j", job, "-o", "%n", patience=0).replace("(null)", "")
        )
        lacking = (busy_beyond(hosts, left, own_jobs) | out_of_service(hosts, 0)) if hosts else {}
        if not lacking and left > 0 and "Nodes required" not in reason and "Unavailable" not in reason:
            return False
        ask_slurm("scancel", job, patience=0)
        write_json(patience.output, lacking or dict.fromkeys(hosts, "busy for too long"))
        return True

    def _shorten(self, job: str) -> bool:
        """No test of a request shows the longest that a QOS allows. Further jobs do the rest."""
        asked, least = self.minutes.get(job, (0, 0))
        if asked <= least:
            return False
        asked = max(asked // 2, least)
        ask_slurm("scontrol", "update", f"JobId={job}", f"TimeLimit={asked}", patience=0)
        self.minutes[job] = asked, least
        return True

    def _never_starts(self, job: str, reason: str) -> bool:
        never = bool(_NEVER_STARTS.search(reason))
        # Slurm 23.11 says so of jobs that then start, where it keeps no accounts.
        if reason in ("InvalidAccount", "InvalidQOS") and "slurmdbd" not in setting("AccountingStorageType"):
            never = False
        if reason not in _ORDINARY_WAITS and (job, reason) not in self._told:
            self._told.add((job, reason))
            advice = "; it is cancelled. Ask for less, or set another slurm_qos or slurm_partition"
            self._say(f"Slurm job {job} {'can never start' if never else 'waits'}: {reason}{advice * never}")
        return never


def _is_controller_up() -> bool:
    """Any other trouble is for sbatch to tell."""
    try:
        return not is_away(ask("scontrol", "show", "config"))
    except NoAnswer:
        return False


def correct_executor(say: Callable[[str], None]) -> None:
    import snakemake_executor_plugin_slurm as plugin

    check, query, watch = plugin.Executor.check_active_jobs, plugin.query_job_status, QueueWatch(say)
    is_closing = threading.Event()
    min_job_age: int | None = None

    async def check_active_jobs(executor: Any, active: list[Any]) -> AsyncIterator[Any]:
        async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str] | None, float | None]:
            states, seconds = await query(command, logger)
            jobs, requeues = (
                [job.external_jobid for job in active],
                executor.workflow.executor_settings.requeue,
            )
            watch.note_answer(states is not None)
            if states is None:
                return {}, 0  # without any states, the executor would forget its jobs
            return await asyncio.to_thread(watch.corrected, states, jobs, requeues=requeues), seconds

        for each in active:
            asked = each.job.resources
            minutes = asked.get("runtime") or 0, asked.get("least_runtime") or 0
            watch.minutes.setdefault(each.external_jobid, minutes)
            if seconds := asked.get("patience"):
                patience = Patience(time.monotonic(), seconds, Path(each.job.output[0]))
                watch.patience.setdefault(each.external_jobid, patience)
        plugin.query_job_status = query_job_status
        async for job in check(executor, active):
            yield job
        if not watch.is_answering:  # or it would look ever more rarely
            first_wait = executor.workflow.executor_settings.init_seconds_before_status_checks
            executor.next_seconds_between_status_checks = first_wait

    def run_job(executor: Any, job: Any) -> None:
        """It runs in a thread whose exceptions nobody sees, so the run would wait for that job for ever."""
        try:
            deadline = time.monotonic() + OUTAGE_SECONDS
            while not _is_controller_up() and time.monotonic() < deadline and not is_closing.wait(3):
                watch.note_answer(answered=False)
            if not is_closing.is_set():
                get_min_job_age()
                submit(executor, job)
        except Exception as error:
            executor._report_job_error_threadsafe(plugin.SubmittedJobInfo(job), f"cannot submit it: {error}")

    def get_min_job_age() -> int | None:
        """While the controller is away it would turn to sacct, which then tells of the past."""
        nonlocal min_job_age
        min_job_age = min_job_age or ask_min_job_age()
        return min_job_age

    def shutdown(executor: Any) -> None:
        is_closing.set()
        shut_down(executor)

    def get_submit_command(job: Any, *arguments: Any, **named: Any) -> str:
        """It would ask for one task where a job script leaves their number open."""
        command: str = submit_command(job, *arguments, **named)
        return command if job.resources.get("tasks") else command.replace(" --ntasks=1 ", " ", 1)

    submit, plugin.Executor.run_job = plugin.Executor.run_job, run_job
    ask_min_job_age, plugin.get_min_job_age = plugin.get_min_job_age, get_min_job_age
    shut_down, plugin.Executor.shutdown = plugin.Executor.shutdown, shutdown
    submit_command, plugin.get_submit_command = plugin.get_submit_command, get_submit_command
    plugin.Executor.check_active_jobs = check_active_jobs
    # The empty log folder of another campaign's queued job must stay, or that job dies at its start.
    plugin.delete_empty_dirs = lambda path: None
    # It refuses --gres, --qos and others there, and its own resources for them change the number of tasks.
    plugin.validate_slurm_extra = lambda job: None
