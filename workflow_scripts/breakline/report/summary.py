"""The few lines printed for a study when a run ends."""

from collections import Counter
from collections.abc import Iterator, Sequence

from breakline.engine.answer import Answer
from breakline.model.boundaries import Status, Threshold
from breakline.model.findings import Excess, Findings
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Baseline, Verdict
from breakline.report.case_words import case_words, smallest_details
from breakline.report.headline import case_answers, headline
from breakline.report.wording import (
    forecast_words,
    hazard_words,
    measured_words,
    threshold_words,
    verdict_words,
)
from breakline.study.matrix import Matrix, describe_row
from breakline.text import one_line
from breakline.trial.diagnosis import describe_leak
from breakline.units import plural

_MOST_LINES = 10
_MOST_NOTABLE = 20


def capped(lines: Sequence[str], where: str = "findings.json", most: int = _MOST_LINES) -> Iterator[str]:
    yield from lines[:most]
    if len(lines) > most:
        yield f"... and {len(lines) - most:,} more in {where}"


def _row(matrix: Matrix, threshold: Threshold, answer: str) -> str:
    mark = threshold.fidelity and f" [{threshold.fidelity}]"
    words = f"{matrix.prefix(threshold.row)}{threshold_words(threshold)}{mark}"
    note = f"({threshold.note})" if threshold.note and (matrix.free_axes or threshold.strays) else ""
    return note if words == answer else f"{words} {note}".rstrip()


def _boundaries(answer: Answer, first_line: str) -> Iterator[str]:
    measured = [each for each in answer.thresholds if each.trials]
    if len(measured) > _MOST_LINES:
        measured.sort(key=lambda each: each.status.order)
    rows = [_row(answer.matrix, each, first_line) for each in measured]
    yield from capped(list(filter(None, rows)), "thresholds.tsv")
    laws, any_found = answer.findings.laws, any(each.status is Status.FOUND for each in measured)
    if (laws.law and laws.law.hypothesis) or (len(rows) > 1 and any_found):
        yield laws.note


def _cases(answer: Answer, first_line: str) -> Iterator[str]:
    findings, sentences = answer.findings, case_answers(answer)
    details = [list(smallest_details(each)) for each in findings.smallest] + [
        [f"Runs disagreed at {plural(len(each.strays), 'point')}, such as {case_words(each.strays[0])}"]
        if each.strays
        else []
        for each in findings.frontiers
    ]
    for sentence, own in list(zip(sentences, details, strict=True))[:_MOST_LINES]:
        is_said = len(sentences) == 1 and first_line.startswith(sentence)
        yield from own if is_said else (sentence, *(f"  {line}" for line in own))
    if len(sentences) > _MOST_LINES:
        yield f"... and {len(sentences) - _MOST_LINES:,} more in findings.json"
    cleared = (
        each for each in answer.thresholds if answer.matrix.study.shrink and each.status is Status.ALL_PASS
    )
    yield from capped(
        [
            answer.matrix.prefix({axis: each.row[axis] for axis in answer.matrix.row_axes}) + each.note
            for each in cleared
        ]
    )
    if (law := findings.laws.law) and law.hypothesis:
        yield findings.laws.note


def _usage_errors(answer: Answer) -> Iterator[str]:
    """An error beside another kind of failure may be no bug, if it strikes by rule or at the low end."""
    kinds = {each.outcome for each in answer.thresholds if each.outcome and each.outcome.is_failure}
    for line in (
        each for each in answer.thresholds if each.outcome is Outcome.ERROR and answer.matrix.searched
    ):
        values = line.row | {line.axis: line.fails_at or 0}
        trial = next(
            (
                each
                for each in answer.store.evidence(line.row)
                if each.values == values and each.outcome.is_failure
            ),
            None,
        )
        lowest = answer.matrix.search(line.row).ends()[0]
        is_low = any(
            each.values[line.axis] == lowest and each.outcome is Outcome.ERROR
            for each in answer.store.evidence(line.row)
        )
        if (
            trial
            and line.status is not Status.BAND
            and (
                line.is_rejection
                or (len(kinds) > 1 and (line.fails_when or is_low))
                or "usage" in trial.diagnosis.cause.lower()
            )
        ):
            how = "a `skipped` pattern" if answer.store.folder else "a return of 'skipped'"
            yield (
                f"The error at {describe_row(values)} may be a usage error ({trial.diagnosis.cause}). "
                f"If so, mark such values with {how} or with `exclude`, and the search goes round them"
            )
            return


