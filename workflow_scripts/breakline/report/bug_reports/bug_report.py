"""For each finding, a Markdown file for the upstream tracker and the script that goes with it."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from breakline.analysis.stack_changes import stack_of
from breakline.engine.answers.answer import Answer
from breakline.files import write_text
from breakline.kinds.quantities import evaluate
from breakline.leak_words import describe_leak
from breakline.model.boundaries import Row, Status
from breakline.model.outcomes import Outcome
from breakline.report import logs
from breakline.report.bug_reports.carried_files import Scrub
from breakline.report.bug_reports.examples import Example, failing_examples
from breakline.report.bug_reports.privacy import Anonymiser
from breakline.report.bug_reports.repro_script import ReproScript, variables_of
from breakline.report.markup import render
from breakline.report.study_results import StudyResults, values_of
from breakline.report.threshold_tables import threshold_table
from breakline.report.words.boundaries import law_note
from breakline.report.words.probes import explanation_lines, workaround_lines
from breakline.report.words.provenance import relevant_stack
from breakline.report.words.wording import VERBS, case_words
from breakline.store.measured import Measured
from breakline.study.schema import Limits
from breakline.text import describe_row, short_hash
from breakline.units import format_bytes, format_seconds, plural

MOST_CLEAN_ROWS = 8
_MOST_REPORTS, _MOST_THRESHOLDS, _MOST_ANSWERS = 20, 20, 8
_LONGEST_NAME = 60
_FIDELITY = {
    "original": "the reported software and class of hardware",
    "mechanism": "the same defect, reached another way",
    "analogue": "a like defect in other software, not the reported one",
    "control": "a row for comparison",
}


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


def _limits(limits: Limits) -> str:
    stall = limits.stall and f"{format_seconds(limits.stall)} without progress"
    memory = limits.memory and f"{format_bytes(limits.memory)} a node"
    return ", ".join(words for words in (format_seconds(limits.time), stall, memory) if words)


def _where_it_breaks(results: StudyResults, example: Example) -> Iterator[str]:
    headline, laws = results.conclusion, results.answer.inquiry.law_result
    yield from example.named.explanation
    if not example.named.explanation:
        caveats = "".join(f" ({each})" for each in headline.caveats)
        yield f"The study as a whole: {'; also '.join(headline.answers[:_MOST_ANSWERS])}{caveats}."
        if example.failing.leaks:
            yield from (f"It leaks {describe_leak(leak)}." for leak in example.failing.leaks)
        elif any(law.covers(example.failing.values) for law in laws.every):
            yield law_note(results.answer)
        elif laws.every:
            yield "The study's law is of other rows, and does not cover this failure."
        elif results.presenter.has_lanes:
            yield "No law was found for this failure."
    yield from (f"Warning: {each}." for each in results.findings.warnings)


def _versions(answer: Answer, failing: Measured) -> list[list[str]]:
    """Return those of the failing trial alone, less the variables that its command sets."""
    stack = stack_of(answer.store.used_fingerprints([failing])) or answer.provenance.stack
    own = {f"variable {name}" for name in variables_of(failing.trial)}
    return [["Part", "Version"], *(line for line in relevant_stack(answer, stack) if line[0] not in own)]


def _scrubbed(value: Any, scrub: Scrub) -> Any:
    return scrub(value) if isinstance(value, str) else [_scrubbed(each, scrub) for each in value]


def _write(results: StudyResults, example: Example, path: Path) -> None:
    answer, failing, passing = results.answer, example.failing, example.passing
    log, stacks = logs.log_of(answer.store, failing), logs.stacks_text(answer.store.stacks_of(failing))
    scrub = Anonymiser(answer, [log, stacks, failing.trial.shell(failing.trial.settings.command)])
    script = ReproScript(results, example, scrub)
    script_text = script.text(log)
    lines = [line for line in results.thresholds if line.trials]
    lines.sort(key=lambda line: (not line.row.items() <= failing.values.items(), line.fails_at is None))
    changed = {
        axis: value for axis, value in (passing or failing).values.items() if value != failing.values[axis]
    }
    named = [axis for axis in results.matrix.naming_axes if axis not in answer.shared]
    title = f"{VERBS[failing.outcome]} at {case_words({axis: failing.values[axis] for axis in named})}"
    if example.named.where:
        row = answer.prefix({axis: failing.values[axis] for axis in results.matrix.row_axes})
        title = f"{row}{VERBS[failing.outcome]} {example.named.where}"
    texts = {
        "title": f"{results.matrix.title}: {title}".removesuffix(" at "),
        "source": results.matrix.study.source,
        "cause": failing.diagnosis.cause,
        "all_values": ", ".join(f"{axis}={failing.values[axis]}" for axis in results.matrix.axes),
        "difference": describe_row(changed),
        "origins": explanation_lines(
            answer, [each for each in answer.explanations if each.values == failing.values]
        ),
        "workarounds": workaround_lines(
            answer, [each for each in answer.cures if each.outcome is failing.outcome]
        ),
        "law": _where_it_breaks(results, example),
        "thresholds": threshold_table(results, lines[:_MOST_THRESHOLDS]),
        "ruled_out": ruled_out(results, failing),
        "stacks": stacks,
        "versions": _versions(answer, failing),
    }
    text = render(
        "bug_report.md",
        **{name: _scrubbed(value, scrub) for name, value in texts.items()},
        name=f"{results.name}-{path.stem}",
        example=example,
        verb=VERBS[failing.outcome],
        fidelity_words=_FIDELITY.get(failing.fidelity),
        reference_command=failing.divergence
        and failing.trial.reference
        and script.as_typed(failing.trial.reference),
        limits=_limits(failing.trial.settings.limits),
        log=logs.excerpt(scrub(log), failing)[0],
        thresholds_left_out=max(len(lines) - _MOST_THRESHOLDS, 0),
        script=script,
        script_text=script_text,
    )
    write_text(path, text)
    write_text(path.with_suffix(".sh"), script_text)


def _name(results: StudyResults, example: Example, every: Sequence[Example]) -> str:
    """Name a report by its outcome, and by what tells it from the others with that outcome."""
    failing, matrix = example.failing, results.matrix
    rivals = [each.failing.values for each in every if each.failing.outcome is failing.outcome]
    axes = [axis for axis in matrix.naming_axes if len({each[axis] for each in rivals}) > 1]
    axes.sort(key=matrix.numeric.__contains__)  # Words name a bug better than sizes do.
    while axes and len({values_of(each, axes[:-1]) for each in rivals}) == len(rivals):
        axes.pop()
    apart = [f"{axis}-{short_hash(failing.values[axis])}" for axis in axes]
    words = "-".join([failing.outcome, *((len(rivals) > 1 and example.named.culprits) or apart)])
    return re.sub(r"\W+", "-", results.answer.store.mask(words))[:_LONGEST_NAME].strip("-")


def write_bug_reports(results: StudyResults, study: Path) -> None:
    examples, used = failing_examples(results)[:_MOST_REPORTS], Counter[str]()
    for example in examples:
        used[name := _name(results, example, examples)] += 1
        _write(
            results, example, study / "bug-reports" / f"{name}{f'-{used[name]}' if used[name] > 1 else ''}.md"
        )
