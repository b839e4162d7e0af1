"""Checks that a trial did its work in our job, on the nodes that it should, and as one MPI job.

A launcher that does not fit the MPI library starts N jobs of one rank each, and all exit 0. So the
library that the program loaded is started again, alone, in the same way, and asked what it sees.
"""

import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, World
from breakline.schedulers.launchers import AFFECTS_LAUNCH, FLAVOUR_ADVICE, MPI_LIBRARY, own_launch
from breakline.schedulers.slurm_site import of_job
from breakline.study.schema import Limits
from breakline.study.trials import Trial
from breakline.tools import NoAnswer, ask
from breakline.trial.observer.notes import Notes
from breakline.trial.prepare.launch import launch_prefix
from breakline.trial.prepare.preparation import Preparation
from breakline.trial.watch.supervisor import Command, Ran

_PROBE = Path(__file__).with_name("mpi_probe.py")
_ASK_MPI4PY = (
    "import mpi4py; mpi4py.rc.initialize = False; import mpi4py.MPI; print(open('/proc/self/maps').read())"
)
_SUBMITTED = re.compile(
    r"^(?:Submitted batch job (\d+)|Job <\d+> is submitted|Your job \d+ .* submitted)", re.MULTILINE
)
_AWAITED = re.compile(r"^<<Job is finished>>|^Job \d+ exited with|^<<Starting on", re.MULTILINE)
_OVER = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")


def handed_off(log: str) -> Diagnosis | None:
    """Return the fault of a command that submitted a job, which its text did not show, and did not wait."""
    if not (submitted := _SUBMITTED.search(log)) or _AWAITED.search(log):
        return None
    with suppress(NoAnswer):  # Then nothing shows that the command waited for it.
        if submitted[1] and of_job(submitted[1], "%T", patience=0) in _OVER:
            return None
    cause = f'it only handed its work off ("{submitted[0]}"); make the command `sbatch SCRIPT ARGUMENTS`'
    return Diagnosis(Outcome.INFRASTRUCTURE, cause)


def _read_probe(log: str, ranks: int) -> World | None:
    if not (answers := re.findall(r"probe-world (\d+) (\S+) (.*)", log)):
        broken = World(broken="MPI does not start with this launcher, even in a trivial program")
        return broken if "probe-loaded" in log else None
    sizes, hosts, libraries = zip(*answers, strict=True)
    size = min(map(int, sizes))
    split = (
        f"the {ranks} ranks did not form one job: each saw a world of {size}. The launcher does not "
        f"fit {libraries[0]}; {FLAVOUR_ADVICE}"
    )
    return World(size, tuple(sorted(set(hosts))), libraries[0], split if size != ranks else "")


def _library_of_mpi4py(preparation: Preparation, trial: Trial, command: Command, notes: Notes) -> str:
    """A rank that crashes before any sample has seen it never lists its libraries."""
    pythons = notes.pythons()
    if not pythons or not any("/mpi4py/MPI." in entry for entry in notes.paths):
        return ""
    key = ("mpi4py", pythons[0], trial.software, *trial.env().items())
    maps = preparation.once(key, lambda: ask(pythons[0], "-c", _ASK_MPI4PY, variables=command.variables).text)
    return next(filter(MPI_LIBRARY.search, re.findall(r" (/.*)", maps)), "")


def _world(
    preparation: Preparation, trial: Trial, command: Command, folders: Mapping[str, Path], notes: Notes
) -> World | None:
    is_its_own, container = trial.own_launcher, trial.software.container
    # A script may load modules and set variables that a probe would lack.
    if trial.launcher_in_script or (container if is_its_own else trial.shape.ranks < 2):
        return None
    if not (library := notes.mpi_library() or _library_of_mpi4py(preparation, trial, command, notes)):
        return None
    if is_its_own:
        launch = own_launch(
            trial.shell(trial.settings.command, folders), trial.own_launcher, trial.shape.nodes
        )
    else:
        launch = launch_prefix(preparation.supervisor.allocation, trial, command.variables)

    def probe() -> World | None:
        program = ["python3" if container else sys.executable, "-I", "-S", str(_PROBE), library]
        argv = [*launch, *preparation.inside(trial, program, folders)]
        probing = Command(
            argv, command.folder, command.variables, Limits(time=60), launched=True, stacks=False
        )
        return _read_probe(preparation.supervisor.run(probing).log, int(launch[launch.index("-n") + 1]))

    tuning = [item for item in trial.env().items() if AFFECTS_LAUNCH.search(item[0])]
    found = preparation.once(
        ("world", library, *launch, trial.software, trial.placement.get("mpi"), *tuning), probe
    )
    # The probe stood in for a launch of unknown size, so only its refusals count.
    return World(library=found.library, split=found.split) if found and is_its_own else found


def with_launch_checked(
    preparation: Preparation, trial: Trial, command: Command, folders: Mapping[str, Path], ran: Ran
) -> End:
    end, shape, supervisor = ran.end, trial.shape, preparation.supervisor
    world = _world(preparation, trial, command, folders, ran.notes)
    fault = supervisor.fault() if not world and supervisor.signalled else None
    if world and world.split:
        fault = Diagnosis(Outcome.INFRASTRUCTURE, world.split)
    elif max(end.ranks_started, end.ranks_seen) >= shape.ranks and 0 < len(end.hosts) < shape.nodes:
        fault = passing_fault(f"the ranks ran on {len(end.hosts)} host(s), not on {shape.nodes}")
    flavour = command.variables.get("SLURM_MPI_TYPE", "") if supervisor.allocation.job_id else ""
    return replace(end, world=world, fault=fault, mpi_flavour=flavour)
