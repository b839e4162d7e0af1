"""The record: journals of append-only JSON lines, and the trials' logs. Each job writes files of its own.

Short logs share their job's file, since one each would swamp a parallel file system.
"""

import codecs
import json
import os
import re
import time
import zlib
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any, BinaryIO, TypeVar, get_args

from pydantic import TypeAdapter

from breakline.errors import UserError
from breakline.locks import Claim, claimed
from breakline.model.outcomes import passing_fault
from breakline.model.records import FORMAT, End, Entry, LogPlace, Overhead, Record, Start
from breakline.store.old_formats import LAST_OLD_FORMAT, converted_start

_OWN_FILE_ABOVE = 16 * 1024
_LEAST_LEFT = 0.5  # of a log with a file of its own, after an edit
_SYNC_SECONDS = 1
_CHECKSUM = b',"checksum":'  # ends each line, since a lost stretch can leave valid JSON
EditedLogs = dict[str, dict[str, bytes]]  # by file, and by trial; under "" the file as a whole
_TYPES = {each.__name__.lower(): each for each in get_args(Entry)}
_Kind = TypeVar("_Kind", bound=Entry)
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


class LogLost(Exception):
    pass


def _append(file: BinaryIO, content: bytes) -> None:
    while content:
        content = content[file.write(content) :]


def _as_edited(path: Path) -> dict[str, bytes]:
    whole = path.read_bytes().removeprefix(codecs.BOM_UTF8)
    pieces = re.split(rb"(?m)^=== trial (\S+).*\n", whole)
    return {"": whole, **dict(zip(map(os.fsdecode, pieces[1::2]), pieces[2::2], strict=True))}


def read_log(folder: Path, trial_id: str, place: LogPlace | None, edited: EditedLogs) -> str:
    """A person may take a secret out of a log. Damage differs from that: it leaves zeros, or a loose end."""
    if not place or not place.bytes:
        return ""
    lost = LogLost(f"its log, {place.file}, is missing or damaged")
    try:
        with (folder / place.file).open("rb") as file:
            file.seek(max(place.offset - 1, 0))
            before, content = file.read(min(place.offset, 1)), file.read(place.bytes)
    except FileNotFoundError:
        raise lost from None
    # Format 1 has no checksum, so there only what stands before the log shows that it has moved.
    is_intact = place.crc == zlib.crc32(content) if place.crc is not None else before in (b"", b"\n")
    if len(content) < place.bytes or not is_intact:
        parts = edited.get(place.file) or _as_edited(folder / place.file)
        is_shared = place.offset > 0
        content = parts.get(trial_id if is_shared else "", b"")
        is_whole = content.endswith(b"\n") and (is_shared or len(content) > _LEAST_LEFT * place.bytes)
        if not is_whole or b"\0" in content:
            raise lost
        edited[place.file] = parts
    return content.decode(errors="replace")


def require_known_format(path: Path, number: int) -> None:
    if number > FORMAT:
        raise UserError(f"{path} is in format {number}; it needs a newer Breakline")


class Journal:
    """It is claimed while it is open, which tells others that its job is still alive."""

    def __init__(self, folder: Path, run: str, job: str) -> None:
        self.tag = os.urandom(3).hex()
        name = f"{run}-{job}-{self.tag}"
        self._claim = Claim(folder / "journal", f".{name}")
        self._file = (folder / "journal" / f"{name}.jsonl").open("xb", buffering=0)
        self._folder, self._log_name, self._log_lines = folder, f"logs/{name}.log", 0
        (folder / "logs").mkdir(exist_ok=True)
        self._log = (folder / self._log_name).open("xb", buffering=0)
        self._synced = time.monotonic()
        self._write({"type": "journal", "format": FORMAT, "run": run})

    def _write(self, line: Mapping[str, object]) -> None:
        content = json.dumps(line, separators=(",", ":")).encode()[:-1]
        _append(self._file, b"%s%s%d}\n" % (content, _CHECKSUM, zlib.crc32(content)))
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def write(self, entry: Entry, **more: str) -> None:
        content = _adapter(type(entry)).dump_python(entry, exclude_defaults=True)
        self._write({"type": type(entry).__name__.lower(), **more, **content})

    def _add_log(self, start: Start, content: bytes) -> LogPlace:
        crc = zlib.crc32(content) if content else None
        if len(content) > _OWN_FILE_ABOVE:
            name = f"logs/{start.id}.log"
            with (self._folder / name).open("wb", buffering=0) as file:
                _append(file, content)
                os.fsync(file.fileno())
            return LogPlace(name, 0, len(content), 1, crc)
        title = " ".join(f"{name}={value!r}" for name, value in start.values.items())
        header = f"=== trial {start.id} {title}\n".encode()
        entry = header + content + (b"\n" if content and not content.endswith(b"\n") else b"")
        offset, line = self._log.tell() + len(header), self._log_lines + header.count(b"\n") + 1
        _append(self._log, entry)
        self._log_lines += entry.count(b"\n")
        return LogPlace(self._log_name, offset, len(content), line, crc)

    def finish(self, start: Start, end: End, log: str) -> End:
        if end.seconds is not None:
            end = replace(end, log=self._add_log(start, log.encode()))
        self.write(end, id=start.id)
        return end

    def sync(self) -> None:
        os.fsync(self._log.fileno())
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def close(self) -> None:
        self.sync()
        self._log.close()
        self._file.close()
        self._claim.release()


