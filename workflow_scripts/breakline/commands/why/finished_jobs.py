"""`breakline why JOB_OR_LOG...` says how jobs have failed, and runs nothing."""

import json
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from breakline.analysis.significance import fisher_greater
from breakline.commands.why.accounting import Job, job_of, job_that_wrote
from breakline.commands.why.reading import Reading, excerpt_of, goes_on_after_its_failure, judged, last_words
from breakline.errors import UserError
from breakline.masking import Mask
from breakline.model.outcomes import Outcome
from breakline.schedulers.caller import caller_variables
from breakline.search.sameness import DistinctFailures
from breakline.text import clipped, first_few, one_line
from breakline.trial.judge.failures import failure_of
from breakline.trial.judge.printed import shapes_in
from breakline.units import format_bytes, format_seconds, plural

_UNFINISHED = ("PENDING", "RUNNING", "SUSPENDED", "CONFIGURING", "REQUEUED")
_BEYOND_CHANCE = 0.05
_NOT_REPEATED = re.compile(r" (?:--parsable|--wait|-W|(?:--array[= ]|-a ?)\d[\d,:%-]*)(?= |$)")
_NODE_LIST = re.compile(r"(?<!\S)(?:-w ?|--nodelist[= ])[\w,.-]+")
_HELP = "breakline why --help"
_FAULTS = {
    "program": "The program failed; nothing points to the site",
    "site": "This is the site's fault; it says nothing of the program",
    "set-up": "The job's set-up is at fault; mend that, and submit it again",
    None: "Nothing shows whether the program or the site is at fault",
}


def _both_streams(log: Path) -> list[Path]:
    streams = [log.with_suffix(".out"), log.with_suffix(".err")]
    return list(filter(Path.is_file, streams)) if log in streams else [log]


def _open(name: str) -> Reading:
    if Path(name).is_file():
        job, logs = job_that_wrote(Path(name)), _both_streams(Path(name))
    elif re.fullmatch(r"\d+([_+]\d+)?", name):
        named = (path for path in Path().glob(f"*[-_.]{name}.*") if path.suffix in (".out", ".err", ".log"))
        job, logs = job_of(name), sorted(named, reverse=True)
    elif Path(name).is_dir():
        raise UserError(f"{name} is a folder; name the logs in it: breakline why {Path(name, '*.out')}")
    else:
        raise UserError(f"'{name}' is no log and no job id; to run a job, write `breakline why -- COMMAND`")
    if not job and not logs:
        raise UserError(f"Slurm does not know the job {name}, or no longer; give its log: breakline why LOG")
    if job and job.state in _UNFINISHED:
        raise UserError(f"the job {job.id} is {job.state.lower()}; ask again once it has ended")
    title, logs = (f"Job {job.id}", job.logs) if job else (str(logs[0]), logs)
    return judged(Reading(title, job, logs, "".join(map(excerpt_of, logs))))


def _as_submitted(job: Job) -> list[str]:
    """Return the words that submit it again. Slurm keeps them without their quotes."""
    before, _, wrapped = job.submitted_as.partition(" --wrap")
    program, *words = _NOT_REPEATED.sub("", before).split() or [""]
    if wrapped:
        words += ["--wrap", wrapped[1:]]
    has_script = wrapped or any(os.access(Path(job.folder, word), os.R_OK) for word in words)
    return ["sbatch", *words] if program.endswith("sbatch") and has_script else []


def _only_script_in(folder: Path) -> list[str]:
    small = (path for path in folder.glob("*") if path.is_file() and path.stat().st_size < 2**16)
    scripts = [path for path in small if os.access(path, os.R_OK) and b"\n#SBATCH" in path.read_bytes()]
    return ["sbatch", scripts[0].name] if len(scripts) == 1 else []


def _next(reading: Reading, bad_host: str | None) -> str:
    """Return the line to type next, which is only a call for help if the job's script is not known."""
    job = reading.job
    folder = Path(job.folder) if job else reading.logs[0].absolute().parent
    words = _as_submitted(job) if job else _only_script_in(folder)
    if not words or not reading.failure:
        return _HELP
    if host := bad_host or reading.lost_host:
        words = ["sbatch", f"--exclude={host}", *shlex.split(_NODE_LIST.sub("", shlex.join(words[1:])))]
    if job and "_" in job.id:  # A hunt takes no array, so the one task is only run again.
        words.insert(1, f"--array={job.id.partition('_')[2]}")
    elif reading.failure.outcome.is_failure and not host:
        words = ["breakline", "why", "--", *words]
    return (
        shlex.join(words) if folder == Path.cwd() else f"cd {shlex.quote(str(folder))} && {shlex.join(words)}"
    )


def _used(job: Job) -> Iterator[str]:
    limit = f" of {format_seconds(job.time_limit)}" if job.time_limit else ""
    words = f"It ran for {format_seconds(job.seconds)}{limit} on {plural(len(job.hosts), 'node')}"
    if job.memory_asked:
        words += f", with {format_bytes(job.memory_asked)} on each"
    yield f"{words}; its largest task took {format_bytes(job.peak_memory)}" if job.peak_memory else words
    if not job.logs:
        yield "Its log was not found, so only Slurm's accounts were read"


