"""The headline that answers a study, and summary.txt, which gives what stands behind it."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median

from breakline.engine.answers.answer import Answer
from breakline.hostlists import fold_hosts
from breakline.leak_words import describe_leak
from breakline.model.boundaries import Row, Status
from breakline.model.findings import Gap
from breakline.model.outcomes import Outcome, failures_in
from breakline.model.verdicts import Baseline, Verdict
from breakline.report.presenter import Claim, by_rows, presenter_of, sentences_of
from breakline.report.words.next_command import next_command
from breakline.report.words.probes import (
    bad_host_details,
    divergence_answers,
    divergence_details,
    explanation_lines,
    host_caveats,
    place_lines,
    restart_words,
    workaround_caveats,
    workaround_lines,
)
from breakline.report.words.provenance import describe_changes, measured_words, shortfall_words, spent_words
from breakline.report.words.ways import unrepeated_crashes
from breakline.report.words.wording import (
    FEW_LINES,
    VERBS,
    capped,
    case_words,
    counted,
    excess_words,
    hazard_note,
    listed,
    shown,
    verb_for,
    verdict_words,
)
from breakline.text import clipped, clipped_command, describe_row, first_few, one_line
from breakline.units import format_bytes, plural

_LONGEST_CAUSE = 70
_LONGEST_PAIR = 110  # Two findings of so many characters share the headline.
_MOST_NOTABLE, _MOST_SPANS = 20, 2
_NOTABLE_HOURS = 0.1
_WIDEST_FORECAST = 10  # Its ends may differ by this factor.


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
        ceilings = filter(None, (matrix.ceiling(row, axis) for row in matrix.rows))
        if lasts := [last for last, _ in ceilings]:
            yield f"searched only up to {axis}={min(lasts, key=float)}"
    for side, field in (("above", "highest_tried"), ("below", "lowest_tried")):
        if ends := sorted({getattr(each, field) for each in cut} - {None}, key=float):
            span = " to ".join(dict.fromkeys(map(shown, (ends[0], ends[-1]))))
            is_of_all = len(ends) == 1 and len({str(each.row) for each in cut}) == len(answer.measured_rows)
            yield f"not tried {side} {cut[0].axis}={span}{'' if is_of_all else ', depending on the row'}"
    spans = []
    for line in (each for each in answer.thresholds if each.only_short_runs):
        (low, high), row = map(shown, line.only_short_runs), answer.prefix(line.row).removesuffix(": ")
        spans.append(f"between {line.axis}={low} and {high}" + (f" with {row}" if row else ""))
    if spans:
        where = listed(spans) if len(spans) <= _MOST_SPANS else f"over wide stretches in {len(spans):,} rows"
        yield f"only short runs {where}, which may yet fail late"


def _failure_in_passes(answer: Answer) -> Iterator[str]:
    """Name a command that failed in trials that count as passes."""
    expected = answer.matrix.study.expected_failures
    inner = [
        failure
        for each in answer.trials
        if each.outcome is Outcome.PASS
        for failure in each.end.inner_failures[:1]
        if failure.of == "doubtful" and not any(re.search(pattern, failure.text) for pattern in expected)
    ]
    if inner:
        failed = f"`{clipped_command(inner[0].text, _LONGEST_CAUSE)}` exited with {inner[0].status}"
        yield f"but a command failed in {plural(len(inner), 'trial')}, which went on: {failed}"


def _caveats(answer: Answer, said: str) -> Iterator[str]:
    failures = [each for each in answer.trials if each.outcome.is_failure]
    if count := len(answer.inquiry.one_offs):
        yield f"apart from {plural(count, 'one-off failure')}"
    yield from unrepeated_crashes(answer)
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


def _forecasts(answer: Answer) -> Iterator[tuple[Row, str]]:
    """Yield where a row that passes throughout will meet a limit, if that is known well enough."""
    unreached = {(str(each.row), each.axis) for each in answer.thresholds if each.status is Status.ALL_PASS}
    for each in answer.findings.forecasts:
        at, (low, high) = each.meets_limit_at, each.interval
        if at and low and high and high <= _WIDEST_FORECAST * low and (str(each.row), each.axis) in unreached:
            limit = (format_bytes if each.metric.endswith("memory") else shown)(each.limit or 0)
            near = "{} ({} to {})".format(*(shown(float(f"{number:.3g}")) for number in (at, low, high)))
            yield (
                each.row,
                f"forecast: {each.metric} ({each.model}) meets its limit of {limit} near {each.axis}={near}",
            )


def _trends(answer: Answer) -> Iterator[str]:
    findings, prefix = answer.findings, answer.prefix
    yield from capped(by_rows(answer, _forecasts(answer)))
    yield from capped([excess_words(answer, each) for each in findings.beyond_limits])
    latest = {(prefix(each.row), each.leak.resource): each.leak for each in findings.leaks}
    yield from capped([f"{row}leaks {describe_leak(leak)}" for (row, _), leak in latest.items()])
    rate = "{}fails at a rate of {:.3g} per step ({:.3g} to {:.3g}); {}"
    yield from capped(
        [rate.format(prefix(row), own.rate, *own.interval, hazard_note(own)) for row, own in findings.hazards]
    )
    yield from capped(
        [f"{describe_row(values)}: {counted(outcomes)}" for values, outcomes in findings.tabulation]
    )


def _scaling(answer: Answer) -> Iterator[str]:
    if not (scaling := answer.scaling):
        return
    for series in scaling.series[:FEW_LINES]:
        first, last = min(series.times), max(series.times)
        speedup, efficiency = (
            series.measure(what, last, median(series.times[last])) for what in ("speedup", "efficiency")
        )
        span = f"from {scaling.axis}={first:g} to {last:g}"
        what = "scaled speed-up" if scaling.is_weak else "speed-up"
        if scaling.metric == "seconds" and answer.matrix.study.metrics:
            what += " in wall time"
        yield f"{answer.prefix(series.key)}{what} of {speedup:.3g} {span} ({efficiency:.0%} of the ideal)"
    if scaling.crowding:
        yield f"Warning: {scaling.crowding}, which limits the speed-up"


def evidence(answer: Answer, rows: Iterable[str] = ()) -> Iterator[str]:
    """Yield what stands behind the answers. The lines on single rows go in the middle."""
    yield from bad_host_details(answer)
    yield from place_lines(answer)
    yield from presenter_of(answer).details()
    yield from divergence_details(answer)
    yield from rows
    if count := sum(each.end.ended_early for each in answer.trials):
        missed = "a late failure at only their values would be missed"
        yield f"Ended {plural(count, 'trial')} early, and listed them as skipped; {missed}"
    yield from capped(
        [answer.prefix(each.values) + words for each in answer.trials if (words := restart_words(each))]
    )
    yield from _scaling(answer)
    yield from _trends(answer)


def _gap_words(gap: Gap) -> str:
    which = f" with {case_words(gap.values)}" if gap.values else ""
    return f"{plural(gap.rows, 'row')}{which}: {gap.cause}"


def cautions(answer: Answer) -> Iterator[str]:
    """Yield what the answers leave out."""
    findings = answer.findings
    for gaps, opening in ((findings.skipped, "Skipped"), (findings.unanswered, "NO ANSWER for")):
        yield from capped([f"{opening} {_gap_words(gap)}" for gap in gaps], "trials.tsv")
    yield from capped([f"Warning: {warning}" for warning in findings.warnings])
    yield from filter(None, [shortfall_words(answer)])


def notable_verdicts(answer: Answer) -> list[str]:
    quiet = (Verdict.UNCHANGED, Verdict.NOT_COMPARABLE)
    changed = [
        each for each in answer.verdicts if each.lost or each.reworded or each.change.verdict not in quiet
    ]
    changed.sort(key=lambda each: not answer.fails_gate(each))
    return [f"{describe_row(each.row)}: {verdict_words(each)}" for each in changed[:_MOST_NOTABLE]]


def _comparison(answer: Answer, baseline: Baseline) -> Iterator[str]:
    yield f"Against {baseline.campaign}: {counted(Counter(each.change.verdict for each in answer.verdicts))}"
    yield from (f"  {line}" for line in capped(notable_verdicts(answer), "verdicts.tsv", FEW_LINES))
    changes = [f"{each.part}: {each.was} -> {each.now}" for each in answer.stack_changes]
    more = "; findings.json has all" if len(changes) > 3 else ""
    if changes:
        yield f"Changed in the stack: {first_few(changes)}{more}"
    elif answer.before:
        yield "No change was seen in the stack"
    if unused := [each.part.removeprefix("package ") for each in answer.unused_changes]:
        yield f"Changed too, but never loaded: {first_few(unused)}"


def definitions(answer: Answer, text: str) -> Iterator[str]:
    """Define the study's quantities that the text names."""
    study = answer.matrix.study
    for name, formula in study.quantities.items():
        words = study.describe.get(name, name)
        if any(re.search(rf"\b{re.escape(each)}\b", text) for each in (name, words)):
            yield f"Here {name} = {formula}" + (f", {words}" if words != name else "")


