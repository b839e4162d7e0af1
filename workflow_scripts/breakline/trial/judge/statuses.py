"""What a status other than 0 means, given what the program printed."""

import re
import signal
from dataclasses import replace
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End
from breakline.schedulers.launchers import CANCELLED
from breakline.trial.judge.complaints import Complaint
from breakline.trial.judge.inner_failures import FAULTS, NOT_STARTED, SKIP_STATUS
from breakline.trial.judge.known_messages import citing, first_of, known, known_messages, line_of, regex
from breakline.trial.judge.printed import Printed
from breakline.trial.watch.output import line_around

# Other statuses above 128 are some program's own: Intel Fortran exits with 151 and 153.
_FATAL_SIGNALS = {*range(1, 10), 11, 13, 14, 15, 24, 31}
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Interrupt)\b", re.MULTILINE)
# A program that ends while a thread of C++ still runs aborts, whatever made it end.
_LEFT_A_THREAD = "terminate called without an active exception"
ENDED_BY_OTHERS = (signal.SIGKILL, signal.SIGTERM)


def _deciding_message(log: str, *, killed: bool, started: bool) -> Diagnosis | None:
    """A shell line goes on after a missing helper or optional library, and may fail for real later."""
    if not (found := next(known_messages(log), None)):
        return None
    message, match = found
    if started and message.outcome is Outcome.INFRASTRUCTURE and not (message.retry or message.fatal):
        line = line_of(match)
        later = "\n" * line + "".join(log.splitlines(keepends=True)[line:])
        next_message = first_of(known_messages(later))
        raised = "Error" in line_around(match)  # what follows an exception is its own consequence
        if killed or (not raised and (next_message or _EXCEPTION.search(later))):
            return next_message
    return first_of([found])


def signal_in(status: int) -> signal.Signals | None:
    """A shell or launcher reports a child's signal as 128 plus its number."""
    number = -status if status < 0 else status - 128
    return signal.Signals(number) if number in _FATAL_SIGNALS or 0 < -status < 32 else None


def _status_named_in(words: str) -> int:
    """Return the status of the fault that a launcher's banner names, or 0."""
    for name, number in FAULTS.items():
        if re.search(rf"{name[:8]}|{number.name}|[Ss]ignal:? {number.value} \(", words):
            return 128 + number
    return 0


def quoting(outcome: Outcome, cause: str, complaint: Complaint, status: int = 0) -> Diagnosis:
    place = f" ({Path(complaint.place).name})" if complaint.is_exception and complaint.place else ""
    return Diagnosis(
        outcome,
        f"{cause}: {complaint.words}{place}",
        line=complaint.line,
        rank=complaint.rank,
        quoted=complaint.words,
        status=status,
        place=complaint.place,
    )


def _in_own_words(listed: Diagnosis, printed: Printed) -> Diagnosis:
    """Prefer the program's complaint to a launcher's banner, and to a library's error that follows it."""
    complaint, kind = printed.complaint, listed.cause.partition(": ")[0]
    if not complaint or not listed.outcome.is_failure:
        return listed
    if listed.line == complaint.line:
        return replace(listed, place=complaint.place, rank=complaint.rank)
    if not listed.quoted:
        is_enough = listed.outcome is Outcome.ERROR and (complaint.is_trouble or printed.is_contrasted)
        return quoting(listed.outcome, kind, complaint) if complaint.is_marked or is_enough else listed
    is_earlier = complaint.is_marked and complaint.line < (listed.line or 0)
    if listed.outcome is Outcome.ERROR and is_earlier and not any(known_messages(complaint.words)):
        return quoting(Outcome.ERROR, "it failed", complaint)
    return listed


def _crash(killer: signal.Signals, listed: Diagnosis | None, complaint: Complaint | None) -> Diagnosis:
    cause, status = f"killed by {killer.name}", 128 + killer
    if killer in ENDED_BY_OTHERS:
        return Diagnosis(Outcome.CRASH, f"{cause}, which Breakline did not send", status=status)
    if complaint and complaint.is_marked and not (listed and listed.quoted and listed.line != complaint.line):
        return quoting(Outcome.CRASH, cause, complaint, status)
    if listed:
        return replace(listed, outcome=Outcome.CRASH, cause=f"{cause}; {listed.cause}", status=status)
    return Diagnosis(Outcome.CRASH, cause, status=status)


def failure_with(status: int, printed: Printed, end: End) -> Diagnosis:
    log, complaint = printed.text, printed.complaint
    if status == SKIP_STATUS and (reason := regex(r"^SKIPPED: *(.*)").search(log)):
        return replace(citing(Outcome.SKIPPED, reason), cause=reason[1])
    killer = None if "forrtl: severe (408)" in log else signal_in(status)  # That one exits with 152.
    if listed := _deciding_message(log, killed=bool(killer), started=status not in NOT_STARTED):
        listed = _in_own_words(listed, printed)
    if listed and listed.outcome not in (Outcome.ERROR, Outcome.CRASH):
        return listed
    if complaint and complaint.is_exception and _LEFT_A_THREAD in log.split("\n")[complaint.line :][:2]:
        return quoting(Outcome.ERROR, "it raised an exception", complaint)
    if killer == signal.SIGKILL and end.kernel_oom and not (listed and listed.outcome is Outcome.CRASH):
        return Diagnosis(Outcome.OOM, "the kernel's out-of-memory killer ended it")
    if exited := known().task_failed.search(log):
        status, killer = int(exited[1]), signal_in(int(exited[1]))
    if listed and listed.outcome is Outcome.CRASH:
        if not killer or killer in ENDED_BY_OTHERS:
            return replace(listed, status=_status_named_in(listed.cause))
        if not listed.quoted or any(known_messages(listed.quoted)):
            return replace(listed, status=128 + killer)
    is_of_an_abort = killer in ENDED_BY_OTHERS and CANCELLED in log
    if not listed and is_of_an_abort and complaint and complaint.is_marked:
        return quoting(Outcome.ERROR, "it aborted its step", complaint)
    if not listed and end.ranks_started and not end.first_failure and (status < 0 or 128 < status < 160):
        return passing_fault("a signal from outside ended its ranks")  # had one failed, it would have said so
    if killer and not (listed and killer in ENDED_BY_OTHERS):
        return _crash(killer, listed, complaint)
    if listed:
        return listed
    if end.left_early and not end.ended:
        rank = end.left_early[0]
        cause = (
            f"rank {rank} exited with 0, and the launcher ended the rest; did it leave without MPI_Finalize?"
        )
        return Diagnosis(Outcome.ERROR, cause, rank=rank)
    cause = f"exit status {status}"
    if complaint:
        return quoting(Outcome.ERROR, cause, complaint, status)
    return Diagnosis(Outcome.ERROR, cause, status=status)
