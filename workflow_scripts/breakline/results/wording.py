"""Puts findings into plain sentences, which claim no more than was measured."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from breakline.study.values import Value
from breakline.units import format_bytes, format_count, plural

VERBS = {
    "wrong": "gives wrong results",
    "error": "fails with an error",
    "crash": "crashes",
    "oom": "runs out of memory",
    "hang": "hangs",
    "timeout": "times out",
    "leak": "leaks",
}
_KEY_PACKAGES = ("python", "jax", "h5py", "mpi4py", "pocl")


def shown(value: Value | float | None) -> str:
    return value if isinstance(value, str) else "?" if value is None else format_count(value)


def boundary_words(
    status: str, axis: str, passes_at: Value | None, fails_at: Value | None, outcome: str, rule: str = ""
) -> str:
    verb = VERBS.get(outcome, "fails")
    passes = f"passes at {axis}={shown(passes_at)}" if axis and passes_at is not None else ""
    fails = f"{verb} at {axis}={shown(fails_at)}" if axis and fails_at is not None else ""
    if status in ("all_pass", "all_fail"):
        return ("passes" if status == "all_pass" else verb) + (f" at every {axis} tried" if axis else "")
    if status == "band":
        between = f"from somewhere between {axis}={shown(passes_at)} and {shown(fails_at)}"
        return f"{verb} by chance" + (f", {between}" if passes else "")
    if status == "irregular":
        return (
            f"{verb} when {axis} is {rule}"
            if rule
            else f"{verb} irregularly" + (f", first seen at {axis}={shown(fails_at)}" if fails else "")
        )
    bracket = ", ".join(filter(None, (passes, fails)))
    if status == "found":
        return bracket
    return f"incomplete: so far {bracket}" if bracket else "skipped" if outcome == "skipped" else "no answer"


def verb_for(outcomes: Mapping[str, int]) -> str:
    kinds = [kind for kind, _ in Counter(outcomes).most_common() if kind in VERBS]
    return " or ".join(VERBS[kind] for kind in kinds) if len(kinds) < 3 else "fails"


def law_words(law: Mapping[str, Any], verb: str, *, sharp: bool, whatever: Sequence[str] = ()) -> str:
    """`sharp` where searches closed the bracket, so that "above" is known and not a guess."""
    cut = law["cuts"][0]
    name, passes, fails = cut["quantity"], shown(cut["passes_to"]), shown(cut["fails_from"])
    side = "above" if cut["failing_side"] == "above" else "below"
    if cut["passes_again_from"] is not None:
        where = f"when {name} is {side} {passes}, and passes again from {shown(cut['passes_again_from'])}"
    elif sharp and cut["exact"] and law["limit"] == cut["fails_from"]:
        where = f"when {name} is {fails} or {side}"
    elif (
        sharp
        and cut["exact"]
        and law["hypothesis"]
        and law["hypothesis"]["within_bracket"]
        and law["limit"] != cut["passes_to"]
    ):
        where = f"when {name} is {side} about {shown(law['limit'])}"
    elif sharp and cut["exact"]:
        where = f"when {name} is {side} {passes}"
    else:
        where = f"at {name} = {fails} and {side}, and passes at {passes}"
    scope = " and ".join(
        f"{axis} {' or '.join(map(str, values))}" for axis, values in law["holds_for"].items()
    )
    free = [axis for axis in whatever if axis not in law["holds_for"]]
    opening, ending = scope and f"with {scope}, ", ", whatever the " + " or ".join(free) if free else ""
    return f"{opening}{verb} {where}{ending}"


def stack_words(stack: Mapping[str, Sequence[str]]) -> str:
    """The parts that the trials were seen to use."""
    libraries = [("", "mpi"), ("HDF5 ", "hdf5"), *((f"{name} ", f"package {name}") for name in _KEY_PACKAGES)]
    labelled = [("", "gpu"), ("driver ", "driver"), ("CUDA ", "cuda")]
    labelled += [(label, part) for label, part in libraries if part.split()[-1] in stack.get("loaded", ())]
    labelled += [("modules ", "modules"), ("Linux ", "kernel")]
    return ", ".join(label + "/".join(stack[part]) for label, part in labelled if part in stack)


def measured_words(findings: Mapping[str, Any]) -> str:
    if not findings["measured"]:
        return ""
    first, last = (moment[:16].replace("T", " ") for moment in findings["measured"])
    hosts = findings["hosts"]
    where = ", ".join(hosts) if len(hosts) <= 4 else plural(len(hosts), "host")
    when = last if first == last else f"{first} to {last.removeprefix(first[:11])}"
    return f"Measured {when} UTC on {where}: {stack_words(findings['stack'])}"


def forecast_words(forecast: Mapping[str, Any]) -> str:
    amount = format_bytes if forecast["metric"].endswith("memory") else shown
    low, high = ("never" if end is None else f"{end:.3g}" for end in forecast["interval"])
    return (
        f"forecast: {forecast['metric']} ({forecast['model']}) "
        f"meets its limit of {amount(forecast['limit'])} "
        f"near {forecast['axis']}={forecast['meets_limit_at']:.3g} ({low} to {high})"
    )


def hazard_words(hazard: Mapping[str, Any]) -> str:
    low, high = hazard["interval"]
    return f"fails at a rate of {hazard['rate']:.3g} per step ({low:.3g} to {high:.3g}); {hazard['note']}"
