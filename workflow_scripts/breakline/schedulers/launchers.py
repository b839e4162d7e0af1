"""The programs that start ranks, and the traces that they leave in processes."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

from breakline.tools import ask

PROCESS_NAME = re.compile(r"(srun|mpiexec|mpirun|prte|prted|prterun|orted|orterun)(\.|$)|hydra_")
MPI_LIBRARY = re.compile(r"/libmpi(?:ch)?(?:_(?:gnu|cray|intel|nvidia)\w*)?\.so[.\d]*$")
ENDS_REMOTE_RANKS = "srun"  # but only if it is left alive to do so
CANCELLED = " CANCELLED AT "
RANK_VARIABLES = ("PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_PROCID")
NODE_VARIABLE = "SLURMD_NODENAME"
AFFECTS_LAUNCH = re.compile(r"PATH|MPI|PMI|SLURM|HYDRA|PRTE|UCX|^FI_|^LD_")
FLAVOUR_ADVICE = "on Slurm, set slurm_mpi to a flavour from `srun --mpi=list`"
_OF_A_LAUNCH = ("PMI_", "PMIX_", "OMPI_COMM_WORLD_", "SLURM_", "SRUN_", "HYDRA_")
_OF_THE_SITE = (
    "SLURM_CONF",
    "SLURM_CONF_SERVER",
    "SLURM_CLUSTER_NAME",
    "PMIX_MCA_",
    "HYDRA_IFACE",
    "HYDRA_BOOTSTRAP",
    "HYDRA_LAUNCHER",
)


def is_stale(variable: str) -> bool:
    """What an enclosing launcher or allocation leaves behind would be taken for the trial's own."""
    return variable.startswith(_OF_A_LAUNCH) and not variable.startswith(_OF_THE_SITE)


def is_a_worker(variables: Mapping[str, str]) -> bool:
    """Tell whether torchrun, DeepSpeed or the like has started the process."""
    return variables.get("RANK", "").isdigit() and "LOCAL_RANK" in variables


def rank_in(variables: Mapping[str, str]) -> int | None:
    """A batch script has a SLURM_PROCID too, and is no rank."""
    if is_a_worker(variables):
        return int(variables["RANK"])
    is_batch = variables.get("ENVIRONMENT") == "BATCH" and "SLURM_STEP_ID" not in variables
    names = (name for name in RANK_VARIABLES if name != "SLURM_PROCID" or not is_batch)
    return next((int(variables[name]) for name in names if variables.get(name, "").isdigit()), None)


class Mpiexec(NamedTuple):
    path: str  # empty if there is none
    version: str
    is_bundled: bool = False  # it is Breakline's own, and so is the Python beside it

    @classmethod
    def find(cls, variables: Mapping[str, str]) -> "Mpiexec":
        path = variables.get("PATH", "")
        found = shutil.which("mpiexec", path=path) or ""
        version = found and _version_of(found, path, variables.get("LD_LIBRARY_PATH", ""))
        programs = (found, shutil.which("python", path=path) or "")
        return cls(found, version, all(Path(each).is_relative_to(sys.prefix) for each in programs))

    @property
    def is_open_mpi(self) -> bool:
        return self.version.startswith("Open MPI")

    def starting(self, ranks: int, *open_mpi_options: str) -> list[str]:
        options = open_mpi_options if self.is_open_mpi else ()
        return [self.path, *options, "-n", str(ranks)] if self.path else []


@cache
def _version_of(mpiexec: str, path: str, library_path: str) -> str:
    variables = {**os.environ, "PATH": path, "LD_LIBRARY_PATH": library_path}
    text = ask(mpiexec, "--version", variables=variables).text
    if hydra := re.search(r"HYDRA.*\n\s*Version:\s*(\S+)", text):
        return f"MPICH {hydra[1]}"
    if open_mpi := re.search(r"\((?:Open ?MPI|OpenRTE)\) (\S+)", text):
        return f"Open MPI {open_mpi[1]}"
    return text.partition("\n")[0]


def own_launch(line: str, launcher: str, nodes: int) -> list[str]:
    """Return how to start a probe as a command that calls the launcher itself would."""
    flavour = re.search(r"--mpi[= ]\S+", line)
    options = shlex.split(flavour[0]) if flavour and launcher.endswith("srun") else []
    options += ["--oversubscribe"] if "--oversubscribe" in line else []
    return [launcher, *options, "-n", str(max(nodes, 2))]
