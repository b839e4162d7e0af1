"""Watches one trial on one node: samples its processes, takes their stacks and clears up after them."""

import re
import resource
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from breakline.trial import gpu, procfs, stacks
from breakline.trial.family import Family
from breakline.trial.memory import MemoryMeter
from breakline.trial.shared_memory import SharedMemory
from breakline.trial.spin import WAITING_LIBRARY
from breakline.trial.stall import StallWatch

_LAUNCHERS = re.compile(r"(srun|mpiexec|mpirun|prte|prted|prterun|orted|orterun)(\.|$)|hydra_")
_SHELLS = {"bash", "sh", "dash", "starter", "starter-suid"}
_MPI_LIBRARY = re.compile(rb" (/[^\n]*/libmpi(?:ch)?(?:_(?:gnu|cray|intel|nvidia)\w*)?\.so[.\d]*)\n")
_NOTABLE_LIBRARY = re.compile(rb"/(?:lib)?(python|jax|h5py|mpi4py|pocl|hdf5|mpi)")
_GPU_DEVICE = re.compile(rb" /dev/(?:nvidia|kfd|dri/)")
_RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
_RANK_USAGE = ("peak_memory", "cpu", "read", "written", "descriptors", "mappings", "threads", "gpu_memory")
_SAMPLING_SHARE = 0.004  # of one core
_CENSUS_SHARE = 0.001
_START_SECONDS = 2  # short trials are sampled closely, whatever it costs


@dataclass
class _Process:
    name: str = ""
    rank: int | None = None
    identified: bool = False
    cpu: float = 0
    read: int = 0
    written: int = 0
    disk: int = 0  # also moved by making files, and through mappings
    descriptors: int = 0
    mappings: int = 0
    may_spin: bool = False
    uses_gpu: bool = False


