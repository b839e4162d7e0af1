"""Puts the telling parts of a finished job's log, and its accounts, before the judge of trials."""

import gzip
import re
import zlib
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from io import BufferedIOBase
from itertools import islice, takewhile
from pathlib import Path

from breakline.commands.why.accounting import Job
from breakline.errors import UserError
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End
from breakline.study.schema import Patterns
from breakline.text import plain
from breakline.trial.judge.diagnosis import ENDED_BY_OTHERS, diagnose, hidden_failure, signal_in
from breakline.trial.judge.inner_failures import KILLED, MOST, announced
from breakline.trial.judge.known_messages import known, known_messages, line_of, was_killed_by_its_job
from breakline.trial.judge.printed import Printed, host_in, is_routine, without_labels

_PIECE, _LONGEST_LINE = 2**20, 2000
_LAST_LINES, _LINES_AROUND, _MOST_PLACES, _MOST_SHAPES = 500, 30, 100, 50_000
_OF_NUMBERS = b"0123456789+-. "
_ALARM = re.compile(
    rb"error|exception|fatal|fail|abort|assert|fault|signal|kill|memory|traceback|cancel|forrtl|panic|cannot"
)
_NO_TEXT = re.compile(rb"[\x01-\x06\x0e-\x1a]")
_MOST_LINES_AFTER = 3  # Without an exit status, a complaint counts only so near the end.
_AT_THE_LIMIT = re.compile(r"(?m)^.*\*\*\* (?:JOB|STEP) .* DUE TO TIME LIMIT")
_CANCELLED = re.compile(r"(?m)^.*\*\*\* JOB .* CANCELLED AT \S+ (?:DUE to SIGNAL \w+ )?\*\*\*")
_OF_ENDING = re.compile(r"(?m)^(?:srun: Job step aborted|.*\*\*\* STEP .* CANCELLED AT).*\n")
_TAKEN_AWAY = {
    "NODE_FAIL": "Slurm lost a node of the job",
    "BOOT_FAIL": "a node of the job did not boot",
    "PREEMPTED": "Slurm gave the nodes to another job",
}


def _pieces(path: Path) -> Iterator[bytes]:
    """Yield the file in pieces of whole lines. A node that dies may leave zeros in it."""
    with path.open("rb") as raw:
        file: BufferedIOBase = gzip.GzipFile(fileobj=raw) if raw.peek().startswith(b"\x1f\x8b") else raw
        piece = file.read(_PIECE)
        if len(_NO_TEXT.findall(piece[:4096])) > 40:
            raise UserError(f"{path} is not text, so it is no job's log")
        while piece:
            yield (piece + file.readline(_PIECE)).replace(b"\0", b"").removesuffix(b"\n")
            piece = file.read(_PIECE)


def _news(shapes: list[bytes], seen: set[bytes]) -> list[int]:
    """Return where each alarming shape first stands that is not yet `seen`, and add it to those."""
    new = {each for each in set(shapes) - seen if _ALARM.search(each.lower())}
    if len(seen) < _MOST_SHAPES:
        seen.update(each for each in new if len(each) < _LONGEST_LINE)
    first = {shape: at for at, shape in reversed(list(enumerate(shapes)))} if new else {}
    return sorted(first[each] for each in new)[:_MOST_PLACES]


def _telling_lines(path: Path) -> list[bytes]:
    """Return the end, and what surrounds the first of all alarming lines that differ only in numbers."""
    places, end = deque[dict[int, bytes]](maxlen=_MOST_PLACES), deque[tuple[int, bytes]](maxlen=_LAST_LINES)
    seen, before = set[bytes](), 0
    for piece in _pieces(path):
        shapes = piece.translate(None, _OF_NUMBERS).split(b"\n")
        if news := _news(shapes, seen):
            lines = piece.split(b"\n")
            for at in news:
                around = range(max(at - _LINES_AROUND, 0), min(at + _LINES_AROUND, len(lines)))
                places.append({before + each: lines[each][-_LONGEST_LINE:] for each in around})
        before += len(shapes)
        last = [line[-_LONGEST_LINE:] for line in piece.rsplit(b"\n", _LAST_LINES)[-_LAST_LINES:]]
        end.extend(enumerate(last, before - len(last)))
    kept = {number: line for place in places for number, line in place.items()} | dict(end)
    return [kept[number] for number in sorted(kept)]


def excerpt_of(path: Path) -> str:
    try:
        return plain(b"\n".join(_telling_lines(path)).decode(errors="replace") + "\n")
    except (OSError, EOFError, zlib.error) as error:
        raise UserError(f"cannot read {path}: {error}") from error


@dataclass(frozen=True)
class Reading:
    name: str
    job: Job | None
    logs: list[Path]
    text: str
    diagnosis: Diagnosis | None = None  # There is none if nothing shows how the job ended.
    host: str | None = None
    lost_host: str | None = None
    fault: str | None = None  # It is the "program", the "site" or the "set-up", if anything shows which.
    waited: bool = False  # After its failure the job stood until Slurm ended it.

    @property
    def failure(self) -> Diagnosis | None:
        return self.diagnosis if self.diagnosis and self.diagnosis.outcome is not Outcome.PASS else None


