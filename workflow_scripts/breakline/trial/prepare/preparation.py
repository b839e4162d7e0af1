"""What a job prepares once and uses for many trials: software, checks and sources."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

from breakline.model.outcomes import Diagnosis
from breakline.paths import PACKAGE, REPROS
from breakline.study.schema import Config
from breakline.study.software import Software
from breakline.study.trials import Trial
from breakline.trial.examine.rebuilding import with_stand_ins
from breakline.trial.prepare.checkouts import check_out
from breakline.trial.prepare.environments import conda_prefix, pip_key, prefix_of
from breakline.trial.prepare.launch import BASH
from breakline.trial.prepare.software import Unavailable, container_prefix, variables_for, with_module_command
from breakline.trial.watch import gpu
from breakline.trial.watch.processes import MARKER

WORKING = "working folder"  # among a trial's folders, if it runs in a copy of the study's
_CHECK_SECONDS = 300
_PYTHON_HOOK = PACKAGE / "trial" / "python_hook"
_T = TypeVar("_T")


def _put_first(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, (str(folder), variables.get(name))))


def scratch_of(config: Config, results: Path) -> Path:
    """Return the folder for the copies and the {scratch} folders of the study with these results."""
    return Path(config.scratch) if config.scratch else results / ".scratch"


def stand_ins_of(build: Path) -> Path:
    return build.with_suffix(".compilers")


class Preparation:
    def __init__(
        self,
        results: Path,
        config: Config,
        environments: Mapping[str, str | Diagnosis],
        stamp: str,
        marker: str,
    ) -> None:
        """`environments` has the prefix of each conda environment, or why there is none.

        A new `stamp` gets new checkouts. What bears the `marker` ends if this job is killed.
        """
        self._stamp, self._marker = stamp, marker
        self.left_out = {config.environments, str(scratch_of(config, results))}  # No copy holds these.
        self._results, self._config, self._environments = results, config, environments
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
            variables = variables_for(
                software, conda_prefix(software, self._environments), bundled_tools=self._config.bundled_tools
            )
            if software.has_packages:
                layer = prefix_of(pip_key(software), self._environments)
                _put_first(variables, "PATH", layer / "bin")
            return variables

        return self.once(software, resolve)

    def variables(self, trial: Trial, folders: Mapping[str, Path]) -> dict[str, str]:
        variables = software = self.software_variables(trial.software)
        if trial.job and re.search(r"\b(module|ml) ", trial.job.text):
            variables = self.once(
                ("module", trial.software), lambda: with_module_command(software, trial.software)
            )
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
        if self._config.stacks or trial.tool:
            _put_first(variables, "PYTHONPATH", _PYTHON_HOOK)
        if trial.software.container:
            # A plain variable loses to one that the image sets.
            named = [*trial.settings.env, *["OMP_NUM_THREADS"] * ("threads" in trial.names)]
            for name in (name for name in named if not name.startswith(("APPTAINER", "SINGULARITY"))):
                variables[f"APPTAINERENV_{name}"] = variables[f"SINGULARITYENV_{name}"] = variables.get(
                    name, ""
                )
        return variables

    def pip_folder(self, software: Software) -> Path:
        layer = prefix_of(pip_key(software), self._environments)
        return self.once(layer, lambda: next(layer.glob("lib/*/site-packages")))

    def inside(self, trial: Trial, program: Sequence[str], folders: Mapping[str, Path]) -> list[str]:
        """The program, in the row's container if it has one."""
        if not (image := trial.software.container):
            return list(program)
        variables = self.software_variables(trial.software)
        binds = [PACKAGE, self._results, *(path for name, path in folders.items() if name != "repros")]
        gpus = trial.shape.gpus_per_node > 0
        return [*container_prefix(image, trial.matrix.folder, variables, binds, gpus=gpus), *program]

    def bash(self, trial: Trial, line: str, folders: Mapping[str, Path]) -> list[str]:
        return self.inside(trial, ["bash" if trial.software.container else BASH, "-c", line], folders)

    def run_line(
        self,
        trial: Trial,
        line: str,
        folders: Mapping[str, Path],
        seconds: int,
        observed: Callable[[Mapping[str, str]], dict[str, str]] = dict,
    ) -> tuple[int, str]:
        argv = self.bash(trial, line, folders)
        variables = self.variables(trial, folders)
        if trial.tool and trial.tool.builds_again and "build" in folders:
            variables = with_stand_ins(variables, trial.tool, stand_ins_of(folders["build"]))
        # To a file: a daemon that the line leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                status = subprocess.call(
                    argv,
                    cwd=folders.get(WORKING, trial.matrix.folder),
                    env=observed(variables | {MARKER: self._marker}),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    timeout=seconds,
                )
            except subprocess.TimeoutExpired:
                return 1, f"error: no result within {seconds} s"
            log.seek(0)
            return status, log.read()

    def check_requirements(self, trial: Trial, *, gpus: int | None) -> None:
        wanted = trial.shape.gpus_per_node
        # Slurm has granted what a job script asks for, in whichever way it does so.
        if wanted and not trial.job and (found := gpus or self.once("gpus", gpu.count)) < wanted:
            raise Unavailable(f"needs {wanted} GPU{'s' * (wanted > 1)}; this machine has {found or 'none'}")
        folders = self.sources(trial)
        for what, check in trial.settings.requires.items():
            line = trial.shell(check, folders)
            key = ("requires", line, trial.software, tuple(trial.env().items()))
            if self.once(key, lambda line=line: self.run_line(trial, line, folders, _CHECK_SECONDS)[0]):  # type: ignore[misc]
                raise Unavailable(f"needs {what}")

    def check_placement(self, trial: Trial) -> None:
        """Rows that differ in the hardware that they ask for must not all be measured on what is here."""
        if trial.shape.gpus_per_node and (wanted := str(trial.placement.get("gpu_type", ""))):
            card = self.once("card", gpu.describe).get("gpu", "")
            if not re.search(rf"\b{re.escape(wanted)}\b", card, re.IGNORECASE):
                raise Unavailable(f"needs a GPU of type {wanted}; run it with --profile slurm")
        for name in ("constraint", "partition"):
            if (chosen := trial.placement.get(name, "")) != getattr(trial.matrix.study.slurm, name):
                raise Unavailable(f"needs the {name} {chosen}; run it with --profile slurm")

    def sources(self, trial: Trial) -> dict[str, Path]:
        """The folders that exist before a build."""
        if not trial.matrix.has_checkout:
            return {"repros": REPROS}
        # A build may write into its tree, so each has its own.
        folder = (
            self._results
            / "checkouts"
            / f"{trial.commit[:10]}-{trial.build_key[:8] + self._stamp if trial.settings.build else 'tree'}"
        )
        repository = trial.matrix.histories[trial.matrix.commit_axis or ""].repository
        return {
            "repros": REPROS,
            "checkout": self.once(folder, lambda: check_out(repository, trial.commit, folder)),
        }
