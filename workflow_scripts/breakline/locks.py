"""Locks that hold on any shared file system. `flock` is local to the node on GPFS, and fails on others.

A claim is an empty file whose name says which process made it. On that process's machine it lives as
long as the process. Elsewhere it lives while the process keeps touching it.
"""

import atexit
import hashlib
import os
import random
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

_TOUCH_SECONDS = 10
STALE_SECONDS = 120


@cache
def _machine() -> str:
    """Return a name for the system within which process ids mean the same."""
    boot = Path("/proc/sys/kernel/random/boot_id").read_text()
    namespace = Path("/proc/self/ns/pid").readlink()
    return hashlib.sha256(f"{boot}{namespace}{os.getuid()}".encode()).hexdigest()[:12]


def _birth(pid: int | str) -> str:
    """Return what tells a process from a later one with its id. It is empty if it has ended."""
    with suppress(OSError):
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
        return "" if fields[0] == b"Z" else fields[19].decode()
    return ""


def is_alive(path: Path) -> bool:
    machine, pid, birth, *_ = [*path.name.rpartition("@")[2].split("-"), "", ""]
    if machine == _machine():
        return _birth(pid) == birth
    with suppress(FileNotFoundError):
        return time.time() - path.stat().st_mtime < STALE_SECONDS
    return False


def claimed(folder: Path) -> set[str]:
    """Return the labels of the live claims."""
    return {path.name.rpartition("@")[0] for path in folder.glob("*@*") if is_alive(path)}


def drop_claims_from_elsewhere(folder: Path) -> None:
    """Do not wait for them to lapse. On this machine a claim ends with its process."""
    for path in folder.glob("*@*"):
        if not path.name.rpartition("@")[2].startswith(_machine()):
            path.unlink(missing_ok=True)


class Claim:
    """It holds until it is released, or this process ends."""

    def __init__(
        self,
        folder: Path,
        label: str,
        touch_seconds: float = _TOUCH_SECONDS,
        *,
        is_released_at_exit: bool = True,
    ) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.path = folder / f"{label}@{_machine()}-{os.getpid()}-{_birth('self')}-{os.urandom(3).hex()}"
        self.path.touch(exist_ok=False)
        self._released = threading.Event()
        threading.Thread(target=self._keep_fresh, args=[touch_seconds], daemon=True).start()
        if is_released_at_exit:
            atexit.register(self.release)

    def _keep_fresh(self, seconds: float) -> None:
        while not self._released.wait(seconds):
            with suppress(OSError):
                os.utime(self.path)

    def release(self) -> None:
        self._released.set()
        atexit.unregister(self.release)
        with suppress(OSError):
            self.path.unlink()


def try_lock(folder: Path, label: str = "lock") -> Claim | None:
    """Of two that claim at once, at least one sees the other. Both may, so each tries a few times."""
    for attempt in range(5):
        claim = Claim(folder, label)
        rivals = set(folder.glob(f"{label}@*")) - {claim.path}
        if not any(map(is_alive, rivals)):
            for path in rivals:
                path.unlink(missing_ok=True)
            return claim
        claim.release()
        time.sleep(random.uniform(0, 0.005 * 3**attempt))
    return None


@contextmanager
def locked(folder: Path, label: str = "lock") -> Iterator[None]:
    while not (claim := try_lock(folder, label)):
        pass  # it has waited between its attempts
    try:
        yield
    finally:
        claim.release()
