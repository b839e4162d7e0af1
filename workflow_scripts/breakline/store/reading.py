"""Judges stored trials by their logs. What passing trials print too is no sign of a failure."""

import re
import shlex
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from breakline.files import write_bytes
from breakline.leak_words import describe_leak
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Node, Record
from breakline.paths import PACKAGE, WORK
from breakline.store.journal import EditedLogs, LogLost, read_log
from breakline.store.measured import Measured
from breakline.store.printed_metrics import in_one_unit, last_reading, rival_names
from breakline.study.matrix import Matrix
from breakline.study.schema import Study
from breakline.study.trials import Trial, digest
from breakline.text import plain
from breakline.trial.judge.diagnosis import diagnose
from breakline.trial.judge.known_messages import regex
from breakline.trial.judge.printed import shapes_in

_VERDICTS = f"{WORK}/verdicts.json"
_WORTH_KEEPING = 2**19  # Logs of fewer bytes in all are judged anew.
_MOST_FOR_A_ROW = 2**20  # So many characters of passing logs are read.
_Kept = TypeAdapter(tuple[str, dict[str, Diagnosis]])
_ENDED_EARLY = Diagnosis(
    Outcome.SKIPPED, "ended early, well after failures strike; it only steers the search"
)
_TOO_SHORT = Diagnosis(Outcome.SKIPPED, "too short to show a leak; let it run for a second or more")


class Reader:
    def __init__(self, matrix: Matrix, folder: Path | None) -> None:
        """Logs are judged as they are, and by the study as it is, without any mask."""
        self._matrix, self._folder, self._key = matrix, folder, ""
        self.edited_logs = EditedLogs()
        self.verdicts: dict[str, Diagnosis] = {}
        self.has_stale_verdicts = False  # A later pass has shown that some lines mean nothing.
        self._usual, self._of_failures = set[int](), set[int]()  # These are the shapes of printed lines.
        self._failed: list[str] = []  # These trials printed the latter.
        self._units: dict[str, str] = {}  # Each metric was first printed with this one.
        self._characters_read = Counter[object]()
        self._failing_logs: dict[str, str] = {}  # A store without a folder keeps these.

    def log(self, trial_id: str, end: End) -> str:
        if not self._folder:
            return self._failing_logs.get(trial_id, "")
        return read_log(self._folder, trial_id, end.log, self.edited_logs)

    def with_log(self, record: Record) -> tuple[Record, str]:
        """Return the record and its log. A lost log makes a fault of it."""
        try:
            return record, self.log(record.start.id, record.end)
        except LogLost as lost:
            return replace(record, end=replace(record.end, fault=passing_fault(str(lost)))), ""

    def recall(self, records: Sequence[Record]) -> None:
        """Take over the kept verdicts, if they are of these very trials, logs, patterns and judge."""
        if not self._folder or sum(each.end.log.bytes for each in records if each.end.log) < _WORTH_KEEPING:
            return
        files = [*(self._folder / "logs").iterdir(), *(PACKAGE / "trial" / "judge").glob("*.*")]
        states = sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
        ids = [each.start.id for each in records]
        self._key = digest([states, ids, self._matrix.study.model_dump_json()])
        with suppress(OSError, ValueError):
            key, verdicts = _Kept.validate_json((self._folder / _VERDICTS).read_bytes())
            self.verdicts = verdicts if key == self._key else {}

    def keep(self) -> None:
        if self._folder and self._key:
            with suppress(ValueError):  # JSON cannot hold every byte of a cause.
                write_bytes(self._folder / _VERDICTS, _Kept.dump_json((self._key, self.verdicts)))

    def verdict_on(self, record: Record, trial: Trial, log: str, study: Study) -> Diagnosis:
        if record.end.ended_early and not record.end.fault:
            return _ENDED_EARLY
        in_job, expected = bool(record.start.slurm_job and not trial.job), study.expected_failures
        return diagnose(record.end, log, study.patterns, in_job=in_job, expected=expected, usual=self._usual)

    def read(self, record: Record, trial: Trial, stack: Fingerprint | None, log: str | None) -> Measured:
        """The log is given only for a trial that has just run."""
        if log is None:
            record, log = self.with_log(record)
        name, study = record.start.id, self._matrix.study
        if is_new := name not in self.verdicts:
            self.verdicts[name] = self.verdict_on(record, trial, log, study)
        measured = in_one_unit(read_trial(record, trial, log, study, self.verdicts[name]), self._units)
        if study.leaks is not None and measured.outcome.is_evidence:
            measured = _with_leaks(measured, stack.nodes[0] if stack else Node(""))
        if is_new:
            self._learn_from(measured, log)
        return measured

    def _learn_from(self, trial: Measured, log: str) -> None:
        """Failures that printed what a pass prints too must be judged again."""
        text = "\n".join([log, *(written for _, written in trial.end.written)])
        row = self._matrix.row_key(trial.values)
        if trial.outcome is not Outcome.PASS:
            if not self._folder:
                self._failing_logs[trial.id] = log
            if text:
                self._failed.append(trial.id)
                self._of_failures |= shapes_in(text)
        elif not trial.start.tool and self._characters_read[row] <= _MOST_FOR_A_ROW:
            self._characters_read[row] += len(log)
            is_first, new = not self._usual, shapes_in(text) - self._usual
            self._usual |= new
            if self._failed and (is_first or new & self._of_failures):
                for name in self._failed:
                    self.verdicts.pop(name, None)
                self.has_stale_verdicts, self._failed, self._of_failures = True, [], set()


