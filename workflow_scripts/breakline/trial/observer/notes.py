"""Reads what the observer notes of one trial on one node."""

import os
from contextlib import suppress
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import BinaryIO, NamedTuple

from breakline.schedulers.launchers import MPI_LIBRARY
from breakline.trial.observer.library import SEPARATOR

_MOST_CALLS = 200
_LARGEST_FILE = 2**20  # The notes lie in memory, so a larger file makes way for a new one.


class Note(StrEnum):
    """This is the first character of a note that holds a path."""

    READ = "r"  # It was opened for reading, loaded or run, or that was tried.
    EXECUTED = "x"
    LOOKED_AT = "l"
    LISTED = "d"
    REPLACED = "w"  # It was made, emptied or removed, so what it held does not matter.
    WRITTEN = "u"
    CHANGED_OUTSIDE = "c"  # The original is recorded. From here on, no path holds a link.
    APPENDED_OUTSIDE = "a"
    CACHED = "s"
    BUSY = "B"  # Another trial has changed it, so the call was refused.
    NOT_SAVED = "F"  # The original could not be saved, so the call was refused.
    READ_INSTEAD = "f"  # After such a refusal, the process was content to read it.
    MPI_LIBRARY = "M"  # A sample saw it mapped.
    UNOBSERVED = "U"  # This one holds a program's name, as does the next.
    LAUNCHER_IN_A_RANK = "L"


class Call(NamedTuple):
    folder: str
    program: str
    words: list[str]
    first_words: list[str]  # These differ where a wrapper, such as `env`, became the program.
    is_fork: bool  # It runs its parent's program.
    reads_own_files: bool = False  # It has opened a file in the trial's folder.


class Ending(NamedTuple):
    """This process did not end with 0."""

    lineage: list[Call]  # Its own call comes first, and then its parent's.
    status: int  # It is given as by a shell.
    cpu_seconds: float
    passes_on: bool  # A child of its own ended with that status.
    was_stopped: bool  # The trial itself signalled it, or its reader had had enough.


@dataclass
class Notes:
    """These are the notes of a trial. They travel from other nodes as JSON."""

    paths: dict[str, None] = field(default_factory=dict)  # Each is a Note and a path.
    calls: list[Call] = field(default_factory=list)  # These are the first distinct ones.
    endings: list[Ending] = field(default_factory=list)
    changed_by_others: list[str] = field(default_factory=list)

    def of(self, *kinds: Note) -> list[str]:
        return [entry[1:] for entry in self.paths if entry[0] in kinds]

    def pythons(self) -> list[str]:
        """Return the interpreters that ran, the last to start first."""
        found = []
        for call in reversed(self.calls):
            program = call.words[0] if "/" in call.words[0] else call.program
            if Path(program).name.startswith(("python", "pypy")):
                found.append(os.path.join(call.folder, program))
        return list(dict.fromkeys(found))

    def mpi_library(self) -> str:
        """Return the one that it loaded, if any. A program may end before any sample has seen it."""
        read = (path for path in self.of(Note.READ) if MPI_LIBRARY.search(path) and os.path.exists(path))
        return min(self.of(Note.MPI_LIBRARY), default="") or next(read, "")

    def add(self, other: "Notes") -> None:
        self.paths |= other.paths
        self.calls += [Call(*each) for each in other.calls[: max(_MOST_CALLS - len(self.calls), 0)]]
        for lineage, *rest in other.endings[: max(_MOST_CALLS - len(self.endings), 0)]:
            self.endings.append(Ending([Call(*each) for each in lineage], *rest))  # type: ignore[arg-type]
        self.changed_by_others += other.changed_by_others


@dataclass
class _Process:
    parent: "_Process | None"
    call: Call
    was_stopped: bool = False
    last_child: int = 0
    child_statuses: set[int] = field(default_factory=set)

    def lineage(self) -> list["_Process"]:
        return [self, *(self.parent.lineage() if self.parent else ())]


def new_notes_path() -> str:
    """Name a file in each node's own memory, so that thousands of ranks never append to one."""
    return f"/dev/shm/.breakline-{os.urandom(8).hex()}"


