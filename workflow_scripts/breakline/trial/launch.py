"""The command line and variables that start a trial: directly, under mpiexec or under srun."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from breakline.study.shape import Shape
from breakline.trial.allocation import Allocation
from breakline.trial.output import RANK_EXIT
from breakline.trial.software import Unavailable

BASH = shutil.which("bash") or "/bin/bash"
# A launcher's own exit status hides which rank failed first, and may even be 0 after a node died.
_REPORT_EXIT = (
    'read -r host </proc/sys/kernel/hostname; "$@"; status=$?; '
    "rank=${PMI_RANK:-${PMIX_RANK:-${OMPI_COMM_WORLD_RANK:-$SLURM_PROCID}}}; "
    f'printf "{RANK_EXIT} %s %s %s\\n" "$rank" "$host" $status >&2; exit $status'
)


def step_memory(limit: int, ranks_per_node: int) -> int:
    """Above the trial's limit, so that ours strikes first: Slurm may count shared pages once per rank."""
    return limit + min(limit // 4, 2 * 2**30) + ranks_per_node * 64 * 2**20


@cache
def version_of(mpiexec: str, path: str, library_path: str) -> str:
    variables = {**os.environ, "PATH": path, "LD_LIBRARY_PATH": library_path}
    text = subprocess.run(
        [mpiexec, "--version"], env=variables, capture_output=True, text=True, timeout=60
    ).stdout
    if hydra := re.search(r"HYDRA.*\n\s*Version:\s*(\S+)", text):
        return f"MPICH {hydra[1]}"
    if open_mpi := re.search(r"\((?:Open ?MPI|OpenRTE)\) (\S+)", text):
        return f"Open MPI {open_mpi[1]}"
    return text.strip().partition("\n")[0]


def find_mpiexec(variables: Mapping[str, str]) -> tuple[str, str]:
    """Its path and version; both empty if there is none."""
    path = variables.get("PATH", "")
    mpiexec = shutil.which("mpiexec", path=path) or ""
    return mpiexec, mpiexec and version_of(mpiexec, path, variables.get("LD_LIBRARY_PATH", ""))


def reporting_exit(program: Sequence[str]) -> list[str]:
    return [BASH, "-c", _REPORT_EXIT, "rank", *program]


@dataclass(frozen=True)
class Launcher:
    allocation: Allocation
    prefers_srun: bool
    slurm_mpi: str

    def prefix(self, shape: Shape, variables: Mapping[str, str], memory: int | None = None) -> list[str]:
        """What goes before a program to start it once per rank."""
        mpiexec, version = find_mpiexec(variables)
        open_mpi = version.startswith("Open MPI")
        # Open MPI 5 speaks only PMIx, and would start as singletons under any other flavour.
        if self.allocation.job_id and self.prefers_srun and (not open_mpi or "pmix" in self.slurm_mpi):
            limit = [f"--mem={step_memory(memory, shape.ranks_per_node) >> 20}M"] if memory else []
            return [
                "srun",
                "--input=none",
                "-J",
                "breakline-trial",
                "-N",
                str(shape.nodes),
                "-n",
                str(shape.ranks),
                *self._srun_nodes(shape),
                *limit,
            ]
        if not mpiexec:
            raise Unavailable("needs mpiexec, which is not on the PATH")
        if not self.allocation.job_id:
            placement = ["--oversubscribe", "--bind-to", "none"] if open_mpi else []
        else:
            placement = ["--map-by", "slot"] if open_mpi else []
        return [mpiexec, *placement, "-n", str(shape.ranks)]

    def _srun_nodes(self, shape: Shape) -> list[str]:
        even = [f"--ntasks-per-node={shape.ranks // shape.nodes}"] if shape.ranks % shape.nodes == 0 else []
        return ["-w", ",".join(self.allocation.nodes[: shape.nodes]), *even]

    def variables(self, shape: Shape, *, launched: bool) -> dict[str, str]:
        """Tells any launcher, also one that the command calls itself, where this trial's ranks go."""
        found = {}
        if launched and os.geteuid() == 0:
            found = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
        if not self.allocation.job_id:
            return found
        nodes = ",".join(self.allocation.nodes[: shape.nodes])
        share, extra = divmod(shape.ranks, shape.nodes)
        groups = ((share + 1, extra), (share, shape.nodes - extra))
        tasks = ",".join(f"{ranks}(x{count})" for ranks, count in groups if count)
        return found | {
            "SLURM_JOB_ID": self.allocation.job_id,
            "SLURM_JOBID": self.allocation.job_id,
            "SLURM_JOB_NODELIST": nodes,
            "SLURM_NODELIST": nodes,
            "SLURM_JOB_NUM_NODES": str(shape.nodes),
            "SLURM_NNODES": str(shape.nodes),
            "SLURM_NTASKS": str(shape.ranks),
            "SLURM_TASKS_PER_NODE": tasks,
            "SLURM_JOB_CPUS_PER_NODE": tasks,
            "SRUN_CPUS_PER_TASK": str(shape.threads),
            "SLURM_MPI_TYPE": self.slurm_mpi,
            "SLURM_OVERLAP": "1",
            "SLURM_KILL_BAD_EXIT": "1",
            "SLURM_EXPORT_ENV": "ALL",
        }
