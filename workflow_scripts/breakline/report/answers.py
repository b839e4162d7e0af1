"""A short sentence for each of a study's findings. Each holds for every trial in the rows that it names."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby

from breakline.engine.answers.answer import Answer
from breakline.engine.cliffs import growth_words
from breakline.engine.version_changes import changes_by_row
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Excess
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome
from breakline.report.case_words import case_words, frontier_words, smallest_words
from breakline.report.words.scopes import name_of, scope_of, scope_words
from breakline.report.version_words import versions_words
from breakline.report.words.wording import VERBS, law_words, row_words, shown, verb_for
from breakline.store.measured import Measured
from breakline.study.expressions import expression
from breakline.text import clipped
from breakline.trial.judge.diagnosis import describe_leak, own_message
from breakline.units import format_apart, plural

_LONGEST_MESSAGE, _LONGEST_OF_TWO = 60, 40
_MERGED_FROM = 3  # rows whose thresholds differ


def _scoped(answer: Answer, words: str, rows: Sequence[Row]) -> list[str]:
    if (scope := scope_of(answer, rows)) is not None:
        where = f"with {scope_words(answer, scope)}"
        # At the end it would seem to speak of the passes.
        return [
            words if not scope else f"{where}, {words}" if ", and passes" in words else f"{words}, {where}"
        ]
    if len(rows) > _MERGED_FROM:
        return [f"{words}, in {len(rows):,} rows such as {answer.prefix(rows[0]).removesuffix(': ')}"]
    return [f"{words}, with {answer.prefix(row).removesuffix(': ')}" for row in rows]


def _message(trials: Iterable[Measured]) -> str:
    """The program's own, if all these failures have one, and there are no more than two."""
    kinds = {each.gist: each for each in trials if each.outcome.is_failure}.values()
    messages = ["" if each.by_metric else own_message(each.diagnosis) for each in kinds]
    longest = _LONGEST_MESSAGE if len(messages) < 2 else _LONGEST_OF_TWO
    quoted = " or ".join(sorted({f'"{clipped(each, longest)}"' for each in messages}))
    return f": {quoted}" if 0 < len(messages) <= 2 and all(messages) else ""


def _within(trials: Iterable[Measured], rows: Sequence[Row]) -> list[Measured]:
    axes = list(rows[0])
    keys = {tuple(row.values()) for row in rows}
    return [each for each in trials if tuple(each.values[axis] for axis in axes) in keys]


def _is_exact(threshold: Threshold) -> bool:
    """A list, a step or a skip says nothing about the numbers between two values."""
    ends = [end for end in threshold.ends if isinstance(end, int)]
    is_adjacent = len(threshold.ends) < 2 or (len(ends) == 2 and abs(ends[0] - ends[1]) == 1)
    return threshold.status != Status.INCOMPLETE and is_adjacent


def _law(answer: Answer, law: Law, rows: Sequence[Row]) -> tuple[str, str]:
    """Its words, and the message that ends them."""
    matrix, quantity = answer.matrix, law.quantities[0]
    lines = [
        each for each in answer.thresholds if law.covers(each.row) and each.trials and not each.is_rejection
    ]
    parts = (
        matrix.axes_behind(quantity) if quantity in matrix.study.quantities else expression(quantity).names
    )
    trials = [each for each in answer.decisive_trials if law.covers(each.values)]
    sharp = matrix.searched in parts and all(map(_is_exact, lines))
    words = law_words(
        law, verb_for(Counter(each.outcome for each in trials)), name_of(answer, quantity), sharp=sharp
    )
    # An axis makes no difference only if it is no part of the law, and it broke at each of its values.
    whatever = [
        name_of(answer, axis)
        for axis in matrix.naming_axes
        if axis not in {*matrix.numeric, *parts, *matrix.unused_axes}
        and "itemsize" not in parts
        and len(broken := {each.row.get(axis) for each in lines if each.status == Status.FOUND}) > 1
        and broken >= {row[axis] for row in matrix.rows}
    ]
    words += f", whatever the {' or '.join(whatever)}" * (
        bool(whatever) and len(rows) == len(answer.measured_rows)
    )
    return words, _message(trials)


