"""Job scripts in the styles of three sites, unedited, on the real Slurm."""

import json
import re
import shlex
import subprocess

import pytest

from breakline.paths import WORKFLOW
from harness import BIN, Result, contents
from trial.as_by_hand import LINE, PROBE, SETTING, differences

pytestmark = pytest.mark.slurm

APP = """
    import os, sys, time
    from mpi4py import MPI
    world, n = MPI.COMM_WORLD, int(sys.argv[1])
    hosts = set(world.allgather(os.uname().nodename))
    if world.rank == 0:
        print(f"shape={len(hosts)}x{world.size}x{os.environ.get('OMP_NUM_THREADS')} lib={os.environ.get('LIB')}")
    if world.rank == world.size - 1 and n > 3:
        os.abort() if sys.argv[2] == "crash" else time.sleep(999)
    world.Barrier()
"""
LUMI = """\
    #!/bin/bash -l
    #SBATCH --job-name=examplejob   # Job name
    #SBATCH --output=examplejob.o%j # Name of stdout output file
    #SBATCH --error=examplejob.e%j  # Name of stderr error file
    #SBATCH --partition=main        # Partition name
    #SBATCH --nodes=2               # Total number of nodes
    #SBATCH --ntasks-per-node=2     # MPI ranks per node
    #SBATCH --gpus-per-node=2       # Allocate one gpu per MPI rank
    #SBATCH --mem=2G
    #SBATCH --time=0-00:05:00       # Run time (d-hh:mm:ss)
    #SBATCH --mail-type=all         # Send email at begin and end of job
    #SBATCH --mail-user=someone@example.org
    #SBATCH --account=root          # Project for billing

    cat << EOF > select_gpu
    #!/bin/bash
    export ROCR_VISIBLE_DEVICES=\\$SLURM_LOCALID
    exec \\$*
    EOF
    chmod +x ./select_gpu
    echo "name=$SLURM_JOB_NAME memory=$SLURM_MEM_PER_NODE cards=$CUDA_VISIBLE_DEVICES" >&2
    srun --mpi=pmi2 --kill-on-bad-exit ./select_gpu PYTHON app.py $1 crash
    rm -rf ./select_gpu
    echo finished
"""
MAHTI = """\
    #!/bin/bash
    #SBATCH --job-name=example
    #SBATCH --account=root
    #SBATCH --partition=whole
    #SBATCH --time=02:00
    #SBATCH --nodes={nodes}
    #SBATCH --ntasks-per-node=2
    #SBATCH --cpus-per-task=2

    export OMP_NUM_THREADS=$SLURM_CPUS_PER_TASK
    module load lib/1.0
    srun --export=ALL python app.py {n} hang
"""
PERLMUTTER = """\
    #!/bin/bash
    #SBATCH -A root
    #SBATCH -C new
    #SBATCH -q debug
    #SBATCH -t 3
    #SBATCH -n 2
    #SBATCH -c 1
    #SBATCH --gpus-per-task=1
    #SBATCH --export=NONE

    echo "outer=${OUTER:-none} given=${GIVEN:-none}"
    srun -n 2 /bin/sh -c 'test $SLURM_PROCID = 0 || exec PYTHON -c "held = b\\"x\\" * ({n} << 20); import time; time.sleep(2)"'
"""


def shell(cluster, folder, line):
    command = [*cluster.script, "run", "bash", "-c", f"PATH={BIN}:$PATH; {line}"]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=500)
    return Result(run.returncode, run.stdout + run.stderr, folder / "results/default/s")


