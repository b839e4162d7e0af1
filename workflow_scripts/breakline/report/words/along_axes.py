"""A statement for each finding of a grid or a search. Each holds for every trial in its rows."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome
from breakline.report.words.scopes import name_of
from breakline.report.words.statements import Statement, scoped
from breakline.report.words.wording import (
    VERBS,
    failing_stretches,
    listed,
    row_words,
    shown,
    told_together,
    verb_for,
)
from breakline.search.sameness import DistinctFailures
from breakline.store.measured import Measured
from breakline.study.expressions import expression
from breakline.text import clipped
from breakline.trial.judge.failures import own_message
from breakline.units import format_apart

_LONGEST_MESSAGE, _LONGEST_OF_TWO = 60, 40
_MOST_LISTED = 12
_MERGED_FROM = 3  # rows whose thresholds differ
_TIGHT = 1e-4  # a bracket so narrow, relative to its values, names the known limit at its end


def _message(trials: Iterable[Measured]) -> str:
    """The program's own, if all these failures have one, and there are no more than two."""
    distinct, failures = DistinctFailures(), [each for each in trials if each.outcome.is_failure]
    # The value at a boundary runs most often, so its numbers are the ones quoted.
    runs = Counter(each.diagnosis.cause for each in failures)
    failures.sort(key=lambda each: runs[each.diagnosis.cause])
    latest = {distinct.first_like(each.failure): each for each in failures}
    messages = [own_message(each.diagnosis) for each in latest.values()]
    if not 0 < len(messages) <= 2 or not all(messages):
        return ""
    longest = _LONGEST_MESSAGE if len(messages) == 1 else _LONGEST_OF_TWO
    return " or ".join(sorted({f'"{clipped(each, longest)}"' for each in messages}))


def _cut_statement(law: Law, verb: str, name: str, *, is_sharp: bool) -> Statement:
    """`is_sharp` where searches closed the bracket, so that "above" is known and not a guess."""
    cut = law.cuts[0]
    (passes, fails), side = format_apart(cut.passes_to, cut.fails_from), cut.failing_side
    if cut.passes_again_from is not None:
        words = f"{verb} when {name} is {side} {passes}, and passes again from {shown(cut.passes_again_from)}"
        return Statement(words, ends_with_passes=True)
    if not cut.exact:
        return Statement(f"{verb} from somewhere between {name} = {passes} and {fails}, where some pass")
    if not is_sharp:
        is_a_phrase = " " in name and name != cut.quantity
        where = f"when {name} is {fails} or {side}" if is_a_phrase else f"at {name} = {fails} and {side}"
        return Statement(f"{verb} {where}, and passes at {passes}", ends_with_passes=True)
    if law.limit == cut.fails_from and abs(cut.fails_from - cut.passes_to) <= max(
        _TIGHT * abs(cut.fails_from), 1
    ):
        return Statement(f"{verb} when {name} is {fails} or {side}")
    if law.hypothesis and law.hypothesis.within_bracket and law.limit != cut.passes_to:
        return Statement(f"{verb} when {name} is {side} about {shown(law.limit)}")
    return Statement(f"{verb} when {name} is {side} {passes}")


def _indifferent_axes(answer: Answer, parts: set[str], lines: Sequence[Threshold]) -> Iterator[str]:
    """An axis makes no difference only if it is no part of the law, and it broke at each of its values."""
    matrix = answer.matrix
    for axis in matrix.naming_axes:
        if "itemsize" in parts or axis in (*matrix.numeric, *parts, *matrix.unused_axes):
            continue
        broken = {each.row.get(axis) for each in lines if each.status is Status.FOUND}
        if len(broken) > 1 and broken >= {row[axis] for row in matrix.rows}:
            yield name_of(answer, axis)


