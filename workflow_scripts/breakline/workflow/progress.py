"""Shows how far each study is, from the events that its jobs write."""

import json
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from breakline.store.campaigns import BRIEF
from breakline.units import plural
from breakline.workflow.progress_log import EVENTS, Event
from breakline.workflow.terminal import say

_PAUSE, _SECONDS_A_LINE = 0.5, 20


@dataclass
class _Study:
    work: Path  # of this run
    offsets: dict[Path, int] = field(default_factory=dict)
    counts: dict[Path, int] = field(default_factory=dict)
    latest: str = ""
    spent: str = ""
    is_answered: bool = False

    def read(self) -> list[Event]:
        events = []
        for path in sorted(self.work.glob(f"round*-job*{EVENTS}")):
            with suppress(OSError, ValueError), path.open("rb") as file:
                file.seek(self.offsets.get(path, 0))
                for line in file:
                    events.append(
                        event := Event(*json.loads(line))
                    )  # A line that is being written ends this.
                    self.offsets[path] = self.offsets.get(path, 0) + len(line)
                    self.counts[path] = event.trials or self.counts.get(path, 0)
                    self.latest, self.spent = event.state or self.latest, event.spent or self.spent
        return events

    def fresh_answer(self) -> str:
        """Once, when this run has written it."""
        with suppress(OSError):
            brief = self.work.parents[1] / BRIEF
            if (
                not self.is_answered
                and brief.stat().st_mtime_ns >= (self.work / "round0.json").stat().st_mtime_ns
            ):
                self.is_answered = True
                return brief.read_text(encoding="utf-8").partition("\n")[0]
        return ""

    def words(self) -> str:
        so_far = " in ".join(filter(None, (plural(sum(self.counts.values()), "trial"), self.spent)))
        return f"{so_far}, {self.latest}" if self.latest else "waiting"


class Progress:
    """A terminal redraws it, and a file gets a line now and then. With `every_trial`, it is the logs."""

    def __init__(self, folders: Mapping[str, Path], *, every_trial: bool) -> None:
        self._studies = {name: _Study(work) for name, work in folders.items()}
        self._every_trial, self._stop, self._said_at = every_trial, threading.Event(), time.monotonic()
        console = Console(stderr=True, highlight=False, markup=False)
        self._live = (
            Live(console=console, auto_refresh=False, transient=True)
            if console.is_terminal and not every_trial
            else None
        )
        self._thread = threading.Thread(target=self._follow, daemon=True)
        self._thread.start()

    def _follow(self) -> None:
        if self._live:
            self._live.start()
            self._live.console.show_cursor()  # a killed run could not bring it back
        while not self._stop.wait(_PAUSE):
            self._update()

    def _update(self) -> None:
        for study in self._studies.values():
            for event in study.read():
                if event.line and (self._every_trial or not event.trials):
                    say(event.line)
            if len(self._studies) > 1 and not self._stop.is_set() and (answer := study.fresh_answer()):
                say(f"Done: {answer}")
        going = {name: each for name, each in self._studies.items() if not each.is_answered}
        if self._live:
            lines = (
                Text(f"{name}: {each.words()}", no_wrap=True, overflow="ellipsis")
                for name, each in going.items()
            )
            self._live.update(Group(*lines), refresh=True)
        elif not self._every_trial and going and time.monotonic() > self._said_at + _SECONDS_A_LINE:
            self._said_at = time.monotonic()
            begun = (f"{name} {each.words()}" for name, each in going.items() if each.latest)
            say(f"So far: {'. '.join(begun) or 'waiting'}")

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._update()
        if self._live:
            self._live.stop()
