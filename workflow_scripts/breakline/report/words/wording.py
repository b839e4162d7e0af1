"""Puts findings into plain sentences, which claim no more than was measured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import Any

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import FAILURES_TO_AFFIRM, Excess, Hazard
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict
from breakline.text import assignment, one_line, short_hash
from breakline.units import format_apart, format_count

VERBS: dict[Outcome | None, str] = {
    Outcome.WRONG: "gives wrong results",
    Outcome.ERROR: "fails with an error",
    Outcome.CRASH: "crashes",
    Outcome.OOM: "runs out of memory",
    Outcome.HANG: "hangs",
    Outcome.TIMEOUT: "times out",
    Outcome.LEAK: "leaks",
    Outcome.SLOW: "is slow",
}
MOST_LINES = 10
FEW_LINES = 6


def shown(value: Value | float | None) -> str:
    return short_hash(value) if isinstance(value, str) else "?" if value is None else format_count(value)


def value_words(value: Value | None) -> str:
    """Return the text for a cell or a label."""
    return "" if value is None else one_line(shown(value))


def case_words(values: Mapping[str, Value]) -> str:
    return ", ".join(assignment(name, shown(value)) for name, value in values.items())


def capped(lines: Sequence[str], where: str = "findings.json", most: int = MOST_LINES) -> Iterator[str]:
    yield from lines[:most]
    if len(lines) > most:
        yield f"... and {len(lines) - most:,} more in {where}"


def _irregular_words(line: Threshold, verb: str) -> str:
    if line.fails_when:
        return f"{verb} when {line.axis} is {line.fails_when}"
    if len(set(line.zone)) == 2:
        return f"{verb} irregularly from {line.axis}={' to '.join(map(shown, line.zone))}"
    if line.axis and line.fails_at is not None:
        return f"{verb} irregularly, first seen at {line.axis}={shown(line.fails_at)}"
    return f"{verb} irregularly"


def threshold_words(line: Threshold) -> str:
    axis, verb = line.axis, VERBS.get(line.outcome, "fails")
    if line.status in (Status.ALL_PASS, Status.ALL_FAIL):
        how = "passes" if line.status is Status.ALL_PASS else verb
        what = f"value of {axis}" if axis.endswith("s") else axis
        return f"{how} at every {what} tried" if axis else how
    if line.status is Status.IRREGULAR:
        return _irregular_words(line, verb)
    if line.status is Status.BAND:
        if not axis or line.passes_at is None:
            return f"{verb} by chance"
        ends = f"{shown(line.passes_at)} and {shown(line.fails_at)}"
        whole = [end for end in line.ends if isinstance(end, int)]
        side = "below" if len(whole) == 2 and whole[1] < whole[0] else "from"
        return f"{verb} by chance, {side} somewhere between {axis}={ends}"
    sides = (("passes", line.passes_at), (verb, line.fails_at))
    bracket = ", ".join(f"{how} at {axis}={shown(end)}" for how, end in sides if axis and end is not None)
    if line.status is Status.FOUND:
        return bracket
    if bracket:
        return f"incomplete: so far {bracket}"
    return "skipped" if line.outcome is Outcome.SKIPPED else "no answer"


def full_note(line: Threshold) -> str:
    """Return its note for a table, which has room for the stretches that were not tried."""
    stretches = [
        f"from {shown(low)} to {shown(high)} among the {'failures' if fails else 'passes'}"
        for fails, low, high in line.untested
    ]
    return line.noting(f"widest untested stretch: {', '.join(stretches)}" if stretches else "").note


def listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), *words[-1:])))


def counted(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in counts.items())


def failing_stretches(lines: Sequence[Threshold]) -> list[tuple[int | None, int | None]]:
    """Return the ends of each stretch between exact boundaries. None stands for an end of the range."""
    edges = sorted(
        (int(each.fails_at or 0), int(each.fails_at or 0) < int(each.passes_at or 0)) for each in lines
    )
    stretches: list[tuple[int | None, int | None]] = []
    for value, is_last in edges:
        if not is_last:
            stretches.append((value, None))
        elif stretches:
            stretches[-1] = stretches[-1][0], value
        else:
            stretches.append((None, value))
    return stretches


def row_words(thresholds: Sequence[Threshold]) -> str:
    """Word each boundary in turn, but the two around a single value together."""
    parts = []
    for _, (first, *others) in groupby(thresholds, lambda each: (each.status, each.fails_at)):
        if others and first.status is Status.FOUND:
            beside = " and ".join(shown(each.passes_at) for each in (first, *others))
            verb = VERBS.get(first.outcome, "fails")
            parts.append(f"{verb} at {first.axis}={shown(first.fails_at)}, and passes at {beside}")
        else:
            parts += map(threshold_words, (first, *others))
    return "; ".join(parts)


def verb_for(outcomes: Counter[Outcome]) -> str:
    kinds = [kind for kind, _ in outcomes.most_common() if kind.is_failure]
    return " or ".join(VERBS[kind] for kind in kinds) if len(kinds) < 3 else "fails"


def excess_words(answer: Answer, excess: Excess) -> str:
    where = case_words({axis: excess.values[axis] for axis in answer.matrix.naming_axes})
    measured, limit = format_apart(excess.measured, excess.limit)
    return f"{excess.metric} is {measured}{where and f' at {where}'}, beyond its limit of {limit}"


def hazard_note(hazard: Hazard) -> str:
    return {
        "steady": "the failures fit a steady rate per step",
        "rising": "failure is likelier as a run goes on",
        "falling": "failure is likeliest early in a run",
        "one_step": f"every failure came at step {hazard.earliest_step or 0:.15g}",
        "unknown": f"telling whether the rate is steady takes {FAILURES_TO_AFFIRM} failures",
    }[hazard.course]


def side_words(side: Sequence[Threshold] | Counter[Outcome]) -> str:
    """Say what a row gave in one campaign."""
    if isinstance(side, Counter):
        return ", ".join(
            f"{outcome} x{count}" if side.total() > 1 else outcome for outcome, count in side.items()
        )
    return row_words(side)


def verdict_words(verdict: RowVerdict) -> str:
    change, was, now = verdict.change, side_words(verdict.was), side_words(verdict.now)
    sides = f" (was: {was}; now: {now})" if was != now else ""
    settle = f"; about {change.repeats_needed} repeats in both campaigns would settle it"
    return one_line(f"{change.verdict}: {change.reason}{sides}{settle if change.repeats_needed else ''}")


def verdict_cells(answer: Answer, verdict: RowVerdict) -> dict[str, object]:
    return {
        **vars(verdict.change),
        "was": side_words(verdict.was),
        "now": side_words(verdict.now),
        "fails_gate": "yes" if answer.fails_gate(verdict) else "no",
        "fidelity": answer.matrix.settings(verdict.row).fidelity,
        **verdict.row,
    }
