"""Tells a process that spins in a library's wait loop from one that works, without ptrace.

The kernel marks each page that a process touches. After the marks are cleared, a process that is
stuck in MPI touches the library's own data and little else. One that returned to its program even
once has touched the program's data too, if only the table through which it calls the library.
Every doubt is settled as "working": a missed hang is still a timeout, but a false one is a lie.
"""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from breakline.trial.watch import procfs

WAITING_LIBRARY = re.compile(
    rb"/(lib(p?mpi|mpich|fabric|uc[cmpst]|open-(pal|rte)|pmix|pmi|psm|ibverbs|mlx|cxi|hcoll|mca_"
    rb"|[gi]?omp|cuda\.|cudart|nccl|rccl|amdhip|hsa-|nvidia-opencl)|mca_)[^/\n]*$",
    re.MULTILINE,
)
_SYSTEM_LIBRARY = re.compile(rb"/(ld-|lib(c|m|pthread|rt|dl|gcc_s|event\w*|hwloc|numa|asan|ubsan)[.-])[^/]*$")
_UNTOUCHED = b"Referenced:            0 kB"
_WAIT_LOOP_KIB = 8192  # a wait loop touches less memory than this


def _thread_times(pid: int) -> dict[str, bytes]:
    return {task: procfs.read(pid, f"task/{task}/schedstat") for task in procfs.entries(pid, "task")}


def _touched_mappings(smaps: bytes) -> Iterator[tuple[bytes, bytes, int, int, int]]:
    """Access and path, and the KiB that are resident, referenced and private."""
    # Each mapping ends with its VmFlags line, so what is left of that line starts the next block.
    for block in (b"\n" + smaps).split(b"\nVmFlags:")[:-1]:
        if _UNTOUCHED not in block:
            _, access, *_, path = [*block.split(b"\n", 2)[1].split(maxsplit=5), b""][:6]
            resident, referenced, private = (
                procfs.number(block, label) for label in (b"\nRss:", b"\nReferenced:", b"\nAnonymous:")
            )
            yield access, path, resident, referenced, private


class SpinWatch:
    """Watches one process from its creation to the call of `only_spun`."""

    def __init__(self, pid: int, *, flush: bool) -> None:
        """A page that stays in the TLB is not marked again, so only with `flush` is spinning certain."""
        self.pid = pid
        self._cleared = False
        with contextlib.suppress(OSError):
            for request in ("1", "4") if flush else ("1",):
                Path(f"/proc/{pid}/clear_refs").write_text(request)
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
