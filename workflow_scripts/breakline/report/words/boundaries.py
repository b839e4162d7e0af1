"""The laws and boundaries of a grid or a search in words. Each claim holds for every trial in its rows."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status, Threshold
from breakline.model.laws import Law, NoLaw
from breakline.model.outcomes import Outcome
from breakline.report.presenter import Claim, by_rows, name_of
from breakline.report.words.wording import (
    FEW_LINES,
    VERBS,
    capped,
    failing_stretches,
    listed,
    row_words,
    shown,
    threshold_words,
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
_MERGED_FROM = 3  # So many rows whose thresholds differ share a claim.
_TIGHT = 1e-4  # A bracket so narrow, relative to its values, names the known limit at its end.

_WITHOUT_A_BOUNDARY = (Status.ALL_PASS, Status.ALL_FAIL)
_WHY_NONE = {
    NoLaw.NONE_FITS: "No axis, declared quantity, or simple product or ratio of axes divides "
    "passes from failures.",
    NoLaw.TOO_FEW_POINTS: "Too few points to name a law: {} would fit, "
    "but so could a quantity picked by chance.",
    NoLaw.BEYOND_FLOATS: "No law is named: beyond 2^53 its floating-point arithmetic "
    "would round the boundary.",
    NoLaw.GROUPS_DIFFER: "No quantity explains all rows.",
}


def _message(trials: Iterable[Measured]) -> str:
    """Return the program's own words: those of all these failures, or else those that most of them have."""
    distinct, failures = DistinctFailures(), [each for each in trials if each.outcome.is_failure]
    # The value at a boundary runs most often, so its numbers are the ones quoted.
    runs = Counter(each.diagnosis.cause for each in failures)
    failures.sort(key=lambda each: runs[each.diagnosis.cause])
    ways = [distinct.first_like(each.failure) for each in failures]
    messages = {way: own_message(each.diagnosis) for way, each in zip(ways, failures, strict=True)}
    if len(messages) <= 2 and all(messages.values()):
        longest = _LONGEST_MESSAGE if len(messages) == 1 else _LONGEST_OF_TWO
        return " or ".join(sorted({f'"{clipped(each, longest)}"' for each in messages.values()}))
    usual, count = Counter(ways).most_common(1)[0]
    if 2 * count <= len(ways) or not messages[usual]:
        return ""
    return f'"{clipped(messages[usual], _LONGEST_MESSAGE)}" in {count:,} of {len(ways):,} failures'


def _cut_claim(law: Law, verb: str, name: str, *, is_sharp: bool) -> Claim:
    """Word a law. It `is_sharp` where searches closed the bracket, so that "above" is known and no guess."""
    cut = law.cuts[0]
    (passes, fails), side = format_apart(cut.passes_to, cut.fails_from), cut.failing_side
    if cut.passes_again_from is not None:
        words = f"{verb} when {name} is {side} {passes}, and passes again from {shown(cut.passes_again_from)}"
        return Claim(words, names_a_pass=True)
    if not cut.exact:
        return Claim(f"{verb} from somewhere between {name} = {passes} and {fails}, where some pass")
    if not is_sharp:
        is_a_phrase = " " in name and name != cut.quantity
        where = f"when {name} is {fails} or {side}" if is_a_phrase else f"at {name} = {fails} and {side}"
        return Claim(f"{verb} {where}, and passes at {passes}", names_a_pass=True)
    is_tight = abs(cut.fails_from - cut.passes_to) <= max(_TIGHT * abs(cut.fails_from), 1)
    if law.limit == cut.fails_from and is_tight:
        return Claim(f"{verb} when {name} is {fails} or {side}")
    if law.hypothesis and law.hypothesis.within_bracket and law.limit != cut.passes_to:
        return Claim(f"{verb} when {name} is {side} about {shown(law.limit)}")
    return Claim(f"{verb} when {name} is {side} {passes}")


def _indifferent_axes(answer: Answer, parts: set[str], lines: Sequence[Threshold]) -> Iterator[str]:
    """An axis makes no difference only if it is no part of the law, and it broke at each of its values."""
    matrix = answer.matrix
    for axis in matrix.naming_axes:
        if "itemsize" in parts or axis in (*matrix.numeric, *parts, *matrix.unused_axes):
            continue
        broken = {each.row.get(axis) for each in lines if each.status is Status.FOUND}
        if len(broken) > 1 and broken >= {row[axis] for row in matrix.rows}:
            yield name_of(answer, axis)


def law_claim(answer: Answer, law: Law) -> Claim:
    matrix, quantity = answer.matrix, law.quantities[0]
    rows = [row for row in answer.measured_rows if law.covers(row)]
    lines = [
        each for each in answer.thresholds if law.covers(each.row) and each.trials and not each.is_rejection
    ]
    is_declared = quantity in matrix.study.quantities
    parts = matrix.axes_behind(quantity) if is_declared else set(expression(quantity).names)
    trials = [each for each in answer.inquiry.decisive_trials if law.covers(each.values)]
    is_sharp = matrix.searched in parts and all(
        each.is_exact or (each.status is not Status.INCOMPLETE and len(each.ends) < 2) for each in lines
    )
    verb = verb_for(Counter(each.outcome for each in trials))
    claim = _cut_claim(law, verb, name_of(answer, quantity), is_sharp=is_sharp)
    if len(rows) == len(answer.measured_rows) and (axes := list(_indifferent_axes(answer, parts, lines))):
        claim = claim._replace(words=f"{claim.words}, whatever the {' or '.join(axes)}")
    return claim._replace(rows=rows, message=_message(trials))