def _lines(reading: Reading) -> Iterator[str]:
    failure, job = reading.failure, reading.job
    if failure:
        yield f"{reading.name} failed ({failure.outcome}): {failure.cause}"
        place = f"; the host is {reading.host}" if reading.host else ""
        first = "Nothing shows which rank" if failure.rank is None else f"Rank {failure.rank}"
        yield f"{first} failed first{place}"
    else:
        ending = "Slurm counts it as completed" if job else "nothing says how it ended"
        yield f"{reading.name} shows no failure, and {ending}"
    if reading.waited:
        yield "After that the job stood until Slurm ended it"
    words = last_words(reading)
    # A log cannot tell a script that goes on from a program that does without an optional library.
    went_on = reading.fault == "set-up" and goes_on_after_its_failure(reading)
    if words and (went_on or not reading.fault):
        yield f"Its last line: {clipped(words, 200)}"
    yield from _used(job) if job else ()
    if failure and job and job.state == "COMPLETED":
        yield "Slurm counts it as completed, so this rests on its log"
    if failure and failure.outcome is Outcome.TIMEOUT:
        yield "It was too slow or it hung: a log cannot tell which, and a supervised run can"
    elif went_on:
        yield "The job went on after that error. Its set-up is at fault only if it needed what was missing"
    elif failure:
        yield _FAULTS[reading.fault]


def _shared_host(failed: Sequence[Reading], good: Sequence[Reading]) -> tuple[str | None, str]:
    """Accuse a host only if good jobs of the same sizes ran elsewhere, since Slurm fills nodes in order."""
    bad = [each.job.hosts for each in failed if each.job and each.job.hosts]
    if len(bad) < 2:
        return None, ""
    others = [each.job.hosts for each in good if each.job and len(each.job.hosts) >= min(map(len, bad))]
    in_bad, in_good = (Counter(host for hosts in side for host in hosts) for side in (bad, others))
    chances = {host: fisher_greater(in_bad[host], len(bad), in_good[host], len(others)) for host in in_bad}
    host, *tied = [each for each in chances if chances[each] == min(chances.values())]
    if tied or chances[host] * len(chances) >= _BEYOND_CHANCE:
        return None, "No host stands out beyond chance; good jobs of this size, given too, make that surer"
    counts = f"{in_bad[host]} of {len(bad)} failed jobs and {in_good[host]} of {len(others)} good ones"
    return host, f"The host {host} ran {counts}, which is beyond chance"


def _fields(group: Sequence[Reading], bad_host: str | None) -> dict[str, object]:
    first, found, job = group[0], group[0].diagnosis, group[0].job
    used = ("seconds", "time_limit", "peak_memory", "memory_asked")
    return {
        **{name: found and getattr(found, name) for name in ("outcome", "cause", "rank")},
        "host": first.host,
        "fault": first.fault,
        "job": job and job.id,
        "jobs": [each.name for each in group],
        "logs": list(map(str, first.logs)),
        **{name: job and getattr(job, name) for name in used},
        "next": _next(first, bad_host),
    }


def _groups(readings: Sequence[Reading]) -> list[list[Reading]]:
    """Return those that failed alike, the largest group first."""
    failures, groups = DistinctFailures(), dict[object, list[Reading]]()
    for each in readings:
        if each.failure:
            groups.setdefault(failures.first_like(failure_of(each.failure, frozenset(), ())), []).append(each)
    return sorted(groups.values(), key=len, reverse=True) or [[each] for each in readings]


def _summary(groups: list[list[Reading]], good: Sequence[Reading]) -> Iterator[str]:
    for first, *alike in groups:
        heading, *rest = _lines(first)
        yield from (heading, *(f"  {line}" for line in rest))
        if alike:
            yield f"  In the same way: {first_few([each.name for each in alike], 20)}"
    if good:
        yield f"Lines that {first_few([each.name for each in good])} printed too were left aside"


def say_why(names: Sequence[str], good_names: Sequence[str], *, as_json: bool) -> None:
    readings = list({each.name: each for each in map(_open, names)}.values())  # A job may have two logs.
    good = list(map(_open, good_names))
    if failed := [each for each in readings if each.failure]:
        good += [each for each in readings if not each.failure]
    if usual := set[int]().union(*(shapes_in(each.text) for each in good)):
        failed = [judged(each, usual) for each in failed]
    bad_host, host_words = _shared_host([each for each in failed if each.failure], good)
    for at, each in enumerate(failed):
        if each.job and bad_host in each.job.hosts:
            failed[at] = replace(each, fault="site")
    groups, mask = _groups(failed or readings), Mask()
    mask.learn_variables(caller_variables())
    if as_json:
        grouped = [_fields(group, bad_host) for group in groups]
        print(json.dumps(mask.within({**grouped[0], "groups": grouped, "shared_host": bad_host}), indent=1))
        return
    following = _next(groups[0][0], bad_host)
    lines = [*_summary(groups, good), host_words]
    if failed and following == _HELP:
        lines.append(
            "Its script was not found. To hunt the failure, put its sbatch line after `breakline why --`"
        )
    print("\n".join(one_line(mask(line)) for line in (*lines, f"Next: {following}") if line))
