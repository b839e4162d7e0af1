"""The one sentence that answers a study."""

from collections import Counter

from breakline.engine.answer import Answer
from breakline.engine.cliffs import growth_words
from breakline.model.boundaries import Status, Threshold
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.case_words import frontier_words, smallest_words
from breakline.report.version_words import versions_words
from breakline.report.wording import law_words, row_words, threshold_words, verb_for
from breakline.study.expressions import expression
from breakline.trial.diagnosis import describe_leak
from breakline.units import plural

_MOST_LAWS = 3


def _law_sentence(answer: Answer, law: Law) -> str:
    matrix = answer.matrix

    def is_exact(threshold: Threshold) -> bool:
        ends = [end for end in threshold.ends if isinstance(end, int)]
        # A list, a step or a skip says nothing about the numbers between two values.
        is_adjacent = len(threshold.ends) < 2 or (len(ends) == 2 and abs(ends[0] - ends[1]) == 1)
        return threshold.status != Status.INCOMPLETE and is_adjacent

    rows = [
        each for each in answer.thresholds if law.covers(each.row) and each.trials and not each.is_rejection
    ]
    quantity = law.quantities[0]
    parts = (
        matrix.axes_behind(quantity) if quantity in matrix.study.quantities else expression(quantity).names
    )
    planned = [row for row in matrix.rows if law.covers(row)]
    # An axis makes no difference only if it is no part of the law, and it broke at each of its values.
    whatever = [
        axis
        for axis in matrix.telling_axes
        if axis not in {*matrix.numeric, *parts, *matrix.unused_axes}
        and "itemsize" not in parts
        and len(broken := {each.row.get(axis) for each in rows if each.status == Status.FOUND}) > 1
        and broken >= {row[axis] for row in planned}
    ]
    outcomes = Counter(each.outcome for each in answer.telling_trials if law.covers(each.values))
    sharp = matrix.searched in parts and all(map(is_exact, rows))
    return law_words(law, verb_for(outcomes), sharp=sharp, whatever=whatever)


def _other_rows(count: int) -> str:
    return f" (and {plural(count, 'other row')} with failures)" if count else ""


def case_answers(answer: Answer, *, failing_only: bool = False) -> list[str]:
    """A sentence for each row that was shrunk, or whose frontier was mapped."""
    findings, prefix = answer.findings, answer.matrix.prefix
    frontiers = (each for each in findings.frontiers if each.outcomes or each.strays or not failing_only)
    return [
        *(prefix(each.row) + smallest_words(each) for each in findings.smallest),
        *(prefix(each.row) + frontier_words(each) for each in frontiers),
    ]


def headline(answer: Answer) -> str:
    findings, prefix = answer.findings, answer.matrix.prefix
    failures = failures_in(findings.outcomes)
    answered = failures + findings.outcomes[Outcome.PASS]
    failing = [each for each in answer.thresholds if each.outcome and each.outcome.is_failure]
    failing.sort(key=lambda each: (each.is_rejection, each.status.order))
    quoted: list[Threshold] = []
    if outage := answer.outage:
        return (
            f"broke in time, after trial {outage.number}: from then on every run failed, whatever its values"
        )
    if not answered:
        reasons = [*findings.unanswered, *findings.skipped]
        return f"nothing was measured: {reasons[0].cause}" if reasons else "nothing was measured"
    if not failures:
        sentence = f"no failure in {plural(answered, 'trial')}"
        sentence = f"no cliff: {growth_words(findings.growth[0])}" if findings.growth else sentence
        sentence = (
            f"the reported case does not reproduce: {sentence}" if answer.matrix.study.shrink else sentence
        )
    elif findings.versions:
        sentence = versions_words(
            [each for each in findings.versions if each.row == findings.versions[0].row]
        )
    elif cases := case_answers(answer, failing_only=True):
        quoted = failing
        sentence = cases[0] + _other_rows(len(cases) - 1)
    elif laws := answer.laws[:_MOST_LAWS]:
        quoted = [each for each in failing if each.status.is_unsharp or each.is_rejection][:1]
        parts = [_law_sentence(answer, law) for law in laws]
        sentence = "; ".join([*parts, *(prefix(each.row) + threshold_words(each) for each in quoted)])
        named = [each.row for each in quoted]
        untold = {
            str(each.row)
            for each in failing
            if each.row not in named and not any(law.covers(each.row) for law in laws)
        }
        sentence += _other_rows(len(untold))
    elif leaking := next((each for each in findings.leaks if each.leak.forecast), None):
        sentence = f"{prefix(leaking.row)}leaks {describe_leak(leaking.leak)}"
    elif not failing and any(each.strays for each in answer.thresholds):
        sentence = (
            f"no failure that repeats in {plural(answered, 'trial')}, and {plural(failures, 'stray one')}"
        )
    elif failures == answered or not failing:
        sentence = f"{verb_for(findings.outcomes)} in {failures:,} of {plural(answered, 'trial')}"
    else:
        first = failing[0]
        quoted = [each for each in failing if each.row == first.row][:3]
        sentence = prefix(first.row) + row_words(quoted)
        sentence += _other_rows(len({str(each.row) for each in failing if each.axis == first.axis}) - 1)
    if strays := sum(len(each.strays) for each in answer.thresholds if failing):
        sentence += f" (apart from stray failures at {plural(strays, 'value')})"
    for axis in answer.matrix.free_axes if answer.matrix.ceilings else ():
        if lasts := [found[0] for row in answer.matrix.rows if (found := answer.matrix.ceiling(row, axis))]:
            sentence += f" (searched only up to {axis}={min(lasts, key=float)})"
    unfinished = any(each.status is Status.INCOMPLETE and each.trials for each in answer.thresholds)
    said_so = any(each.status is Status.INCOMPLETE for each in quoted)
    return f"{sentence} (incomplete)" if (findings.unanswered or unfinished) and not said_so else sentence
