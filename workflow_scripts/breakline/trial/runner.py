"""Takes a trial from its settings to its evidence."""

import contextlib
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path
from typing import BinaryIO

from breakline.model.outcomes import Diagnosis, Outcome, passing_fault
from breakline.model.records import End, Fingerprint, Start, World
from breakline.paths import PACKAGE, WORK
from breakline.schedulers.launchers import AFFECTS_LAUNCH, Mpiexec, own_launch
from breakline.study.schema import Config, Limits
from breakline.study.trials import Trial, digest
from breakline.tools import python_in
from breakline.trial import fingerprint, world
from breakline.trial.diagnosis import regex
from breakline.trial.inner_failures import MOST, FailureReports
from breakline.trial.input_watch import InputWatch
from breakline.trial.launch import launch_prefix, launch_variables, reporting_exit
from breakline.trial.notes import Notebook, Notes
from breakline.trial.output import Output
from breakline.trial.preparation import Preparation
from breakline.trial.releases import other_release
from breakline.trial.software import Unavailable
from breakline.trial.supervisor import Command, Supervisor
from breakline.units import format_bytes


@dataclass(frozen=True)
class Attempt:
    """A trial that is ready, so that its start can be recorded before it runs."""

    start: Start
    run: Callable[[], tuple[End, str]]  # with its log
    fingerprints: Sequence[Fingerprint] = ()  # running it may add one


