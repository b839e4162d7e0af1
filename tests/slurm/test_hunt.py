"""A hunt through an unedited job script, on the real Slurm."""

import subprocess

import pytest

from breakline.files import read_json
from breakline.paths import WORKFLOW
from harness import BIN

pytestmark = pytest.mark.slurm

JOB = """\
    #!/bin/bash
    #SBATCH --nodes=2
    #SBATCH --time=2
    CELLS=8
    srun --kill-on-bad-exit bash rank.sh $CELLS
"""
RANK = 'if (($1 > 4)); then echo "ERROR: halo overflow"; exit 1; fi\n'


def smallest_case(slurm, *allocation):
    slurm.write("job.sh", JOB)
    slurm.write("rank.sh", RANK)
    (profile,) = (WORKFLOW / "slurm").glob("*.yaml")
    slurm.write(f"quick/{profile.name}", profile.read_text().replace("checks: 8", "checks: 2"))
    options = ["--effort", "quick", "--profile", slurm.folder / "quick"]
    line = [*slurm.prefix, *allocation, BIN / "breakline", "why", *options, "--", "sbatch", "job.sh"]
    done = subprocess.run(line, cwd=slurm.folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    return read_json(slurm.folder / "results/default/job-why/findings.json")["smallest"]["values"]


def test_it_lowers_the_allocation_and_a_variable(slurm):
    assert smallest_case(slurm) == {"nodes": 1, "job.sh:CELLS": 5}


def test_it_submits_from_inside_an_allocation(slurm):
    """Only SLURM_CONF leads to this cluster, and the executor would drop it with the job's variables."""
    assert smallest_case(slurm, "salloc", "-Q", "-N1") == {"nodes": 1, "job.sh:CELLS": 5}
