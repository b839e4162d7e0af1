"""What the rest of Breakline asks of a scheduler."""

import json
import math
import socket
import sys
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from breakline.model.outcomes import Diagnosis
from breakline.schedulers.launchers import Mpiexec
from breakline.study.config import Config
from breakline.study.job_script import Options
from breakline.study.suspects import HOSTS, Suspects
from breakline.study.trials import Trial

ALLOCATION_MARGIN = 20  # These seconds are kept for clearing up before the job's limit.


class ScriptRequest(NamedTuple):
    options: Options
    directives: list[str]  # These name the options that only its #SBATCH lines give.
    seconds: int | None


class Place(NamedTuple):
    """It says where a job must run. Only trials that agree in this share one."""

    settings: tuple[tuple[str, str | bool], ...] = ()  # These are the study's `slurm` keys.
    required: tuple[str, ...] = ()  # These are hosts, as are the next.
    avoided: tuple[str, ...] = ()
    patience: float = 0  # Its job may wait so many seconds for the hosts that it names, or with 0 for ever.
    script: str = ""  # This is a ScriptRequest as JSON.

    @classmethod
    def of(cls, trial: Trial) -> "Place":
        study, job = trial.matrix.study, trial.job
        settings = {name: each for name, each in trial.placement.items() if name not in ("mpi", "srun_extra")}
        if HOSTS in study.suspects and study.compared_metrics:
            settings.setdefault("exclusive", True)  # Another's job would make a host look slow.
        names_hosts = trial.required_hosts or (trial.probe and trial.probe.avoided)
        return cls(
            tuple(settings.items()),
            tuple(sorted(set(trial.required_hosts))),
            tuple(sorted(set(trial.avoided_hosts))),
            study.suspects.get(HOSTS, Suspects()).wait if names_hosts else 0,
            json.dumps([job.request, job.of_script_alone, job.seconds]) if job else "",
        )


class Needs(NamedTuple):
    nodes: int = 1
    ranks_per_node: int = 1
    threads: int = 1
    gpus_per_node: int = 0
    memory: int = 0  # It is 0 where the study sets no limit.
    whole_machine: bool = False  # The command calls a launcher, and we cannot tell for how many ranks.
    placement: Place = Place()

    @classmethod
    def of(cls, trial: Trial) -> "Needs":
        shape = trial.shape
        counts = shape.nodes, shape.ranks_per_node, shape.threads, shape.gpus_per_node
        is_unknown = not shape.has_ranks and bool(trial.own_launcher)
        return cls(*counts, trial.limits.memory or 0, is_unknown, Place.of(trial))

    @property
    def script(self) -> ScriptRequest | None:
        return ScriptRequest(*json.loads(self.placement.script)) if self.placement.script else None

    @classmethod
    def with_reference(cls, trial: Trial) -> "Needs":
        """A trial and its reference share a job, unless they ask for different partitions or the like."""
        own, other = cls.of(trial), cls.of(trial.serves or trial)
        return cls.covering([own, other]) if own.placement == other.placement else own

    @classmethod
    def covering(cls, every: Sequence["Needs"]) -> "Needs":
        return cls(*map(max, zip(*every, strict=True)))

    def cover(self, other: "Needs") -> bool:
        return self.placement == other.placement and all(
            mine >= theirs for mine, theirs in zip(self[:-1], other[:-1], strict=True)
        )


class JobCost(NamedTuple):
    """These costs are in node-seconds."""

    least: float = 0  # to run one trial
    ample: float = 0  # to be fairly sure of that
    expected: float = 0  # for all that its rows have left, also in later jobs
    worst: float = 0  # if every trial runs to its time limit, and every search to its most trials
    is_known: bool = True  # if not, `expected` too takes trials to run to their time limits


@dataclass(frozen=True)
class Job:
    name: str
    needs: Needs
    rows: list[int]  # positions in the study's rows
    trials: int  # for searches, an estimate
    seconds: float = 0  # that it should ask for
    longest: float = 0  # that it must ask for, so that any one of its trials fits
    cost: JobCost = JobCost()  # noqa: RUF009 (it is a tuple)
    share: float | None = None  # node-seconds of a budget
    may_share_nodes: bool = False  # with other jobs inside one allocation
    refusal: Diagnosis | None = None  # if set, it is never submitted, and its rows get this


Resources = dict[str, Callable[[Job], object] | str]  # of Snakemake's rule


class Allocation:
    """It holds the nodes of a running job. Without a scheduler, that is this machine."""

    def __init__(self, memory: int | None = None) -> None:
        self.nodes = [socket.gethostname()]  # This one comes first.
        self.job_id = ""
        self.job_variables: dict[str, str] = {}  # The scheduler tells these to a job script.
        self.memory = memory  # Each node has so much, where a limit is known.
        self.gpus: int | None = None
        self.began = time.time()

    def seconds_left(self, *, recheck: bool = True) -> float:
        return math.inf

    def interference(self, *, launches_itself: bool) -> str:
        """Say why a failure just now may be the scheduler's, if so. Wait for a scheduler that is away."""
        return ""

    def launcher(self, trial: Trial, mpiexec: Mpiexec) -> list[str]:
        """Return what goes before a program to start it once per rank. It is empty if nothing here can."""
        return mpiexec.starting(trial.shape.ranks, "--oversubscribe", "--bind-to", "none")

    def variables(self, trial: Trial, mpiexec: Mpiexec) -> dict[str, str]:
        """Return what tells any launcher, also one that the command calls itself, where the ranks go."""
        return {}

    def on_other_nodes(self, program: Sequence[str]) -> list[str]:
        """Return the command that starts a program once on each, beside the trials."""
        return []


class Scheduler(ABC):
    is_remote = False  # If so, each job gets nodes of its own, elsewhere.

    @property
    def preset(self) -> str:
        return "slurm" if self.is_remote else "laptop"

    @abstractmethod
    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        """Prepare Snakemake's own process, and return the resources that all jobs share."""

    @abstractmethod
    def job_count(self, whole: Job) -> int:
        """Return the number of jobs over which this one's work is best shared."""

    @abstractmethod
    def resources(self, config: Config) -> Resources: ...

    @abstractmethod
    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        """Say why the job can never start, if so."""

    @abstractmethod
    def allocation(self, config: Config) -> Allocation:
        """Return the nodes of the job from which this is called."""

    def most_jobs(self, job: Job) -> int:
        """Return how many such jobs can run at once."""
        return sys.maxsize if self.is_remote else self.job_count(job)

    def threads(self, needs: Needs) -> int:
        return 1

    def requests(self, job: Job, config: Config) -> dict[str, str]:
        """Return what a job asks for beyond its shape, for people to read."""
        return {}

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        """Return all that such a trial could be given. There are none if it cannot choose."""
        return []

    def way_in(self, job: Job, config: Config) -> list[str]:
        """Return what goes before a job's command to bring it to its first node, if it is not there yet."""
        return []

    def has_room(self, job: Job, trial: Trial) -> bool:
        """Tell whether that job may run this trial, or must leave it to another."""
        return True
