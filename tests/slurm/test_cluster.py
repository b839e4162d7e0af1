import subprocess

import pytest

from breakline.files import read_json
from breakline.paths import WORKFLOW
from harness import BIN, ENVIRONMENTS, Result, need_conda
from slurm.clusters import running

pytestmark = pytest.mark.slurm

RANKS = """
    import sys, time
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    hosts = set(world.allgather(MPI.Get_processor_name()))
    if world.rank == 0:
        print(f"size={world.size} places={len(hosts)}")
    last = world.rank == world.size - 1
    if sys.argv[1] == "crash" and last:
        import ctypes; ctypes.string_at(0)
    if sys.argv[1] == "hog" and last:
        held = b"x" * (400 << 20); time.sleep(30)
    if sys.argv[1] == "deadlock" and last:
        world.Recv(bytearray(8), 0)
    world.Barrier()
"""
# Each block is followed by bytes that do not compress, which a library that reads past its end then sends.
DIRTY_HEAP = """
    #include <stddef.h>
    void *__libc_malloc(size_t);
    void *malloc(size_t size) {
        unsigned char *block = __libc_malloc(size + 4096);
        for (int at = 0; block && at < 4096; at++) block[size + at] = 1 + at % 251;
        return block;
    }
"""


def test_the_literal_profile_runs_the_built_in_study_on_1_2_and_4_nodes(cluster, tmp_path):
    need_conda()
    config = ["--config", "studies=hdf5-last-axis", f"results={tmp_path}", f"environments={ENVIRONMENTS}"]
    command = [*cluster.script, "run", BIN / "snakemake", "--profile", "slurm", *config]
    run = subprocess.run(command, cwd=WORKFLOW, capture_output=True, text=True, timeout=600)
    result = Result(run.returncode, run.stdout + run.stderr, tmp_path / "default" / "hdf5-last-axis")
    assert result.returncode == 0, result.output
    trials = result.table("trials")
    assert {trial["nodes"] for trial in trials} == {"1", "2", "4"}
    for trial in trials:
        nodes, per_node = int(trial["nodes"]), int(trial["ranks_per_node"])
        assert trial["outcome"] == ("oom" if (trial["variant"], nodes) == ("last axis", 4) else "pass")
        assert int(trial["mpi_world_size"]) == int(trial["ranks_in_world"]) == per_node * nodes
        assert len(trial["host_names"].split(",")) == int(trial["hosts_in_world"]) == nodes
    fingerprints = read_json(result.folder / "fingerprints.json").values()
    assert {node["host"] for each in fingerprints for node in each["nodes"]} == {"n1", "n2", "n3", "n4"}
    assert "[hdf5-last-axis 1/" in result.output


def test_the_bundled_mpi_starts_whatever_lies_in_its_heap(slurm):
    slurm.write("dirty.c", DIRTY_HEAP)
    subprocess.run(["gcc", "-shared", "-fPIC", "dirty.c", "-o", "dirty.so"], cwd=slurm.folder, check=True)
    result = slurm("""
        command: LD_PRELOAD=./dirty.so python -c 'from mpi4py import MPI; MPI.COMM_WORLD.Barrier()'
        matrix: {nodes: 2, ranks: 2}
        limits: {time: 60s}
    """)
    assert (result.trial["outcome"], result.trial["mpi_world_size"]) == ("pass", "2"), result.output


