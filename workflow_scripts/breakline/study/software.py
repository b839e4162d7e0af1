"""The software that a row names."""

from typing import NamedTuple


class Software(NamedTuple):
    conda: str = ""
    modules: tuple[str, ...] = ()
    container: str = ""
    bundled_tools: bool | None = None
    pip: tuple[str, ...] = ()
    inherited: tuple[str, ...] | None = None  # if a job script's --export passes on only these variables
