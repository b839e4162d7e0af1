"""Decides a trial's outcome from its stored evidence. Pure, so new patterns need no new trial."""

import signal
from collections.abc import Collection, Sequence
from dataclasses import replace

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, InnerFailure
from breakline.schedulers.launchers import CANCELLED
from breakline.study.schema import Patterns
from breakline.text import clipped, plain
from breakline.trial.judge.first_rank import first_rank
from breakline.trial.judge.inner_failures import KILLED, is_fault
from breakline.trial.judge.known_messages import (
    citing,
    known,
    known_messages,
    passing_fault_in,
    regex,
    was_killed_by_its_job,
)
from breakline.trial.judge.printed import Printed
from breakline.trial.judge.statuses import ENDED_BY_OTHERS, failure_with, quoting, signal_in
from breakline.trial.watch.stacks import summarise
from breakline.units import format_bytes, format_seconds

_OUT_OF_TIME = (124, -signal.SIGALRM, 128 + signal.SIGALRM)  # the first is that of timeout(1)
_LAST_WORDS = 4  # lines
_PASSED = Diagnosis(Outcome.PASS)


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
        outcome, cause = (
            Outcome.TIMEOUT,
            f"still running at the time limit of {format_seconds(limits['time'])}",
        )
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
    """The failure inside that decides, if the command's own status tells less than it does."""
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
    return replace(found, cause=f"{found.cause} [in `{clipped(failure.text, 80)}`; the rest {went_on}]")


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
    return citing(Outcome.INFRASTRUCTURE, cancelled, cause, retry=True)


def may_be_an_abort(end: End, log: str) -> bool:
    """Whether its step was cancelled, with no word of why."""
    cancelled = not end.fault and CANCELLED in log and _cancelled_step(end, plain(log))
    return bool(cancelled) and not passing_fault_in(log)


def _failed_launch(end: End, log: str) -> Diagnosis | None:
    """For a command that calls the launcher itself, whose ranks cannot report their start."""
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
    if (
        in_job
        and not limit
        and found.outcome is Outcome.OOM
        and (end.kernel_oom or was_killed_by_its_job(log))
    ):
        cause = "it outgrew its job's memory, which the study does not choose; set limits.memory"
        return Diagnosis(Outcome.INFRASTRUCTURE, cause, line=found.line)
    return found
