"""Finds the processes of a trial on this node, ends them, and removes the shared memory that they left.

A process belongs to a trial if it descends from one that does, or carries the trial's marker in its
environment: a scheduler's ranks are children of its own daemon, and an orphan loses its parent.
No other process is ever signalled.
"""

import contextlib
import ctypes
import os
import shutil
import signal
import subprocess
import time
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

from breakline.schedulers.launchers import ENDS_REMOTE_RANKS
from breakline.trial.watch import procfs

MARKER = "BREAKLINE_TRIAL"
_PR_SET_CHILD_SUBREAPER = 36
_EXEC_WINDOW = 10  # seconds for which a new process may yet exec into a rank
_GRACE = 0.3
_SETSID = shutil.which("setsid") or "/usr/bin/setsid"
_MOST_PIDS = 2**22
_SHARED = Path("/dev/shm")
_IPC_RMID, _MOST_LOOKS = 0, 3


class TrialProcesses:
    def __init__(self, adopts: bool = False) -> None:
        """With `adopts`, this process is a subreaper whose children, helpers aside, are the trial's."""
        self.adopts = adopts
        self.helpers: set[int] = set()
        self._host = procfs.link("self", "ns/uts")
        self._strangers = {os.getpid()}
        self._members: dict[int, int] = {}
        self._marker = b""
        if adopts:
            ctypes.CDLL(None).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)

    def follow(self, marker: str) -> None:
        """Follow the processes whose marker starts with this text."""
        self._marker = f"{MARKER}={marker}".encode()
        self._members = {}

    def start(self, argv: Sequence[str], folder: Path, variables: Mapping[str, str], output: int) -> int:
        """Start a program in a session of its own, as our adopted child, and return its id.

        The kernel's mark of peak memory begins at the size of the process that forked. So we leave the
        fork to `setsid`, which is tiny, and which forks and exits if it leads a group.
        """
        starter = subprocess.Popen(
            [_SETSID, *argv],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
        if starter.wait():
            raise ChildProcessError(f"setsid could not start {argv[0]}")
        in_order = sorted(procfs.pids() - self.helpers, key=lambda pid: (pid - starter.pid) % _MOST_PIDS)
        return next(pid for pid in in_order if (stat := procfs.stat(pid)) and stat.parent == os.getpid())

    def scan(self) -> dict[int, procfs.Stat]:
        present = procfs.pids()
        self._strangers &= present
        stats = {pid: stat for pid in present - self._strangers - self.helpers if (stat := procfs.stat(pid))}
        now = time.clock_gettime(time.CLOCK_BOOTTIME)
        members: dict[int, procfs.Stat] = {}
        for pid, stat in sorted(stats.items(), key=lambda item: (item[1].started, item[0])):
            if self._members.get(pid) == stat.started or stat.parent in members or self._is_ours(pid, stat):
                members[pid] = stat
            elif now - stat.started / procfs.TICKS_PER_SECOND > _EXEC_WINDOW:
                self._strangers.add(pid)
        self._members = {pid: stat.started for pid, stat in members.items()}
        # A zombie with threads is a process whose main thread alone has ended.
        return {pid: stat for pid, stat in members.items() if stat.state != "Z" or stat.threads > 1}

    def _is_ours(self, pid: int, stat: procfs.Stat) -> bool:
        if self.adopts and stat.parent == os.getpid():
            return True
        # Nodes that are namespaces of one machine see each other's processes.
        return self._marker in procfs.read(pid, "environ") and procfs.link(pid, "ns/uts") == self._host

    def end(self, patience: float = 10) -> list[int]:
        """Ask, then force. Return the processes that even SIGKILL did not end."""
        start = time.monotonic()
        asked: set[int] = set()
        while (alive := self.scan()) and time.monotonic() - start < patience:
            waited = time.monotonic() - start
            if waited < _GRACE:
                send(alive.keys() - asked, signal.SIGTERM)
                asked |= alive.keys()
            else:
                spared = ENDS_REMOTE_RANKS if waited < patience / 2 else None
                send([pid for pid, stat in alive.items() if stat.name != spared], signal.SIGKILL)
            time.sleep(0.01)
        return list(alive)


def send(pids: Collection[int], number: int) -> None:
    for pid in pids:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.kill(pid, number)


def has_children() -> bool:
    try:
        os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    except ChildProcessError:
        return False
    return True


def end_trials_if_killed(marker: str, clear_up: Callable[[], None]) -> None:
    """Fork a process that ends our trials if we are killed. Call it before becoming a subreaper."""
    watched, held = os.pipe()
    if first := os.fork():
        os.close(watched)
        os.waitpid(first, 0)
        return
    try:
        os.setsid()
        if not os.fork():
            os.dup2(watched, 0)
            os.close(held)
            os.closerange(1, 256)
            os.read(0, 1)
            processes = TrialProcesses()
            processes.follow(marker)
            processes.end()
            clear_up()
    finally:
        os._exit(0)


def _shared_files() -> set[str]:
    return set(os.listdir(_SHARED)) if _SHARED.is_dir() else set()  # noqa: PTH208


def _held_by(pids: Collection[int]) -> set[str]:
    paths = procfs.open_files(pids) | procfs.mapped_files(pids)
    return {path.removeprefix(f"{_SHARED}/") for path in paths if path.startswith(f"{_SHARED}/")}


def _segments() -> dict[int, tuple[int, int]]:
    """Return the creator and the number of attached processes of each System V segment, by its id."""
    lines = (line.split() for line in procfs.read("sysvipc", "shm").splitlines()[1:])
    return {int(fields[1]): (int(fields[4]), int(fields[6])) for fields in lines}


class SharedMemory:
    """A killed MPI job leaves its segments in /dev/shm, where they can break the next job's MPI_Init."""

    def __init__(self) -> None:
        self._before = _shared_files()
        self._segments_before = set(_segments())
        self._looks = Counter[str]()
        self._ours: set[str] = set()
        self._pids: set[int] = set()

    def observe(self, pids: Collection[int]) -> None:
        """A file is the trial's if it is new and one of its processes has it open or mapped."""
        self._pids |= set(pids)
        new = _shared_files() - self._before - self._ours
        if unclaimed := [name for name in new if self._looks[name] < _MOST_LOOKS]:
            self._ours |= _held_by(pids) - self._before
            self._looks.update(unclaimed)

    def remove(self) -> None:
        if left := self._ours and self._ours & _shared_files():
            for name in left - _held_by(procfs.pids()):
                with contextlib.suppress(OSError):
                    (_SHARED / name).unlink()
        if not self._pids:
            return
        for segment, (creator, attached) in _segments().items():
            if creator in self._pids and not attached and segment not in self._segments_before:
                ctypes.CDLL(None).shmctl(segment, _IPC_RMID, None)
