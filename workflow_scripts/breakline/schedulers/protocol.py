"""What the rest of Breakline asks of a scheduler."""

import json
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from breakline.hostlists import expand_hosts, fold_hosts
from breakline.model.outcomes import Diagnosis
from breakline.schedulers.launchers import Mpiexec
from breakline.study.sbatch_options import Options
from breakline.study.schema import Config
from breakline.study.suspects import HOSTS, Suspects
from breakline.study.trials import Trial

ALLOCATION_MARGIN = 20  # seconds kept for clearing up before the job's limit
SCRIPT = "job script"  # in a placement, so that only rows with the same request share a job
REQUIRED, AVOIDED, PATIENCE = "nodelist", "exclude", "patience"  # likewise


class ScriptRequest(NamedTuple):
    options: Options
    directives: list[str]  # the names of those that only its #SBATCH lines give
    seconds: int | None


def _hosts_asked_for(trial: Trial) -> tuple[tuple[str, str | bool], ...]:
    asked: dict[str, str | bool] = {
        REQUIRED: fold_hosts(trial.required_hosts),
        AVOIDED: fold_hosts(trial.avoided_hosts),
    }
    study = trial.matrix.study
    if trial.required_hosts or (trial.probe and trial.probe.avoided):
        asked[PATIENCE] = str(study.suspects.get(HOSTS, Suspects()).wait)
    if HOSTS in study.suspects and study.compared_metrics and "exclusive" not in trial.placement:
        asked["exclusive"] = True  # or another's job would make a host look slow
    return tuple((name, value) for name, value in asked.items() if value)


class Needs(NamedTuple):
    nodes: int = 1
    ranks_per_node: int = 1
    threads: int = 1
    gpus_per_node: int = 0
    memory: int = 0  # 0 where the study sets no limit
    whole_machine: bool = False  # the command calls a launcher, and we cannot tell for how many ranks
    placement: tuple[tuple[str, str | bool], ...] = ()  # what the study asks of the scheduler

    @classmethod
    def of(cls, trial: Trial) -> "Needs":
        shape = trial.shape
        unknown = not shape.has_ranks and bool(trial.own_launcher)
        memory = trial.limits.memory or 0
        placement = tuple(item for item in trial.placement.items() if item[0] not in ("mpi", "srun_extra"))
        placement += _hosts_asked_for(trial)
        if job := trial.job:
            placement += ((SCRIPT, json.dumps([job.request, job.of_script_alone, job.seconds])),)
        return cls(
            shape.nodes, shape.ranks_per_node, shape.threads, shape.gpus_per_node, memory, unknown, placement
        )

    @property
    def script(self) -> ScriptRequest | None:
        stored = dict(self.placement).get(SCRIPT)
        return ScriptRequest(*json.loads(stored)) if isinstance(stored, str) else None

    def hosts(self, role: str) -> list[str]:
        """Those that are REQUIRED, or AVOIDED."""
        return expand_hosts(str(dict(self.placement).get(role, "")))

    @property
    def patience(self) -> float:
        """The seconds that its job may wait for the hosts that it names; 0 for no limit."""
        return float(dict(self.placement).get(PATIENCE, 0))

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
    """In node-seconds."""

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


class Allocation(Protocol):
    """The nodes that a running job has."""

    nodes: list[str]  # this one first
    job_id: str
    job_variables: dict[str, str]  # what the scheduler tells a job script
    memory: int | None  # on each node, where a limit is known
    gpus: int | None  # likewise
    began: float  # by the wall clock

    def seconds_left(self, *, recheck: bool = True) -> float: ...

    def interference(self, *, launches_itself: bool) -> str:
        """Why a failure just now may be the scheduler's, if so. It waits for a scheduler that is away."""

    def launcher(self, trial: Trial, mpiexec: Mpiexec) -> list[str]:
        """What goes before a program to start it once per rank; empty if nothing here can."""

    def mpi_flavour(self, trial: Trial, mpiexec: Mpiexec) -> str: ...

    def variables(self, trial: Trial, mpiexec: Mpiexec) -> dict[str, str]:
        """Tells any launcher, also one that the command calls itself, where a trial's ranks go."""

    def on_other_nodes(self, program: Sequence[str]) -> list[str]:
        """The command that starts a program once on each, beside the trials."""


class Scheduler(Protocol):
    @property
    def preset(self) -> str: ...

    @property
    def is_remote(self) -> bool:
        """Whether each job gets nodes of its own, elsewhere."""

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        """Prepares Snakemake's own process. Returns the resources that all jobs share."""

    def job_count(self, whole: Job) -> int:
        """Over how many jobs this one's work is best shared."""

    def most_jobs(self, job: Job) -> int:
        """How many such jobs can run at once."""

    def threads(self, needs: Needs) -> int: ...

    def resources(self, config: Config) -> Resources: ...

    def requests(self, job: Job, config: Config) -> dict[str, str]:
        """What a job asks for beyond its shape, for people to read."""

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        """Why the job can never start, if so."""

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        """All that such a trial could be given. Empty if it cannot choose."""

    def way_in(self, job: Job, config: Config) -> list[str]:
        """What goes before a job's command to bring it to its first node, if it is not there yet."""

    def has_room(self, job: Job, trial: Trial) -> bool:
        """Whether that job may run this trial, or must leave it to another."""

    def allocation(self, config: Config) -> Allocation:
        """From inside a job."""
