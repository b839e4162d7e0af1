"""The few lines printed for a study when a run ends."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from breakline.results.files import one_line
from breakline.results.thresholds import Threshold
from breakline.results.wording import forecast_words, hazard_words, measured_words
from breakline.study.matrix import Matrix, describe_row
from breakline.units import plural

_MOST_LINES = 10


def _capped(lines: Sequence[str], where: str = "findings.json") -> Iterator[str]:
    yield from lines[:_MOST_LINES]
    if len(lines) > _MOST_LINES:
        yield f"... and {len(lines) - _MOST_LINES:,} more in {where}"


def _row(matrix: Matrix, threshold: Threshold, headline: str) -> str:
    words = f"{matrix.prefix(threshold.row)}{threshold}{threshold.fidelity and f' [{threshold.fidelity}]'}"
    note = f"({threshold.note})" if threshold.note and matrix.searched else ""
    return note if words == headline else f"{words} {note}".rstrip()


def _boundaries(matrix: Matrix, findings: Mapping[str, Any], found: Sequence[Threshold]) -> Iterator[str]:
    measured = [each for each in found if each.trials]
    if len(measured) > _MOST_LINES:
        measured.sort(key=lambda each: each.interest)
    rows = [_row(matrix, each, findings["headline"]) for each in measured]
    yield from _capped(list(filter(None, rows)), "thresholds.tsv")
    law = findings["law"]
    if (law and law["hypothesis"]) or (len(rows) > 1 and any(each.status == "found" for each in found)):
        yield findings["law_note"]


def _trends(matrix: Matrix, findings: Mapping[str, Any], found: Sequence[Threshold]) -> Iterator[str]:
    unreached = {(str(each.row), each.axis) for each in found if each.status == "all_pass"}
    forecasts = [
        matrix.prefix(each["row"]) + forecast_words(each)
        for each in findings["forecasts"]
        if each["meets_limit_at"] and (str(each["row"]), each["axis"]) in unreached
    ]
    yield from _capped(forecasts)
    latest = {(matrix.prefix(each["row"]), each["resource"]): each["note"] for each in findings["leaks"]}
    yield from _capped([f"{row}leaks {note}" for (row, _), note in latest.items()])
    yield from _capped([matrix.prefix(each["row"]) + hazard_words(each) for each in findings["hazards"]])
    counted = [
        f"{describe_row(each['values'])}: {', '.join(f'{n} {name}' for name, n in each['outcomes'].items())}"
        for each in findings["tabulation"]
    ]
    yield from _capped(counted)


def _gaps(findings: Mapping[str, Any]) -> Iterator[str]:
    for kind, opening in (("skipped", "Skipped"), ("unanswered", "NO ANSWER for")):
        lines = [f"{opening} {plural(each['rows'], 'row')}: {each['cause']}" for each in findings[kind]]
        yield from _capped(lines, "trials.tsv")
    yield from _capped([f"Warning: {warning}" for warning in findings["warnings"]])


def _comparison(comparison: Mapping[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in comparison["verdicts"].items())
    yield f"Against {comparison['baseline']}: {counts}"
    yield from (f"  {line}" for line in _capped(comparison["notable"], "verdicts.tsv"))
    changes = [f"{each['part']}: {each['was']} -> {each['now']}" for each in comparison["stack_changes"]]
    yield "Changed in the stack:" if changes else "No change was seen in the stack"
    yield from (f"  {line}" for line in _capped(changes))


def summary(matrix: Matrix, findings: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    details = [
        *_boundaries(matrix, findings, found),
        *_trends(matrix, findings, found),
        *_gaps(findings),
        *(_comparison(findings["comparison"]) if findings["comparison"] else ()),
        measured_words(findings),
    ]
    lines = [f"{matrix.name}: {findings['headline']}", *(f"  {line}" for line in details if line)]
    return "".join(f"{one_line(line)}\n" for line in lines)
