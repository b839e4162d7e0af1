"""Reads from Snakemake how the workflow was started."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from breakline.stages.jobs import Site
from breakline.study.load import load_config
from breakline.study.schema import Config


def read_config(workflow: Any, config: Mapping[str, Any]) -> Config:
    # Snakemake would turn campaign=1.10 into 1.1, so what it read as a number is taken as typed.
    typed = dict(entry.partition("=")[::2] for entry in workflow.config_settings.config_args or ())
    overrides = {
        key: typed.get(key, value if isinstance(value, bool) else str(value))
        if isinstance(value, int | float)
        else value
        for key, value in config.items()
    }
    # With --use-conda, trials get the environment that the rules name.
    if any(method.name == "CONDA" for method in workflow.deployment_settings.deployment_method):
        overrides.setdefault("bundled_tools", False)
    return load_config(overrides)


def _arguments() -> Any:
    """The workflow object learns its executor only after the Snakefile is read, and never in a dry run."""
    from snakemake.cli import parse_args

    started_by_hand = "snakemake" in " ".join(Path(sys.argv[0]).parts[-2:])
    return parse_args(sys.argv[1:])[1] if started_by_hand else None


def read_site(workflow: Any) -> Site:
    arguments = _arguments()
    if arguments and arguments.executor == "slurm":
        own = bool(arguments.set_resources) or "slurm_" in str(arguments.default_resources)
        return Site(on_slurm=True, cores=1, own_resources=own)
    given = workflow.resource_settings.resources.get("mem_mb")
    given = getattr(given, "value", given)
    return Site(False, workflow.resource_settings.cores or 1, given and int(given) * 2**20)


def machine_memory_mb() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") >> 20
