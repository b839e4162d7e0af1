"""A running Slurm job: its nodes, its time, and how steps and our own jobs are started in it."""

import fcntl
import math
import os
import random
import re
import shlex
import shutil
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Literal

from breakline.errors import UserError
from breakline.hostlists import expand_hosts
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.caller import caller_variables, job_variables
from breakline.schedulers.launchers import NODE_VARIABLE, Mpiexec, is_stale
from breakline.schedulers.local import NEEDS_SUBMITTING, TURNS_FILE, open_turns_file, try_bytes
from breakline.schedulers.protocol import Allocation, Job, Needs, Resources, Scheduler
from breakline.schedulers.slurm_site import (
    AT_START_SECONDS,
    ask_slurm,
    for_want_of,
    of_job,
    placement,
    setting,
)
from breakline.study.config import Config
from breakline.study.schema import Placement
from breakline.study.trials import Trial
from breakline.tools import NoAnswer
from breakline.units import plural, read_duration, read_size

# For a job that has only a part of an allocation: its nodes, and the first of its GPUs if it shares a node.
OWN_NODES, FIRST_GPU = "BREAKLINE_NODES", "BREAKLINE_FIRST_GPU"
_RECHECK_SECONDS = 20
_PROMPT_SECONDS = 3
_BESIDE_TRIALS = "--overlap --mpi=none --export=ALL --wait=0 --kill-on-bad-exit=0 --cpu-bind=none"
_GOING_ON = ("RUNNING", "SUSPENDED", "SIGNALING", "RESIZING")
_VISIBLE_GPUS = ("CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES", "ZE_AFFINITY_MASK")
_PAUSE = 0.2  # seconds between looks for free slots


