"""summary.txt: a study's answers, and what stands behind them."""

from collections import Counter
from collections.abc import Iterator

from breakline.analysis.leak_words import describe_leak
from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status
from breakline.model.findings import Findings
from breakline.model.verdicts import Baseline, Verdict
from breakline.report.presenter import presenter_of
from breakline.report.words.changes import describe_changes
from breakline.report.words.headline import headline_of
from breakline.report.words.hosts import bad_host_details
from breakline.report.words.origins import explanation_lines, place_lines
from breakline.report.words.spending import shortfall_words, spent_words
from breakline.report.words.wording import (
    capped,
    excess_words,
    forecast_words,
    hazard_words,
    measured_words,
    says_something,
    verdict_words,
)
from breakline.text import describe_row, one_line
from breakline.units import plural

_MOST_NOTABLE = 20
_NOTABLE_HOURS = 0.1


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
    if len({leak.forecast for leak in latest.values() if leak.forecast}) > 1:
        yield "Each forecast follows the line fitted to its own run, so those of one leak may differ a little"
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
    study = answer.matrix.study
    judged = study.deciding_metrics
    if undirected := [name for name, each in study.metrics.items() if not each.better and name not in judged]:
        yield f"  Not compared, for want of `better`: {', '.join(undirected)}"
    changes = [f"{each.part}: {each.was} -> {each.now}" for each in answer.stack_changes]
    yield "Changed in the stack:" if changes else "No change was seen in the stack"
    yield from (f"  {line}" for line in capped(changes))


def _behind_the_answers(answer: Answer, first_line: str) -> Iterator[str]:
    presenter = presenter_of(answer)
    yield from bad_host_details(answer)
    yield from place_lines(answer)
    yield from presenter.details()
    yield from capped([line for line in presenter.row_lines() if line != first_line], "thresholds.tsv")
    yield from presenter.remarks()
    yield from trends(answer)
    yield from _tabulation(answer.findings)


def summary(answer: Answer, *, is_brief: bool = False) -> str:
    """A brief one has the answers, and whatever is amiss."""
    headline = headline_of(answer)
    first_line = f"{answer.matrix.name}: {headline}"
    details = list(capped([f"Also: {each}" for each in headline.others]))
    details += explanation_lines(answer, answer.explanations)
    if not is_brief:
        details += _behind_the_answers(answer, str(headline))
    elif marks := sorted({each.fidelity for each in answer.trials if each.outcome.is_failure} - {""}):
        first_line += f" [{'/'.join(marks)}]"
    details += [*describe_changes(answer.store), *_gaps(answer.findings), shortfall_words(answer)]
    if answer.baseline:
        details += _comparison(answer, answer.baseline)
    if not is_brief or answer.findings.spent.node_hours >= _NOTABLE_HOURS:
        details.append(spent_words(answer.store))
    if not is_brief:
        details.append(measured_words(answer.provenance))
    lines = [first_line, *(f"  {line}" for line in details if line)]
    return "".join(f"{one_line(line)}\n" for line in lines)
