"""Takes in a trial's output: caps it, follows its progress, and picks out the ranks' own reports."""

import codecs
import re
import signal
import time
from collections import deque
from collections.abc import Mapping, Sequence
from typing import BinaryIO

from breakline.model.records import RankExit
from breakline.schedulers.launchers import CANCELLED
from breakline.text import as_float, plain
from breakline.trial.judge.inner_failures import is_fault

HEAD = TAIL = 256 * 1024  # characters
_LONGEST_LINE = 64 * 1024
_STDIO_BUFFER = 4000
_BURST = 1.0  # Lines that come within so many seconds of the first of them are one burst.
# No SIGABRT, since ranks also abort because another has failed.
_OWN_FAULTS = {128 + each for each in (signal.SIGSEGV, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)}
RANK_EXIT = "\x1ebreakline-exit"
_RANK_EXIT = re.compile(rf"{RANK_EXIT} (\d*) (\S*) (\d+|started|raised)\n")
_RANK_FAILURE = re.compile(rf"{RANK_EXIT} \d* \S* [1-9]")


def last_match(pattern: re.Pattern[str], text: str) -> re.Match[str] | None:
    return next(iter(deque(pattern.finditer(text), maxlen=1)), None)


def captured(match: re.Match[str]) -> str:
    return (match[1] if match.re.groups else match[0]) or ""


def line_around(match: re.Match[str]) -> str:
    text = match.string
    end = text.find("\n", max(match.end() - 1, match.start()))
    start = max(text.rfind("\n", 0, match.start()) + 1, match.start() - 500)
    return text[start : min(end if end >= 0 else len(text), match.end() + 500)]


class Output:
    def __init__(
        self,
        keep: Sequence[re.Pattern[str]] = (),
        progress: re.Pattern[str] | None = None,
        gauges: Mapping[str, re.Pattern[str]] | None = None,
        echo: BinaryIO | None = None,
    ) -> None:
        """Of a log's dropped middle, the last line that matches each of `keep` stays."""
        self._keep, self._progress, self._gauges = keep, progress, gauges or {}
        self._echo, self.is_followed = echo, bool(progress or gauges)
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._pending = self._head = self._tail = self._progress_line = ""
        self.dropped = self.lines = self.lines_before_the_last_burst = 0
        self._burst_at = 0.0
        self._kept: dict[re.Pattern[str], str] = {}
        self.progressed_at = self.last_exit_at = time.monotonic()
        self.reports_progress = False
        self.buffered = False  # its reports come late and in blocks, so their absence proves nothing
        self.raised_on: list[int] = []
        self.levels: dict[str, float | None] = {}
        self.cancelled_first = False
        self.started_ranks: set[str] = set()
        self.first_start_at = self.failed_at = 0.0
        self.finished_ranks: set[str] = set()
        self.hosts: set[str] = set()
        self.first_failure: RankExit | None = None

    def feed(self, chunk: bytes) -> None:
        if not self.reports_progress:
            self.progressed_at = time.monotonic()
        text = self._pending + self._decoder.decode(chunk)
        cut = max(text.rfind("\n"), text.rfind("\r")) + 1
        if len(text) - cut > _LONGEST_LINE or not chunk:
            cut = len(text)
        lines, self._pending = text[:cut], text[cut:]
        if CANCELLED in lines and not self.first_failure:
            failure = _RANK_FAILURE.search(lines)
            self.cancelled_first |= CANCELLED in lines[: failure.start() if failure else None]
        if RANK_EXIT in lines:
            lines = _RANK_EXIT.sub(self._note_exit, lines)
        if self.is_followed:
            self.buffered |= len(chunk) >= _STDIO_BUFFER
            self._follow(plain(lines))
        self._count(lines)
        self._store(lines)
        if self._echo:
            self._echo.write(lines.encode())
            self._echo.flush()

    def _note_exit(self, record: re.Match[str]) -> str:
        rank, host, status = record.groups()
        if status == "raised":
            self.raised_on = self.raised_on or [int(rank or 0)]
            return ""
        if status == "started":
            self.started_ranks.add(rank)
            self.hosts.add(host)
            self.first_start_at = self.first_start_at or time.monotonic()
            return ""
        self.finished_ranks.add(rank)
        self.last_exit_at = time.monotonic()
        ended = RankExit(int(rank or 0), host, int(status))
        if ended.status and not self.first_failure:
            self.first_failure, self.failed_at = ended, self.last_exit_at
        elif self.first_failure and ended.status in _OWN_FAULTS and not is_fault(self.first_failure.status):
            # A peer that has lost this rank may report before it does.
            self.first_failure = ended
        return ""

    def _follow(self, lines: str) -> None:
        if self._progress and (match := last_match(self._progress, lines)):
            # The same step, said again, is no progress.
            if not match.re.groups or captured(match) != self._progress_line:
                self.progressed_at = time.monotonic()
            self.reports_progress, self._progress_line = True, captured(match)
            self.levels["step"] = as_float(captured(match)) if match.re.groups else None
        for name, pattern in self._gauges.items():
            if match := last_match(pattern, lines):
                self.levels[f"metric:{name}"] = as_float(captured(match))

    def _count(self, lines: str) -> None:
        if lines and time.monotonic() - self._burst_at > _BURST:
            self._burst_at, self.lines_before_the_last_burst = time.monotonic(), self.lines
        self.lines += lines.count("\n")

    def _store(self, lines: str) -> None:
        if not self._tail and len(self._head) < HEAD:
            self._head += lines
            return
        self._tail += lines
        if len(self._tail) > 2 * TAIL:
            cut = self._tail.find("\n", -TAIL) + 1 or len(self._tail) - TAIL
            middle, self._tail = plain(self._tail[:cut]), self._tail[cut:]
            self.dropped += cut
            for pattern in self._keep:
                if match := last_match(pattern, middle):
                    self._kept[pattern] = line_around(match)

    def text(self) -> str:
        gap = ""
        if self.dropped:
            kept = "".join(f"{line}\n" for line in self._kept.values())
            gap = f"\n[{self.dropped:,} characters left out, but for matching lines]\n{kept}[...]\n"
        return self._head + gap + self._tail + self._pending
