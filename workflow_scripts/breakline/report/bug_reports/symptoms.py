"""Chooses the sign by which a bug report's script knows the failure."""

import math
import re
from itertools import combinations
from typing import NamedTuple

from breakline.masking import MASKED
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.carried_files import (
    Scrub,
)
from breakline.report.bug_reports.examples import Example
from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.store.printed_metrics import unit_to_convert_from
from breakline.study.expressions import REFERENCE, expression
from breakline.text import as_float, plain
from breakline.trial.judge.diagnosis import hidden_failure
from breakline.trial.judge.failures import own_message
from breakline.trial.judge.inner_failures import ANNOUNCED
from breakline.trial.judge.known_messages import regex
from breakline.trial.judge.printed import THEN
from breakline.trial.watch.output import captured, last_match

MARGIN = 0.05  # The script counts memory a little differently, and its two cases lie close to the limit.
_GAUGES = ("memory", "descriptors", "mappings", "threads")
_EXCEPTION_NAME = re.compile(r"\b[\w.]*(?:Error|Exception|Interrupt)\b")
_SHORTEST_PHRASE = 12
_OPENING = """\
import os, re, sys, types
from math import *
log, seconds, kept = open(sys.argv[1], errors="replace").read(), float(sys.argv[2]), sys.argv[3]
def quotient(a, b): return a // b if isinstance(a, int) and isinstance(b, int) and a % b == 0 else a / b
def metric(pattern):
    last = list(re.finditer(pattern, log, re.M))[-1]
    text = last.group(min(last.re.groups, 1))
    return int(text) if text.strip().lstrip("+-").isdecimal() else float(text)
"""


class Symptom(NamedTuple):
    kind: str  # The script cannot tell one that is "unseen".
    words: str
    sign: str | int = ""  # This is the pattern, the status, the least growth, or Python that exits with 1.
    gauge: str = "memory"
    with_status: bool = False  # The pattern counts only if the command fails too.
    in_files: bool = False
    pipefail: bool = False


def _is_judged_as_printed(results: StudyResults, trial: Measured, name: str, condition: str) -> bool:
    """The script reads plain numbers, and converts no unit."""
    log = plain(results.answer.store.log(trial.id, trial.end))
    printed = last_match(regex(results.matrix.study.metrics[name].pattern), log)
    unit, number = unit_to_convert_from(trial, name, condition), trial.number(name)
    is_plain = not printed or number is None or as_float(captured(printed)) == number
    return is_plain and (not unit or unit.factor == 1)


def _of_a_metric(results: StudyResults, failing: Measured, passing: Measured | None) -> Symptom:
    study = results.matrix.study
    text = failing.slow_metric or next(
        text for kind, text in study.fail_if.items() if kind == failing.outcome
    )
    formula = expression(text)
    names = sorted(name for name in formula.names if not name.startswith(REFERENCE))
    metrics = [name for name in names if name in study.metrics]
    if any(name.startswith("peak_") and name not in metrics for name in names) or (
        failing.slowdown and not passing
    ):
        return Symptom("unseen", "exceeds what this script cannot measure")
    trials = filter(None, (failing, passing))
    if not all(_is_judged_as_printed(results, each, name, text) for each in trials for name in metrics):
        return Symptom("unseen", f"gives {text}, in units or digits that this script does not convert")
    lines = [_OPENING, *(f"{name} = metric({study.metrics[name].pattern!r})" for name in metrics)]
    if failing.slowdown:
        factor, sides = f"{math.sqrt(failing.slowdown):.3g}", [f"({text})", "float(open(kept).read())"]
        worse, better = sides[::-1] if metrics and study.metrics[metrics[0]].better == "higher" else sides
        lines.append(f"if not os.path.exists(kept): sys.exit(0 * open(kept, 'w').write(repr({text})))")
        lines.append(f"sys.exit({worse} > {factor} * {better})")
        return Symptom(
            "metric", f"gives a {text} over {factor} times worse than the one that passes", "\n".join(lines)
        )
    theirs = sorted(name.removeprefix(REFERENCE) for name in formula.names - set(names))
    for case, trial in zip(("failing", "passing"), filter(None, (failing, passing)), strict=False):
        known, wanted = results.matrix.as_numbers(trial.trial.names), trial.trial.reference
        settings = [f"{name} = {known[name]!r}" for name in names if name in known]
        if theirs and (reference := results.answer.store.references.get(wanted.key) if wanted else trial):
            measured = ", ".join(f"{name}={reference.exact_number(name)!r}" for name in theirs)
            settings.append(f"reference = types.SimpleNamespace({measured})")
        lines.append(f"if sys.argv[4] == {case!r}: {'; '.join(settings) or 'pass'}")
    lines.append(f"sys.exit(bool({''.join(f'isnan({name}) or ' for name in metrics)}({formula.as_python})))")
    return Symptom("metric", f"gives {formula.text}", "\n".join(lines))