def test_a_search_of_a_script_in_lumis_style_takes_one_job_and_no_profile(slurm, cluster):
    slurm.write("app.py", APP)
    slurm.write("job.sh", LUMI.replace("PYTHON", str(BIN / "python")))
    result = shell(
        cluster, slurm.folder, "breakline find n=1..8 --effort quick --save s.yaml -- sbatch job.sh {n}"
    )
    assert "s: crashes when n is above 3" in result.output and result.returncode == 0, result.output
    (job,) = set(result.column("slurm_job_id"))
    log = result.log(result.table("trials")[0])
    assert "shape=2x4x" in log and "name=examplejob memory=2048 cards=0,1" in log
    assert all(len(hosts.split(",")) == 2 for hosts in result.column("host_names"))
    assert "Mail" not in cluster.run("scontrol", "show", "job", job)
    (script,) = (result.folder / "bug-reports").glob("*.sh")
    assert "someone@" not in script.read_text()
    repeated = shell(cluster, slurm.folder, f"bash {script}")
    assert (repeated.returncode, repeated.output.splitlines()[-1][:10]) == (1, "REPRODUCED"), repeated.output


def test_a_script_in_mahtis_style_loads_modules_and_hangs_on_its_last_node(slurm, cluster):
    slurm.write("app.py", APP)
    slurm.write("job.sh", MAHTI)
    slurm.write(
        "s.yaml",
        "command: sbatch job.sh\nmatrix: {nodes: [1, 2], n: [3, 4]}\nlimits: {stall: 4}\nmetrics: {shape: 'shape=(\\S+)', lib: 'lib=(\\S+)'}\nslurm: {mpi: pmi2, partition: urgent}",
    )
    # As at a site: a function that the login shell exports, and that /bin/sh would drop.
    module = "module() { export LIB=${2#*/}; }; export -f module; "
    result = shell(cluster, slurm.folder, module + "breakline run s.yaml")
    seen = {(each["shape"], each["n"], each["lib"], each["outcome"]) for each in result.table("trials")}
    assert seen == {
        (shape, n, "1.0", outcome)
        for shape in ("1x2x2", "2x4x2")
        for n, outcome in (("3", "pass"), ("4", "hang"))
    }, result.output
    assert "rank 3 in" in result.table("trials")[-1]["cause"]
    assert "Partition=whole" in cluster.run("scontrol", "show", "job", result.column("slurm_job_id")[0])


def test_a_script_in_perlmutters_style_fits_a_short_queue_and_inherits_nothing(slurm, cluster):
    slurm.write("job.sh", PERLMUTTER.replace("PYTHON", str(BIN / "python")))
    cluster.run("sacctmgr", "-i", "modify", "qos", "debug", "set", "MaxWall=4")  # it asks for 9 at first
    slurm.write(
        "s.yaml",
        "command: sbatch -N 2 job.sh\nmatrix: {n: [10, 200]}\nlimits: {memory: 150MiB}\nenv: {GIVEN: 1}",
    )
    try:
        result = shell(
            cluster,
            slurm.folder,
            "OUTER=1 "
            + shlex.join(
                map(
                    str,
                    [
                        BIN / "snakemake",
                        "-s",
                        BIN.parents[1] / "Snakefile",
                        "--cores",
                        "1",
                        "--config",
                        "studies=s.yaml",
                    ],
                )
            ),
        )
    finally:
        cluster.run("sacctmgr", "-i", "modify", "qos", "debug", "set", "MaxWall=-1")
    assert result.column("outcome") == ["pass", "oom"], result.output
    small, large = result.table("trials")
    assert "outer=none given=1" in result.log(small) and "on n4" in large["cause"]
    assert "TimeLimit=00:04:00" in cluster.run("scontrol", "show", "job", small["slurm_job_id"]).split()


# These name the job, or its process. docs/slurm.md has the same list.
OF_THE_JOB = {
    "SLURM_JOB_ID",
    "SLURM_JOBID",
    "SLURM_JOB_START_TIME",
    "SLURM_JOB_END_TIME",
    "SLURM_TASK_PID",
    "SLURM_BREAKLINE_TRIAL",
    "SLURM_OOM_KILL_STEP",
}


