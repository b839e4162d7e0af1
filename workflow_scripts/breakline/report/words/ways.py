"""Says where each of several errors strikes, and which failures did not repeat."""

from collections.abc import Iterator, Sequence

from breakline.engine.answers.answer import Answer
from breakline.kinds.ways import by_way
from breakline.model.outcomes import Outcome
from breakline.model.tools import Tool
from breakline.report.words.wording import VERBS, capped, case_words, shown
from breakline.store.measured import Measured
from breakline.text import clipped, first_few
from breakline.trial.judge.failures import own_message
from breakline.units import plural

_LONGEST_MESSAGE = 60
_MOST_WAYS = 4


def _case(answer: Answer, trial: Measured) -> str:
    axes = (axis for axis in answer.matrix.naming_axes if axis not in answer.shared)
    return case_words({axis: trial.values[axis] for axis in axes} or trial.values) or "the command"


def _where(answer: Answer, runs: Sequence[Measured]) -> str:
    cases, axis = list(dict.fromkeys(_case(answer, each) for each in runs)), answer.matrix.searched
    if len(cases) == 1:
        return f"seen only at {cases[0]}"
    if axis and axis in answer.matrix.numeric and len(answer.measured_rows) == 1:
        low, *_, high = sorted((each.values[axis] for each in runs), key=float)
        return f"seen from {axis}={shown(low)} to {shown(high)}"
    return f"seen at {plural(len(cases), 'point')}, such as {cases[0]}"


def way_lines(answer: Answer) -> Iterator[str]:
    """Yield each accident, and the place of each message where one outcome has several."""
    accidents = [
        f"One run at {_case(answer, each)} {VERBS[each.outcome]}, unlike its repeats: {each.diagnosis.cause}"
        for each in answer.inquiry.evidence
        if each.id in answer.inquiry.accidents
    ]
    yield from capped(accidents, "trials.tsv")
    ways = by_way(answer.inquiry.decisive_trials)
    outcomes = [outcome for outcome, _ in ways]
    for (outcome, _), runs in ways.items():
        if 1 < outcomes.count(outcome) <= _MOST_WAYS:
            message = clipped(own_message(runs[0].diagnosis), _LONGEST_MESSAGE)
            yield f'"{message}" in {plural(len(runs), "run")}, {_where(answer, runs)}'


def unrepeated_crashes(answer: Answer) -> Iterator[str]:
    """A crash runs again for its stack. If it then ends otherwise, the answer rests on a single run."""
    cases = []
    for trial in (each for each in answer.inquiry.decisive_trials if each.outcome is Outcome.CRASH):
        reruns = answer.store.examined(trial, Tool.PLAIN)
        again = [each.outcome for each in reruns if each.outcome.is_evidence]
        if again and Outcome.CRASH not in again and len(answer.store.evidence_at(trial.values)) == 1:
            cases.append(_case(answer, trial))
    if cases:
        yield f"but {first_few(cases)} did not crash when run again"
