"""Finds in a failing trial's log its first complaint and rank, among the words of its launcher and peers."""

import re
from collections.abc import Collection, Sequence
from functools import cached_property
from typing import NamedTuple

from breakline.hostlists import expand_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.text import plain
from breakline.trial.judge.known_messages import (
    LONGEST_QUOTE,
    always_counts,
    known,
    known_messages,
    was_killed_by_its_job,
)

_EXCEPTION = re.compile(r"[\w.]*(?:Error|Exception|Interrupt)\b(?:$|: |:$|\()")
_PYTHON_FRAME = re.compile(r' +File "(.*)", line (\d+)')
_FRAME = re.compile(
    r'\s*(?:File "|#\d+ |frame #|Traceback \(|During handling of|The above exception)|.*(?:\[|\+ ?)0x[\da-f]+'
)
_BANNER = re.compile(
    r"^-{74}\n(?=(?:[^-].*\n|\n){0,40}?.*(?:MPI|RTE|prterun|mpirun|mpiexec))(?:.*\n){1,40}?-{74}$"
    r"|(?<=ChildFailedError:) ?\n=+\n(?:.*\n)*?=+$",
    re.MULTILINE,
)
_PLACE = re.compile(
    r"(?P<file>[\w./+-]+\.(?:c|cc|cpp|cxx|C|cu|h|hpp|H|[fF](?:90|95|03|08)?|py|rs))[\"']?"
    r"(?::|,? \(?(?:at )?line:? )(?P<line>\d+)|[Aa]t line (?P<first>\d+) of file (?P<then>\S+)"
)
THEN = " [...] "
_LINES_APART = 12  # Complaints that stand closer than this belong to one failure.
_LAST_LINES = 5  # Only here does a line that merely sounds like trouble count.
_LINES_READ, _MOST_LINES = 5000, 8
# PyTorch, torchrun, srun, Open MPI and Hydra can each put the rank before a line.
_LABEL = re.compile(
    r"(?: {0,4}\d+: )?(?:\[default(\d+)\]:)?\[rank(\d+)\]: ?|\[default(\d+)\]:| {0,4}(\d+): "
    r"|\[\S+,(\d+)\]<std(?:out|err)>: ?|\[(\d+)\] "
)
# A zero stays, since it often means that all is well.
_NUMBER = re.compile(r"\S*/\S*|0x\w+|-?[\d.,:]*[1-9][\d.,:]*(?:[eE][-+]?\d+)?")
_WENT_ON = 50  # A program that prints so many routine lines has survived what it said before.


class Line(NamedTuple):
    number: int
    rank: int | None
    text: str
    is_usual: bool = False  # Passing trials print its words too, so they are left out.


class Complaint(NamedTuple):
    line: int
    words: str
    rank: int | None
    place: str  # The program names this file and line.
    is_marked: bool = False  # It is an exception, or the program calls it an error.
    is_trouble: bool = False  # Else it is only the last line.
    is_exception: bool = False


def is_routine(text: str) -> bool:
    is_alarming = _EXCEPTION.match(text) or known().complaint.search(text) or known().launcher.search(text)
    return not (_FRAME.match(text) or is_alarming or any(known_messages(text)))


def own_lines(lines: Sequence[Line]) -> tuple[list[Line], dict[int, str]]:
    """Return the lines that are no frame and no launcher's, and where each exception was raised."""
    text = _BANNER.sub(lambda found: "\n" * found[0].count("\n"), "\n".join(each.text for each in lines))
    own, raised_at, frames = [], dict[int, str](), dict[int | None, str]()
    for line, rest in zip(lines, text.split("\n"), strict=True):
        if frame := _PYTHON_FRAME.match(rest):
            frames[line.rank] = "" if frame[1].startswith("<") else f"{frame[1]}:{frame[2]}"
        is_source = line.rank in frames and rest.startswith(" ")
        if is_source or not re.search(r"\w", rest) or _FRAME.match(rest) or known().launcher.search(rest):
            continue
        if _EXCEPTION.match(rest) or (line.rank in frames and re.match(r"[\w.]+(?::|$)", rest)):
            raised_at[line.number] = frames.pop(line.rank, "")
        own.append(line)
    return own, raised_at


def _last_group(own: Sequence[Line], chosen: Sequence[Line], most_apart: int) -> list[Line]:
    places, group = {line.number: at for at, line in enumerate(own)}, list(chosen[-1:])
    for line in reversed(chosen[:-1]):
        if places[group[-1].number] - places[line.number] > most_apart:
            break
        group.append(line)
    return group[::-1]