def _of_a_leak(failing: Measured) -> Symptom:
    if not (leak := next((leak for leak in failing.leaks if leak.resource in _GAUGES), None)):
        return Symptom("unseen", "leaks what this script cannot measure")
    # The script compares two moments 40% of the run apart, and asks for well under what is due.
    growth = 0.15 * leak.rate * (leak.measured_to - leak.measured_from)
    least = max(math.ceil(growth / (1024 if leak.resource == "memory" else 1)), 1)
    return Symptom("growth", f"keeps growing in {leak.resource}", least, leak.resource)


def _phrase(failing: Measured, log: str, scrub: Scrub) -> str:
    """Return the longest part of its message that stands on one line, with no number, path or name."""
    printed = re.sub(r"[^\S\n]+", " ", "\n".join([log, *dict(failing.end.written).values()]))
    message = scrub(own_message(failing.diagnosis).rpartition(THEN)[2])
    parts = map(str.split, re.split(rf"\S*(?:[\d/\\]|{MASKED}|\$|USER|HOST)\S*", message))
    runs = (
        " ".join(words[start:end]) for words in parts for start, end in combinations(range(len(words) + 1), 2)
    )
    return max(filter(printed.__contains__, runs), key=len, default="")


def _of_its_end(results: StudyResults, failing: Measured, log: str, scrub: Scrub) -> Symptom:
    status = failing.end.exit or 0
    phrase = _phrase(failing, log, scrub)
    if len(phrase) >= _SHORTEST_PHRASE:
        pattern = r"\s+".join(rf"\Q{word}\E" if not word.isalpha() else word for word in phrase.split())
        in_files = not failing.diagnosis.line
        return Symptom("pattern", f'says "{phrase}"', pattern, with_status=bool(status), in_files=in_files)
    if hidden := hidden_failure(failing.end, results.matrix.study.expected_failures):
        if ANNOUNCED.search(log):
            return Symptom("pattern", "has a process that fails, and goes on", ANNOUNCED.pattern)
        return Symptom(
            "hidden", "goes on after a failure that it does not print", pipefail=hidden.of == "stage"
        )
    if status and failing.trial.is_launched:  # Launchers differ in what they pass on.
        return Symptom("status", "exits with an error", "[1-9]*")
    if status:
        status = status if status > 0 else 128 - status
        return Symptom("status", f"exits with status {status}", status)
    if results.matrix.study.patterns.pass_:
        return Symptom("no_pass_line", "ends without the line that marks a pass")
    return Symptom("unseen", "fails in a way that only its output shows")


def symptom_of(results: StudyResults, example: Example, log: str, scrub: Scrub) -> Symptom:
    failing, outcome = example.failing, example.failing.outcome
    patterns, limit = results.matrix.study.patterns, failing.trial.settings.limits.memory
    if failing.divergence:
        return Symptom(
            "unseen", "writes other results than its reference, which this script does not compare"
        )
    if failing.by_metric:
        return _of_a_metric(results, failing, example.passing)
    if pattern := next((each for each in getattr(patterns, outcome) if regex(each).search(log)), None):
        return Symptom("pattern", f"prints a line that matches {pattern}", pattern)
    if failing.diagnosis.others_waited and (raised := _EXCEPTION_NAME.match(failing.diagnosis.quoted)):
        return Symptom("pattern", f"raises {raised[0]} on a rank, and the others wait", rf"\Q{raised[0]}\E\b")
    if outcome in (Outcome.HANG, Outcome.TIMEOUT):
        return Symptom("time", "is still running at the time limit")
    if failing.trial.job and (outcome is Outcome.LEAK or (outcome is Outcome.OOM and limit)):
        return Symptom("unseen", "uses what this script cannot measure in a job")
    if outcome is Outcome.OOM and limit and (failing.end.peak_memory or 0) >= (1 - MARGIN) * limit:
        return Symptom("memory", f"goes above {1 - MARGIN:.0%} of the memory limit")
    return _of_a_leak(failing) if outcome is Outcome.LEAK else _of_its_end(results, failing, log, scrub)
