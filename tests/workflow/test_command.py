import json
import os
import re
import shlex
import signal
import subprocess
import tarfile
from pkgutil import resolve_name

import jsonschema
import pytest
from ruamel.yaml import YAML

from breakline import cli
from breakline.api.launch import Launch
from breakline.commands.campaigns import json_schema
from breakline.paths import BUILT_IN_STUDIES, WORKFLOW
from harness import BIN, Result, wait_for
from workflow.counting import ran

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(tmp_path):
    def run(line, status=0):
        variables = os.environ | {"PATH": f"{BIN}:{os.environ['PATH']}", "COLUMNS": "120"}
        done = subprocess.run(
            ["bash", "-ec", line], cwd=tmp_path, env=variables, capture_output=True, text=True
        )
        assert done.returncode == status, done.stdout + done.stderr
        assert "Traceback" not in done.stderr
        return done.stdout + done.stderr

    return run


def test_find_keeps_words_whole_and_overwrites_no_study(shell, tmp_path, outside):
    (tmp_path / "sh-n.yaml").write_text("mine")
    shell(
        """breakline find n=1..64 v=1.10,no,'a b' -- sh -c 'echo "[$2]" >> $RAN; test $1 -lt 9' - {n} {v}"""
    )
    assert (tmp_path / "sh-n.yaml").read_text() == "mine"
    assert set((outside / "ran").read_text().splitlines()) == {"[1.10]", "[no]", "[a b]"}
    assert Result(0, "", tmp_path / "results/default/sh-n-2").column("fails_at", "thresholds") == ["9"] * 3


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("find n=1..9 ./app", "put -- between"),
        ("find n=1..9 -- ./app {m}", "unknown placeholder {m}"),
        ("find n=1..9 -- ./app", "does not use the axis 'n'"),
        ("plan hdf5-last-axs", "did you mean 'hdf5-last-axis'"),
        ("status --campaign nope", "no campaign 'nope'"),
        ("import /etc/passwd", "not made by `breakline export`"),
    ],
)
def test_mistakes_get_a_message_and_leave_no_study(shell, tmp_path, line, message):
    assert message in shell(f"breakline {line}", status=2)
    assert not list(tmp_path.glob("*.yaml"))


def test_plan_shows_the_allocations_and_what_they_cost(shell, tmp_path):
    study = "command: x\nmatrix: {nodes: [1, 4], ranks_per_node: 2}\nlimits: {time: 3597s}\nrepeats: 2"
    (tmp_path / "s.yaml").write_text(study)
    output = shell("breakline plan s.yaml --profile slurm")
    assert re.search(r"1 +2 +4 +2 +1 +0 +3.12 GiB +62 min +8.02 +8", output), output
    assert "Worst case: 10 node-hours" in output
    (tmp_path / "s.yaml").write_text(study + "\ncost: 360 / nodes")
    output = shell("breakline plan s.yaml --profile slurm --budget 9nh")
    assert re.search(r"1 +2 +4 +2 +1 +0 +3.12 GiB +7 min +0.222 +8", output), output
    assert "Expected: 0.428 node-hours" in output and "Worst case: 9 node-hours" in output
    assert not (tmp_path / "results").exists()


def test_plan_cuts_no_number_and_counts_references(shell, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "command: x {n} {d}\nsearch: {n: 1..10**9}\nmatrix: {d: a}\nlimits: {time: 35997s}\nmetrics: {t: t}\n"
        "reference: {d: b}\nfail_if: {wrong: t != reference.t}"
    )
    output = shell("COLUMNS=40 breakline plan s.yaml")
    assert output.count(" 12160") == 2 and "…" not in output


def test_plan_warns_of_a_likely_typo(shell, tmp_path):
    (tmp_path / "s.yaml").write_text("command: app {n} {n:05d}\nmatrix: {n: 1}")
    assert "Warning: {n:05d} reaches the program as typed" in shell("breakline plan s.yaml")


def test_status_shows_the_running_trial(shell, workflow):
    process = workflow.start(
        "command: echo {n} >> $RAN; while [ {n} = 2 -a ! -e $OUTSIDE/go ]; do sleep 0.1; done\nmatrix: {n: 1..3}",
        arguments=[workflow.folder / "results/c/study/trials.tsv"],
        jobs_per_shape=1,
    )
    wait_for(lambda: "2" in ran())
    output = shell("breakline status --campaign c; touch $OUTSIDE/go")
    spent = r"Spent under 0.001 node-hours on 1 trial"
    assert re.fullmatch(rf"study: 1 of 3 rows done; 1 pass\n  {spent}\n  running for \d+ s: n=2\n", output)
    assert workflow.finish(process).returncode == 0


