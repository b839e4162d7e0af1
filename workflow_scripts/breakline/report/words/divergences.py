"""What a comparison of outputs has found, in words."""

from collections.abc import Iterator

from breakline.engine.answers.answer import Answer
from breakline.model.divergence import Likeness, Reason
from breakline.report.words.wording import FEW_LINES, capped, case_words, listed
from breakline.store.comparisons import difference_words
from breakline.text import first_few
from breakline.units import plural


def divergence_answers(answer: Answer) -> Iterator[str]:
    """Yield one for each row that was compared, the gravest first."""
    rows = {str(each.values): each for each in reversed(answer.compared)}
    for trial in sorted(rows.values(), key=answer.compared.index):
        found, side = trial.divergence, answer.matrix.prefix(trial.values).removesuffix(": ")
        assert found
        opening = "cannot tell: " if found.verdict is Likeness.CANNOT_TELL else ""
        words = (
            f"{side} against {case_words(answer.matrix.study.reference)}: {opening}{difference_words(found)}"
        )
        slight = (
            each
            for each in found.fields
            if (each.verdict, each.reason) == (Likeness.ROUND_OFF, Reason.NUMBERS)
        )
        names = list(dict.fromkeys(each.field or each.file for each in slight))
        if names and found.verdict is Likeness.DIFFERS:
            what = listed(names) if len(names) <= 3 else first_few(names)
            words += f"; {what} {'differs' if len(names) == 1 else 'differ'} only by round-off"
        yield words


def divergence_details(answer: Answer) -> Iterator[str]:
    if not answer.compared or not (found := answer.compared[0].divergence):
        return
    prefix = answer.prefix(answer.compared[0].values) if answer.matrix.free_axes else ""
    later = [each for each in found.fields[not prefix :] if each.verdict is not Likeness.ROUND_OFF]
    yield from capped([prefix + difference_words(each) for each in later], most=FEW_LINES)
    if found.verdict is Likeness.ROUND_OFF and found.reason is Reason.NUMBERS:
        yield f"{prefix}It begins in the last digits, and nowhere jumps"
    if found.size:
        yield "A difference is given relative to the field's largest value"
    if found.identical_fields:
        yield f"Identical: {plural(found.identical_fields, 'field')}"
    if found.left_aside:
        yield f"Left aside, such as timings and unknown formats: {first_few(found.left_aside, 6)}"
