"""Asks Slurm whether a job could ever start. Many sites accept one that cannot, and leave it pending."""

import re
import shlex
import subprocess
from functools import cache
from typing import Any

# Not "node not available": a node that is down or reserved comes back.
_NEVER = re.compile(
    r"node configuration is not available|Node count specification invalid|More processors requested"
    r"|Invalid generic resource|Memory specification can not|time limit is invalid|Invalid partition name"
)
_OPTIONS = {
    "nodes": "--nodes",
    "tasks": "--ntasks",
    "cpus_per_task": "--cpus-per-task",
    "mem_mb": "--mem",
    "runtime": "--time",
    "slurm_partition": "--partition",
    "slurm_account": "--account",
}


@cache
def _objection(*options: str) -> str:
    try:
        test = subprocess.run(
            ["sbatch", "--test-only", *options, "--wrap=true"], capture_output=True, text=True
        )
    except FileNotFoundError:
        return ""  # a dry run away from the cluster
    return test.stderr.strip().splitlines()[-1] if test.returncode and _NEVER.search(test.stderr) else ""


def refusal(resources: dict[str, Any]) -> dict[str, str]:
    """The outcome and cause for the rows of a job that can never start; empty if it can."""
    options = [f"{option}={resources[name]}" for name, option in _OPTIONS.items() if resources.get(name)]
    options += shlex.split(resources["slurm_extra"])
    if not (objection := _objection(*options)):
        return {}
    without_gpus = [option for option in options if not option.startswith("--gpus-per-node")]
    if without_gpus != options and not _objection(*without_gpus):
        return {
            "outcome": "skipped",
            "cause": "needs GPUs that this partition lacks; set slurm_gpu_partition",
        }
    return {"outcome": "infrastructure", "cause": f"Slurm cannot grant {' '.join(options)} ({objection})"}
