"""Breakline as one part of a user's own use of Snakemake."""

import subprocess

import pytest

from breakline.paths import WORKFLOW
from harness import BIN

pytestmark = pytest.mark.slow

HOST = """
rule all:
    input: "published.txt"
rule program:
    output: "app.sh"
    shell: "echo 'test $1 -le 3' > {output}"
rule study:
    output: "made.yaml"
    shell: "printf 'command: sh app.sh {{n}}\\\\nmatrix: {{n: [3, 4]}}\\\\n' > {output}"
module breakline:
    snakefile: "SNAKEFILE"
    config: {"studies": ["made.yaml"], "after": ["app.sh"]}
use rule * from breakline as breakline_*
rule publish:
    input: rules.breakline_all.input
    output: "published.txt"
    shell: "cp results/default/made/summary.txt {output}"
"""


def host(workflow, text):
    workflow.write("Snakefile", text.replace("SNAKEFILE", str(WORKFLOW / "Snakefile")))
    return subprocess.run(
        [BIN / "snakemake", "--cores", "1"], cwd=workflow.folder, capture_output=True, text=True
    )


def test_a_host_keeps_its_default_target_and_makes_the_study_and_the_program(workflow):
    done = host(workflow, HOST)
    assert done.returncode == 0, done.stderr
    assert "at n = 4" in (workflow.folder / "published.txt").read_text()


def test_a_job_script_does_not_restart_the_host(workflow):
    workflow.write("job.sh", "#!/bin/sh\ntrue\n")
    workflow.write("job.yaml", "command: sbatch job.sh")
    done = host(workflow, HOST.replace('["made.yaml"], "after": ["app.sh"]', '["job.yaml"]'))
    assert done.returncode == 1 and "needs the Slurm executor" in done.stderr


def test_targets_dry_runs_forcing_and_a_regression_read_as_usual(workflow, monkeypatch):
    study = "command: test -z $BROKEN"
    assert "test -z $BROKEN" in workflow(study, arguments=["-n"]).output
    assert workflow(study, arguments=["results/c/study/trials.tsv"]).column("outcome") == ["pass"]
    assert "--forceall measures nothing again" in workflow(study, arguments=["-n", "--forceall"]).output
    monkeypatch.setenv("BROKEN", "1")
    result = workflow(study, campaign="d", baseline="c")
    assert result.returncode == 1 and "FAILED: study: 1 row failed against c" in result.output
    assert not any(words in result.output for words in ("CalledProcessError", "Traceback", "Error in rule"))


def test_another_executor_is_refused_for_rows_that_it_cannot_place(workflow):
    arguments = ["-n", "--executor", "slurm-jobstep", "--jobs", "1"]
    result = workflow("command: 'true'\nmatrix: {nodes: 2}", arguments=arguments)
    assert result.returncode == 2 and "slurm-jobstep is not asked for" in result.output
