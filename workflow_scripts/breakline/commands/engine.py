"""Starts Snakemake on the bundled workflow."""

import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from breakline.paths import WORKFLOW
from breakline.results.store import study_folders
from breakline.stages.gate import objections
from breakline.stages.jobs import Site


def site(profiles: Sequence[str], cores: int | None) -> Site:
    return Site(on_slurm="slurm" in profiles, cores=cores or len(os.sched_getaffinity(0)))


def run(
    overrides: Mapping[str, str],
    profiles: Sequence[str],
    cores: int | None,
    *arguments: str,
    verbose: bool = False,
    output: IO[str] | None = None,
) -> int:
    command = [sys.executable, "-m", "snakemake", *arguments, "--snakefile", str(WORKFLOW / "Snakefile")]
    for profile in profiles:
        command += ["--profile", str(WORKFLOW / "slurm") if profile == "slurm" else profile]
    command += ["--cores", str(cores or "all")] if cores or "slurm" not in profiles else []
    command += [] if verbose else ["--quiet", "all"]
    command += ["--config", *(f"{key}={value}" for key, value in overrides.items())] if overrides else []
    with subprocess.Popen(command, stdout=output, stderr=output) as snakemake:
        # Ctrl-C reaches Snakemake too, which needs time to cancel its jobs.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.send_signal(signal.SIGINT))
    return snakemake.returncode


def verdict(campaign: Path) -> int:
    return int(bool(objections(study_folders(campaign))))
