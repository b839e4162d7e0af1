"""summary.txt: a study's answers, and what stands behind them."""

import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from statistics import median

from breakline.analysis.leak_words import describe_leak
from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Row, Status
from breakline.model.outcomes import failures_in
from breakline.model.verdicts import Baseline, Verdict
from breakline.paths import BUILT_IN_STUDIES
from breakline.report.presenter import presenter_of
from breakline.report.words.claims import by_rows
from breakline.report.words.divergences import divergence_details
from breakline.report.words.headline import headline_of
from breakline.report.words.probes import bad_host_details, explanation_lines, place_lines, restart_words
from breakline.report.words.provenance import describe_changes, measured_words, shortfall_words, spent_words
from breakline.report.words.wording import FEW_LINES, capped, counted, excess_words, shown, verdict_words
from breakline.report.words.workarounds import workaround_lines
from breakline.store.nights import HISTORY
from breakline.text import describe_row, first_few, one_line
from breakline.units import format_bytes, plural

_MOST_NOTABLE = 20
_NOTABLE_HOURS = 0.1
_WIDEST_FORECAST = 10  # Its ends may differ by this factor.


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
        [rate.format(prefix(row), own.rate, *own.interval, own.note) for row, own in findings.hazards]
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
    yield from capped(
        [answer.prefix(each.values) + words for each in answer.trials if (words := restart_words(each))]
    )
    yield from _scaling(answer)
    yield from _trends(answer)


def cautions(answer: Answer) -> Iterator[str]:
    """Yield what the answers leave out."""
    findings = answer.findings
    for gaps, opening in ((findings.skipped, "Skipped"), (findings.unanswered, "NO ANSWER for")):
        yield from capped([f"{opening} {plural(gap.rows, 'row')}: {gap.cause}" for gap in gaps], "trials.tsv")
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


def _next_command(answer: Answer) -> str:
    if not (folder := answer.store.folder):
        return ""
    where = shlex.quote(str(folder.relative_to(Path.cwd()) if folder.is_relative_to(Path.cwd()) else folder))
    study, campaign = shlex.quote(answer.matrix.file or f"{answer.matrix.name}.yaml"), folder.parent.name
    if answer.matrix.study_file() == BUILT_IN_STUDIES / answer.matrix.file:
        study = answer.matrix.name
    if answer.findings.unanswered:
        return f"Next, once that is mended: breakline run {study} --campaign {campaign}"
    if answer.baseline and answer.baseline.campaign == HISTORY:
        return "Next, to see all nights: breakline history"
    if not failures_in(answer.findings.outcomes) and answer.matrix.study.workarounds is not None:
        return "Next, since no failure showed that could be cured: run it again with --repeats 20"
    if not failures_in(answer.findings.outcomes):
        return f"Next, after an upgrade: breakline run {study} --campaign {campaign}-2 --baseline {campaign}"
    if answer.explanations or answer.cures or answer.matrix.fewest_places:
        return f"Next, to send it on: cat {where}/bug-reports/*.md"
    return f"Next, to find the line at fault: breakline explain {where}"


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
        details += [_next_command(answer)]
    elif answer.findings.spent.node_hours >= _NOTABLE_HOURS:
        details.append(spent_words(answer.store))
    fresh = [line for line in dict.fromkeys(details) if line not in first_line]
    if not is_brief:
        fresh += workaround_lines(answer, answer.cures)
    return "".join(f"{one_line(line)}\n" for line in (first_line, *(f"  {line}" for line in fresh)))