@pytest.mark.parametrize(("flavour", "conda"), [("pmi2", ""), ("pmix", WORKFLOW / "envs/openmpi.yaml")])
def test_failures_on_another_node_are_seen_named_and_cleared_up(slurm, cluster, flavour, conda):
    slurm.write("ranks.py", RANKS)
    result = slurm(
        """
        command: python ranks.py {fault}
        matrix: {fault: [crash, hog, deadlock, none], nodes: 2, ranks_per_node: 2, threads: 2, gpus_per_node: 1}
        limits: {time: 60s, stall: 3s, memory: 300MiB}
        env: {MPIR_CVAR_ENABLE_HEAVY_YIELD: 1, OPENBLAS_NUM_THREADS: 1, OMPI_MCA_mpi_yield_when_idle: 1}
        conda: "CONDA"
    """.replace("CONDA", str(conda)),
        slurm_mpi=flavour,
    )
    assert result.returncode == 0, result.output
    crash, hog, deadlock, healthy = result.table("trials")
    far = healthy["host_names"].split(",")[1]
    assert (crash["outcome"], crash["failed_rank"]) == ("crash", "3")
    assert hog["outcome"] == "oom"
    assert f"on {far}" in hog["cause"]
    assert deadlock["outcome"] == "hang"
    assert "ranks 0-2 in MPI_Barrier, rank 3 in MPI_Recv" in deadlock["cause"]
    assert healthy["outcome"] == "pass"
    assert {
        line["rank"] for line in result.table("ranks") if line["trial_id"] == deadlock["trial_id"]
    } == set("0123")
    job = cluster.run("scontrol", "show", "job", healthy["slurm_job_id"])
    for asked in (
        "NumNodes=2",
        "NumTasks=4",
        "CPUs/Task=2",
        "NtasksPerN:B:S:C=2",
        "gres/gpu:1",
        "MinMemoryNode=1015M",
    ):
        assert asked in job
    assert "TimeLimit=00:06:00" in job
    assert f"SLURM_MPI_TYPE:-{flavour}}}" in (result.folder / "bug-reports/crash.sh").read_text()


def test_singletons_are_no_pass_and_a_study_that_cannot_run_stops_no_other(slurm):
    slurm.write("ranks.py", RANKS)
    slurm.write("huge.yaml", "command: hostname\nmatrix: {ranks_per_node: 64}")
    slurm.write("fine.yaml", "command: hostname\nmatrix: {nodes: 3}")
    text = "command: python ranks.py none\nmatrix: {nodes: 2, ranks_per_node: 2}"
    slurm.write("study.yaml", text)
    result = slurm(text, studies="study.yaml,huge.yaml,fine.yaml", slurm_mpi="none", retries=0)
    assert result.returncode != 0
    assert result.trial["outcome"] == "infrastructure"
    assert "did not form one job" in result.trial["cause"]
    assert "huge has no answer for 1 row: Slurm cannot grant --nodes=1 --ntasks=64" in result.output
    fine = Result(0, result.output, result.folder.with_name("fine")).trial
    assert (fine["outcome"], len(fine["host_names"].split(","))) == ("pass", 3)
    assert (result.folder.parent / "report.html").exists()


def test_mpiexec_and_commands_that_launch_themselves_get_their_nodes(slurm):
    slurm.write("ranks.py", RANKS)
    result = slurm(
        """
        command: python ranks.py none
        matrix: {by: [breakline, srun, mpiexec, Open MPI], nodes: 2, ranks_per_node: 2}
        metrics: {size: 'size=(\\d+)', places: 'places=(\\d+)'}
        when:
          - {if: 'by in ["srun", "mpiexec"]', command: "{by} -n {ranks} python ranks.py none"}
          - {if: by == "Open MPI", conda: "ENVS/openmpi.yaml"}
        """.replace("ENVS", str(WORKFLOW / "envs")),
        launcher="mpiexec",
    )
    assert [(each["outcome"], each["size"], each["places"]) for each in result.table("trials")] == [
        ("pass", "4", "2")
    ] * 4


def test_a_search_over_nodes_asks_only_for_the_nodes_of_each_round(slurm, cluster):
    result = slurm("command: test {nodes} -lt 3\nsearch: {nodes: {min: 1, max: 16}}\nlimits: {time: 20s}")
    (threshold,) = result.table("thresholds")
    assert (threshold["status"], threshold["passes_at"], threshold["fails_at"]) == ("found", "2", "3")
    assert result.returncode == 0 and "nodes beyond 4 could not be searched" in threshold["note"]
    used = {}
    for trial in result.table("trials"):
        used.setdefault(trial["slurm_job_id"], []).append(int(trial["nodes"]))
    for job, nodes in used.items():
        assert f"NumNodes={max(nodes)} " in cluster.run("scontrol", "show", "job", job)


