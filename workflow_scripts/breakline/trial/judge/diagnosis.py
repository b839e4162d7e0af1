"""Decides a trial's outcome from its stored evidence. Pure, so new patterns need no new trial."""

import re
import signal
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, InnerFailure
from breakline.schedulers.launchers import CANCELLED
from breakline.study.schema import Patterns
from breakline.text import clipped_command, plain
from breakline.trial.judge.inner_failures import FAULTS, KILLED, NOT_STARTED, SKIP_STATUS, is_fault
from breakline.trial.judge.known_messages import (
    citing,
    first_of,
    known,
    known_messages,
    line_of,
    passing_fault_in,
    regex,
    was_killed_by_its_job,
)
from breakline.trial.judge.printed import Complaint, Printed, first_rank
from breakline.trial.watch.output import line_around
from breakline.trial.watch.stacks import summarise
from breakline.units import format_bytes, format_seconds

# Other statuses above 128 are some program's own: Intel Fortran exits with 151 and 153.
_FATAL_SIGNALS = {*range(1, 10), 11, 13, 14, 15, 24, 31}
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception|Interrupt)\b", re.MULTILINE)
# After a failed import, a worker is lost or the next stage lacks its input.
_A_CONSEQUENCE = re.compile(
    r"(?:Import|NotFound)Error|[Nn]o such file|[Ww]orker|BrokenProcessPool|exit ?(?:code|status)"
)
# A program that ends while a thread of C++ still runs aborts, whatever made it end.
_LEFT_A_THREAD = "terminate called without an active exception"
ENDED_BY_OTHERS = (signal.SIGKILL, signal.SIGTERM)
_OUT_OF_TIME = (124, -signal.SIGALRM, 128 + signal.SIGALRM)  # the first is that of timeout(1)
_LAST_WORDS = 4  # lines
_PASSED = Diagnosis(Outcome.PASS)


def _deciding_message(log: str, *, killed: bool, started: bool) -> Diagnosis | None:
    """A shell line goes on after a missing helper or optional library, and may fail for real later."""
    if not (found := next(known_messages(log), None)):
        return None
    message, match = found
    if started and message.outcome is Outcome.INFRASTRUCTURE and not (message.retry or message.fatal):
        line = line_of(match)
        later = "\n" * line + "".join(log.splitlines(keepends=True)[line:])
        raised = "Error" in line_around(match)
        if raised and _raises_another(later):
            return first_of(each for each in known_messages(later) if each[0] is not message)
        next_message = first_of(known_messages(later))
        if killed or (not raised and (next_message or _EXCEPTION.search(later))):
            return next_message
    return first_of([found])


def _raises_another(later: str) -> bool:
    """Tell whether the program ends on an exception that does not follow from an earlier one."""
    last = Printed(later, ()).complaint
    if not last or not last.is_exception or not last.place or _A_CONSEQUENCE.search(last.words):
        return False
    before = "\n".join(later.split("\n")[: last.line]).rpartition("Traceback (most recent call last)")[0]
    return "above exception" not in "".join(before.split("\n")[-4:])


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


def _status(end: End) -> int:
    return end.first_failure.status if end.first_failure else end.exit or 0


def _study_pattern(log: str, patterns: Patterns) -> Diagnosis | None:
    for name, expressions in patterns:
        for pattern in expressions:
            if name != "pass_" and (match := regex(pattern).search(log)):
                found = citing(Outcome(name), match, retry=name == Outcome.INFRASTRUCTURE)
                return replace(found, by_pattern=True)
    return None


def _ended_by_supervisor(end: End, printed: Printed) -> Diagnosis:
    if fault := passing_fault_in(printed.text):
        return fault
    limits, stacks = end.limits, summarise(end.stacks)
    for rank in end.raised_on:
        raised = failure_with(1, printed, end)
        cause = f"rank {rank}: {raised.cause}; the others waited"
        return replace(raised, cause=cause, rank=rank, others_waited=True)
    if end.ended == "time":
        outcome, limit = Outcome.TIMEOUT, format_seconds(limits["time"])
        cause = f"still running at the time limit of {limit}"
    else:
        outcome, idle = Outcome.HANG, format_seconds(end.idle_for or limits["stall"])
        cause = f"no progress for {idle} ({end.stalled})"
    # A launcher may overlook a rank that leaves without MPI_Finalize.
    cause += "".join(f", after rank {rank} exited with 0" for rank in end.left_early)
    cause += f": {stacks}" if stacks else ""
    said = printed.complaint if outcome is Outcome.HANG else None
    if said and said.is_trouble and (said.place or not said.is_exception):
        return quoting(outcome, f"{cause}; it had said", said)
    return Diagnosis(outcome, cause)


