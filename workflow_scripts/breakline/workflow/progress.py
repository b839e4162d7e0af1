"""Progress: each job writes lines to its log and events beside that, and the run shows those events."""

import json
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from breakline.model.boundaries import Row
from breakline.report.words.wording import shown
from breakline.store.campaigns import BRIEF
from breakline.store.measured import Measured
from breakline.store.store import Store
from breakline.study.trials import Trial
from breakline.text import clipped, one_line
from breakline.units import format_bytes, format_hours, format_seconds, plural

_LONGEST = 120
_WORTH_SHOWING = 36  # These are node-seconds.
_EVERY_TRIAL_UP_TO = 200  # A larger grid shows a trial a second.
_PAUSE, _SECONDS_A_LINE = 0.5, 20


class _Event(NamedTuple):
    """It tells how far one job has got."""

    at: float = 0
    line: str = ""  # This goes into the log too.
    is_remark: bool = False
    trials: int = 0
    state: str = ""  # This has the trial that runs, and the bracket so far.
    spent: str = ""


def _bracket(store: Store, row: Row) -> str:
    axis = store.matrix.searched
    if axis in store.matrix.numeric:
        for pair in pairwise(sorted(store.evidence(row), key=lambda each: float(each.values[axis]))):
            passing, failing = sorted(pair, key=lambda each: each.outcome.is_failure)
            if failing.outcome.is_failure and not passing.outcome.is_failure:
                ends = [shown(each.values[axis]) for each in (passing, failing)]
                return f"; so far it passes at {ends[0]} and fails at {ends[1]}"
    return ""


class ProgressLog:
    def __init__(self, log: Path, planned: int, *, is_remote: bool) -> None:
        self._planned, self._is_remote = planned, is_remote
        self._log, self._events = (path.open("ab", buffering=0) for path in (log, log.with_suffix(".events")))
        self._trials, self._last, self._is_shown = 0, _Event(), True

    def close(self) -> None:
        self._log.close()
        self._events.close()

    def _write(self, text: str = "", *, is_remark: bool = False, **news: Any) -> None:
        self._last = self._last._replace(at=time.time(), line=one_line(text), is_remark=is_remark, **news)
        line = text and f"{self._last.line}\n"
        self._events.write(f"{json.dumps(self._last)}\n".encode())
        self._log.write(line.encode())
        if self._is_remote:  # Slurm keeps a job's stderr. On this machine the run itself shows the lines.
            print(line, end="", file=sys.stderr, flush=True)

    def say(self, line: str) -> None:
        self._write(line, is_remark=True)

    def starting(self, trial: Trial, store: Store) -> None:
        is_few = self._planned <= _EVERY_TRIAL_UP_TO or bool(store.matrix.free_axes)
        self._is_shown = is_few or time.time() > self._last.at + 1
        if self._is_shown:
            values = clipped(store.matrix.prefix(trial.values).removesuffix(": "), _LONGEST) or "the command"
            self._write(state=one_line(f"running {values}{_bracket(store, trial.values)}"))

    def finished(self, measured: Measured, store: Store) -> None:
        self._trials += 1
        if not self._is_shown:
            return
        matrix, memory = store.matrix, measured.end.peak_memory or 0
        detail = measured.diagnosis.cause[:_LONGEST]
        if measured.outcome.is_evidence:
            detail = format_seconds(round(measured.seconds, 2))
            detail += f", {format_bytes(memory)}" if memory > 2**22 else ""
        count = str(self._trials) if matrix.free_axes else f"{self._trials}/{self._planned}"
        if probe := measured.start.probe:
            count = probe.tool or probe.purpose.replace("_", " ")
        seconds = store.spending.node_seconds
        spent = f"{format_hours(seconds / 3600)} node-hours" if seconds >= _WORTH_SHOWING else ""
        line = f"[{matrix.name} {count}] {matrix.prefix(measured.values)}{measured.outcome} ({detail})"
        self._write(f"{line}; {spent}" if spent else line, trials=self._trials, spent=spent)


class Progress:
    """It shows the jobs' logs. In a quiet run a terminal redraws it, and a file gets a line now and then."""

    def __init__(self, folders: Mapping[str, Path], say: Callable[[str], None], *, is_quiet: bool) -> None:
        """`folders` has the working folder of each study's run."""
        self._going, self._say, self._is_quiet = dict(folders), say, is_quiet
        self._has_several, self._offsets = len(folders) > 1, Counter[Path]()
        self._latest: dict[Path, _Event] = {}
        self._stop, self._thread = threading.Event(), threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _read(self, path: Path) -> _Event:
        with suppress(OSError, ValueError), path.open("rb") as file:  # A half-written line ends this.
            file.seek(self._offsets[path])
            for line in file:
                self._latest[path] = event = _Event(*json.loads(line))
                self._offsets[path] += len(line)
                if event.line and (event.is_remark or not self._is_quiet):
                    self._say(event.line)
        return self._latest.get(path, _Event())

    def _lines(self) -> Iterator[str]:
        """Take in the new events, and yield a line for each study that still lacks its answer."""
        for name, work in list(self._going.items()):
            events = sorted(map(self._read, sorted(work.glob("round*-job*.events")))) or [_Event()]
            with suppress(OSError):
                brief, plan = work.parents[1] / BRIEF, work / "round0.json"
                if self._has_several and brief.stat().st_mtime_ns >= plan.stat().st_mtime_ns:
                    self._say("Done: " + brief.read_text(encoding="utf-8").partition("\n")[0])
                    del self._going[name]
                    continue
            trials, last = plural(sum(each.trials for each in events), "trial"), events[-1]
            so_far = f"{trials} in {last.spent}" if last.spent else trials
            yield f"{name}: {so_far}, {last.state}" if last.state else f"{name}: waiting"

    def _follow(self) -> None:
        from rich.console import Console  # Jobs need none of this.
        from rich.live import Live
        from rich.text import Text

        console, said_at = Console(stderr=True), time.monotonic()
        if console.is_terminal and self._is_quiet:
            with Live(console=console, auto_refresh=False, transient=True) as live:
                console.show_cursor()  # A killed run could not bring it back.
                while not self._stop.wait(_PAUSE):
                    text = Text("\n".join(self._lines()), no_wrap=True, overflow="ellipsis")
                    live.update(text, refresh=True)
        while not self._stop.wait(_PAUSE):
            lines = list(self._lines())
            if lines and self._is_quiet and time.monotonic() > said_at + _SECONDS_A_LINE:
                said_at = time.monotonic()
                self._say(f"So far: {'. '.join(lines)}")

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._has_several = False  # The summary follows.
        list(self._lines())
