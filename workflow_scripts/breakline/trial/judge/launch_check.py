"""After a launched trial: whether its ranks ran where they should, and as one MPI job."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, World
from breakline.schedulers.launchers import AFFECTS_LAUNCH, own_launch
from breakline.study.schema import Limits
from breakline.study.trials import Trial
from breakline.trial.judge import world
from breakline.trial.observer.notes import Note, Notes
from breakline.trial.prepare.launch import launch_prefix
from breakline.trial.prepare.preparation import Preparation
from breakline.trial.watch.output import Output
from breakline.trial.watch.supervisor import Command, Supervisor


class LaunchCheck:
    def __init__(self, supervisor: Supervisor, preparation: Preparation) -> None:
        self._supervisor, self._allocation, self._preparation = supervisor, supervisor.allocation, preparation

    def checked(
        self,
        trial: Trial,
        command: Command,
        folders: Mapping[str, Path],
        end: End,
        output: Output,
        notes: Notes,
    ) -> End:
        found = self._world(trial, command, folders, end, notes)
        fault = self._supervisor.fault() if not found and self._supervisor.signalled else None
        finished = len(output.finished_ranks) if command.ranks else None
        if not output.first_failure and 0 < (finished or 0) < command.ranks:
            left = sorted(int(rank) for rank in output.finished_ranks if rank.isdigit())
            end = replace(end, left_early=tuple(left[:1]))
        if found and found.split:
            fault = Diagnosis(Outcome.INFRASTRUCTURE, found.split)
        elif cause := world.placement_fault(end, trial.shape, finished):
            fault = passing_fault(cause)
        flavour = command.variables.get("SLURM_MPI_TYPE", "") if self._allocation.job_id else ""
        return replace(end, world=found, fault=fault, mpi_flavour=flavour)

    def _mpi_library(self, trial: Trial, command: Command, end: End, notes: Notes) -> str:
        """Also of a program that ended before any sample saw it."""
        if end.libraries:
            return end.libraries[0]
        if linked := next(filter(world.is_mpi_library, notes.of(Note.READ)), ""):
            return linked
        has_mpi4py = any("/mpi4py/MPI." in entry for entry in notes.paths)
        for python in notes.pythons()[:1] if has_mpi4py else ():
            key = ("mpi4py", python, trial.software, *trial.env().items())
            return self._preparation.once(key, partial(world.library_of_mpi4py, python, command.variables))
        return ""

    def _world(
        self, trial: Trial, command: Command, folders: Mapping[str, Path], end: End, notes: Notes
    ) -> World | None:
        shape, line = trial.shape, trial.shell(trial.settings.command, folders)
        if trial.launcher_in_script:
            return None  # it may load modules and set variables that a probe would lack
        if trial.own_launcher:
            launch = own_launch(line, trial.own_launcher, shape.nodes)
        elif shape.ranks > 1:
            launch = launch_prefix(self._allocation, trial, command.variables)
        else:
            return None
        library = self._mpi_library(trial, command, end, notes)
        if not library or (trial.own_launcher and trial.software.container):
            return None

        def probe() -> World | None:
            python = "python3" if trial.software.container else sys.executable
            program = self._preparation.inside(
                trial, [python, "-I", "-S", str(world.PROBE), library], folders
            )
            output, argv = Output([], None, {}), [*launch, *program]
            probing = replace(command, argv=argv, limits=Limits(time=60), ranks=0, dense=False, stacks=False)
            self._supervisor.run(probing, output)
            return world.read_probe(output.text(), int(launch[launch.index("-n") + 1]))

        tuning = (
            trial.placement.get("mpi"),
            *(item for item in trial.env().items() if AFFECTS_LAUNCH.search(item[0])),
        )
        found = self._preparation.once(("world", library, tuple(launch), trial.software, tuning), probe)
        # The probe stood in for a launch of unknown size, so only its refusals count.
        return World(library=found.library, split=found.split) if found and trial.own_launcher else found
