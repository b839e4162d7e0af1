"""Reads /proc directly, several times cheaper than psutil does. A process that is gone reads as empty."""

import os
import re
from collections.abc import Iterable
from typing import NamedTuple

TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")
_PF_FORKNOEXEC = 0x40


class Stat(NamedTuple):
    name: str
    state: str
    parent: int
    cpu: float
    reaped_cpu: float
    threads: int
    started: int
    forked: bool  # and has not called exec since


def read(pid: int | str, name: str) -> bytes:
    try:
        with open(f"/proc/{pid}/{name}", "rb", buffering=0) as file:  # noqa: PTH123
            return b"".join(iter(lambda: file.read(2**16), b""))
    except OSError:
        return b""


def entries(pid: int, folder: str) -> list[str]:
    try:
        return os.listdir(f"/proc/{pid}/{folder}")  # noqa: PTH208
    except OSError:
        return []


def link(pid: int | str, name: str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/{name}")  # noqa: PTH115
    except OSError:
        return ""


def open_files(pids: Iterable[int]) -> set[str]:
    return {link(pid, f"fd/{name}") for pid in pids for name in entries(pid, "fd")}


def mapped_files(pids: Iterable[int]) -> set[str]:
    return {os.fsdecode(path) for pid in pids for path in re.findall(rb" (/.*)", read(pid, "maps"))}


def is_python(pid: int) -> bool:
    return "python" in link(pid, "exe").rpartition("/")[2]


def pids() -> set[int]:
    return {int(name) for name in os.listdir("/proc") if name.isdigit()}  # noqa: PTH208


def stat(pid: int) -> Stat | None:
    head, _, tail = read(pid, "stat").rpartition(b") ")
    if not head:
        return None
    fields = tail.split()
    own, reaped = ((int(fields[i]) + int(fields[i + 1])) / TICKS_PER_SECOND for i in (11, 13))
    name = os.fsdecode(head.partition(b"(")[2])
    forked = bool(int(fields[6]) & _PF_FORKNOEXEC)
    return Stat(
        name, fields[0].decode(), int(fields[1]), own, reaped, int(fields[17]), int(fields[19]), forked
    )


def busy_threads(pid: int, whole: Stat) -> int:
    """Count the threads that run, or wait for a core."""
    if whole.threads == 1:
        return whole.state == "R"
    return sum(b") R " in read(pid, f"task/{thread}/stat") for thread in entries(pid, "task"))


def number(text: bytes, label: bytes) -> int:
    """Return the number after `label` in a file such as status or io, or 0 if it is missing."""
    start = text.find(label)
    return int(text[start + len(label) : start + len(label) + 40].split()[0]) if start >= 0 else 0


def environment(pid: int) -> dict[str, str]:
    pairs = (os.fsdecode(entry).partition("=") for entry in read(pid, "environ").split(b"\0"))
    return {name: value for name, _, value in pairs}