class Monitor:
    def __init__(
        self, family: Family, marker: str, memory_limit: int | None, stall: float | None, dense: bool
    ) -> None:
        """`dense` samples often and counts everything each time, as fitting a leak needs."""
        family.follow(marker)
        self._family, self._dense = family, dense
        self._started = time.monotonic()
        self.due = self._started + 0.005
        self._census_due = self._cost = self._close_until = 0.0
        self._library_size = 0
        self._oom_kills = procfs.kernel_oom_kills()
        self._memory = MemoryMeter(memory_limit)
        self._stall = StallWatch(stall) if stall else None
        self._shared_memory = SharedMemory()
        self._processes: dict[int, _Process] = {}
        self._ended = {"cpu": 0.0, "read": 0, "written": 0}
        self._ranks: dict[int, list[float]] = {}
        self._libraries: set[str] = set()
        self._loaded: set[str] = set()
        self._descriptor_limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]

    def sample(self) -> dict[str, Any]:
        start, now = time.thread_time(), time.monotonic()
        stats = self._family.scan()
        self._track(stats)
        processes = self._processes
        for pid, process in processes.items():
            # A parent's own file would count its ended children a second time.
            io = procfs.read(pid, "io" if stats[pid].threads > 1 else f"task/{pid}/io")
            process.read = max(process.read, procfs.number(io, b"rchar:"))
            process.written = max(process.written, procfs.number(io, b"wchar:"))
            process.disk = procfs.number(io, b"read_bytes:") + procfs.number(io, b"write_bytes:")
            process.cpu = stats[pid].cpu
        statuses = {pid: procfs.read(pid, "status") for pid in processes}
        self._shared_memory.observe(processes)
        on_gpu = any(process.uses_gpu for process in processes.values())
        card = gpu.sample(processes) if on_gpu else gpu.GpuSample()
        self._cost = 0.8 * self._cost + 0.2 * (time.thread_time() - start)
        memory = self._memory.measure(statuses)
        self._take_census(now, sum(procfs.number(status, b"VmLib:") for status in statuses.values()))
        self._note_ranks(stats, card)
        self._schedule(now)
        working = {pid: process for pid, process in processes.items() if not _LAUNCHERS.match(process.name)}
        quiet = None
        if self._stall and working:
            quiet = self._stall.update(
                cpu={pid: stats[pid].cpu + stats[pid].reaped_cpu for pid in working},
                io=sum(process.read + process.written + process.disk for process in working.values()),
                memory=sum(self._memory.resident[pid] for pid in working) + (card.memory or 0),
                gpu_busy=on_gpu and card.utilisation != 0,  # unknown counts as busy
                may_spin=[pid for pid, process in working.items() if process.may_spin],
            )
        return {
            "memory": memory,
            "peak_memory": self._memory.peak,
            **{
                name: self._ended[name] + sum(getattr(process, name) for process in processes.values())
                for name in self._ended
            },
            "descriptors": max((process.descriptors for process in working.values()), default=0),
            "mappings": max((process.mappings for process in working.values()), default=0),
            "threads": sum(stats[pid].threads for pid in working),
            "gpu_memory": card.memory,
            "gpu_utilisation": card.utilisation,
            "quiet": quiet,
            "spinning": bool(self._stall and self._stall.spinning),
        }

    def _track(self, stats: Mapping[int, procfs.Stat]) -> None:
        for pid in self._processes.keys() - stats.keys():
            gone = self._processes.pop(pid)
            for name in self._ended:
                self._ended[name] += getattr(gone, name)
        for pid, stat in stats.items():
            process = self._processes.setdefault(pid, _Process())
            if process.name != stat.name:
                process.name, process.identified = stat.name, False
            # In the middle of an exec the environment reads as empty.
            if not process.identified and (variables := procfs.environment(pid)).keys() - {""}:
                ranks = (
                    int(variables[name]) for name in _RANK_VARIABLES if variables.get(name, "").isdigit()
                )
                process.rank = None if _LAUNCHERS.match(stat.name) else next(ranks, None)
                process.identified = True

    def _take_census(self, now: float, library_size: int) -> None:
        """Descriptors, mappings and libraries, which are dearer to read than the rest."""
        if now < self._census_due and library_size == self._library_size:
            return
        self._library_size = library_size
        start = time.thread_time()
        for pid, process in self._processes.items():
            process.descriptors = len(procfs.entries(pid, "fd"))
            maps = procfs.read(pid, "maps")
            if (mappings := maps.count(b"\n")) != process.mappings and not _LAUNCHERS.match(process.name):
                process.may_spin = bool(WAITING_LIBRARY.search(maps))
                process.uses_gpu |= bool(_GPU_DEVICE.search(maps))
                self._libraries |= {path.decode(errors="replace") for path in _MPI_LIBRARY.findall(maps)}
                self._loaded |= {name.decode() for name in _NOTABLE_LIBRARY.findall(maps)}
                self._descriptor_limit = (
                    procfs.number(procfs.read(pid, "limits"), b"Max open files") or self._descriptor_limit
                )
            process.mappings = mappings
        if not self._dense:
            age = now - self._started
            self._census_due = now + min((time.thread_time() - start) / _CENSUS_SHARE, age / 4)

    def _note_ranks(self, stats: Mapping[int, procfs.Stat], card: gpu.GpuSample) -> None:
        """Each rank's highest figures, summed over its processes."""
        usage: dict[int, list[tuple[float, ...]]] = {}
        for pid, process in self._processes.items():
            if process.rank is not None:
                memory, on_gpu = self._memory.high_water[pid], card.by_process.get(pid, 0)
                counts = (process.descriptors, process.mappings, stats[pid].threads)
                usage.setdefault(process.rank, []).append(
                    (memory, process.cpu, process.read, process.written, *counts, on_gpu)
                )
        for rank, processes in usage.items():
            now = [sum(column) for column in zip(*processes, strict=True)]
            self._ranks[rank] = list(map(max, now, self._ranks.get(rank, now)))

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

    def take_stacks(self) -> dict[str, Any]:
        """Grouped stacks, and the processes that refused ptrace but can print their own."""
        chosen = [
            (pid, process.rank)
            for pid, process in self._processes.items()
            if process.name not in _SHELLS and not _LAUNCHERS.match(process.name)
        ]
        taken = list(zip(chosen, stacks.take([pid for pid, _ in chosen]), strict=True))
        return {
            "groups": stacks.merge(stacks.group_of(rank, frames) for (_, rank), frames in taken if frames),
            "refused": [
                (pid, rank) for (pid, rank), frames in taken if not frames and stacks.can_dump_itself(pid)
            ],
        }

    def finish(self, *, sweep: bool = True) -> dict[str, Any]:
        """End what is left of the trial, and report on it."""
        survivors = []
        if sweep:
            self._shared_memory.observe(self._family.scan())
            survivors = self._family.end()
        self._shared_memory.remove()
        return {
            "peak_memory": self._memory.peak,
            "ranks": [
                {"rank": rank, **dict(zip(_RANK_USAGE, usage, strict=True))}
                for rank, usage in self._ranks.items()
            ],
            "libraries": sorted(self._libraries),
            "loaded": sorted(self._loaded),
            "survivors": survivors,
            "kernel_oom": procfs.kernel_oom_kills() > self._oom_kills,
            "descriptor_limit": self._descriptor_limit,
        }
