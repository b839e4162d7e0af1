"""Finds in a log the rank that failed first, and its host. Where the log leaves it open, there is none."""

import re

from breakline.hostlists import expand_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.trial.judge.known_messages import known, was_killed_by_its_job
from breakline.trial.judge.printed import Printed


def _without_tasks_of_torchrun(log: str) -> str:
    """Drop what srun says of its tasks, if each of them is a torchrun with ranks of its own."""
    return known().task_ended.sub("", log) if "ChildFailedError" in log else log


def _first_named(patterns: list[re.Pattern[str]], log: str) -> int | None:
    matches = (pattern.search(log) for pattern in patterns)
    return next((int(match[1]) for match in matches if match), None)


def _only_named(patterns: list[re.Pattern[str]], log: str) -> int | None:
    """Return a rank only if it stands alone, since launchers list ranks in no telling order."""
    named = next(filter(None, (set(pattern.findall(log)) for pattern in patterns)), set())
    return int(*named) if len(named) == 1 and str(*named).isdigit() else None


def _candidates(failure: Diagnosis, printed: Printed) -> list[int | None]:
    log = _without_tasks_of_torchrun(printed.text)
    if failure.outcome is Outcome.OOM and was_killed_by_its_job(log):
        return [_only_named(known().killed_for_memory, log)]  # Slurm ends the other ranks too.
    if failure.outcome is Outcome.HANG:
        return []  # The rank whose watchdog speaks is one that waited.
    own = [failure.rank, _first_named(known().own_rank, failure.quoted)]
    if failure.outcome is Outcome.CRASH:  # Peers abort and exit after a crash, so only a signal counts.
        return [_only_named(known().crashed_ranks, log), *own, printed.rank_before(failure.line)]
    if known().echo.search(failure.quoted):
        return []
    return [
        *own,
        _first_named(known().ranks, log),
        _only_named(known().crashed_ranks + known().exited_ranks, log),
    ]


def first_rank(failure: Diagnosis, printed: Printed) -> int | None:
    return next((rank for rank in _candidates(failure, printed) if rank is not None), None)


def host_in(log: str, rank: int | None) -> str | None:
    """Return the host of this rank, or else one that the log names as the place of the failure."""
    log = _without_tasks_of_torchrun(log)
    for pattern in known().hosts_of_ranks:
        for match in pattern.finditer(log):
            if rank is not None and str(rank) in expand_hosts(f"[{match['ranks']}]"):
                return match["host"]
    named = {host for pattern in known().failed_hosts for host in pattern.findall(log)}
    return named.pop() if len(named) == 1 else None
