"""Failures inside a command that its exit status may hide: of a pipeline's stage, a launcher or a child."""

import os
import re
import signal
import tempfile
from collections.abc import Iterator
from pathlib import Path

from breakline.model.records import InnerFailure
from breakline.study.shell import calls, program_name, starts_ranks

FAULTS = {
    "Segmentation fault": signal.SIGSEGV,
    "Bus error": signal.SIGBUS,
    "Floating point exception": signal.SIGFPE,
    "Illegal instruction": signal.SIGILL,
    "Aborted": signal.SIGABRT,
    "Trace/breakpoint trap": signal.SIGTRAP,
    "Bad system call": signal.SIGSYS,
}
KILLED = 128 + signal.SIGKILL
MOST = 16
_SIGNALS = FAULTS | {"Killed": signal.SIGKILL}
_NAMES = "|".join(_SIGNALS)
# How bash, dash, srun, MPICH and Open MPI tell of a process that failed.
ANNOUNCED = re.compile(
    rf"(?:: line \d+: +|^ {{4,}})\d+ (?P<bash>{_NAMES})\b.*|^(?P<dash>{_NAMES})(?: \(core dumped\))?$"
    r"|^srun: error: \S+ tasks? \S+ "
    rf"(?:(?P<srun>{_NAMES})|Exited with exit code (?P<code>\d+)|Out Of Memory).*"
    r"|^=   BAD TERMINATION OF ONE OF.*"
    r"|^\S+ (?:noticed that process rank|detected that one or more processes).*",
    re.MULTILINE,
)
_HINTS = (*_SIGNALS, "srun: error", "BAD TERMINATION", " noticed that ", " detected that ")
_SEARCHES = re.compile(r"\w?grep|rg|ls|find|which|whereis|command|type|pidof|test|\[\[?|read")
_STOPS_READING = re.compile(r"head|\w?grep|sed|g?awk|read")
_BROKEN_PIPE = re.compile(r"Broken ?pipe|EPIPE|SIGPIPE", re.IGNORECASE)
_OF_PYTHONS_BROKEN_PIPE = (1, 120)


def is_fault(status: int) -> bool:
    return status - 128 in FAULTS.values()


def announced(lines: str) -> Iterator[InnerFailure]:
    for match in ANNOUNCED.finditer(lines) if any(hint in lines for hint in _HINTS) else ():
        name = match["bash"] or match["dash"] or match["srun"]
        status = 128 + _SIGNALS[name] if name else int(match["code"] or 1)
        is_of_shell = bool(match["bash"] or match["dash"])
        yield InnerFailure(
            "process" if is_of_shell else "launcher", status, " ".join(match[0].lstrip(": ").split())[:400]
        )


def _program(command: str) -> str:
    return next((program_name(call) for call in reversed(list(calls(command)))), "")


def _is_harmless(statuses: list[int], commands: list[str], lines: list[str], stage: int, log: str) -> bool:
    """A search that found nothing, or a stage whose reader had had enough."""
    status, command = statuses[stage], commands[stage]
    if status > 128:
        return status == 128 + signal.SIGPIPE
    # Bash names no stage that is a loop, so after `grep | while` the names are off by one.
    names = [command, *[commands[-1]] * (lines[stage] != lines[-1])]
    if status <= 2 and any(_SEARCHES.fullmatch(_program(each)) for each in names):
        return True
    readers = [each for each in commands[stage + 1 :] if _STOPS_READING.fullmatch(_program(each))]
    stops = any(re.search(r"^head\b|grep.* -\w*[qml]|\bexit\b|\dq\b|^read\b", each) for each in readers)
    is_muted = "2>" in command and status in _OF_PYTHONS_BROKEN_PIPE
    return stops and (is_muted or bool(_BROKEN_PIPE.search(log)))


def _in_report(report: str, log: str) -> Iterator[InnerFailure]:
    """A hook reports the statuses of a pipeline, and the line and the text of each stage."""
    listed, *stages = report.split("\x1f")
    statuses = [int(word) for word in listed.split() if word.isdecimal()]
    if len(statuses) != len(stages):  # two nodes wrote at once
        return
    lines, commands = ([stage.partition(" ")[part] for stage in stages] for part in (0, 2))
    for stage, (status, command) in enumerate(zip(statuses, commands, strict=True)):
        is_last = stage == len(stages) - 1
        if not status or (not is_last and _is_harmless(statuses, commands, lines, stage, log)):
            continue
        if not is_last:
            yield InnerFailure("stage", status, " ".join(command.split()))
        elif any(map(starts_ranks, list(calls(command))[-1:])):
            yield InnerFailure("launcher", status, " ".join(command.split()))
        elif is_fault(status) or status == KILLED:
            yield InnerFailure("process", status, " ".join(command.split()))


class FailureReports:
    """The file to which the hooks in bash and Python report, from any node. It goes with this object."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(exist_ok=True)
        self._file = tempfile.NamedTemporaryFile(prefix=".failures", dir=folder)  # noqa: SIM115
        self.path = Path(self._file.name)

    def take(self, log: str) -> list[InnerFailure]:
        """Those since the last call."""
        # Opened anew, or a network file system may not show what other nodes wrote.
        if not (text := self.path.read_bytes().decode(errors="replace")):
            return []
        os.truncate(self.path, 0)
        return [
            each for report in dict.fromkeys(text.split("\x1e")) if report for each in _in_report(report, log)
        ]
