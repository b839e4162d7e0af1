"""Corrects Snakemake's Slurm executor where it would wait for ever. Its version is pinned for this."""

import asyncio
import os
import re
import threading
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from breakline.files import write_json
from breakline.hostlists import expand_hosts
from breakline.schedulers.launchers import is_stale
from breakline.schedulers.slurm_site import (
    OUTAGE_SECONDS,
    ask_slurm,
    busy_beyond,
    is_away,
    of_job,
    out_of_service,
    setting,
)
from breakline.tools import NoAnswer, ask

# The job itself is at fault, so no wait cures these.
_NEVER_STARTS = re.compile(
    r"Max\w*Per(Job|Node)|QOSMin|Partition(Time|Config)|BadConstraints|Invalid|NotAllowed|NeverSatisfied"
    r"|launch.failed.requeued.held|ReservationDeleted|MaxMemPerLimit"
)
_TOO_LONG = re.compile(r"MaxWall|PartitionTimeLimit")
_ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "Prolog")
_FOR_NODES = re.compile(r"Resources|Priority|ReqNodeNotAvail|Nodes required")
_ASKED = ("runtime", "least_runtime", "patience")  # These are resources of the rule.
_FIRST_LOOK = 15  # seconds, in which a job that can start does so


@dataclass
class _Request:
    output: Path = Path()  # If it gives up, its rule's output tells the next plan which hosts were lacking.
    runtime: int = 0  # It asks for so many minutes.
    least_runtime: int = 0
    patience: float = 0  # A job that names its hosts waits so many seconds for them.
    since: float = field(default_factory=time.monotonic)
    misses: int = 0  # So many looks in a row have not found it.
    told: set[str] = field(default_factory=set)


