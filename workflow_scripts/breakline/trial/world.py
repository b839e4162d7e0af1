"""Proves that a trial's ranks formed one MPI job.

A launcher that does not fit the MPI library starts N jobs of one rank each, and all exit 0. So the
library that the program loaded is started again, alone, in the same way, and asked what it sees.
"""

import re
import shlex
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

from breakline.study.shape import Shape

PROBE = Path(__file__).with_name("mpi_probe.py")
AFFECTS_LAUNCH = re.compile(r"PATH|MPI|PMI|SLURM|HYDRA|PRTE|UCX|^FI_|^LD_")
_WORLD = re.compile(r"probe-world (\d+) (\S+) (.*)")


@cache
def _linked_library(program: str, library_path: str) -> str:
    ldd = ["env", f"LD_LIBRARY_PATH={library_path}", "ldd", program]
    found = re.search(
        r"=> (/\S*/libmpi(?:ch)?\.so[.\d]*) ", subprocess.run(ldd, capture_output=True, text=True).stdout
    )
    return found[1] if found else ""


def linked_library(line: str, folder: Path, variables: Mapping[str, str]) -> str:
    """The MPI library of a program that may have ended before any sample saw it."""
    words = re.findall(r"""[^\s;|&()<>"']+""", line)[:12]
    programs = (
        shutil.which(str(folder / word) if "/" in word else word, path=variables.get("PATH"))
        for word in words
    )
    found = (
        _linked_library(program, variables.get("LD_LIBRARY_PATH", ""))
        for program in programs
        if program and not re.search("mpiexec|mpirun|srun", program)
    )
    return next(filter(None, found), "")


def own_launch(line: str, launcher: str, shape: Shape) -> list[str]:
    """How to start the probe as a command that calls the launcher itself would."""
    flavour = re.search(r"--mpi[= ]\S+", line)
    options = shlex.split(flavour[0]) if flavour and launcher.endswith("srun") else []
    options += ["--oversubscribe"] if "--oversubscribe" in line else []
    return [launcher, *options, "-n", str(max(shape.nodes, 2))]


def read_probe(log: str, ranks: int) -> dict[str, Any]:
    """What the probe showed. `split` or `broken` says why the launch cannot be trusted."""
    answers = _WORLD.findall(log)
    if not answers:
        started = "probe-loaded" in log
        return (
            {"broken": "MPI does not start with this launcher, even in a trivial program"} if started else {}
        )
    size = min(int(answer[0]) for answer in answers)
    world = {"size": size, "hosts": sorted({answer[1] for answer in answers}), "library": answers[0][2]}
    if size != ranks:
        world["split"] = (
            f"the {ranks} ranks did not form one job: each saw a world of {size}. The launcher does not "
            f"fit {answers[0][2]}; on Slurm, set slurm_mpi to a flavour from `srun --mpi=list`"
        )
    return world


def placement_fault(record: Mapping[str, Any], shape: Shape, finished: int | None) -> str:
    """`finished` counts the ranks that reported their exit; None if the command launched them itself."""
    if finished is not None and record["exit"] == 0 and finished < shape.ranks:
        return (
            f"the launcher reported success, but only {finished} of {shape.ranks} ranks finished; "
            "one may have left without MPI_Finalize"
        )
    all_seen = max(finished or 0, record.get("ranks_seen", 0)) >= shape.ranks
    if all_seen and 0 < (hosts := len(record.get("hosts", ()))) < shape.nodes:
        return f"the ranks ran on {hosts} host(s), not on {shape.nodes}"
    return ""