def _with_rank(failure: Diagnosis, end: End, printed: Printed) -> Diagnosis:
    first, named = end.first_failure, first_rank(failure, printed)
    # SIGTERM and SIGKILL are how a launcher ends the ranks that did not fail.
    was_ended = first and signal_in(first.status) in ENDED_BY_OTHERS
    if first and (not was_ended or (named is None and failure.outcome is not Outcome.ERROR)):
        return replace(failure, rank=first.rank, cause=f"rank {first.rank} on {first.host}: {failure.cause}")
    if end.left_early and named in (None, failure.rank):
        return failure
    if named is None:
        return replace(failure, rank=None)
    return replace(failure, rank=named, cause=f"rank {named}: {failure.cause}")


def hidden_failure(end: End, expected: Sequence[str]) -> InnerFailure | None:
    """Return the failure inside that decides, if the command's own status tells less than it does."""
    unexpected = [
        each
        for each in end.inner_failures
        if each.of != "doubtful"
        and not any(regex(pattern).search(each.text) for pattern in expected)
        # A script may well kill a helper of its own.
        and (each.of != "process" or each.status != KILLED or end.kernel_oom)
    ]
    status = _status(end)
    if fault := next((each for each in unexpected if is_fault(each.status)), None):
        is_known = signal_in(status) or (status and fault.of == "launcher") or end.left_early
        return None if is_known else fault
    return None if status or end.ended or end.left_early else next(iter(unexpected), None)


def _inside(failure: InnerFailure, end: End, printed: Printed) -> Diagnosis:
    if failure.of == "missing":
        return Diagnosis(Outcome.INFRASTRUCTURE, f"the program could not be started: {failure.text}")
    found = (failure.of == "launcher" and _failed_launch(end, printed.text)) or failure_with(
        failure.status, printed, replace(end, ranks_started=0)
    )
    if found.outcome is Outcome.SKIPPED:
        return found
    if failure.of == "launcher" and found.outcome.is_failure:
        found = _with_rank(found, end, printed)
    went_on = "hung" if end.ended else f"went on, and exited with {end.exit or 0}"
    where = f"in `{clipped_command(failure.text, 80)}`; the rest {went_on}"
    return replace(found, cause=f"{found.cause} [{where}]")


def _by_status(end: End, printed: Printed, expected: Sequence[str]) -> Diagnosis:
    if hidden := hidden_failure(end, expected):
        return _inside(hidden, end, printed)
    status, log = _status(end), printed.text
    was_cancelled = not status and not end.ended_own_step and known().cancelled.search(log)
    if was_cancelled and not known().task_ended.search(log):
        status = 128 + signal.SIGKILL  # srun may exit with 0 from a step that a rank aborted
    if (status or end.ended) and (fault := _failed_launch(end, log)):
        return fault
    if end.ended:
        return _ended_by_supervisor(end, printed)
    if status or end.left_early:
        failure = failure_with(status, printed, end)
        if not failure.outcome.is_evidence:
            return failure
        if end.world and end.world.broken:
            return passing_fault(end.world.broken)
        if end.suspended and (failure.outcome in (Outcome.HANG, Outcome.TIMEOUT) or status in _OUT_OF_TIME):
            return passing_fault("its own time limit ran out while it was suspended")
        return _with_rank(failure, end, printed)
    return _PASSED


def _printed(end: End, log: str, usual: Collection[int]) -> tuple[Printed, str]:
    """Return what it printed, and the name of a file that tells more than its log does."""
    killer = signal_in(_status(end))
    is_abrupt = bool(end.ended or (killer and killer not in (*ENDED_BY_OTHERS, signal.SIGABRT)))
    is_alone = not end.inner_failures and end.ranks_seen < 2 and end.ranks_started < 2
    printed = Printed(log, usual, ended_abruptly=is_abrupt, is_alone=is_alone)
    if not end.written:
        return printed, ""
    own = printed.complaint
    # A script that has seen a program fail may well add a complaint of its own.
    may_be_a_scripts = end.inner_failures and own and own.is_marked and not own.is_exception
    if printed.says_why and not may_be_a_scripts:
        return printed, ""
    files = [(Printed(text, usual, ended_abruptly=is_abrupt), name) for name, text in end.written]
    telling = [each for each in files if each[0].says_why]
    if printed.is_contrasted and not (own and own.is_trouble):
        telling += [each for each in files if each[0].complaint and each[0].complaint.is_trouble]
    if not telling or (own and own.words in " ".join(telling[0][0].text.split()) and printed.says_why):
        return printed, ""
    printed.append(telling[0][0])
    return printed, telling[0][1]