def step_memory(limit: int, ranks_per_node: int) -> int:
    """Return more than the limit, so that ours strikes first: Slurm may count shared pages once per rank."""
    return limit + min(limit // 4, 2 * 2**30) + ranks_per_node * 64 * 2**20


def helper_step(name: str, place: Placement) -> list[str]:
    """Start a process of ours beside the trials. Slingshot has network resources for only a few steps."""
    network = ["--network=no_vni"] if "slingshot" in setting("SwitchType") else []
    return ["srun", "-J", name, *shlex.split(place.srun_extra), *shlex.split(_BESIDE_TRIALS), *network]


def _tasks_on(nodes: Sequence[str], tasks: int) -> list[str]:
    even = [f"--ntasks-per-node={tasks // len(nodes)}"] if tasks % len(nodes) == 0 else []
    return ["-N", str(len(nodes)), "-n", str(tasks), "-w", ",".join(nodes), *even]


class SlurmAllocation(Allocation):
    def __init__(self, variables: Mapping[str, str], config: Config) -> None:
        self.job_id, self._config = variables["SLURM_JOB_ID"], config
        # Until the controller says more. The variable is 0 for a job without a limit.
        end = float(variables.get("SLURM_JOB_END_TIME") or 0) or math.inf
        self._ends = end - time.time() + time.monotonic()
        self._checked = -math.inf
        self.began = float(variables.get("SLURM_JOB_START_TIME") or time.time())  # set since Slurm 23.02
        self._flavour_of_caller = caller_variables().get("SLURM_MPI_TYPE")
        self.job_variables = {name: value for name, value in variables.items() if name.startswith("SLURM_")}
        # Our own steps need the site's variables, and must not inherit the shape of the job.
        os.environ.update(variables)
        for name in filter(is_stale, variables):
            del os.environ[name]
        os.environ["SLURM_JOB_ID"] = self.job_id
        listed = variables.get("SLURM_JOB_NODELIST") or of_job(self.job_id, "%N")
        if not listed:
            raise UserError(
                f"job {self.job_id} cannot find its nodes; compute nodes must be able to run Slurm's commands"
            )
        nodes = expand_hosts(os.environ.pop(OWN_NODES, listed))
        self._first_gpu = int(os.environ.pop(FIRST_GPU, 0))
        self.nodes = sorted(nodes, key=lambda node: node != variables.get(NODE_VARIABLE))
        self._cpus = int(variables.get("SLURM_CPUS_ON_NODE") or 0)
        self.gpus = int(variables.get("SLURM_GPUS_ON_NODE") or 0) or None
        self.memory = int(variables.get("SLURM_MEM_PER_NODE") or 0) << 20 or self._default_memory()

    def _default_memory(self) -> int | None:
        """Return what the site gives a job that asks for none. It sets no variable for that."""
        given = re.search(r"MinMemory(CPU|Node)=(\S+)", ask_slurm("scontrol", "show", "job", self.job_id))
        return (given and int(read_size(given[2]) or 0) * (self._cpus if given[1] == "CPU" else 1)) or None

    def seconds_left(self, *, recheck: bool = True) -> float:
        now = time.monotonic()
        # The limit can be changed, but asking often would load the controller.
        if recheck and now - self._checked > max(_RECHECK_SECONDS, min((self._ends - now) / 10, 600)):
            self._checked = now
            with suppress(NoAnswer):  # then it ends when it was last known to
                left = read_duration(of_job(self.job_id, "%L", patience=0))
                self._ends = self._ends if left is None else now + left
        return self._ends - time.monotonic()

    def interference(self, *, launches_itself: bool) -> str:
        asked = time.monotonic()
        try:
            state = of_job(self.job_id, "%T")
        except NoAnswer as silence:
            return str(silence)
        if state not in _GOING_ON:
            return "the scheduler ended its job"
        # An srun that waits for the controller looks like a hang, and one that gives up like an error.
        was_away = time.monotonic() - asked > _PROMPT_SECONDS
        return "Slurm's controller was away while it ran" if was_away and launches_itself else ""

    def _placement(self, trial: Trial) -> Placement:
        return placement(self._config, trial.placement.items(), gpus=trial.shape.gpus_per_node > 0)

    def _mpi_flavour(self, trial: Trial, mpiexec: Mpiexec) -> str:
        if chosen := self._placement(trial).mpi or self._flavour_of_caller:
            return chosen
        # The MPICH that comes with Breakline speaks nothing else, whatever the site's own MPI does.
        is_ours = mpiexec.is_bundled and "python" in (trial.settings.command or "")
        return "pmi2" if is_ours else setting("MpiDefault") or "pmi2"

    def launcher(self, trial: Trial, mpiexec: Mpiexec) -> list[str]:
        shape, place = trial.shape, self._placement(trial)
        # Open MPI 5 speaks only PMIx, and would start as singletons under any other flavour.
        if self._config.launcher != "srun" or (
            mpiexec.is_open_mpi and "pmix" not in self._mpi_flavour(trial, mpiexec)
        ):
            unbound = ["--bind-to", "none"] if shape.threads > 1 else []  # or all threads share one core
            return mpiexec.starting(shape.ranks, "--map-by", "slot", *unbound)
        step = ["srun", "-J", "breakline-trial", *_tasks_on(self.nodes[: shape.nodes], shape.ranks)]
        step += ["-c", str(min(shape.threads, self._cpus or shape.threads)), "--input=none"]
        if (limit := trial.settings.limits.memory) and place.mem:
            step.append(f"--mem={min(step_memory(limit, shape.ranks_per_node), self.memory or 2**62) >> 20}M")
        own_gpus = [f"{name}={cards}" for name, cards in self._visible_gpus(trial).items()]
        return [*step, *shlex.split(place.srun_extra), *(["env", *own_gpus] if self._first_gpu else [])]

    def _visible_gpus(self, trial: Trial) -> dict[str, str]:
        own = slice(self._first_gpu, self._first_gpu + trial.shape.gpus_per_node)
        visible = {name: os.environ[name].split(",")[own] for name in _VISIBLE_GPUS if name in os.environ}
        # HIP counts among the GPUs that ROCr has left it.
        if Path("/dev/kfd").exists() and visible.keys() >= {"CUDA_VISIBLE_DEVICES", "ROCR_VISIBLE_DEVICES"}:
            visible["CUDA_VISIBLE_DEVICES"] = list(map(str, range(trial.shape.gpus_per_node)))
        return {name: ",".join(cards) for name, cards in visible.items()}

    def on_other_nodes(self, program: Sequence[str]) -> list[str]:
        step = helper_step("breakline-agent", placement(self._config, (), gpus=bool(self.gpus)))
        return [*step, *_tasks_on(self.nodes[1:], len(self.nodes) - 1), *program]

    def variables(self, trial: Trial, mpiexec: Mpiexec) -> dict[str, str]:
        shape, nodes = trial.shape, ",".join(self.nodes[: trial.shape.nodes])
        share, extra = divmod(shape.ranks, shape.nodes)
        groups = ((share + 1, extra), (share, shape.nodes - extra))
        tasks = ",".join(f"{ranks}(x{count})" for ranks, count in groups if count)
        variables = {
            "SLURM_JOB_ID": self.job_id,
            "SLURM_JOBID": self.job_id,
            "SLURM_JOB_NODELIST": nodes,
            "SLURM_NODELIST": nodes,
            "SLURM_JOB_NUM_NODES": str(shape.nodes),
            "SLURM_NNODES": str(shape.nodes),
            "SLURM_NTASKS": str(shape.ranks),
            "SLURM_TASKS_PER_NODE": tasks,
            "SLURM_JOB_CPUS_PER_NODE": tasks,
            "SLURM_MPI_TYPE": self._mpi_flavour(trial, mpiexec),
            "SLURM_OVERLAP": "1",
            "SLURM_KILL_BAD_EXIT": "1",
            "SLURM_EXPORT_ENV": "ALL",
        }
        # Each is read by some versions. Under mpiexec all of a node's ranks would share one task's cores.
        if trial.own_launcher.endswith("srun"):
            variables |= dict.fromkeys(("SRUN_CPUS_PER_TASK", "SLURM_CPUS_PER_TASK"), str(shape.threads))
        if 0 < self._cpus < shape.ranks_per_node * shape.threads:
            variables["SLURM_OVERCOMMIT"] = "1"
        if "gpus_per_node" in trial.names and (wanted := shape.gpus_per_node) < (self.gpus or 0):
            # Slurm gives an overlapping step a node's first GPUs, so it asks for all up to its own.
            variables["SLURM_GRES"] = f"gpu:{self._first_gpu + wanted}" if wanted else "none"
            variables |= self._visible_gpus(trial)
        return variables


def current_allocation(config: Config) -> Allocation:
    variables = job_variables()
    return SlurmAllocation(variables, config) if "SLURM_JOB_ID" in variables else Allocation()


@dataclass(frozen=True)
class InsideJob(Scheduler):
    """It runs jobs side by side on the nodes and GPUs of the `salloc` or `sbatch` that we started in.

    The allocation is cut into slots: one for each GPU, or for each node without any. Snakemake counts them,
    and a job takes its own by locking bytes of a file that all jobs of the run share.
    """

    cores: int  # These are of the machine that Snakemake runs on.
    nodelist: str
    cores_per_node: int
    gpus_per_node: int
    kind: Literal["inside"] = "inside"

    @classmethod
    def enclosing(cls, cores: int) -> "InsideJob | None":
        """Return None also for the variables of a job that is over, as an old terminal may have them."""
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
        """Only GPU work that limits no memory gets part of a node, since a node's trials share that."""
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
        """Lock the first free stretch of so many slots in each node, and yield its start."""
        required, avoided = needs.placement.required, needs.placement.avoided
        for node, host in sorted(enumerate(self._hosts), key=lambda each: each[1] not in required):
            if host in avoided:
                continue
            starts = range(node * self._slots_per_node, (node + 1) * self._slots_per_node - count + 1)
            if (first := next((each for each in starts if try_bytes(file, each, count)), None)) is not None:
                yield first
            elif host in required:
                return

    def _take_slots(self, job: Job) -> list[int]:
        """Return the first on each node. They are this process's until it ends, also through an exec."""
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
