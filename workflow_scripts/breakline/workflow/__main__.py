"""Runs one stage: `python .../breakline/workflow NAME ARGUMENT...`."""

import gc
import pkgutil
import sys
from pathlib import Path

_STAGES = {
    **{name: f"breakline.workflow.{name}:main" for name in ("plan", "trials", "gate")},
    **{name: f"breakline.workflow.outputs:{name}" for name in ("tabulate", "draw", "report", "replot")},
    "agent": "breakline.trial.watch.agent:main",
    "local_snakemake": "__main__:local_snakemake",
}


def local_snakemake(*arguments: str) -> None:
    """Run Snakemake for a run that submits no job."""
    from unittest import mock

    # When it is imported, the Slurm executor asks `scontrol`, whose controller may be far or away.
    with mock.patch("subprocess.check_output", return_value=""):
        import snakemake_executor_plugin_slurm  # noqa: F401
    from snakemake.cli import main as run_snakemake

    sys.argv = ["snakemake", *arguments]
    run_snakemake()


def main(name: str, *arguments: str) -> None:
    sys.path[0] = str(Path(__file__).resolve().parents[2])
    gc.set_threshold(100_000)  # A short stage would spend much of its time scanning what it imports.
    from breakline.errors import UserError

    try:
        pkgutil.resolve_name(_STAGES[name])(*arguments)
    except (UserError, OSError) as error:
        sys.exit(f"breakline: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
    gc.freeze()  # The same holds at its exit.


main(*sys.argv[1:])
