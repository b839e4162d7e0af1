"""What a job prepares once and uses for many trials: software, checks and sources."""

import os
import re
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from breakline.errors import Unavailable
from breakline.model.outcomes import Outcome
from breakline.paths import PACKAGE, REPROS
from breakline.schedulers.local import NEEDS_SUBMITTING
from breakline.schedulers.protocol import Allocation
from breakline.study.config import Config
from breakline.study.schema import Limits
from breakline.study.shape import RANK_NAMES
from breakline.study.software import Software
from breakline.study.trials import Trial
from breakline.trial.files.uses import Use
from breakline.trial.prepare.installing import check_out
from breakline.trial.prepare.software import (
    Environments,
    container_prefix,
    pip_key,
    prefix_of,
    variables_of,
    with_module_command,
)
from breakline.trial.watch import gpu
from breakline.trial.watch.supervisor import Command, Supervisor
from breakline.units import format_bytes, plural

WORKING = "working folder"  # It is among a trial's folders, if that runs in a copy of the study's.
BASH = shutil.which("bash") or "/bin/bash"
_PYTHON_HOOK = PACKAGE / "trial" / "python_hook"
_CHECK_SECONDS = 300
_T = TypeVar("_T")


def _put_first(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, (str(folder), variables.get(name))))


def scratch_of(config: Config, results: Path) -> Path:
    """Return the folder for the copies and the {scratch} folders of the study with these results."""
    return Path(config.scratch) if config.scratch else results / ".scratch"


def _check_allocation(trial: Trial, allocation: Allocation) -> None:
    shape, limit = trial.shape, trial.settings.limits.memory
    if trial.job and not allocation.job_id:
        raise Unavailable(NEEDS_SUBMITTING.cause, NEEDS_SUBMITTING.outcome)
    is_untold = trial.launcher_in_script and trial.placeholders.isdisjoint(RANK_NAMES)
    if is_untold and shape.ranks > 1 and not allocation.job_id:
        cause = f"a script calls {trial.launcher_in_script} itself; tell it the count with {{ranks}}"
        raise Unavailable(cause, Outcome.INFRASTRUCTURE)
    if shape.impossible:
        raise Unavailable(shape.impossible)
    if shape.nodes > len(allocation.nodes):
        raise Unavailable(f"needs {shape.nodes} nodes; run it with --profile slurm")
    if limit and (given := allocation.memory) and limit > given:
        raise Unavailable(f"needs {format_bytes(limit)}, but the run was given {format_bytes(given)}")
    if trial.uncomputable:
        raise Unavailable(trial.uncomputable)
    # Slurm has granted what a job script asks for, in whichever way it does so.
    wanted = 0 if trial.job else shape.gpus_per_node
    if wanted and (found := allocation.gpus or gpu.count()) < wanted:
        raise Unavailable(f"needs {plural(wanted, 'GPU')}; this machine has {found or 'none'}")


def check_placement(trial: Trial) -> None:
    """Rows that differ in the hardware that they ask for must not all be measured on what is here."""
    wanted = str(trial.placement.get("gpu_type", "")) if trial.shape.gpus_per_node else ""
    if wanted and not re.search(rf"(?i)\b{re.escape(wanted)}\b", gpu.describe().get("gpu", "")):
        raise Unavailable(f"needs a GPU of type {wanted}; run it with --profile slurm")
    for name in ("constraint", "partition"):
        if (chosen := trial.placement.get(name, "")) != getattr(trial.matrix.study.slurm, name):
            raise Unavailable(f"needs the {name} {chosen}; run it with --profile slurm")


