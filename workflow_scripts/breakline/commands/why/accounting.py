"""Asks `sacct` and `scontrol` what they still know of a job."""

import glob
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from breakline.hostlists import expand_hosts
from breakline.schedulers.slurm_site import AT_START_SECONDS, ask_slurm
from breakline.study.job_script import seconds_in
from breakline.tools import NoAnswer

_FIELDS = "JobID JobIDRaw JobName State ExitCode Elapsed Timelimit NodeList AllocTRES MaxRSS WorkDir"
_NEWER_FIELDS = ("SubmitLine", "FailedNode", "StdOut", "StdErr")
_RENAMED = {"JobIDRaw": "JobId", "State": "JobState", "Timelimit": "TimeLimit", "Elapsed": "RunTime"}
_SEPARATOR = "\x01"  # No name holds it, and it is no white space that could be stripped.
Fields = dict[str, str]


@dataclass(frozen=True)
class Job:
    id: str
    state: str
    status: int  # It is given as by a shell.
    seconds: int
    time_limit: int | None
    hosts: list[str]
    folder: str
    submitted_as: str
    logs: list[Path]
    memory_asked: int = 0  # This is for each node.
    peak_memory: int = 0  # This is of the largest task.
    lost_host: str = ""
    ran_out_of_memory: bool = False


def _ask(*command: str) -> str:
    """Return the answer, or nothing where there is no Slurm or it keeps no accounts."""
    with suppress(NoAnswer):
        return ask_slurm(*command, patience=AT_START_SECONDS) if shutil.which(command[0]) else ""
    return ""


def _accounts(job_id: str) -> list[Fields]:
    known = _ask("sacct", "--helpformat").split()
    names = [*_FIELDS.split(), *(name for name in _NEWER_FIELDS if name in known)]
    text = _ask("sacct", "-j", job_id, "-nP", f"--delimiter={_SEPARATOR}", "-o", ",".join(names))
    lines = (line.split(_SEPARATOR) for line in text.split("\n"))
    return [dict(zip(names, line, strict=True)) for line in lines if len(line) == len(names)]


def _controller(job_id: str) -> Fields:
    """Return what scontrol shows, under the names that sacct has for it."""
    text = _ask("scontrol", "show", "job", job_id).strip().partition("\n\n")[0]
    whole_lines = dict(re.findall(r"(?m)^ +(Command|WorkDir|StdOut|StdErr|SubmitLine)=(.*)", text))
    shown = dict(re.findall(r"(\w+)=(\S*)", text)[::-1]) | whole_lines
    if "JobState" not in shown:
        return {}
    if shown.get("Command", "").startswith("/"):
        shown.setdefault("SubmitLine", f"sbatch {shown['Command']}")
    return shown | {ours: shown.get(theirs, "") for ours, theirs in _RENAMED.items()}


def _logs(fields: Fields) -> list[Path]:
    array, _, task = fields.get("JobID", "").partition("_")
    symbols = {"j": fields["JobIDRaw"], "A": array, "a": task, "x": fields["JobName"]}

    def filled(symbol: re.Match[str]) -> str:
        value = symbols.get(symbol[2])
        return glob.escape(value.zfill(int(symbol[1] or 0))) if value else "*"

    default = "slurm-%A_%a.out" if task else "slurm-%j.out"
    found = []
    for name in filter(None, (fields.get("StdOut") or default, fields.get("StdErr"))):
        pattern = re.sub(r"%(\d*)([A-Za-z])", filled, glob.escape(str(Path(fields["WorkDir"], name))))
        found += [each for each in sorted(Path("/").glob(pattern.lstrip("/"))) if each.is_file()]
    return list(dict.fromkeys(found))


def _bytes(text: str) -> int:
    size = re.fullmatch(r"([\d.]+)([KMGT]?)", text)
    return int(float(size[1]) * 1024 ** " KMGT".index(size[2] or " ")) if size else 0


def _seconds(text: str) -> int | None:
    return seconds_in(text) if text[:1].isdigit() else None


def _job(job_id: str, fields: Fields, steps: list[Fields]) -> Job:
    code, signal = map(int, fields["ExitCode"].split(":"))
    nodes, memory = fields.get("NodeList", ""), re.search(r"mem=([\w.]+)", fields.get("AllocTRES", ""))
    hosts = [] if nodes in ("", "None assigned", "(null)") else expand_hosts(nodes)
    return Job(
        id=fields.get("JobID", job_id),
        state=fields["State"].split()[0],
        status=128 + signal if not code and 0 < signal < 64 else code,
        seconds=_seconds(fields["Elapsed"]) or 0,
        time_limit=_seconds(fields["Timelimit"]),
        hosts=hosts,
        folder=fields["WorkDir"],
        submitted_as=fields.get("SubmitLine", ""),
        logs=_logs(fields),
        memory_asked=_bytes(memory[1]) // max(len(hosts), 1) if memory else 0,
        peak_memory=max((_bytes(each["MaxRSS"]) for each in steps), default=0),
        lost_host=fields.get("FailedNode", ""),
        ran_out_of_memory=any(each["State"] == "OUT_OF_MEMORY" for each in (fields, *steps)),
    )


def job_of(job_id: str) -> Job | None:
    """Return the job if Slurm still knows it. Of an array it is the first task that did not complete."""
    every = _accounts(job_id)
    jobs = [each for each in every if "." not in each["JobID"]]
    accounted = min(jobs, key=lambda each: each["State"] == "COMPLETED", default=Fields())
    steps = [each for each in every if each["JobID"].startswith(f"{accounted.get('JobID')}.")]
    shown = _controller(accounted.get("JobIDRaw", job_id))
    # The controller knows a log's real name, and the accounts know the rest better.
    fields = shown | {name: text for name, text in accounted.items() if text or name not in shown}
    fields |= {name: shown[name] for name in ("StdOut", "StdErr") if name in shown}
    return _job(job_id, fields, steps) if fields else None


def job_that_wrote(log: Path) -> Job | None:
    """Return a job whose number is in the name, but only if it wrote this very file."""
    for number in re.findall(r"\d+(?:_\d+)?", log.name)[::-1][:3]:
        if (job := job_of(number)) and any(map(log.samefile, job.logs)):
            return job
    return None
