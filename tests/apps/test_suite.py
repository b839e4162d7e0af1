"""The suite for a site, on the test cluster."""

import subprocess

import pytest

from harness import BIN, read_table
from slurm.clusters import running

pytestmark = pytest.mark.apps

# It slows one node's matrix products, and spoils one element of each sum over the ranks.
FAULTY = """
    import socket, time, numpy
    from mpi4py import MPI

    class World(MPI.Intracomm):
        def Allreduce(self, sent, received):
            super().Allreduce(sent, received)
            received[-1] += 1

    MPI.COMM_WORLD, matmul = World(MPI.COMM_WORLD), numpy.matmul
    if socket.gethostname() == "n3":
        numpy.matmul = lambda *factors: (time.sleep(0.01), matmul(*factors))
"""


def test_it_passes_twice_and_catches_a_slow_node_a_wrong_collective_and_a_lowered_limit(workflow):
    workflow.write("faulty/site_fault.py", FAULTY)
    workflow.write(
        "faulty/python",
        f'#!/bin/sh\nulimit -f 1000000\nexec {BIN}/python -c "import sys, runpy, site_fault; del sys.argv[0]; runpy.run_path(sys.argv[0], run_name=\'__main__\')" "$@"\n',
    )
    wrapper = workflow.folder / "faulty/python"
    wrapper.write_text(
        wrapper.read_text().replace("ulimit", f'[ "$1" = -c ] && exec {BIN}/python "$@"\nulimit')
    )
    wrapper.chmod(0o755)
    with running() as cluster:

        def night(campaign, *more, variables=()):
            inside = [
                "salloc",
                "-Q",
                "-N4",
                "--exclusive",
                "--mem=0",
                "env",
                "MPIR_CVAR_ENABLE_HEAVY_YIELD=1",
                *variables,
            ]
            command = [BIN / "breakline", "run", *more, "--campaign", campaign]
            return subprocess.run(
                [*cluster.script, "run", *inside, *command],
                cwd=workflow.folder,
                capture_output=True,
                text=True,
            )

        for done in (night("a", "suite"), night("b", "suite", "--baseline", "a")):
            assert done.returncode == 0 and done.stdout.count(": no failure in") == 5, (
                done.stdout + done.stderr
            )
            assert "site-gpu: nothing was measured" in done.stdout
        faulty = [f"PATH={wrapper.parent}:{BIN}:/usr/bin:/bin", f"PYTHONPATH={wrapper.parent}"]
        done = night("c", "site-nodes", "site-collectives", "site-large", "--baseline", "a", variables=faulty)
    assert done.returncode == 1 and done.stdout.count("FAILED: site-") == 3, done.stdout + done.stderr
    table = read_table(next(workflow.folder.glob("results/c/site-nodes/files/*/nodes.tsv")))
    assert {each["node"]: each["outlier_in"] for each in table} == {
        "n1": "",
        "n2": "",
        "n3": "matmul",
        "n4": "",
    }
