"""What `sacct` and `scontrol` still know of a job."""

import glob
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from breakline.hostlists import expand_hosts
from breakline.schedulers.slurm_commands import AT_START_SECONDS, ask_slurm
from breakline.study.sbatch_options import megabytes_in, seconds_in
from breakline.tools import NoAnswer

_FIELDS = (
    "JobID,JobIDRaw,JobName,User,State,ExitCode,ElapsedRaw,Timelimit,NodeList,AllocTRES,MaxRSS,MaxRSSNode"
)
_NEWER_FIELDS = ("SubmitLine", "FailedNode", "StdOut", "StdErr")
_SEPARATOR = "\x1f"
Fields = dict[str, str]


@dataclass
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
    peak_host: str = ""
    lost_host: str = ""
    states_of_steps: list[str] = field(default_factory=list)


def _ask(*command: str) -> str:
    """A site may keep no accounts, and a laptop has no Slurm."""
    with suppress(NoAnswer):
        return ask_slurm(*command, patience=AT_START_SECONDS) if shutil.which(command[0]) else ""
    return ""


def _accounts(*selection: str) -> list[Fields]:
    known = _ask("sacct", "--helpformat").split()
    names = [*_FIELDS.split(","), "WorkDir", *(name for name in _NEWER_FIELDS if name in known)]
    text = _ask("sacct", *selection, "-nP", f"--delimiter={_SEPARATOR}", "-o", ",".join(names))
    lines = (line.split(_SEPARATOR) for line in text.split("\n"))
    return [dict(zip(names, line, strict=True)) for line in lines if len(line) == len(names)]


def _controller(job_id: str) -> Fields:
    """Return what scontrol shows, under the names that sacct has for it."""
    text = _ask("scontrol", "show", "job", job_id).strip().partition("\n\n")[0]
    whole_lines = dict(re.findall(r"(?m)^ +(Command|WorkDir|StdOut|StdErr|SubmitLine)=(.*)", text))
    shown = dict(re.findall(r"(\w+)=(\S*)", text)[::-1]) | whole_lines
    if "JobState" not in shown:
        return {}
    renamed = {"JobIDRaw": "JobId", "State": "JobState", "Timelimit": "TimeLimit"}
    found = shown | {ours: shown.get(theirs, "") for ours, theirs in renamed.items()}
    script = f"sbatch {shown['Command']}" if shown.get("Command", "").startswith("/") else ""
    seconds = seconds_in(shown["RunTime"]) if shown.get("RunTime", "").partition(":")[2] else 0
    return {"SubmitLine": script, "ElapsedRaw": str(seconds or 0)} | found


def _logs(fields: Fields) -> list[Path]:
    array, _, task = fields.get("JobID", "").partition("_")
    symbols = {
        "j": fields["JobIDRaw"],
        "A": array,
        "a": task,
        "x": fields["JobName"],
        "u": fields.get("User"),
    }
    names = filter(
        None, (fields.get("StdOut") or ("slurm-%A_%a.out" if task else "slurm-%j.out"), fields.get("StdErr"))
    )
    found = []
    for name in names:
        pattern = re.sub(
            r"%(\d*)([A-Za-z])",
            lambda each: glob.escape((symbols.get(each[2]) or "").zfill(int(each[1] or 0))) or "*",
            glob.escape(str(Path(fields["WorkDir"], name)).lstrip("/")),
        )
        found += [each for each in sorted(Path("/").glob(pattern)) if each.is_file()]
    return list(dict.fromkeys(found))


def _bytes(text: str) -> int:
    size = re.fullmatch(r"([\d.]+)([KMGT]?)", text)
    return int(float(size[1]) * 1024 ** " KMGT".index(size[2] or " ")) if size else 0


def _hosts(fields: Fields) -> list[str]:
    names = fields.get("NodeList", "")
    return [] if names in ("", "None assigned", "(null)") else expand_hosts(names)


def job_of(job_id: str) -> Job | None:
    """Return None if Slurm has forgotten it. Of an array this is the first task that did not complete."""
    every = _accounts("-j", job_id)
    jobs = sorted(
        (each for each in every if "." not in each["JobID"]), key=lambda each: each["State"] == "COMPLETED"
    )
    accounted = jobs[0] if jobs else {}
    steps = [each for each in every if each["JobID"].startswith(f"{accounted.get('JobID')}.")]
    shown = _controller(accounted.get("JobIDRaw", job_id))
    # The controller knows a log's real name, and the accounts know the rest better.
    fields = shown | {name: text for name, text in accounted.items() if text or name not in shown}
    fields |= {name: shown[name] for name in ("StdOut", "StdErr") if name in shown}
    if not fields:
        return None
    code, _, signal = fields["ExitCode"].partition(":")
    hosts, memory = _hosts(fields), re.search(r"mem=(\w+)", fields.get("AllocTRES", ""))
    largest = max(steps, key=lambda each: _bytes(each["MaxRSS"]), default={})
    return Job(
        id=fields.get("JobID", job_id),
        state=fields["State"].split()[0],
        status=int(code) or (128 + int(signal) if 0 < int(signal) < 64 else 0),
        seconds=int(fields["ElapsedRaw"]),
        time_limit=seconds_in(fields["Timelimit"]) if fields["Timelimit"][:1].isdigit() else None,
        hosts=hosts,
        folder=fields["WorkDir"],
        submitted_as=fields.get("SubmitLine", ""),
        logs=_logs(fields),
        memory_asked=megabytes_in(memory[1]) * 2**20 // max(len(hosts), 1) if memory else 0,
        peak_memory=_bytes(largest.get("MaxRSS", "")),
        peak_host=largest.get("MaxRSSNode", ""),
        lost_host=fields.get("FailedNode", ""),
        states_of_steps=[each["State"].split()[0] for each in steps],
    )


def job_that_wrote(log: Path) -> Job | None:
    """A number in the name counts only if that job wrote this very file, since it may be another site's."""
    for number in re.findall(r"\d+(?:_\d+)?", log.name)[::-1][:3]:
        if (job := job_of(number)) and any(map(log.samefile, job.logs)):
            return job
    return None
