"""What jobs ask for, hold and are charged."""

import pytest

from harness import wait_for

pytestmark = pytest.mark.slurm


def test_what_was_spent_agrees_with_sacct_and_jobs_ask_for_little(slurm, cluster):
    result = slurm("""
        command: sleep 7
        matrix: {nodes: 2, gpus_per_node: 1}
        repeats: 6
        cost: 7
        limits: {time: 1h}
        budget: {node_hours: 1}
    """)
    (job,) = set(result.column("slurm_job_id"))

    def accounted():
        return (
            cluster.run("sacct", "-nXP", "-j", job, "-o", "State,ElapsedRaw,TimelimitRaw").strip().split("|")
        )

    wait_for(lambda: accounted()[0] == "COMPLETED")
    seconds, minutes = map(int, accounted()[1:])
    spent = result.findings["spent"]
    # It holds one of the two GPUs of each node.
    assert spent["gpu_hours"] == pytest.approx(2 * seconds / 3600, rel=0.1)
    assert (spent["node_hours"], spent["jobs"]) == (pytest.approx(seconds / 3600, rel=0.1), 1)
    assert minutes <= 4 and "node-hours" in result.output


def test_a_job_that_names_only_its_tasks_is_metered_by_the_nodes_that_it_gets(slurm):
    slurm.write("job.sh", "#!/bin/sh\n#SBATCH -n 24 -t 2 --mem=200M\nsleep 6\n")
    assert slurm("command: sbatch job.sh").findings["spent"]["node_hours"] * 3600 > 3 * 6


def test_a_workaround_overrides_the_job_scripts_own_value(slurm):
    slurm.write(
        "job.sh", "#!/bin/sh\n#SBATCH -N 2 -t 2 --mem=200M\nexport POOL=on\nsrun sh -c 'test $POOL = off'\n"
    )
    result = slurm("command: sbatch job.sh\nworkarounds: [POOL=off]")
    assert [each["settings"] for each in result.findings["workarounds"]] == [{"POOL": "off"}], result.output


def test_an_allocation_runs_small_trials_side_by_side_on_nodes_of_their_own(slurm, cluster):
    result = cluster.inside(slurm.folder, "-N4")("""
        command: exec 9>> $OUTSIDE/$(hostname); flock -n 9 && echo {n} >> $RAN && until [ $(wc -l < $RAN) -ge 4 ]; do sleep 0.1; done
        matrix: {n: 1..8}
        limits: {time: 60s}
    """)
    assert result.column("outcome") == ["pass"] * 8, result.output
    assert set(result.column("host_names")) == {"n1", "n2", "n3", "n4"}


@pytest.mark.parametrize(("timed", "at_once"), [("", 2), ("metrics: {t: {pattern: t, better: lower}}", 1)])
def test_gpu_trials_share_a_node_unless_their_timings_are_compared(slurm, cluster, timed, at_once):
    result = cluster.inside(slurm.folder, "-N1", "--gpus-per-node=2", "-c4")(f"""
        command: exec 9>> $OUTSIDE/$CUDA_VISIBLE_DEVICES; flock -n 9 && echo on >> $RAN && sleep 4 && echo $(($(grep -c on $RAN) - $(grep -c off $RAN))) {{n}} && sleep 2 && echo off >> $RAN
        matrix: {{n: 1..2, gpus_per_node: 1, ranks: 1}}
        repeats: 1
        {timed}
    """)
    assert result.column("outcome") == ["pass"] * 2, result.output
    assert max(int(result.log(each).split()[0]) for each in result.table("trials")) == at_once