def named_laws(answer: Answer) -> list[Law]:
    """Return the laws, unless there is one for each of many rows, which is no more than their thresholds."""
    laws = answer.inquiry.laws
    is_trivial = len(laws) >= _MERGED_FROM and all(law.quantities[0] in answer.matrix.axes for law in laws)
    return [] if is_trivial else laws


def _stretch_words(first: int | None, last: int | None) -> str:
    if first is None:
        return f"up to {shown(last)}"
    if last is None:
        return f"from {shown(first)} up"
    return shown(first) if first == last else f"from {shown(first)} to {shown(last)}"


def boundaries_claim(lines: Sequence[Threshold]) -> Claim:
    """Word some boundaries of one row: as stretches if they are exact and alike, and else each in turn."""
    places, outcomes = {each.fails_at for each in lines}, {each.outcome for each in lines}
    if all(each.is_exact for each in lines) and len(places) > 1 and len(outcomes) == 1:
        spans = " and ".join(_stretch_words(*each) for each in failing_stretches(lines))
        return Claim(f"{VERBS[lines[0].outcome or Outcome.ERROR]} when {lines[0].axis} is {spans}")
    first = lines[0]
    if len(lines) == 1 and first.status is Status.FOUND and first.axis and first.passes_at is None:
        # Another way of failing gives way to this one.
        return Claim(f"{VERBS[first.outcome or Outcome.ERROR]} from {first.axis}={shown(first.fails_at)}")
    is_incomplete = any(each.status is Status.INCOMPLETE and each.ends for each in lines)
    return Claim(row_words(lines), is_incomplete=is_incomplete, names_a_pass=len(places) < len(lines))


def _as_list(answer: Answer, lines: Sequence[Threshold]) -> Claim | None:
    """Where a short range was tried whole and has no one boundary, name the values of the rarer verdict."""
    axis, is_mixed = lines[0].axis, len(lines) > 2 or lines[0].status is Status.IRREGULAR
    if axis != answer.matrix.searched or not is_mixed or len({each.outcome for each in lines}) > 1:
        return None
    search, trials = answer.matrix.search(lines[0].row), answer.store.evidence(lines[0].row)
    low, high, step = search.span
    failing = {each.values[axis] for each in trials if each.outcome.is_failure}
    passing = {each.values[axis] for each in trials if not each.outcome.is_failure}
    rarer = min(passing, failing, key=len)
    if passing & failing or len(passing | failing) <= (high - low) // step or len(rarer) > _MOST_LISTED:
        return None
    values = listed([shown(each) for each in sorted(rarer, key=lambda each: search.number(each) or 0)])
    verb, where = VERBS[lines[0].outcome], f"only at {axis}={values}"
    return Claim(f"{verb} {where}" if rarer is failing else f"passes {where}, and otherwise {verb}")


def _row_findings(answer: Answer, lines: list[Threshold]) -> Iterator[tuple[Claim, list[Threshold]]]:
    """Yield one for each way in which a row fails, or one in all where a way gives way to another."""
    as_list = _as_list(answer, lines)
    if as_list or any(each.passes_at is None and each.status is Status.FOUND for each in lines):
        yield as_list or boundaries_claim(lines), lines
        return
    by_kind = sorted(lines, key=lambda each: (each.is_rejection, str(each.outcome)))
    for _, (*alike,) in groupby(by_kind, lambda each: (each.is_rejection, each.outcome)):
        yield boundaries_claim(alike), alike


def _merged(answer: Answer, lines: Sequence[Threshold]) -> Claim:
    """Word rows with one boundary each, in different places."""
    first, places = lines[0], sorted((each.fails_at or 0 for each in lines), key=float)
    side = "above" if float(first.fails_at or 0) > float(first.passes_at or 0) else "below"
    axes = [
        axis for axis in answer.matrix.row_naming_axes() if len({each.row.get(axis) for each in lines}) > 1
    ]
    varying = " and ".join(name_of(answer, axis) for axis in axes)
    span = f"first at {name_of(answer, first.axis)}={shown(places[0])} to {shown(places[-1])}"
    return Claim(f"{VERBS[first.outcome or Outcome.ERROR]} {side} a limit that depends on {varying}: {span}")


def _with_rows(answer: Answer, claim: Claim, lines: Sequence[Threshold]) -> Claim:
    """Add the rows of these boundaries, and their message unless they are of several kinds of failure."""
    first, rows = lines[0], {tuple(each.row.values()): each.row for each in lines}
    within = (each for each in answer.trials if tuple(each.values[axis] for axis in first.row) in rows)
    alike = (
        each for each in within if each.outcome is first.outcome and each.is_rejection >= first.is_rejection
    )
    usual = (each for each in alike if each.id not in answer.inquiry.one_offs)
    message = _message(usual) if all(each.outcome is first.outcome for each in lines) else ""
    return claim._replace(rows=list(rows.values()), message=message)


