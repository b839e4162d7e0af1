"""No finished trial is lost, none is counted twice, and no fault is taken for the bug."""

import os
import signal

import pytest

from harness import BIN, wait_for
from workflow.counting import let_go, ran

pytestmark = pytest.mark.slurm

# The second row waits until the test has struck.
STUDY = """
    command: >-
      [ "${SLURM_PROCID:-0}" != 0 ] || echo {n} >> $RAN;
      while [ {n} = 2 ] && [ ! -e $OUTSIDE/go ]; do sleep 0.1; done
    matrix: {n: [1, 2, 3], SHAPE}
    along: n
    limits: {time: 100s}
"""


def start(slurm, shape="threads: 1", **options):
    process = slurm.start(STUDY.replace("SHAPE", shape), **options)
    wait_for(lambda: ran() == ["1", "2"])
    return process


def assert_recovered(slurm, result):
    assert result.returncode == 0, result.output
    outcomes = [(trial["n"], trial["outcome"]) for trial in result.table("trials")]
    assert outcomes == [("1", "pass"), ("2", "infrastructure"), ("2", "pass"), ("3", "pass")]
    assert ran() == ["1", "2", "2", "3"]
    assert result.column("status", "thresholds") == ["all_pass"]


def test_a_node_dies(slurm, cluster):
    process = start(slurm, "nodes: 2")
    second = cluster.run("scontrol", "show", "hostnames", *cluster.jobs("%N")).split()[1]
    cluster.control("kill-node", second)
    let_go()
    try:
        assert_recovered(slurm, slurm.finish(process))
    finally:
        cluster.control("start-node", second)


def test_a_job_is_cancelled(slurm, cluster):
    process = start(slurm, "ranks: 2")
    status = cluster.run(
        BIN / "breakline", "status", "--campaign", "c", "--results", slurm.folder / "results"
    )
    assert f"Slurm job {cluster.jobs()[0]}: running n" in status
    cluster.run("scancel", *cluster.jobs())
    wait_for(lambda: not cluster.jobs(states="completing"))
    let_go()
    assert_recovered(slurm, slurm.finish(process))


def test_a_job_is_preempted(slurm, cluster):
    process = start(slurm)
    (job,) = cluster.jobs()
    cluster.run("sbatch", "-p", "urgent", "-N4", "--exclusive", "-o", "/dev/null", "--wrap", "true")
    wait_for(lambda: job in cluster.jobs(states="preempted"))
    let_go()
    assert_recovered(slurm, slurm.finish(process))


def test_a_job_that_its_qos_never_lets_start_is_not_waited_for(slurm, cluster):
    result = slurm("command: hostname\nmatrix: {nodes: 3}", slurm_qos="debug", retries=0)
    assert result.returncode == 1 and "can never start: QOSMaxNodePerJobLimit" in result.output
    assert not cluster.jobs(states="pending")


def test_work_goes_on_in_another_job_when_time_runs_short(slurm, cluster):
    study = "command: sleep 9\nmatrix: {n: 1..4}\nlimits: {time: 15s}"
    result = slurm(study, arguments=("--set-resources", "trials:runtime=1"), retries=5)
    assert result.returncode == 0, result.output
    trials = result.table("trials")
    assert [trial["n"] for trial in trials if trial["outcome"] == "pass"] == ["1", "2", "3", "4"]
    for trial in trials:
        # A job always starts its first trial, even when a busy machine has used up its minute.
        cut_short = "time limit" in trial["cause"] and trial["trial_id"].endswith("-1")
        assert trial["outcome"] == ("infrastructure" if cut_short else "pass")
    jobs = set(result.column("slurm_job_id"))
    assert len(jobs) > 1
    assert all("JobState=COMPLETED" in cluster.run("scontrol", "show", "job", job) for job in jobs)


def test_snakemake_is_killed_and_restarted_while_its_job_runs(slurm, cluster):
    first = start(slurm)
    os.killpg(first.pid, signal.SIGKILL)
    first.wait()
    second = slurm.start(STUDY.replace("SHAPE", "threads: 1"))
    wait_for(lambda: "waiting for a job of an earlier run" in second.log.read_text())
    assert len(cluster.jobs()) == 2
    let_go()
    result = slurm.finish(second)
    assert result.returncode == 0, result.output
    assert result.column("outcome") == ["pass"] * 3 and not cluster.jobs()
    assert ran() == ["1", "2", "3"]


def test_the_controller_is_away_while_a_job_runs(slurm, cluster):
    process = start(slurm)
    with cluster.without_controller():
        wait_for(lambda: "Slurm does not answer; waiting" in process.log.read_text())
        let_go()
    result = slurm.finish(process)
    assert result.returncode == 0 and "Slurm answers again" in result.output, result.output
    assert result.column("outcome") == ["pass"] * 3 and ran() == ["1", "2", "3"]


def test_a_row_waits_for_drained_nodes_and_one_that_no_node_fits_does_not(slurm, cluster):
    study = """
        command: hostname
        matrix: {card: [h100, v100], gpus_per_node: 2}
        slurm: {gpu_type: "{card}"}
    """
    with cluster.drained("n[3-4]"):
        process = slurm.start(study)
        wait_for(lambda: " waits: " in process.log.read_text() or process.poll() is not None)
    result = slurm.finish(process)
    assert (result.returncode, result.column("outcome")) == (0, ["pass", "skipped"]), result.output


def test_a_campaign_that_ends_leaves_the_queued_job_of_another_alone(slurm, cluster):
    queued = slurm.start("command: hostname\nslurm: {extra: --begin=now+600}", "a", campaign="a", retries=0)
    (job,) = wait_for(lambda: cluster.jobs(states="pending"))
    assert slurm("command: hostname", "b", campaign="b").returncode == 0
    cluster.run("scontrol", "update", f"JobId={job}", "StartTime=now")
    result = slurm.finish(queued)
    assert (result.trial["outcome"], result.trial["slurm_job_id"]) == ("pass", job), result.output
