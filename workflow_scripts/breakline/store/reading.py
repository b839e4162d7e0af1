"""Judges stored trials by their logs, and keeps the verdicts where those logs are long."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from breakline.files import write_bytes
from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Record
from breakline.paths import PACKAGE, WORK
from breakline.store.contrast import Contrast
from breakline.store.logs import EditedLogs, LogLost, read_log
from breakline.store.measured import Measured, read_trial, verdict_on
from breakline.study.matrix import Matrix
from breakline.study.trials import Trial, digest

_VERDICTS = f"{WORK}/verdicts.json"
_WORTH_KEEPING = 2**19  # Logs of fewer bytes in all are judged anew.
_Kept = TypeAdapter(tuple[str, dict[str, Diagnosis]])


class Reader:
    def __init__(self, matrix: Matrix, folder: Path | None) -> None:
        """Logs are judged as they are, and by the study as it is, without any mask."""
        self._matrix, self._folder = matrix, folder
        self.contrast, self.edited_logs = Contrast(), EditedLogs()
        self.has_stale_verdicts = False  # A later pass has shown that some lines mean nothing.
        self._verdicts: dict[str, Diagnosis] = {}
        self._failing_logs: dict[str, str] = {}  # A store without a folder keeps these.
        self._key = ""

    def log(self, trial_id: str, end: End) -> str:
        if not self._folder:
            return self._failing_logs.get(trial_id, "")
        return read_log(self._folder, trial_id, end.log, self.edited_logs)

    def recall(self, records: Sequence[Record]) -> None:
        """Take over the kept verdicts, if they are of these very trials, logs, patterns and judge."""
        if not self._folder or sum(each.end.log.bytes for each in records if each.end.log) < _WORTH_KEEPING:
            return
        files = [*(self._folder / "logs").iterdir(), *(PACKAGE / "trial" / "judge").glob("*.*")]
        states = sorted((path.name, path.stat().st_size, path.stat().st_mtime_ns) for path in files)
        self._key = digest(
            [states, [each.start.id for each in records], self._matrix.study.model_dump_json()]
        )
        with suppress(OSError, ValueError):
            key, verdicts = _Kept.validate_json((self._folder / _VERDICTS).read_bytes())
            self._verdicts = verdicts if key == self._key else {}

    def keep(self) -> None:
        if self._folder and self._key:
            with suppress(ValueError):  # JSON cannot hold every byte of a cause.
                write_bytes(self._folder / _VERDICTS, _Kept.dump_json((self._key, self._verdicts)))

    def is_judged(self, trial_id: str) -> bool:
        return trial_id in self._verdicts

    def read(
        self, record: Record, trial: Trial, fingerprint: Fingerprint | None, log: str | None
    ) -> Measured:
        """The log is that of a trial which has just run."""
        name, study = record.start.id, self._matrix.study
        try:
            log = self.log(name, record.end) if log is None else log
        except LogLost as lost:
            record, log = replace(record, end=replace(record.end, fault=passing_fault(str(lost)))), ""
        if name in self._verdicts:
            return read_trial(record, trial, log, fingerprint, study, self._verdicts[name])
        self._verdicts[name] = verdict_on(record, trial, log, study, self.contrast.usual)
        measured = read_trial(record, trial, log, fingerprint, study, self._verdicts[name])
        if measured.outcome is not Outcome.PASS:
            self.contrast.add_failure(name, record.end, log)
            if not self._folder:
                self._failing_logs[name] = log
        elif not record.start.tool:
            row = tuple(trial.values[axis] for axis in self._matrix.row_axes)
            for stale in self.contrast.add_pass(row, record.end, log):
                self._verdicts.pop(stale, None)
                self.has_stale_verdicts = True
        return measured
