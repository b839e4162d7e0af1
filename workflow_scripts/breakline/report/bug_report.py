"""For each finding, a Markdown file for the upstream tracker and the script that goes with it."""

import getpass
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from breakline.analysis.stack_changes import stack_of
from breakline.report import logs
from breakline.report.examples import Example, failing_examples
from breakline.report.folders import emptied
from breakline.report.markup import render
from breakline.report.privacy import Anonymiser
from breakline.report.repro_script import Scrub, exports, repro_script, shell_line
from breakline.report.study_results import Line, StudyResults, as_cell
from breakline.report.threshold_tables import Table, as_markdown, threshold_table
from breakline.results.files import write_text
from breakline.results.wording import VERBS
from breakline.study.matrix import Trial, describe_row
from breakline.trial.journal import Record
from breakline.units import format_bytes, format_seconds, plural

_MOST_REPORTS, _MOST_THRESHOLDS, _MOST_CLEAN_ROWS = 20, 20, 8
_FIDELITY = {
    "original": "the reported software and class of hardware",
    "mechanism": "the same defect, reached another way",
    "analogue": "a like defect in other software, not the reported one",
    "control": "a row for comparison",
}
_TELLING_PACKAGES = re.compile(r"python|numpy|h5py|mpi4py|jax(lib)?|torch|cupy|pocl|pyopencl|lammps")


def _command(trial: Trial, scrub: Scrub) -> str:
    """As a person would type it; the script has the exact launch."""
    shape, software = trial.shape, trial.software
    line = scrub(shell_line(trial, trial.settings.command))
    if shape.has_ranks and not trial.own_launcher:
        launcher = (
            f"srun -N {shape.nodes} -n {shape.ranks}" if shape.nodes > 1 else f"mpiexec -n {shape.ranks}"
        )
        simple = not re.search(r"[;&|<>\n(]|^\w+=", line)
        line = f"{launcher} {line}" if simple else f"# on every rank, under {launcher}:\n{line}"
    named = {
        "conda": software.conda.rpartition("/")[2],
        "modules": " ".join(software.modules),
        "container": software.container,
    }
    notes = [f"# {kind}: {scrub(as_cell(name))}" for kind, name in named.items() if name]
    build = scrub(shell_line(trial, trial.settings.build))
    return logs.visible("\n".join([*notes, *exports(trial, scrub), *filter(None, [build]), line]))


def _limits(trial: Trial) -> str:
    limits = trial.settings.limits
    words = [format_seconds(limits.time)]
    words += [f"{format_seconds(limits.stall)} without progress"] if limits.stall else []
    return ", ".join(words + ([f"{format_bytes(limits.memory)} a node"] if limits.memory else []))


def _ruled_out(results: StudyResults) -> Iterator[str]:
    if rivals := results.findings["ruled_out"]:
        yield f"None of these alone divides the passes from the failures: {', '.join(rivals)}."
    failing = [row for row in results.rows if row["outcome"] in VERBS]
    for axis in results.matrix.telling(beside=[results.across]):
        tried = {row[axis] for row in results.rows if row["trials"] != "0"}
        if len(tried) > 1 and tried == {row[axis] for row in failing}:
            yield f"It is not confined to one {axis}: each of the {len(tried)} tried has failures."
    beside = [results.across] if results.matrix.searched or results.across in results.matrix.numeric else []
    clean = [group for group in results.groups(*beside) if {row["outcome"] for row in group.rows} == {"pass"}]
    for group in clean[:_MOST_CLEAN_ROWS]:
        trials = plural(sum(int(row["trials"]) for row in group.rows), "trial")
        yield f"No failure with {describe_row(group.key)} ({trials})."
    if len(clean) > _MOST_CLEAN_ROWS:
        yield f"No failure in {plural(len(clean) - _MOST_CLEAN_ROWS, 'more row')}."


def _law(results: StudyResults, example: Example) -> list[str]:
    findings, trial_id = results.findings, example.failing["trial_id"]
    headline = f"The study as a whole: {findings['headline']}."
    law = findings["law_note"] if example.law else "No law was found for this failure."
    leaks = [f"It leaks {leak['note']}." for leak in findings["leaks"] if leak["trial_id"] == trial_id]
    return [headline, *(leaks or [law]), *(f"Warning: {each}." for each in findings["warnings"])]


