"""Makes the conda environments and installs the packages that trials name, where there is a network."""

import re
from collections.abc import Callable, Iterable
from pathlib import Path

from breakline.errors import UserError
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.study.schema import Config
from breakline.study.software import Software
from breakline.study.trials import Trial, digest
from breakline.study.versions import published
from breakline.trial.prepare.installing import Installer, conda_environment
from breakline.trial.prepare.software import Unavailable, variables_for

Environments = dict[str, str | Diagnosis]  # This has the prefix of each, or why there is none.


def pip_key(software: Software) -> str:
    return f"pip {digest(software)}"


def prefix_of(key: str, environments: Environments) -> Path:
    found = environments.get(
        key, Diagnosis(Outcome.INFRASTRUCTURE, f"the environment {key} was not made yet")
    )
    if isinstance(found, Diagnosis):
        raise Unavailable(found.cause, found.outcome)
    return Path(found)


def variables_in(software: Software, config: Config, environments: Environments) -> dict[str, str]:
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
        found[key] = _made(lambda: Installer(trial, variables_in(software, config, found), store).install())


def _check_names(trial: Trial) -> None:
    names = (re.match(r"[A-Za-z][\w.-]*(?=$|\s*[=<>!~\[])", each) for each in trial.software.pip)
    for name in filter(None, names):
        try:
            published(name[0])
        except ValueError as error:
            raise UserError(f"{trial.matrix.name}: pip: {error}") from None


def provide_all(trials: Iterable[Trial], config: Config, known: Environments | None = None) -> Environments:
    """Raises UserError for a package that does not exist, unless others of its releases were installed."""
    found, with_packages = dict(known or {}), list[Trial]()
    for trial in trials:
        provide(trial, config, found)
        with_packages += [trial] if trial.settings.pip else []
    if with_packages and all(isinstance(found[pip_key(each.software)], Diagnosis) for each in with_packages):
        _check_names(with_packages[0])
    return found
