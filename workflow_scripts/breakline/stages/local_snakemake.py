"""Runs Snakemake for a run that submits no job."""

import os
import sys
from unittest import mock


def main(*arguments: str) -> None:
    # When it is imported, the Slurm executor asks `scontrol`, which may take minutes to give up.
    with mock.patch.dict(os.environ, PATH=""):
        import snakemake_executor_plugin_slurm  # noqa: F401
    from snakemake.cli import main as run_snakemake

    sys.argv = ["snakemake", *arguments]
    run_snakemake()