def _is_noise(text: str) -> bool:
    return bool(known().launcher.search(text) or known().harmless.search(text))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def _whole(first: Line, lines: Sequence[Line], *, goes_on: bool) -> str:
    """Join a heading such as "Fatal error:" with its paragraph, and any line with its indented rest."""
    texts, is_heading = [first.text], known().heading.search(first.text)
    for line in (each for each in lines if each.number > first.number and each.rank == first.rank):
        if is_heading and len(texts) == 1 and not line.text.strip():
            continue
        is_indented = _indent(line.text) > _indent(first.text) and re.search(r"[a-z]{3}", line.text)
        is_of_another = _FRAME.match(line.text) or _EXCEPTION.match(line.text) or line.text == first.text
        is_noise = _is_noise(line.text) or not re.search(r"\w", line.text)
        if is_of_another or is_noise or not (goes_on or is_heading or is_indented):
            break
        texts.append(line.text)
    return " ".join(" ".join(texts[:_MOST_LINES]).split())[:LONGEST_QUOTE]


def _place(first: Line, lines: Sequence[Line]) -> str:
    near = (each for each in lines if -5 <= each.number - first.number <= 5 and each.rank == first.rank)
    for line in sorted(near, key=lambda each: abs(each.number - first.number)):
        is_another = line is not first and _is_noise(line.text)
        if not is_another and not _FRAME.match(line.text) and (found := _PLACE.search(line.text)):
            return f"{found['file'] or found['then']}:{found['line'] or found['first']}"
    return ""


def complaint_in(lines: Sequence[Line], *, is_alone: bool = False) -> Complaint | None:
    """Return the first of the last complaints, or else a line that sounds like trouble, or the last words."""
    said = [at for at, each in enumerate(lines) if each.text][-_LINES_READ:]
    if not said:
        return None
    lines = [each._replace(text=each.text[:2000]) for each in lines[said[0] : said[-1] + 1]]
    own, raised_at = own_lines(lines)
    echoes = [each for each in own if known().echo.search(each.text)]
    own = sorted(set(own) - set(echoes), key=lambda each: each.number)
    alarming = [each for each in own if not known().harmless.search(each.text)]
    marked = [each for each in alarming if each.number in raised_at or known().complaint.search(each.text)]
    marked = _last_group(own, marked, _LINES_APART)
    troubled = [each for each in alarming if each in own[-_LAST_LINES:] and known().trouble.search(each.text)]
    troubled = _last_group(own, troubled, 1) or echoes
    last_words = [each for each in own if known().last_words.search(each.text)]
    raised = [each for each in marked if each.number in raised_at]
    # A rank may have handled its earlier exceptions.
    of_the_first_rank = [each for each in raised if each.rank == raised[0].rank]
    if not (candidates := of_the_first_rank[-1:] or marked or troubled or last_words[-1:]):
        return None
    line = candidates[0]
    is_exception = line.number in raised_at
    place = raised_at[line.number] if is_exception else _place(line, lines) if marked or troubled else ""
    goes_on = is_exception and (is_alone or line.rank is not None)
    words = _whole(line, lines, goes_on=goes_on) if marked else " ".join(line.text.split())[:LONGEST_QUOTE]
    if marked and not is_exception and last_words:
        between = (each for each in lines if marked[-1].number < each.number < last_words[-1].number)
        if any(each.is_usual for each in between):  # It may have survived its complaint.
            words += f"{THEN}{' '.join(last_words[-1].text.split())[:LONGEST_QUOTE]}"
    rank = line.rank if marked else None  # Any rank may have had the last word.
    return Complaint(line.number, words, rank, place, bool(marked), bool(marked or troubled), is_exception)


def _line(number: int, text: str) -> Line:
    label = _LABEL.match(text)
    if label:
        return Line(number, int(label[label.lastindex or 0]), text[label.end() :])
    return Line(number, None, text)


def _without_task(line: Line, text: str) -> Line:
    return line if "[" in text.removesuffix(line.text) else line._replace(rank=None)


def without_labels(log: str) -> str:
    return "\n".join(_line(0, text).text for text in plain(log).split("\n"))


def _shape(text: str) -> int:
    return hash(tuple(_NUMBER.sub("#", text[:300]).split()))


def shape_of_line(text: str) -> int:
    """Return a mark that is the same for lines which differ only in their numbers."""
    return _shape(_line(0, text).text)


def shapes_in(log: str) -> set[int]:
    return set(map(shape_of_line, set(plain(log).split("\n"))))


def _end_of_routine(lines: list[Line]) -> int:
    """Return the place after the last long stretch of routine lines, or 0."""
    length = 0
    for at in reversed(range(len(lines))):
        length = length + 1 if is_routine(lines[at].text) else 0
        if length == _WENT_ON:
            return at + _WENT_ON
    return 0


