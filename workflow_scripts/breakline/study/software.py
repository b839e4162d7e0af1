"""The software that a row names."""

from typing import NamedTuple


class Dumps(NamedTuple):
    """It names two outputs of `env`. They are read only to run a trial, since they may hold secrets."""

    good: str
    bad: str
    digest: str
    chosen: tuple[str, ...]  # the variables that are as in the bad one


class Software(NamedTuple):
    conda: str = ""
    modules: tuple[str, ...] = ()
    container: str = ""
    bundled_tools: bool | None = None
    pip: tuple[str, ...] = ()
    inherited: tuple[str, ...] | None = None  # if a job script's --export passes on only these variables
    dumps: Dumps | None = None
    # Where `pip` is all that its Python may see: those of them that no trial of the study changes.
    unchanged_pip: tuple[str, ...] | None = None
    # Where `modules` are all that may be loaded: those that the study's other trials have in their place.
    barred_modules: tuple[str, ...] | None = None

    @property
    def has_packages(self) -> bool:
        return bool(self.pip) or self.unchanged_pip is not None
