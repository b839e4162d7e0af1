"""Job scripts are read as sbatch reads them, and a command that would run elsewhere is refused."""

import json
import random
import subprocess

import pytest

from breakline.errors import UserError
from breakline.study.config import Config
from breakline.study.job_script import as_words, directives, read_options, seconds_in
from breakline.study.load import load_study, study_paths
from breakline.study.shape import Shape
from breakline.study.trials import extreme_trials
from workflow.counting import ran

SCRIPT = "#!/bin/bash\n#SBATCH -N 2\n#SBATCH --ntasks-per-node=4 -t 5\nsrun ./app $1\n"


@pytest.fixture
def study(workflow):
    def load(command, script=SCRIPT, **keys):
        (workflow.folder / "job.sh").write_bytes(script if isinstance(script, bytes) else script.encode())
        return load_study(workflow.write("s.yaml", json.dumps({"command": command, **keys})))

    return load


def first(matrix):
    return next(extreme_trials(matrix, matrix.rows[0]))


@pytest.mark.parametrize(
    "lines",
    [
        "#SBATCH --nodes=2\n#SBATCH --ntasks-per-node=4\n#SBATCH --exclusive",
        "#SBATCH -N2 --tasks-per-node 4 --exclusive",
        "# Two nodes\n\n#SBATCH\t-N 2   # it's enough\n##SBATCH -N 9\n#SBATCH --exclus --ntasks-per-no='4'",
        "#SBATCH -N 7\n#SBATCH --nodes 2 --ntasks-per-node=4 --exclusive\necho\n#SBATCH -N 3",
        "#SBATCH -N\n#SBATCH 2 --exclusive\n#SBATCH --ntasks-per-node=4\xa0",
        "#SBATCH -N 2 --exclusive\n #SBATCH -p indented\n# SBATCH -p spaced\n#SBATCH --ntasks-per-node=4",
    ],
)
def test_the_usual_spellings_ask_for_the_same(lines):
    assert directives(f"#!/bin/bash\n{lines}") == {"nodes": "2", "ntasks-per-node": "4", "exclusive": True}


def test_options_read_back_as_they_were_written():
    chance = random.Random(1)
    for _ in range(200):
        values = ["2", "a b", "x=y", "-1", "gpu:a100:2", "$HOME"]
        options = {
            name: chance.choice(values) for name in chance.sample(["nodes", "gres", "nice", "image"], 2)
        }
        words = as_words(options | {"exclusive": True})
        assert read_options([*words, "job.sh", "-N", "3"], before_script=True) == (
            options | {"exclusive": True},
            3,
        )


@pytest.mark.parametrize(
    ("time", "seconds"),
    [("5", 300), ("5:30", 330), ("1:02:03", 3723), ("2-1", 176400), ("0-1:30", 5400), ("1-0:0:5", 86405), ("0", None), ("UNLIMITED", None)],
)  # fmt: skip
def test_times_are_slurms(time, seconds):
    assert seconds_in(time) == seconds


def test_the_command_beats_the_script_and_the_study_fills_in(study):
    trial = first(
        study(
            "sbatch -N {nodes} --mail-type=ALL -o out job.sh {n}",
            matrix={"nodes": [3, 4], "threads": 2, "n": 1},
        )
    )
    assert trial.job.request == {"nodes": "3", "ntasks-per-node": "4", "cpus-per-task": "2"}
    assert (trial.shape, trial.settings.limits.time) == (Shape(3, 12, 4, 2), 300)
    assert first(study("sbatch job.sh", limits={"time": 7})).settings.limits.time == 7


def test_a_script_holds_placeholders_as_a_deck_does(study):
    script = "#!/bin/sh\n#SBATCH --gpus-per-node=a100:{cards}\necho {n} ${n} {other}"
    trial = first(study("sbatch job.sh", script, matrix={"cards": 2}, search={"n": [5, 6]}))
    assert trial.job.text.endswith("echo 5 ${n} {other}") and trial.shape.gpus_per_node == 2


def test_a_script_saved_on_windows_or_commented_is_the_same_trial(study):
    saved = [b"\xef\xbb\xbf" + SCRIPT.replace("\n", "\r\n").encode(), SCRIPT + "\n# A note\n", SCRIPT]
    assert len({first(study("sbatch job.sh", each)).key for each in saved}) == 1
    assert (
        first(study("sbatch job.sh", SCRIPT.replace("N 2", "N 3"))).key != first(study("sbatch job.sh")).key
    )