def _law_statement(answer: Answer, law: Law, rows: Sequence[Row]) -> Statement:
    matrix, quantity = answer.matrix, law.quantities[0]
    lines = [
        each for each in answer.thresholds if law.covers(each.row) and each.trials and not each.is_rejection
    ]
    parts = (
        matrix.axes_behind(quantity)
        if quantity in matrix.study.quantities
        else set(expression(quantity).names)
    )
    trials = [each for each in answer.inquiry.decisive_trials if law.covers(each.values)]
    verb = verb_for(Counter(each.outcome for each in trials))
    is_sharp = matrix.searched in parts and all(
        each.is_exact or (each.status is not Status.INCOMPLETE and len(each.ends) < 2) for each in lines
    )
    statement = _cut_statement(law, verb, name_of(answer, quantity), is_sharp=is_sharp)
    indifferent = list(_indifferent_axes(answer, parts, lines))
    if indifferent and len(rows) == len(answer.measured_rows):
        statement = replace(statement, words=f"{statement.words}, whatever the {' or '.join(indifferent)}")
    return replace(statement, message=_message(trials))


def named_laws(answer: Answer) -> list[Law]:
    """A law for each of many rows is no more than their thresholds."""
    laws = answer.inquiry.laws
    is_trivial = len(laws) >= _MERGED_FROM and all(law.quantities[0] in answer.matrix.axes for law in laws)
    return [] if is_trivial else laws


def law_statements(answer: Answer) -> Iterator[Statement]:
    alike: dict[Statement, list[Row]] = {}
    for law in named_laws(answer):
        rows = [row for row in answer.measured_rows if law.covers(row)]
        alike.setdefault(_law_statement(answer, law, rows), []).extend(rows)
    for statement, rows in alike.items():
        yield from scoped(answer, statement, rows)


def _stretch_words(first: int | None, last: int | None) -> str:
    if first is None:
        return f"up to {shown(last)}"
    if last is None:
        return f"from {shown(first)} up"
    return shown(first) if first == last else f"from {shown(first)} to {shown(last)}"


def _as_stretches(lines: Sequence[Threshold]) -> Statement | None:
    """Several exact boundaries of one kind of failure."""
    are_exact = all(each.is_exact for each in lines)
    if not are_exact or len({each.fails_at for each in lines}) < 2:
        return None
    spans = " and ".join(_stretch_words(*each) for each in failing_stretches(lines))
    return Statement(f"{VERBS[lines[0].outcome or Outcome.ERROR]} when {lines[0].axis} is {spans}")


def statement_of(lines: Sequence[Threshold]) -> Statement:
    """Of some boundaries of one row, each in turn."""
    return Statement(
        row_words(lines),
        ends_with_passes=any(len(group) > 1 for group in told_together(lines)),
        says_incomplete=any(each.status is Status.INCOMPLETE and each.ends for each in lines),
    )


def _as_list(answer: Answer, lines: Sequence[Threshold]) -> Statement | None:
    """Where a short range was tried whole and has no one boundary, name the values of the rarer verdict."""
    axis, verbs = lines[0].axis, {each.outcome for each in lines}
    is_mixed = len(lines) > 2 or lines[0].status is Status.IRREGULAR
    if axis != answer.matrix.searched or not is_mixed or len(verbs) > 1:
        return None
    search, trials = answer.matrix.search(lines[0].row), answer.store.evidence(lines[0].row)
    low, high, step = search.span
    sides = [
        {each.values[axis] for each in trials if each.outcome.is_failure == fails} for fails in (False, True)
    ]
    if (
        sides[0] & sides[1]
        or len(sides[0] | sides[1]) <= (high - low) // step
        or min(map(len, sides)) > _MOST_LISTED
    ):
        return None
    fails = len(sides[1]) < len(sides[0])
    values = listed([shown(each) for each in sorted(sides[fails], key=lambda each: search.number(each) or 0)])
    verb = VERBS[lines[0].outcome]
    return Statement(
        f"{verb} only at {axis}={values}"
        if fails
        else f"passes only at {axis}={values}, and otherwise {verb}"
    )


