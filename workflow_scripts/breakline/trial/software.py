"""Puts a row into the software that it names: a conda environment, modules and a container."""

import os
import shlex
import shutil
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.launchers import is_stale
from breakline.study.inputs import locate
from breakline.study.software import Software
from breakline.text import last_line

_FIND_MODULE_COMMAND = """
for init in "$MODULESHOME/init/bash" /etc/profile.d/{lmod,z00_lmod,modules}.sh; do
    type module >/dev/null 2>&1 && break
    [ -r "$init" ] && . "$init"
done
type module >/dev/null 2>&1 || { echo "there is no module command" >&2; exit 1; }
"""


class Unavailable(Exception):
    """The row cannot run here. It is `skipped`, unless something failed that should have worked."""

    def __init__(self, cause: str, outcome: Outcome = Outcome.SKIPPED, *, is_lasting: bool = False) -> None:
        """`is_lasting` if it is the program's own doing, so that a later run need not ask again."""
        super().__init__(cause)
        self.diagnosis, self.is_lasting = Diagnosis(outcome, cause), is_lasting


def variables_for(software: Software, conda_prefix: Path | None, *, bundled_tools: bool) -> dict[str, str]:
    variables = {name: value for name, value in os.environ.items() if not is_stale(name)}
    own_tools, path = str(Path(sys.executable).parent), variables.get("PATH", os.defpath)
    if (
        bundled_tools
        and software.bundled_tools
        and not conda_prefix
        and own_tools not in path.split(os.pathsep)
    ):
        variables["PATH"] = f"{own_tools}{os.pathsep}{path}"
    script = ""
    if software.modules:
        # Old module commands exit 0 whatever happens, so the result is checked too.
        script += _FIND_MODULE_COMMAND + "".join(
            f"module load {name} || exit\n"
            f'case ":$LOADEDMODULES:" in *:{name}[:/]*) ;; *) module is-loaded {name} || exit ;; esac\n'
            for name in map(shlex.quote, software.modules)
        )
    if conda_prefix:
        script += (
            f'export CONDA_PREFIX={shlex.quote(str(conda_prefix))}; export PATH="$CONDA_PREFIX/bin:$PATH"\n'
            'for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -r "$hook" ] || . "$hook"; done\n'
        )
    return _after(script, variables, software) if script else variables


def python_in(variables: Mapping[str, str]) -> str | None:
    return next(
        filter(None, (shutil.which(name, path=variables.get("PATH")) for name in ("python", "python3"))), None
    )


def _after(script: str, variables: Mapping[str, str], software: Software) -> dict[str, str]:
    run = subprocess.run(["bash", "-c", f"{{\n{script}}} >&2; env -0"], env=variables, capture_output=True)
    if run.returncode:
        reason = last_line(run.stderr.decode(errors="replace"))
        raise Unavailable(f"cannot load {', '.join(software.modules) or software.conda}: {reason}")
    return dict(os.fsdecode(entry).split("=", 1) for entry in run.stdout.split(b"\0") if b"=" in entry)


def container_prefix(
    image: str, folder: Path, variables: Mapping[str, str], binds: Sequence[object], *, gpus: bool
) -> list[str]:
    runtimes = (shutil.which(name, path=variables.get("PATH")) for name in ("apptainer", "singularity"))
    runtime = next(filter(None, runtimes), None)
    if not runtime:
        raise Unavailable(f"needs Apptainer or Singularity to run {image}")
    if "://" not in image:
        if not locate(folder, image).exists():
            raise Unavailable(f"needs the container image {image}, which does not exist")
        image = str(locate(folder, image))
    gpu_option = ["--rocm" if Path("/dev/kfd").exists() else "--nv"] if gpus else []
    return [runtime, "exec", *gpu_option, *(f"--bind={path}" for path in (folder, *binds)), image]
