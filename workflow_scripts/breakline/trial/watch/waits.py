"""Tells a process that works or sleeps from one that waits without end, idle or in a library's wait loop.

Every doubt is settled as "it may go on": a missed hang is still a timeout, but a false one is a lie.
"""

import contextlib
import platform
import re
import time
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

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
WAITING_LIBRARY = re.compile(
    rb"/(lib(p?mpi|mpich|fabric|uc[cmpst]|open-(pal|rte)|pmix|pmi|psm|ibverbs|mlx|cxi|hcoll|mca_"
    rb"|[gi]?omp|cuda\.|cudart|nccl|rccl|amdhip|hsa-|nvidia-opencl)|mca_)[^/\n]*$",
    re.MULTILINE,
)
_SYSTEM_LIBRARY = re.compile(rb"/(ld-|lib(c|m|pthread|rt|dl|gcc_s|event\w*|hwloc|numa|asan|ubsan)[.-])[^/]*$")
_UNTOUCHED = b"Referenced:            0 kB"
_WAIT_LOOP_KIB = 8192  # a wait loop touches less memory than this
CHECK_INTERVAL = 0.45
_LONGEST_GLANCE = 1.3
_MEMORY_STEP = 64 * 1024
_IDLE_SHARE = 0.01  # of one core; timers and heartbeats use less
_CPU_RESOLUTION = 0.025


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
    """Tell whether any thread sleeps, has a time-out running, or waits for something that we cannot see."""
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
        is_usual = is_helper and call in _OF_HELPERS
        if not is_usual and not _is_endless(pid, call, [int(each, 16) for each in arguments]):
            return True
    return False


def _thread_times(pid: int) -> dict[str, bytes]:
    return {task: procfs.read(pid, f"task/{task}/schedstat") for task in procfs.entries(pid, "task")}


def _touched_mappings(smaps: bytes) -> Iterator[tuple[bytes, bytes, int, int, int]]:
    """Yield the access and path, and the KiB that are resident, referenced and private."""
    # Each mapping ends with its VmFlags line, so what is left of that line starts the next block.
    for block in (b"\n" + smaps).split(b"\nVmFlags:")[:-1]:
        if _UNTOUCHED not in block:
            _, access, *_, path = [*block.split(b"\n", 2)[1].split(maxsplit=5), b""][:6]
            resident, referenced, private = (
                procfs.number(block, label) for label in (b"\nRss:", b"\nReferenced:", b"\nAnonymous:")
            )
            yield access, path, resident, referenced, private


class SpinWatch:
    """It watches one process, without ptrace, from its creation to the call of `only_spun`.

    The kernel marks each page that a process touches. After the marks are cleared, a process that is
    stuck in MPI touches the library's own data and little else. One that returned to its program even
    once has touched the program's data too, if only the table through which it calls the library.
    """

    def __init__(self, pid: int, *, flush: bool) -> None:
        """A page that stays in the TLB is not marked again, so only with `flush` is spinning certain."""
        self.pid = pid
        self._cleared = False
        with contextlib.suppress(OSError):
            requests = Path(f"/proc/{pid}/clear_refs")
            requests.write_text("1")
            if flush:
                requests.write_text("4")
            self._cleared = True
        self._threads = _thread_times(pid)

    def only_spun(self) -> bool:
        if not self._cleared:
            return False
        smaps = procfs.read(self.pid, "smaps")
        threads_run = len(_thread_times(self.pid).items() - self._threads.items())
        touched: defaultdict[bytes, set[str]] = defaultdict(set)
        volume = 0
        for access, path, resident, referenced, private in _touched_mappings(smaps):
            if b"x" in access:
                touched[path].add("code")
            elif not path.startswith(b"/") or b"s" in access:
                volume += referenced
            elif private:
                # Other processes also mark the pages that still come from the file.
                touched[path].add("data" if referenced > resident - private else "maybe data")
        waiting = [kinds for path, kinds in touched.items() if WAITING_LIBRARY.search(path)]
        program = [
            kinds
            for path, kinds in touched.items()
            if not (WAITING_LIBRARY.search(path) or _SYSTEM_LIBRARY.search(path) or path == b"[vdso]")
        ]
        if volume > _WAIT_LOOP_KIB or not any("code" in kinds and len(kinds) > 1 for kinds in waiting):
            return False
        # Python calls MPI from an extension module, whose data is all private.
        proof = {"data"} if procfs.is_python(self.pid) else {"data", "maybe data"}
        if any("code" in kinds and kinds & proof for kinds in program):
            return False
        # With several threads at work, the library's may be a helper beside one that computes.
        alone = threads_run == 1 and any("data" in kinds for kinds in waiting)
        return alone or not any("code" in kinds for kinds in program)


