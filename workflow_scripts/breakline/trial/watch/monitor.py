"""Watches one trial on one node: samples its processes, takes their stacks and clears up after them."""

import os
import re
import resource
import time
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from operator import attrgetter
from typing import NamedTuple

from breakline.model.records import StackGroup
from breakline.schedulers.cgroups import kills_for_memory
from breakline.schedulers.launchers import MPI_LIBRARY, PROCESS_NAME, is_a_worker, rank_in
from breakline.study.shell import LAUNCHER
from breakline.trial.files.originals import OthersWrites
from breakline.trial.observer.library import VARIABLE
from breakline.trial.observer.notes import Note, NoteReader
from breakline.trial.watch import gpu, procfs, stacks, waits
from breakline.trial.watch.gather import NodeReport, Sample
from breakline.trial.watch.memory import MemoryMeter
from breakline.trial.watch.processes import SharedMemory, TrialProcesses
from breakline.trial.watch.waits import WAITING_LIBRARY, StallWatch

_SHELLS = {"bash", "sh", "dash", "starter", "starter-suid"}
_MAPPED_CODE = re.compile(rb" r-xp [^/\n]*(/[^\n]*)(?<!\(deleted\))\n")
_GPU_DEVICE = re.compile(rb" /dev/(?:nvidia|kfd|dri/)")
_RANK_USAGE = ("peak_memory", "cpu", "read", "written", "descriptors", "mappings", "threads", "gpu_memory")
_SAMPLING_SHARE = 0.004  # of one core
_COUNTING_SHARE = 0.001
_MOST_CHANGES_IN_A_STOP = 3
_START_SECONDS = 2  # short trials are sampled closely, whatever it costs


@dataclass
class _Process:
    name: str = ""
    rank: int | None = None
    identified: bool = False
    is_worker: bool = False
    is_launcher: bool = False
    has_mpi: bool = False
    cpu: float = 0
    read: int = 0
    written: int = 0
    disk: int = 0  # also moved by making files, and through mappings
    descriptors: int = 0
    mappings: int = 0
    threads: int = 0
    peak_memory: int = 0
    gpu_memory: int = 0
    may_spin: bool = False
    uses_gpu: bool = False


def _sum(name: str, processes: Iterable[_Process]) -> float:
    return sum(map(attrgetter(name), processes))


class Watch(NamedTuple):
    marker: str
    notes: str
    memory_limit: int | None
    stall: float | None
    patience: float | None  # It stands in for `stall`. Then no time is quiet in which a process may go on.
    dense: bool  # It samples often and counts everything each time, as fitting a leak needs.