def _says_why(lines: list[Line]) -> bool:
    """Tell whether they hold a marked complaint, or a known message that is not just a launcher's."""
    if (complaint := complaint_in(lines)) and complaint.is_marked:
        return True
    return any(not message.is_banner for message, _ in known_messages("\n".join(each.text for each in lines)))


class Printed:
    def __init__(
        self, log: str, usual: Collection[int], *, ended_abruptly: bool = False, is_alone: bool = False
    ) -> None:
        """`usual` has the shapes of what passing trials print. Each line keeps its number.

        `is_alone` says that one process printed the end of the log.
        """
        self._is_alone = is_alone
        lines = [_line(number, text) for number, text in enumerate(plain(log).split("\n"), 1)]
        if "ChildFailedError" in log:  # Before torchrun's output, srun's label is that of a node.
            lines = [_without_task(*each) for each in zip(lines, plain(log).split("\n"), strict=True)]
        went_on_to = _end_of_routine(lines)
        if usual:
            lines = [
                each._replace(text="", is_usual=bool(re.search("[a-z]", each.text)))
                if _shape(each.text) in usual
                else each
                for each in lines
            ]
        if went_on_to and (ended_abruptly or _says_why(lines[went_on_to:])):
            lines[:went_on_to] = [
                each if always_counts(each.text) else each._replace(text="") for each in lines[:went_on_to]
            ]
        self._lines = lines
        self.text = "\n".join(each.text for each in lines)
        self.is_contrasted = bool(usual)

    @cached_property
    def says_why(self) -> bool:
        return _says_why(self._lines)

    @cached_property
    def complaint(self) -> Complaint | None:
        return complaint_in(self._lines, is_alone=self._is_alone)

    def own_lines_after(self, line: int) -> list[str]:
        """Return what the program printed after the line with this number, less frames and banners."""
        return [each.text for each in own_lines(self._lines)[0] if each.number > line]

    def rank_before(self, line: int | None) -> int | None:
        """Return the rank that labels the line with this number."""
        return self._lines[line - 1].rank if line and line <= len(self._lines) else None

    def append(self, file: "Printed") -> None:
        """Add the end of a file that the trial wrote, and take its complaint."""
        before = self.text.count("\n") + 1
        self.text += f"\n{file.text}"
        self.complaint = file.complaint and file.complaint._replace(line=before + file.complaint.line)


def _without_tasks_of_torchrun(log: str) -> str:
    """Drop what srun says of its tasks, if each of them is a torchrun with ranks of its own."""
    return known().task_ended.sub("", log) if "ChildFailedError" in log else log


def _first_named(patterns: list[re.Pattern[str]], log: str) -> int | None:
    matches = (pattern.search(log) for pattern in patterns)
    return next((int(match[1]) for match in matches if match), None)


def _only_named(patterns: list[re.Pattern[str]], log: str) -> int | None:
    """Return a rank only if it stands alone, since launchers list ranks in no telling order."""
    named = next(filter(None, (set(pattern.findall(log)) for pattern in patterns)), set())
    return int(*named) if len(named) == 1 and str(*named).isdigit() else None


def _candidates(failure: Diagnosis, printed: Printed) -> list[int | None]:
    log = _without_tasks_of_torchrun(printed.text)
    if failure.outcome is Outcome.OOM and was_killed_by_its_job(log):
        return [_only_named(known().killed_for_memory, log)]  # Slurm ends the other ranks too.
    if failure.outcome is Outcome.HANG:
        return []  # The rank whose watchdog speaks is one that waited.
    own = [failure.rank, _first_named(known().own_rank, failure.quoted)]
    if failure.outcome is Outcome.CRASH:  # Peers abort and exit after a crash, so only a signal counts.
        return [_only_named(known().crashed_ranks, log), *own, printed.rank_before(failure.line)]
    if known().echo.search(failure.quoted):
        return []
    return [
        *own,
        _first_named(known().ranks, log),
        _only_named(known().crashed_ranks + known().exited_ranks, log),
    ]


def first_rank(failure: Diagnosis, printed: Printed) -> int | None:
    return next((rank for rank in _candidates(failure, printed) if rank is not None), None)


def host_in(log: str, rank: int | None) -> str | None:
    """Return the host of this rank, or else one that the log names as the place of the failure."""
    log = _without_tasks_of_torchrun(log)
    for pattern in known().hosts_of_ranks:
        for match in pattern.finditer(log):
            if rank is not None and str(rank) in expand_hosts(f"[{match['ranks']}]"):
                return match["host"]
    named = {host for pattern in known().failed_hosts for host in pattern.findall(log)}
    return named.pop() if len(named) == 1 else None
