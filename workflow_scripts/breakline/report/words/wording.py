"""Puts findings into plain sentences, which claim no more than was measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status, Threshold, Value
from breakline.model.findings import Hazard, Provenance, Trend
from breakline.model.laws import Law
from breakline.model.outcomes import Outcome
from breakline.model.verdicts import RowVerdict
from breakline.text import one_line, short_hash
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
_TIGHT = 1e-4  # a bracket so narrow, relative to its values, names the known limit at its end
_WIDEST_FORECAST = 10  # the ratio of its ends
_KEY_PACKAGES = ("python", "jax", "h5py", "mpi4py", "pocl")


def shown(value: Value | float | None) -> str:
    return short_hash(value) if isinstance(value, str) else "?" if value is None else format_count(value)


def value_words(value: Value | None) -> str:
    """For a cell or a label."""
    return "" if value is None else one_line(shown(value))


def threshold_words(threshold: Threshold) -> str:
    status = threshold.status
    axis = threshold.axis
    passes_at = threshold.passes_at
    fails_at = threshold.fails_at
    verb, rule = VERBS.get(threshold.outcome, "fails"), threshold.fails_when
    passes = f"passes at {axis}={shown(passes_at)}" if axis and passes_at is not None else ""
    fails = f"{verb} at {axis}={shown(fails_at)}" if axis and fails_at is not None else ""
    if status in (Status.ALL_PASS, Status.ALL_FAIL):
        return ("passes" if status is Status.ALL_PASS else verb) + (f" at every {axis} tried" if axis else "")
    if status is Status.BAND:
        between = f"from somewhere between {axis}={shown(passes_at)} and {shown(fails_at)}"
        return f"{verb} by chance" + (f", {between}" if passes else "")
    if status is Status.IRREGULAR:
        if rule:
            return f"{verb} when {axis} is {rule}"
        if len(set(threshold.zone)) == 2:
            return f"{verb} irregularly from {axis}={' to '.join(map(shown, threshold.zone))}"
        return f"{verb} irregularly" + (f", first seen at {axis}={shown(fails_at)}" if fails else "")
    bracket = ", ".join(filter(None, (passes, fails)))
    if status is Status.FOUND:
        return bracket
    return (
        f"incomplete: so far {bracket}"
        if bracket
        else "skipped"
        if threshold.outcome is Outcome.SKIPPED
        else "no answer"
    )


def row_words(thresholds: Sequence[Threshold]) -> str:
    """The two boundaries of a single value are told as one."""
    parts = []
    for _, alike in groupby(thresholds, lambda each: (each.status, each.fails_at)):
        first, *others = alike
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


def law_words(law: Law, verb: str, name: str, *, sharp: bool) -> str:
    """`sharp` where searches closed the bracket, so that "above" is known and not a guess."""
    cut = law.cuts[0]
    (passes, fails), side = format_apart(cut.passes_to, cut.fails_from), cut.failing_side
    gap = abs(cut.fails_from - cut.passes_to)
    if cut.passes_again_from is not None:
        return f"{verb} when {name} is {side} {passes}, and passes again from {shown(cut.passes_again_from)}"
    if not cut.exact:
        return f"{verb} from somewhere between {name} = {passes} and {fails}, where some pass"
    if not sharp and " " in name and name != cut.quantity:
        return f"{verb} when {name} is {fails} or {side}, and passes at {passes}"
    if not sharp:
        return f"{verb} at {name} = {fails} and {side}, and passes at {passes}"
    if law.limit == cut.fails_from and gap <= max(_TIGHT * abs(cut.fails_from), 1):
        return f"{verb} when {name} is {fails} or {side}"
    if law.hypothesis and law.hypothesis.within_bracket and law.limit != cut.passes_to:
        return f"{verb} when {name} is {side} about {shown(law.limit)}"
    return f"{verb} when {name} is {side} {passes}"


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
