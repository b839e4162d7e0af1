"""Puts a finished job's log and accounts before the judge of trials."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path

from breakline.commands.why.accounting import Job
from breakline.hostlists import expand_hosts
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End
from breakline.study.schema import Patterns
from breakline.text import plain
from breakline.trial.judge.complaints import is_routine
from breakline.trial.judge.diagnosis import diagnose
from breakline.trial.judge.inner_failures import KILLED, MOST, announced
from breakline.trial.judge.known_messages import known_messages, known_patterns, regex
from breakline.trial.judge.printed import Printed

_MOST_LINES_AFTER = 12  # Without an exit status, a complaint counts only so near the end.
_AT_THE_TIME_LIMIT = re.compile(r"^.*\*\*\* (?:JOB|STEP) .* DUE TO TIME LIMIT", re.MULTILINE)
_OF_SLURM = re.compile(r"^(?:srun: |slurmstepd\S*: |\[[\d-]+T[\d:.]+\] error: ).*\n?", re.MULTILINE)
_TAKEN_AWAY = {
    "NODE_FAIL": "Slurm lost a node of the job",
    "BOOT_FAIL": "a node of the job did not boot",
    "PREEMPTED": "Slurm gave the nodes to another job",
}


@dataclass
class Reading:
    name: str
    job: Job | None
    logs: list[Path]
    text: str
    diagnosis: Diagnosis | None = None  # There is none if nothing shows how the job ended.
    rank: int | None = None
    host: str | None = None
    waited: bool = False  # After its failure the job stood until its time limit.

    @property
    def has_failed(self) -> bool:
        return bool(self.diagnosis and self.diagnosis.outcome is not Outcome.PASS)


def _ends_in_trouble(text: str, usual: Collection[int]) -> bool:
    printed = Printed(text, usual)
    lines = [match.string.count("\n", 0, match.start()) + 1 for _, match in known_messages(printed.text)]
    lines += [printed.complaint.line] if printed.complaint and printed.complaint.is_marked else []
    after = printed.text.split("\n")[max(lines, default=0) :]
    own = (line for line in after if re.search("[a-z0-9]", line) and line[0] != " " and is_routine(line))
    return bool(lines) and sum(1 for _ in own) <= _MOST_LINES_AFTER


def _judged(end: End, text: str, usual: Collection[int]) -> Diagnosis:
    inner = tuple(islice(announced(text), MOST))
    return diagnose(
        replace(end, inner_failures=inner, ranks_seen=2 * bool(inner)), text, Patterns(), usual=usual
    )


def _diagnosis(job: Job | None, text: str, usual: Collection[int]) -> Diagnosis | None:
    if job and job.state in _TAKEN_AWAY:
        return passing_fault(_TAKEN_AWAY[job.state])
    if job and "OUT_OF_MEMORY" in (job.state, *job.states_of_steps):
        return _judged(End(exit=KILLED, kernel_oom=True), text, usual)
    if job and job.status:
        found = _judged(End(exit=job.status), text, usual)
        if job.state != "CANCELLED" or found.quoted:
            return found
    if job and job.state == "CANCELLED":
        return passing_fault("the job was cancelled")
    if (found := _judged(End(exit=0), text, usual)).outcome is not Outcome.PASS:
        return found
    if _ends_in_trouble(text, usual):
        found = _judged(End(exit=1), text, usual)
        return replace(found, cause=found.cause.replace("exit status 1: ", "", 1))
    return found if job and job.state == "COMPLETED" else None


def _first_rank(found: Diagnosis, text: str) -> int | None:
    """Slurm ends every rank at a limit, so only the launcher's word for one of them counts then."""
    if found.outcome is Outcome.OOM:
        killed = regex(known_patterns().killed_for_memory).findall(text)
        if killed or not found.quoted or any(each.by_the_job for each, _ in known_messages(text)):
            return int(killed[0]) if len(killed) == 1 and killed[0].isdigit() else None
    return found.rank if found.outcome.is_failure and found.outcome is not Outcome.TIMEOUT else None


def _host_of(rank: int | None, reading: Reading) -> str | None:
    job, known = reading.job, known_patterns()
    if job and job.lost_host:
        return job.lost_host
    for pattern in known.hosts:
        for match in regex(pattern).finditer(reading.text):
            ranks = match.groupdict().get("ranks")
            if ranks is None or str(rank) in expand_hosts(f"[{ranks}]"):
                return match["host"]
        if "exitcode" in pattern and regex(pattern).search(reading.text):
            break  # Under torchrun, a task of srun is no rank.
    return job.hosts[0] if job and len(job.hosts) == 1 else None


def judge(reading: Reading, usual: Collection[int]) -> None:
    """`usual` has the shapes of the lines that good jobs print."""
    text, job = plain(reading.text), reading.job
    at_limit = _AT_THE_TIME_LIMIT.search(text)
    if at_limit or (job and job.state == "TIMEOUT"):
        before = text[: at_limit.start()] if at_limit else text
        text = before = re.sub(r"(?m)^srun: Job step aborted.*\n", "", before)
        reading.waited = _ends_in_trouble(before, usual) or any(announced(before))
        timeout = Diagnosis(Outcome.TIMEOUT, "it was still running at its time limit")
        found = (_diagnosis(None, before, usual) if reading.waited else None) or timeout
    elif not (found := _diagnosis(job, text, usual)):  # type: ignore[assignment]
        reading.diagnosis = None
        return
    reading.rank = _first_rank(found, text)
    reading.host = _host_of(reading.rank, reading) if found.outcome is not Outcome.PASS else None
    reading.diagnosis = replace(found, cause=found.cause.removeprefix(f"rank {found.rank}: "))


def last_words(reading: Reading) -> str:
    lines = _OF_SLURM.sub("", plain(reading.text)).strip().split("\n")
    return lines[-1].strip()