class NoteReader:
    def __init__(self, path: str) -> None:
        self.notes, self._path = Notes(), Path(path)
        self._files: dict[BinaryIO, bytes] = {}  # Each has the start of a note that is being written.
        self._has_current_file = False
        self._processes: dict[int, _Process] = {}
        self._distinct_failures = set[object]()
        self._is_changing: dict[int, bool] = {}  # This tells of each thread whether it is in such a call.

    @property
    def is_changing_outside(self) -> bool:
        """Tell whether a thread has yet to finish a call that changes an outside path."""
        self._is_changing = {
            thread: True
            for thread, now in self._is_changing.items()
            if now and Path(f"/proc/{thread}").exists()
        }
        return bool(self._is_changing)

    def read(self) -> list[str]:
        """Take in the new notes, and return the outside paths that they say are about to change."""
        for file in list(self._files)[: -1 if self._has_current_file else None][:-1]:
            file.close()
            del self._files[file]
        if not self._has_current_file:
            with suppress(FileNotFoundError):
                self._files[self._path.open("rb", buffering=0)] = b""
                self._has_current_file = True
        entries: list[str] = []
        for file, pending in self._files.items():
            *whole, self._files[file] = (pending + file.read()).split(b"\0")
            entries += map(os.fsdecode, whole)
        if self._has_current_file and next(reversed(self._files)).tell() > _LARGEST_FILE:
            self._path.unlink(missing_ok=True)
            self._has_current_file = False
        for entry in filter(None, entries):
            if entry[0] in "SNEKPWC":
                with suppress(ValueError):  # A full /dev/shm cuts notes short.
                    self._note_process(entry[0], *entry[1:].split(SEPARATOR))
            else:
                self.notes.paths[entry] = None
        return [entry[1:] for entry in entries if entry[:1] == Note.CHANGED_OUTSIDE]

    def finish(self) -> Notes:
        self.read()
        self._path.unlink(missing_ok=True)
        for file in self._files:
            file.close()
        return self.notes

    def _note_process(self, kind: str, numbers: str, *texts: str) -> None:
        """The kinds are a start, a new fork, an end, a kill, a lost pipe, work and a change."""
        pid, other, *rest = map(int, numbers.split())
        process, parent = self._processes.get(pid), self._processes.get(other)
        if kind == "S":
            folder, program, *words = texts
            words = words or [program]
            first = process.call.first_words if process and not process.call.is_fork else words
            call = Call(folder, program, words, first, False)
            self._processes[pid] = process or _Process(parent, call)
            self._processes[pid].call = call
            if len(self.notes.calls) < _MOST_CALLS and call not in self.notes.calls:
                self.notes.calls.append(call)
        elif kind == "N" and parent:
            self._processes[pid] = _Process(parent, parent.call._replace(is_fork=True))
        elif kind == "E" and parent:
            self._note_end(pid or parent.last_child, parent, *rest)
        elif kind == "C":
            self._is_changing[pid] = bool(other)
        elif kind == "W" and process:
            process.call = process.call._replace(reads_own_files=True)
        elif kind in "KP" and process and process is not parent:
            process.was_stopped = True
        if kind in "SN" and parent:
            parent.last_child = pid

    def _note_end(self, pid: int, parent: _Process, wait_status: int, microseconds: int) -> None:
        # A static program, or one that was not found, has told of no start.
        process = self._processes.pop(pid, None) or _Process(parent, parent.call._replace(is_fork=True))
        code = os.waitstatus_to_exitcode(wait_status)
        status = 128 - code if code < 0 else code
        parent.child_statuses.add(status)
        gist = (process.call.program, *process.call.words[:2], process.call.is_fork, status)
        if status and gist not in self._distinct_failures:
            self._distinct_failures.add(gist)
            lineage = process.lineage()
            passes_on = status in process.child_statuses
            was_stopped = any(each.was_stopped for each in lineage)
            calls = [each.call for each in lineage]
            self.notes.endings.append(Ending(calls, status, microseconds / 1e6, passes_on, was_stopped))
            del self.notes.endings[_MOST_CALLS // 2 : -_MOST_CALLS // 2]
