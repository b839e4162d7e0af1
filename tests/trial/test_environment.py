"""A trial has the environment of its user's shell, and the software that its row names."""

import json
import os
import shlex
import shutil
import subprocess
import sys
from itertools import pairwise

import pytest

from breakline.files import read_json
from breakline.model.records import End
from breakline.trial.crowding import was_starved
from breakline.trial.prepare.installing import conda_environment
from breakline.trial.watch import gpu
from harness import BIN, need
from trial.as_by_hand import LINE, PROBE, SETTING, TERMINAL_SHELL, differences


@pytest.mark.slow
@pytest.mark.parametrize("start", ["breakline", "snakemake"])
def test_a_trial_inherits_what_the_typed_line_does(workflow, start):
    workflow.write("probe.py", PROBE)
    workflow.write("study.yaml", json.dumps({"command": LINE.replace("NAME", "trial")}))
    workflow.options = ("--cores", "2")
    run = (
        "breakline run study.yaml"
        if start == "breakline"
        else shlex.join(workflow.command(studies="study.yaml"))
    )
    script = f"{SETTING} taskset -pc {min(os.sched_getaffinity(0))} $$; {LINE.replace('NAME', 'hand')}; {run}"
    subprocess.run([*TERMINAL_SHELL, script], cwd=workflow.folder, check=True)
    assert differences(workflow.folder) == set()


def test_the_users_tools_come_first_and_ours_fill_in(quick, workflow, monkeypatch):
    workflow.write("mine/python", "#!/bin/sh").chmod(0o755)
    monkeypatch.setenv("PATH", f"{workflow.folder}/mine:/usr/bin:/bin")
    result = quick("""
        command: echo python=$(command -v python) other=$(command -v snakemake)
        matrix: {tools: [usual, first, none]}
        metrics: {python: 'python=(\\S*)', other: 'other=(\\S*)'}
        when:
          - {if: tools == "first", bundled_tools: true}
          - {if: tools == "none", bundled_tools: false}
    """)
    mine = f"{workflow.folder}/mine/python"
    assert result.column("python") == [mine, f"{BIN}/python", mine]
    assert result.column("other") == [f"{BIN}/snakemake", f"{BIN}/snakemake", ""]


def test_a_conda_environment_brings_its_variables(quick, workflow):
    workflow.write("prefix/bin/tool", "")
    workflow.write("prefix/conda-meta/state", '{"env_vars": {"SETTING": "it is on", "BOTH": "file"}}')
    workflow.write("prefix/etc/conda/env_vars.d/package.json", '{"BOTH": "package", "OTHER": "2"}')
    assert (
        quick('command: test "$SETTING $BOTH $OTHER" = "it is on file 2"\nconda: prefix').trial["outcome"]
        == "pass"
    )


def test_the_base_environment_is_found_by_its_name(tmp_path, monkeypatch):
    need(shutil.which("micromamba"), "micromamba")
    for name in ("bin", "conda-meta"):
        (tmp_path / "miniforge" / name).mkdir(parents=True)
    monkeypatch.setenv("MAMBA_ROOT_PREFIX", str(tmp_path / "miniforge"))
    assert conda_environment("base", tmp_path, tmp_path) == tmp_path / "miniforge"


def test_an_nvidia_card_wins_over_the_processors_own_graphics(monkeypatch):
    monkeypatch.setattr(gpu.Path, "exists", lambda _: True)
    for cards, expected in ((["card"], False), ([], True)):
        monkeypatch.setattr(gpu, "_cards", lambda cards=cards: cards)
        assert gpu.is_amd() == expected


@pytest.mark.parametrize("command", ["python -c 'import app'", "./console-script"])
def test_nothing_on_the_pythonpath_hides_the_release_under_test(quick, workflow, index, monkeypatch, command):
    workflow.write("site/tinypack.py", "LIMIT = 10**9")
    workflow.write("site/tinypack-1.0.0.dist-info/METADATA", "Name: tinypack\nVersion: 1.0.0")
    workflow.write("app.py", "import tinypack; assert tinypack.LIMIT > 512")
    workflow.write("console-script", f"#!{sys.executable}\nimport app").chmod(0o755)
    monkeypatch.setenv("PYTHONPATH", str(workflow.folder / "site"))
    study = f"command: {command}\npip: tinypack=={{v}}\nmatrix: {{v: [1.1.0, 1.2.0]}}"
    result = quick(study, environments=str(workflow.folder / ".envs"))
    assert result.column("outcome") == ["pass", "error"]
    stacks = read_json(result.folder / "fingerprints.json").values()
    assert {each["software"]["packages"]["tinypack"] for each in stacks} == {"1.1.0", "1.2.0"}


def test_a_row_that_imported_another_copy_has_no_verdict(quick, workflow, index):
    workflow.write("tinypack.py", "LIMIT = 10**9")
    study = "command: python -c 'import tinypack'\npip: tinypack==1.2.0"
    trial = quick(study, environments=str(workflow.folder / ".envs")).trial
    assert trial["outcome"] == "infrastructure"
    assert f"imported tinypack from {workflow.folder}" in trial["cause"]


@pytest.mark.parametrize(
    ("busy", "cpu", "ended", "expected"),
    [(4, 20, None, True), (4, 39, "time", False), (16, 39, "time", False), (1, 4, None, False), (1, 4, "time", True), (0, 0, "stall", False)],
)  # fmt: skip
def test_a_trial_is_starved_if_it_waited_for_cores_that_it_would_have_had(busy, cpu, ended, expected):
    assert was_starved(End(seconds=10, cpu=cpu, busy_threads=busy, ended=ended), 1, 4) == expected


@pytest.mark.slow
def test_trials_with_many_threads_take_turns(workflow):
    workflow.write(
        "wide.py",
        """
        import hashlib, os, sys, threading, time
        def work(until, data=bytes(2**24)):
            while time.time() < until:
                hashlib.sha256(data)
        began = time.time()
        open(os.environ["RAN"], "a").write("x")
        while os.path.getsize(os.environ["RAN"]) < 2 and time.time() < began + 30:
            pass
        threads = [threading.Thread(target=work, args=[time.time() + 2]) for _ in range(4 * os.cpu_count())]
        [each.start() for each in threads], [each.join() for each in threads]
        print(f"began={began} ended={time.time()}")
    """,
    )
    result = workflow(
        "command: python wide.py {n}\nmatrix: {n: 1..4}\nmetrics: {began: 'began=(\\S+)', ended: 'ended=(\\S+)'}"
    )
    spans = sorted((float(each["began"]), float(each["ended"])) for each in result.table("trials"))
    assert len(spans) == 4 and all(first[1] < second[0] for first, second in pairwise(spans))