def _versions(results: StudyResults, failing: Line, trial: Trial, text: str) -> Table:
    """Of the failing trial alone. Packages are those that usually matter, or that `text` imports or names."""
    fingerprint = results.fingerprints.get(failing["fingerprint"])
    stack = stack_of([fingerprint]) if fingerprint else results.findings["stack"]
    imported = set(re.findall(r"(?:import|from|-m|site-packages/)\s*(\w+)", text))
    overridden = {
        f"variable {name}"
        for name in (*trial.env(), *(["OMP_NUM_THREADS"] if "threads" in trial.names else []))
    }
    lines = [
        [name, ", ".join(values)]
        for part, values in stack.items()
        if part not in overridden
        if (name := part.removeprefix("package ")) == part
        or name in imported
        or _TELLING_PACKAGES.fullmatch(name)
    ]
    return Table(["Part", "Version"], lines)


def _scrubbed(table: Table, scrub: Scrub) -> str:
    header, *lines = ([scrub(cell) for cell in line] for line in (table.header, *table.lines))
    return as_markdown(Table(header, lines))


def _account() -> str:
    with suppress(KeyError, OSError):  # a container's user may have no name
        return getpass.getuser()
    return ""


def _write(results: StudyResults, example: Example, records: Mapping[str, Record], path: Path) -> None:
    failing, passing, findings = example.failing, example.passing, results.findings
    # The journal has the values as typed; the table drops their tabs and newlines.
    trials = {
        name: results.matrix.trial(records[line["trial_id"]]["values"])
        for name, line in (("failing", failing), ("passing", passing))
        if line
    }
    log = logs.log_of(results.folder, records[failing["trial_id"]])
    stacks = logs.stacks_text(results.stacks.get(failing["trial_id"], []))
    variables = [
        value for part, values in findings["stack"].items() if part.startswith("variable") for value in values
    ]
    scrub = Anonymiser(results, [log, stacks, failing["command_line"], *variables], _account(), Path.home())
    script = repro_script(results, example, trials, log, scrub)
    own_first = sorted(
        results.thresholds,
        key=lambda line: (
            any(line.get(axis) not in (None, "", failing[axis]) for axis in results.matrix.row_axes),
            not line["fails_at"],
        ),
    )
    changed = [axis for axis in results.matrix.axes if passing and passing[axis] != failing[axis]]
    text = render(
        "bug_report.md",
        name=path.stem,
        findings={"title": scrub(findings["title"]), "source": scrub(findings["source"])},
        example=example,
        verb=VERBS[failing["outcome"]],
        cause=scrub(failing["cause"]),
        fidelity=failing["fidelity"],
        fidelity_words=_FIDELITY.get(failing["fidelity"]),
        failing_values=scrub(", ".join(f"{axis}={results.shown(axis, failing[axis])}" for axis in changed)),
        all_values=scrub(", ".join(f"{axis}={failing[axis]}" for axis in results.matrix.axes)),
        failing_command=_command(trials["failing"], scrub),
        passing_command=passing and _command(trials["passing"], scrub),
        difference=passing and scrub(describe_row({axis: passing[axis] for axis in changed})),
        limits=_limits(trials["failing"]),
        log=logs.excerpt(scrub(log), failing),
        law=[scrub(sentence) for sentence in _law(results, example)],
        thresholds=_scrubbed(threshold_table(results, own_first[:_MOST_THRESHOLDS]), scrub),
        thresholds_left_out=max(len(own_first) - _MOST_THRESHOLDS, 0),
        ruled_out=[scrub(line) for line in _ruled_out(results)],
        stacks=scrub(stacks),
        versions=_scrubbed(_versions(results, failing, trials["failing"], script.text + log), scrub),
        script=script,
    )
    write_text(path, text)
    write_text(path.with_suffix(".sh"), script.text)


def write_bug_reports(results: StudyResults) -> None:
    folder = emptied(results.folder / "bug-reports")
    examples = failing_examples(results)[:_MOST_REPORTS]
    wanted = {line["trial_id"] for each in examples for line in (each.failing, each.passing) if line}
    records = {record["id"]: record for record in logs.records(results.folder, wanted)} if wanted else {}
    used = Counter[str]()
    for example in examples:
        name = "-".join(filter(None, (example.failing["outcome"], example.failing["fidelity"])))
        used[name] += 1
        _write(results, example, records, folder / f"{name}{f'-{used[name]}' if used[name] > 1 else ''}.md")
