"""Runs jobs side by side on this machine."""

import fcntl
import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from breakline.locks import is_alive
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.cgroups import usable_memory
from breakline.schedulers.protocol import Allocation, Job, Needs, Resources, Scheduler
from breakline.study.config import Config

NEEDS_SUBMITTING = Diagnosis(Outcome.INFRASTRUCTURE, "a job script needs Slurm; run it with --profile slurm")
TURNS_FILE = "BREAKLINE_TURNS"  # the variable that names the file by which a run's trials take turns
RUN_CLAIM = "BREAKLINE_RUN"  # This variable names the claim that a run holds until it is stopped.


def open_turns_file() -> None:
    """The file has no name, so nothing is left behind however the run ends."""
    descriptor, name = tempfile.mkstemp()
    Path(name).unlink()
    os.environ[TURNS_FILE] = f"/proc/{os.getpid()}/fd/{descriptor}"


def try_bytes(file: int, first: int, count: int) -> bool:
    """Lock these bytes of that file, unless another job holds any of them."""
    try:
        fcntl.lockf(file, fcntl.LOCK_EX | fcntl.LOCK_NB, count, first)
    except (BlockingIOError, PermissionError):
        return False
    return True


def stop_with_the_run() -> None:
    """Stop this job once the run that started it is stopped or killed, as Ctrl-C would."""

    def watch(claim: Path) -> None:
        while claim.exists() and is_alive(claim):
            time.sleep(0.2)
        os.kill(os.getpid(), signal.SIGTERM)

    if RUN_CLAIM in os.environ:
        threading.Thread(target=watch, args=[Path(os.environ[RUN_CLAIM])], daemon=True).start()


@dataclass(frozen=True)
class Local(Scheduler):
    cores: int
    memory_given: int | None = None
    kind: Literal["local"] = "local"

    @property
    def _megabytes(self) -> int:
        return (self.memory_given or usable_memory()) >> 20

    def take_over(self, say: Callable[[str], None]) -> dict[str, int]:
        open_turns_file()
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

    def refusal(self, job: Job, config: Config, *, with_cure: bool = True) -> Diagnosis | None:
        if job.needs.script:
            return NEEDS_SUBMITTING
        cause = f"needs {job.needs.nodes} nodes; run it with --profile slurm"
        return Diagnosis(Outcome.SKIPPED, cause) if job.needs.nodes > 1 else None

    def allocation(self, config: Config) -> Allocation:
        return Allocation(self.memory_given)
