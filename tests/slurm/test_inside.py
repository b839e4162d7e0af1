"""Inside an allocation, whose runs also show quickly that no disturbance is taken for the bug."""

import os
import time

import pytest

from harness import BIN, Result, wait_for
from workflow.counting import let_go, ran

pytestmark = pytest.mark.slurm

# Its first trial waits until the test has struck.
WAITING = """
    command: echo $SLURM_PROCID >> $RAN; until [ -e $OUTSIDE/go ]; do sleep 0.1; done
    matrix: {nodes: 2}
    limits: {time: LIMIT}
"""


@pytest.fixture
def inside(slurm, cluster):
    return cluster.inside(slurm.folder, "-N2", "--gpus-per-node=2", "--mem=1G", "-c2")


def start_waiting(inside, limit):
    process = inside.start(WAITING.replace("LIMIT", limit))
    wait_for(lambda: "1" in ran())
    return process


def test_salloc_lends_its_nodes_and_nothing_is_submitted(inside):
    result = inside("""
        command: echo on=$(hostname) gpus=${CUDA_VISIBLE_DEVICES:-none} cores=${SLURM_CPUS_PER_TASK:-}
        matrix:
          nodes, ranks, threads, gpus_per_node, big: [[1, 1, 2, 1, 0], [2, 6, 1, 0, 0], [3, 3, 1, 0, 0], [1, 1, 1, 3, 0], [1, 1, 1, 0, 1]]
        when: {if: big, limits: {memory: 2GiB}}
    """)
    assert result.column("outcome") == ["pass", "pass", "skipped", "skipped", "skipped"], result.output
    one, two, *skipped = result.table("trials")
    assert result.log(one).split()[1:] == ["gpus=0", "cores=2"] and result.log(two).count("gpus=none") == 6
    assert len(two["host_names"].split(",")) == 2 and "head" not in result.log(one) + result.log(two)
    assert one["slurm_job_id"] == two["slurm_job_id"]
    causes = ("this allocation has 2 nodes", "needs 3 GPUs", "was given 1 GiB")
    assert all(words in trial["cause"] for words, trial in zip(causes, skipped, strict=True))


def test_find_in_a_batch_job(slurm, cluster):
    line = f"{BIN}/breakline find nodes=1..9 -- test {{nodes}} -lt 3"
    batch = ["sbatch", "--wait", "--parsable", "-N3", "-D", slurm.folder, "--wrap", line]
    job = cluster.run(*batch).strip()
    result = Result(
        0, (slurm.folder / f"slurm-{job}.out").read_text(), slurm.folder / "results/default/test-nodes"
    )
    assert result.column("fails_at", "thresholds") == ["3"] and set(result.column("slurm_job_id")) == {job}


def test_time_spent_suspended_does_not_count(inside, cluster):
    process = start_waiting(inside, "6s")
    (job,) = cluster.jobs()
    cluster.run("scontrol", "suspend", job)
    time.sleep(9)
    let_go()
    cluster.run("scontrol", "resume", job)
    assert inside.finish(process).column("outcome") == ["pass"]


def test_a_cancelled_step_is_no_crash(inside, cluster):
    process = start_waiting(inside, "60s")
    steps = cluster.run("squeue", "-hs", "-o", "%j %i").splitlines()
    cluster.run("scancel", next(step.split()[1] for step in steps if step.startswith("breakline-trial")))
    wait_for(lambda: "infrastructure" in process.log.read_text())
    let_go()
    assert inside.finish(process).column("outcome") == ["infrastructure", "pass"]


def test_a_failed_launch_and_a_limit_of_the_job_are_no_thresholds(inside):
    result = inside(
        """
        command: "true"
        matrix: {how: [ours, own, memory], ranks: 1}
        when:
          - {if: how == "ours", slurm: {srun_extra: --gres=gpu:9}}
          - {if: how == "own", command: srun --gres=gpu:9 true}
          - {if: how == "memory", command: "srun --mem=100M python -c 'import time; b = bytes([1]) * 2**28; time.sleep(20)'"}
        """,
        retries=0,
    )
    assert result.column("outcome") == ["infrastructure"] * 3, result.output
    ours, own, memory = result.column("cause")
    assert "only 0 of 1 rank started" in ours and "srun: error" in own and "set limits.memory" in memory


def test_a_slow_controller_is_no_part_of_a_trials_time(inside, monkeypatch):
    for name in ("squeue", "srun"):
        inside.write(f"slow/{name}", f'#!/bin/sh\nsleep 4; exec /usr/bin/{name} "$@"').chmod(0o755)
    monkeypatch.setenv("PATH", f"{inside.folder}/slow:{os.environ['PATH']}")
    result = inside("command: sleep 0.5\nmatrix: {ranks: 1}\nlimits: {time: 3s}")
    assert result.trial["outcome"] == "pass" and float(result.trial["seconds"]) < 3


def test_an_abort_is_the_programs_also_where_its_message_is_redirected(inside):
    inside.write(
        "app.py",
        """
        import sys
        from mpi4py import MPI
        if sys.argv[1] == "2" and MPI.COMM_WORLD.rank == 1:
            MPI.COMM_WORLD.Abort(3)
        MPI.COMM_WORLD.Barrier()
        """,
    )
    result = inside(
        "command: python app.py {n} > {scratch}/log 2>&1\nmatrix: {n: [1, 2], ranks: 2}", retries=0
    )
    outcomes = [outcome for outcome in result.column("outcome") if outcome != "infrastructure"]
    assert result.returncode == 0 and outcomes[0] == "pass" and set(outcomes[1:]) == {"error"}, result.output
