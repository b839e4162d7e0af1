"""Takes a trial from its settings to its record in the journal."""

import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

from breakline.paths import REPROS
from breakline.study.matrix import Trial, digest
from breakline.study.schema import Config, Limits
from breakline.trial import fingerprint, world
from breakline.trial.journal import Journal, Record
from breakline.trial.launch import Launcher, find_mpiexec, reporting_exit
from breakline.trial.outcomes import regex
from breakline.trial.output import Output
from breakline.trial.software import Unavailable
from breakline.trial.supervisor import Command, Supervisor
from breakline.trial.workshop import Workshop
from breakline.units import format_bytes

_PROBING: dict[str, Any] = {"limits": Limits(time=60), "ranks": 0, "dense": False, "stacks": False}


class Runner:
    def __init__(
        self,
        results: Path,
        config: Config,
        supervisor: Supervisor,
        workshop: Workshop,
        memory_given: int | None = None,
        echo: BinaryIO | None = None,
    ) -> None:
        self._config, self._supervisor, self._workshop = config, supervisor, workshop
        self._memory_given, self._echo = memory_given, echo
        self.fingerprints: dict[str, Record] = {}
        self._allocation = supervisor.allocation
        self._launcher = Launcher(self._allocation, config.launcher == "srun", config.slurm_mpi)
        self._scratch = Path(config.scratch) if config.scratch else results / ".scratch"

    def run(
        self,
        trial: Trial,
        journal: Journal,
        trial_id: str,
        notes: Record | None = None,
        refused: Mapping[str, str] | None = None,
    ) -> tuple[Record, str]:
        """The trial's record and its log."""
        start: Record = {
            "type": "start",
            "id": trial_id,
            "key": trial.key,
            "values": trial.values,
            "started": round(time.time(), 4),
            **({"slurm_job": self._allocation.job_id} if self._allocation.job_id else {}),
            **(notes or {}),
        }
        log = ""
        try:
            if refused:
                raise Unavailable.stored(refused)
            with self._folders(trial) as folders:
                command = self._command(trial, folders)
                start["fingerprint"] = self._workshop.once(
                    ("fingerprint", trial.software), lambda: self._record_fingerprint(trial, journal)
                )
                journal.write(start)
                if trial.shape.nodes > 1 or trial.settings.limits.time > 600:
                    journal.sync()  # so that others see a trial that takes its node down
                end, log = self._supervise(trial, command, folders)
            if edited := self._workshop.edited_input(trial):
                end["fault"] = edited.record()
            title = " ".join(f"{name}={value!r}" for name, value in trial.values.items())
            end["log"] = journal.store_log(trial_id, title, log)
        except Unavailable as refusal:
            journal.write(start)
            # A check or a build that was stopped along with the job says nothing.
            end = {"fault": self._supervisor.fault() or refusal.record()}
        journal.write({"type": "end", **end})
        return start | end, log

    def _check_room(self, trial: Trial) -> None:
        shape, limit = trial.shape, trial.settings.limits.memory
        if shape.impossible:
            raise Unavailable(shape.impossible)
        if shape.nodes > len(self._allocation.nodes):
            raise Unavailable(f"needs {shape.nodes} nodes; run it with --profile slurm")
        if limit and self._memory_given and limit > self._memory_given:
            raise Unavailable(
                f"needs {format_bytes(limit)}, but the run was given {format_bytes(self._memory_given)}"
            )

    @contextmanager
    def _folders(self, trial: Trial) -> Iterator[dict[str, Path]]:
        self._check_room(trial)
        if trial.uncomputable:
            raise Unavailable(trial.uncomputable)
        if edited := self._workshop.edited_input(trial):
            raise edited
        self._workshop.check_requirements(trial, trust_gpus=bool(self._allocation.job_id))
        settings, folders = trial.settings, {"repros": REPROS}
        if settings.build:
            folders["build"] = self._workshop.build(trial)
        if not any("{scratch}" in text for text in (settings.command or "", *settings.env.values())):
            yield folders
            return
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch, ignore_cleanup_errors=True) as scratch:
            yield folders | {"scratch": Path(scratch)}

    def _command(self, trial: Trial, folders: Mapping[str, Path]) -> Command:
        shape, limits = trial.shape, trial.settings.limits
        variables = self._workshop.variables(trial, folders)
        argv = self._workshop.bash(trial, trial.shell(trial.settings.command, folders), folders)
        launched = shape.has_ranks or bool(trial.own_launcher)
        variables = self._launcher.variables(shape, launched=launched) | variables
        ranks = shape.ranks if shape.has_ranks and not trial.own_launcher else 0
        if ranks:
            argv = [*self._launcher.prefix(shape, variables, limits.memory), *reporting_exit(argv)]
        dense = trial.matrix.study.leaks is not None
        stacks, scratch = self._config.stacks, folders.get("scratch")
        return Command(argv, trial.matrix.folder, variables, limits, launched, ranks, dense, stacks, scratch)

    def _supervise(self, trial: Trial, command: Command, folders: Mapping[str, Path]) -> tuple[Record, str]:
        study = trial.matrix.study
        metrics = {name: regex(metric.pattern) for name, metric in study.metrics.items()}
        output = Output(
            keep=[
                *(regex(pattern) for _, patterns in study.patterns for pattern in patterns),
                *metrics.values(),
            ],
            progress=regex(study.progress) if study.progress else None,
            gauges={name: metrics[name] for name in study.leaks.metrics} if study.leaks else {},
            echo=self._echo,
        )
        end = self._supervisor.run(command, output)
        end["limits"] = {name: value for name, value in command.limits if value}
        if output.dropped:
            end["patterns_watched"] = [pattern for _, listed in study.patterns for pattern in listed]
        if command.launched and "fault" not in end:
            if found := self._world(trial, command, folders, end):
                end["world"] = found
            elif self._supervisor.signalled:
                end["fault"] = self._supervisor.fault()
            finished = len(output.finished_ranks) if command.ranks else None
            if end["exit"] and not output.first_failure and 0 < (finished or 0) < command.ranks:
                end["left_early"] = sorted(int(rank) for rank in output.finished_ranks if rank.isdigit())[:1]
            if cause := found.get("split") or world.placement_fault(end, trial.shape, finished):
                end["fault"] = {"outcome": "infrastructure", "cause": cause, "retry": "split" not in found}
        return end, output.text()

    def _world(
        self, trial: Trial, command: Command, folders: Mapping[str, Path], end: Record
    ) -> dict[str, Any]:
        shape, line = trial.shape, trial.shell(trial.settings.command, folders)
        if trial.own_launcher:
            launch = world.own_launch(line, trial.own_launcher, shape)
        elif shape.ranks > 1:
            launch = self._launcher.prefix(shape, command.variables)
        else:
            return {}
        libraries = end.get("libraries") or [world.linked_library(line, command.folder, command.variables)]
        if not libraries[0] or (trial.own_launcher and trial.software.container):
            return {}

        def probe() -> dict[str, Any]:
            python = "python3" if trial.software.container else sys.executable
            program = self._workshop.inside(
                trial, [python, "-I", "-S", str(world.PROBE), libraries[0]], folders
            )
            output = Output([], None, {})
            self._supervisor.run(replace(command, argv=[*launch, *program], **_PROBING), output)
            return world.read_probe(output.text(), int(launch[launch.index("-n") + 1]))

        tuning = tuple(item for item in trial.env().items() if world.AFFECTS_LAUNCH.search(item[0]))
        found = self._workshop.once(("world", libraries[0], tuple(launch), trial.software, tuning), probe)
        # The probe stood in for a launch of unknown size, so only its refusals count.
        return (
            {key: found[key] for key in found.keys() & {"split", "library"}} if trial.own_launcher else found
        )

    def _record_fingerprint(self, trial: Trial, journal: Journal) -> str:
        variables = self._workshop.software_variables(trial.software)
        content = {
            "nodes": [fingerprint.node(), *self._supervisor.other_nodes],
            "software": fingerprint.software(variables, find_mpiexec(variables)[1], trial.software),
        }
        name = digest(content)[:12]
        self.fingerprints[name] = {"type": "fingerprint", "id": name, **content}
        journal.write(self.fingerprints[name])
        return name
