"""Starts Snakemake on the bundled workflow."""

import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from breakline.errors import UserError
from breakline.paths import WORKFLOW, stage_command
from breakline.schedulers.choice import for_profiles, profile_path

_PR_SET_PDEATHSIG = 1


def command_line(
    overrides: Mapping[str, str],
    profiles: Sequence[str],
    cores: int | None,
    *arguments: str,
    verbose: bool = False,
) -> list[str]:
    if not os.access(Path.cwd(), os.W_OK):
        raise UserError(
            f"cannot write in {Path.cwd()}; run from a folder of your own, and name the study by its path"
        )
    is_remote = for_profiles(profiles, cores).is_remote
    command = [sys.executable, "-m", "snakemake"] if is_remote else stage_command("local_snakemake")
    command.insert(1, "-u")  # Output that Python cannot flush at its end would turn any status into 120.
    command += [*arguments, "--snakefile", str(WORKFLOW / "Snakefile")]
    command += ["--scheduler", "greedy"]  # the default starts a solver for every job
    for profile in profiles:
        command += ["--profile", profile_path(profile)]
    command += ["--cores", str(cores or "all")] if cores or not is_remote else []
    command += [] if verbose else ["--quiet", "all"]
    command += ["--config", *(f"{key}={value}" for key, value in overrides.items())] if overrides else []
    return command


def end_with_parent() -> None:
    """Have the kernel stop this child if the command that started it is killed."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def run_snakemake(
    command: Sequence[str], output: IO[str] | None = None, errors: IO[str] | None = None
) -> int:
    with subprocess.Popen(command, stdout=output, stderr=errors, preexec_fn=end_with_parent) as snakemake:
        # Ctrl-C reaches Snakemake too, which needs time to cancel its jobs.
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        signal.signal(signal.SIGTERM, lambda *_: snakemake.terminate())
    return snakemake.returncode
