"""Decides a trial's outcome from its stored evidence. Pure, so new patterns need no new trial."""

import re
import signal
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

from breakline.study.schema import Patterns
from breakline.trial.output import last_match, line_around, plain
from breakline.trial.stacks import summarise
from breakline.units import format_bytes, format_seconds

NO_EVIDENCE = ("infrastructure", "skipped")
SKIP_STATUS = 77
OTHERS_WAITED = "; the others waited"
# Other statuses above 128 are some program's own: Intel Fortran exits with 151 and 153.
_FATAL_SIGNALS = {*range(1, 10), 11, 13, 14, 15, 24, 31}
_QUOTED_SOURCE = re.compile(r'^(\s*File ".*", line \d+.*\n) {4}.*', re.MULTILINE)
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Interrupt)\b.*", re.MULTILINE)
_ABORTS = re.compile("HDF5 library version mismatched|symbol lookup error")  # no program goes on after these
_CANCELLED = re.compile(r"\*\*\* (?:JOB|STEP) \S+ ON \S+ CANCELLED AT")
_TASK_FAILED = re.compile(r"^srun: error: \S+ tasks? \S+ Exited with exit code (\d+)", re.MULTILINE)
_LAST_WORDS = re.compile(
    r"^(?!srun:|slurmstepd|[=\-\s]|\[(?:proxy|mpiexec)|YOUR APPL|This typ|Please see).+", re.MULTILINE
)


@dataclass(frozen=True)
class Outcome:
    name: str
    cause: str = ""
    line: int | None = None  # in the trial's log, from 1
    rank: int | None = None
    retry: bool = False


@cache
def regex(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.MULTILINE)


@cache
def _known() -> dict[str, Any]:
    return tomllib.loads(Path(__file__).with_name("messages.toml").read_text())


def _citing(name: str, match: re.Match[str], cause: str = "", retry: bool = False) -> Outcome:
    quoted = " ".join(line_around(match).split())[:240]
    line = match.string.count("\n", 0, match.start()) + 1
    return Outcome(name, f"{cause}: {quoted}" if cause else quoted, line, retry=retry)


def _known_message(log: str, *, only_faults: bool = False) -> Outcome | None:
    log = _QUOTED_SOURCE.sub(r"\1", log)
    harmless = regex(_known()["harmless"])
    for message in _known()["message"] if log else ():
        if only_faults and not message.get("retry"):
            continue
        for match in regex(message["pattern"]).finditer(log):
            if not harmless.search(line_around(match)):
                return _citing(message["outcome"], match, message["cause"], message.get("retry", False))
    return None


def _study_pattern(log: str, patterns: Patterns) -> Outcome | None:
    for name, expressions in patterns:
        for pattern in expressions if name != "pass_" else ():
            if match := regex(pattern).search(log):
                return _citing(name, match, retry=name == "infrastructure")
    return None


def _signal_in(status: int) -> signal.Signals | None:
    """A shell or launcher reports a child's signal as 128 plus its number."""
    number = -status if status < 0 else status - 128
    return signal.Signals(number) if number in _FATAL_SIGNALS or 0 < -status < 32 else None


