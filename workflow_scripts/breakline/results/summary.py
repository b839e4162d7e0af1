"""The one sentence that answers a study, and the few lines printed when a run ends."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from breakline.results.files import one_line
from breakline.results.store import Store
from breakline.results.thresholds import Threshold
from breakline.results.wording import (
    VERBS,
    boundary_words,
    forecast_words,
    law_words,
    measured_words,
    verb_for,
)
from breakline.study.axes import names_in
from breakline.study.matrix import describe_row
from breakline.units import plural

_MOST_LINES = 10
_INTEREST = ("found", "band", "irregular", "all_fail", "incomplete", "all_pass")


def _words(threshold: Threshold) -> str:
    return boundary_words(
        threshold.status,
        threshold.axis,
        threshold.passes_at,
        threshold.fails_at,
        threshold.outcome,
        threshold.rule,
    )


def _labeller(store: Store) -> Any:
    """Names a row by the axes that tell it from the others; of axes that vary together, by as few as do."""
    matrix = store.matrix
    telling: set[str] = set()
    for key, table in matrix.study.matrix.items():
        for width in range(len(names_in(key)) + 1):
            if len({tuple(line[:width]) for line in table}) == len(table):
                telling |= set(names_in(key)[:width])
                break

    def label(row: Mapping[str, Any]) -> str:
        kept = {name: value for name, value in row.items() if name in telling}
        return f"{describe_row(kept)}: " if kept else ""

    return label


def _law_sentence(store: Store, law: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    def in_scope(row: Mapping[str, Any]) -> bool:
        return all(row[axis] in values for axis, values in law["holds_for"].items() if axis in row)

    rows = [each for each in found if in_scope(each.row) and each.trials]
    breaking = [each for each in rows if each.status == "found"]
    outcomes = Counter(each.outcome.name for each in store.trials() if in_scope(each.trial.values))
    sharp = bool(store.matrix.searched) and all(
        each.status in ("found", "all_pass", "all_fail") for each in rows
    )
    sharp &= not any(
        store.matrix.search(each.row).precision or store.matrix.search(each.row).step > 1
        for each in rows
        if sharp
    )
    # An axis makes no difference only if the boundary was seen at several of its values, and is no part of the law.
    used = law["quantities"][0]
    parts = (
        store.matrix.axes_behind(used)
        if used in store.matrix.study.quantities
        else set(used.replace("/", "*").split("*"))
    )
    whatever = [
        axis
        for axis in store.matrix.row_axes
        if axis not in store.matrix.numeric | parts
        and "itemsize" not in parts
        and len({each.row.get(axis) for each in breaking}) > 1
    ]
    return law_words(law, verb_for(outcomes), sharp=sharp, whatever=whatever)


def headline(store: Store, findings: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    outcomes, label = findings["outcomes"], _labeller(store)
    failures = sum(outcomes.get(kind, 0) for kind in VERBS)
    answered = failures + outcomes.get("pass", 0)
    laws = [findings["law"]] if findings["law"] else findings["laws_by_group"]
    failing = sorted(
        (each for each in found if each.outcome in VERBS), key=lambda each: _INTEREST.index(each.status)
    )
    if not answered:
        reasons = [*findings["unanswered"], *findings["skipped"]]
        return f"nothing was measured: {reasons[0]['cause']}" if reasons else "nothing was measured"
    if not failures:
        sentence = f"no failure in {plural(answered, 'trial')}"
    elif laws and all(each.status not in ("band", "irregular") for each in found):
        sentence = "; ".join(_law_sentence(store, law, found) for law in laws[:3])
    elif failures == answered:
        sentence = f"{verb_for(outcomes)} in every trial ({answered:,})"
    elif leak := next((leak for leak in findings["leaks"] if leak["forecast"]), None):
        sentence = f"{label(leak['row'])}leaks {leak['note']}"
    else:
        others = len({str(each.row) for each in failing}) - 1
        more = f" (and {plural(others, 'other row')} with failures)" if others > 0 else ""
        sentence = f"{label(failing[0].row)}{_words(failing[0])}{more}" if failing else verb_for(outcomes)
    if findings["unanswered"] or any(each.status == "incomplete" and each.trials for each in found):
        sentence += " (incomplete)"
    return sentence


def _capped(lines: Sequence[str], where: str) -> Iterator[str]:
    yield from lines[:_MOST_LINES]
    if len(lines) > _MOST_LINES:
        yield f"... and {len(lines) - _MOST_LINES:,} more in {where}"


def _comparison(comparison: Mapping[str, Any]) -> Iterator[str]:
    counts = ", ".join(f"{count} {verdict}" for verdict, count in comparison["verdicts"].items())
    yield f"Against {comparison['baseline']}: {counts}"
    yield from (f"  {line}" for line in _capped(comparison["notable"], "verdicts.tsv"))
    changes = [
        f"{change['part']}: {change['was']} -> {change['now']}" for change in comparison["stack_changes"]
    ]
    yield "Changed in the stack:" if changes else "No change was seen in the stack"
    yield from (f"  {line}" for line in _capped(changes, "findings.json"))


def summary(store: Store, findings: Mapping[str, Any], found: Sequence[Threshold]) -> str:
    label = _labeller(store)
    ordered = sorted((each for each in found if each.trials), key=lambda each: _INTEREST.index(each.status))
    if len(ordered) <= _MOST_LINES:
        ordered = [each for each in found if each.trials]
    rows = [f"{label(each.row)}{_words(each)}{each.fidelity and f' [{each.fidelity}]'}" for each in ordered]
    unreached = {(str(each.row), each.axis) for each in found if each.status == "all_pass"}
    forecasts = [
        each
        for each in findings["forecasts"]
        if each["meets_limit_at"] and (str(each["row"]), each["axis"]) in unreached
    ]
    hazards = [
        f"{label(each['row'])}fails at {each['rate']:.3g} per step ({each['interval'][0]:.3g} to {each['interval'][1]:.3g}); {each['note']}"
        for each in findings["hazards"]
    ]
    tabulation = [
        f"{describe_row(each['values'])}: "
        + ", ".join(f"{count} {name}" for name, count in each["outcomes"].items())
        for each in findings["tabulation"]
    ]
    details = [
        *_capped([row for row in rows if len(rows) > 1 or row != findings["headline"]], "thresholds.tsv"),
        *(
            [findings["law_note"]]
            if findings["law_note"] and len(rows) > 1 or findings["law"] and findings["law"]["hypothesis"]
            else []
        ),
        *_capped([label(each["row"]) + forecast_words(each) for each in forecasts], "findings.json"),
        *_capped(
            [f"{label(each['row'])}leaks {each['note']}" for each in findings["leaks"]], "findings.json"
        ),
        *_capped(
            [f"{row}: too short to show a leak" for row in findings["too_short_for_leaks"]], "trials.tsv"
        ),
        *_capped(hazards, "findings.json"),
        *_capped(tabulation, "findings.json"),
        *_capped(
            [f"Skipped {plural(each['rows'], 'row')}: {each['cause']}" for each in findings["skipped"]],
            "trials.tsv",
        ),
        *_capped(
            [
                f"NO ANSWER for {plural(each['rows'], 'row')}: {each['cause']}"
                for each in findings["unanswered"]
            ],
            "trials.tsv",
        ),
        *_capped([f"Warning: {warning}" for warning in findings["warnings"]], "findings.json"),
        *(_comparison(findings["comparison"]) if findings["comparison"] else ()),
        measured_words(findings),
    ]
    lines = [f"{store.matrix.name}: {findings['headline']}", *(f"  {line}" for line in details if line)]
    return "".join(f"{one_line(line)}\n" for line in lines)