@pytest.mark.parametrize("is_script", [True, False])
def test_a_trial_inherits_what_the_job_does_by_hand(slurm, cluster, is_script):
    slurm.write("probe.py", PROBE)
    slurm.write("job.sh", f"#!/bin/bash\n#SBATCH -w n2 -J probe\n{LINE.replace('NAME', '$1')}")
    command = "sbatch job.sh trial" if is_script else "bash job.sh trial"
    slurm.write("s.yaml", json.dumps({"command": command, "slurm": {"extra": "-w n2"}}))
    run = "breakline run s.yaml" + " --profile slurm" * (not is_script)
    memory = "" if is_script else "--mem=3136"  # what a row without a limit asks for
    result = shell(cluster, slurm.folder, f"{SETTING} sbatch -W {memory} job.sh hand; {run}")
    assert result.trial["outcome"] == "pass", result.output
    found = differences(slurm.folder) - OF_THE_JOB - {"SLURM_SUBMIT_DIR"}  # It names the copy, as $PWD does.
    assert (found if is_script else {name for name in found if not name.startswith("SLURM_")}) == set()


def test_trials_of_one_job_share_no_folder_on_any_node(slurm, cluster, outside):
    """Each node of the test cluster has its own /dev/shm."""
    (outside / "restart").write_text("REAL")
    slurm.write(
        "job.sh",
        f"""\
        #!/bin/bash -e
        #SBATCH --nodes=2 --time=2 --export=NONE
        export SLURM_TMPDIR=/dev/shm/job
        mkdir run_$SLURM_JOB_ID {outside}/run_$SLURM_JOB_ID
        srun /bin/mkdir $SLURM_TMPDIR
        srun /bin/sh -c 'echo x >> $SLURM_TMPDIR/log; test $(wc -l < $SLURM_TMPDIR/log) = 1'
        grep -q REAL {outside}/restart
        srun /bin/sh -c 'echo x > {outside}/restart; test $SLURM_PROCID = 0 || . ./limit.sh' - $1
        """,
    )
    before = contents(outside)
    for limit, outcomes in ((2, "pass pass error"), (1, "pass error error")):
        slurm.write("limit.sh", f"test $1 -le {limit}")
        result = shell(
            cluster, slurm.folder, "breakline find n=1,2,3 --effort quick --save s.yaml -- sbatch job.sh {n}"
        )
        assert result.column("outcome") == outcomes.split(), result.output
        assert len(set(result.column("slurm_job_id"))) == 1 and contents(outside) == before


def test_a_job_that_inherits_nothing_keeps_what_slurm_sets(slurm, cluster):
    slurm.write(
        "job.sh",
        '#!/bin/bash\n#SBATCH --gpus-per-node=1\necho "[$OUTER $CUDA_VISIBLE_DEVICES $SLURMD_NODENAME $ENVIRONMENT]"',
    )
    slurm.write("s.yaml", "command: sbatch -w n2 job.sh")
    result = shell(cluster, slurm.folder, "OUTER=1 SBATCH_EXPORT=NONE breakline run s.yaml")
    assert "[ 0 n2 BATCH]" in result.log(result.trial), result.output


def test_the_readme_goes_from_a_job_script_to_the_line(slurm, cluster):
    source = re.search(r"<<'END'\n(.*?)END", (WORKFLOW / "docs/explain.md").read_text(), re.DOTALL)
    slurm.write("app.c", source[1])
    slurm.write("job.sh", "#!/bin/bash\n#SBATCH --nodes=1 --time=2\nsrun ./app $1\n")
    lines, answer = re.search(
        r"```sh\n(breakline find .*?)```\n\n(.*?)\n\n", (WORKFLOW / "README.md").read_text(), re.DOTALL
    ).groups()
    output = cluster.run("bash", "-ec", f"cd {slurm.folder}\n{lines}")
    assert all(line.strip() in output for line in answer.splitlines()), output


def test_a_script_may_end_a_side_step_of_its_own(slurm):
    slurm.write(
        "job.sh",
        "#!/bin/bash\n#SBATCH -N 1 -t 2\nsrun --overlap sh -c 'touch up; exec sleep 99' &\n"
        "until test -e up; do sleep 0.2; done\nkill $!; wait\nsrun test $1 = 1\n",
    )
    result = slurm("command: sbatch job.sh {n}\nmatrix: {n: [1, 2]}")
    assert result.column("outcome") == ["pass", "error"], result.output
