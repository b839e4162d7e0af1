"""Proves that a trial's ranks formed one MPI job.

A launcher that does not fit the MPI library starts N jobs of one rank each, and all exit 0. So the
library that the program loaded is started again, alone, in the same way, and asked what it sees.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from breakline.model.records import End, World
from breakline.schedulers.launchers import FLAVOUR_ADVICE
from breakline.study.shape import Shape
from breakline.tools import ask
from breakline.trial.watch.monitor import MPI_LIBRARY

PROBE = Path(__file__).with_name("mpi_probe.py")
_WORLD = re.compile(r"probe-world (\d+) (\S+) (.*)")
_ASK_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI; print(open('/proc/self/maps').read())"
)


def library_of_mpi4py(python: str, variables: Mapping[str, str]) -> str:
    found = MPI_LIBRARY.search(os.fsencode(ask(python, "-c", _ASK_MPI4PY, variables=variables).text))
    return os.fsdecode(found[1]) if found else ""


def is_mpi_library(path: str) -> bool:
    return "/libmpi" in path and bool(MPI_LIBRARY.match(os.fsencode(f" {path}\n"))) and Path(path).exists()


def read_probe(log: str, ranks: int) -> World | None:
    answers = _WORLD.findall(log)
    if not answers:
        broken = World(broken="MPI does not start with this launcher, even in a trivial program")
        return broken if "probe-loaded" in log else None
    size, library = min(int(answer[0]) for answer in answers), answers[0][2]
    split = (
        f"the {ranks} ranks did not form one job: each saw a world of {size}. The launcher does not "
        f"fit {library}; {FLAVOUR_ADVICE}"
    )
    return World(
        size, tuple(sorted({answer[1] for answer in answers})), library, split if size != ranks else ""
    )


def placement_fault(end: End, shape: Shape, finished: int | None) -> str:
    """`finished` counts the ranks that reported their exit; None if the command launched them itself."""
    if finished is not None and end.exit == 0 and not finished:
        return f"the launcher reported success, but none of the {shape.ranks} ranks finished"
    all_seen = max(finished or 0, end.ranks_seen) >= shape.ranks
    if all_seen and 0 < (hosts := len(end.hosts)) < shape.nodes:
        return f"the ranks ran on {hosts} host(s), not on {shape.nodes}"
    return ""