def row_claims(answer: Answer, failing: Sequence[Threshold]) -> Iterator[Claim]:
    # A grid has lines along each of its axes, which would tell the same failures again.
    crossed = [each for each in failing if len(each.ends) == 2] or failing
    axes = [axis for axis, _ in Counter(each.axis for each in crossed).most_common(1)]
    by_row: dict[str, list[Threshold]] = {}
    for line in (each for each in failing if each.axis in axes):
        by_row.setdefault(str(line.row), []).append(line)
    findings = [finding for own in by_row.values() for finding in _row_findings(answer, own)]
    groups: dict[object, dict[Claim, list[Threshold]]] = {}
    for claim, (line, *more) in sorted(
        findings, key=lambda each: (each[1][0].is_rejection, each[1][0].status.order)
    ):
        likeness: object = claim
        if not more and line.is_bracket and line.axis in answer.matrix.numeric:
            # Single steps the same way may be merged, wherever they lie.
            likeness = line.outcome, line.is_rejection, float(line.ends[1]) > float(line.ends[0])
        groups.setdefault(likeness, {}).setdefault(claim, []).extend([line, *more])
    for alike in groups.values():
        if len(alike) >= _MERGED_FROM:
            every = [line for lines in alike.values() for line in lines]
            alike = {_merged(answer, every): every}
        yield from (_with_rows(answer, claim, lines) for claim, lines in alike.items())


def boundary_lines(answer: Answer, told: Collection[str]) -> Iterator[str]:
    """Yield each row's boundaries. Of a lone one that has been `told`, only the note is new."""
    measured, texts = [each for each in answer.thresholds if each.trials], []
    if len(measured) > FEW_LINES:
        measured.sort(key=lambda each: each.status.order)
    for line in measured:
        if line.axis == answer.matrix.searched and line.untested and line.status not in _WITHOUT_A_BOUNDARY:
            values = sorted({each.values[line.axis] for each in answer.store.evidence(line.row)}, key=float)
            line = line.noting(f"{len(values)} values tried, from {shown(values[0])} to {shown(values[-1])}")
        words = threshold_words(line) + (f" [{line.fidelity}]" if line.fidelity else "")
        if line.note and len(measured) == 1 and any(each.startswith(words) for each in told):
            words = line.note[0].upper() + line.note[1:]
        elif line.note and (answer.matrix.free_axes or line.strays or line.outcome is Outcome.SLOW):
            words += f" ({line.note})"
        texts.append((line.row, words))
    return capped(by_rows(answer, texts), "thresholds.tsv", FEW_LINES)


def _describe(law: Law) -> str:
    cut, (low, high) = law.cuts[0], law.bracket
    digits = 6 if high - low > abs(high) / 100 else 15

    def number(value: float) -> str:
        return f"{value:,}" if isinstance(value, int) else f"{value:.{digits}g}"

    scope = ", ".join(f"{name} {' or '.join(map(str, values))}" for name, values in law.holds_for.items())
    onward = "up" if cut.failing_side == "above" else "down"
    note = f"With {scope}, {cut.quantity}" if scope else f"The quantity {cut.quantity}"
    note += f" decides: it passes {onward} to {number(cut.passes_to)} and fails from {number(cut.fails_from)}"
    if cut.passes_again_from is None:
        note += f" {onward}."
    else:
        note += f", then passes again from {number(cut.passes_again_from)}."
    if not cut.exact:
        note += " Between the two the points disagree, as a small overhead or chance would make them."
    return " ".join([note, *_beyond_the_cut(law)])


def _beyond_the_cut(law: Law) -> Iterator[str]:
    if guess := law.hypothesis:
        nearness = "at" if guess.within_bracket else "close to"
        yield f"Hypothesis: {guess.meaning} ({guess.quantity} is {nearness} {guess.name})."
    if len(law.quantities) > 1:
        trial = ", ".join(f"{name}={value}" for name, value in (law.separating_trial or {}).items())
        ending = f"; a trial at {trial} would narrow the choice." if trial else "."
        yield f"The data fit {', '.join(law.quantities[1:])} just as well{ending}"


def law_note(answer: Answer, told: Collection[Law] = ()) -> str:
    """Describe the laws. Of one that has been `told`, give only the hypothesis and the rivals."""
    result = answer.inquiry.law_result
    sentences = [_WHY_NONE[result.why_none].format(", ".join(result.might_fit))] if result.why_none else []
    for law in result.every:
        sentences += _beyond_the_cut(law) if law in told else [_describe(law)]
    if any(law not in told for law in result.every) and any(
        each.only_short_runs for each in answer.thresholds
    ):
        sentences.append("Over wide stretches of the passing side, no trial ran to its end.")
    return " ".join(dict.fromkeys(sentences))
