"""What a failing trial printed, less the lines that say nothing of its failure."""

import re
from collections.abc import Collection
from functools import cached_property

from breakline.text import plain
from breakline.trial.judge.complaints import Complaint, Line, complaint_in, is_routine, own_lines
from breakline.trial.judge.known_messages import always_counts, known_messages

# PyTorch, torchrun, srun, Open MPI and Hydra can each put the rank before a line.
_LABEL = re.compile(
    r"(?: {0,4}\d+: )?(?:\[default(\d+)\]:)?\[rank(\d+)\]: ?|\[default(\d+)\]:| {0,4}(\d+): "
    r"|\[\S+,(\d+)\]<std(?:out|err)>: ?|\[(\d+)\] "
)
# A zero stays, since it often means that all is well.
_NUMBER = re.compile(r"\S*/\S*|0x\w+|-?[\d.,:]*[1-9][\d.,:]*(?:[eE][-+]?\d+)?")
_WENT_ON = 50  # A program that prints so many routine lines has survived what it said before.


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