class ProcessRunner:
    def __init__(
        self,
        results: Path,
        config: Config,
        supervisor: Supervisor,
        environments: Mapping[str, str | Diagnosis],
        inputs: InputWatch,
        placed: bool = True,
        echo: BinaryIO | None = None,
    ) -> None:
        """`placed` if the allocation was asked for with these trials' placement."""
        self._config, self._supervisor, self._allocation = config, supervisor, supervisor.allocation
        self._inputs, self._placed, self._echo = inputs, placed, echo
        self._preparation = Preparation(results, config, environments)
        self._notebook, self._failures = Notebook(), FailureReports(results / WORK)
        self._scratch = Path(config.scratch) if config.scratch else results / ".scratch"

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        start = self._inputs.begin(trial, replace(start, slurm_job=self._allocation.job_id))
        try:
            self._check(trial)
            folders = self._preparation.sources(trial)
            if trial.settings.build:
                folders["build"] = self._preparation.build(trial, start.inputs or {})
            found = self._fingerprint(trial, folders)
        except Unavailable as refusal:
            return Attempt(start, partial(self._refused, refusal))
        used = [found]
        return Attempt(replace(start, fingerprint=found.id), partial(self._run, trial, folders, used), used)

    def _refused(self, refusal: Unavailable) -> tuple[End, str]:
        # A check or a build that was stopped along with the job says nothing.
        fault = self._supervisor.fault()
        return End(returned=refusal.diagnosis) if refusal.is_lasting and not fault else End(
            fault=fault or refusal.diagnosis
        ), ""

    def _check(self, trial: Trial) -> None:
        shape, limit = trial.shape, trial.settings.limits.memory
        if shape.impossible:
            raise Unavailable(shape.impossible)
        if shape.nodes > len(self._allocation.nodes):
            raise Unavailable(f"needs {shape.nodes} nodes; run it with --profile slurm")
        if limit and (given := self._allocation.memory) and limit > given:
            raise Unavailable(f"needs {format_bytes(limit)}, but the run was given {format_bytes(given)}")
        if trial.uncomputable:
            raise Unavailable(trial.uncomputable)
        if edited := self._inputs.edited_source(trial):
            raise Unavailable(edited.cause, edited.outcome)
        self._preparation.check_requirements(trial, gpus=self._allocation.gpus)
        if not self._placed:
            self._preparation.check_placement(trial)

    def _run(self, trial: Trial, folders: dict[str, Path], used: list[Fingerprint]) -> tuple[End, str]:
        settings = trial.settings
        with contextlib.ExitStack() as cleanup:
            if any("{scratch}" in text for text in (settings.command or "", *settings.env.values())):
                self._scratch.mkdir(parents=True, exist_ok=True)
                scratch = tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True)
                folders["scratch"] = Path(cleanup.enter_context(scratch))
                for name, text in trial.decks(folders).items():
                    (folders["scratch"] / name).write_text(text, encoding="utf-8", errors="surrogateescape")
            try:
                command = self._command(trial, folders)
                end, log, notes = self._supervise(trial, command, folders)
                if (found := self._fingerprint_as_run(trial, folders, notes.pythons)) != used[0]:
                    used.append(found)
                    end = replace(end, fingerprint=found.id)
                if trial.software.pip and not end.fault:
                    layer, packages = self._preparation.pip_folder(trial.software), found.software.packages
                    if cause := other_release(trial.software.pip, layer, packages, notes.modules):
                        end = replace(end, fault=Diagnosis(Outcome.INFRASTRUCTURE, cause))
            except Unavailable as refusal:
                return self._refused(refusal)
        return self._inputs.finish(trial, end), log

    def _command(self, trial: Trial, folders: Mapping[str, Path]) -> Command:
        shape, limits = trial.shape, trial.settings.limits
        variables = self._preparation.variables(trial, folders)
        argv = self._preparation.bash(trial, trial.shell(trial.settings.command, folders), folders)
        variables, launched = launch_variables(self._allocation, trial, variables), trial.is_launched
        ranks = shape.ranks if shape.has_ranks and not trial.own_launcher else 0
        if ranks:
            argv = [*launch_prefix(self._allocation, trial, variables), *reporting_exit(argv)]
        dense = trial.matrix.study.leaks is not None
        stacks, scratch = self._config.stacks, folders.get("scratch")
        return Command(argv, trial.matrix.folder, variables, limits, launched, ranks, dense, stacks, scratch)

    def _supervise(
        self, trial: Trial, command: Command, folders: Mapping[str, Path]
    ) -> tuple[End, str, Notes]:
        study = trial.matrix.study
        metrics = {name: regex(metric.pattern) for name, metric in study.metrics.items()}
        output = Output(
            keep=[*map(regex, study.patterns.every), *metrics.values()],
            progress=regex(study.progress) if study.progress else None,
            gauges={name: metrics[name] for name in study.leaks.metrics} if study.leaks else {},
            echo=self._echo,
        )
        hooks = {
            "BREAKLINE_NOTES": self._notebook.path,
            "BREAKLINE_FAILURES": str(self._failures.path),
            "BREAKLINE_BASH_ENV": command.variables.get("BASH_ENV", ""),
            "BASH_ENV": str(PACKAGE / "trial" / "bash_hook.sh"),
        }
        end = self._supervisor.run(replace(command, variables={**command.variables, **hooks}), output)
        notes, log = self._notebook.take(), output.text()
        inner = dict.fromkeys([*self._failures.take(log), *output.inner_failures])
        end = replace(end, inner_failures=tuple(inner)[:MOST])
        if output.dropped:
            end = replace(end, patterns_watched=study.patterns.every)
        if command.launched and not end.fault:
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
            flavour = self._allocation.mpi_flavour(trial, Mpiexec.find(command.variables))
            end = replace(end, world=found, fault=fault, mpi_flavour=flavour)
        return end, log, notes

    def _mpi_library(self, trial: Trial, command: Command, line: str, end: End, notes: Notes) -> str:
        """Also of a program that ended before any sample saw it."""
        if end.libraries:
            return end.libraries[0]
        for python in notes.with_mpi4py[:1] if not trial.software.container else ():
            key = ("mpi4py", python, trial.software, *trial.env().items())
            return self._preparation.once(key, partial(world.library_of_mpi4py, python, command.variables))
        return world.linked_library(line, command.folder, command.variables)

    def _world(
        self, trial: Trial, command: Command, folders: Mapping[str, Path], end: End, notes: Notes
    ) -> World | None:
        shape, line = trial.shape, trial.shell(trial.settings.command, folders)
        if trial.own_launcher:
            launch = own_launch(line, trial.own_launcher, shape.nodes)
        elif shape.ranks > 1:
            launch = launch_prefix(self._allocation, trial, command.variables)
        else:
            return None
        library = self._mpi_library(trial, command, line, end, notes)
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

    def _fingerprint_as_run(
        self, trial: Trial, folders: Mapping[str, Path], pythons: list[str]
    ) -> Fingerprint:
        """A command may name another Python than the first on its PATH, or start one from a script."""
        usual = self._fingerprint(trial, folders)
        # A program that embeds Python names itself, and must not be run again.
        named = (path for path in pythons if Path(path).name.startswith(("python", "pypy")))
        others = (self._fingerprint(trial, folders, python) for python in named)
        return usual if trial.software.container else next((each for each in others if each != usual), usual)

    def _fingerprint(
        self, trial: Trial, folders: Mapping[str, Path], python: str | None = None
    ) -> Fingerprint:
        lasting = {name: path for name, path in folders.items() if name != "scratch"}
        paths = {
            name: value
            for name, value in trial.env(lasting).items()
            if name in ("PATH", "PYTHONPATH") and value
        }
        if trial.software.pip:
            paths["PYTHONPATH"] = self._preparation.variables(trial, lasting)["PYTHONPATH"]
        variables = self._preparation.software_variables(trial.software) | paths
        python = python or python_in(variables)

        def make() -> Fingerprint:
            nodes = [fingerprint.node(), *self._supervisor.other_nodes]
            software = fingerprint.software(variables, trial.software, python)
            return Fingerprint(digest([*map(asdict, nodes), asdict(software)])[:12], nodes, software)

        return self._preparation.once(("fingerprint", trial.software, python, *paths.items()), make)