def _ambiguous_metric(study: Study, log: str) -> Diagnosis | None:
    """A metric that decides an outcome must not be taken from one of several printed names by chance."""
    deciding = re.findall(r"\w+", " ".join(map(str, [*study.fail_if.values(), study.cliff or ""])))
    for name in (each for each in study.metrics if each in deciding):
        if rivals := rival_names(regex(study.metrics[name].pattern), log):
            example = shlex.quote(rf"{name}=(?:^|\s){rivals[0]} *[=:] *(\S+)")
            cause = f"no verdict: it prints {' and '.join(rivals)}; choose one, as in --metric {example}"
            return Diagnosis(Outcome.SKIPPED, cause)
    return None


def read_trial(record: Record, trial: Trial, log: str, study: Study, diagnosis: Diagnosis) -> Measured:
    end, text, matrix = record.end, plain(log), trial.matrix
    found = ((name, last_reading(regex(metric.pattern), text)) for name, metric in study.metrics.items())
    readings = {name: each for name, each in found if each}
    is_of_the_site = diagnosis.outcome is Outcome.INFRASTRUCTURE and not end.fault
    # A bad host shows in any fault of the site. A bad setting shows in a lasting one, as a lost library.
    is_sought = is_of_the_site and bool(matrix.fewest_places or (matrix.suspects and not diagnosis.retry))
    if is_sought:
        diagnosis = replace(diagnosis, outcome=Outcome.ERROR, retry=False)
    elif is_of_the_site and matrix.histories and not diagnosis.retry:
        diagnosis = replace(diagnosis, outcome=Outcome.SKIPPED)  # Another version may lack nothing.
    if end.run_number > 1 and diagnosis.outcome.is_failure:
        cause = f"{diagnosis.cause} [on run {end.run_number} in the same folder]"
        diagnosis = replace(diagnosis, cause=cause)
    if diagnosis.outcome is Outcome.PASS and not end.metrics:
        diagnosis = _ambiguous_metric(study, text) or diagnosis
    start = replace(record.start, fingerprint=end.fingerprint) if end.fingerprint else record.start
    metrics = end.metrics or {name: each.text for name, each in readings.items()}
    units = {name: each.unit for name, each in readings.items() if each.unit}
    measured = Measured(
        record.run, start, end, trial, diagnosis, metrics, units=units, is_setup_fault=is_sought
    )
    if not (study.fail_if or study.cliff or study.suspects):
        return measured
    lines = {name: text.count("\n", 0, each.offset) + 1 for name, each in readings.items()}
    return replace(measured, metric_lines=lines)


def _with_leaks(measured: Measured, node: Node) -> Measured:
    from breakline.analysis.leaks import can_judge, find_leaks  # NumPy is slow to import.

    end, matrix, diagnosis = measured.end, measured.trial.matrix, measured.diagnosis
    limits = {
        "memory": end.limits.get("memory") or node.memory,
        "gpu_memory": node.gpu_memory,
        "descriptors": end.descriptor_limit or None,
        "mappings": node.max_mappings,
        **{f"metric:{name}": metric.limit for name, metric in matrix.study.metrics.items()},
    }
    leaks = find_leaks(end.series, limits)
    # Along an axis of numbers, the size from which a leak can be seen would pose as a threshold.
    if measured.outcome is Outcome.PASS and matrix.numeric.isdisjoint(matrix.free_axes):
        if leaks:
            diagnosis = Diagnosis(Outcome.LEAK, describe_leak(leaks[0]))
        elif not can_judge(end.series):
            diagnosis = _TOO_SHORT
    return replace(measured, diagnosis=diagnosis, leaks=leaks)
