"""Makes the conda environments and installs the packages that trials name, where there is a network."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from breakline.errors import UserError
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.study.schema import Config
from breakline.study.software import Software
from breakline.study.trials import Trial, digest
from breakline.study.versions import published
from breakline.tools import python_in
from breakline.trial.prepare import conda
from breakline.trial.prepare.installing import Installer
from breakline.trial.prepare.mixes import install_mix
from breakline.trial.prepare.software import Unavailable, variables_for

Environments = dict[str, str | Diagnosis]  # the prefix of each, or why there is none
# Run by the row's Python. A venv alone would not see the packages of a venv that it was made from.
_LAYER = """
import glob, site, sys, venv
venv.create(sys.argv[1], symlinks=True)
with open(glob.glob(sys.argv[1] + "/lib/*/site-packages")[0] + "/beneath.pth", "w") as file:
    for folder in site.getsitepackages() + [site.getusersitepackages()] * bool(site.ENABLE_USER_SITE):
        file.write("import site; site.addsitedir(%r)\\n" % folder)
"""


def pip_key(software: Software) -> str:
    return f"pip {digest(software)}"


def conda_prefix(software: Software, environments: Mapping[str, str | Diagnosis]) -> Path | None:
    return prefix_of(software.conda, environments) if software.conda else None


def prefix_of(key: str, environments: Mapping[str, str | Diagnosis]) -> Path:
    found = environments.get(
        key, Diagnosis(Outcome.INFRASTRUCTURE, f"the environment {key} was not made yet", retry=True)
    )
    if isinstance(found, Diagnosis):
        raise Unavailable(found.cause, found.outcome)
    return Path(found)


def install(trial: Trial, config: Config, environments: Environments) -> Path:
    """Into a layer above the row's Python, which stays as it is."""
    software = trial.software
    variables = variables_for(
        software, conda_prefix(software, environments), bundled_tools=config.bundled_tools
    )
    if not (python := python_in(variables)):
        raise Unavailable(f"needs a python to install {' '.join(software.pip)} for")
    # One release that does not install is skipped. What is the same for all rows should have worked.
    on_failure = Outcome.INFRASTRUCTURE if software.pip == tuple(trial.settings.pip) else Outcome.SKIPPED
    installer = Installer(python, variables, trial.matrix.folder, Path(config.environments), on_failure)
    if software.unchanged_pip is not None:
        return install_mix(installer, software)

    def make(prefix: Path) -> bool:
        own = str(prefix / "bin" / "python")
        is_made = installer.succeeds(python, "-c", _LAYER, str(prefix))
        return is_made and installer.pip(own, "install", "--no-warn-conflicts", *software.pip)

    return installer.once("pip", software.pip, f"Installing {' '.join(software.pip)} (once)", make)


def _check_names(trial: Trial) -> None:
    for name in filter(
        None, (re.match(r"[A-Za-z][\w.-]*(?=$|\s*[=<>!~\[])", each) for each in trial.software.pip)
    ):
        try:
            published(name[0])
        except ValueError as error:
            raise UserError(f"{trial.matrix.name}: pip: {error}") from None


def provide(trial: Trial, config: Config, found: Environments, *, packages: bool = True) -> None:
    """Adds what `found` lacks."""
    software = trial.software
    if software.conda and software.conda not in found:
        try:
            found[software.conda] = str(
                conda.provide(software.conda, trial.matrix.folder, Path(config.environments))
            )
        except Unavailable as refusal:
            found[software.conda] = refusal.diagnosis
    if packages and software.has_packages and pip_key(software) not in found:
        try:
            found[pip_key(software)] = str(install(trial, config, found))
        except Unavailable as refusal:
            found[pip_key(software)] = refusal.diagnosis


def provide_all(trials: Iterable[Trial], config: Config, known: Environments | None = None) -> Environments:
    """Raises UserError for a package that does not exist, unless others of its releases were installed."""
    found, with_packages = dict(known or {}), list[Trial]()
    for trial in trials:
        provide(trial, config, found)
        with_packages += [trial] if trial.settings.pip else []
    if with_packages and all(isinstance(found[pip_key(each.software)], Diagnosis) for each in with_packages):
        _check_names(with_packages[0])
    return found
