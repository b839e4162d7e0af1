"""Puts findings into plain sentences, which claim no more than was measured."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Excess, Hazard, Provenance, Trend
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict
from breakline.text import assignment, one_line, short_hash
from breakline.units import format_apart, format_bytes, format_count, plural, timestamp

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
_WIDEST_FORECAST = 10  # the ratio of its ends
_KEY_PACKAGES = ("python", "jax", "h5py", "mpi4py", "pocl")


def shown(value: Value | float | None) -> str:
    return short_hash(value) if isinstance(value, str) else "?" if value is None else format_count(value)


def value_words(value: Value | None) -> str:
    """For a cell or a label."""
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
        return f"{how} at every {axis} tried" if axis else how
    if line.status is Status.IRREGULAR:
        return _irregular_words(line, verb)
    if line.status is Status.BAND:
        if not axis or line.passes_at is None:
            return f"{verb} by chance"
        ends = f"{shown(line.passes_at)} and {shown(line.fails_at)}"
        return f"{verb} by chance, from somewhere between {axis}={ends}"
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


def told_together(thresholds: Sequence[Threshold]) -> list[list[Threshold]]:
    """The two boundaries of a single value, and each other one by itself."""
    groups = []
    for (status, _), group in groupby(thresholds, lambda each: (each.status, each.fails_at)):
        alike = list(group)
        groups += [alike] if status is Status.FOUND else [[each] for each in alike]
    return groups


def row_words(thresholds: Sequence[Threshold]) -> str:
    parts = []
    for first, *others in told_together(thresholds):
        if others:
            beside = " and ".join(shown(each.passes_at) for each in (first, *others))
            verb = VERBS.get(first.outcome, "fails")
            parts.append(f"{verb} at {first.axis}={shown(first.fails_at)}, and passes at {beside}")
        else:
            parts.append(threshold_words(first))
    return "; ".join(parts)


def verb_for(outcomes: Counter[Outcome]) -> str:
    kinds = [kind for kind, _ in outcomes.most_common() if kind.is_failure]
    return " or ".join(VERBS[kind] for kind in kinds) if len(kinds) < 3 else "fails"


def excess_words(answer: Answer, excess: Excess) -> str:
    where = case_words({axis: excess.values[axis] for axis in answer.matrix.naming_axes})
    measured, limit = format_apart(excess.measured, excess.limit)
    return f"{excess.metric} is {measured}{where and f' at {where}'}, beyond its limit of {limit}"


def extrapolation_words(spans: Mapping[str, tuple[Value, Value]]) -> str:
    tried = " and ".join(f"{axis}={shown(low)} to {shown(high)}" for axis, (low, high) in spans.items())
    return tried and f"this is an extrapolation: the trials cover only {tried}"


def stack_words(stack: Mapping[str, Sequence[str]]) -> str:
    """The parts that the trials were seen to use."""
    libraries = [("", "mpi"), ("HDF5 ", "hdf5"), *((f"{name} ", f"package {name}") for name in _KEY_PACKAGES)]
    labelled = [("", "gpu"), ("driver ", "driver"), ("CUDA ", "cuda")]
    labelled += [(label, part) for label, part in libraries if part.split()[-1] in stack.get("loaded", ())]
    labelled += [("modules ", "modules"), ("Linux ", "kernel")]
    return ", ".join(label + "/".join(stack[part]) for label, part in labelled if part in stack)


def measured_words(provenance: Provenance) -> str:
    if not provenance.span:
        return ""
    first, last = (timestamp(moment)[:16].replace("T", " ") for moment in provenance.span)
    hosts = provenance.hosts
    where = ", ".join(hosts) if len(hosts) <= 4 else plural(len(hosts), "host")
    when = last if first == last else f"{first} to {last.removeprefix(first[:11])}"
    return f"Measured {when} UTC" + (f" on {where}: {stack_words(provenance.stack)}" if hosts else "")


def says_something(forecast: Trend) -> bool:
    low, high = forecast.interval
    return bool(forecast.meets_limit_at and low and high and high <= _WIDEST_FORECAST * low)


def forecast_words(forecast: Trend) -> str:
    amount = format_bytes if forecast.metric.endswith("memory") else shown
    low, at, high = (
        shown(float(f"{each or 0:.3g}"))
        for each in (forecast.interval[0], forecast.meets_limit_at, forecast.interval[1])
    )
    meets = f"meets its limit of {amount(forecast.limit or 0)} near {forecast.axis}={at} ({low} to {high})"
    return f"forecast: {forecast.metric} ({forecast.model}) {meets}"


def hazard_words(hazard: Hazard) -> str:
    low, high = hazard.interval
    return f"fails at a rate of {hazard.rate:.3g} per step ({low:.3g} to {high:.3g}); {hazard.note}"


def side_words(side: Sequence[Threshold] | Counter[Outcome]) -> str:
    """What a row gave in one campaign."""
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