def summary(answer: Answer, *, is_brief: bool = False) -> str:
    """Return the answer, its evidence, what limits it and the next command. A brief one has no evidence."""
    headline = headline_of(answer)
    first_line = f"{answer.matrix.name}: {headline}"
    details = list(capped([f"Also: {each}" for each in headline.others], most=_MOST_NOTABLE))
    details += explanation_lines(answer, answer.explanations)
    if not is_brief:
        details += evidence(answer, presenter_of(answer).row_lines(headline.answers))
        details += definitions(answer, " ".join([str(headline), *details]))
    elif marks := sorted({each.fidelity for each in answer.trials if each.outcome.is_failure} - {""}):
        first_line += f" [{'/'.join(marks)}]"
    details += [*describe_changes(answer.store), *cautions(answer)]
    if answer.baseline:
        details += _comparison(answer, answer.baseline)
    if not is_brief:
        details += [". ".join(filter(None, (spent_words(answer.store), measured_words(answer.provenance))))]
        details += [next_command(answer)]
    elif answer.findings.spent.node_hours >= _NOTABLE_HOURS:
        details.append(spent_words(answer.store))
    fresh = [line for line in dict.fromkeys(details) if line not in first_line]
    if not is_brief:
        fresh += workaround_lines(answer, answer.cures)
    return "".join(f"{one_line(line)}\n" for line in (first_line, *(f"  {line}" for line in fresh)))
