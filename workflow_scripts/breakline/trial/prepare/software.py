"""Puts a row into the software that it names: a conda environment, packages, modules and a container."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path

from breakline.errors import Unavailable, UserError
from breakline.files import read_json
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.caller import caller_variables, set_in_the_job
from breakline.study.config import Config
from breakline.study.inputs import locate
from breakline.study.listings import is_left_alone, read_listing, variables_in
from breakline.study.software import Dumps, Software
from breakline.study.suspects import digest_of_listings
from breakline.study.trials import Trial, digest
from breakline.study.versions import published
from breakline.text import last_line
from breakline.trial.prepare.installing import Installer, conda_environment
from breakline.trial.watch import gpu

FIND_MODULE_COMMAND = """
for init in "$MODULESHOME/init/bash" /etc/profile.d/{lmod,z00_lmod,modules}.sh; do
    type module >/dev/null 2>&1 && break
    [ -r "$init" ] && . "$init"
done
"""
_NEED_MODULE_COMMAND = (
    FIND_MODULE_COMMAND
    + 'type module >/dev/null 2>&1 || { echo "there is no module command" >&2; exit 1; }\n'
)
Environments = dict[str, str | Diagnosis]  # This has the prefix of each, or why there is none.


def _path_with_own_tools(path: str, of_site: bool | None, of_row: bool | None) -> str:
    own = str(Path(sys.executable).parent)
    if False in (of_site, of_row):
        return path
    if of_site or of_row:
        return path if path.split(os.pathsep)[0] == own else f"{own}{os.pathsep}{path}"
    return path if own in path.split(os.pathsep) else f"{path}{os.pathsep}{own}"


def _variables_of_conda(prefix: Path) -> dict[str, str]:
    """Return those that its packages set, and then those of its file or of `conda env config vars`."""
    variables: dict[str, str] = {}
    for path in sorted(prefix.glob("etc/conda/env_vars.d/*.json")):
        variables |= read_json(path)
    if (state := prefix / "conda-meta" / "state").exists():
        variables |= read_json(state).get("env_vars", {})
    return {name: str(value) for name, value in variables.items() if value != "***unset***"}


def _as_dumped(dumps: Dumps) -> dict[str, str]:
    """A dump without a PATH was typed by hand, and only adds to the shell's variables."""
    try:
        good, bad = (variables_in(read_listing(Path(file))) for file in (dumps.good, dumps.bad))
    except ValueError as error:
        raise Unavailable(str(error), Outcome.INFRASTRUCTURE) from None
    if digest_of_listings(good, bad) != dumps.digest:
        raise Unavailable("a file of `suspects` has changed; run the study again", Outcome.INFRASTRUCTURE)
    variables = {
        name: value
        for name, value in caller_variables().items()
        if is_left_alone(name) or ("PATH" not in good and name not in bad)
    }
    mix = {name: value for name, value in good.items() if name not in dumps.chosen}
    mix |= {name: bad[name] for name in dumps.chosen if name in bad}
    variables = {name: value for name, value in variables.items() if name not in dumps.chosen}
    return variables | {name: value for name, value in mix.items() if not is_left_alone(name)}


def _loading_modules(software: Software) -> str:
    """Old module commands exit 0 whatever happens, so the result is checked too."""
    script = _NEED_MODULE_COMMAND + ("" if software.barred_modules is None else "module purge\n")
    for name in map(shlex.quote, software.modules):
        script += f"module load {name} || exit\n"
        script += f'case ":$LOADEDMODULES:" in *:{name}[:/]*) ;; *) module is-loaded {name} || exit ;; esac\n'
    if software.barred_modules is None:
        return script
    # One module may swap or bring in another, and the mix would not be what was asked for.
    for name in map(shlex.quote, software.modules):
        script += f"[[ :$LOADEDMODULES: == *:{name}[:/]* ]] "
        script += f"|| {{ echo error: {name} was unloaded; exit 1; }}\n"
    for name in map(shlex.quote, software.barred_modules):
        script += f"[[ :$LOADEDMODULES: != *:{name}:* ]] || {{ echo error: {name} came along; exit 1; }}\n"
    return script


