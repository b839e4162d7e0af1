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
_STOPS_READING = re.compile(r"^(head|read)\b|^\w?grep.* -\w*[qml]|^g?awk.*\bexit\b|^sed.*\dq\b")
_BROKEN_PIPE = re.compile(r"Broken ?pipe|EPIPE|SIGPIPE", re.IGNORECASE)
_CUT_OFF = "cut off"  # as a Python program reports that its output lost its reader
_NOT_FOUND = 127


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


def _is_search(command: str) -> bool:
    return bool(_SEARCHES.fullmatch(_program(command)))


def _is_harmless(status: int, command: str, others: list[str], *, is_cut_off: bool) -> bool:
    """A search that found nothing, a missing optional tool, or a stage whose reader had had enough."""
    if status > 128:
        return status == 128 + signal.SIGPIPE
    if (status <= 2 and _is_search(command)) or (
        status == _NOT_FOUND and re.search(r"2> ?/dev/null", command)
    ):
        return True
    return is_cut_off and any(map(_STOPS_READING.search, others))


def _name_of(stage: int, statuses: list[int], commands: list[str], subshells: dict[int, str]) -> str:
    """Bash names only the stages that are simple commands. The others tell of what failed in them."""
    named = commands[stage] if stage < len(commands) else ""
    if len(commands) == len(statuses) and named:
        return named
    return subshells.get(statuses[stage]) or named


def _in_reports(reports: list[str], log: str) -> Iterator[InnerFailure]:
    """A hook reports the statuses of a pipeline, and then the commands that it knows."""
    is_cut_off = _CUT_OFF in reports or bool(_BROKEN_PIPE.search(log))
    subshells: dict[int, str] = {}  # the command that last failed in one, by its status
    for listed, *typed in (report.split("\x1f") for report in reports):
        statuses = [int(word) for word in listed.split() if word.isdecimal()]
        commands = [" ".join(each.split()) for each in typed]
        if not statuses or not commands:  # two nodes wrote at once
            continue
        if listed.startswith("subshell"):
            subshells[statuses[0]] = commands[0]
            continue
        for stage, status in enumerate(statuses[:-1]):
            command = _name_of(stage, statuses, commands, subshells)
            if status and not _is_harmless(status, command, commands, is_cut_off=is_cut_off):
                yield InnerFailure("stage", status, command or "a stage of a pipeline")
        if statuses[-1] and any(map(starts_ranks, list(calls(commands[-1]))[-1:])):
            yield InnerFailure("launcher", statuses[-1], commands[-1])
        elif is_fault(statuses[-1]) or statuses[-1] == KILLED:
            yield InnerFailure("process", statuses[-1], commands[-1])
        if len(statuses) > 1:
            subshells.clear()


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
        return list(_in_reports(text.split("\x1e"), log))
