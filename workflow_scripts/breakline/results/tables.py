"""The result tables of a study. docs/outputs.md describes their columns."""

from collections import Counter
from collections.abc import Iterator, Sequence
from statistics import fmean, median
from typing import Any

from breakline import columns
from breakline.results.files import write_json, write_table
from breakline.results.findings import measurement, timestamp, used_fingerprints
from breakline.results.store import Measured, Store
from breakline.results.thresholds import Threshold
from breakline.search.rates import rate
from breakline.study.matrix import Row

_USAGE = ("cpu", "read", "written", "descriptors", "mappings", "threads", "gpu_memory")
_SAMPLED = ("seconds", "step", "memory", *_USAGE, "gpu_utilisation")


def _utilisation(measured: Measured) -> float | None:
    samples = [
        value for value in measured.record.get("series", {}).get("gpu_utilisation", ()) if value is not None
    ]
    return round(fmean(samples), 1) if samples else None


def _trial_lines(store: Store) -> Iterator[dict[str, Any]]:
    repeats = Counter[str]()
    for each in store.trials():
        record, outcome, log = each.record, each.outcome, each.record.get("log", {})
        repeats[record["key"]] += each.is_evidence
        yield {
            **each.trial.values,
            **each.trial.quantities,
            **each.metrics,
            "outcome": outcome.name,
            "cause": outcome.cause,
            "seconds": record.get("seconds"),
            "peak_memory": record.get("peak_memory"),
            "log": log.get("file"),
            "log_line": log.get("line"),
            "evidence_line": outcome.line and log["line"] + outcome.line - 1,
            "trial_id": record["id"],
            "repeat_index": repeats[record["key"]] if each.is_evidence else None,
            "fidelity": each.trial.settings.fidelity,
            "exit_status": record.get("exit"),
            "failed_rank": outcome.rank,
            "host_names": ",".join(record.get("hosts") or [record.get("peak_host", "")]),
            "mpi_world_size": record.get("world", {}).get("size"),
            "last_step": record.get("steps"),
            "sampled_cpu_seconds": record.get("cpu"),
            "peak_gpu_memory": measurement(each, "peak_gpu_memory"),
            "gpu_utilisation": _utilisation(each),
            "started_at": timestamp(record["started"]),
            "slurm_job_id": record.get("slurm_job"),
            "fingerprint": record.get("fingerprint"),
            "command_line": each.trial.shell(each.trial.settings.command),
        }


def _row_line(store: Store, row: Row, measures: Sequence[str]) -> dict[str, Any]:
    evidence, obstacle = store.evidence(row), store.obstacle(row)
    line: dict[str, Any] = {**row, "trials": len(evidence), "fidelity": store.matrix.settings(row).fidelity}
    if not evidence:
        return line | {"outcome": obstacle and obstacle.outcome.name}
    failures = Counter(each.outcome.name for each in evidence if each.outcome.name != "pass")
    line |= {
        "outcome": failures.most_common(1)[0][0] if failures else "pass",
        "failed_trials": failures.total(),
    }
    if store.matrix.searched:
        return line  # its trials are at different values, so rates and medians would mean nothing
    low, high = rate(0, 0, failures.total(), len(evidence)).interval
    line |= {
        "failure_rate": failures.total() / len(evidence),
        "failure_rate_low": low,
        "failure_rate_high": high,
    }
    for name in measures:
        read = _utilisation if name == "gpu_utilisation" else lambda each, name=name: measurement(each, name)
        numbers = [number for each in evidence if (number := read(each)) is not None]
        line[name] = median(numbers) if numbers else None
    return line


def _sample_lines(store: Store) -> Iterator[dict[str, Any]]:
    for each in store.trials():
        series = each.record.get("series", {})
        for point in zip(*series.values(), strict=True):
            yield {"trial_id": each.record["id"], **dict(zip(series, point, strict=True))}


def write_tables(store: Store, thresholds: Sequence[Threshold]) -> None:
    folder, matrix, study = store.folder, store.matrix, store.matrix.study
    write_table(
        folder / "trials.tsv",
        [*matrix.axes, *columns.TRIAL_RESULT, *study.metrics, *study.quantities, *columns.TRIAL_DETAIL],
        _trial_lines(store),
    )
    kept = {name for threshold in thresholds for name in threshold.row}
    write_table(
        folder / "thresholds.tsv",
        [*(axis for axis in matrix.row_axes if axis in kept), *columns.THRESHOLD],
        ({**threshold.row, **vars(threshold)} | threshold.row for threshold in thresholds),
    )
    measures = ["seconds", "peak_memory", "gpu_utilisation", *study.metrics]
    write_table(
        folder / "rows.tsv",
        [*matrix.row_axes, *columns.ROW, *measures],
        (_row_line(store, row, measures) for row in matrix.rows),
    )
    gauges = [f"metric:{name}" for name in study.leaks.metrics] if study.leaks else []
    write_table(folder / "samples.tsv", ["trial_id", *_SAMPLED, *gauges], _sample_lines(store))
    write_table(
        folder / "ranks.tsv",
        ["trial_id", "rank", "host", "peak_memory", *_USAGE],
        (
            {"trial_id": each.record["id"], **rank}
            for each in store.trials()
            for rank in each.record.get("ranks", ())
        ),
    )
    write_json(
        folder / "stacks.json",
        {each.record["id"]: each.record["stacks"] for each in store.trials() if each.record.get("stacks")},
    )
    write_json(
        folder / "fingerprints.json",
        {
            each["id"]: {"nodes": each["nodes"], "software": each["software"]}
            for each in used_fingerprints(store)
        },
    )
