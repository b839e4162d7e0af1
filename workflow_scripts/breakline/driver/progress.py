"""Shows how far each study is, from the lines that its jobs write to their logs."""

import re
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from breakline.driver.terminal import say
from breakline.store.campaigns import BRIEF
from breakline.units import plural

_TRIAL = re.compile(r"\[.*? (?:(\d+)(?:/\d+)?|control)\] (.*?)(?:; ([\d.]+ node-hours))?")
_PAUSE, _SECONDS_A_LINE = 0.5, 20


@dataclass
class _Study:
    work: Path  # of this run
    offsets: dict[Path, int] = field(default_factory=dict)
    counts: dict[Path, int] = field(default_factory=dict)
    latest: str = ""
    spent: str = ""
    is_answered: bool = False

    def read(self) -> list[str]:
        lines = []
        for path in sorted(self.work.glob("round*-job*.log")):
            with suppress(OSError), path.open("rb") as log:
                # A job that is tried again starts its log anew.
                log.seek(at if (at := self.offsets.get(path, 0)) <= path.stat().st_size else 0)
                text = log.read()
                self.offsets[path] = log.tell()
                lines += (own := text.decode(errors="replace").splitlines())
                for found in filter(None, map(_TRIAL.fullmatch, own)):
                    self.counts[path], self.latest = int(found[1] or self.counts.get(path, 0)), found[2]
                    self.spent = found[3] or self.spent
        return lines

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
        return f"{self.so_far()}, the last: {self.latest}" if self.latest else "waiting"

    def so_far(self) -> str:
        return " in ".join(filter(None, (plural(sum(self.counts.values()), "trial"), self.spent)))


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
            for line in study.read():
                if self._every_trial or not _TRIAL.fullmatch(line):
                    say(line)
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
            begun = (f"{name} {each.so_far()}" for name, each in going.items() if each.latest)
            say(f"So far: {', '.join(begun) or 'waiting'}")

    def close(self) -> None:
        self._stop.set()
        self._thread.join()
        self._update()
        if self._live:
            self._live.stop()