def journal_files(folder: Path) -> list[Path]:
    return sorted((folder / "journal").glob("*.jsonl"))


def live_journals(folder: Path) -> list[Path]:
    return [folder / "journal" / f"{label[1:]}.jsonl" for label in claimed(folder / "journal")]


def _last_sign_of_life(journal: Path) -> float:
    """Return when a killed job last touched the claim that it left behind, or else 0."""
    for claim in journal.parent.glob(f".{journal.stem}@*"):
        with suppress(OSError):
            return claim.stat().st_mtime
    return 0


class Journals:
    """It holds all entries of a study's journals. A trial that several of them hold counts once."""

    def __init__(self, folder: Path | None) -> None:
        self.notes: list[tuple[str, Entry]] = []  # These are all entries but trials, each with its run.
        self.running: list[Start] = []
        self.damage: list[str] = []
        self._records: dict[tuple[str, float], Record] = {}
        # They are listed in this order, since a journal is claimed before it exists.
        paths, live = (journal_files(folder), live_journals(folder)) if folder else ([], [])
        for path in paths:
            self._read(path, live=path in live)
        self.records = sorted(self._records.values(), key=lambda record: record.start.started)

    def of(self, kind: type[_Kind]) -> list[_Kind]:
        return [entry for _, entry in self.notes if isinstance(entry, kind)]

    def _read(self, path: Path, *, live: bool) -> None:
        run, format_number, damaged = "", FORMAT, list[int]()
        start: Start | None = None
        broken = False  # A line since `start` was damaged.

        def lose(cause: str) -> None:
            if start:
                lost = Record(run, start, End(passing_fault(cause)), format_number)
                self._records.setdefault((start.id, start.started), lost)

        with path.open("rb") as file:
            for number, text in enumerate(file, start=1):
                try:
                    line = json.loads(text)
                    if line["type"] == "journal":
                        require_known_format(path, line["format"])
                        run, format_number = str(line["run"]), line["format"]
                        continue
                    if "checksum" in line and line["checksum"] != zlib.crc32(text.rpartition(_CHECKSUM)[0]):
                        raise ValueError
                    if line["type"] == "start" and format_number <= LAST_OLD_FORMAT:
                        line = converted_start(line)
                    entry = _adapter(_TYPES[line["type"]]).validate_python(line)
                except (ValueError, TypeError, KeyError, RecursionError):
                    if text.strip() and (text.endswith(b"\n") or not live):  # Or it is being written.
                        damaged.append(number)
                        broken = True
                    continue
                if isinstance(entry, Start):
                    lose("its record is damaged")
                    start, broken = entry, False
                elif not isinstance(entry, End):
                    self.notes.append((run, entry))
                # In format 1 an end does not name its trial, so after damage it may be another's.
                elif start and line.get("id", not broken and start.id) == start.id:
                    self._records[start.id, start.started] = Record(run, start, entry, format_number)
                    start = None
                elif number - 1 not in damaged:
                    damaged.append(number)
        if start and live and not broken:
            self.running.append(start)
        else:
            lose("its record is damaged" if broken else "its job was killed or lost its node")
        if start and not live:
            seconds = max(_last_sign_of_life(path) - start.started, 0)
            self.notes.append((run, Overhead(seconds * start.nodes, seconds * start.gpus)))
        if damaged:
            where = f"line {damaged[0]}" + (f" and {len(damaged) - 1:,} more" if damaged[1:] else "")
            self.damage.append(f"journal/{path.name} is damaged at {where}; no trial recorded there counts")
