"""Runs jobs inside the `salloc` or `sbatch` that we were started in, side by side on its nodes and GPUs.

The allocation is cut into slots: one for each GPU, or for each node without any. Snakemake counts them, and
a job takes its own by locking bytes of a file that all jobs of the run share.
"""

import fcntl
import math
import os
import random
import re
import shutil
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from typing import Literal

from breakline.errors import UserError
from breakline.hostlists import expand_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.launchers import NODE_VARIABLE
from breakline.schedulers.local import NEEDS_SUBMITTING, TURNS_FILE, open_turns_file
from breakline.schedulers.protocol import Allocation, Job, Needs, Resources, Scheduler
from breakline.schedulers.slurm_allocation import FIRST_GPU, OWN_NODES, current_allocation, helper_step
from breakline.schedulers.slurm_site import AT_START_SECONDS, for_want_of, of_job, placement
from breakline.study.schema import Config
from breakline.study.trials import Trial
from breakline.tools import NoAnswer
from breakline.units import plural

_PAUSE = 0.2  # seconds between looks for free slots


def _try_lock(file: int, first: int, count: int) -> bool:
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, count, first)
    except (BlockingIOError, PermissionError):
        return False
    return True


@dataclass(frozen=True)
class InsideJob(Scheduler):
    cores: int  # These are of the machine that Snakemake runs on.
    nodelist: str
    cores_per_node: int
    gpus_per_node: int
    kind: Literal["inside"] = "inside"

    @classmethod
    def enclosing(cls, cores: int) -> "InsideJob | None":
        """None also for the variables of a job that is over, as an old terminal may have them."""
        job = os.environ.get("SLURM_JOB_ID")
        # A container on the job's own node has its variables, and none of Slurm's commands.
        if not job or (NODE_VARIABLE in os.environ and not shutil.which("squeue")):
            return None
        try:
            shape = of_job(job, "%T %D %C %N %b", AT_START_SECONDS)
        except NoAnswer as silence:
            raise UserError(
                f"cannot tell whether this shell's job {job} still runs. {silence}. "
                "Try again, or unset SLURM_JOB_ID to run on this machine"
            ) from None
        if not shape.startswith("RUNNING"):
            return None
        _, nodes, cpus, nodelist, *_ = shape.split()
        gpus = re.search(r"\bgpu(?::[^:,=]+)??[:=](\d+)(?:,|$)", shape)
        return cls(cores, nodelist, int(cpus) // int(nodes), int(gpus[1]) if gpus else 0)

    @cached_property
    def _hosts(self) -> list[str]:
        return expand_hosts(self.nodelist)

    @property
    def nodes(self) -> int:
        return len(self._hosts)

    @property
    def preset(self) -> str:
        return "slurm" if self.nodes > 1 else "laptop"

    @property
    def _slots_per_node(self) -> int:
        return max(self.gpus_per_node, 1)

    def _nodes_of(self, needs: Needs) -> int:
        is_whole = needs.whole_machine and not needs.placement.avoided and not needs.placement.required
        return self.nodes if is_whole else min(needs.nodes, self.nodes)

    def _slots_of(self, job: Job) -> int:
        """Part of a node only for GPU work that limits no memory, since all of a node's trials share that."""
        needs, per_node = job.needs, self._slots_per_node
        if job.may_share_nodes and self._nodes_of(needs) == 1 and needs.gpus_per_node and not needs.memory:
            by_cores = math.ceil(per_node * needs.ranks_per_node * needs.threads / self.cores_per_node)
            return min(max(needs.gpus_per_node, by_cores), per_node)
        return self._nodes_of(needs) * per_node

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        open_turns_file()
        slots = self.nodes * self._slots_per_node
        # A job only waits here, so this machine's cores must not limit their number.
        return {"slots": slots, "_cores": max(self.cores, slots)}

    def job_count(self, whole: Job) -> int:
        return self.nodes * self._slots_per_node // self._slots_of(whole)

    def resources(self, config: Config) -> Resources:
        return {"slots": self._slots_of}

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        if job.needs.script:
            return NEEDS_SUBMITTING
        if lacking := [host for host in job.needs.placement.required if host not in self._hosts]:
            return for_want_of(dict.fromkeys(lacking, "not in this allocation"))
        usable = self.nodes - len(set(self._hosts).intersection(job.needs.placement.avoided))
        cause = f"needs {job.needs.nodes} nodes, and this allocation has {plural(usable, 'node')}"
        return Diagnosis(Outcome.SKIPPED, cause) if job.needs.nodes > usable else None

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        return self._hosts

    def has_room(self, job: Job, trial: Trial) -> bool:
        needs = Needs.of(trial)
        asked, own = needs.placement, job.needs.placement
        if (asked.required, asked.avoided) != (own.required, own.avoided):
            return False
        return self._slots_of(replace(job, needs=needs)) <= self._slots_of(job) and needs.nodes <= self.nodes

    def _free_slots(self, file: int, count: int, needs: Needs) -> Iterator[int]:
        """Locks the first free stretch of so many slots in each node, as it yields its start."""
        required, avoided = needs.placement.required, needs.placement.avoided
        for node, host in sorted(enumerate(self._hosts), key=lambda each: each[1] not in required):
            if host in avoided:
                continue
            starts = range(node * self._slots_per_node, (node + 1) * self._slots_per_node - count + 1)
            if (first := next((each for each in starts if _try_lock(file, each, count)), None)) is not None:
                yield first
            elif host in required:
                return

    def _take_slots(self, job: Job) -> list[int]:
        """The first on each of its nodes. They are this process's until it ends, also through an exec."""
        nodes = self._nodes_of(job.needs)
        file = os.open(os.environ[TURNS_FILE], os.O_RDWR)
        os.set_inheritable(file, True)
        count = self._slots_of(job) // nodes
        while len(taken := list(islice(self._free_slots(file, count, job.needs), nodes))) < nodes:
            fcntl.lockf(file, fcntl.LOCK_UN)
            time.sleep(_PAUSE * (1 + random.random()))
        return taken

    def way_in(self, job: Job, config: Config) -> list[str]:
        """The shell of an `salloc` is on the login node."""
        if OWN_NODES in os.environ:
            return []
        taken = self._take_slots(job)
        nodes = [self._hosts[slot // self._slots_per_node] for slot in taken]
        os.environ[OWN_NODES] = ",".join(nodes)
        if self._slots_of(job) < self._slots_per_node:
            os.environ[FIRST_GPU] = str(taken[0] % self._slots_per_node)
        if os.environ.get(NODE_VARIABLE) in nodes:
            return []
        step = helper_step("breakline", placement(config, (), gpus=False))
        one_task = ["--nodes=1", "--ntasks=1", "--ntasks-per-node=1", f"--nodelist={nodes[0]}"]
        return [*step, *one_task, "--input=none", "--disable-status"]

    def allocation(self, config: Config) -> Allocation:
        return current_allocation(config)