def excess_words(matrix: Matrix, excess: Excess) -> str:
    where = case_words({axis: excess.values[axis] for axis in matrix.telling_axes})
    measured = f"{excess.metric} is {excess.measured:.4g}{where and f' at {where}'}"
    return f"{measured}, beyond its limit of {excess.limit:g}"


def _trends(answer: Answer) -> Iterator[str]:
    findings, prefix = answer.findings, answer.matrix.prefix
    unreached = {(str(each.row), each.axis) for each in answer.thresholds if each.status is Status.ALL_PASS}
    forecasts = [
        prefix(each.row) + forecast_words(each)
        for each in findings.forecasts
        if each.meets_limit_at and (str(each.row), each.axis) in unreached
    ]
    yield from capped(forecasts)
    yield from capped([excess_words(answer.matrix, each) for each in findings.beyond_limits])
    latest = {(prefix(each.row), each.leak.resource): each.leak for each in findings.leaks}
    yield from capped([f"{row}leaks {describe_leak(leak)}" for (row, _), leak in latest.items()])
    yield from capped([prefix(row) + hazard_words(hazard) for row, hazard in findings.hazards])
    counted = [
        f"{describe_row(values)}: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}"
        for values, outcomes in findings.tabulation
    ]
    yield from capped(counted)


def _gaps(findings: Findings) -> Iterator[str]:
    for gaps, opening in ((findings.skipped, "Skipped"), (findings.unanswered, "NO ANSWER for")):
        yield from capped([f"{opening} {plural(gap.rows, 'row')}: {gap.cause}" for gap in gaps], "trials.tsv")
    yield from capped([f"Warning: {warning}" for warning in findings.warnings])


def notable_verdicts(answer: Answer) -> list[str]:
    quiet = (Verdict.UNCHANGED, Verdict.NOT_COMPARABLE)
    changed = [
        each for each in answer.verdicts if each.lost or each.reworded or each.change.verdict not in quiet
    ]
    changed.sort(key=lambda each: not answer.fails_gate(each))
    return [f"{describe_row(each.row)}: {verdict_words(each)}" for each in changed[:_MOST_NOTABLE]]


def _comparison(answer: Answer, baseline: Baseline) -> Iterator[str]:
    counts = Counter(each.change.verdict for each in answer.verdicts)
    yield f"Against {baseline.campaign}: {', '.join(f'{count} {name}' for name, count in counts.items())}"
    yield from (f"  {line}" for line in capped(notable_verdicts(answer), "verdicts.tsv"))
    changes = [f"{each.part}: {each.was} -> {each.now}" for each in answer.stack_changes]
    yield "Changed in the stack:" if changes else "No change was seen in the stack"
    yield from (f"  {line}" for line in capped(changes))


def summary(answer: Answer) -> str:
    first_line = headline(answer)
    details = [
        *(_cases if answer.matrix.has_cases and not answer.matrix.bisected else _boundaries)(
            answer, first_line
        ),
        *_usage_errors(answer),
        *_trends(answer),
        *_gaps(answer.findings),
        *(_comparison(answer, answer.baseline) if answer.baseline else ()),
        measured_words(answer.provenance),
    ]
    lines = [f"{answer.matrix.name}: {first_line}", *(f"  {line}" for line in details if line)]
    return "".join(f"{one_line(line)}\n" for line in lines)
