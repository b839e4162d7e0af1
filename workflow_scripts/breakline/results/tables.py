"""The result tables of a study, and junit.xml. docs/outputs.md describes their columns."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import median
from xml.etree import ElementTree

from breakline import columns
from breakline.engine.answers.answer import Answer
from breakline.engine.answers.large_moves import in_units
from breakline.files import write_json, write_table, write_text
from breakline.model.findings import RowSummary
from breakline.model.verdicts import Verdict
from breakline.report.words.wording import full_note, verdict_cells, verdict_words
from breakline.search.rates import wilson
from breakline.store.measured import Measured
from breakline.store.standing import Standing
from breakline.store.store import Store
from breakline.study.expressions import REFERENCE, expression
from breakline.text import describe_row, one_line
from breakline.units import timestamp

_OF_TRIALS = ("trials.tsv", "references.tsv", "rechecks.tsv", "under_tools.tsv", "set_aside.tsv")
_OF_RESOURCES = ("samples.tsv", "ranks.tsv", "stacks.json", "fingerprints.json")
TABLE_FILES = (*_OF_TRIALS, *_OF_RESOURCES, "thresholds.tsv", "rows.tsv")
_USAGE = ("cpu", "read", "written", "descriptors", "mappings", "threads", "gpu_memory")
_SAMPLED = ("seconds", "step", "memory", *_USAGE, "gpu_utilisation")
Table = tuple[list[str], Iterable[Mapping[str, object]]]  # columns and lines
VERDICT_FILES = ("verdicts.tsv", "junit.xml")


def _trial_lines(answer: Answer, trials: Iterable[Measured]) -> Iterator[dict[str, object]]:
    repeats = Counter[str]()
    for each in trials:
        start, end, diagnosis, log = each.start, each.end, each.diagnosis, each.end.log
        repeats[start.key] += each.outcome.is_evidence
        yield {
            "outcome": each.outcome,
            "cause": diagnosis.cause,
            "seconds": end.seconds,
            "peak_memory": end.peak_memory,
            "log": log and log.file,
            "log_line": log and log.line,
            "evidence_line": log and diagnosis.line and log.line + diagnosis.line - 1,
            "trial_id": each.id,
            "repeat_index": repeats[start.key] if each.outcome.is_evidence else None,
            "fidelity": each.fidelity,
            "exit_status": end.exit,
            "failed_rank": diagnosis.rank,
            "host_names": ",".join(each.hosts),
            "mpi_world_size": end.world and end.world.size,
            "last_step": end.steps,
            "sampled_cpu_seconds": end.cpu,
            "peak_gpu_memory": each.number("peak_gpu_memory"),
            "gpu_utilisation": each.number("gpu_utilisation"),
            "started_at": timestamp(start.started),
            "slurm_job_id": start.slurm_job,
            "fingerprint": start.fingerprint,
            "command_line": each.trial.shell(each.trial.settings.command),
            **each.values,
            **each.trial.quantities,
            **each.metrics,
            **_reference_cells(answer, each),
        }


def _reference_names(answer: Answer) -> list[str]:
    names = (name for text in answer.matrix.study.fail_if.values() for name in expression(text).names)
    return sorted({name for name in names if name.startswith(REFERENCE)})


def _reference_cells(answer: Answer, trial: Measured) -> dict[str, object]:
    if not answer.matrix.study.reference:
        return {}
    source = answer.store.references.get(wanted.key) if (wanted := trial.trial.reference) else trial
    own = {name: name.removeprefix(REFERENCE) for name in _reference_names(answer)}
    return {name: source.metrics.get(own[name]) or source.number(own[name]) for name in own if source}


def trials_table(answer: Answer) -> Table:
    matrix, study = answer.matrix, answer.matrix.study
    names = [*matrix.axes, *columns.TRIAL_RESULT, *study.metrics, *study.quantities, *columns.TRIAL_DETAIL]
    return [*names, *_reference_names(answer)], _trial_lines(answer, answer.trials)


def thresholds_table(answer: Answer) -> Table:
    kept = {name for threshold in answer.thresholds for name in threshold.row}
    names = [*(axis for axis in answer.matrix.axes if axis in kept), *columns.THRESHOLD]
    return names, (
        vars(threshold) | {"note": full_note(threshold)} | threshold.row for threshold in answer.thresholds
    )


def _row_line(
    store: Store, row: RowSummary, measures: Sequence[str], units: Mapping[str, str]
) -> dict[str, object]:
    line: dict[str, object] = {"outcome": row.outcome, "trials": row.trials, "fidelity": row.fidelity}
    if row.trials:
        line["failed_trials"] = row.failures
    # A search's trials are at different values, so rates and medians would mean nothing.
    if row.trials and not store.matrix.free_axes:
        line["failure_rate"] = row.failures / row.trials
        line["failure_rate_low"], line["failure_rate_high"] = wilson(row.failures, row.trials)
        evidence = [in_units(each, store.matrix, units) for each in store.evidence(row.values)]
        for name in measures:
            numbers = [number for each in evidence if (number := each.exact_number(name)) is not None]
            # The mean of two equal whole numbers would be a float.
            line[name] = median(numbers) if len(set(numbers)) > 1 else next(iter(numbers), None)
    return line | row.values


def _sample_lines(answer: Answer) -> Iterator[dict[str, object]]:
    for each in answer.trials:
        for point in zip(*each.end.series.values(), strict=True):
            yield {"trial_id": each.id, **dict(zip(each.end.series, point, strict=True))}


def write_tables(answer: Answer, folder: Path) -> None:
    matrix, study = answer.matrix, answer.matrix.study
    write_table(folder / "trials.tsv", *trials_table(answer))
    if study.reference:
        write_table(
            folder / "references.tsv",
            trials_table(answer)[0],
            _trial_lines(answer, answer.store.references.values()),
        )
    apart = answer.store.not_counting
    earlier = [*apart[Standing.SET_ASIDE], *apart[Standing.IN_DOUBT]]
    again = [*apart[Standing.RECHECK], *(each for each in apart[Standing.RERUN] if not each.start.tool)]
    if under_tools := [each for each in apart[Standing.RERUN] if each.start.tool]:
        lines = zip(under_tools, _trial_lines(answer, under_tools), strict=True)
        named = (line | {"under": each.start.tool} for each, line in lines)
        write_table(folder / "under_tools.tsv", ["under", *trials_table(answer)[0]], named)
    for name, trials in (("set_aside.tsv", earlier), ("rechecks.tsv", again)):
        if answer.store.stamps.every or answer.store.stamps.outdatings or trials:
            write_table(folder / name, trials_table(answer)[0], _trial_lines(answer, trials))
    write_table(folder / "thresholds.tsv", *thresholds_table(answer))
    measures = ["seconds", "peak_memory", "gpu_utilisation", *study.metrics]
    rows = (_row_line(answer.store, row, measures, answer.units) for row in answer.rows)
    write_table(folder / "rows.tsv", [*matrix.row_axes, *columns.ROW, *measures], rows)
    gauges = [f"metric:{name}" for name in study.leaks.metrics] if study.leaks else []
    write_table(folder / "samples.tsv", ["trial_id", *_SAMPLED, *gauges], _sample_lines(answer))
    ranks = ({"trial_id": each.id, **rank} for each in answer.trials for rank in each.end.ranks)
    write_table(folder / "ranks.tsv", ["trial_id", "rank", "host", "peak_memory", *_USAGE], ranks)
    groups = ((each.id, answer.store.stacks_of(each)) for each in answer.trials)
    stacks = {name: list(map(asdict, own)) for name, own in groups if own}
    write_json(folder / "stacks.json", stacks)
    fingerprints = {
        each.id: {
            "nodes": [{name: value for name, value in vars(node).items() if value} for node in each.nodes],
            "software": asdict(each.software),
        }
        for each in answer.store.used_fingerprints()
    }
    write_json(folder / "fingerprints.json", fingerprints)


def _junit(answer: Answer) -> str:
    name, found = answer.matrix.name, answer.verdicts
    suite = ElementTree.Element("testsuite", name=name, tests=str(len(found)), errors="0")
    for verdict in found:
        case = ElementTree.SubElement(
            suite, "testcase", classname=name, name=one_line(describe_row(verdict.row))
        )
        if answer.fails_gate(verdict):
            ElementTree.SubElement(
                case, "failure", type=verdict.change.verdict, message=verdict_words(verdict)
            )
        elif verdict.change.verdict in (Verdict.INCONCLUSIVE, Verdict.NOT_COMPARABLE):
            ElementTree.SubElement(case, "skipped", message=verdict_words(verdict))
        else:
            ElementTree.SubElement(case, "system-out").text = verdict_words(verdict)
    suite.attrib |= {
        "failures": str(len(suite.findall("*/failure"))),
        "skipped": str(len(suite.findall("*/skipped"))),
    }
    root = ElementTree.Element("testsuites")
    root.append(suite)
    ElementTree.indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{ElementTree.tostring(root, encoding="unicode")}\n'


def verdicts_table(answer: Answer) -> Table:
    lines = (verdict_cells(answer, each) for each in answer.verdicts)
    return [*answer.matrix.row_axes, *columns.VERDICT], lines


def write_verdicts(answer: Answer, folder: Path) -> None:
    if not answer.baseline:
        for name in VERDICT_FILES:
            (folder / name).unlink(missing_ok=True)
        return
    write_table(folder / VERDICT_FILES[0], *verdicts_table(answer))
    write_text(folder / VERDICT_FILES[1], _junit(answer))
