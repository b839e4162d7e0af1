"""Trials side by side on one machine. Where they get in each other's way, they take turns."""

import fcntl
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from breakline.model.records import End
from breakline.schedulers.local import TURNS_FILE, try_bytes

_GATE, _CORES = 0, 1  # bytes of the file; the gate keeps newcomers from passing one who waits to be alone
_SHORTEST = 0.2  # seconds; less shows too little
_ENOUGH = 0.8  # of the processor time that it could have used


def was_starved(end: End, reserved: int, cores: int) -> bool:
    """Tell whether it waited for cores, and either took more than its share or ran into a limit."""
    if not end.seconds or end.seconds < _SHORTEST or end.fault:
        return False
    waited = (end.cpu or 0) < _ENOUGH * min(end.busy_threads, cores) * end.seconds
    return waited and (end.busy_threads > reserved + 0.25 or bool(end.ended))


def _may_have_collided(end: End, log: str) -> bool:
    """The kernel kills one trial for the memory of all, and two may want one port."""
    has_failed = end.exit != 0 or bool(end.inner_failures)
    return has_failed and not end.fault and (end.kernel_oom or "ddress already in use" in log)


class Turns:
    """A study need not say how many threads its libraries start, so that is learnt from its trials."""

    def __init__(self, reserved: int, *, is_shared: bool) -> None:
        """The job was given `reserved` cores. It `is_shared` if other jobs may run beside it."""
        self._reserved, self._runs_alone = reserved, False
        self._name = b"%10d" % os.getpid()
        self._file: int | None = None
        if is_shared and TURNS_FILE in os.environ:
            with suppress(FileNotFoundError):  # the run that started this job is gone
                self._file = os.open(os.environ[TURNS_FILE], os.O_RDWR)

    def run(self, trial: Callable[[], tuple[End, str]]) -> tuple[End, str]:
        """A trial that the others may have harmed runs again, alone, and so do all after it."""
        if self._file is None:
            return trial()
        if not self._runs_alone:
            with self._turn(self._file, fcntl.LOCK_SH) as found_company:
                os.pwrite(self._file, self._name, 0)
                end, log = trial()
                had_company = found_company or os.pread(self._file, len(self._name), 0) != self._name
            is_starved = was_starved(end, self._reserved, len(os.sched_getaffinity(0)))
            if not (had_company and (is_starved or _may_have_collided(end, log))):
                return end, log
            self._runs_alone = True
        with self._turn(self._file, fcntl.LOCK_EX):
            return trial()

    @staticmethod
    @contextmanager
    def _turn(file: int, kind: int) -> Iterator[bool]:
        """Yield whether another trial was running."""
        fcntl.lockf(file, fcntl.LOCK_EX, 1, _GATE)
        is_taken = not try_bytes(file, _CORES, 1)
        fcntl.lockf(file, kind, 1, _CORES)
        fcntl.lockf(file, fcntl.LOCK_UN, 1, _GATE)
        try:
            yield is_taken
        finally:
            fcntl.lockf(file, fcntl.LOCK_UN, 1, _CORES)