def _row_findings(answer: Answer, lines: Sequence[Threshold]) -> Iterator[tuple[Statement, list[Threshold]]]:
    """Yield one for each way in which a row fails."""
    if as_list := _as_list(answer, lines):
        yield as_list, list(lines)
        return
    if any(each.passes_at is None and each.status is Status.FOUND for each in lines):
        yield statement_of(lines), list(lines)  # one kind gives way to another
        return
    by_kind = sorted(lines, key=lambda each: (each.is_rejection, str(each.outcome)))
    for _, group in groupby(by_kind, lambda each: (each.is_rejection, each.outcome)):
        alike = list(group)
        yield _as_stretches(alike) or statement_of(alike), alike


def _merged(answer: Answer, lines: Sequence[Threshold]) -> Statement:
    """Rows with one boundary each, in different places."""
    first, places = lines[0], sorted((each.fails_at or 0 for each in lines), key=float)
    side = "above" if float(first.fails_at or 0) > float(first.passes_at or 0) else "below"
    axes = (
        axis for axis in answer.matrix.row_naming_axes() if len({each.row.get(axis) for each in lines}) > 1
    )
    varying = " and ".join(name_of(answer, axis) for axis in axes)
    span = f"first at {name_of(answer, first.axis)}={shown(places[0])} to {shown(places[-1])}"
    return Statement(
        f"{VERBS[first.outcome or Outcome.ERROR]} {side} a limit that depends on {varying}: {span}"
    )


def _with_message(answer: Answer, statement: Statement, findings: Sequence[list[Threshold]]) -> Statement:
    """Unless it tells of several kinds of failure."""
    first = findings[0][0]
    if len({each.outcome for lines in findings for each in lines}) > 1:
        return statement
    rows = {tuple(lines[0].row.values()) for lines in findings}

    def is_alike(trial: Measured) -> bool:
        is_within = tuple(trial.values[axis] for axis in first.row) in rows
        return is_within and trial.outcome is first.outcome and (trial.is_rejection or not first.is_rejection)

    return replace(statement, message=_message(filter(is_alike, answer.trials)))


def _likeness(answer: Answer, statement: Statement, lines: Sequence[Threshold]) -> object:
    """Single steps the same way may be merged, wherever they lie. Other findings only if they are equal."""
    line = lines[0]
    if (
        len(lines) == 1
        and line.status is Status.FOUND
        and len(line.ends) == 2
        and line.axis in answer.matrix.numeric
    ):
        return line.outcome, line.is_rejection, float(line.ends[1]) > float(line.ends[0])
    return statement


def row_statements(answer: Answer, failing: Sequence[Threshold]) -> Iterator[Statement]:
    # A grid has lines along each of its axes, which would tell the same failures again.
    crossed = [each for each in failing if len(each.ends) == 2] or failing
    axes = [axis for axis, _ in Counter(each.axis for each in crossed).most_common(1)]
    by_row: dict[str, list[Threshold]] = {}
    for line in (each for each in failing if each.axis in axes):
        by_row.setdefault(str(line.row), []).append(line)
    groups: dict[object, dict[Statement, list[list[Threshold]]]] = {}
    ranks: dict[object, tuple[bool, int]] = {}
    for statement, lines in (finding for own in by_row.values() for finding in _row_findings(answer, own)):
        likeness = _likeness(answer, statement, lines)
        groups.setdefault(likeness, {}).setdefault(statement, []).append(lines)
        ranks.setdefault(likeness, (lines[0].is_rejection, lines[0].status.order))
    for likeness in sorted(groups, key=ranks.__getitem__):
        alike = groups[likeness]
        if len(alike) >= _MERGED_FROM:
            every = [lines for findings in alike.values() for lines in findings]
            alike = {_merged(answer, [lines[0] for lines in every]): every}
        for statement, findings in alike.items():
            rows = [lines[0].row for lines in findings]
            yield from scoped(answer, _with_message(answer, statement, findings), rows)
