"""Where this job runs: one machine, or the nodes of a Slurm allocation."""

import math
import os
import socket
import subprocess
import time
from dataclasses import dataclass

from breakline.errors import UserError
from breakline.units import read_duration

_RECHECK_SECONDS = 20


def _slurm(*command: str) -> str:
    try:
        return subprocess.run(command, capture_output=True, text=True, timeout=60).stdout.strip()
    except subprocess.TimeoutExpired:
        return ""


@dataclass
class Allocation:
    nodes: list[str]  # this one first
    job_id: str = ""
    _ends: float = math.inf
    _checked: float = -math.inf

    @classmethod
    def current(cls, *, on_slurm: bool) -> "Allocation":
        job_id = os.environ.get("SLURM_JOB_ID", "") if on_slurm else ""
        if not job_id:
            return cls([socket.gethostname()])
        # Snakemake's job step removes the variables that would say this.
        listed = _slurm("squeue", "-h", "-j", job_id, "-o", "%N")
        if not listed:
            raise UserError(
                f"squeue does not know job {job_id}; compute nodes must be able to run squeue and srun"
            )
        nodes = _slurm("scontrol", "show", "hostnames", listed).split()
        return cls(sorted(nodes, key=lambda node: node != os.environ.get("SLURMD_NODENAME")), job_id)

    def seconds_left(self) -> float:
        now = time.monotonic()
        # The limit can be changed, but asking often would load the controller.
        if self.job_id and now - self._checked > max(_RECHECK_SECONDS, min((self._ends - now) / 10, 600)):
            self._checked = now
            left = read_duration(_slurm("squeue", "-h", "-j", self.job_id, "-o", "%L"))
            self._ends = self._ends if left is None else now + left
        return self._ends - now

    def is_ending(self) -> bool:
        """Whether Slurm is taking the job down, so that a failure now is not the program's."""
        state = _slurm("squeue", "-h", "-t", "all", "-j", self.job_id, "-o", "%T") if self.job_id else ""
        return state not in ("", "RUNNING")
