"""The memory of a set of processes, with shared pages counted once and short peaks included.

Too high a figure would be a false `oom`, so pages that may already be counted are left out.
"""

import time
from collections.abc import Mapping
from typing import NamedTuple

from breakline.trial.watch import procfs

_BURST = 8 * 2**20
_CHANGE_IN_SHARING = 4 * 2**20
_REFRESH_SHARE = 0.001  # of one core, for the page-table walks that PSS needs


class Usage(NamedTuple):
    resident: int = 0
    high_water: int = 0
    mapped: int = 0  # the resident pages of files and of shared memory


def _usage(status: bytes) -> Usage:
    resident, high_water, files, shared = (
        1024 * procfs.number(status, label) for label in (b"VmRSS:", b"VmHWM:", b"RssFile:", b"RssShmem:")
    )
    return Usage(resident, high_water, files + shared)


def _huge_pages(statuses: Mapping[int, bytes]) -> int:
    """Return the bytes of hugetlbfs, which are no part of a resident set."""
    users = (pid for pid, text in statuses.items() if procfs.number(text, b"HugetlbPages:"))
    rollups = [procfs.read(pid, "smaps_rollup") for pid in users]
    shared = max((procfs.number(text, b"Shared_Hugetlb:") for text in rollups), default=0)
    return 1024 * (shared + sum(procfs.number(text, b"Private_Hugetlb:") for text in rollups))


def _in_parents_memory(pid: int, stats: Mapping[int, procfs.Stat], usage: Mapping[int, Usage]) -> bool:
    """Tell whether it is between vfork and exec. PSS then shows the pages in full for its parent too."""
    parent = stats[pid].parent
    return stats[pid].forked and usage[pid] == usage.get(parent) and stats[parent].state == "D"


def _sharing_changed(old: Mapping[int, Usage], new: Mapping[int, Usage]) -> bool:
    if old.keys() != new.keys():
        return True
    return sum(abs(new[pid].mapped - old[pid].mapped) for pid in new) > _CHANGE_IN_SHARING


def _total_at_marks(total: int, usage: Mapping[int, Usage], marks: Mapping[int, int]) -> dict[int, int]:
    """Return a sample's total, had one process stood at its mark, with as much mapped as any other has."""
    mapped = max((each.mapped for each in usage.values()), default=0)
    own = {pid: each.resident - each.mapped for pid, each in usage.items()}
    return {pid: total + mark - own.get(pid, 0) - mapped for pid, mark in marks.items()}


class MemoryMeter:
    """It reads RSS at every sample, less the share that PSS last showed to be counted twice."""

    def __init__(self, limit: int | None) -> None:
        self.limit = limit
        self.peak = 0
        self.bursty = False  # peaks are falling between the samples
        self.usage: dict[int, Usage] = {}
        self._last_total = 0
        self._overcount: dict[int, int] = {}
        self._refreshed_at: Mapping[int, Usage] = {}
        self._next_refresh = 0.0

    def measure(self, stats: Mapping[int, procfs.Stat], statuses: Mapping[int, bytes]) -> int:
        usage = {pid: _usage(text) for pid, text in statuses.items()}
        usage |= {pid: Usage() for pid in usage if _in_parents_memory(pid, stats, usage)}
        before = self._with_new_forks(stats, usage)
        # What a process took and gave back since the last sample shows only in its high-water mark.
        marks = {
            pid: each.high_water
            for pid, each in usage.items()
            if each.high_water > before.get(pid, Usage()).high_water
        }
        given_back = [mark - usage[pid].resident for pid, mark in marks.items()]
        self.bursty = sum(given_back) - max(given_back, default=0) > _BURST
        from_before = _total_at_marks(self._last_total, before, marks)

        def peak_with(total: int) -> int:
            # Peaks need not have coincided, nor have met what the others held in only one of the samples.
            from_now = _total_at_marks(total, usage, marks)
            return max([total, *(min(from_before[pid], from_now[pid]) for pid in marks)])

        huge = _huge_pages(statuses)
        total = huge + self._corrected({pid: each.resident for pid, each in usage.items()})
        if self._is_outdated(usage) or (self.limit and peak_with(total) > self.limit):
            total = huge + self._corrected(self._refresh(usage))
        self.peak = max(self.peak, peak_with(total), *(each.high_water for each in usage.values()))
        self.usage, self._last_total = usage, total
        return total

    def _with_new_forks(
        self, stats: Mapping[int, procfs.Stat], usage: Mapping[int, Usage]
    ) -> dict[int, Usage]:
        """Return the last sample, and the forks since then with the most that they can have inherited."""
        forks = {pid for pid in usage.keys() - self.usage.keys() if stats[pid].forked}
        most = max((usage[pid].high_water for pid in usage.keys() - forks), default=0)
        return self.usage | dict.fromkeys(forks, Usage(most, most))

    def _corrected(self, resident: Mapping[int, int]) -> int:
        corrected = sum(max(size - self._overcount.get(pid, 0), 0) for pid, size in resident.items())
        return max([corrected, *resident.values()])

    def _is_outdated(self, usage: Mapping[int, Usage]) -> bool:
        return (
            _sharing_changed(self._refreshed_at, usage)
            or any(each.resident < self._overcount.get(pid, 0) for pid, each in usage.items())
            or time.monotonic() > self._next_refresh
        )

    def _refresh(self, usage: Mapping[int, Usage]) -> dict[int, int]:
        """Read PSS anew, and return what each process held all the while.

        They are read in turn: if sharers come or go meanwhile, a page's shares add up to more than one.
        """
        start = time.thread_time()
        held = {pid: each.resident for pid, each in usage.items() if each.resident}
        rollups = {pid: procfs.read(pid, "smaps_rollup") for pid in held} if len(held) > 1 else {}
        after = {**usage, **{pid: _usage(procfs.read(pid, "status")) for pid in rollups}}
        held = {pid: min(size, after[pid].resident) for pid, size in held.items()}
        # Pages that are being unmapped have left the rollup, but not yet the status.
        self._overcount = {
            pid: max(held[pid], 1024 * procfs.number(text, b"\nRss:")) - 1024 * procfs.number(text, b"\nPss:")
            for pid, text in rollups.items()
            if text
        }
        self._refreshed_at = {} if _sharing_changed(usage, after) else usage
        self._next_refresh = time.monotonic() + (time.thread_time() - start) / _REFRESH_SHARE
        return held
