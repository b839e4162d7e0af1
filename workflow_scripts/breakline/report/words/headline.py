"""The sentence that answers a study, and the short list behind it."""

from breakline.engine.answers.answer import Answer
from breakline.model.boundaries import Status
from breakline.model.outcomes import Outcome, failures_in
from breakline.report.answers import failure_answers, quiet_answers
from breakline.report.words.wording import verb_for
from breakline.text import clipped
from breakline.units import plural

_LONGEST_CAUSE = 70
_LONGEST_PAIR = 110  # characters, up to which two findings share the headline


def answers(answer: Answer) -> list[str]:
    """At least one."""
    findings = answer.findings
    failures = failures_in(findings.outcomes)
    answered = failures + findings.outcomes[Outcome.PASS]
    if outage := answer.outage:
        return [
            f"broke in time, after trial {outage.number}: from then on every run failed, whatever its values"
        ]
    if not answered:
        reasons = [*findings.unanswered, *findings.skipped]
        return [f"nothing was measured: {reasons[0].cause}" if reasons else "nothing was measured"]
    if not failures:
        return quiet_answers(answer, answered)
    if (failures < answered or answer.matrix.has_cases) and (found := failure_answers(answer)):
        return found
    if any(each.strays for each in answer.thresholds):
        return [
            f"no failure that repeats in {plural(answered, 'trial')}, and {plural(failures, 'stray one')}"
        ]
    causes = {each.diagnosis.cause for each in answer.trials if each.outcome.is_failure}
    cause = causes.pop() if len(causes) == 1 and findings.outcomes[Outcome.ERROR] else ""
    why = f": {clipped(cause, _LONGEST_CAUSE)}" * bool(cause)
    return [f"{verb_for(findings.outcomes)} in {failures:,} of {plural(answered, 'trial')}{why}"]


def caveats(answer: Answer, sentence: str) -> list[str]:
    matrix, found = answer.matrix, list[str]()
    if (strays := sum(len(each.strays) for each in answer.thresholds)) and "stray" not in sentence:
        found.append(f"apart from stray failures at {plural(strays, 'value')}")
    for axis in matrix.free_axes if matrix.ceilings else ():
        if lasts := [ceiling[0] for row in matrix.rows if (ceiling := matrix.ceiling(row, axis))]:
            found.append(f"searched only up to {axis}={min(lasts, key=float)}")
    unfinished = any(each.status is Status.INCOMPLETE and each.trials for each in answer.thresholds)
    is_said = "incomplete:" in sentence or sentence.startswith(("broke in time", "nothing was"))
    return found + ["incomplete"] * (bool(answer.findings.unanswered or unfinished) and not is_said)


def headline(answer: Answer) -> str:
    first, *others = every = answers(answer)
    is_short = len(others) == 1 and len("; ".join(every)) <= _LONGEST_PAIR
    sentence = "; ".join(every) if is_short else first
    more = [f"and {plural(len(others), 'more finding')}"] * (bool(others) and not is_short)
    return sentence + "".join(f" ({each})" for each in (*more, *caveats(answer, sentence)))
