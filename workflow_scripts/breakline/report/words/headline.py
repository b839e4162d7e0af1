"""The sentence that answers a study, and the short list behind it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.presenter import presenter_of
from breakline.report.words.divergences import divergence_statements
from breakline.report.words.hosts import bad_host_words, host_caveats
from breakline.report.words.statements import Statement
from breakline.report.words.wording import shown, verb_for
from breakline.report.words.workarounds import workaround_caveats
from breakline.text import clipped
from breakline.units import format_bytes, plural

_LONGEST_CAUSE = 70
_LONGEST_PAIR = 110  # characters, up to which two findings share the headline


def _count_of_passes(answer: Answer, passes: int) -> str:
    words = f"no failure in {plural(passes, 'trial')}"
    rows = answer.matrix.rows if answer.matrix.study.reference else answer.measured_rows
    skips = (each for row in rows for each in answer.store.observed(row) if each.outcome is Outcome.SKIPPED)
    if count := sum(each.end.seconds is not None and not each.end.ended_early for each in skips):
        return f"{words}, and no verdict in {count:,} more"
    if count := sum(gap.rows for gap in answer.findings.skipped):
        return f"{words}, and {plural(count, 'row')} skipped"
    return words


def _count_of_failures(answer: Answer, failures: int, trials: int) -> Statement:
    if any(each.strays for each in answer.thresholds):
        words = (
            f"no failure that repeats in {plural(trials, 'trial')}, and {plural(failures, 'one-off failure')}"
        )
        return Statement(words, counts_strays=True)
    outcomes = answer.findings.outcomes
    causes = {each.diagnosis.cause for each in answer.trials if each.outcome.is_failure}
    cause = clipped(causes.pop(), _LONGEST_CAUSE) if len(causes) == 1 and outcomes[Outcome.ERROR] else ""
    return Statement(f"{verb_for(outcomes)} in {failures:,} of {plural(trials, 'trial')}", cause)


def _statements(answer: Answer) -> list[Statement]:
    """At least one."""
    if outage := answer.outage:
        words = (
            f"stopped working after trial {outage.number}: from then on every run failed, whatever its values"
        )
        return [Statement(words, says_incomplete=True)]
    findings, presenter = answer.findings, presenter_of(answer)
    has_only_outputs_to_tell = all(each.ran_through or each.divergence for each in answer.trials)
    if answer.compared and not answer.matrix.free_axes and has_only_outputs_to_tell:
        return divergence_statements(answer)
    failures, passes = failures_in(findings.outcomes), findings.outcomes[Outcome.PASS]
    if failures:
        return presenter.statements() or [_count_of_failures(answer, failures, failures + passes)]
    if passes:
        return presenter.statements_without_failure(_count_of_passes(answer, passes))
    gaps = [*findings.unanswered, *findings.skipped]
    return [Statement("nothing was measured", gaps[0].cause if gaps else "", says_incomplete=True)]


def _how_far(answer: Answer) -> list[str]:
    """Where the searches stopped, since further values were too dear."""
    cut = [each for each in answer.thresholds if each.is_cut_short]
    highest = {each.highest_tried for each in cut if each.highest_tried is not None}
    lowest = {each.lowest_tried for each in cut if each.lowest_tried is not None}
    found = []
    for side, ends in (("above", sorted(highest, key=float)), ("below", sorted(lowest, key=float))):
        if ends:
            span = " to ".join(dict.fromkeys(map(shown, (ends[0], ends[-1]))))
            is_of_all = len(ends) == 1 and len({str(each.row) for each in cut}) == len(answer.measured_rows)
            found.append(
                f"not tried {side} {cut[0].axis}={span}" + ("" if is_of_all else ", depending on the row")
            )
    return found


def _own_memory_limit(answer: Answer) -> list[str]:
    """Or a reader would take it for the machine's."""
    ended = (each.end for each in answer.trials if each.outcome is Outcome.OOM)
    limits = sorted(
        {limit for end in ended if (limit := end.limits.get("memory")) and (end.peak_memory or 0) > limit}
    )
    return [f"with the study's memory limit of {' or '.join(map(format_bytes, limits))}"] if limits else []


def _failures_in_passes(answer: Answer) -> list[str]:
    """Name a command that failed in trials that count as passes, if nothing else has failed."""
    if failures_in(answer.findings.outcomes):
        return []
    expected = answer.matrix.study.expected_failures
    inner = [
        failure
        for each in answer.trials
        for failure in each.end.inner_failures[:1]
        if failure.of == "doubtful" and not any(re.search(pattern, failure.text) for pattern in expected)
    ]
    if not inner:
        return []
    failed = f"`{clipped(inner[0].text, _LONGEST_CAUSE)}` exited with {inner[0].status}"
    return [f"but a command failed in {plural(len(inner), 'trial')}, which went on: {failed}"]


def _back_end(answer: Answer, said: Sequence[Statement]) -> list[str]:
    """A stand-in for the real back end must not pass for it, so the study's words for it are added."""
    names = {each.values.get("backend") for each in answer.trials if each.outcome.is_failure}
    words = answer.matrix.study.describe.get(f"backend={names.pop()}") if len(names) == 1 else None
    return [f"with {words}"] if words and not any(words in str(each) for each in said) else []


def _caveats(answer: Answer, said: Sequence[Statement]) -> list[str]:
    matrix, found = answer.matrix, []
    strays = sum(len(each.strays) for each in answer.thresholds)
    if strays and not any(each.counts_strays for each in said):
        found.append(f"apart from one-off failures at {plural(strays, 'value')}")
    for axis in matrix.free_axes:
        if lasts := [ceiling[0] for row in matrix.rows if (ceiling := matrix.ceiling(row, axis))]:
            found.append(f"searched only up to {axis}={min(lasts, key=float)}")
    found += [
        *_failures_in_passes(answer),
        *_back_end(answer, said),
        *_own_memory_limit(answer),
        *_how_far(answer),
        *host_caveats(answer),
        *presenter_of(answer).caveats(),
        *workaround_caveats(answer),
    ]
    is_unfinished = any(each.status is Status.INCOMPLETE and each.trials for each in answer.thresholds)
    if (is_unfinished or answer.findings.unanswered) and not any(each.says_incomplete for each in said):
        found.append("incomplete")
    return found


@dataclass(frozen=True)
class Headline:
    first: list[str]  # the findings that it has room for
    others: list[str]
    caveats: list[str]

    @property
    def answers(self) -> list[str]:
        return [*self.first, *self.others]

    def __str__(self) -> str:
        more = [f"and {plural(len(self.others), 'more finding')}"] if self.others else []
        return "; ".join(self.first) + "".join(f" ({each})" for each in (*more, *self.caveats))


def headline_of(answer: Answer) -> Headline:
    statements = _statements(answer)
    sentences = list(map(str, statements))
    if hosts := bad_host_words(answer):
        sentences[0] = f"{hosts}: {sentences[0]}"
    room = 2 if len(sentences) == 2 and len("; ".join(sentences)) <= _LONGEST_PAIR else 1
    return Headline(sentences[:room], sentences[room:], _caveats(answer, statements[:room]))
