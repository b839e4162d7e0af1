"""summary.txt: a study's answers, and what stands behind them."""

from collections import Counter
from collections.abc import Iterator, Sequence

from breakline.engine.answers.answer import Answer
from breakline.engine.rechecks.changes import describe_changes
from breakline.model.boundaries import Row, Status, Threshold
from breakline.model.findings import Findings
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import Baseline, Verdict
from breakline.report.answers import excess_words
from breakline.report.case_words import case_words, smallest_details
from breakline.report.words.headline import answers, headline
from breakline.report.words.scopes import scope_of, scope_words
from breakline.report.words.wording import (
    forecast_words,
    hazard_words,
    measured_words,
    says_something,
    threshold_words,
    verdict_words,
)
from breakline.study.trials import describe_row
from breakline.text import one_line, short_hash
from breakline.trial.judge.diagnosis import describe_leak
from breakline.units import plural

_MOST_LINES = 10
_MOST_NOTABLE = 20
_MOST_GROUPED = 200


def capped(lines: Sequence[str], where: str = "findings.json", most: int = _MOST_LINES) -> Iterator[str]:
    yield from lines[:most]
    if len(lines) > most:
        yield f"... and {len(lines) - most:,} more in {where}"


def _row_words(answer: Answer, line: Threshold) -> str:
    mark = line.fidelity and f" [{line.fidelity}]"
    is_noted = answer.matrix.free_axes or line.strays or line.outcome is Outcome.SLOW
    return f"{threshold_words(line)}{mark}" + f" ({line.note})" * bool(line.note and is_noted)


def _boundaries(answer: Answer, first_line: str) -> Iterator[str]:
    """Rows with the same answer share a line."""
    measured, alike = [each for each in answer.thresholds if each.trials], dict[str, list[Row]]()
    if len(measured) > _MOST_LINES:
        measured.sort(key=lambda each: each.status.order)
    for line in measured:
        alike.setdefault(_row_words(answer, line), []).append(line.row)
    lines: list[str] = []
    for words, rows in alike.items():
        if (
            1 < len(rows) <= _MOST_GROUPED
            and len(lines) < _MOST_LINES
            and (scope := scope_of(answer, rows)) is not None
        ):
            every = "every row" + " that ran" * (len(answer.measured_rows) < len(answer.matrix.rows))
            lines.append(f"{scope_words(answer, scope, ', ') or every}: {words}")
        else:
            lines += [answer.prefix(row) + words for row in rows]
    yield from capped([each for each in lines if each != first_line], "thresholds.tsv")
    laws, any_found = answer.findings.laws, any(each.status is Status.FOUND for each in measured)
    if (laws.law and laws.law.hypothesis) or (len(measured) > 1 and any_found and not answer.matrix.bisected):
        yield laws.note


def _kinds(answer: Answer) -> Iterator[str]:
    """An example of each way of failing, where a frontier does not tell them apart."""
    for frontier in answer.findings.frontiers[:_MOST_LINES]:
        if len(frontier.outcomes) > 1 or frontier.status is Status.IRREGULAR:
            failures = [each for each in answer.store.evidence(frontier.row) if each.outcome.is_failure]
            for outcome in frontier.outcomes:
                own = [each for each in failures if each.outcome is outcome]
                example = case_words({axis: own[-1].values[axis] for axis in frontier.axes})
                yield (
                    f"{answer.prefix(frontier.row)}{outcome} in {plural(len(own), 'trial')}, such as "
                    f"{example} ({own[-1].diagnosis.cause})"
                )
            if frontier.status is Status.IRREGULAR and Outcome.ERROR in frontier.outcomes:
                yield "If an error only refuses its values, mark it as `skipped` or `exclude` them"


def _skips(answer: Answer) -> Iterator[str]:
    """In rows that do have an answer."""
    rows = answer.measured_rows if answer.matrix.free_axes and not answer.matrix.bisected else []
    if skips := [
        each for row in rows for each in answer.store.observed(row) if each.outcome is Outcome.SKIPPED
    ]:
        example = f"{case_words(skips[-1].values)}: {skips[-1].diagnosis.cause}"
        yield f"Went round {plural(len(skips), 'skipped trial')}, such as {example}"


