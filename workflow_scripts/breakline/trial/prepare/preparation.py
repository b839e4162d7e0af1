"""What a job prepares once and uses for many trials: software, checks and builds."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, TypeVar

from breakline.locks import locked
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.paths import PACKAGE, REPROS, WORK
from breakline.study.builds import (
    build_line,
    builds_differ,
    makes_in_a_common_place,
    runs_from_a_common_place,
)
from breakline.study.schema import Config
from breakline.study.shell import with_folder_first
from breakline.study.software import Software
from breakline.study.trials import Trial, digest
from breakline.text import last_line
from breakline.trial.examine.rebuilding import USED, copy_of, with_stand_ins
from breakline.trial.prepare.checkouts import check_out
from breakline.trial.prepare.environments import conda_prefix, pip_key, prefix_of
from breakline.trial.prepare.launch import BASH
from breakline.trial.prepare.software import Unavailable, container_prefix, variables_for, with_module_command
from breakline.trial.watch import gpu

BUILD_SECONDS = 3600
WORKING = "working folder"  # among a trial's folders, if it runs in a copy of the study's
_CHECK_SECONDS = 300
_PYTHON_HOOK = PACKAGE / "trial" / "python_hook"
_COMMON = "common"  # the lock of builds that write to the same place, and of their trials
# Names the last of those, and its job. Another job's is not trusted: the user may have built since.
_LATEST = "latest"
# What fails a build, and is no fault of its sources.
_MAY_PASS = re.compile(
    r"no result within|No space left|quota exceeded|Stale (NFS )?file handle|Input/output error"
    r"|Killed|signal 9|out of memory|Cannot allocate memory|memory exhausted|temporarily unavailable"
    r"|licen[sc]e.*(fail|expired|unavailable|server)|(no|not|unable)\b.*\blicen[sc]e\b|FLEX(lm|net)"
    r"|Could not resolve|name resolution|timed out|Connection (refused|reset)|Network is unreachable"
    r"|download.*fail|fail.*download",
    re.IGNORECASE,
)
_T = TypeVar("_T")


def _put_first(variables: dict[str, str], name: str, folder: Path) -> None:
    variables[name] = os.pathsep.join(filter(None, (str(folder), variables.get(name))))


def _stand_ins_of(build: Path) -> Path:
    return build.with_suffix(".compilers")


def _varies_its_build(trial: Trial) -> bool:
    """Then a mix of suspects that does not build is gone round."""
    return bool(trial.matrix.suspects) and not trial.matrix.fewest_places


def _require_built(trial: Trial, folder: Path) -> None:
    if folder.with_suffix(".done").exists():
        return
    log = folder.with_suffix(".log")
    reason = last_line(log.read_text()) or "it printed nothing"
    is_of_version = bool(trial.commit or trial.matrix.histories or _varies_its_build(trial))
    raise Unavailable(
        f"the build failed: {reason} (see builds/{log.name})",
        Outcome.SKIPPED if is_of_version else Outcome.INFRASTRUCTURE,
        is_lasting=is_of_version and folder.with_suffix(".broken").exists(),
    )


class Preparation:
    def __init__(
        self, results: Path, config: Config, environments: Mapping[str, str | Diagnosis], stamp: str
    ) -> None:
        """`environments` has the prefix of each conda environment, or why there is none.

        Under a new `stamp` all is built anew, since a header or the compiler may have changed.
        """
        self._stamp = stamp
        self._results, self._config, self._environments = results, config, environments
        self._done: dict[object, Any] = {}
        self._own_mark = os.urandom(8).hex()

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

    def command_line(self, trial: Trial, folders: Mapping[str, Path]) -> str:
        """A `PYTHONPATH=...` in it would drop the hook that shows what Python has imported."""
        line = trial.shell(trial.settings.command, folders)
        has_hook = self._config.stacks or trial.tool
        return with_folder_first(line, "PYTHONPATH", str(_PYTHON_HOOK)) if has_hook else line

    def pip_folder(self, software: Software) -> Path:
        layer = prefix_of(pip_key(software), self._environments)
        return self.once(layer, lambda: next(layer.glob("lib/*/site-packages")))

    def inside(self, trial: Trial, program: Sequence[str], folders: Mapping[str, Path]) -> list[str]:
        """The program, in the row's container if it has one."""
        if not (image := trial.software.container):
            return list(program)
        variables = self.software_variables(trial.software)
        binds = [PACKAGE, self._results / WORK, *(path for name, path in folders.items() if name != "repros")]
        gpus = trial.shape.gpus_per_node > 0
        return [*container_prefix(image, trial.matrix.folder, variables, binds, gpus=gpus), *program]

    def bash(self, trial: Trial, line: str, folders: Mapping[str, Path]) -> list[str]:
        return self.inside(trial, ["bash" if trial.software.container else BASH, "-c", line], folders)

    def _shell(self, trial: Trial, line: str, folders: Mapping[str, Path], seconds: int) -> tuple[int, str]:
        argv = self.bash(trial, line, folders)
        variables = self.variables(trial, folders)
        if trial.tool and trial.tool.builds_again and "build" in folders:
            variables = with_stand_ins(variables, trial.tool, _stand_ins_of(folders["build"]))
        # To a file: a daemon that the line leaves behind would hold a pipe open.
        with tempfile.TemporaryFile("w+", errors="replace") as log:
            try:
                status = subprocess.call(
                    argv,
                    cwd=folders.get(WORKING, trial.matrix.folder),
                    env=variables,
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
            if self.once(key, lambda line=line: self._shell(trial, line, folders, _CHECK_SECONDS)[0]):  # type: ignore[misc]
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
        if not (trial.tool and trial.tool.builds_again):
            return self._named_sources(trial)
        parent = self._results / "builds" / f"{digest([trial.build_key, self._stamp])}.copy"
        ours = {Path(self._config.results), Path(self._config.environments), self._results}
        with locked(self._results, "copy"):
            copy = copy_of(trial.matrix.folder, parent, ours)
        return self._named_sources(trial) | {WORKING: copy}

    def _named_sources(self, trial: Trial) -> dict[str, Path]:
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

    def build(self, trial: Trial, data: Mapping[str, str]) -> Path:
        """Built on the node that runs it, and once for the campaign however many jobs need it."""

        is_again = bool(trial.tool and trial.tool.builds_again)

        def make() -> Path:
            read = [data[name] for name in trial.data_names(of_build=True) if name in data]
            read += [self._stamp] * bool(self._stamp)
            folder = self._results / "builds" / (digest([trial.build_key, read]) if read else trial.build_key)
            folder.parent.mkdir(exist_ok=True)
            done, broken = folder.with_suffix(".done"), folder.with_suffix(".broken")
            with locked(folder.parent, folder.name):
                # That others were built shows that the fault is this commit's, and not the machine's.
                is_broken = trial.commit and broken.exists() and any(folder.parent.glob("*.done"))
                if not done.exists() and not is_broken:
                    with locked(folder.parent, _COMMON) if self._is_in_the_way(trial) else nullcontext():
                        self._run_build(trial, folder)
            if done.exists() and is_again and not (_stand_ins_of(folder) / USED).exists():
                raise Unavailable("the build calls no compiler by a name on the PATH, or by $CC, $CXX or $FC")
            _require_built(trial, folder)
            return folder

        return self.once(trial.build_key, make)

    @contextmanager
    def kept_in_place(self, trial: Trial, folder: Path) -> Iterator[None]:
        """Builds again if another build has replaced the trial's program, and lets none do so meanwhile."""
        if not (self._is_in_the_way(trial) and runs_from_a_common_place(trial)):
            yield
            return
        with locked(folder.parent, _COMMON):
            latest = folder.with_name(_LATEST)
            if not latest.exists() or latest.read_text() != f"{folder.name} {self._own_mark}":
                self._run_build(trial, folder)
                _require_built(trial, folder)
            yield

    def _is_in_the_way(self, trial: Trial) -> bool:
        """Whether its build writes where the study's other builds do. One for a tool has a copy to itself."""
        if trial.tool and trial.tool.builds_again:
            return False
        if not (runs_from_a_common_place(trial) or makes_in_a_common_place(trial)):
            return False
        return self.once("builds differ", lambda: builds_differ(trial.matrix))

    def _run_build(self, trial: Trial, folder: Path) -> None:
        done, broken, log = (folder.with_suffix(suffix) for suffix in (".done", ".broken", ".log"))
        latest, is_in_the_way = folder.with_name(_LATEST), self._is_in_the_way(trial)
        for mark in (done, broken, latest) if is_in_the_way else (done, broken):
            mark.unlink(missing_ok=True)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        folders = self.sources(trial) | {"build": folder}
        line = trial.shell(build_line(trial, others_differ=is_in_the_way), folders)
        status, text = self._shell(trial, line, folders, BUILD_SECONDS)
        log.write_text(text)
        if not status:
            done.touch()
            if is_in_the_way:
                latest.write_text(f"{folder.name} {self._own_mark}")
        elif 0 < status <= 128 and not _MAY_PASS.search(text):
            broken.touch()
