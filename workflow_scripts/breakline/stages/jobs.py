"""Packs the rows that have trials left into jobs, and says what each job must ask for."""

import math
import shlex
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from breakline.results.row_search import RowSearch
from breakline.stages.admission import refusal
from breakline.stages.pending import Pending
from breakline.study.matrix import Trial
from breakline.study.schema import Config
from breakline.trial.launch import step_memory

SLURM_JOBS_PER_SHAPE = 4
_WORTH_A_JOB = 600  # seconds of work, at worst, below which another wait in the queue does not pay
_TRIAL_OVERHEAD = 3
_JOB_OVERHEAD = 120
_BUILD_ALLOWANCE = 600
_SUPERVISOR_MEMORY = 512 * 2**20  # Snakemake's two processes and ours


@dataclass(frozen=True)
class Site:
    """How the workflow was started."""

    on_slurm: bool
    cores: int
    memory_given: int | None = None
    own_resources: bool = False  # a profile or flag overrides what jobs ask for, so we cannot vet it


class Room(NamedTuple):
    nodes: int
    ranks_per_node: int
    threads: int
    gpus_per_node: int
    memory: int  # 0 where the study sets no limit
    whole_machine: bool  # the command calls a launcher, and we cannot tell for how many ranks

    @classmethod
    def for_trial(cls, trial: Trial) -> "Room":
        shape = trial.shape
        unknown = not shape.has_ranks and bool(trial.own_launcher)
        memory = trial.settings.limits.memory or 0
        return cls(shape.nodes, shape.ranks_per_node, shape.threads, shape.gpus_per_node, memory, unknown)

    def holds(self, other: "Room") -> bool:
        return all(mine >= theirs for mine, theirs in zip(self, other, strict=True))


_NO_ROOM = Room(1, 1, 1, 0, 0, False)


@dataclass
class Job:
    name: str
    room: Room
    rows: list[int] = field(default_factory=list)  # positions in the study's rows
    trials: int = 0  # for searches, an estimate
    seconds: float = 0  # if each of those trials runs to its time limit
    worst_node_hours: float = 0  # and if every search takes as many trials as it may
    longest: float = 0
    refusal: dict[str, str] = field(default_factory=dict)  # if set, the job only records this for its rows

    def minutes(self, config: Config) -> int:
        """Long work goes on in further jobs, but the longest trial must fit in one."""
        needed = max(min(self.seconds + _JOB_OVERHEAD, config.max_job_time), self.longest + _JOB_OVERHEAD)
        return math.ceil(needed / 60)

    def slurm_resources(self, config: Config) -> dict[str, Any]:
        room = self.room
        memory = step_memory(room.memory or config.default_memory, room.ranks_per_node) + _SUPERVISOR_MEMORY
        gpus = [f"--gpus-per-node={room.gpus_per_node}"] if room.gpus_per_node else []
        extra = [f"--ntasks-per-node={room.ranks_per_node}", *gpus, *shlex.split(config.slurm_extra)]
        return {
            "nodes": room.nodes,
            "tasks": room.nodes * room.ranks_per_node,
            "cpus_per_task": room.threads,
            "mem_mb": math.ceil(memory / 2**20),
            "runtime": self.minutes(config),
            "slurm_extra": shlex.join(extra),
            "slurm_partition": (gpus and config.slurm_gpu_partition) or config.slurm_partition,
            "slurm_account": config.slurm_account,
        }

    def local_cores(self, site: Site) -> int:
        wanted = site.cores if self.room.whole_machine else self.room.ranks_per_node * self.room.threads
        return min(wanted, site.cores)


class _Work(NamedTuple):
    row: int
    trials: int
    seconds: float
    worst_node_hours: float
    longest: float


def _room_for_search(search: RowSearch, trial: Trial) -> Room:
    """Room for the whole range, so that it runs in one job; but only the nodes needed now."""
    now = Room.for_trial(trial)
    rooms = [now, *map(Room.for_trial, trial.matrix.extremes(search.row))]
    return Room(*map(max, zip(*rooms, strict=True)))._replace(nodes=now.nodes)


def plan_jobs(pending: Pending, config: Config, site: Site) -> list[Job]:
    store, matrix = pending.store, pending.store.matrix
    groups: dict[Room, list[_Work]] = {}
    for position, row in enumerate(matrix.rows):
        search = RowSearch(store, row) if matrix.searched else None
        if not (trial := pending.next_trial(position, search)):
            continue
        room = _room_for_search(search, trial) if search else Room.for_trial(trial)
        if trial.shape.impossible or (room.nodes > 1 and not site.on_slurm):
            room = _NO_ROOM  # it will be skipped, which takes no room
        left = pending.repeats(position) - len(store.evidence(row))
        usual, most = search.trials_left() if search else (left, left)
        each = trial.settings.limits.time + _TRIAL_OVERHEAD
        worst = (
            min(most * each, search.search.budget.time + each)
            if search and search.search.budget.time
            else most * each
        )
        # A search over nodes may go on to its largest allocation.
        nodes = (
            max(end.shape.nodes for end in matrix.extremes(row)) if search and site.on_slurm else room.nodes
        )
        longest = each + (_BUILD_ALLOWANCE if trial.settings.build else 0)
        groups.setdefault(room, []).append(
            _Work(position, usual, usual * each, nodes * worst / 3600, longest)
        )
    jobs: list[Job] = []
    for room, work in groups.items():
        count = _job_count(room, work, config, site, searching=bool(matrix.searched))
        for share in (work[start::count] for start in range(count)):
            rows, trials, seconds, node_hours, longest_each = zip(*share, strict=True)
            name = f"job{len(jobs) + 1}-{room.nodes}x{room.ranks_per_node}"
            total = sum(seconds) + (_BUILD_ALLOWANCE if matrix.study.build else 0)
            jobs.append(Job(name, room, list(rows), sum(trials), total, sum(node_hours), max(longest_each)))
    return [_admitted(job, config) for job in jobs] if site.on_slurm and not site.own_resources else jobs


def _admitted(job: Job, config: Config) -> Job:
    refused = refusal(job.slurm_resources(config))
    return Job(job.name, _NO_ROOM, job.rows, len(job.rows), refusal=refused) if refused else job


def _job_count(room: Room, work: list[_Work], config: Config, site: Site, *, searching: bool) -> int:
    if config.jobs_per_shape:
        wanted = config.jobs_per_shape
    elif searching:
        wanted = 1  # later rows take far fewer trials once the earlier ones are known
    elif site.on_slurm:
        wanted = min(SLURM_JOBS_PER_SHAPE, int(sum(each.seconds for each in work) // _WORTH_A_JOB))
    else:
        wanted = site.cores // Job("", room).local_cores(site)
    return max(min(wanted, len(work)), 1)