class StallWatch:
    """Progress is I/O, a change of memory or processes, GPU work, or CPU time outside a wait loop."""

    def __init__(self, limit: float) -> None:
        # While one process is known to work, it alone is watched, and this seldom.
        self._glance = min(limit / 5, _LONGEST_GLANCE)
        self.spinning = False
        self._since = self._checked = self._idle_since = time.monotonic()
        self._next_check = 0.0
        self._state: tuple[object, ...] = ()
        self._memory = 0
        self._cpu: Mapping[int, float] = {}
        self._watches: dict[int, SpinWatch] = {}
        self._watching_all = False
        self._limit, self._flush_due, self._flush_pause = limit, 0.0, CHECK_INTERVAL

    def update(
        self, cpu: Mapping[int, float], io: int, memory: int, gpu_busy: bool, may_spin: Collection[int]
    ) -> float:
        """Return the seconds for which there is proof of no progress."""
        now = time.monotonic()
        state = (frozenset(cpu), io)
        if state != self._state or abs(memory - self._memory) >= _MEMORY_STEP or gpu_busy:
            self._state, self._memory = state, memory
            self._progress(now, cpu)
            self._watches = {}
        elif now >= self._next_check:
            start = time.thread_time()
            self._check_cpu(now, cpu, may_spin)
            # Looking into a huge process is slow, so it is done rarely while that process works.
            pause = max(self._glance, 60 * (time.thread_time() - start - 0.01))
            pause = 0 if self._watching_all or not self._watches else pause
            self._next_check = now + max(CHECK_INTERVAL, pause)
        return self._checked - self._since

    def _progress(self, now: float, cpu: Mapping[int, float]) -> None:
        self._since = self._checked = self._idle_since = now
        self._cpu, self._watching_all, self.spinning = cpu, False, False

    def _check_cpu(self, now: float, cpu: Mapping[int, float], may_spin: Collection[int]) -> None:
        floor = max(_CPU_RESOLUTION, _IDLE_SHARE * (now - self._idle_since))
        busy = [pid for pid, used in cpu.items() if used - self._cpu.get(pid, 0) > floor]
        if not busy:
            self._checked = now
            if now - self._idle_since > 10:  # a long idle spell must not hide the work that follows it
                self._cpu, self._idle_since = cpu, now
            return
        if any(pid not in may_spin for pid in busy):
            self._progress(now, cpu)
            self._watches = {}
            return
        worker = next(
            (pid for pid in busy if pid in self._watches and not self._watches[pid].only_spun()), None
        )
        if worker:  # one working process is proof enough, so watch only that one
            self._progress(now, cpu)
            self._watches = {worker: SpinWatch(worker, flush=False)}
            return
        if not self._watches or (not self._watching_all and now < self._flush_due):
            # A flush slows the program, so a glance without one goes first.
            self._progress(now, cpu)
            self._watches = {pid: SpinWatch(pid, flush=False) for pid in may_spin}
            return
        if self._watching_all and all(pid in self._watches for pid in busy):
            self._checked, self._cpu, self._idle_since, self.spinning = now, cpu, now, True
        else:
            # The one that worked has spun since the last glance; the rest were not seen meanwhile.
            unseen = min(self._glance, now - self._since) if self._watches and not self._watching_all else 0
            self._progress(now, cpu)
            self._since -= unseen
            self._flush_pause = min(2 * self._flush_pause, self._limit)
            self._flush_due = now + self._flush_pause
        self._watches = {pid: SpinWatch(pid, flush=True) for pid in may_spin}
        self._watching_all = True
