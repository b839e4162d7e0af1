"""The size and the time of many files, without reading any."""

import os
import stat
from collections import deque
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress

from breakline.paths import WORK

MOST_FILES = 300_000
Marks = dict[str, tuple[int, int]]  # by path: the size, and the time in nanoseconds


def _entries(folder: str) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            return list(listing)
    except OSError:
        return []


def _is_folder(entry: os.DirEntry[str]) -> bool:
    try:
        return entry.is_dir()
    except OSError:  # a link to itself
        return False


def _mark(entry: os.DirEntry[str], marks: Marks) -> None:
    try:
        status = entry.stat()
    except OSError:  # a link to nothing, or a file that has just gone
        return
    if stat.S_ISREG(status.st_mode):
        marks[entry.path] = status.st_size, status.st_mtime_ns


def mark_files(paths: Iterable[str]) -> Marks:
    marks = Marks()
    for path in paths:
        with suppress(OSError):
            status = os.stat(path)  # noqa: PTH116
            marks[path] = status.st_size, status.st_mtime_ns
    return marks


def mark_folder(folder: str) -> Marks:
    """Its own entries. Of a folder among them, only the name counts."""
    marks = Marks()
    for entry in _entries(folder):
        if not _is_folder(entry):
            _mark(entry, marks)
        elif entry.name != "__pycache__":
            marks[entry.path] = 0, 0
    return marks


def mark_tree(
    top: str, left_out: Collection[str], wanted: Callable[[str], bool], most: int
) -> tuple[Marks, bool]:
    """The nearest files first, outside hidden folders and campaigns; and whether that was all of them."""
    marks, waiting, linked, seen = Marks(), deque([top]), {os.path.realpath(top)}, 0
    while waiting and seen < most:
        entries = _entries(folder := waiting.popleft())
        if folder != top and any(entry.name == WORK for entry in entries):
            continue
        seen += len(entries)
        for entry in sorted(entries, key=lambda entry: entry.name):
            if not _is_folder(entry):
                if wanted(entry.name):
                    _mark(entry, marks)
            elif not entry.name.startswith((".", "__pycache__")) and entry.path not in left_out:
                # A link may lead back up, or to a folder that was already seen.
                real = os.path.realpath(entry.path) if entry.is_symlink() else ""
                if not real or not any(f"{each}/".startswith(f"{real}/") for each in linked):
                    linked.update([real] * bool(real))
                    waiting.append(entry.path)
    return marks, not waiting
