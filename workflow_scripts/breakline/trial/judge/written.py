"""Reads the ends of the text files that a trial wrote, since a script may send its errors there."""

import os
import re
from contextlib import suppress
from pathlib import Path

from breakline.study.inputs import is_a_table
from breakline.trial.judge.known_messages import known, known_messages, line_of
from breakline.trial.observer.notes import Note, Notes

_MOST_LOOKED_AT, _MOST_KEPT = 20, 4
_LAST_BYTES, _LAST_LINES = 8192, 80
_LINES_BELOW = 5
_LOG = re.compile(r"(?i)(^|[\W_])(log|(std)?(out|err)|output|errors?|[oe]\d+)($|[\W_\d])(?!csv|tsv|dat|json)")
_NOT_LOGS = ("/dev/", "/proc/", "/sys/")


def _end_of(path: Path, start: int) -> str:
    with path.open("rb") as file:
        start = max(start, file.seek(0, os.SEEK_END) - _LAST_BYTES)
        file.seek(start)
        content = file.read()
    lines = content.decode(errors="replace").splitlines()[len(content) == _LAST_BYTES :]
    return "" if b"\0" in content else "\n".join(lines[-_LAST_LINES:])


def _telling_part(name: str, text: str, *, has_failed: bool) -> str:
    """Return nothing of a table. Of another file that is not named as a log, only an error is kept."""
    is_a_log, lines = _LOG.search(name), text.split("\n")
    if not is_a_log and is_a_table(text):
        return ""
    listed = {line_of(match) - 1 for _, match in known_messages(text)}
    alarm = known().trouble if is_a_log else known().complaint
    alarming = [
        at for at, line in enumerate(lines) if at in listed or alarm.search(line) or "Traceback" in line
    ]
    if not alarming or not has_failed:
        return "\n".join(lines[at] for at in alarming)
    return text if is_a_log else "\n".join(lines[alarming[0] : alarming[-1] + _LINES_BELOW])


def alarming_ends(
    notes: Notes, working: Path, folder: Path, *, has_failed: bool
) -> tuple[tuple[str, str], ...]:
    """Return names and texts, the latest first. Of a trial that did not fail, only the alarming lines.

    `working` is the copy of the study's `folder`, where an appended file shows what it held before.
    """
    starts = dict.fromkeys(map(Path, notes.of(Note.REPLACED)), 0)
    for path in map(Path, notes.of(Note.WRITTEN)):
        if working != folder and path.is_relative_to(working) and path not in starts:
            original = folder / path.relative_to(working)
            starts[path] = original.stat().st_size if original.is_file() else 0
    paths = [path for path in starts if not str(path).startswith(_NOT_LOGS) and path.suffix != ".pyc"]
    found = []
    # A log is opened early, and a file of errors late.
    for path in filter(os.path.isfile, dict.fromkeys([*paths[:_MOST_LOOKED_AT], *paths[-_MOST_LOOKED_AT:]])):
        with suppress(OSError):
            if text := _telling_part(path.name, _end_of(path, starts[path]), has_failed=has_failed):
                found.append((path.stat().st_mtime, path.name, text))
    return tuple((name, text) for _, name, text in sorted(found, reverse=True)[:_MOST_KEPT])
