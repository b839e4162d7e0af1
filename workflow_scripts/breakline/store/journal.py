"""The journals: append-only JSON lines, one file and one writer for each job."""

import json
import os
import time
import zlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from breakline.errors import UserError
from breakline.locks import Claim, claimed
from breakline.model.outcomes import passing_fault
from breakline.model.records import (
    FORMAT,
    End,
    Fingerprint,
    Leftovers,
    Outdated,
    Overhead,
    Record,
    Ruling,
    Shortfall,
    Stamp,
    Start,
)
from breakline.store.logs import LogFile, append
from breakline.store.old_formats import LAST_OLD_FORMAT, converted_start

_SYNC_SECONDS = 1
_CHECKSUM = b',"checksum":'  # ends each line, since a lost stretch can leave valid JSON
_TYPES: dict[str, type] = {
    "fingerprint": Fingerprint,
    "start": Start,
    "end": End,
    "stamp": Stamp,
    "ruling": Ruling,
    "outdated": Outdated,
    "overhead": Overhead,
    "shortfall": Shortfall,
    "leftovers": Leftovers,
}
Entry = Fingerprint | Start | End | Stamp | Ruling | Outdated | Overhead | Shortfall | Leftovers


@cache
def _adapter(name: str) -> TypeAdapter[Any]:
    return TypeAdapter(_TYPES[name])


def require_known_format(path: Path, number: int) -> None:
    if number > FORMAT:
        raise UserError(f"{path} is in format {number}; it needs a newer Breakline")


class Journal:
    """It is claimed while it is open, which tells others that its job is still alive."""

    def __init__(self, folder: Path, run: str, job: str, name: str = "") -> None:
        self.tag = os.urandom(3).hex()
        name = name or f"{run}-{job}-{self.tag}"
        self._claim = Claim(folder / "journal", f".{name}")
        self._file = (folder / "journal" / f"{name}.jsonl").open("xb", buffering=0)
        self._logs = LogFile(folder, name)
        self._synced = time.monotonic()
        self._write({"type": "journal", "format": FORMAT, "run": run})

    def _write(self, line: Mapping[str, object]) -> None:
        content = json.dumps(line, separators=(",", ":")).encode()[:-1]
        append(self._file, b"%s%s%d}\n" % (content, _CHECKSUM, zlib.crc32(content)))
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def write(self, entry: Entry, **more: str) -> None:
        name = type(entry).__name__.lower()
        self._write({"type": name, **more, **_adapter(name).dump_python(entry, exclude_defaults=True)})

    def finish(self, start: Start, end: End, log: str) -> End:
        if end.seconds is not None:
            title = " ".join(f"{name}={value!r}" for name, value in start.values.items())
            end = replace(end, log=self._logs.add(start.id, title, log))
        self.write(end, id=start.id)
        return end

    def sync(self) -> None:
        self._logs.sync()
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def close(self) -> None:
        self.sync()
        self._logs.close()
        self._file.close()
        self._claim.release()


def journal_files(folder: Path) -> list[Path]:
    return sorted((folder / "journal").glob("*.jsonl"))


def live_journals(folder: Path) -> list[Path]:
    return [folder / "journal" / f"{label[1:]}.jsonl" for label in claimed(folder / "journal")]


def _last_sign_of_life(journal: Path) -> float:
    """Of a job that was killed, and so left its claim behind; else 0."""
    for claim in journal.parent.glob(f".{journal.stem}@*"):
        with suppress(OSError):
            return claim.stat().st_mtime
    return 0


class Journals:
    """All that a study's journals hold. A trial that several of them hold counts once."""

    def __init__(self, folder: Path | None, only: Path | None = None) -> None:
        self.fingerprints: dict[str, Fingerprint] = {}
        self.running: list[Start] = []
        self.damage: list[str] = []
        self.changes: list[Stamp | Ruling | Outdated] = []
        self.overheads: list[tuple[str, Overhead]] = []  # each with its run
        self.shortfalls: list[Shortfall] = []
        self.leftovers: list[Leftovers] = []
        self._format = FORMAT  # This is of the journal that is being read.
        self._records: dict[tuple[str, float], Record] = {}
        # In this order, since a journal is claimed before it exists.
        paths, live = (journal_files(folder), live_journals(folder)) if folder else ([], [])
        for path in [only] if only else paths:
            self._read(path, live=path in live)
        self.records = sorted(self._records.values(), key=lambda record: record.start.started)
        self._records.clear()

    def _read(self, path: Path, *, live: bool) -> None:
        run, damaged = "", list[int]()
        start: Start | None = None
        broken = False  # whether a line since `start` was
        with path.open("rb") as file:
            for number, text in enumerate(file, start=1):
                try:
                    line = json.loads(text)
                    if line["type"] == "journal":
                        require_known_format(path, line["format"])
                        run, self._format = str(line["run"]), line["format"]
                        continue
                    if "checksum" in line and line["checksum"] != zlib.crc32(text.rpartition(_CHECKSUM)[0]):
                        raise ValueError
                    is_old_start = line["type"] == "start" and self._format <= LAST_OLD_FORMAT
                    entry = _adapter(line["type"]).validate_python(
                        converted_start(line) if is_old_start else line
                    )
                except (ValueError, TypeError, KeyError, RecursionError):
                    if text.strip() and (text.endswith(b"\n") or not live):  # else it is being written
                        damaged.append(number)
                        broken = True
                    continue
                if isinstance(entry, Fingerprint):
                    self.fingerprints[entry.id] = entry
                elif isinstance(entry, Stamp | Ruling | Outdated):
                    self.changes.append(entry)
                elif isinstance(entry, Overhead):
                    self.overheads.append((run, entry))
                elif isinstance(entry, Shortfall):
                    self.shortfalls.append(entry)
                elif isinstance(entry, Leftovers):
                    self.leftovers.append(entry)
                elif isinstance(entry, Start):
                    self._lose(run, start, "its record is damaged")
                    start, broken = entry, False
                # In format 1 an end does not name its trial, so after damage it may be another's.
                elif isinstance(entry, End) and start and line.get("id", not broken and start.id) == start.id:
                    self._records[start.id, start.started] = Record(run, start, entry, self._format)
                    start = None
                elif number - 1 not in damaged:
                    damaged.append(number)
        if start and live and not broken:
            self.running.append(start)
        else:
            self._lose(
                run, start, "its record is damaged" if broken else "its job was killed or lost its node"
            )
        if start and not live:
            seconds = max(_last_sign_of_life(path) - start.started, 0)
            self.overheads.append((run, Overhead(seconds * start.nodes, seconds * start.gpus)))
        if damaged:
            where = f"line {damaged[0]}" + (f" and {len(damaged) - 1:,} more" if damaged[1:] else "")
            self.damage.append(f"journal/{path.name} is damaged at {where}; no trial recorded there counts")

    def _lose(self, run: str, start: Start | None, cause: str) -> None:
        if start:
            self._records.setdefault(
                (start.id, start.started), Record(run, start, End(passing_fault(cause)), self._format)
            )
