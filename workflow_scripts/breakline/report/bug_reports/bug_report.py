"""For each finding, a Markdown file for the upstream tracker and the script that goes with it."""

import getpass
import re
from collections import Counter
from contextlib import suppress
from pathlib import Path

from breakline.analysis.leak_words import describe_leak
from breakline.analysis.stack_changes import stack_of
from breakline.files import write_text
from breakline.report import logs
from breakline.report.bug_reports.carried_files import Scrub
from breakline.report.bug_reports.culprits_alone import with_culprits_alone
from breakline.report.bug_reports.examples import Example, failing_examples
from breakline.report.bug_reports.privacy import Anonymiser
from breakline.report.bug_reports.repro_script import (
    exports,
    repro_script,
    shell_line,
)
from breakline.report.bug_reports.ruled_out import ruled_out
from breakline.report.markup import render
from breakline.report.stack_table import relevant_stack
from breakline.report.study_results import StudyResults, values_of
from breakline.report.threshold_tables import Table, as_markdown, threshold_table
from breakline.report.words.laws import law_note
from breakline.report.words.origins import explanation_lines
from breakline.report.words.wording import VERBS, case_words
from breakline.report.words.workarounds import workaround_lines
from breakline.store.measured import Measured
from breakline.study.trials import Trial
from breakline.text import describe_row, one_line, short_hash
from breakline.units import format_bytes, format_seconds

_MOST_REPORTS, _MOST_THRESHOLDS, _MOST_ANSWERS = 20, 20, 8
_LONGEST_NAME = 60
_FIDELITY = {
    "original": "the reported software and class of hardware",
    "mechanism": "the same defect, reached another way",
    "analogue": "a like defect in other software, not the reported one",
    "control": "a row for comparison",
}


def _command(trial: Trial, scrub: Scrub, *, started_once: bool) -> str:
    """As a person would type it; the script has the exact launch."""
    shape, software = trial.shape, trial.software
    line = scrub(shell_line(trial, trial.settings.command))
    if shape.has_ranks and not (trial.own_launcher or started_once):
        launcher = (
            f"srun -N {shape.nodes} -n {shape.ranks}" if shape.nodes > 1 else f"mpiexec -n {shape.ranks}"
        )
        simple = not re.search(r"[;&|<>\n(]|^\w+=", line)
        line = f"{launcher} {line}" if simple else f"# on every rank, under {launcher}:\n{line}"
    named = {
        "conda": software.conda.rpartition("/")[2],
        "modules": " ".join(software.modules),
        "container": software.container,
        "pip install": " ".join(software.pip),
        "commit in $REPRO_CHECKOUT": trial.commit * trial.matrix.has_checkout,
    }
    notes = [f"# {kind}: {scrub(one_line(name))}" for kind, name in named.items() if name]
    build = scrub(shell_line(trial, trial.settings.build))
    return logs.visible("\n".join([*notes, *exports(trial, scrub), *filter(None, [build]), line]))


def _limits(trial: Trial) -> str:
    limits = trial.settings.limits
    words = [format_seconds(limits.time)]
    words += [f"{format_seconds(limits.stall)} without progress"] if limits.stall else []
    return ", ".join(words + ([f"{format_bytes(limits.memory)} a node"] if limits.memory else []))


def _law(results: StudyResults, example: Example) -> list[str]:
    warnings = [f"Warning: {each}." for each in results.findings.warnings]
    if example.explanation:
        return [*example.explanation, *warnings]
    overall = f"The study as a whole: {'; also '.join(results.conclusion.answers[:_MOST_ANSWERS])}."
    overall += "".join(f" ({each.capitalize()}.)" for each in results.conclusion.caveats)
    laws = results.answer.inquiry.law_result
    if example.failing.leaks:
        own = [f"It leaks {describe_leak(leak)}." for leak in example.failing.leaks]
    elif any(law.covers(example.failing.values) for law in laws.every):
        own = [law_note(laws)]
    elif laws.every:
        own = ["The study's law is of other rows, and does not cover this failure."]
    else:
        own = [results.presenter.words_without_a_law()]
    return [overall, *filter(None, own), *warnings]


def _versions(results: StudyResults, failing: Measured) -> Table:
    """Of the failing trial alone."""
    stack, trial = stack_of(results.answer.store.used_fingerprints([failing])) or results.stack, failing.trial
    overridden = {
        f"variable {name}"
        for name in (*trial.env(), *(["OMP_NUM_THREADS"] if "threads" in trial.names else []))
    }
    return Table(
        ["Part", "Version"],
        [[part, words] for part, words in relevant_stack(results, stack) if part not in overridden],
    )


def _scrubbed(table: Table, scrub: Scrub) -> str:
    header, *lines = ([scrub(cell) for cell in line] for line in (table.header, *table.lines))
    return as_markdown(Table(header, lines))


