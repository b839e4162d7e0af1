"""The sentence that answers a study, and the short list behind it."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass

from breakline.engine.answers.answer import Answer
from breakline.hostlists import fold_hosts
from breakline.model.boundaries import Status
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.presenter import presenter_of
from breakline.report.words.claims import Claim, sentences_of
from breakline.report.words.divergences import divergence_answers
from breakline.report.words.probes import host_caveats
from breakline.report.words.wording import VERBS, shown, verb_for
from breakline.report.words.workarounds import workaround_caveats
from breakline.text import clipped
from breakline.units import format_bytes, plural

_LONGEST_CAUSE = 70
_LONGEST_PAIR = 110  # Two findings of so many characters share the headline.


def _count_of_passes(answer: Answer, passes: int) -> str:
    words = f"no failure in {plural(passes, 'trial')}"
    rows = answer.matrix.rows if answer.matrix.study.reference else answer.measured_rows
    skips = (each for row in rows for each in answer.store.observed(row) if each.outcome is Outcome.SKIPPED)
    if count := sum(each.end.seconds is not None and not each.end.ended_early for each in skips):
        return f"{words}, and no verdict in {count:,} more"
    if count := sum(gap.rows for gap in answer.findings.skipped):
        return f"{words}, and {plural(count, 'row')} skipped"
    return words


def _count_of_failures(answer: Answer, failures: int, trials: str) -> Claim:
    if any(each.strays for each in answer.thresholds):
        return Claim(f"no failure that repeats in {trials}")
    outcomes = answer.findings.outcomes
    causes = {each.diagnosis.cause for each in answer.trials if each.outcome.is_failure}
    cause = clipped(causes.pop(), _LONGEST_CAUSE) if len(causes) == 1 and outcomes[Outcome.ERROR] else ""
    return Claim(f"{verb_for(outcomes)} in {failures:,} of {trials}", message=cause)


def _claims(answer: Answer) -> list[Claim]:
    """Return at least one."""
    if outage := answer.outage:
        words = f"stopped working after trial {outage.number}: every later run failed, whatever its values"
        return [Claim(words, is_incomplete=True)]
    findings, presenter = answer.findings, presenter_of(answer)
    has_only_outputs_to_tell = all(each.ran_through or each.divergence for each in answer.trials)
    if answer.compared and not answer.matrix.free_axes and has_only_outputs_to_tell:
        return list(map(Claim, divergence_answers(answer)))
    failures, passes = failures_in(findings.outcomes), findings.outcomes[Outcome.PASS]
    if failures:
        return list(presenter.claims()) or [
            _count_of_failures(answer, failures, plural(failures + passes, "trial"))
        ]
    if passes:
        return presenter.claims_without_failure(_count_of_passes(answer, passes))
    gaps = [*findings.unanswered, *findings.skipped]
    return [Claim("nothing was measured", message=gaps[0].cause if gaps else "", is_incomplete=True)]


def _how_far(answer: Answer) -> Iterator[str]:
    """Yield where the searches stopped, since further values were too expensive or could not run here."""
    matrix, cut = answer.matrix, [each for each in answer.thresholds if each.is_cut_short]
    for axis in matrix.free_axes:
        if lasts := [ceiling[0] for row in matrix.rows if (ceiling := matrix.ceiling(row, axis))]:
            yield f"searched only up to {axis}={min(lasts, key=float)}"
    for side, field in (("above", "highest_tried"), ("below", "lowest_tried")):
        if ends := sorted({getattr(each, field) for each in cut} - {None}, key=float):
            span = " to ".join(dict.fromkeys(map(shown, (ends[0], ends[-1]))))
            is_of_all = len(ends) == 1 and len({str(each.row) for each in cut}) == len(answer.measured_rows)
            yield f"not tried {side} {cut[0].axis}={span}{'' if is_of_all else ', depending on the row'}"
    if unsure := [each for each in answer.thresholds if each.only_short_runs]:
        low, high = map(shown, unsure[0].only_short_runs)
        yield f"only short runs between {unsure[0].axis}={low} and {high}, which may yet fail late"


def _failure_in_passes(answer: Answer) -> Iterator[str]:
    """Name a command that failed in trials that count as passes."""
    expected = answer.matrix.study.expected_failures
    inner = [
        failure
        for each in answer.trials
        for failure in each.end.inner_failures[:1]
        if failure.of == "doubtful" and not any(re.search(pattern, failure.text) for pattern in expected)
    ]
    if inner:
        failed = f"`{clipped(inner[0].text, _LONGEST_CAUSE)}` exited with {inner[0].status}"
        yield f"but a command failed in {plural(len(inner), 'trial')}, which went on: {failed}"


def _caveats(answer: Answer, said: str) -> Iterator[str]:
    failures = [each for each in answer.trials if each.outcome.is_failure]
    strays = [line.row | {line.axis: at} for line in answer.thresholds for at in line.strays]
    if count := sum(any(at.items() <= each.values.items() for at in strays) for each in failures):
        yield f"apart from {plural(count, 'one-off failure')}"
    if not failures:
        yield from _failure_in_passes(answer)
    # A stand-in for the real back end must not pass for it, nor the study's memory limit for the machine's.
    names = {each.values.get("backend") for each in failures}
    stand_in = answer.matrix.study.describe.get(f"backend={names.pop()}") if len(names) == 1 else None
    if stand_in and stand_in not in said:
        yield f"with {stand_in}"
    ends = (each.end for each in failures if each.outcome is Outcome.OOM)
    limits = {
        end.limits["memory"] for end in ends if (end.peak_memory or 0) > end.limits.get("memory", math.inf)
    }
    if limits:
        yield f"with the study's memory limit of {' or '.join(map(format_bytes, sorted(limits)))}"
    yield from _how_far(answer)
    yield from host_caveats(answer)
    yield from presenter_of(answer).caveats()
    yield from workaround_caveats(answer)


@dataclass(frozen=True)
class Headline:
    answers: list[str]
    room: int  # It holds so many of them, and counts the others.
    caveats: list[str]

    @property
    def others(self) -> list[str]:
        return self.answers[self.room :]

    def __str__(self) -> str:
        more = [f"and {plural(len(self.others), 'more finding')}"] if self.others else []
        return "; ".join(self.answers[: self.room]) + "".join(f" ({each})" for each in (*more, *self.caveats))


def headline_of(answer: Answer) -> Headline:
    sentences, claims = map(list, zip(*sentences_of(answer, _claims(answer)), strict=True))
    if bad := answer.store.bad_hosts:
        hosts = fold_hosts(each.name for each in bad)
        sentences[0] = (
            f"{VERBS[bad[0].outcome]} on host {hosts}, and not on others; without {hosts}: {sentences[0]}"
        )
    room = 2 if len(sentences) == 2 and len("; ".join(sentences)) <= _LONGEST_PAIR else 1
    caveats = list(_caveats(answer, " ".join(sentences[:room])))
    is_unfinished = any(each.status is Status.INCOMPLETE and each.trials for each in answer.thresholds)
    if (is_unfinished or answer.findings.unanswered) and not any(
        each.is_incomplete for each in claims[:room]
    ):
        caveats.append("incomplete")
    return Headline(sentences, room, caveats)
