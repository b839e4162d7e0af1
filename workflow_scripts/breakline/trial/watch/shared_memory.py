"""Removes the shared memory that a trial left behind, and only that.

A killed MPI job leaves its segments in /dev/shm, where they can break the next job's MPI_Init.
"""

import contextlib
import ctypes
import os
import re
from collections.abc import Collection
from pathlib import Path

from breakline.trial.watch import procfs

_FOLDER = Path("/dev/shm")
_IPC_RMID = 0


def _names() -> set[str]:
    return set(os.listdir(_FOLDER)) if _FOLDER.is_dir() else set()  # noqa: PTH208


def _held_by(pids: Collection[int]) -> set[str]:
    paths = {procfs.link(pid, f"fd/{fd}") for pid in pids for fd in procfs.entries(pid, "fd")}
    paths |= {os.fsdecode(path) for pid in pids for path in re.findall(rb" (/.*)", procfs.read(pid, "maps"))}
    return {path.removeprefix(f"{_FOLDER}/") for path in paths if path.startswith(f"{_FOLDER}/")}


def _segments() -> dict[int, tuple[int, int]]:
    """System V segments: the creator and the number of processes attached, by id."""
    lines = (line.split() for line in procfs.read("sysvipc", "shm").splitlines()[1:])
    return {int(fields[1]): (int(fields[4]), int(fields[6])) for fields in lines}


class SharedMemory:
    def __init__(self) -> None:
        self._before = _names()
        self._segments_before = set(_segments())
        self._looks: dict[str, int] = {}
        self._ours: set[str] = set()
        self._pids: set[int] = set()

    def observe(self, pids: Collection[int]) -> None:
        """A file is the trial's if it is new and one of its processes has it open or mapped."""
        self._pids |= set(pids)
        unclaimed = [name for name in _names() - self._before - self._ours if self._looks.get(name, 0) < 3]
        if unclaimed:
            self._ours |= _held_by(pids) - self._before
            self._looks |= {name: self._looks.get(name, 0) + 1 for name in unclaimed}

    def remove(self) -> None:
        if left := self._ours and self._ours & _names():
            for name in left - _held_by(procfs.pids()):
                with contextlib.suppress(OSError):
                    (_FOLDER / name).unlink()
        if not self._pids:
            return
        for segment, (creator, attached) in _segments().items():
            if creator in self._pids and not attached and segment not in self._segments_before:
                ctypes.CDLL(None).shmctl(segment, _IPC_RMID, None)
