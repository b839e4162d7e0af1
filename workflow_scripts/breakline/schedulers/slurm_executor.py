"""Corrects Snakemake's Slurm executor where it would wait for ever. Its version is pinned for this."""

import asyncio
import re
from collections import Counter
from collections.abc import AsyncIterator, Callable, Collection
from typing import Any

from breakline.tools import ask

# The job itself is at fault, so no wait cures these.
_NEVER_STARTS = re.compile(
    r"Max\w*Per(Job|Node)|QOSMin|Partition(Time|Config)|BadConstraints|Invalid|NotAllowed|NeverSatisfied"
    r"|launch.failed.requeued.held|ReservationDeleted"
)
_TOO_LONG = re.compile(r"MaxWall|PartitionTimeLimit")
_ORDINARY_WAITS = ("None", "Priority", "Resources", "BeginTime", "Prolog")


class QueueWatch:
    def __init__(self, say: Callable[[str], None]) -> None:
        self._say, self._told, self._misses = say, set[tuple[str, str]](), Counter[str]()
        self.minutes: dict[
            str, tuple[int, int]
        ] = {}  # of each job: what it asks for, and the least that will do

    def corrected(self, states: dict[str, str], jobs: Collection[str], *, requeues: bool) -> dict[str, str]:
        """The executor gives up a job that FAILED, and judges an UNKNOWN one by its output."""
        states = {job: state.split()[0] for job, state in states.items() if state}  # as in "CANCELLED by 0"
        # After NODE_FAIL it would bar all the job's nodes for good.
        ended = () if requeues else ("PREEMPTED", "NODE_FAIL")
        states |= {job: "FAILED" for job in states if states[job] in ended}
        doubtful = [job for job in jobs if states.get(job, "PENDING") == "PENDING"]
        # The header line tells an empty queue from no answer.
        if doubtful and (listing := ask("squeue", "--me", "--all", "--states=all", "--format=%i|%r")):
            reasons = dict(line.split("|", 1) for line in listing.splitlines() if "|" in line)
            for job in doubtful:
                self._misses[job] = 0 if job in reasons or job in states else self._misses[job] + 1
                if self._misses[job] > 1:
                    states[job] = "UNKNOWN"
                elif _TOO_LONG.search(reasons.get(job, "")) and self._shorten(job):
                    continue
                elif job in states and self._never_starts(job, reasons.get(job, "None")):
                    ask("scancel", job)
                    states[job] = "FAILED"
        return states

    def _shorten(self, job: str) -> bool:
        """No test of a request shows the longest that a QOS allows. Further jobs do the rest."""
        asked, least = self.minutes.get(job, (0, 0))
        if asked <= least:
            return False
        self.minutes[job] = (asked := max(asked // 2, least)), least
        ask("scontrol", "update", f"JobId={job}", f"TimeLimit={asked}")
        return True

    def _never_starts(self, job: str, reason: str) -> bool:
        never = bool(_NEVER_STARTS.search(reason))
        if reason not in _ORDINARY_WAITS and (job, reason) not in self._told:
            self._told.add((job, reason))
            advice = "; it is cancelled. Ask for less, or set another slurm_qos or slurm_partition"
            self._say(f"Slurm job {job} {'can never start' if never else 'waits'}: {reason}{advice * never}")
        return never


def correct_executor(say: Callable[[str], None]) -> None:
    import snakemake_executor_plugin_slurm as plugin

    check, query, watch = plugin.Executor.check_active_jobs, plugin.query_job_status, QueueWatch(say)

    async def check_active_jobs(executor: Any, active: list[Any]) -> AsyncIterator[Any]:
        async def query_job_status(command: str, logger: Any) -> tuple[dict[str, str] | None, float | None]:
            states, seconds = await query(command, logger)
            jobs, requeues = (
                [job.external_jobid for job in active],
                executor.workflow.executor_settings.requeue,
            )
            if states is not None:
                states = await asyncio.to_thread(watch.corrected, states, jobs, requeues=requeues)
            return states, seconds

        for each in active:
            asked = each.job.resources
            minutes = asked.get("runtime") or 0, asked.get("least_runtime") or 0
            watch.minutes.setdefault(each.external_jobid, minutes)
        plugin.query_job_status = query_job_status
        async for job in check(executor, active):
            yield job

    def get_submit_command(job: Any, *arguments: Any, **named: Any) -> str:
        """It would ask for one task where a job script leaves their number open."""
        command: str = submit_command(job, *arguments, **named)
        return command if job.resources.get("tasks") else command.replace(" --ntasks=1 ", " ", 1)

    submit_command, plugin.get_submit_command = plugin.get_submit_command, get_submit_command
    plugin.Executor.check_active_jobs = check_active_jobs
    # The empty log folder of another campaign's queued job must stay, or that job dies at its start.
    plugin.delete_empty_dirs = lambda path: None
    # It refuses --gres, --qos and others there, and its own resources for them change the number of tasks.
    plugin.validate_slurm_extra = lambda job: None
