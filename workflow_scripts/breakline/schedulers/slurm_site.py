"""What the config and a row ask of a Slurm site, and what the site says of itself."""

import json
import os
import re
import shutil
from collections.abc import Iterable
from functools import cache
from typing import Any

from breakline.errors import UserError
from breakline.study.schema import Config, Placement
from breakline.tools import ask

_KEPT = "BREAKLINE_JOB_VARIABLES"


_ask_once = cache(ask)


def setting(name: str) -> str:
    found = re.search(rf"^{name} *= *(\S+)", _ask_once("scontrol", "show", "config"), re.MULTILINE)
    return found[1] if found and found[1] not in ("(null)", "none") else ""


def require_slurm() -> None:
    if not shutil.which("sbatch") or not setting("ClusterName"):
        raise UserError(
            "a job script needs Slurm, and none answers here (`scontrol show config`); "
            "run this on the cluster's login node, or give the program's own command"
        )


def sbatch_takes(option: str) -> bool:
    return option in _ask_once("sbatch", "--help")


def mpi_flavours() -> list[str]:
    listing = _ask_once("sh", "-c", "srun --mpi=list 2>&1")
    return [name for name in ("pmix", "pmi2", "cray_shasta") if name in listing]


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
