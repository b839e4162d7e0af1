"""A hunt through an unedited job script, on the real Slurm."""

import subprocess

import pytest

from breakline.files import read_json
from harness import BIN

pytestmark = pytest.mark.slurm

JOB = """\
    #!/bin/bash
    #SBATCH --nodes=2
    #SBATCH --ntasks-per-node=2
    #SBATCH --time=2
    CELLS=8
    srun --kill-on-bad-exit bash rank.sh $CELLS
"""
RANK = 'if ((SLURM_PROCID && $1 > 4)); then echo "ERROR: halo overflow"; exit 1; fi\n'


def test_it_lowers_the_allocation_and_a_variable(cluster, slurm):
    slurm.write("job.sh", JOB)
    slurm.write("rank.sh", RANK)
    inside = cluster.inside(slurm.folder, "--nodes=2", "--ntasks-per-node=2").prefix
    line = [*inside, BIN / "breakline", "why", "--effort", "quick", "--", "sbatch", "job.sh"]
    done = subprocess.run(line, cwd=slurm.folder, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    smallest = read_json(slurm.folder / "results/default/job-why/findings.json")["smallest"]
    assert smallest["values"] == {"nodes": 1, "ranks_per_node": 2, "job.sh:CELLS": 5}
