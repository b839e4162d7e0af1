"""Tells a program that starts its own ranks, such as `gmx mdrun -ntmpi {ranks}`, from an MPI program."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from breakline.model.records import End
from breakline.schedulers.launchers import PROCESS_NAME
from breakline.study.shape import RANK_NAMES
from breakline.study.trials import Trial
from breakline.trial.files.uses import INSTALLED, READ, Use, path_of
from breakline.trial.judge.world import is_mpi_library
from breakline.trial.observer.notes import Note, Notes

_READS_ITS_RANK = re.compile(rb"PMI[Xx]?_(RANK|SIZE|Init)|OMPI_COMM_WORLD|SLURM_(PROCID|LOCALID|NODEID)")
_MOST_READ = 2**27


def _reads_its_rank(path: str) -> bool:
    with suppress(OSError), Path(path).open("rb") as file:
        return bool(_READS_ITS_RANK.search(file.read(_MOST_READ)))
    return False


def is_given_its_count(trial: Trial) -> bool:
    """Tell whether we would launch a command on one node that is told the count of ranks itself."""
    shape = trial.shape
    is_ours_to_launch = shape.has_ranks and not (trial.own_launcher or trial.job)
    in_command = any(
        f"{{{name}}}" in (trial.settings.command or "") for name in RANK_NAMES if name != "nodes"
    )
    return is_ours_to_launch and shape.nodes == 1 and in_command


def needs_a_launcher(trial: Trial, end: End, notes: Notes, uses: Iterable[Use]) -> bool:
    """Tell whether it loaded an MPI library or asks for its rank. Where that is unknown, it may have."""
    if end.unobserved or end.libraries or any(map(is_mpi_library, notes.of(Note.READ))):
        return True
    read = (use.name for use in uses if use.how == READ and use.state not in ("", "there"))
    own = (name for name in read if not PROCESS_NAME.match(Path(name).name))
    return bool(_READS_ITS_RANK.search(trial.shell(trial.settings.command).encode(errors="replace"))) or any(
        _reads_its_rank(path_of(trial.matrix.folder, name)) for name in own if not INSTALLED.search(name)
    )