def test_a_thousand_short_trials_in_three_shapes_take_few_jobs(slurm):
    result = slurm("command: 'true'\nmatrix: {n: 1..334, threads: [1, 2, 4]}\nalong: n")
    assert result.column("outcome") == ["pass"] * 1002
    assert 3 <= len(set(result.column("slurm_job_id"))) <= 12


def test_the_oldest_slurm_still_runs_a_study(tmp_path):
    with running(tree="", ACCOUNTING=0) as old:
        assert "22.05" in old.run("sbatch", "--version")
        workflow = old.workflow(tmp_path)
        workflow.write("ranks.py", RANKS)
        result = workflow(
            "command: python ranks.py {fault}\nmatrix: {fault: [none, crash], nodes: 2, threads: 2}"
        )
    assert (result.column("outcome"), result.column("mpi_world_size")) == (["pass", "crash"], ["2", "2"])


def test_a_search_shares_several_jobs(slurm):
    result = slurm("command: sleep 0.5; test {n} -le 777777\nsearch: {n: 1..2**32}\nparallel: 3")
    assert (result.returncode, result.column("fails_at", "thresholds")) == (0, ["777778"]), result.output
    assert len(set(result.column("slurm_job_id"))) > 1


def test_a_shrink_gives_up_nodes_and_a_frontier_stops_at_the_cluster(slurm):
    result = slurm("command: test {nodes} -lt 2 -o {n} -le 5\nshrink: {nodes: 1..3, n: 1..20}")
    assert (result.returncode, result.findings["smallest"]["values"]) == (0, {"nodes": 2, "n": 6}), (
        result.output
    )
    result = slurm(
        "command: test $(({nodes} * {n})) -le 60\nsearch: {nodes: 1..64, n: 1..100}\neffort: quick",
        name="map",
    )
    assert (result.returncode, result.findings["law"]["quantities"]) == (0, ["nodes*n"]), result.output
    assert "searched only up to nodes=" in result.findings["headline"]


def test_commits_decks_and_a_reference_on_the_cluster(slurm):
    slurm.write("in.deck", "echo sum=$(({n} + ({n} > $(cat {checkout}/limit) && {ranks} > 1)))")
    commits = "for n in 99 98 5 4; do echo $n >limit; git add .; git -c user.name=t -c user.email=t commit -qm $n; done"
    subprocess.run(f"git init -q repo && cd repo && {commits}", shell=True, cwd=slurm.folder, check=True)
    result = slurm("""
        command: bash {scratch}/in.deck
        templates: in.deck
        matrix: {ranks: 2, n: 9}
        search: {commit: {git: repo, range: HEAD~3..HEAD}}
        metrics: {sum: 'sum=(\\d+)'}
        reference: {ranks: 1}
        fail_if: {wrong: sum != reference.sum}
    """)
    assert (result.returncode, result.findings["version_changes"][0]["subject"]) == (0, "5"), result.output
    assert len(set(result.column("slurm_job_id"))) == 1


def test_releases_and_a_cliff_on_the_cluster(slurm, index):
    study = """
        command: python -c "import tinypack; assert tinypack.LIMIT > 999"
        pip: "tinypack=={v}"
        search: {v: {pypi: tinypack, max: 1.3.0}}
    """
    result = slurm(study, environments=slurm.folder / "envs")
    assert (result.findings["first_bad"], len(set(result.column("slurm_job_id")))) == ("1.2.0", 1), (
        result.output
    )
    study = (
        "command: echo t=$((({n} > 40) * 900 + 100))\nmetrics: {t: 't=(.+)'}\nsearch: {n: 1..256}\ncliff: t"
    )
    assert slurm(study, name="cliff").column("fails_at", "thresholds") == ["41"]
