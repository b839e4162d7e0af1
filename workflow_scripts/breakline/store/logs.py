"""The trials' output. Short logs share their job's file: one each would swamp a parallel file system."""

import codecs
import os
import re
import zlib
from pathlib import Path
from typing import BinaryIO

from breakline.model.records import LogPlace

_OWN_FILE_ABOVE = 16 * 1024
_LEAST_LEFT = 0.5  # of a log with a file of its own, after an edit


class LogLost(Exception):
    pass


def append(file: BinaryIO, content: bytes) -> None:
    while content:
        content = content[file.write(content) :]


class LogFile:
    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name, self._lines = folder, f"logs/{name}.log", 0
        (folder / "logs").mkdir(exist_ok=True)
        self._file = (folder / self._name).open("xb", buffering=0)

    def add(self, trial_id: str, title: str, text: str) -> LogPlace:
        content = text.encode()
        if len(content) > _OWN_FILE_ABOVE:
            name, offset, line = f"logs/{trial_id}.log", 0, 1
            with (self._folder / name).open("wb", buffering=0) as file:
                append(file, content)
                os.fsync(file.fileno())
        else:
            header = f"=== trial {trial_id} {title}\n".encode()
            entry = header + content + (b"\n" if content and not content.endswith(b"\n") else b"")
            name = self._name
            offset = self._file.tell() + len(header)
            line = self._lines + header.count(b"\n") + 1
            append(self._file, entry)
            self._lines += entry.count(b"\n")
        return LogPlace(name, offset, len(content), line, zlib.crc32(content) if content else None)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()


EditedLogs = dict[str, dict[str, bytes]]  # by file, and by trial; under "" the file as a whole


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
