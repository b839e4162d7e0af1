"""What a study's trials rule out as the cause of one of its failures."""

from collections.abc import Iterator

from breakline.kinds.quantities import evaluate
from breakline.model.boundaries import Row, Status
from breakline.model.outcomes import Outcome
from breakline.report.study_results import StudyResults
from breakline.store.measured import Measured
from breakline.text import describe_row
from breakline.units import plural

MOST_CLEAN_ROWS = 8


def _is_same_bug(results: StudyResults, one: Measured, other: Measured) -> bool:
    """Two bugs may well die with one message. Their laws, their kinds of boundary or their stacks differ."""
    store, laws = results.answer.store, results.answer.inquiry.law_result.every
    if not one.failure.is_same(other.failure) or any(
        law.covers(one.values) != law.covers(other.values) for law in laws
    ):
        return False
    places = [{group.where for group in store.stacks_of(trial)} for trial in (one, other)]
    if all(places) and places[0].isdisjoint(places[1]):
        return False
    irregular = [line.row.items() for line in results.thresholds if line.status is Status.IRREGULAR]
    return any(row <= one.values.items() for row in irregular) == any(
        row <= other.values.items() for row in irregular
    )


def ruled_out_quantities(results: StudyResults) -> list[str]:
    """An axis may decide by a rule, though no limit on it does."""
    by_rule = {line.axis for line in results.thresholds if line.status is Status.IRREGULAR}
    return [name for name in results.answer.inquiry.law_result.ruled_out if name not in by_rule]


def _came_as_far(results: StudyResults, failing: Measured, row: Row) -> bool:
    """Tell whether a row was tried where the law would have it fail. Else its passes prove nothing."""
    if not (law := next((each for each in results.laws if each.covers(failing.values)), None)):
        return True
    cut = law.cuts[0]
    tried = (each for each in results.trials if row.items() <= each.values.items())
    reached = [evaluate(results.matrix, cut.quantity, each.values) for each in tried]
    sign = 1 if cut.failing_side == "above" else -1
    return any(value is None or sign * value >= sign * cut.fails_from for value in reached)


def ruled_out(results: StudyResults, failing: Measured) -> Iterator[str]:
    """Other ways of failing say nothing of this one."""
    failures = [each for each in results.answer.inquiry.decisive_trials if each.outcome.is_failure]
    alike = [each for each in failures if _is_same_bug(results, each, failing)]
    if len(alike) == len(failures) and (rivals := ruled_out_quantities(results)):
        yield f"None of these alone divides the passes from the failures: {', '.join(rivals)}."
    for axis in results.matrix.row_naming_axes(beside=[results.across]):
        tried = {row.values[axis] for row in results.rows if row.trials}
        if len(tried) > 1 and tried == {each.values[axis] for each in alike}:
            yield f"It is not confined to one {axis}: each of the {len(tried)} tried has this failure."
    beside = [results.across] if results.matrix.free_axes or results.across in results.matrix.numeric else []
    groups = results.groups(*beside)
    clean = [group for group in groups if {row.outcome for row in group.rows} == {Outcome.PASS}]
    clean = [group for group in clean if _came_as_far(results, failing, group.key)]
    for group in clean[:MOST_CLEAN_ROWS]:
        trials = plural(sum(row.trials for row in group.rows), "trial")
        yield f"No failure with {describe_row(group.key)} ({trials})."
    if len(clean) > MOST_CLEAN_ROWS:
        yield f"No failure in {plural(len(clean) - MOST_CLEAN_ROWS, 'more row')}."