def _stretches(lines: Sequence[Threshold]) -> str | None:
    """Several exact boundaries of one kind, as the stretches that fail."""
    if len(lines) < 2 or len({each.outcome for each in lines}) > 1:
        return None
    if not all(each.status is Status.FOUND and len(each.ends) == 2 and _is_exact(each) for each in lines):
        return None
    edges = [(int(each.fails_at or 0), int(each.fails_at or 0) > int(each.passes_at or 0)) for each in lines]
    if len({at for at, _ in edges}) == 1:
        return None
    words = [
        f"from {shown(at)}" if rises else f"to {shown(at)}"
        for at, rises in sorted(edges, key=lambda edge: (edge[0], not edge[1]))
    ]
    text = " ".join(words).replace(" from", " and from")
    span = "up " * text.startswith("to") + text + " up" * words[-1].startswith("from")
    for single in (shown(at) for at, rises in edges if rises and (at, False) in edges):
        span = span.replace(f"from {single} to {single}", single)
    return f"{VERBS[lines[0].outcome or Outcome.ERROR]} when {lines[0].axis} is {span}"


def _row_findings(lines: Sequence[Threshold]) -> Iterator[tuple[str, list[Threshold]]]:
    """One for each way in which a row fails."""
    if any(each.passes_at is None and each.status is Status.FOUND for each in lines):
        yield row_words(lines), list(lines)  # one kind gives way to another
        return
    by_kind = sorted(lines, key=lambda each: (each.is_rejection, str(each.outcome)))
    for _, group in groupby(by_kind, lambda each: (each.is_rejection, each.outcome)):
        alike = list(group)
        yield _stretches(alike) or row_words(alike), alike


def _merged(answer: Answer, lines: Sequence[Threshold]) -> str:
    """Rows with one boundary each, in different places."""
    first, places = lines[0], sorted((each.fails_at or 0 for each in lines), key=float)
    side = "above" if float(first.fails_at or 0) > float(first.passes_at or 0) else "below"
    varying = [
        name_of(answer, axis)
        for axis in answer.matrix.row_naming_axes()
        if len({each.row.get(axis) for each in lines}) > 1
    ]
    span = f"first at {name_of(answer, first.axis)}={shown(places[0])} to {shown(places[-1])}"
    verb = VERBS[first.outcome or Outcome.ERROR]
    return f"{verb} {side} a limit that depends on {' and '.join(varying)}: {span}"


def _rows(answer: Answer, lines: Sequence[Threshold]) -> Iterator[str]:
    by_row: dict[str, list[Threshold]] = {}
    for line in lines:
        by_row.setdefault(str(line.row), []).append(line)
    groups: dict[object, list[tuple[str, Threshold]]] = {}
    for words, (line, *more) in (each for own in by_row.values() for each in _row_findings(own)):
        is_step = (
            not more
            and line.status is Status.FOUND
            and len(line.ends) == 2
            and line.axis in answer.matrix.numeric
        )
        key = (
            (line.outcome, line.is_rejection, float(line.ends[1]) > float(line.ends[0])) if is_step else words
        )
        groups.setdefault(key, []).append((words, line))
    for group in sorted(groups.values(), key=lambda each: (each[0][1].is_rejection, each[0][1].status.order)):
        alike: dict[str, list[Threshold]] = {}
        for words, line in group:
            alike.setdefault(words, []).append(line)
        if len(alike) >= _MERGED_FROM:
            alike = {_merged(answer, every := [line for _, line in group]): every}
        for words, own in alike.items():
            rows = [line.row for line in own]
            kin = (
                each
                for each in _within(answer.trials, rows)
                if each.outcome == own[0].outcome and each.is_rejection >= own[0].is_rejection
            )
            message = _message(kin) if len(by_row[str(rows[0])]) < 2 or ";" not in words else ""
            yield from (each + message for each in _scoped(answer, words, rows))


def _leak(answer: Answer) -> tuple[str, list[Row]] | None:
    """With how it ended, where a run went that far."""
    leaks = [each for each in answer.findings.leaks if each.leak.forecast]
    if not leaks or answer.matrix.free_axes:
        return None
    own = [each for each in leaks if each.leak.resource == leaks[0].leak.resource]
    leaking = {each.trial_id for each in own}
    trials = [trial for trial in answer.trials if trial.id in leaking]
    rows, leak = list({str(each.row): each.row for each in own}.values()), own[0].leak
    if not (
        ended := next(
            (each for each in trials if each.outcome not in (Outcome.LEAK, Outcome.PASS) and each.end.steps),
            None,
        )
    ):
        return f"leaks {describe_leak(leak)}", rows[:1] if len(
            {describe_leak(each.leak) for each in own}
        ) > 1 else rows
    exact = ended.number("failed_step")
    moment = f"at step {shown(exact)}" if exact else f"after step {shown(ended.end.steps)}"
    forecast = f" (forecast: {shown(round(leak.forecast or 0))})" * (leak.per == "step")
    return (
        f"leaks {leak.resource.replace('_', ' ')}, and a long run {VERBS[ended.outcome]} {moment}{forecast}",
        rows,
    )


