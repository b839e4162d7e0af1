"""What a job tells of its progress: lines for people in its log, and events for the run beside that."""

import json
import sys
import time
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from breakline.model.boundaries import Row
from breakline.report.words.wording import shown
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.text import clipped, one_line
from breakline.units import format_bytes, format_hours, format_seconds

EVENTS = ".events"
_LONGEST = 120
_WORTH_SHOWING = 36  # These are node-seconds.
_EVERY_TRIAL_UP_TO = 200  # A larger grid shows a trial a second.


class Event(NamedTuple):
    line: str = ""  # This goes into the log too.
    trials: int = 0  # So many have ended in this job. It is 0 for a remark.
    state: str = ""  # This has the trial that runs, and the bracket so far.
    spent: str = ""


def _bracket(store: Store, row: Row) -> str:
    axis = store.matrix.searched
    if axis not in store.matrix.numeric:
        return ""
    tried = sorted(store.evidence(row), key=lambda each: float(each.values[axis]))
    for pair in pairwise(tried):
        passing, failing = sorted(pair, key=lambda each: each.outcome.is_failure)
        if failing.outcome.is_failure and not passing.outcome.is_failure:
            ends = [shown(each.values[axis]) for each in (passing, failing)]
            return f"; so far it passes at {ends[0]} and fails at {ends[1]}"
    return ""


class ProgressLog:
    def __init__(self, log: Path, planned: int, *, is_remote: bool) -> None:
        self._log, self._events = (
            path.open("a", encoding="utf-8") for path in (log, log.with_suffix(EVENTS))
        )
        self._planned, self._is_remote = planned, is_remote
        self._trials, self._shown_at, self._is_shown = 0, 0.0, True

    def close(self) -> None:
        self._log.close()
        self._events.close()

    def _write(self, event: Event) -> None:
        print(f"{json.dumps(event)}\n", end="", file=self._events, flush=True)
        # On this machine the run itself shows the lines. Slurm keeps a job's stderr.
        for stream in (self._log, sys.stderr) if self._is_remote else (self._log,):
            print(event.line and f"{event.line}\n", end="", file=stream, flush=True)

    def say(self, line: str) -> None:
        self._write(Event(one_line(line)))

    def starting(self, trial: Trial, store: Store) -> None:
        is_few = self._planned <= _EVERY_TRIAL_UP_TO or bool(store.matrix.free_axes)
        self._is_shown = is_few or time.monotonic() > self._shown_at + 1
        if self._is_shown:
            self._shown_at, values = time.monotonic(), store.matrix.prefix(trial.values).removesuffix(": ")
            self._write(
                Event(
                    state=one_line(
                        f"running {clipped(values, _LONGEST) or 'the command'}{_bracket(store, trial.values)}"
                    )
                )
            )

    def finished(self, measured: Measured, store: Store) -> None:
        self._trials += 1
        if not self._is_shown:
            return
        matrix, memory, detail = store.matrix, measured.end.peak_memory or 0, measured.diagnosis.cause[:120]
        if measured.outcome.is_evidence:
            detail = format_seconds(round(measured.seconds, 2)) + (
                f", {format_bytes(memory)}" if memory > 2**22 else ""
            )
        count = str(self._trials) if matrix.free_axes else f"{self._trials}/{self._planned}"
        if probe := measured.start.probe:
            count = probe.tool or probe.purpose.replace("_", " ")
        seconds = store.spending.node_seconds
        spent = f"{format_hours(seconds / 3600)} node-hours" if seconds >= _WORTH_SHOWING else ""
        line = f"[{matrix.name} {count}] {matrix.prefix(measured.values)}{measured.outcome} ({detail})"
        self._write(Event(one_line(f"{line}; {spent}" if spent else line), self._trials, spent=spent))