def case_details(answer: Answer) -> Iterator[str]:
    """Of shrinks and frontiers."""
    findings = answer.findings
    for case in findings.smallest[:_MOST_LINES]:
        yield from (answer.prefix(case.row) + line for line in smallest_details(case))
    for frontier in (
        each for each in findings.frontiers[:_MOST_LINES] if each.status is Status.FOUND and not each.cuts
    ):
        points = "; ".join(
            case_words(fails) for _, fails in frontier.curve[:: len(frontier.curve) // _MOST_LINES + 1]
        )
        yield f"{answer.prefix(frontier.row)}It begins to fail at {points}"
    for frontier in (each for each in findings.frontiers[:_MOST_LINES] if each.strays):
        points = f"{plural(len(frontier.strays), 'point')}, such as {case_words(frontier.strays[0])}"
        yield f"{answer.prefix(frontier.row)}Runs disagreed at {points}"
    if len(answer.measured_rows) > 1 and answer.matrix.study.shrink:
        cleared = (each for each in answer.thresholds if each.status is Status.ALL_PASS)
        yield from capped(
            [
                answer.prefix({axis: each.row[axis] for axis in answer.matrix.row_axes}) + each.note
                for each in cleared
            ]
        )
    for change in (each for each in findings.versions[:1] if each.subject and not each.is_exact):
        history = answer.matrix.histories[change.axis]
        subjects = dict(zip(history.names, history.subjects, strict=True))
        yield from capped([f"It may be {short_hash(name)}: {subjects[name]}" for name in change.suspects])
    yield from _kinds(answer)
    yield from capped(
        [f"{answer.prefix(each.row)}Cause: {each.cause}" for each in findings.versions if each.cause][:1]
    )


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


def trends(answer: Answer) -> Iterator[str]:
    findings, prefix = answer.findings, answer.prefix
    unreached = {(str(each.row), each.axis) for each in answer.thresholds if each.status is Status.ALL_PASS}
    forecasts = (
        each
        for each in findings.forecasts
        if says_something(each) and (str(each.row), each.axis) in unreached
    )
    yield from capped([prefix(each.row) + forecast_words(each) for each in forecasts])
    yield from capped([excess_words(answer, each) for each in findings.beyond_limits])
    latest = {(prefix(each.row), each.leak.resource): each.leak for each in findings.leaks}
    yield from capped([f"{row}leaks {describe_leak(leak)}" for (row, _), leak in latest.items()])
    yield from capped([prefix(row) + hazard_words(hazard) for row, hazard in findings.hazards])


def _tabulation(findings: Findings) -> Iterator[str]:
    counted = [
        f"{describe_row(values)}: {', '.join(f'{count} {outcome}' for outcome, count in outcomes.items())}"
        for values, outcomes in findings.tabulation
    ]
    return capped(counted)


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


def listed_answers(answer: Answer, first_line: str) -> list[str]:
    """Those that the headline has no room for."""
    return [each for each in answers(answer) if each not in first_line]


def summary(answer: Answer, *, is_brief: bool = False) -> str:
    """A brief one has the answers, and whatever is amiss."""
    first_line, matrix = headline(answer), answer.matrix
    law = answer.findings.laws.law
    behind = [
        *case_details(answer),
        *(
            _boundaries(answer, first_line)
            if not matrix.has_cases or matrix.bisected
            else [answer.findings.laws.note] * bool(law and law.hypothesis)
        ),
        *_usage_errors(answer),
        *_skips(answer),
        *trends(answer),
        *_tabulation(answer.findings),
    ]
    details = [
        *capped([f"Also: {each}" for each in listed_answers(answer, first_line)]),
        *([] if is_brief else behind),
        *describe_changes(answer.store),
        *_gaps(answer.findings),
        *(_comparison(answer, answer.baseline) if answer.baseline else ()),
        *([] if is_brief else [measured_words(answer.provenance)]),
    ]
    marks = sorted({each.fidelity for each in answer.trials if each.outcome.is_failure} - {""})
    fidelity = f" [{'/'.join(marks)}]" * bool(is_brief and marks)
    lines = [f"{matrix.name}: {first_line}{fidelity}", *(f"  {line}" for line in details if line)]
    return "".join(f"{one_line(line)}\n" for line in lines)
