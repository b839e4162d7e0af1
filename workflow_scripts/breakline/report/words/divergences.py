"""What a comparison of outputs has found, in words."""

from collections.abc import Iterator

from breakline.engine.answers.answer import Answer
from breakline.model.divergence import Divergence, Likeness, Reason
from breakline.report.words.statements import Statement
from breakline.report.words.wording import FEW_LINES, capped, case_words, listed
from breakline.store.difference_words import difference_words
from breakline.text import first_few
from breakline.units import plural


def _round_off(found: Divergence) -> str:
    own = [
        each for each in found.fields if each.verdict is Likeness.ROUND_OFF and each.reason is Reason.NUMBERS
    ]
    if not own:
        return ""
    names = list(dict.fromkeys(each.field or each.file for each in own))
    what = listed(names) if len(names) <= 3 else first_few(names)
    return f"{what} {'differs' if len(names) == 1 else 'differ'} only by round-off"


def _opening(found: Divergence) -> str:
    words = difference_words(found)
    return f"cannot tell: {words}" if found.verdict is Likeness.CANNOT_TELL else words


def divergence_statements(answer: Answer) -> list[Statement]:
    """Return one for each row that was compared, the gravest first."""
    rows, found = {str(each.values): each for each in reversed(answer.compared)}, []
    for trial in sorted(rows.values(), key=answer.compared.index):
        assert trial.divergence
        words = [_opening(trial.divergence)]
        if trial.divergence.verdict is Likeness.DIFFERS:
            words += filter(None, [_round_off(trial.divergence)])
        sides = (
            f"{answer.matrix.prefix(trial.values)[:-2]} against {case_words(answer.matrix.study.reference)}"
        )
        found.append(Statement(f"{sides}: {'; '.join(words)}"))
    return found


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