def _along_axes(answer: Answer) -> Iterator[str]:
    failing = [each for each in answer.thresholds if each.outcome and each.outcome.is_failure]
    # A law for each of many rows is no more than their thresholds.
    is_trivial = len(answer.laws) >= _MERGED_FROM and all(
        law.quantities[0] in answer.matrix.axes for law in answer.laws
    )
    laws = [] if is_trivial else answer.laws
    alike: dict[tuple[str, str], list[Row]] = {}
    for law in laws:
        rows = [row for row in answer.measured_rows if law.covers(row)]
        alike.setdefault(_law(answer, law, rows), []).extend(rows)
    for (words, message), rows in alike.items():
        yield from (each + message for each in _scoped(answer, words, rows))
    # A law tells where failure begins. Another kind of failure, further on, is a finding of its own.
    firsts = {str(each.row): each.outcome for each in reversed(failing) if not each.is_rejection}
    failing = [
        each
        for each in failing
        if each.is_rejection
        or (each.outcome != firsts[str(each.row)] and bool(answer.matrix.searched))
        or not any(law.covers(each.row) for law in laws)
    ]
    if not answer.laws and (leak := _leak(answer)):
        yield from _scoped(answer, *leak)
        failing = [each for each in failing if not any(each.row.items() <= row.items() for row in leak[1])]
    # A grid has lines along each of its axes, which would tell the same failures again.
    crossed = Counter(each.axis for each in failing if len(each.ends) == 2) or Counter(
        each.axis for each in failing
    )
    yield from _rows(answer, [each for each in failing if each.axis == crossed.most_common(1)[0][0]])


def _versions(answer: Answer) -> Iterator[str]:
    alike: dict[str, list[Row]] = {}
    for changes in changes_by_row(answer.findings.versions):
        alike.setdefault(versions_words(changes), []).append(changes[0].row)
    for words, rows in alike.items():
        yield from _scoped(answer, words, rows)


def excess_words(answer: Answer, excess: Excess) -> str:
    where = case_words({axis: excess.values[axis] for axis in answer.matrix.naming_axes})
    measured, limit = format_apart(excess.measured, excess.limit)
    return f"{excess.metric} is {measured}{where and f' at {where}'}, beyond its limit of {limit}"


def failure_answers(answer: Answer) -> list[str]:
    findings = answer.findings
    if answer.matrix.bisected:
        told = [each.row for each in findings.versions]
        rest = [
            each
            for each in answer.thresholds
            if each.outcome and each.outcome.is_failure and each.axis == answer.matrix.bisected
        ]
        untold = [each for each in rest if not any(row.items() <= each.row.items() for row in told)]
        return [*_versions(answer), *(answer.prefix(each.row) + row_words([each]) for each in untold)]
    if answer.matrix.has_cases:
        frontiers = (each for each in findings.frontiers if each.outcomes or each.strays)
        found = [
            *((smallest_words(each), each.row) for each in findings.smallest),
            *((frontier_words(each), each.row) for each in frontiers),
        ]
        return [sentence for words, row in found for sentence in _scoped(answer, words, [row])]
    return (
        [*_versions(answer), *_along_axes(answer)]
        if len(changes_by_row(findings.versions)) == 1
        else list(_along_axes(answer))
    )


def quiet_answers(answer: Answer, trials: int) -> list[str]:
    """Where nothing failed."""
    findings, sentence = answer.findings, f"no failure in {plural(trials, 'trial')}"
    rows = answer.matrix.rows if answer.matrix.study.reference else answer.measured_rows
    skips = (each for row in rows for each in answer.store.observed(row) if each.outcome is Outcome.SKIPPED)
    if count := sum(each.end.seconds is not None for each in skips):
        sentence += f", and no verdict in {count:,} more"
    elif count := sum(gap.rows for gap in findings.skipped):
        sentence += f", and {plural(count, 'row')} skipped"
    if answer.matrix.study.shrink:
        return [f"the reported case does not reproduce: {sentence}"]
    if findings.beyond_limits:
        return [f"{sentence}, but {excess_words(answer, findings.beyond_limits[0])}"]
    growth = [f"no cliff: {answer.prefix(each.row)}{growth_words(each)}" for each in findings.growth]
    return growth or [sentence]