@dataclass
class Preparation:
    results: Path  # These are the study's.
    config: Config
    environments: Environments
    stamp: str  # Under a new one, all is checked out and built anew.
    supervisor: Supervisor
    _done: dict[object, Any] = field(default_factory=dict)

    @property
    def scratch(self) -> Path:
        return scratch_of(self.config, self.results)

    def once(self, key: object, make: Callable[[], _T]) -> _T:
        """Remember a refusal as well as a result."""
        if key not in self._done:
            try:
                self._done[key] = make()
            except Unavailable as refusal:
                self._done[key] = refusal
        result: _T = self._done[key]
        if isinstance(result, Unavailable):
            raise result.with_traceback(None)
        return result

    def software_variables(self, software: Software) -> dict[str, str]:
        def resolve() -> dict[str, str]:
            variables = variables_of(software, self.config, self.environments)
            if software.has_packages:
                _put_first(variables, "PATH", prefix_of(pip_key(software), self.environments) / "bin")
            return variables

        return self.once(software, resolve)

    def pip_folder(self, software: Software) -> Path:
        layer = prefix_of(pip_key(software), self.environments)
        return self.once(layer, lambda: next(layer.glob("lib/*/site-packages")))

    def set_up(self, trial: Trial) -> "Setup":
        """Raise Unavailable if the trial cannot run in this job."""
        _check_allocation(trial, self.supervisor.allocation)
        setup = Setup(self, trial, {"repros": REPROS})
        if trial.matrix.has_checkout:
            # A build may write into its tree, so each has its own.
            purpose = trial.build_key[:8] + self.stamp if trial.settings.build else "tree"
            folder = self.results / "checkouts" / f"{trial.commit[:10]}-{purpose}"
            repository = trial.matrix.histories[trial.matrix.commit_axis or ""].repository
            setup.folders["checkout"] = self.once(
                folder, partial(check_out, repository, trial.commit, folder)
            )
        for what, check in trial.settings.requires.items():
            key = ("requires", setup.shell(check), trial.software, *trial.env().items())
            if not self.once(key, partial(setup.holds, check)):
                raise Unavailable(f"needs {what}")
        return setup


@dataclass
class Built:
    """This is what a build left. It is stored as JSON beside its folder."""

    folder: str = ""  # This is {build}.
    mirror: str = ""  # Its copy of the study's folder lies in here.
    products: dict[str, str] = field(default_factory=dict)  # Each name in that folder has its file.
    placed: dict[str, str] = field(default_factory=dict)  # Likewise each path outside.
    linked: list[str] = field(default_factory=list)  # It left these alone, so links stand in for them.
    uses: list[Use] = field(default_factory=list)
    is_the_only_one: bool = True  # All rows of the study share it.
    status: int = 0
    is_broken: bool = False  # It failed, by a fault of its sources.


@dataclass
class Setup:
    """This is a trial with its software and folders. Its checks, build and command start from here."""

    preparation: Preparation
    trial: Trial
    folders: dict[str, Path]  # Each is the value of a placeholder.
    built: Built = field(default_factory=Built)

    def with_folders(self, folders: dict[str, Path]) -> "Setup":
        return replace(self, folders=self.folders | folders)

    def shell(self, template: str | None) -> str:
        return self.trial.shell(template, self.folders)

    def variables(self) -> dict[str, str]:
        preparation, trial, software = self.preparation, self.trial, self.trial.software
        variables = preparation.software_variables(software)
        if trial.job and re.search(r"\b(module|ml) ", trial.job.text):
            variables = preparation.once(
                ("module", software), partial(with_module_command, variables, software)
            )
        threads = {"OMP_NUM_THREADS": str(trial.shape.threads)} if "threads" in trial.names else {}
        own = threads | trial.env(self.folders)
        variables = {name: value for name, value in (variables | own).items() if value or name not in own}
        if software.has_packages:
            # Or another release on the PYTHONPATH would win, and no console script beneath would see it.
            _put_first(variables, "PYTHONPATH", preparation.pip_folder(software))
        if preparation.config.stacks or trial.tool:
            _put_first(variables, "PYTHONPATH", _PYTHON_HOOK)
        for name in (*trial.settings.env, *threads):
            # A plain variable loses to one that the image sets.
            if software.container and not name.startswith(("APPTAINER", "SINGULARITY")):
                value = variables.get(name, "")
                variables[f"APPTAINERENV_{name}"] = variables[f"SINGULARITYENV_{name}"] = value
        return variables

    def inside(self, program: Sequence[str]) -> list[str]:
        """Return the program, in the row's container if it has one."""
        trial, results = self.trial, self.preparation.results
        if not (image := trial.software.container):
            return list(program)
        variables = self.preparation.software_variables(trial.software)
        binds = [PACKAGE, results, *(path for name, path in self.folders.items() if name != "repros")]
        gpus = trial.shape.gpus_per_node > 0
        return [*container_prefix(image, trial.matrix.folder, variables, binds, gpus=gpus), *program]

    def command(self, line: str, limits: Limits) -> Command:
        """Return a line of bash in the row's software, as for a check, a build or one rank."""
        argv = self.inside(["bash" if self.trial.software.container else BASH, "-c", line])
        folder = self.folders.get(WORKING, self.trial.matrix.folder)
        return Command(argv, folder, self.variables(), limits, stacks=False)

    def holds(self, check: str) -> bool:
        command = self.command(self.shell(check), Limits(time=_CHECK_SECONDS))
        return self.preparation.supervisor.run(command).end.exit == 0