def variables_for(
    software: Software, conda_prefix: Path | None, *, bundled_tools: bool | None
) -> dict[str, str]:
    variables = _as_dumped(software.dumps) if software.dumps else caller_variables()
    if software.inherited is not None:
        named = {name: variables[name] for name in software.inherited if name in variables}
        variables = _of_login(variables, software) | set_in_the_job(variables) | named
    if not conda_prefix:
        path = variables.get("PATH", os.defpath)
        variables["PATH"] = _path_with_own_tools(path, bundled_tools, software.bundled_tools)
    script = ""
    if software.modules or software.barred_modules is not None:
        script += _loading_modules(software)
    if conda_prefix:
        own = {**_variables_of_conda(conda_prefix), "CONDA_PREFIX": str(conda_prefix)}
        script += "".join(f"export {shlex.quote(f'{name}={value}')}\n" for name, value in own.items())
        script += (
            'export PATH="$CONDA_PREFIX/bin:$PATH"\n'
            'for hook in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do [ ! -r "$hook" ] || . "$hook"; done\n'
        )
    return _after(script, variables, software) if script else variables


def _of_login(variables: Mapping[str, str], software: Software) -> dict[str, str]:
    """Slurm gives a job that inherits nothing the variables of a fresh login."""
    own = {
        name: variables[name] for name in ("HOME", "USER", "LOGNAME", "SHELL", "TMPDIR") if name in variables
    }
    return _after(":\n", own | {"PATH": os.defpath}, software, "-l")


def with_module_command(variables: Mapping[str, str], software: Software) -> dict[str, str]:
    """Add the function `module` for a job script, where the user's shell does not pass it on."""
    if any(name.startswith("BASH_FUNC_module") for name in variables):
        return dict(variables)
    try:
        return _after(_NEED_MODULE_COMMAND + "export -f $(compgen -A function)\n", variables, software)
    except Unavailable:  # the script may set it up itself
        return dict(variables)


def _after(script: str, variables: Mapping[str, str], software: Software, *options: str) -> dict[str, str]:
    run = subprocess.run(
        ["bash", *options, "-c", f"{{\n{script}}} >&2; printf '\\0'; env -0"],
        env=variables,
        capture_output=True,
    )
    if run.returncode:
        reason = last_line(run.stderr.decode(errors="replace"))
        raise Unavailable(f"cannot load {', '.join(software.modules) or software.conda}: {reason}")
    # What a profile prints stands before the first entry.
    return dict(os.fsdecode(entry).split("=", 1) for entry in run.stdout.split(b"\0")[1:] if b"=" in entry)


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
    gpu_option = ["--rocm" if gpu.is_amd() else "--nv"] if gpus else []
    return [runtime, "exec", *gpu_option, *(f"--bind={path}" for path in (folder, *binds)), image]


def pip_key(software: Software) -> str:
    return f"pip {digest(software)}"


def prefix_of(key: str, environments: Environments) -> Path:
    found = environments.get(
        key, Diagnosis(Outcome.INFRASTRUCTURE, f"the environment {key} was not made yet")
    )
    if isinstance(found, Diagnosis):
        raise Unavailable(found.cause, found.outcome)
    return Path(found)


def variables_of(software: Software, config: Config, environments: Environments) -> dict[str, str]:
    prefix = prefix_of(software.conda, environments) if software.conda else None
    return variables_for(software, prefix, bundled_tools=config.bundled_tools)


def _made(make: Callable[[], Path]) -> str | Diagnosis:
    try:
        return str(make())
    except Unavailable as refusal:
        return refusal.diagnosis


def provide(trial: Trial, config: Config, found: Environments, *, packages: bool = True) -> None:
    """Add what `found` lacks."""
    software, store = trial.software, Path(config.environments)
    if software.conda and software.conda not in found:
        found[software.conda] = _made(lambda: conda_environment(software.conda, trial.matrix.folder, store))
    if packages and software.has_packages and (key := pip_key(software)) not in found:
        found[key] = _made(lambda: Installer(trial, variables_of(software, config, found), store).install())


def _check_names(trial: Trial) -> None:
    names = (re.match(r"[A-Za-z][\w.-]*(?=$|\s*[=<>!~\[])", each) for each in trial.software.pip)
    for name in filter(None, names):
        try:
            published(name[0])
        except ValueError as error:
            raise UserError(f"{trial.matrix.name}: pip: {error}") from None


def provide_all(trials: Iterable[Trial], config: Config, known: Environments | None = None) -> Environments:
    """Raise UserError for a package that does not exist, unless others of its releases were installed."""
    found, with_packages = dict(known or {}), list[Trial]()
    for trial in trials:
        provide(trial, config, found)
        with_packages += [trial] if trial.settings.pip else []
    if with_packages and all(isinstance(found[pip_key(each.software)], Diagnosis) for each in with_packages):
        _check_names(with_packages[0])
    return found