def _account() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _write(results: StudyResults, example: Example, title: str, path: Path) -> None:
    failing, passing = example.failing, example.passing
    sides = (("failing", failing), ("passing", passing))
    trials = {name: with_culprits_alone(each.trial, example.culprits) for name, each in sides if each}
    store = results.answer.store
    log, stacks = logs.log_of(store, failing), logs.stacks_text(store.stacks_of(failing))
    explained = [each for each in results.answer.explanations if each.values == failing.values]
    cures = [each for each in results.answer.cures if each.outcome is failing.outcome]
    reference = failing.trial.reference if failing.divergence else None
    variables = [
        value for part, values in results.stack.items() if part.startswith("variable") for value in values
    ]
    command = failing.trial.shell(failing.trial.settings.command)
    scrub = Anonymiser(results, [log, stacks, command, *variables], _account(), Path.home())
    commands = {
        name: _command(trial, scrub, started_once=failing.end.started_once) for name, trial in trials.items()
    }
    script = repro_script(results, example, trials, commands, log, scrub)
    own_first = sorted(
        (line for line in results.thresholds if line.trials),
        key=lambda line: (not line.row.items() <= failing.values.items(), line.fails_at is None),
    )
    changed = [
        axis for axis in results.matrix.axes if passing and passing.values[axis] != failing.values[axis]
    ]
    text = render(
        "bug_report.md",
        name=f"{results.name}-{path.stem}",
        origins=scrub("\n".join(explanation_lines(results.answer, explained))),
        workarounds=scrub("\n".join(workaround_lines(results.answer, cures))),
        findings={"title": scrub(results.matrix.title), "source": scrub(results.matrix.study.source)},
        example=example,
        verb=VERBS[failing.outcome],
        cause=scrub(failing.diagnosis.cause),
        fidelity=failing.fidelity,
        fidelity_words=_FIDELITY.get(failing.fidelity),
        title=scrub(title),
        all_values=scrub(", ".join(f"{axis}={failing.values[axis]}" for axis in results.matrix.axes)),
        failing_command=commands["failing"],
        passing_command=commands.get("passing"),
        reference_command=reference and _command(reference, scrub, started_once=failing.end.started_once),
        difference=passing and scrub(describe_row({axis: passing.values[axis] for axis in changed})),
        limits=_limits(trials["failing"]),
        log=logs.excerpt(scrub(log), failing),
        law=[scrub(sentence) for sentence in _law(results, example)],
        thresholds=_scrubbed(threshold_table(results, own_first[:_MOST_THRESHOLDS]), scrub),
        thresholds_left_out=max(len(own_first) - _MOST_THRESHOLDS, 0),
        ruled_out=[scrub(line) for line in ruled_out(results, failing)],
        stacks=scrub(stacks),
        versions=_scrubbed(_versions(results, failing), scrub),
        script=script,
    )
    write_text(path, text)
    write_text(path.with_suffix(".sh"), script.text)


def _titles(results: StudyResults, examples: list[Example]) -> list[str]:
    """By what the nearest pass lacks; where two would be the same, by more."""

    def title(example: Example, more: set[str]) -> str:
        if example.where:
            row = results.answer.prefix(
                {axis: example.failing.values[axis] for axis in results.matrix.row_axes}
            )
            return f"{results.matrix.title}: {row}{VERBS[example.failing.outcome]} {example.where}"
        failing, passing = example.failing.values, example.passing and example.passing.values
        named = {
            axis: value
            for axis, value in failing.items()
            if axis in more or (passing and passing[axis] != value)
        }
        return (
            f"{results.matrix.title}: {VERBS[example.failing.outcome]}"
            + f" at {case_words(named)}" * bool(named)
        )

    plain = [title(each, set()) for each in examples]
    titles = []
    for example, own in zip(examples, plain, strict=True):
        rivals = [
            other.failing.values for other, theirs in zip(examples, plain, strict=True) if theirs == own
        ]
        differing = {
            axis
            for axis, value in example.failing.values.items()
            if any(each[axis] != value for each in rivals)
        }
        titles.append(title(example, differing & set(results.matrix.naming_axes) or differing))
    return titles


def _names(results: StudyResults, examples: list[Example]) -> list[str]:
    """By the outcome, and by what tells each from the others with that outcome."""
    names, used = [], Counter[str]()
    for example in examples:
        failing = example.failing
        rivals = [each.failing for each in examples if each.failing.outcome is failing.outcome]
        differing = (
            axis for axis in results.matrix.naming_axes if len({each.values[axis] for each in rivals}) > 1
        )
        # Words name a bug better than sizes do.
        axes = sorted(differing, key=lambda axis: axis in results.matrix.numeric)
        while len({values_of(each.values, axes[:-1]) for each in rivals}) == len(rivals) and axes:
            axes.pop()
        apart = [f"{axis}-{short_hash(failing.values[axis])}" for axis in axes]
        words = "-".join(
            [failing.outcome, *(example.culprits if example.culprits and len(rivals) > 1 else apart)]
        )
        name = re.sub(r"[^\w]+", "-", results.answer.store.mask(words))[:_LONGEST_NAME].strip("-")
        used[name] += 1
        names.append(name if used[name] == 1 else f"{name}-{used[name]}")
    return names


def write_bug_reports(results: StudyResults, study: Path) -> None:
    examples = failing_examples(results)[:_MOST_REPORTS]
    for example, title, name in zip(
        examples, _titles(results, examples), _names(results, examples), strict=True
    ):
        _write(results, example, title, study / "bug-reports" / f"{name}.md")
