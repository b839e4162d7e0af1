"""The sign by which a report's script knows its failure from any other."""

import math
import re
from typing import Any

from breakline.masking import MASKED
from breakline.model.outcomes import Outcome
from breakline.report.bug_reports.carried_files import Scrub
from breakline.report.bug_reports.examples import Example
from breakline.report.bug_reports.script_judge import judge_of
from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.study.trials import Trial
from breakline.trial.judge.complaints import THEN
from breakline.trial.judge.diagnosis import hidden_failure
from breakline.trial.judge.failures import own_message
from breakline.trial.judge.inner_failures import ANNOUNCED
from breakline.trial.judge.known_messages import regex

MARGIN = 0.05  # The script counts memory a little differently, and its two cases lie close to the limit.
_GAUGES = ("memory", "descriptors", "mappings", "threads")
_EXCEPTION_NAME = re.compile(r"\b[\w.]*(?:Error|Exception|Interrupt)\b")
_SHORTEST_PHRASE = 12
Symptom = dict[str, Any]


def _phrase(failing: Measured, scrub: Scrub, printed: list[str]) -> str:
    """Return the longest part of its message that stands on one line, with no number, path or name."""
    message, lines = (
        own_message(failing.diagnosis).rpartition(THEN)[2],
        [" ".join(line.split()) for line in printed],
    )
    parts = re.split(rf"\S*(?:[\d/\\]|{MASKED}|\$|USER|HOST)\S*", scrub(message))
    runs = (
        words[start:end]
        for words in map(str.split, parts)
        for start in range(len(words))
        for end in range(start + 1, len(words) + 1)
    )
    text = "\n".join(lines)
    return next((each for each in sorted(map(" ".join, runs), key=len, reverse=True) if each in text), "")


def _of_a_leak(failing: Measured) -> Symptom:
    if not (leak := next((leak for leak in failing.leaks if leak.resource in _GAUGES), None)):
        return {"kind": "unseen", "words": "leaks what this script cannot measure"}
    # The script compares two moments 40% of the run apart, and asks for well under what is due.
    growth = 0.15 * leak.rate * (leak.measured_to - leak.measured_from)
    least = max(math.ceil(growth / (1024 if leak.resource == "memory" else 1)), 1)
    return {
        "kind": "growth",
        "gauge": leak.resource,
        "least": least,
        "words": f"keeps growing in {leak.resource}",
    }


def _of_its_end(results: StudyResults, failing: Measured, log: str, scrub: Scrub) -> Symptom:
    printed = "\n".join([log, *dict(failing.end.written).values()]).split("\n")
    if len(phrase := _phrase(failing, scrub, printed)) >= _SHORTEST_PHRASE:
        pattern = r"\s+".join(rf"\Q{word}\E" if not word.isalpha() else word for word in phrase.split())
        return {
            "kind": "pattern",
            "pattern": pattern,
            "words": f'says "{phrase}"',
            "with_status": bool(failing.end.exit),
            "in_files": not failing.diagnosis.line,
        }
    if hidden := hidden_failure(failing.end, results.matrix.study.expected_failures):
        if ANNOUNCED.search(log):
            return {
                "kind": "pattern",
                "pattern": ANNOUNCED.pattern,
                "words": "has a process that fails, and goes on",
            }
        return {
            "kind": "hidden",
            "pipefail": hidden.of == "stage",
            "words": "goes on after a failure that it does not print",
        }
    status = failing.end.exit or 0
    if status and failing.trial.is_launched:  # Launchers differ in what they pass on.
        return {"kind": "status", "status": "[1-9]*", "words": "exits with an error"}
    if status:
        status = status if status > 0 else 128 - status
        return {"kind": "status", "status": status, "words": f"exits with status {status}"}
    if results.matrix.study.patterns.pass_:
        return {"kind": "no_pass_line", "words": "ends without the line that marks a pass"}
    return {"kind": "unseen", "words": "fails in a way that only its output shows"}


def symptom_of(results: StudyResults, example: Example, trial: Trial, log: str, scrub: Scrub) -> Symptom:
    failing, outcome = example.failing, example.failing.outcome
    patterns, limit = results.matrix.study.patterns, trial.settings.limits.memory
    if failing.divergence:
        return {
            "kind": "unseen",
            "words": "writes other results than its reference, which this script does not compare",
        }
    if failing.by_metric:
        if judge := judge_of(results, failing, example.passing):
            return {"kind": "metric", "code": judge[0], "words": judge[1]}
        return {"kind": "unseen", "words": "exceeds what this script cannot measure"}
    if pattern := next((each for each in getattr(patterns, outcome) if regex(each).search(log)), None):
        return {"kind": "pattern", "pattern": pattern, "words": f"prints a line that matches {pattern}"}
    if failing.diagnosis.others_waited and (raised := _EXCEPTION_NAME.match(failing.diagnosis.quoted)):
        words = f"raises {raised[0]} on a rank, and the others wait"
        return {"kind": "pattern", "pattern": rf"\Q{raised[0]}\E\b", "words": words}
    if outcome in (Outcome.HANG, Outcome.TIMEOUT):
        return {"kind": "time", "words": "is still running at the time limit"}
    if trial.job and (outcome is Outcome.LEAK or (outcome is Outcome.OOM and limit)):
        return {"kind": "unseen", "words": "uses what this script cannot measure in a job"}
    if outcome is Outcome.OOM and limit and (failing.end.peak_memory or 0) >= (1 - MARGIN) * limit:
        return {"kind": "memory", "words": f"goes above {1 - MARGIN:.0%} of the memory limit"}
    return _of_a_leak(failing) if outcome is Outcome.LEAK else _of_its_end(results, failing, log, scrub)