class Monitor:
    def __init__(self, processes: TrialProcesses, watch: Watch) -> None:
        processes.follow(watch.marker)
        self._members, self._dense = processes, watch.dense
        self._started = time.monotonic()
        self.due = self._started + 0.005
        self._count_due = self._cost = self._close_until = 0.0
        self._library_size = 0
        self._oom_kills = kills_for_memory()
        self._memory = MemoryMeter(watch.memory_limit)
        self._stall = StallWatch(watch.stall) if watch.stall else None
        self._patience, self._sleeper_seen_at = watch.patience, 0.0
        self._shared_memory = SharedMemory()
        self._processes: dict[int, _Process] = {}
        self._ended = _Process()  # This has the totals of those that are gone.
        self._states_in_stop: set[object] = set()
        self._ranks: dict[int, dict[str, float]] = {}
        self._busy = self._busy_counted_at = 0.0  # thread-seconds, and the trial's age at the last count
        self._notes, self._others_writes = NoteReader(watch.notes), OthersWrites()
        self._seen: dict[str, None] = {}  # This holds notes of our own, for what the observer cannot see.
        self._descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def sample(self) -> Sample:
        start, now = time.thread_time(), time.monotonic()
        stats = self._members.scan()
        self._track(stats)
        self._others_writes.look(self._notes, stats)
        processes = self._processes
        for pid, process in processes.items():
            # A parent's own file would count its ended children a second time.
            io = procfs.read(pid, "io" if stats[pid].threads > 1 else f"task/{pid}/io")
            process.read = max(process.read, procfs.number(io, b"rchar:"))
            process.written = max(process.written, procfs.number(io, b"wchar:"))
            process.disk = procfs.number(io, b"read_bytes:") + procfs.number(io, b"write_bytes:")
            process.cpu, process.threads = stats[pid].cpu, stats[pid].threads
        statuses = {pid: procfs.read(pid, "status") for pid in processes}
        self._shared_memory.observe(processes)
        on_gpu = any(process.uses_gpu for process in processes.values())
        card = gpu.sample(processes) if on_gpu else gpu.GpuSample()
        self._cost = 0.8 * self._cost + 0.2 * (time.thread_time() - start)
        memory = self._memory.measure(stats, statuses)
        self._count_resources(now, stats, sum(procfs.number(each, b"VmLib:") for each in statuses.values()))
        for pid, process in processes.items():
            process.peak_memory = self._memory.usage[pid].high_water
            process.gpu_memory = card.by_process.get(pid, 0)
        self._note_ranks()
        self._schedule(now)
        working = {pid: process for pid, process in processes.items() if not process.is_launcher}
        quiet = None
        # Watching has its cost, which a trial of the usual length is spared.
        if self._patience and not self._stall and now - self._started > self._patience / 5:
            self._stall = StallWatch(self._patience)
        if self._stall and working:
            quiet = self._stall.update(
                cpu={pid: stats[pid].cpu + stats[pid].reaped_cpu for pid in working},
                io=sum(process.read + process.written + process.disk for process in working.values()),
                memory=sum(self._memory.usage[pid].resident for pid in working) + (card.memory or 0),
                gpu_busy=on_gpu and card.utilisation != 0,  # unknown counts as busy
                may_spin=[pid for pid, process in working.items() if process.may_spin],
            )
            if self._patience and quiet:
                if any(map(waits.may_go_on, working)):
                    self._sleeper_seen_at = now
                quiet = min(quiet, now - self._sleeper_seen_at)
        every = [self._ended, *processes.values()]
        return {
            "memory": memory,
            "peak_memory": self._memory.peak,
            "cpu": _sum("cpu", every),
            "read": _sum("read", every),
            "written": _sum("written", every),
            "descriptors": max((process.descriptors for process in working.values()), default=0),
            "mappings": max((process.mappings for process in working.values()), default=0),
            "threads": sum(stats[pid].threads for pid in working),
            "gpu_memory": card.memory,
            "gpu_utilisation": card.utilisation,
            "quiet": quiet,
            "spinning": bool(self._stall and self._stall.spinning),
            "all_in_mpi": bool(quiet) and self._all_ranks_spin(stats),
            "stopped": self._is_suspended(stats),
        }

    def _all_ranks_spin(self, stats: Mapping[int, procfs.Stat]) -> bool:
        """Tell whether each rank on this node goes round a wait loop of its MPI library."""
        ranked = {pid: each for pid, each in self._processes.items() if each.rank is not None}
        spinning = {each.rank for pid, each in ranked.items() if each.has_mpi and stats[pid].state == "R"}
        return bool(spinning) and spinning == {each.rank for each in ranked.values()}

    def _is_suspended(self, stats: Mapping[int, procfs.Stat]) -> bool:
        """If the rest gets on without the stopped processes, the program has stopped them itself."""
        if not any(stat.state == "T" for stat in stats.values()):
            self._states_in_stop.clear()
            return False
        working = (each for each in self._processes.values() if not each.is_launcher)
        if len(self._states_in_stop) <= _MOST_CHANGES_IN_A_STOP:
            self._states_in_stop.add(
                tuple((each.written, 0 if each.may_spin else each.cpu // 0.1) for each in working)
            )
        return len(self._states_in_stop) <= _MOST_CHANGES_IN_A_STOP

    def _track(self, stats: Mapping[int, procfs.Stat]) -> None:
        for pid in self._processes.keys() - stats.keys():
            gone = self._processes.pop(pid)
            self._ended.cpu += gone.cpu
            self._ended.read += gone.read
            self._ended.written += gone.written
        for pid, stat in stats.items():
            process = self._processes.setdefault(pid, _Process())
            if process.name != stat.name:
                process.name, process.identified = stat.name, False
                process.is_launcher = bool(PROCESS_NAME.match(stat.name))
            # In the middle of an exec the environment reads as empty.
            if not process.identified and (variables := procfs.environment(pid)).keys() - {""}:
                rank = rank_in(variables)
                process.rank, process.identified = None if process.is_launcher else rank, True
                process.is_worker = is_a_worker(variables)
                if VARIABLE not in variables and not process.is_launcher:
                    self._seen[Note.UNOBSERVED + stat.name] = None
                # A launcher's own child bears its name until it has become a rank.
                if rank is not None and LAUNCHER.fullmatch(stat.name) and not stat.forked:
                    self._seen[Note.LAUNCHER_IN_A_RANK + stat.name] = None
        # The agent that starts workers keeps up a heartbeat, which is no progress of theirs.
        for pid in (pid for pid, process in self._processes.items() if process.is_worker):
            parent = self._processes.get(stats[pid].parent)
            if parent and parent.identified and not parent.is_worker and parent.name not in _SHELLS:
                parent.is_launcher, parent.rank = True, None

    def _count_resources(self, now: float, stats: Mapping[int, procfs.Stat], library_size: int) -> None:
        """Count descriptors, mappings, libraries and busy threads, which cost more to read than the rest."""
        if now < self._count_due and library_size == self._library_size:
            return
        self._library_size = library_size
        start, age = time.thread_time(), now - self._started
        busy = sum(procfs.busy_threads(pid, stat) for pid, stat in stats.items())
        self._busy, self._busy_counted_at = self._busy + busy * (age - self._busy_counted_at), age
        for pid, process in self._processes.items():
            process.descriptors = len(procfs.entries(pid, "fd"))
            maps = procfs.read(pid, "maps")
            if (mappings := maps.count(b"\n")) != process.mappings and not process.is_launcher:
                process.may_spin = bool(WAITING_LIBRARY.search(maps))
                code = list(map(os.fsdecode, _MAPPED_CODE.findall(maps)))
                of_mpi = list(filter(MPI_LIBRARY.search, code))
                process.has_mpi = bool(of_mpi)
                process.uses_gpu |= bool(_GPU_DEVICE.search(maps))
                self._seen |= {Note.READ + path: None for path in code}
                self._seen |= {Note.MPI_LIBRARY + path: None for path in of_mpi}
                if self._dense:  # Only the forecast of a leak needs it.
                    limit = procfs.number(procfs.read(pid, "limits"), b"Max open files")
                    self._descriptor_limit = limit or self._descriptor_limit
            process.mappings = mappings
        if not self._dense:
            self._count_due = now + min((time.thread_time() - start) / _COUNTING_SHARE, age / 4)

    @property
    def busy_threads(self) -> float:
        return self._busy / self._busy_counted_at if self._busy else 0

    def _note_ranks(self) -> None:
        """Keep each rank's highest figures, summed over its processes."""
        by_rank = defaultdict[int, list[_Process]](list)
        for process in self._processes.values():
            if process.rank is not None:
                by_rank[process.rank].append(process)
        for rank, processes in by_rank.items():
            highest = self._ranks.setdefault(rank, dict.fromkeys(_RANK_USAGE, 0))
            for name in _RANK_USAGE:
                highest[name] = max(highest[name], _sum(name, processes))

    def _schedule(self, now: float) -> None:
        age = now - self._started
        interval = min(0.1, 0.02 + age / 500 if self._dense else 0.005 + age / 10)
        if age > _START_SECONDS and not self._dense:
            interval = min(max(interval, self._cost / _SAMPLING_SHARE), 0.46)
        if self._memory.bursty:
            self._close_until = now + _START_SECONDS
        if now < self._close_until:
            interval = min(interval, 0.02)
        self.due = max(now + interval, time.monotonic() + interval / 2)

    def take_stacks(self) -> tuple[list[StackGroup], list[tuple[int, int | None]]]:
        """Return grouped stacks, and the processes that refused ptrace but can print their own."""
        chosen = [
            (pid, process.rank)
            for pid, process in self._processes.items()
            if process.name not in _SHELLS and not process.is_launcher
        ]
        # A wrapper only waits for its child, and beside ranks another process is mostly a helper.
        chosen = [each for each in chosen if not waits.awaits_a_child(each[0])] or chosen
        chosen = [each for each in chosen if each[1] is not None] or chosen
        taken = list(zip(chosen, stacks.take([pid for pid, _ in chosen]), strict=True))
        groups = stacks.merge(stacks.group_of(rank, frames) for (_, rank), frames in taken if frames)
        return groups, [
            (pid, rank) for (pid, rank), frames in taken if not frames and stacks.can_dump_itself(pid)
        ]

    def finish(self, *, sweep: bool = True) -> NodeReport:
        """End what is left of the trial, and report on it."""
        if sweep:
            self._shared_memory.observe(self._members.scan())
        has_survivors = sweep and bool(self._members.end())
        self._shared_memory.remove()
        self._others_writes.look(self._notes, ())
        notes = self._notes.finish()
        notes.paths |= self._seen
        notes.changed_by_others = self._others_writes.found()
        return {
            "peak_memory": self._memory.peak,
            "ranks": [{"rank": rank, **usage} for rank, usage in self._ranks.items()],
            "notes": vars(notes),
            "has_survivors": has_survivors,
            "kernel_oom": kills_for_memory() > self._oom_kills,
            "descriptor_limit": self._descriptor_limit if self._dense else 0,
        }