def _by_evidence(end: End, log: str, usual: Collection[int], expected: Sequence[str]) -> Diagnosis:
    is_quiet = not (end.exit or end.first_failure or end.ended or end.left_early or end.inner_failures)
    if is_quiet and CANCELLED not in log:
        return _PASSED
    printed, file = _printed(end, log, usual)
    found = _by_status(end, printed, expected)
    if file and (found.line or 0) > log.count("\n") + 1:
        return replace(found, cause=f"{found.cause} [written to {file}]", line=None)
    return found


def _ends_in_a_complaint(text: str) -> bool:
    own = [line for line in text.split("\n")[:-1] if line.strip() and not known().launcher.search(line)]
    complaint = Printed("\n".join(own[-_LAST_WORDS:]), ()).complaint
    return bool(complaint and complaint.is_marked)


def _cancelled_step(end: End, log: str) -> Diagnosis | None:
    """A launcher cancels a step too, but only once a task has failed or aborted."""
    if end.ended_own_step or not (cancelled := known().cancelled.search(log)):
        return None
    before = log[: cancelled.start()]
    of_ranks = (known().task_ended, *known().ranks, *known().crashed_ranks, *known().exited_ranks)
    if (
        (end.first_failure and not end.cancelled_first)
        or end.kernel_oom
        or any(each.search(before) for each in of_ranks)
        or any(message.outcome is Outcome.CRASH for message, _ in known_messages(before))
        or any(message.ends_step for message, _ in known_messages(log))
    ):
        return None
    # Open MPI's abort cancels the step, with no word but the program's own.
    if _ends_in_a_complaint(before) or (
        end.cancelled_each_time and any(Printed(text, ()).says_why for _, text in end.written)
    ):
        return None
    if end.cancelled_each_time:
        return Diagnosis(Outcome.ERROR, "a rank aborts its step in every run, and its message is redirected")
    cause = "the scheduler cancelled it, or a rank aborted with its output redirected"
    return passing_fault_in(log) or citing(Outcome.INFRASTRUCTURE, cancelled, cause, retry=True)


def may_be_an_abort(end: End, log: str) -> bool:
    """Tell whether its step was cancelled, with no word of why."""
    cancelled = not end.fault and CANCELLED in log and _cancelled_step(end, plain(log))
    return bool(cancelled) and not passing_fault_in(log)


def _failed_launch(end: End, log: str) -> Diagnosis | None:
    """Find the refusal of a launcher that the command calls itself, whose ranks cannot report their start."""
    ran = end.ranks_started or end.ranks_seen or end.first_failure or known().task_ended.search(log)
    went_on = not log.rstrip().rpartition("\n")[2].startswith("srun: ")
    refusal = None if ran or went_on else known().launch_failed.search(log)
    return refusal and citing(Outcome.INFRASTRUCTURE, refusal, "the launch failed", retry=True)


def diagnose(
    end: End,
    log: str,
    patterns: Patterns,
    *,
    in_job: bool = False,
    expected: Sequence[str] = (),
    usual: Collection[int] = (),
) -> Diagnosis:
    """Failures inside that match `expected` do not count, nor do lines whose shape is `usual`.

    `in_job` says that a scheduler gave the trial its memory.
    """
    if decided := end.fault or end.returned:
        return decided
    log, limit = plain(log), end.limits.get("memory")
    if limit and end.peak_memory and end.peak_memory > limit:
        used = f"{format_bytes(end.peak_memory)} on {end.peak_host}"
        return Diagnosis(Outcome.OOM, f"used {used}, above the memory limit of {format_bytes(limit)}")
    if cancelled := _cancelled_step(end, log):
        return cancelled
    # A study's own pattern may make a full disk the bug; but results cut short by one are not `wrong`.
    if (own := _study_pattern(log, patterns)) and not (end.full_disk and own.outcome is Outcome.WRONG):
        return own
    found = own or _by_evidence(end, log, usual, expected)
    missing = (pattern for pattern in patterns.pass_ if not regex(pattern).search(log))
    if found.outcome is Outcome.PASS and (pattern := next(missing, None)):
        found = Diagnosis(Outcome.ERROR, f"exit status 0, but no line matches '{pattern}'")
    if found.outcome.is_failure and end.full_disk:
        return passing_fault(f"the file system of {end.full_disk} was full when it failed: {found.cause}")
    may_be_the_jobs_limit = in_job and not limit and found.outcome is Outcome.OOM
    if may_be_the_jobs_limit and (end.kernel_oom or was_killed_by_its_job(log)):
        cause = "it outgrew its job's memory, which the study does not choose; set limits.memory"
        return Diagnosis(Outcome.INFRASTRUCTURE, cause, line=found.line)
    return found
