"""The journals: append-only JSON lines, one file and one writer for each job."""

import fcntl
import json
import os
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, BinaryIO

from breakline.errors import UserError

FORMAT = 1
_OWN_FILE_ABOVE = 16 * 1024
_SYNC_SECONDS = 1
Record = dict[str, Any]


def _append(file: BinaryIO, content: bytes) -> None:
    while content:
        content = content[file.write(content) :]


class LogLost(Exception):
    pass


class Journal:
    """It is locked while it is open, which tells others that its job is still alive."""

    def __init__(self, folder: Path, run: str, job: str) -> None:
        self._folder = folder
        self.name = f"{run}-{job}-{os.urandom(3).hex()}"
        for part in ("journal", "logs"):
            (folder / part).mkdir(parents=True, exist_ok=True)
        self._file = (folder / "journal" / f"{self.name}.jsonl").open("xb", buffering=0)
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._logs = (folder / "logs" / f"{self.name}.log").open("xb", buffering=0)
        self._log_lines = 0
        self._synced = time.monotonic()
        self.write({"type": "journal", "format": FORMAT, "run": run})

    def write(self, record: Mapping[str, Any]) -> None:
        _append(self._file, json.dumps(record, separators=(",", ":")).encode() + b"\n")
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            self.sync()

    def sync(self) -> None:
        os.fsync(self._logs.fileno())
        os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def store_log(self, trial_id: str, title: str, text: str) -> Record:
        """Short logs share the job's file: a file per trial would swamp a parallel file system."""
        content = text.encode()
        if len(content) > _OWN_FILE_ABOVE:
            with (self._folder / "logs" / f"{trial_id}.log").open("wb", buffering=0) as file:
                _append(file, content)
                os.fsync(file.fileno())
            return {"file": f"logs/{trial_id}.log", "offset": 0, "bytes": len(content), "line": 1}
        header = f"=== trial {trial_id} {title}\n".encode()
        entry = header + content + (b"\n" if content and not content.endswith(b"\n") else b"")
        place = {"offset": self._logs.tell() + len(header), "line": self._log_lines + header.count(b"\n") + 1}
        _append(self._logs, entry)
        self._log_lines += entry.count(b"\n")
        return {"file": f"logs/{self.name}.log", "bytes": len(content), **place}


def journal_files(folder: Path) -> list[Path]:
    return sorted((folder / "journal").glob("*.jsonl"))


def is_live(path: Path) -> bool:
    with path.open("rb") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def read_journal(path: Path) -> Iterator[Record]:
    """Fingerprints, trials, and the start of a trial that still runs. One whose job died is a fault."""
    live = is_live(path)
    started: Record | None = None
    run = ""
    with path.open("rb") as file:
        for line in file:
            try:
                record = json.loads(line)
            except ValueError:
                continue  # torn by a kill or a full disk; that trial counts as lost
            if record["type"] == "journal":
                run = record["run"]
                if record["format"] > FORMAT:
                    raise UserError(f"{path} is in format {record['format']}; it needs a newer Breakline")
            elif record["type"] == "start":
                started = record
            elif record["type"] == "end" and started:
                yield started | record | {"type": "trial", "run": run}
                started = None
            elif record["type"] == "fingerprint":
                yield record
    if started and live:
        yield started
    elif started:
        fault = {"outcome": "infrastructure", "cause": "its job was killed or lost its node", "retry": True}
        yield started | {"type": "trial", "run": run, "fault": fault}


def read_log(folder: Path, record: Mapping[str, Any]) -> str:
    place = record.get("log")
    if not place or not place["bytes"]:
        return ""
    try:
        with (folder / place["file"]).open("rb") as file:
            file.seek(place["offset"])
            content = file.read(place["bytes"])
    except FileNotFoundError:
        content = b""
    if len(content) < place["bytes"]:
        raise LogLost(f"its log, {place['file']}, is missing or cut short")
    return content.decode(errors="replace")
