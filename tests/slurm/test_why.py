"""`breakline why JOB_ID`, on jobs that Slurm knows."""

import json
import subprocess

import pytest

from harness import BIN, wait_for

pytestmark = pytest.mark.slurm

CRASH = """#!/bin/bash
#SBATCH -w n1,n2 --ntasks-per-node=2 --mem=300 -t 5 -o out.%j -e err.%j
srun bash -c 'sleep 2; [ $SLURM_PROCID != 3 ] || kill -SEGV $$'
"""


@pytest.fixture
def shell(cluster, tmp_path):
    def run(line):
        command = [*cluster.script, "run", "bash", "-c", f"PATH={BIN}:$PATH; {line}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=50, check=False)

    cluster.wait_until_idle()
    return run


def answer(shell, name):
    """The accounts lag behind the queue."""
    return json.loads(wait_for(lambda: shell(f"breakline why {name} --json").stdout, 30))


def test_a_crash_is_told_by_the_id_and_by_either_log(shell, tmp_path):
    (tmp_path / "job.sh").write_text(CRASH)
    job = shell("sbatch --parsable --wait job.sh").stdout.strip()
    found = answer(shell, job)
    assert [found[name] for name in ("outcome", "rank", "host", "fault")] == ["crash", 3, "n2", "program"]
    assert (found["time_limit"], found["memory_asked"]) == (300, 300 * 2**20)
    assert found["next"] == "breakline why -- sbatch job.sh"
    assert answer(shell, f"out.{job}")["cause"] == found["cause"]


def test_the_step_that_took_the_memory_counts(shell):
    hog = f"srun {BIN}/python -c 'import time; held = bytes([1]) * 2**28; time.sleep(30)'"
    job = shell(f'sbatch --parsable --wait --mem=100 --wrap "{hog}"').stdout.strip()
    found = answer(shell, job)
    assert found["outcome"] == "oom" and found["peak_memory"] > found["memory_asked"] == 100 * 2**20


def test_an_array_is_told_by_its_failed_task_which_the_next_line_runs_again(shell):
    job = shell("sbatch --parsable --wait -a 1-3 --wrap 'exit $((SLURM_ARRAY_TASK_ID == 2))'").stdout.strip()
    found = answer(shell, job)
    assert (found["job"], found["outcome"]) == (f"{job}_2", "error")
    assert found["logs"][0].endswith(f"slurm-{job}_2.out")
    again = shell(found["next"].replace("sbatch", "sbatch --parsable --wait", 1))
    assert again.returncode == 1 and answer(shell, again.stdout.strip())["job"].endswith("_2")


def test_a_job_that_runs_is_cancelled_or_is_unknown_blames_no_one(shell, cluster):
    job = shell("sbatch --parsable --wrap 'echo step 1; srun sleep 50'").stdout.strip()
    wait_for(lambda: "is running" in shell(f"breakline why {job}").stderr, 30)
    cluster.run("scancel", job)
    found = answer(shell, job)
    assert (found["cause"], found["fault"], found["rank"]) == ("someone cancelled the job", None, None)
    assert "does not know the job 987654" in shell("breakline why 987654").stderr
