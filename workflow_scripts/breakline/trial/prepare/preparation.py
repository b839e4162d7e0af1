"""What a job prepares once and uses for many trials: software, checks and sources."""

import os
import re
import shutil
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from breakline.paths import PACKAGE, REPROS
from breakline.study.schema import Config, Limits
from breakline.study.software import Software
from breakline.study.trials import Trial
from breakline.trial.prepare.checkouts import check_out
from breakline.trial.prepare.environments import Environments, pip_key, prefix_of, variables_in
from breakline.trial.prepare.software import Unavailable, container_prefix, with_module_command
from breakline.trial.watch.supervisor import Command, Supervisor

WORKING = "working folder"  # among a trial's folders, if it runs in a copy of the study's
BASH = shutil.which("bash") or "/bin/bash"
_PYTHON_HOOK = PACKAGE / "trial" / "python_hook"
_T = TypeVar("_T")


def _put_first(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, (str(folder), variables.get(name))))


def scratch_of(config: Config, results: Path) -> Path:
    """Return the folder for the copies and the {scratch} folders of the study with these results."""
    return Path(config.scratch) if config.scratch else results / ".scratch"


class Preparation:
    def __init__(
        self, results: Path, config: Config, environments: Environments, stamp: str, supervisor: Supervisor
    ) -> None:
        """`results` are the study's. Under a new `stamp`, all is checked out and built anew."""
        self.results, self.config, self.stamp, self.supervisor = results, config, stamp, supervisor
        self.scratch = scratch_of(config, results)
        self.left_out = {config.environments, str(self.scratch)}  # No copy holds these.
        self._environments = environments
        self._done: dict[object, Any] = {}

    def once(self, key: object, make: Callable[[], _T]) -> _T:
        """Remembers a refusal as well as a result."""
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
            variables = variables_in(software, self.config, self._environments)
            if software.has_packages:
                layer = prefix_of(pip_key(software), self._environments)
                _put_first(variables, "PATH", layer / "bin")
            return variables

        return self.once(software, resolve)

    def variables(self, trial: Trial, folders: Mapping[str, Path]) -> dict[str, str]:
        software = trial.software
        variables = self.software_variables(software)
        if trial.job and re.search(r"\b(module|ml) ", trial.job.text):
            variables = self.once(("module", software), partial(with_module_command, variables, software))
        variables = dict(variables)
        if "threads" in trial.names:
            variables["OMP_NUM_THREADS"] = str(trial.shape.threads)
        for name, value in trial.env(folders).items():
            if value:
                variables[name] = value
            else:
                variables.pop(name, None)
        if trial.software.has_packages:
            # Or another release on the PYTHONPATH would win, and no console script beneath would see it.
            _put_first(variables, "PYTHONPATH", self.pip_folder(trial.software))
        if self.config.stacks or trial.tool:
            _put_first(variables, "PYTHONPATH", _PYTHON_HOOK)
        if trial.software.container:
            # A plain variable loses to one that the image sets.
            named = [*trial.settings.env, *(["OMP_NUM_THREADS"] if "threads" in trial.names else [])]
            for name in (name for name in named if not name.startswith(("APPTAINER", "SINGULARITY"))):
                value = variables.get(name, "")
                variables[f"APPTAINERENV_{name}"] = variables[f"SINGULARITYENV_{name}"] = value
        return variables

    def pip_folder(self, software: Software) -> Path:
        layer = prefix_of(pip_key(software), self._environments)
        return self.once(layer, lambda: next(layer.glob("lib/*/site-packages")))

    def inside(self, trial: Trial, program: Sequence[str], folders: Mapping[str, Path]) -> list[str]:
        """The program, in the row's container if it has one."""
        if not (image := trial.software.container):
            return list(program)
        variables = self.software_variables(trial.software)
        binds = [PACKAGE, self.results, *(path for name, path in folders.items() if name != "repros")]
        gpus = trial.shape.gpus_per_node > 0
        return [*container_prefix(image, trial.matrix.folder, variables, binds, gpus=gpus), *program]

    def command(self, trial: Trial, line: str, folders: Mapping[str, Path], limits: Limits) -> Command:
        """Return a line of bash in the row's software, as for a check, a build or one rank."""
        argv = self.inside(trial, ["bash" if trial.software.container else BASH, "-c", line], folders)
        folder = folders.get(WORKING, trial.matrix.folder)
        return Command(argv, folder, self.variables(trial, folders), limits, stacks=False)

    def sources(self, trial: Trial) -> dict[str, Path]:
        """Return the folders that exist before a build."""
        if not trial.matrix.has_checkout:
            return {"repros": REPROS}
        # A build may write into its tree, so each has its own.
        purpose = trial.build_key[:8] + self.stamp if trial.settings.build else "tree"
        folder = self.results / "checkouts" / f"{trial.commit[:10]}-{purpose}"
        repository = trial.matrix.histories[trial.matrix.commit_axis or ""].repository
        checkout = self.once(folder, partial(check_out, repository, trial.commit, folder))
        return {"repros": REPROS, "checkout": checkout}