def _ends_in_trouble(text: str, usual: Collection[int]) -> bool:
    printed = Printed(text, usual)
    listed = list(known_messages(printed.text))
    if any(message.fatal for message, _ in listed):
        return True
    lines = [line_of(match) for _, match in listed]
    if printed.complaint and printed.complaint.is_marked:
        lines.append(printed.complaint.line)
    if not lines:
        return False
    later = printed.own_lines_after(max(lines))
    return sum(is_routine(line) and not line.startswith(" ") for line in later) <= _MOST_LINES_AFTER


def _judged(status: int, text: str, usual: Collection[int], *, kernel_oom: bool = False) -> Diagnosis:
    end = End(exit=status, kernel_oom=kernel_oom, ranks_seen=2 * any(announced(text)))
    return diagnose(end, text, Patterns(), usual=usual)


def _by_the_log(text: str, usual: Collection[int]) -> Diagnosis | None:
    """Return the failure that the log shows without any exit status, if there is one."""
    told = tuple(islice(announced(without_labels(text)), MOST))
    if hidden := hidden_failure(End(exit=0, inner_failures=told), ()):
        return _judged(hidden.status, text, usual)
    if _ends_in_trouble(text, usual):
        found = _judged(1, text, usual)
        return replace(found, cause=found.quoted) if found.status == 1 else found  # That status was made up.
    last = next(announced(text.rstrip().rpartition("\n")[2]), None)
    return _judged(last.status, text, usual) if last else None


def _stopped_by_slurm(job: Job | None, text: str) -> tuple[Diagnosis, str] | None:
    """Return why Slurm stopped the job from outside, and what it had printed until then."""
    state = job.state if job else ""
    if was_killed_by_its_job(text):
        return None
    for name, notice, found in (
        ("TIMEOUT", _AT_THE_LIMIT, Diagnosis(Outcome.TIMEOUT, "it was still running at its time limit")),
        ("CANCELLED", _CANCELLED, passing_fault("someone cancelled the job")),
    ):
        if state == name or notice.search(text):
            return found, _OF_ENDING.sub("", notice.split(text, maxsplit=1)[0])
    return None


def _diagnosis(job: Job | None, text: str, usual: Collection[int]) -> Diagnosis | None:
    if not job:
        return _by_the_log(text, usual)
    if job.state in _TAKEN_AWAY:
        return passing_fault(_TAKEN_AWAY[job.state])
    if job.ran_out_of_memory:
        return _judged(KILLED, text, usual, kernel_oom=True)
    if job.status:
        return _judged(job.status, text, usual)
    if job.state == "COMPLETED":
        return _by_the_log(text, usual) or Diagnosis(Outcome.PASS)
    return _by_the_log(text, usual) or passing_fault(f"Slurm gives its state as {job.state}, and no reason")


def _fault(found: Diagnosis, job: Job | None, text: str) -> str | None:
    """Return who is at fault, or None if the job was ended from outside or left no word of its own."""
    if found.outcome is Outcome.INFRASTRUCTURE:
        if not found.retry:
            return "set-up"
        is_shown = (job and job.state in _TAKEN_AWAY) or any(each.retry for each, _ in known_messages(text))
        return "site" if is_shown else None
    if found.outcome in (Outcome.TIMEOUT, Outcome.HANG) or signal_in(found.status) in ENDED_BY_OTHERS:
        return None
    if found.outcome is Outcome.ERROR and not _is_own_complaint(found.quoted):
        return None
    return "program" if found.outcome.is_failure else None


def _is_own_complaint(words: str) -> bool:
    return bool(known().trouble.search(words)) and not known().echo.search(words)


def judged(reading: Reading, usual: Collection[int] = ()) -> Reading:
    """Return the reading with its verdict. `usual` has the shapes of the lines that good jobs print."""
    job, text, waited = reading.job, reading.text, False
    if stopped := _stopped_by_slurm(job, text):
        text = stopped[1]
        found: Diagnosis | None = _by_the_log(text, usual)
        found, waited = found or stopped[0], bool(found)
    else:
        found = _diagnosis(job, text, usual)
    if not found or found.outcome is Outcome.PASS:
        return Reading(reading.name, job, reading.logs, reading.text, found)
    fault, lost = _fault(found, job, text), None
    if fault == "site":
        named = known().lost_host.search(text)
        lost = (job and job.lost_host) or (named and named[1]) or None
    host = lost or (host_in(without_labels(text), found.rank) if found.outcome.is_failure else None)
    if not host and job and len(job.hosts) == 1:
        host = job.hosts[0]
    return replace(reading, diagnosis=found, host=host, lost_host=lost, fault=fault, waited=waited)


def goes_on_after_its_failure(reading: Reading) -> bool:
    """Tell whether it says more after a failed import. A launcher or `time` begins with a rule or a gap."""
    failure = reading.failure
    if not failure or not failure.line or not re.search(r"(Import|ModuleNotFound)Error", failure.quoted):
        return False
    lines = without_labels(reading.text).split("\n")[failure.line :]
    later = "\n".join(takewhile(lambda line: line.strip("-= \r"), lines))
    own = Printed(later, ()).own_lines_after(0)
    return bool(own) and not any(known_messages(own[-1]))


def last_words(reading: Reading) -> str:
    """Return the last line that is the program's own, and no launcher's."""
    stopped = _stopped_by_slurm(reading.job, reading.text)
    lines = Printed(stopped[1] if stopped else reading.text, ()).own_lines_after(0)
    return lines[-1].strip() if lines else ""
