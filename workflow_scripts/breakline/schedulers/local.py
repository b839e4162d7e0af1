"""Runs jobs side by side on this machine."""

import math
import os
import signal
import socket
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

from breakline.locks import is_alive
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.cgroups import usable_memory
from breakline.schedulers.launchers import Mpiexec
from breakline.schedulers.protocol import Allocation, Job, Needs, Resources
from breakline.study.schema import Config
from breakline.study.trials import Trial

NEEDS_SUBMITTING = Diagnosis(Outcome.INFRASTRUCTURE, "a job script needs Slurm; run it with --profile slurm")
TURNS_FILE = "BREAKLINE_TURNS"  # the variable that names the file by which a run's trials take turns
RUN_CLAIM = "BREAKLINE_RUN"  # This variable names the claim that a run holds until it is stopped.


def stop_with_the_run() -> None:
    """Stop this job once the run that started it is stopped or killed, as Ctrl-C would."""

    def watch(claim: Path) -> None:
        while claim.exists() and is_alive(claim):
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    if RUN_CLAIM in os.environ:
        threading.Thread(target=watch, args=[Path(os.environ[RUN_CLAIM])], daemon=True).start()


@dataclass(frozen=True)
class Local:
    cores: int
    memory_given: int | None = None
    kind: Literal["local"] = "local"
    is_remote: ClassVar[bool] = False

    @property
    def preset(self) -> str:
        return "laptop"

    @property
    def _megabytes(self) -> int:
        return (self.memory_given or usable_memory()) >> 20

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        # It has no name, so nothing is left behind however the run ends.
        descriptor, name = tempfile.mkstemp()
        Path(name).unlink()
        os.environ[TURNS_FILE] = f"/proc/{os.getpid()}/fd/{descriptor}"
        return {"mem_mb": self._megabytes, "local_gpus": 1}

    def job_count(self, whole: Job) -> int:
        return self.cores // self.threads(whole.needs)

    def most_jobs(self, job: Job) -> int:
        by_memory = (self._megabytes << 20) // max(job.needs.memory, 1)
        return 1 if job.needs.gpus_per_node else min(self.job_count(job), by_memory)

    def threads(self, needs: Needs) -> int:
        return self.cores if needs.whole_machine else min(needs.ranks_per_node * needs.threads, self.cores)

    def resources(self, config: Config) -> Resources:
        return {
            "mem_mb": lambda job: min(-(-job.needs.memory // 2**20), self._megabytes),
            "local_gpus": lambda job: min(job.needs.gpus_per_node, 1),
        }

    def requests(self, job: Job, config: Config) -> dict[str, str]:
        return {}

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        if job.needs.script:
            return NEEDS_SUBMITTING
        cause = f"needs {job.needs.nodes} nodes; run it with --profile slurm"
        return Diagnosis(Outcome.SKIPPED, cause) if job.needs.nodes > 1 else None

    def hosts(self, config: Config, trial: Trial) -> list[str]:
        return []

    def way_in(self, job: Job, config: Config) -> list[str]:
        return []

    def has_room(self, job: Job, trial: Trial) -> bool:
        return True

    def allocation(self, config: Config) -> Allocation:
        return ThisMachine(self.memory_given)


class ThisMachine:
    def __init__(self, memory: int | None = None) -> None:
        self.memory = memory
        self.gpus: int | None = None
        self.job_variables: dict[str, str] = {}
        self.nodes, self.job_id = [socket.gethostname()], ""
        self.began = time.time()

    def seconds_left(self, *, recheck: bool = True) -> float:
        return math.inf

    def interference(self, *, launches_itself: bool) -> str:
        return ""

    def launcher(self, trial: Trial, mpiexec: Mpiexec) -> list[str]:
        return mpiexec.starting(trial.shape.ranks, "--oversubscribe", "--bind-to", "none")

    def mpi_flavour(self, trial: Trial, mpiexec: Mpiexec) -> str:
        return ""

    def variables(self, trial: Trial, mpiexec: Mpiexec) -> dict[str, str]:
        return {}

    def on_other_nodes(self, program: Sequence[str]) -> list[str]:
        return []