def test_replay_shows_the_output_and_records_nothing(shell, quick, workflow):
    workflow.write("run.sh", "echo size $1; exit 1")
    result = quick("command: sh run.sh {n}\nmatrix: {n: 7}")
    workflow.write("run.sh", "printf 'size %s' $1")
    before = sorted(result.folder.parent.rglob("*"))
    output = shell(f"breakline replay {result.trial['trial_id']} --campaign c")
    assert all(part in output for part in ("size 7", "run.sh has changed", "Stored: error", "Now:    pass"))
    assert sorted(result.folder.parent.rglob("*")) == before


def test_an_exported_campaign_is_compared_elsewhere_without_its_study(shell, quick, tmp_path, monkeypatch):
    for campaign, limit in (("old", "50"), ("new", "40")):
        monkeypatch.setenv("LIMIT", limit)
        quick("command: test {n} -le $LIMIT\nsearch: {n: 1..100}", campaign=campaign)
        shell(f"breakline export --campaign {campaign}")
    shell(
        "rm -r results study.yaml; mkdir far; cd far; breakline import ../old.tar.xz; breakline import ../new.tar.xz"
    )
    assert "1 regressed" in shell("cd far; breakline report --campaign new --baseline old", status=1)
    assert (tmp_path / "far/results/new/study/figures/outcomes.pdf").exists()
    assert "exists" in shell("cd far; breakline import ../old.tar.xz", status=2)


def test_an_archive_writes_nothing_outside_its_campaign(shell, tmp_path):
    with tarfile.open(tmp_path / "odd.tar", "w") as archive:
        archive.add(__file__, "../../stray")
    assert "was not made by" in shell("breakline import odd.tar", status=2)
    assert not list(tmp_path.rglob("stray"))


@pytest.mark.apps
def test_a_killed_run_leaves_no_lock(shell, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "command: test -e $OUTSIDE/go || { echo x >> $RAN; until [ -e $OUTSIDE/go ]; do sleep 0.1; done; }"
    )
    killed = subprocess.Popen([BIN / "breakline", "run", "s.yaml"], cwd=tmp_path, start_new_session=True)
    wait_for(ran)
    os.killpg(killed.pid, signal.SIGKILL)
    killed.wait()
    assert "no failure in 1 trial" in shell("touch $OUTSIDE/go; breakline run s.yaml")
    (tmp_path / "results/default/.work/lock@elsewhere-1-1-abc").touch()
    assert "breakline run --unlock" in shell("breakline run s.yaml", status=2)
    assert "no failure in 1 trial" in shell("breakline run --unlock s.yaml")


def test_a_failing_run_ends_though_nobody_reads_its_output(shell, tmp_path):
    (tmp_path / "s.yaml").write_text("command: ./missing")
    assert shell(
        "{ timeout -k 1 120 breakline run s.yaml 2>&1 || echo $? > status; } | head -1; cat status"
    ).endswith("\n1\n")


def test_doctor_says_what_to_change(shell):
    output = shell("breakline doctor --mpi-program hostname", status=1)
    assert (
        "FAILED  ranks form one MPI job: no MPI library was seen in the program\n        To change:" in output
    )
    assert "ok      all nodes share the scratch folder" in output


def test_the_schema_is_current_and_accepts_our_studies(shell, tmp_path):
    assert (WORKFLOW / "config/study.schema.json").read_text() == json_schema()
    shell("breakline init")
    schema = json.loads((tmp_path / "study.schema.json").read_text())
    for path in (tmp_path / "study.yaml", *BUILT_IN_STUDIES.glob("*.yaml")):
        jsonschema.validate(YAML(typ="safe").load(path), schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate({"command": "x", "limts": {}}, schema)


@pytest.fixture
def saved(tmp_path, monkeypatch):
    """Return the study that a command line saves, and run nothing."""

    def call(line):
        assert cli.call(shlex.split(line)) == 0
        (path,) = tmp_path.glob("*.yaml")
        return YAML(typ="safe").load(path)

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(Launch, "run", lambda _: 0)
    return call


def test_a_second_wide_range_is_pointed_to_a_frontier(saved, capsys):
    saved("find a=1..2 b=1..60 -- true {a} {b}")
    assert "--search a,b maps a frontier" in capsys.readouterr().out


def test_options_stand_anywhere_before_the_command_and_may_begin_with_a_dash(saved):
    study = saved("find --time 9s n=1..9 --progress -step v=a,b --stall off -- app {n} {v} --time 3 -- x")
    assert study == {
        "command": "app {n} {v} --time 3 -- x",
        "search": {"n": "1..9"},
        "matrix": {"v": ["a", "b"]},
        "limits": {"time": "9s"},
        "progress": "-step",
    }


@pytest.mark.parametrize("name", cli.COMMANDS)
def test_every_command_has_its_function_and_explains_its_options(name, capsys):
    command = cli.COMMANDS[name]
    assert callable(resolve_name(f"breakline.commands.{command.function}"))
    with pytest.raises(SystemExit, match="0"):
        cli.call([name, "--help"])
    assert set(re.findall(r"--[\w-]+", command.takes)) <= set(capsys.readouterr().out.split())
