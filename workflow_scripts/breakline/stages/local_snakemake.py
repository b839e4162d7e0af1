"""Runs Snakemake for a run that submits no job."""

import sys
from unittest import mock


def main(*arguments: str) -> None:
    # When it is imported, the Slurm executor asks `scontrol`, whose controller may be far or away.
    with mock.patch("subprocess.check_output", return_value=""):
        import snakemake_executor_plugin_slurm  # noqa: F401
    from snakemake.cli import main as run_snakemake

    sys.argv = ["snakemake", *arguments]
    run_snakemake()