class QueueWatch:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self.is_answering = say, True
        self.requests = defaultdict[str, _Request](_Request)

    def corrected(self, states: dict[str, str], jobs: Collection[str], *, requeues: bool) -> dict[str, str]:
        """Correct the jobs' states. The executor gives up a FAILED one, and judges UNKNOWN by its output."""
        states = {job: state.split()[0] for job, state in states.items() if state}  # as in "CANCELLED by 0"
        # After NODE_FAIL it would bar all the job's nodes for good.
        ended = () if requeues else ("PREEMPTED", "NODE_FAIL")
        states |= {job: "FAILED" for job in states if states[job] in ended}
        doubtful = [job for job in jobs if states.get(job, "PENDING") == "PENDING"]
        if not doubtful:
            return states
        with suppress(NoAnswer):  # the next look asks again
            listing = ask_slurm("squeue", "--me", "--all", "--states=all", "--format=%i|%r", patience=0)
            reasons = dict(line.split("|", 1) for line in listing.splitlines() if "|" in line)
            for job in doubtful:
                request, reason = self.requests[job], reasons.get(job, "None")
                request.misses = 0 if job in reasons or job in states else request.misses + 1
                if request.misses > 1:
                    states[job] = "UNKNOWN"
                elif _TOO_LONG.search(reason) and request.runtime > request.least_runtime:
                    # No test of a request shows the longest that a QOS allows. Further jobs do the rest.
                    minutes = max(request.runtime // 2, request.least_runtime)
                    ask_slurm("scontrol", "update", f"JobId={job}", f"TimeLimit={minutes}", patience=0)
                    request.runtime = minutes
                elif _FOR_NODES.search(reason) and request.patience and self._gives_up(job, reason, jobs):
                    states[job] = "COMPLETED"
                elif job in states and self._never_starts(job, reason):
                    ask_slurm("scancel", job, patience=0)
                    states[job] = "FAILED"
        return states

    def note_answer(self, answered: bool) -> None:
        if answered != self.is_answering:
            self._say("Slurm answers again" if answered else "Slurm does not answer; waiting for it")
        self.is_answering = answered

    def _gives_up(self, job: str, reason: str, own_jobs: Collection[str]) -> bool:
        request = self.requests[job]
        waited = time.monotonic() - request.since
        if waited < min(_FIRST_LOOK, request.patience):
            return False
        left = request.patience - waited
        hosts = expand_hosts(of_job(job, "%n", patience=0).replace("(null)", ""))
        lacking = (busy_beyond(hosts, left, own_jobs) | out_of_service(hosts, 0)) if hosts else {}
        if not lacking and left > 0 and not re.search("Nodes required|Unavailable", reason):
            return False
        ask_slurm("scancel", job, patience=0)
        write_json(request.output, lacking or dict.fromkeys(hosts, "busy for too long"))
        return True

    def _never_starts(self, job: str, reason: str) -> bool:
        never = bool(_NEVER_STARTS.search(reason))
        # Slurm 23.11 says so of jobs that then start, where it keeps no accounts.
        if reason in ("InvalidAccount", "InvalidQOS") and "slurmdbd" not in setting("AccountingStorageType"):
            never = False
        if reason not in _ORDINARY_WAITS and reason not in self.requests[job].told:
            self.requests[job].told.add(reason)
            advice = "; it is cancelled. Ask for less, or set another slurm_qos or slurm_partition"
            self._say(
                f"Slurm job {job} " + (f"can never start: {reason}{advice}" if never else f"waits: {reason}")
            )
        return never


def _is_controller_up() -> bool:
    """Tell whether the controller answers. Any other trouble is for sbatch to tell."""
    try:
        return not is_away(ask("scontrol", "show", "config"))
    except NoAnswer:
        return False


def _leave_enclosing_job() -> None:
    """Drop the job's variables. The executor would drop the site's too, which may lead to its controller."""
    for name in [name for name in os.environ if name.startswith("SLURM_") and is_stale(name)]:
        del os.environ[name]


def correct_executor(say: Callable[[str], None]) -> None:
    import snakemake_executor_plugin_slurm as plugin

    check, query, watch = plugin.Executor.check_active_jobs, plugin.query_job_status, QueueWatch(say)
    is_closing = threading.Event()
    min_job_age: int | None = None

    async def check_active_jobs(executor: Any, active: list[Any]) -> AsyncIterator[Any]:
        settings = executor.workflow.executor_settings

        async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str] | None, float | None]:
            states, seconds = await query(command, logger)
            jobs = [job.external_jobid for job in active]
            watch.note_answer(states is not None)
            if states is None:
                return {}, 0  # without any states, the executor would forget its jobs
            return await asyncio.to_thread(watch.corrected, states, jobs, requeues=settings.requeue), seconds

        for each in active:
            asked: dict[str, Any] = {name: each.job.resources.get(name) or 0 for name in _ASKED}
            watch.requests.setdefault(each.external_jobid, _Request(Path(each.job.output[0]), **asked))
        plugin.query_job_status = query_job_status
        async for job in check(executor, active):
            yield job
        if not watch.is_answering:  # or it would look ever more rarely
            executor.next_seconds_between_status_checks = settings.init_seconds_before_status_checks

    def run_job(executor: Any, job: Any) -> None:
        """Submit a job, and report any exception, which its thread would hide while the run waits."""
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
        """Ask only once, since with the controller away the executor would turn to sacct's stale states."""
        nonlocal min_job_age
        min_job_age = min_job_age or ask_min_job_age()
        return min_job_age

    def shutdown(executor: Any) -> None:
        is_closing.set()
        shut_down(executor)

    def get_submit_command(job: Any, *arguments: Any, **named: Any) -> str:
        """Drop the executor's single task where a job script leaves their number open."""
        command: str = submit_command(job, *arguments, **named)
        return command if job.resources.get("tasks") else command.replace(" --ntasks=1 ", " ", 1)

    submit, plugin.Executor.run_job = plugin.Executor.run_job, run_job
    ask_min_job_age, plugin.get_min_job_age = plugin.get_min_job_age, get_min_job_age
    shut_down, plugin.Executor.shutdown = plugin.Executor.shutdown, shutdown
    submit_command, plugin.get_submit_command = plugin.get_submit_command, get_submit_command
    plugin.Executor.check_active_jobs = check_active_jobs
    plugin.delete_slurm_environment = _leave_enclosing_job
    # The empty log folder of another campaign's queued job must stay, or that job dies at its start.
    plugin.delete_empty_dirs = lambda path: None
    # It refuses --gres, --qos and others there, and its own resources for them change the number of tasks.
    plugin.validate_slurm_extra = lambda job: None
