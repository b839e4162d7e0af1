"""The lines of a summary that go through a study's rows."""

from collections.abc import Iterator, Mapping, Sequence

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.outcomes import Outcome
from breakline.report.words.scopes import scope_of, scope_words
from breakline.report.words.wording import FEW_LINES, MOST_LINES, case_words, shown, threshold_words
from breakline.units import plural

_MOST_GROUPED = 200


def _tried(answer: Answer, line: Threshold) -> str:
    """A search that found nothing has this in its note."""
    if (
        line.axis != answer.matrix.searched
        or not line.untested
        or line.status in (Status.ALL_PASS, Status.ALL_FAIL)
    ):
        return ""
    values = sorted({each.values[line.axis] for each in answer.store.evidence(line.row)}, key=float)
    return f"{len(values)} values tried, from {shown(values[0])} to {shown(values[-1])}"


def _line_words(answer: Answer, line: Threshold, *, with_note: bool) -> str:
    words = threshold_words(line)
    if line.fidelity:
        words += f" [{line.fidelity}]"
    note = line.noting(_tried(answer, line)).note
    if note and (with_note or line.strays or line.outcome is Outcome.SLOW):
        words += f" ({note})"
    return words


def boundary_lines(answer: Answer, *, with_notes: bool) -> list[str]:
    """Rows with the same answer share a line."""
    measured, alike = [each for each in answer.thresholds if each.trials], dict[str, list[Row]]()
    if len(measured) > FEW_LINES:
        measured.sort(key=lambda each: each.status.order)
    for line in measured:
        alike.setdefault(_line_words(answer, line, with_note=with_notes), []).append(line.row)
    return by_rows(answer, alike)


def by_rows(answer: Answer, alike: Mapping[str, Sequence[Row]]) -> list[str]:
    """Put before each text the rows for which it holds."""
    every_row = "every row" if len(answer.measured_rows) == len(answer.matrix.rows) else "every row that ran"
    lines: list[str] = []
    for words, rows in alike.items():
        is_grouped = 1 < len(rows) <= _MOST_GROUPED and len(lines) < MOST_LINES
        if is_grouped and (scope := scope_of(answer, rows)) is not None:
            lines.append(f"{scope_words(answer, scope, ', ') or every_row}: {words}")
        else:
            lines += [answer.prefix(row) + words for row in rows]
    return lines


def skips_gone_round(answer: Answer) -> Iterator[str]:
    """In rows that do have an answer."""
    observed = [each for row in answer.measured_rows for each in answer.store.observed(row)]
    if count := sum(each.end.ended_early for each in observed):
        yield f"Ended {plural(count, 'trial')} early; a late failure at only their values would be missed"
    if skips := [each for each in observed if each.outcome is Outcome.SKIPPED and not each.end.ended_early]:
        example = f"{case_words(skips[-1].values)}: {skips[-1].diagnosis.cause}"
        yield f"Went round {plural(len(skips), 'skipped trial')}, such as {example}"
