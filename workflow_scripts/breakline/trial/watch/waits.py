"""Tells an idle process that can only be woken from outside from one that sleeps, or waits for a disk.

Every doubt is settled as "it may go on": a missed hang is still a timeout, but a false one is a lie.
"""

import platform

from breakline.trial.watch import procfs

LEAST_IDLE = 10  # seconds, before anything is a hang without a stall limit
DEADLOCK_SECONDS = 20  # Ranks that all wait in MPI so long hang, even if no pass is known.

_NUMBERS = {
    "x86_64": {
        **{0: "read", 1: "write", 19: "read", 20: "write", 45: "receive", 47: "receive"},
        **{43: "receive", 288: "receive", 7: "poll", 271: "ppoll", 232: "epoll", 281: "epoll"},
        **{23: "select", 270: "select", 202: "futex", 128: "sigtimedwait"},
        **{34: "pause", 65: "pause", 61: "child", 130: "child", 247: "child"},  # sigsuspend is timeout's way.
    },
    "aarch64": {
        **{63: "read", 64: "write", 65: "read", 66: "write", 207: "receive", 212: "receive"},
        **{202: "receive", 242: "receive", 73: "ppoll", 22: "epoll"},
        **{72: "select", 98: "futex", 137: "sigtimedwait"},
        **{193: "pause", 260: "child", 133: "child", 95: "child"},
    },
}.get(platform.machine(), {})
_POINTER_TO_TIMEOUT = {"futex": 3, "select": 4, "ppoll": 2, "sigtimedwait": 2}  # the place of that argument
_MILLISECONDS = {"poll": 2, "epoll": 3}  # likewise; negative for none
_OF_HELPERS = ("poll", "ppoll", "epoll", "read", "receive")  # where the threads of MPI and CUDA always wait


def _is_endless(pid: int, call: str, arguments: list[int]) -> bool:
    if call in _POINTER_TO_TIMEOUT:
        return not arguments[_POINTER_TO_TIMEOUT[call]]
    if call in _MILLISECONDS:
        return bool(arguments[_MILLISECONDS[call]] & 2**31)
    if call in ("read", "write"):  # a file or a socket may have a slow server behind it
        return procfs.link(pid, f"fd/{arguments[0]}").startswith("pipe:")
    return call in ("pause", "child")


def awaits_a_child(pid: int) -> bool:
    number = procfs.read(pid, "syscall").partition(b" ")[0]
    return number.isdigit() and _NUMBERS.get(int(number)) == "child"


def may_go_on(pid: int) -> bool:
    """Whether any thread sleeps, has a time-out running, or waits for something that we cannot see."""
    is_spinning = b") R " in procfs.read(pid, f"task/{pid}/stat")
    for thread in procfs.entries(pid, "task"):
        state = procfs.read(pid, f"task/{thread}/stat").rpartition(b") ")[2][:1]
        number, *arguments = procfs.read(pid, f"task/{thread}/syscall").split() or [b""]
        is_helper = thread != str(pid)
        if state == b"D":
            return True
        if state != b"S" or number == b"running" or (not number and is_helper and is_spinning):
            continue
        call = _NUMBERS.get(int(number), "") if number.isdigit() else ""
        if not (is_helper and call in _OF_HELPERS) and not _is_endless(
            pid, call, [int(each, 16) for each in arguments]
        ):
            return True
    return False