def _failure(status: int, log: str, record: Mapping[str, Any]) -> Outcome:
    if status == SKIP_STATUS and (reason := regex(r"^SKIPPED: *(.*)").search(log)):
        return replace(_citing("skipped", reason), cause=reason[1])
    known, killer = _known_message(log), _signal_in(status)
    if known and known.name == "infrastructure" and not known.retry and status not in (126, 127):
        # A shell line goes on after a missing helper or optional library, and may fail for real later.
        later = "\n" * (known.line or 0) + "".join(log.splitlines(keepends=True)[known.line :])
        went_on = "Error" not in known.cause and (_EXCEPTION.search(later) or _known_message(later))
        if (killer or went_on) and not _ABORTS.search(known.cause):
            known = _known_message(later)
    if known and known.name != "error":
        return known
    if killer == signal.SIGKILL and record.get("kernel_oom"):
        return Outcome("oom", "the kernel's out-of-memory killer ended it")
    if exited := _TASK_FAILED.search(log):
        status, killer = int(exited[1]), _signal_in(int(exited[1]))
    elif not known and not record.get("first_failure") and (cancelled := _CANCELLED.search(log)):
        return _citing("infrastructure", cancelled, "Slurm cancelled it", retry=True)
    if killer and not (known and killer in (signal.SIGKILL, signal.SIGTERM)):
        outside = ", which Breakline did not send" if killer in (signal.SIGKILL, signal.SIGTERM) else ""
        cause = f"killed by {killer.name}{outside}"
        return (
            replace(known, name="crash", cause=f"{cause}; {known.cause}")
            if known
            else Outcome("crash", cause)
        )
    if known:
        return known
    for rank in record.get("left_early", ()):
        cause = (
            f"rank {rank} exited with 0, and the launcher ended the rest; did it leave without MPI_Finalize?"
        )
        return Outcome("error", cause, rank=rank)
    last = last_match(_EXCEPTION, log) or last_match(_LAST_WORDS, log)
    return (
        _citing("error", last, f"exit status {status}") if last else Outcome("error", f"exit status {status}")
    )


def _ended_by_supervisor(record: Mapping[str, Any], log: str) -> Outcome:
    if fault := _known_message(log, only_faults=True):
        return fault
    limits, stacks = record["limits"], summarise(record.get("stacks", []))
    for rank in record.get("raised_on", ()):
        raised = _failure(1, log, record)
        return replace(raised, cause=f"rank {rank}: {raised.cause}{OTHERS_WAITED}", rank=rank)
    if record["ended"] == "time":
        cause = f"still running at the time limit of {format_seconds(limits['time'])}"
        return Outcome("timeout", f"{cause}: {stacks}" if stacks else cause)
    cause = f"no progress for {format_seconds(limits['stall'])} ({record['stalled']})"
    return Outcome("hang", f"{cause}: {stacks}" if stacks else cause)


def _with_rank(outcome: Outcome, record: Mapping[str, Any], log: str) -> Outcome:
    first = record.get("first_failure")
    matches = (regex(pattern).search(log) for pattern in _known()["ranks"])
    named = next((int(match[1]) for match in matches if match), None)
    # SIGTERM and SIGKILL are how a launcher ends the ranks that did not fail.
    if first and (named is None or _signal_in(first["status"]) not in (signal.SIGKILL, signal.SIGTERM)):
        return replace(
            outcome, rank=first["rank"], cause=f"rank {first['rank']} on {first['host']}: {outcome.cause}"
        )
    return outcome if named is None else replace(outcome, rank=named, cause=f"rank {named}: {outcome.cause}")


def classify(record: Mapping[str, Any], log: str, patterns: Patterns) -> Outcome:
    if fault := record.get("fault"):
        return Outcome(fault["outcome"], fault["cause"], retry=fault.get("retry", False))
    log = plain(log)
    first, ended = record.get("first_failure"), record.get("ended")
    status = first["status"] if first else record["exit"]
    limit = record["limits"].get("memory")
    if limit and record["peak_memory"] > limit:
        used = f"{format_bytes(record['peak_memory'])} on {record['peak_host']}"
        return Outcome("oom", f"used {used}, above the memory limit of {format_bytes(limit)}")
    if own := _study_pattern(log, patterns):
        return own
    if ended:
        return _ended_by_supervisor(record, log)
    if status != 0:
        failure = _failure(status, log, record)
        if failure.name in NO_EVIDENCE:
            return failure
        if broken := record.get("world", {}).get("broken"):
            return Outcome("infrastructure", broken, retry=True)
        return _with_rank(failure, record, log)
    if missing := next((pattern for pattern in patterns.pass_ if not regex(pattern).search(log)), None):
        return Outcome("error", f"exit status 0, but no line matches '{missing}'")
    return Outcome("pass")
