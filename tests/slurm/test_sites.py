"""Sites as they are: what a job asks for, and what cures a refusal."""

import re
import subprocess

import pytest

from harness import BIN, follow_page
from slurm.clusters import running

pytestmark = pytest.mark.slurm


def breakline(cluster, folder, line):
    command = [*cluster.script, "run", BIN / "breakline", *line.split()]
    run = subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=400)
    return run.returncode, " ".join((run.stdout + run.stderr).split())


def test_a_gpu_type_is_an_axis_and_rows_ask_for_what_they_need(slurm, cluster):
    cluster.run("scontrol", "create", "reservation", "Reservation=ours", "Users=root", "Nodes=n4", "StartTime=now", "Duration=9")  # fmt: skip
    try:
        result = slurm(
            """
            command: echo seen=$CUDA_VISIBLE_DEVICES ${MARK:-}; test {card} = a100
            matrix: {card: [a100, h100, v100], gpus_per_node: 2, ranks: 1}
            slurm: {gpu_type: "{card}", srun_extra: "--export=ALL,MARK={card}"}
            when:
              - if: card == "h100"
                slurm: {gpu_request: gres, constraint: new, reservation: ours, exclusive: true, partition: whole, mem: false}
            """,
            slurm_qos="debug",
        )
    finally:
        cluster.run("scontrol", "delete", "Reservation=ours")
    assert (result.returncode, result.column("outcome")) == (0, ["pass", "error", "skipped"]), result.output
    old, new, absent = result.table("trials")
    assert (old["host_names"] in ("n1", "n2"), new["host_names"]) == (True, "n4")
    assert "seen=0,1 a100" in result.log(old) and "--gpus-per-node=v100:2" in absent["cause"]
    jobs = [cluster.run("scontrol", "show", "job", trial["slurm_job_id"]) for trial in (old, new)]
    assert all(words in jobs[0] for words in ("QOS=debug", "gres/gpu:a100:2", "NumTasks=1 ", "OOMKillStep=0"))
    assert all(
        words in jobs[1] for words in ("gres/gpu:h100:2", "Features=new", "Partition=whole", "NumCPUs=8")
    )


@pytest.mark.parametrize(
    ("setting", "cure"),
    [
        ("slurm_partition=mian", "Invalid partition name.* with slurm_partition: main"),
        ("slurm_account=nobody", "Invalid account.* with slurm_account: root"),
        ("slurm_qos=dbeug", "Invalid qos.* with slurm_qos: debug"),
        ("slurm_constraint=odl", "with slurm_constraint: old"),
        ("slurm_reservation=gone", "with no slurm_reservation"),
        ("slurm_partition=whole", "does not take a request for memory.* with slurm_mem: false"),
        ("default_memory=1T", "with a lower limits.memory"),
    ],
)
def test_a_refusal_names_its_cure_whatever_the_profile_is_called(cluster, tmp_path, setting, cure):
    (tmp_path / "s.yaml").write_text("command: hostname")
    (tmp_path / "mysite").mkdir()
    (tmp_path / "mysite/config.yaml").write_text("executor: slurm\njobs: 9")
    assert re.search(cure, breakline(cluster, tmp_path, f"plan s.yaml --profile mysite --set {setting}")[1])


def test_a_wrong_account_is_named_by_the_run_and_by_the_doctor(slurm, cluster):
    result = slurm("command: hostname", slurm_account="nobody")
    assert result.returncode == 1 and "slurm_account: root" in result.trial["cause"]
    status, output = breakline(cluster, slurm.folder, "doctor --profile slurm --set slurm_account=nobody")
    assert status == 1 and "To change: slurm_account: root" in output


def test_doctor_passes_a_sound_site(slurm, cluster):
    status, output = breakline(cluster, slurm.folder, "doctor --profile slurm")
    assert status == 0, output
    assert re.search(r"ok ranks form one MPI job: 2 ranks on n\d, n\d", output)
    assert "ok all nodes share the scratch folder" in output


def test_the_sites_own_mpi_flavour_is_the_default_and_the_doctor_finds_one_that_works(tmp_path):
    with running(MPI_DEFAULT="pmix", ACCOUNTING=0) as site:
        result = site.inside(tmp_path, "-N2")("command: echo flavour=$SLURM_MPI_TYPE\nmatrix: {ranks: 1}")
        assert "flavour=pmix" in result.log(result.trial)
        doctor = [
            *site.script,
            "run",
            "salloc",
            "-N2",
            BIN / "breakline",
            "doctor",
            "--set",
            "slurm_mpi=none",
        ]
        output = subprocess.run(doctor, cwd=tmp_path, capture_output=True, text=True, timeout=400).stdout
    assert "did not form one job" in output and re.search(r"To change: slurm_mpi: pmi[2x]\n", output), output


def test_the_manual_sets_up_a_site(slurm, cluster):
    def shell(block):
        command = [*cluster.script, "run", "bash", "-ec", f"PATH={BIN}:$PATH\n{block}"]
        return subprocess.run(
            command, cwd=slurm.folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ).stdout

    follow_page("docs/slurm.md", shell)
