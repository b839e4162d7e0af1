"""`breakline why JOB_OR_LOG...`: says how jobs have failed, and runs nothing."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from breakline.analysis.changes import fisher_greater
from breakline.commands.why.accounting import job_of, job_that_wrote
from breakline.commands.why.excerpt import excerpt_of
from breakline.commands.why.reading import Reading, judge, last_words
from breakline.errors import UserError
from breakline.hostlists import fold_hosts
from breakline.masking import Mask
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.report.words.wording import VERBS
from breakline.schedulers.caller import caller_variables
from breakline.search.sameness import DistinctFailures
from breakline.text import clipped, first_few, one_line
from breakline.trial.judge.failures import failure_of
from breakline.trial.judge.printed import shapes_in
from breakline.units import format_bytes, format_seconds, plural

_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "REQUEUED")
_BEYOND_CHANCE = 0.05


def _open(name: str) -> Reading:
    if Path(name).is_file():
        job, logs = job_that_wrote(Path(name)), [Path(name)]
    elif not re.fullmatch(r"\d+([_+]\d+)?", name):
        raise UserError(
            f"'{name}' is neither a log nor a job id; to run a job, write `breakline why -- COMMAND`"
        )
    else:
        job, logs = job_of(name), sorted(path for path in Path().glob(f"*[!0-9]{name}.*") if path.is_file())
    if not job and not logs:
        raise UserError(f"Slurm does not know the job {name}, or no longer; give its log: breakline why LOG")
    if job and job.state in _UNFINISHED:
        raise UserError(f"the job {job.id} is {job.state.lower()}; ask again once it has ended")
    logs = job.logs if job else logs
    return Reading(f"Job {job.id}" if job else name, job, logs, "\n".join(map(excerpt_of, logs)))


def _fault(found: Diagnosis) -> str | None:
    if found.outcome is Outcome.INFRASTRUCTURE:
        return "site" if found.retry else "set-up"
    return "program" if found.outcome.is_failure else None


def _submission(reading: Reading) -> tuple[str, str]:
    """Return the `cd` that the job needs, and the line that submits it."""
    if reading.job and reading.job.submitted_as.partition(" ")[0].endswith("sbatch"):
        folder, line = reading.job.folder, reading.job.submitted_as
        before, wraps, wrapped = re.sub(r" --(parsable|wait)\b(?!-)", "", line).partition(" --wrap")
        line = f"{before} --wrap {shlex.quote(wrapped[1:])}" if wraps else before
    else:
        folder = reading.job.folder if reading.job else str(reading.logs[0].absolute().parent)
        small = (path for path in Path(folder).glob("*") if path.is_file() and path.stat().st_size < 2**16)
        scripts = [
            path.name for path in small if os.access(path, os.R_OK) and b"\n#SBATCH" in path.read_bytes()
        ]
        line = f"sbatch {shlex.quote(scripts[0]) if len(scripts) == 1 else 'JOB_SCRIPT'}"
    return "" if folder == str(Path.cwd()) else f"cd {shlex.quote(folder)} && ", line


def _next(reading: Reading, bad_host: str | None) -> str:
    entering, line = _submission(reading)
    fault = reading.diagnosis and _fault(reading.diagnosis)
    if host := bad_host or (reading.host if fault == "site" else None):
        return entering + line.replace("sbatch", f"sbatch --exclude={host}", 1)
    return entering + (line if fault in ("site", "set-up") else f"breakline why -- {line}")


def _used(reading: Reading) -> Iterator[str]:
    if job := reading.job:
        limit = f" of {format_seconds(job.time_limit)}" if job.time_limit else ""
        words = f"It ran for {format_seconds(job.seconds)}{limit} on {fold_hosts(job.hosts) or 'no node'}"
        if job.peak_memory:
            words += f"; its largest task took {format_bytes(job.peak_memory)}, on {job.peak_host}"
        yield words + (f"; it had {format_bytes(job.memory_asked)} on each node" if job.memory_asked else "")
    if job and not reading.logs:
        yield f"Its log is not in {job.folder}, so only Slurm's accounts were read"


def _where(reading: Reading) -> str:
    rank, host = reading.rank, reading.host
    if rank is not None:
        return f"First to fail: rank {rank}" + (f" on {host}" if host else "; nothing names its host")
    return "Nothing shows which rank failed first" + (f"; the host is {host}" if host else "")


def _lines(reading: Reading) -> Iterator[str]:
    found = reading.diagnosis
    if not found or found.outcome is Outcome.PASS:
        yield (
            f"{reading.name} completed, and its log shows no failure"
            if found
            else (f"{reading.name} shows no failure, and Slurm does not say how it ended")
        )
    else:
        verb = (
            VERBS.get(found.outcome, "did not run to its end")
            if found.outcome.is_failure
            else "could not run"
        )
        yield f"{reading.name} {verb} ({found.outcome}): {found.cause}"
        yield _where(reading)
    if reading.waited and found and found.outcome is not Outcome.TIMEOUT:
        yield "After that the job stood until its time limit"
    elif not found or found.outcome is Outcome.TIMEOUT:
        yield f"Its last line: {clipped(last_words(reading), 200) or 'none; the log is empty'}"
    yield from _used(reading)
    if found and found.outcome is Outcome.TIMEOUT:
        yield "It was too slow or it hung: a log cannot tell which, and a supervised run can"
    elif found and (fault := _fault(found)):
        yield {
            "program": "The program failed; nothing points to the site",
            "site": "This is the site's fault, or someone ended the job; it says nothing of the program",
            "set-up": "The job's set-up is at fault; mend that, and submit it again",
        }[fault]


def _shared_host(failed: Sequence[Reading], good: Sequence[Reading]) -> tuple[str | None, str]:
    """Slurm fills its nodes in order, so a host is accused only by good jobs that ran elsewhere."""
    bad, others = ([each.job.hosts for each in side if each.job] for side in (failed, good))
    counts = Counter(host for hosts in bad for host in hosts)
    if len(bad) < 2 or not counts:
        return None, ""
    every = {host for hosts in (*bad, *others) for host in hosts}
    chances = {
        host: fisher_greater(count, len(bad), sum(host in hosts for hosts in others), len(others))
        if others
        else 1
        for host, count in counts.items()
    }
    # A fault of the program would strike the same rank, or any host of its job.
    for host, count in Counter(each.host for each in failed if each.host and each.job).items():
        own = [each for each in failed if each.job and each.host == host]
        if host and len({each.rank for each in own}) > 1 and count == len(bad):
            chance = 1.0
            for each in own:
                chance /= len(each.job.hosts) if each.job else 1
            chances[host] = min(chances.get(host, 1), chance)
    host = min(chances, key=chances.__getitem__)
    if chances[host] * len(every) < _BEYOND_CHANCE and list(chances.values()).count(chances[host]) == 1:
        there = f"{sum(host in hosts for hosts in others)} of {plural(len(others), 'good job')}"
        return (
            host,
            f"The host {host} ran {counts[host]} of the {len(bad)} failed jobs and {there}: beyond chance",
        )
    common = [host for host, count in counts.items() if count == len(bad)]
    doubt = f"All failed jobs ran on {fold_hosts(common)}, which may be chance; more good jobs would tell"
    return None, doubt if common else "No host is common to all failed jobs"


def _fields(reading: Reading, bad_host: str | None) -> dict[str, object]:
    found, job = reading.diagnosis, reading.job
    used = ("seconds", "time_limit", "peak_memory", "memory_asked")
    return {
        "outcome": found and found.outcome,
        "cause": found and found.cause,
        "rank": reading.rank,
        "host": reading.host,
        "fault": found and _fault(found),
        "job": job and job.id,
        "logs": list(map(str, reading.logs)),
        **{name: job and (getattr(job, name) or None) for name in used},
        "next": _next(reading, bad_host),
    }


def _groups(failed: Sequence[Reading]) -> list[list[Reading]]:
    """Return those that failed alike, the largest group first."""
    failures, groups = DistinctFailures(), dict[object, list[Reading]]()
    for each in failed:
        assert each.diagnosis
        groups.setdefault(failures.first_like(failure_of(each.diagnosis, frozenset(), ())), []).append(each)
    return sorted(groups.values(), key=len, reverse=True)


def say_why(names: Sequence[str], good_names: Sequence[str], *, as_json: bool) -> None:
    readings, good = list(map(_open, dict.fromkeys(names))), list(map(_open, good_names))
    # The same job may be named by both its logs.
    readings = list({each.name: each for each in readings}.values())
    for each in readings:
        judge(each, ())
    failed = [each for each in readings if each.has_failed]
    good += [each for each in readings if failed and not each.has_failed]
    if usual := set[int]().union(*(shapes_in(each.text) for each in good)):
        for each in failed:
            judge(each, usual)
    groups = _groups([each for each in failed if each.has_failed]) or [[each] for each in readings]
    bad_host, host_words = _shared_host([each for each in failed if each.has_failed], good)
    mask = Mask()
    mask.learn_variables(caller_variables())
    if as_json:
        grouped = [{**_fields(own[0], bad_host), "jobs": [each.name for each in own]} for own in groups]
        print(json.dumps(mask.within({**grouped[0], "groups": grouped, "shared_host": bad_host}), indent=1))
        return
    lines = []
    for first, *alike in groups:
        lines += [f"{'  ' if number else ''}{line}" for number, line in enumerate(_lines(first))]
        if alike:
            lines.append(f"  In the same way: {first_few([each.name for each in alike], 20)}")
    if good:
        lines.append(f"Lines that {first_few([each.name for each in good])} printed too were left aside")
    lines += filter(None, [host_words, f"Next: {_next(groups[0][0], bad_host)}"])
    print("\n".join(map(one_line, map(mask, lines))))