@pytest.mark.parametrize(
    ("command", "script", "message"),
    [
        ("sbatch --array=1-4 job.sh", SCRIPT, "an array"),
        ("sbatch job.sh", "#!/bin/sh\n#SBATCH -d afterok:1", "another job"),
        ("sbatch job.sh", "#!/bin/sh\n#SBATCH -N1\n#SBATCH hetjob\n#SBATCH -N2", "heterogeneous"),
        ("sbatch -N1 : -N2 job.sh", SCRIPT, "heterogeneous"),
        ("sbatch job.sh", "#!/bin/sh\n#SBATCH \u2013N 2", "job.sh, line 2"),
        ("sbatch job.sh", "#!/bin/sh\n#SBATCH --nodes = 2", "job.sh, line 2"),
        ("sbatch job.sh", "#!/bin/sh\n#SBATCH --time=soon", "the time 'soon'"),
        ("sbatch -N $N job.sh", SCRIPT, "a number or a placeholder"),
        ("sbatch missing.sh", SCRIPT, "no file 'missing.sh'"),
        ("sbatch job.sh", "#!/bin/sh\n#PBS -l nodes=2", "another scheduler"),
        ("sbatch job.sh | tee log", SCRIPT, "hands the work off"),
        ("make && sbatch job.sh", SCRIPT, "no more than a `cd`"),
        ("sbatch job.sh", "#!/bin/sh\n./app || sbatch $0", "job.sh calls sbatch"),
        ("qsub job.sh", SCRIPT, "calls qsub"),
        ("bsub < job.sh", SCRIPT, "calls bsub"),
        ("sh job.sh", "id=$(sbatch --parsable other.sh)", "job.sh calls sbatch"),
        ("./job.sh", "#!/usr/bin/python3\nsubprocess.run(['sbatch', 'x'])", "job.sh calls sbatch"),
        ("bash job.sh", SCRIPT, "ask for nodes=2, and only sbatch reads them"),
        ("cd . && A=1 sbatch -J name job.sh", SCRIPT, None),
        ("bsub -K < job.sh", SCRIPT, None),
        ("sh job.sh", "# sbatch job.sh\necho 'use sbatch'", None),
        ("bash job.sh", "#!/bin/bash\n#SBATCH -N 1 -t 5 -A mine\n./app", None),
    ],
)
def test_what_cannot_be_a_trial_is_refused(study, command, script, message):
    if message:
        with pytest.raises(UserError, match=message):
            study(command, script)
    else:
        assert study(command, script).rows


@pytest.mark.parametrize(
    ("command", "script", "message"),
    [
        ("sbatch job.sh", SCRIPT, "--nodes=2 overrides the axis 'nodes'"),
        ("bash job.sh", SCRIPT, "ask for ranks_per_node=4"),
        ("sh job.sh", "mpirun -np 4 ./app", "has its own count"),
    ],
)
def test_an_axis_of_nodes_that_would_change_nothing_is_refused(study, command, script, message):
    with pytest.raises(UserError, match=message):
        study(command, script, matrix={"nodes": [1, 2]})


def test_a_script_that_launches_ranks_runs_once(quick, workflow):
    workflow.write("run.sh", "echo x >> $RAN\nsh ./inner.sh $1")
    workflow.write("inner.sh", "mpiexec -n $1 sh -c 'echo size=$PMI_SIZE'")
    result = quick("command: sh run.sh {ranks}\nmatrix: {ranks: [2, 3]}\nmetrics: {size: 'size=(\\d)'}")
    assert result.column("size") == ["2", "3"] and len(ran()) == 2
    untold = quick("command: sh run.sh\nmatrix: {ranks: 2}", name="untold").trial
    assert (untold["outcome"], "{ranks}" in untold["cause"]) == ("infrastructure", True)


def test_a_launcher_that_no_text_shows_gives_no_verdict_on_each_rank(quick):
    command = """python -c 'import os; os.system("mpi" "exec -n 1 sleep 1")'"""
    trial = quick(json.dumps({"command": command, "matrix": {"ranks": 2}})).trial
    assert (trial["outcome"], "called mpiexec again" in trial["cause"]) == ("infrastructure", True)


def test_a_submission_that_no_text_shows_gives_no_verdict_and_is_not_repeated(quick, workflow):
    workflow.write("Makefile", "all: ; @echo x >> $$RAN; echo Submitted batch job 123456")
    result = quick("command: make N={n}\nmatrix: {n: 1..5}")
    assert result.column("outcome") == ["infrastructure"] * 5 and "handed its work off" in result.output
    assert ran() == ["x"]


@pytest.mark.slow
def test_without_slurm_a_job_script_is_refused_before_any_trial(workflow):
    workflow.write("job.sh", SCRIPT)
    workflow.write("bin/scontrol", "#!/bin/sh\nexit 1").chmod(0o755)
    workflow.write("bin/sbatch", "#!/bin/sh\necho Submitted batch job 1").chmod(0o755)
    workflow.prefix = ("env", f"PATH={workflow.folder}/bin:/usr/bin:/bin")
    result = workflow("command: sbatch job.sh {n}\nsearch: {n: 1..4}")
    assert (result.returncode, "needs Slurm" in result.output, result.folder.exists()) == (2, True, False)


@pytest.mark.parametrize(
    ("output", "name"),
    [("-o job.out", "job.out"), ("", "slurm-7.out"), ("-J me -e %x-errors.%j", "me-errors.7")],
)
def test_a_script_that_reads_its_own_output_finds_it(study, tmp_path, output, name):
    job = first(
        study("sbatch job.sh", f"#!/bin/sh\n#SBATCH {output}\necho too big >&2\n! grep -q big {name}")
    ).job
    run = subprocess.run(
        ["bash", "-c", job.line(tmp_path / "job.sh", "7")], cwd=tmp_path, capture_output=True, text=True
    )
    assert (run.returncode, run.stdout) == (1, "too big\n")


def test_a_time_is_whole_minutes_and_a_singleton_waits_for_nothing(study):
    job = first(study("sbatch -t 0:30 --dependency=singleton job.sh")).job
    assert job.seconds == 60 and "dependency" not in job.request


@pytest.mark.parametrize(
    ("line", "message"),
    [("#PBS -l nodes=4", "sbatch applies too"), ("#SBATCH --container-image=x", "the script's srun")],
)
def test_what_sbatch_would_apply_and_we_cannot_is_refused(study, line, message):
    with pytest.raises(UserError, match=message):
        study("sbatch job.sh", SCRIPT.replace("srun", f"{line}\nsrun"))


def test_the_study_that_fills_a_gpu_runs_only_when_named():
    bare, named = (study_paths(Config(studies=names)) for names in ([], ["cuda-launch-pressure"]))
    assert len(bare) > 4 and len(named) == 1 and named[0] not in bare
