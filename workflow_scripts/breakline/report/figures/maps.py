"""What the outcome maps of grids and of searches share."""

import math
from collections.abc import Sequence
from itertools import groupby
from typing import TypeVar

from breakline.model.boundaries import Status, Threshold
from breakline.model.laws import Law
from breakline.report.drawing.lanes import Lane
from breakline.report.drawing.style import MARKS
from breakline.report.figures.chart import Place
from breakline.report.study_results import Group, StudyResults
from breakline.report.words.wording import failing_stretches, value_words
from breakline.store.measured import Measured
from breakline.text import describe_row
from breakline.units import plural

MOST_ROWS = 200
_MOST_CAUSES = 2
_T = TypeVar("_T")


def middle(law: Law) -> float:
    low, high = law.bracket
    return math.sqrt(low * high) if low > 0 else (low + high) / 2


def pages(items: Sequence[_T], most: int) -> list[Sequence[_T]]:
    """Split the items evenly over as few figures as will hold them."""
    size = math.ceil(len(items) / math.ceil(len(items) / most))
    return [items[start : start + size] for start in range(0, len(items), size)]


def left_out(results: StudyResults, drawn: Sequence[Group], beside: Sequence[str]) -> tuple[str, list[str]]:
    """Return a note on the skipped rows, and sentences on those and on what the others share."""
    not_run = sum(not row.trials for row in results.rows)
    hidden = not_run - sum(not row.trials for each in drawn for row in each.rows)
    names = set(results.matrix.naming_axes) - set(beside)
    shared = {axis: value for axis, value in results.answer.shared.items() if axis in names}
    sentences = [f"All rows shown have {describe_row(shared)}."] if shared else []
    if not hidden:
        return "", sentences
    note = f"Not shown: {plural(hidden, 'skipped row')}"
    causes = "; ".join(gap.cause for gap in results.findings.skipped[:_MOST_CAUSES])
    return note, [*sentences, f"{note} ({causes})."]


def _stretch_words(first: int | None, last: int | None) -> str:
    if first == last:
        return f"fails at {value_words(first)}"
    ends = (("from", first), ("up to", last))
    return "fails " + " ".join(f"{word} {value_words(end)}" for word, end in ends if end is not None)


def _line_words(line: Threshold) -> str:
    if line.status is Status.FOUND and line.passes_at is None:
        return f"{line.outcome} at {value_words(line.fails_at)}"
    if line.status is Status.FOUND:
        return f"passes at {value_words(line.passes_at)}, fails at {value_words(line.fails_at)}"
    if line.fails_when:
        return f"fails when {line.fails_when}"
    if line.status is Status.INCOMPLETE and not line.trials:
        return MARKS[line.outcome].words
    return "fails by chance" if line.status is Status.BAND else line.status.replace("_", " ")


def note_on(thresholds: Sequence[Threshold]) -> str:
    """Only between neighbours is it known that failure begins or ends exactly there."""
    parts: list[str] = []
    for is_exact, lines in groupby(thresholds, lambda line: line.is_exact):
        if is_exact:
            parts += (_stretch_words(*ends) for ends in failing_stretches(list(lines)))
        else:
            parts += map(_line_words, lines)
    return "; ".join(dict.fromkeys(parts))


def lane_of(
    label: str, axis: str, trials: Sequence[Measured], lines: Sequence[Threshold], place: Place
) -> Lane:
    return Lane(
        label,
        note_on(lines),
        [(place(trial.values[axis]), trial.outcome) for trial in trials],
        [(place(line.ends[0]), place(line.ends[1])) for line in lines if line.is_bracket],
        any(line.status.is_unsharp for line in lines),
    )
