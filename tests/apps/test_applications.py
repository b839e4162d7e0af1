"""Real applications that resume from their own files, under the default settings."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from breakline.paths import WORKFLOW
from breakline.trial.prepare.installing import conda_environment
from harness import BIN, ENVIRONMENTS, Result, contents
from slurm.clusters import running

pytestmark = pytest.mark.apps


@pytest.fixture
def application(tmp_path, monkeypatch):
    """Gives a copy of an application's folder, and a shell in it that has the programs."""
    prefix = conda_environment("envs/apps.yaml", WORKFLOW, ENVIRONMENTS)
    monkeypatch.setenv("PATH", f"{prefix}/bin:{BIN}:{os.environ['PATH']}")

    def open_folder(name, *way_in):
        folder = shutil.copytree(Path(__file__).with_name(name), tmp_path / name)

        def shell(line):
            run = subprocess.run(
                [*way_in, "bash", "-c", line], cwd=folder, capture_output=True, text=True, timeout=900
            )
            return Result(run.returncode, run.stdout + run.stderr, folder / "results/default/s")

        return folder, shell

    return open_folder


def boundary(result):
    (line,) = result.table("thresholds")
    return line["status"], line["passes_at"], line["fails_at"]


def reproduces(result, shell):
    """Runs the report's script in an empty folder, which gets only the files that the report asks for."""
    (report,) = result.folder.glob("bug-reports/*.md")
    needed = re.findall(r"^It needs (\S+), which", report.read_text().replace("\\", ""), re.MULTILINE)
    copying = "".join(f"cp {name} ../empty; " for name in needed)
    done = shell(f"rm -rf ../empty; mkdir ../empty; {copying}cd ../empty; bash {report.with_suffix('.sh')}")
    return (done.returncode == 1 and "\nREPRODUCED" in done.output) or pytest.fail(done.output)


def test_gromacs_with_its_checkpoint_option(application):
    folder, shell = application("gromacs")
    assert shell("gmx -quiet grompp -f pull.mdp -c pair.gro -p pair.top -o pull.tpr").returncode == 0
    before = contents(folder)
    result = shell(
        "breakline find steps=1..50000 --save s.yaml -- gmx mdrun -nt 1 -deffnm pull -cpi pull.cpt -nsteps {steps}"
    )
    assert boundary(result) == ("found", "14543", "14544"), result.output
    assert contents(folder, "s.yaml") == before
    assert "is larger than 0.49 times" in " ".join(result.column("cause"))
    assert "raised at pull.cpp:" in result.output and reproduces(result, shell)
    assert "| gromacs | 2026.3 |" in (result.folder / "bug-reports/error.md").read_text()
    assert "reusing" in (again := shell("breakline run s.yaml").output) and "to run" not in again


def test_a_training_script_that_resumes_under_torchrun(application):
    folder, shell = application("torch")
    (folder / "job.sh").write_text("torchrun --standalone --nproc-per-node=2 train.py $1\necho finished\n")
    before = contents(folder)
    result = shell("breakline find n=15,16,17,18 --save s.yaml -- bash job.sh {n}")
    outcomes = {(each["n"], each["outcome"]) for each in result.table("trials")}
    assert outcomes == {("15", "pass"), ("16", "pass"), ("17", "error"), ("18", "pass")}, result.output
    assert contents(folder, "s.yaml") == before
    assert len(list(result.folder.glob("files/*/checkpoints/last.pt"))) >= 3 and reproduces(result, shell)


def test_a_deadlock_under_torchrun_is_a_hang_of_its_ranks(application):
    folder, shell = application("torch")
    (folder / "wait.py").write_text(
        "import torch, torch.distributed as d\nd.init_process_group('gloo')\n"
        "d.recv(torch.zeros(1), 1 - d.get_rank())\n"
    )
    result = shell(
        "breakline find n=1 --stall 8s --time 90s --save s.yaml -- torchrun --standalone --nproc-per-node=2 wait.py {n}"
    )
    assert set(result.column("outcome")) == {"hang"} and "ranks 0-1 in" in result.output, result.output
    assert "wait.py:3" in result.output and "elastic" not in (result.folder / "stacks.json").read_text()


def test_an_unedited_lammps_job_script_with_a_deck_and_restart_files(application):
    with running() as cluster:
        folder, shell = application("lammps", *cluster.script, "run")
        assert shell("lmp -in in.start && mkdir dumps && echo REAL > dumps/melt.0.dump").returncode == 0
        before = contents(folder)
        result = shell(
            "breakline find one=10..200 --template in.melt --effort quick --save s.yaml -- sbatch job.sh"
        )
        status, passes, fails = boundary(result)
        assert (status, int(passes) - int(fails)) == ("found", 1), result.output
        assert contents(folder, "s.yaml") == before and "Neighbor list overflow" in result.output
        assert len(set(result.column("slurm_job_id"))) < len(result.table("trials")) / 2
        assert reproduces(result, shell)
        text = (result.folder / "bug-reports/error.md").read_text()
        assert "| mpi | Open MPI" in text and "| lammps | 2025.07.22 |" in text
        for one, is_done in ((passes, True), (fails, False)):
            by_hand = f"cp -r ../lammps ../{one} && cd ../{one} && sed -i s/{{one}}/{one}/ in.melt && sbatch -W job.sh"
            assert (shell(f"{by_hand}; test -e melt.done").returncode == 0) == is_done
    # On a laptop, which has no sbatch.
    without_slurm = "mkdir bin; ln -s /usr/bin/* bin; rm bin/sbatch bin/srun; PATH=${PATH%%:*}:$PWD/bin"
    done = subprocess.run(
        ["bash", "-c", f"{without_slurm}; bash {result.folder}/bug-reports/error.sh"],
        cwd=folder.with_name("empty"),
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 1, done.stdout + done.stderr
