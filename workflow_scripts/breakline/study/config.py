"""The config: what holds for a site or a run. Its docstrings become the reference."""

import re
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, TypeAdapter, model_validator

from breakline.study.fields import (
    Bytes,
    Count,
    Model,
    Number,
    Options,
    Seconds,
    Whole,
    Words,
    problem,
)
from breakline.study.schema import Entries, GpuRequest, Placement

DEFAULT_RETRIES = 2


def _comma_list(typed: Any) -> Any:
    return [part.strip() for part in typed.split(",") if part.strip()] if isinstance(typed, str) else typed


def _size_or_none(typed: Any) -> Any:
    return 0 if str(typed) == "0" else TypeAdapter(Bytes).validate_python(typed)


class Config(Model):
    studies: Annotated[list[str], BeforeValidator(_comma_list)] = []
    """Study files or built-in names, with commas; by default the built-in ones that fill no GPU."""
    campaign: str = "default"
    """The name of this set of results."""
    results: str = "results"
    """The folder of all campaigns."""
    baseline: str | None = None
    """The campaign to compare with, or `history` for the earlier good ones."""
    inconclusive: Literal["pass", "fail"] = "pass"
    """What an `inconclusive` verdict does to the run."""
    preset: str | None = None
    """The scale of the studies; by default `laptop`, or `slurm` on Slurm."""
    slurm_account: str | None = None
    """As in `sbatch`."""
    slurm_partition: str | None = None
    """As in `sbatch`."""
    slurm_gpu_partition: str | None = None
    """The partition for rows with GPUs."""
    slurm_qos: str = ""
    """As in `sbatch`."""
    slurm_constraint: str = ""
    """As in `sbatch`."""
    slurm_reservation: str = ""
    """As in `sbatch`."""
    slurm_exclusive: bool = False
    """Ask for whole nodes."""
    slurm_mem: bool = True
    """Set it to false where the site refuses `--mem`."""
    slurm_gpu_type: str = ""
    """Such as `a100`."""
    slurm_gpu_request: GpuRequest = "gpus-per-node"
    """The option that asks for GPUs."""
    slurm_gres: str = ""
    """Further generic resources, such as `nvme:100`."""
    slurm_mpi: str = ""
    """The flavour for `srun --mpi`; by default the site's, or `pmi2` for the bundled MPICH."""
    slurm_extra: Options = ""
    """Further `sbatch` options."""
    slurm_srun_extra: Options = ""
    """Further `srun` options."""
    slurm_gpu: Placement = Placement()
    """The `slurm_*` settings for rows with GPUs."""
    launcher: Literal["srun", "mpiexec"] = "srun"
    """Open MPI is started with `mpiexec` anyway, unless the flavour is `pmix`."""
    jobs_per_shape: Count | None = None
    """How many jobs share the rows that need the same allocation."""
    max_job_time: Seconds = 3600
    """Longer work continues in further jobs."""
    default_memory: Bytes = 2 * 2**30
    """Asked for per node by rows without `limits.memory`."""
    max_node_hours: Annotated[Number, Field(gt=0)] | None = None
    """The budget of one run, shared among its studies."""
    retries: Annotated[Whole, Field(ge=0)] = DEFAULT_RETRIES
    """Further attempts after a temporary fault."""
    scratch: str | None = None
    """Where trials' working copies are made; by default in the results."""
    keep_files: Annotated[int, BeforeValidator(_size_or_none)] = 2**30
    """How much of what a study's trials wrote is kept."""
    study_folder: str | None = None
    """The folder that trials start from; by default the study file's."""
    environments: str = ".envs"
    """Where conda environments and packages are installed."""
    bundled_tools: bool | None = None
    """As in a study, except that false overrides the study."""
    stacks: bool = True
    """Take stacks of hangs and crashes, and load the hook into Python programs."""
    workarounds: Entries = None
    """The site's own settings, for studies that look for workarounds."""
    after: Words = []
    """In a module: files that other rules must make before the studies run."""
    explain: bool = False
    """Go on to do what `breakline explain` does."""

    @model_validator(mode="after")
    def _names_are_folders(self) -> "Config":
        for key in ("campaign", "baseline"):
            if (name := getattr(self, key)) is not None and not re.fullmatch(r"\w[\w.+@=-]*", name):
                raise problem(f"'{name}' cannot name a folder; use letters, digits and . _ - + @", key)
        if self.baseline == self.campaign:
            raise problem("a campaign cannot be its own baseline; give `campaign` a new name", "baseline")
        return self
