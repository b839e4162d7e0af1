import pytest

from breakline.paths import BUILT_IN_STUDIES, WORKFLOW
from harness import need_conda, need_parallel_h5py

pytestmark = pytest.mark.slow

RANKS = """
    import ctypes, sys
    from mpi4py import MPI
    world = MPI.COMM_WORLD
    world.Barrier()
    if world.rank == 2 and sys.argv[1] == "crash":
        ctypes.string_at(0)
    if world.rank == 1 and sys.argv[1] == "abort":
        world.Abort(5)
    if world.rank == 0 and sys.argv[1] == "deadlock":
        world.Recv(bytearray(1), 1)
    world.Barrier()
"""
NO_SAMPLES = """
    from breakline.trial.watch.monitor import Monitor
    Monitor._count_resources = lambda *_: None
"""
OPEN_MPI = WORKFLOW / "envs" / "openmpi.yaml"


@pytest.mark.parametrize("library", ["MPICH", "Open MPI"])
def test_the_first_rank_to_fail_is_named(quick, workflow, library):
    if library == "Open MPI":
        need_conda()
    workflow.write("ranks.py", RANKS)
    result = quick(f"""
        command: python ranks.py {{fault}}
        matrix: {{fault: [none, crash, abort, deadlock], ranks: 3}}
        conda: "{OPEN_MPI if library == "Open MPI" else ""}"
        limits: {{time: 60s, stall: 2s}}
    """)
    seen = [
        (trial["outcome"], trial["failed_rank"], trial["mpi_world_size"]) for trial in result.table("trials")
    ]
    assert seen == [("pass", "", "3"), ("crash", "2", "3"), ("error", "1", "3"), ("hang", "", "3")]
    assert result.findings["stack"]["mpi"][0].startswith(library)


@pytest.mark.parametrize("launch", ["matrix: {ranks: 2}\ncommand:", "command: mpiexec -n 2"])
def test_singletons_posing_as_one_job_do_not_pass(quick, workflow, tmp_path, launch):
    workflow.write("ranks.py", RANKS)
    # A launcher that does not speak the library's protocol.
    script = (
        '#!/bin/bash\n[ "$1" = -n ] || exit 0\nfor r in $(seq $2); do SLURM_PROCID=$r "${@:3}" & done; wait'
    )
    workflow.write("bin/mpiexec", script).chmod(0o755)
    path = f"{tmp_path}/bin:{WORKFLOW}/.venv/bin:/usr/bin:/bin"
    result = quick(f"{launch} python ranks.py none\nenv: {{PATH: '{path}'}}")
    assert result.trial["outcome"] == "infrastructure"
    assert "did not form one job" in result.trial["cause"]
    assert result.returncode == 1


def test_rows_that_need_more_nodes_are_skipped_on_one_machine(quick):
    result = quick("command: hostname\nmatrix: {nodes: [1, 2]}")
    assert result.column("outcome") == ["pass", "skipped"]
    assert result.column("status", "thresholds") == ["incomplete"]


@pytest.mark.apps
def test_the_empty_rank_study_finds_ranks_above_length(quick):
    need_parallel_h5py()
    result = quick(BUILT_IN_STUDIES / "hdf5-empty-rank.yaml", stacks=False)
    for trial in result.table("trials"):
        hangs = trial["mode"] == "collective" and int(trial["ranks"]) > int(trial["length"])
        assert trial["outcome"] == ("hang" if hangs else "pass")
    assert result.findings["law"]["quantities"][0] == "empty_ranks"


def test_every_variant_of_the_last_axis_program_verifies_its_data(quick):
    need_parallel_h5py()
    result = quick("""
        command: >-
          python {repros}/hdf5_last_axis.py {scratch}/f --shape 1x2x5x7x4 --backend {backend} --axis {cut}
          --operation {operation} --mode {mode} --parts {parts} --redistribute {redistribute}
        matrix:
          backend: [h5py, mpiio]
          operation: [write, read]
          cut, mode, parts, redistribute: [[4, collective, 2, yes], [2, independent, 3, no]]
          ranks: 3
        env: {MPIR_CVAR_ENABLE_HEAVY_YIELD: 1}
        patterns: {pass: ^verified}
    """)
    assert result.column("outcome") == ["pass"] * 8


def test_a_daemon_that_holds_the_launchers_pipes_is_no_timeout(quick):
    assert (
        quick("command: sleep 300 & true\nmatrix: {ranks: 2}\nlimits: {time: 40s}").trial["outcome"] == "pass"
    )


@pytest.mark.apps
def test_peak_memory_at_8_ranks_is_forecast_from_fewer_within_15_percent(quick):
    study = """
        command: python {repros}/hdf5_last_axis.py {scratch}/array --backend mpiio
        matrix: {ranks: RANKS}
        limits: {memory: 2GiB}
        env: {MPIR_CVAR_ENABLE_HEAVY_YIELD: 1, OPENBLAS_NUM_THREADS: 1}
    """
    (forecast,) = quick(study.replace("RANKS", "[2, 3, 4]")).findings["forecasts"]
    predicted = forecast["predictions"][0]
    measured = int(quick(study.replace("RANKS", "8")).trial["peak_memory"])
    print(predicted, measured)
    assert predicted["at"] == 8
    assert predicted["value"] == pytest.approx(measured, rel=0.15)


def test_a_rank_that_leaves_without_finalizing_is_named(quick):
    result = quick("""
        command: python -c 'import os; from mpi4py.MPI import COMM_WORLD as w; w.rank and os._exit(0); w.Barrier()'
        matrix: {ranks: 2}
        repeats: 4
        limits: {time: 30}
    """)
    # On a busy machine, MPICH's launcher at times overlooks it and lets the other rank wait.
    assert "error" in result.column("outcome")
    for outcome, cause in zip(result.column("outcome"), result.column("cause"), strict=True):
        assert "rank 1 exited with 0" in cause
        assert outcome == ("error" if "without MPI_Finalize" in cause else "timeout")


def test_a_timeout_names_the_rank_that_had_left(quick):
    trial = quick("""
        command: test $PMI_RANK = 1 || sleep 100
        matrix: {ranks: 2}
        limits: {time: 3}
    """).trial
    assert trial["outcome"] == "timeout"
    assert "after rank 1 exited with 0" in trial["cause"]


def test_the_world_is_known_though_no_sample_saw_the_library(quick, workflow):
    workflow.write("no_samples/sitecustomize.py", NO_SAMPLES)
    workflow.write("ranks.py", RANKS)
    prefix = ("env", f"PYTHONPATH={workflow.folder / 'no_samples'}")
    trial = quick(
        "command: python ranks.py crash\nmatrix: {ranks: 3}\nenv: {PYTHONPATH: ''}", prefix=prefix
    ).trial
    assert (trial["outcome"], trial["mpi_world_size"]) == ("crash", "3")
