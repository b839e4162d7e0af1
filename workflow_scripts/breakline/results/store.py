"""A study's stored trials, classified by its current patterns and sorted into its current rows."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from breakline.errors import UserError
from breakline.results.files import read_json, write_json
from breakline.study.matrix import Matrix, Row, Trial
from breakline.study.schema import Study
from breakline.study.values import Value
from breakline.trial.journal import FORMAT, LogLost, Record, journal_files, read_journal, read_log
from breakline.trial.outcomes import NO_EVIDENCE, Outcome, classify, regex
from breakline.trial.output import captured, last_match, plain
from breakline.units import format_bytes, format_count

if TYPE_CHECKING:
    from breakline.analysis.leaks import Leak

STUDY_FILE = "study.json"


def frozen(matrix: Matrix) -> dict[str, Any]:
    study = matrix.study.model_dump(mode="json", by_alias=True, exclude_unset=True, exclude={"presets"})
    return {"format": FORMAT, "folder": str(matrix.folder), "study": study, "files": matrix.files}


def freeze(matrix: Matrix, folder: Path) -> None:
    write_json(folder / STUDY_FILE, frozen(matrix))


def thaw(folder: Path) -> Matrix:
    stored = read_json(folder / STUDY_FILE)
    if stored["format"] > FORMAT:
        raise UserError(f"{folder} is in format {stored['format']}; it needs a newer Breakline")
    return Matrix(folder.name, Path(stored["folder"]), Study.model_validate(stored["study"]), stored["files"])


def study_folders(campaign: Path) -> list[Path]:
    return sorted(path.parent for path in campaign.glob(f"*/{STUDY_FILE}"))


@dataclass(slots=True)
class Measured:
    record: Record
    trial: Trial
    outcome: Outcome
    metrics: dict[str, str]
    leaks: list["Leak"]

    @property
    def is_evidence(self) -> bool:
        return self.outcome.name not in NO_EVIDENCE


def describe_leak(leak: "Leak") -> str:
    amount = format_bytes if leak.resource.endswith("memory") else lambda number: f"{number:.3g}"
    growth = f"{leak.resource.replace('_', ' ')}: +{amount(leak.rate)} per {leak.per}"
    if leak.forecast is None or leak.limit is None:
        return growth
    limit = format_bytes(leak.limit) if leak.resource.endswith("memory") else format_count(leak.limit)
    moment = f"{leak.per} {format_count(round(leak.forecast))}"
    if leak.speeding_up:
        return f"{growth}, and speeding up; forecast to reach the limit of {limit} before {moment}"
    return f"{growth}; forecast to reach the limit of {limit} at {moment}"


class Store:
    def __init__(self, folder: Path, matrix: Matrix | None = None) -> None:
        self.folder = folder
        self.matrix = matrix or thaw(folder)
        self.fingerprints: dict[str, Record] = {}
        self._by_row: dict[tuple[Value, ...], list[Measured]] = {}
        self.running: list[Record] = []
        records: list[Record] = []
        for record in (record for path in journal_files(folder) for record in read_journal(path)):
            if record["type"] == "fingerprint":
                self.fingerprints[record["id"]] = record
            else:
                (self.running if record["type"] == "start" else records).append(record)
        self.record_count = len(records)
        axes = set(self.matrix.axes)
        for record in sorted(records, key=lambda record: record["started"]):
            if record["values"].keys() == axes and (trial := self._current_trial(record)):
                self.add(record, trial)

    def _current_trial(self, record: Record) -> Trial | None:
        """None if the study, its limits or its input files have changed since."""
        matrix, values = self.matrix, record["values"]
        try:
            trial = matrix.trial({axis: values[axis] for axis in matrix.axes})
            if matrix.searched:
                row = {axis: values[axis] for axis in matrix.row_axes}
                if not matrix.search(row).covers(values[matrix.searched]):
                    return None
        except ValueError:
            return None
        # The dropped middle of a long log was searched only for the patterns of its day.
        patterns = {pattern for _, listed in matrix.study.patterns for pattern in listed}
        unseen = "patterns_watched" in record and patterns - set(record["patterns_watched"])
        return trial if trial.key == record["key"] and not unseen else None

    def add(self, record: Record, trial: Trial, log: str | None = None) -> Measured:
        study = self.matrix.study
        try:
            log = read_log(self.folder, record) if log is None else log
            outcome = classify(record, log, study.patterns)
        except LogLost as missing:
            log, outcome = "", Outcome("infrastructure", str(missing), retry=True)
        text = plain(log)
        matches = {name: last_match(regex(metric.pattern), text) for name, metric in study.metrics.items()}
        metrics = {name: captured(match) for name, match in matches.items() if match}
        measured = Measured(record, trial, outcome, metrics, [])
        if study.leaks is not None and measured.is_evidence:
            self._look_for_leaks(measured)
        self._by_row.setdefault(self.row_key(trial.values), []).append(measured)
        return measured

    def _look_for_leaks(self, measured: Measured) -> None:
        from breakline.analysis.leaks import can_judge, find_leaks  # NumPy is slow to import

        record, metrics = measured.record, self.matrix.study.metrics
        node = self.fingerprints.get(record.get("fingerprint", ""), {"nodes": [{}]})["nodes"][0]
        limits = {
            "memory": record["limits"].get("memory") or node.get("memory"),
            "gpu_memory": node.get("gpu_memory"),
            "descriptors": record.get("descriptor_limit"),
            "mappings": node.get("max_mappings"),
            **{f"metric:{name}": metric.limit for name, metric in metrics.items()},
        }
        series = record.get("series", {})
        measured.leaks = find_leaks(series, limits)
        # In a search, the size from which a leak can be seen would pose as a threshold.
        if measured.outcome.name != "pass" or self.matrix.searched:
            return
        if measured.leaks:
            measured.outcome = Outcome("leak", describe_leak(measured.leaks[0]))
        elif not can_judge(series):
            measured.outcome = Outcome("skipped", "too short to show a leak; let it run for a second or more")

    def row_key(self, values: Row) -> tuple[Value, ...]:
        return tuple(values[axis] for axis in self.matrix.row_axes)

    def history(self, row: Row) -> list[Measured]:
        """Every attempt at this row, oldest first."""
        return self._by_row.get(self.row_key(row), []) if self._by_row else []

    def evidence(self, row: Row) -> list[Measured]:
        return [measured for measured in self.history(row) if measured.is_evidence]

    def obstacle(self, row: Row) -> Measured | None:
        """The skip or fault at which this row last stopped, if it did."""
        history = self.history(row)
        return history[-1] if history and not history[-1].is_evidence else None

    def trials(self) -> Iterator[Measured]:
        """In the order of the rows. A skip that was checked again, or lifted, is no trial."""
        for row in self.matrix.rows:
            history = self.history(row)
            yield from (each for each in history if each.outcome.name != "skipped" or each is history[-1])
