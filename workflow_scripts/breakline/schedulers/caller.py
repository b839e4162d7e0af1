"""The variables of the shell that started the run, carried to its trials past all that lies between."""

import json
import os
import zlib
from collections.abc import Mapping
from pathlib import Path

from breakline.schedulers.launchers import is_stale
from breakline.schedulers.local import RUN_CLAIM, TURNS_FILE

_KEPT = "BREAKLINE_KEPT_"  # and a name in hexadecimal; alone, it lists the variables that were not set
_SUBMITTED = "BREAKLINE_SUBMITTED"  # It has a checksum for each variable of the shell.
_OF_THE_JOB = "BREAKLINE_JOB_VARIABLES"
THREAD_VARIABLES = (
    "OMP_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "NUMEXPR_NUM_THREADS",
)
_SET_BY_SNAKEMAKE = (*THREAD_VARIABLES, "TMPDIR", "TMP", "TEMPDIR", "TEMP")
_OF_A_RANK = {"PMI_RANK", "PMIX_RANK", "OMPI_COMM_WORLD_RANK", "SLURM_STEP_ID"}


def restore_locale() -> None:
    """In the C locale, Python sets LC_CTYPE for itself and for all that it starts."""
    if os.environ.get("LC_CTYPE") == "C.UTF-8":
        del os.environ["LC_CTYPE"]
        for entry in Path("/proc/self/environ").read_bytes().split(b"\0"):
            if entry.startswith(b"LC_CTYPE="):
                os.environb[b"LC_CTYPE"] = entry.partition(b"=")[2]


def _is_own(name: str) -> bool:
    """Tell whether the user set it, and not a job or a launcher that the shell runs in."""
    if not is_stale(name):
        return True
    if not _OF_A_RANK.isdisjoint(os.environ):
        return False
    return (
        "SLURM_JOB_ID" not in os.environ
        or name == "SLURM_MPI_TYPE"
        or not name.startswith(("SLURM_", "SRUN_"))
    )


def _keep(names: list[str]) -> None:
    unset = set(os.environ.get(_KEPT, "").split()) - set(names)
    for name in names:
        if name in os.environ:
            os.environ[_KEPT + os.fsencode(name).hex()] = os.environ[name]
        else:
            unset.add(name)
    os.environ[_KEPT] = " ".join(sorted(unset))


def keep_variables(*, path: bool = True) -> None:
    """Call this in the process that the user started. Snakemake's solver changes the PATH while jobs start.

    Its Slurm executor drops the settings of launchers, and /bin/sh may drop functions such as `module`.
    """
    restore_locale()
    at_risk = (name for name in os.environ if is_stale(name) or name.startswith(("BASH_FUNC_", "SBATCH_")))
    _keep([*_SET_BY_SNAKEMAKE, "LC_CTYPE", *(["PATH"] if path else []), *filter(_is_own, at_risk)])
    os.environ[_SUBMITTED] = " ".join(_checksum(*each) for each in os.environ.items())


def _checksum(name: str, value: str) -> str:
    return f"{zlib.crc32(os.fsencode(f'{name}={value}')):x}"


def set_in_the_job(variables: Mapping[str, str]) -> dict[str, str]:
    """Return those that Slurm or the site's prolog set, which a job has whatever it inherits."""
    submitted = os.environ.get(_SUBMITTED, "").split()
    new = (each for each in variables.items() if submitted and _checksum(*each) not in submitted)
    return {name: value for name, value in new if name != "PATH"}


def keep_variables_of_job() -> None:
    """Call this in a job's own Snakemake. A site may give each job its TMPDIR, and the step drops SLURM_*."""
    _keep(list(_SET_BY_SNAKEMAKE))
    if "SLURM_JOB_NODELIST" in os.environ:
        of_slurm = {name: value for name, value in os.environ.items() if name.startswith("SLURM_")}
        os.environ[_OF_THE_JOB] = json.dumps(of_slurm)


def job_variables() -> dict[str, str]:
    return json.loads(os.environ.pop(_OF_THE_JOB, "{}")) | dict(os.environ)


def caller_variables() -> dict[str, str]:
    if _KEPT not in os.environ:
        return {name: value for name, value in os.environ.items() if _is_own(name)}
    unset, variables, kept = os.environ[_KEPT].split(), {}, {}
    for name, value in os.environ.items():
        if name.startswith(_KEPT):
            kept[os.fsdecode(bytes.fromhex(name.removeprefix(_KEPT)))] = value
        elif not is_stale(name) and name not in (TURNS_FILE, RUN_CLAIM, _SUBMITTED):
            variables[name] = value
    return {name: value for name, value in (variables | kept).items() if name and name not in unset}
