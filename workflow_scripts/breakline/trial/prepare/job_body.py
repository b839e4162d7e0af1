"""Runs the body of a job script inside Breakline's job, as if that job were its own."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from breakline.model.outcomes import Diagnosis, Outcome
from breakline.schedulers.slurm_site import of_job
from breakline.study.job_script import JobScript
from breakline.study.sbatch_options import megabytes_in
from breakline.tools import NoAnswer

_SUBMITTED = re.compile(
    r"^(?:Submitted batch job (\d+)|Job <\d+> is submitted|Your job \d+ .* submitted)", re.MULTILINE
)
_AWAITED = re.compile(r"^<<Job is finished>>|^Job \d+ exited with|^<<Starting on", re.MULTILINE)
_OVER = ("COMPLETED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY")


def write_copy(job: JobScript, folder: Path) -> Path:
    """Its name ends as a shell's does, by which the shell's own complaints are known."""
    (folder := folder / ".job").mkdir(exist_ok=True)
    copy = folder / f"{Path(job.submission.script).name.removesuffix('.sh') or 'wrap'}.sh"
    copy.write_text(job.text, encoding="utf-8", errors="surrogateescape")
    copy.chmod(0o700)
    return copy


def variables_of_job(
    job: JobScript, of_slurm: Mapping[str, str], folder: Path, flavour: str
) -> dict[str, str]:
    """Slurm's own, but for what Breakline's job asked in the script's place."""
    variables = {
        **of_slurm,
        "SLURM_JOB_NAME": job.name,
        "SLURM_SUBMIT_DIR": os.path.normpath(folder / job.submission.folder),
    }
    variables.pop("SLURM_EXPORT_ENV", None)
    if "export" in job.typed:
        variables["SLURM_EXPORT_ENV"] = str(job.typed["export"])
    if megabytes := megabytes_in(str(job.request.get("mem"))):
        variables["SLURM_MEM_PER_NODE"] = str(megabytes)
    return variables | ({"SLURM_MPI_TYPE": flavour} if flavour else {})


def _is_over(job: str) -> bool:
    try:
        return of_job(job, "%T", patience=0) in _OVER
    except NoAnswer:  # then nothing shows that the command waited for it
        return False


def handed_off(log: str) -> Diagnosis | None:
    """For a command whose call of a scheduler its text does not show."""
    if not (submitted := _SUBMITTED.search(log)) or _AWAITED.search(log):
        return None
    if submitted[1] and _is_over(submitted[1]):
        return None
    cause = f'it only handed its work off ("{submitted[0]}"); make the command `sbatch SCRIPT ARGUMENTS`'
    return Diagnosis(Outcome.INFRASTRUCTURE, cause)
