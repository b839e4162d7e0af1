"""What the config and a row ask of a Slurm site, and what the site says of itself."""

import json
import os
import re
from collections.abc import Iterable
from functools import cache
from typing import Any

from breakline.errors import UserError
from breakline.schedulers.slurm_commands import AT_START_SECONDS, ask_slurm
from breakline.study.schema import Config, Placement
from breakline.tools import NoAnswer, ask

_KEPT = "BREAKLINE_JOB_VARIABLES"


_ask_once = cache(ask)


@cache
def _settings() -> str:
    return ask_slurm("scontrol", "show", "config")


def setting(name: str) -> str:
    found = re.search(rf"^{name} *= *(\S+)", _settings(), re.MULTILINE)
    return found[1] if found and found[1] not in ("(null)", "none") else ""


def require_slurm() -> None:
    try:
        ask_slurm("scontrol", "show", "config", patience=AT_START_SECONDS)
    except NoAnswer as silence:
        raise UserError(
            f"a job script needs Slurm. {silence}; run this on a login node, or give the program's command"
        ) from None


def sbatch_takes(option: str) -> bool:
    return option in _ask_once("sbatch", "--help").text


def mpi_flavours() -> list[str]:
    reply = _ask_once("srun", "--mpi=list")
    return [name for name in ("pmix", "pmi2", "cray_shasta") if name in reply.text + reply.complaint]


def placement(config: Config, of_row: Iterable[tuple[str, Any]], *, gpus: bool) -> Placement:
    """The site's settings, then those for its GPUs, then the row's."""
    merged: dict[str, Any] = {name: getattr(config, f"slurm_{name}") for name in Placement.model_fields}
    if gpus:
        merged["partition"] = config.slurm_gpu_partition or merged["partition"]
        merged |= config.slurm_gpu.model_dump()
    return Placement.model_construct(**merged | {name: value for name, value in of_row if name in merged})


def keep_job_variables() -> None:
    """Snakemake's job step removes them, SLURM_CONF too. Call this in the Snakemake before it."""
    if "SLURM_JOB_NODELIST" in os.environ:
        os.environ[_KEPT] = json.dumps(
            {name: os.environ[name] for name in os.environ if name.startswith("SLURM_")}
        )


def job_variables() -> dict[str, str]:
    return json.loads(os.environ.pop(_KEPT, "{}")) | dict(os.environ)
