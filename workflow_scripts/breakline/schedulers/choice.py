"""Which scheduler is meant."""

import os
import re
from argparse import Namespace
from collections.abc import Sequence

from breakline.errors import UserError
from breakline.paths import WORKFLOW
from breakline.schedulers.launchers import NODE_VARIABLE
from breakline.schedulers.local import Local
from breakline.schedulers.protocol import Allocation
from breakline.schedulers.slurm import Slurm
from breakline.schedulers.slurm_allocation import InsideJob
from breakline.study.config import Config

AnyScheduler = Local | InsideJob | Slurm
_PLACING = re.compile(r"slurm_|qos|constraint|cluster|gres")


def profile_path(profile: str) -> str:
    return str(WORKFLOW / "slurm") if profile == "slurm" else profile


def read_profiles(profiles: Sequence[str]) -> Namespace | None:
    """Read the profiles as Snakemake will."""
    if not profiles and "SNAKEMAKE_PROFILE" not in os.environ:
        return None
    from snakemake.cli import parse_args  # slow to import

    try:
        arguments: Namespace = parse_args([f"--profile={profile_path(each)}" for each in profiles])[1]
    except SystemExit:
        raise UserError(f"Snakemake cannot read the profile {', '.join(profiles)}") from None
    return arguments


def for_profiles(profiles: Sequence[str], cores: int | None) -> AnyScheduler:
    if list(profiles) == ["slurm"]:
        return Slurm()
    return for_snakemake(read_profiles(profiles), cores or len(os.sched_getaffinity(0)), None)


def for_snakemake(arguments: Namespace | None, cores: int, memory: int | None) -> AnyScheduler:
    if not arguments or arguments.executor != "slurm":
        return InsideJob.enclosing(cores) or Local(cores, memory)
    defaults = tuple(re.findall(r"\bslurm_\w+", str(arguments.default_resources)))
    options = (arguments.slurm_qos, arguments.slurm_partition_config)
    own = arguments.set_resources or any(isinstance(each, str | os.PathLike) for each in options)
    return Slurm(bool(own or _PLACING.search(str(arguments.default_resources))), defaults)


def enclosing_allocation(config: Config) -> Allocation:
    """Return the nodes of a command that a person started."""
    return Slurm().allocation(config) if NODE_VARIABLE in os.environ else Allocation()
