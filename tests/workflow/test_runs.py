import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from breakline.paths import WORKFLOW
from breakline.results.ownership import OwnFiles
from breakline.store.launches import last_given
from harness import BIN, Workflow, is_running, need, wait_for
from workflow.counting import COUNTED, let_go, ran

pytestmark = pytest.mark.slow

# `go` will be a folder: a file would be a new input, and every trial would run again.
GATED = """
    command: echo {n} >> $RAN; echo $$ >> $RAN.{n}; while [ {n} = 2 ] && [ ! -e $OUTSIDE/go ]; do sleep 0.1; done
    matrix: {n: [1, 2, 3]}
"""


def derived_files(campaign):
    paths = (
        path
        for path in campaign.rglob("*")
        if not re.search(r"/(\.|journal/|logs/|used/|study.json)", str(path))
    )
    return {path: path.read_bytes() for path in paths if path.is_file()}


def test_a_study_outside_the_repository_from_file_to_threshold(workflow):
    workflow.write("my studies/check.sh", "test $1 -le 2")
    workflow.write("my studies/size.yaml", COUNTED)
    result = workflow(None, "size", studies="my studies/size.yaml", campaign="1.10")
    assert result.returncode == 0, result.output
    (threshold,) = result.table("thresholds")
    assert [threshold[key] for key in ("axis", "status", "passes_at", "fails_at", "outcome")] == [
        "n",
        "found",
        "2",
        "4",
        "error",
    ]
    assert "n=4: error" in result.output
    assert "passes at n=2, fails with an error at n=4" in result.output
    assert (result.folder / "figures" / "outcomes.pdf").exists()

    first = ran()  # with a control, if the failure came last
    again = workflow(None, "size", studies="my studies/size.yaml", campaign="1.10")
    assert "Nothing to be done" in again.output
    assert "reusing 3 stored trials, NOT measured again. Measured 20" in again.output
    assert ran() == first

    campaign = result.folder.parent
    before = derived_files(campaign)
    for path in before:
        path.rename(aside := workflow.folder / "aside")
        assert not (OwnFiles(campaign).are_all_there() and OwnFiles(result.folder).are_all_there()), path
        aside.rename(path)
    shutil.rmtree(result.folder / "figures")
    assert workflow(None, "size", studies="my studies/size.yaml", campaign="1.10").returncode == 0
    assert derived_files(campaign) == before
    assert ran() == first

    shutil.rmtree(workflow.folder / ".snakemake")  # as when run from another folder
    shutil.rmtree(result.folder / "figures")  # which must not be drawn from the old tables
    workflow.write("my studies/size.yaml", COUNTED.replace("2, 4]", "2, 3, 4]"))
    workflow.write("other.yaml", "command: 'true'")
    changed = workflow(None, "size", studies="other.yaml,my studies/size.yaml", campaign="1.10")
    assert changed.column("fails_at", "thresholds") == ["3"]
    assert "at n=3" in (campaign / "report.html").read_text()
    assert "at n = 3" in (result.folder / "figures/outcomes.txt").read_text()


def test_bad_input_stops_every_study_without_a_traceback(workflow):
    shutil.rmtree(workflow.folder / "results")
    workflow.write("good.yaml", "command: echo x >> $RAN")
    result = workflow("command: 'true'\nlimts: {time: 1s}", studies="good.yaml,study.yaml")
    assert result.returncode == 2
    assert (
        result.output.splitlines()[-1]
        == "breakline: study.yaml:2:1: limts: unknown key 'limts'; did you mean 'limits'?"
    )
    assert "Traceback" not in result.output
    assert not ran()
    assert not (workflow.folder / "results").exists()


def test_a_study_that_cannot_run_stops_no_other_and_is_tried_again_next_time(workflow):
    workflow.write("broken.yaml", "command: ./not-there-yet")
    result = workflow("command: 'true'", studies="broken.yaml,study.yaml")
    assert result.returncode == 1
    assert result.trial["outcome"] == "pass"
    assert "FAILED: broken has no answer for 1 row: the program could not be started" in result.output
    workflow.write("not-there-yet", "#!/bin/sh").chmod(0o755)
    assert workflow(None, studies="broken.yaml,study.yaml").returncode == 0


@pytest.mark.parametrize(
    ("shape", "options"),
    [("threads: 2", []), ("threads: 1", ["--resources", "mem_mb=150"])],
    ids=["cores", "memory"],
)
def test_trials_side_by_side_stay_within_what_was_given(workflow, shape, options):
    study = f"command: exec 9>> $RAN; flock -n 9 && sleep 0.7\nmatrix: {{n: 1..4, {shape}}}\nlimits: {{memory: 100MiB}}"
    result = workflow(
        study, arguments=[workflow.folder / "results/c/study/trials.tsv", *options], jobs_per_shape=4
    )
    assert result.column("outcome") == ["pass"] * 4


def start_gated(workflow):
    process = workflow.start(GATED, jobs_per_shape=1)
    pid = Path(os.environ["RAN"] + ".2")
    return process, int(wait_for(lambda: pid.exists() and pid.read_text()))


def test_an_interrupted_run_can_be_summarised_and_resumed(workflow):
    process, trial = start_gated(workflow)
    partial = workflow(None, arguments=["replot"])
    assert partial.column("outcome") == ["pass"]
    assert partial.column("status", "thresholds") == ["incomplete"]
    os.killpg(process.pid, signal.SIGINT)
    assert workflow.finish(process).returncode != 0
    wait_for(lambda: not is_running(trial))
    let_go()
    result = workflow(GATED, jobs_per_shape=1)
    assert result.returncode == 0, result.output
    assert result.column("outcome") == ["pass", "infrastructure", "pass", "pass"]
    assert ran() == ["1", "2", "2", "3"]


def test_a_run_outlives_a_rival_from_another_folder_and_a_killed_supervisor(workflow, tmp_path_factory):
    process, trial = start_gated(workflow)
    other = tmp_path_factory.mktemp("other")
    rival = Workflow(other)("command: 'true'", results=workflow.folder / "results")
    assert rival.returncode == 2 and "another run is using the campaign" in rival.output
    supervisor = int(subprocess.check_output(["ps", "-o", "ppid=", "-p", str(trial)]))
    os.kill(supervisor, signal.SIGKILL)
    wait_for(lambda: not is_running(trial))
    let_go()
    result = workflow.finish(process)
    assert result.returncode == 0, result.output
    assert result.column("outcome") == ["pass", "infrastructure", "pass", "pass"]


def test_a_full_disk_is_not_the_bug_and_loses_nothing(workflow):
    need(subprocess.run(["unshare", "--mount", "true"]).returncode == 0, "root, to mount a small file system")
    workflow.write(
        "study.yaml",
        """
        command: echo {n} >> $RAN; [ {n} != 2 ] || [ -e freed ] || { cat /dev/zero > results/ballast; exit 1; }
        workdir: shared
        matrix: {n: [1, 2, 3]}
    """,
    )
    (workflow.folder / "results").mkdir(exist_ok=True)
    run = subprocess.list2cmdline(workflow.command(studies="study.yaml", jobs_per_shape=1))
    script = f"mount -t tmpfs -o size=8M small results; {run} && exit 9; rm results/ballast; mkdir freed; {run} && cp -r results kept"
    both = subprocess.run(
        ["unshare", "--mount", "sh", "-c", script], cwd=workflow.folder, capture_output=True, text=True
    )
    assert both.returncode == 0, both.stderr
    assert "No space left on device" in both.stderr
    outcomes = [
        line.split("\t")[1]
        for line in (workflow.folder / "kept/c/study/trials.tsv").read_text().splitlines()[1:]
    ]
    assert [outcome for outcome in outcomes if outcome != "infrastructure"] == ["pass"] * 3
    assert ran().count("1") == 1


def test_another_workflow_can_use_ours_as_a_module(workflow):
    workflow.write("study.yaml", "command: 'true'")
    workflow.write(
        "Snakefile",
        f"""
        module breakline:
            snakefile: "{WORKFLOW / "Snakefile"}"
            config: {{"studies": ["study.yaml"], "campaign": "inner"}}

        use rule * from breakline as breakline_*

        rule count:
            default_target: True
            input: rules.breakline_all.input
            output: "count.txt"
            shell: "wc -l < results/inner/study/trials.tsv > {{output}}"
    """,
    )
    run = subprocess.run(
        [BIN / "snakemake", "--cores", "2"], cwd=workflow.folder, capture_output=True, text=True
    )
    assert run.returncode == 0, run.stderr
    assert (workflow.folder / "count.txt").read_text() == "2\n"


def test_compute_nodes_import_nothing_heavy():
    check = "import sys, breakline.workflow.trials, breakline.trial.watch.agent; print(*sys.modules)"
    loaded = subprocess.check_output(
        [sys.executable, "-c", check], cwd=WORKFLOW / "workflow_scripts", text=True
    ).split()
    assert not {"pandas", "matplotlib", "snakemake", "numpy", "scipy"} & set(loaded)


def test_a_job_that_fails_stops_no_other_study(workflow):
    workflow.write(
        "a.yaml", "command: 'true'\nsearch: {n: 1..3}\nwhen: [{if: 1 // (n - 2) > 5, fidelity: control}]"
    )
    result = workflow(
        "command: 'true'", studies="a.yaml,study.yaml", retries=0, arguments=["--resources", "mem_mb=99"]
    )
    assert (result.returncode, result.trial["outcome"]) == (1, "pass")
    assert "division" in result.output
    assert "Traceback" not in result.output


def test_rows_without_an_answer_are_named(workflow):
    result = workflow.quick("""
        command: "case {flavour} in a) ./absent {size};; b) echo SKIPPED: unfit; exit 77;; esac"
        matrix: {flavour: [a, b, c], size: [small, large], site: here}
    """)
    gaps = [*result.findings["unanswered"], *result.findings["skipped"]]
    assert [(gap["rows"], gap["values"]) for gap in gaps] == [(2, {"flavour": "a"}), (2, {"flavour": "b"})]
    assert "NO ANSWER for 2 rows with flavour=a: " in result.output


def test_the_next_command_runs_the_same_study(workflow, monkeypatch):
    workflow.write("in/s.yaml", "command: 'false'\npresets: {big: {command: 'true'}}")
    monkeypatch.chdir(workflow.folder)
    result = workflow.quick(workflow.folder / "in/s.yaml", preset="big")
    assert "breakline run in/s.yaml --preset big --campaign c-2 --baseline c" in result.output
    monkeypatch.chdir(workflow.folder / "in")
    result = workflow.quick(workflow.folder / "in/s.yaml", preset="big")
    assert (
        f"breakline run s.yaml --preset big --results {workflow.folder}/results --campaign" in result.output
    )


def test_the_next_command_and_explain_keep_the_settings(workflow):
    def breakline(*words):
        done = subprocess.run(
            [BIN / "breakline", *words], cwd=workflow.folder, capture_output=True, text=True
        )
        return done.stdout + done.stderr

    workflow.write("s.yaml", "command: 'echo in $PWD; test -e absent'")
    workflow.write("breakline.yaml", "keep_files: 1MiB")
    (workflow.folder / "fast disk").mkdir()
    breakline("run", "s.yaml", "--set", "scratch=fast disk", "--set", "stacks=false", "--budget", "2nh")
    folder = workflow.folder / "results/default/s"
    typed = {"scratch": str(workflow.folder / "fast disk"), "stacks": "false", "max_node_hours": "2"}
    assert last_given(folder).settings == typed
    breakline("explain", str(folder), "--set", "retries=1")
    assert last_given(folder).settings == typed | {"retries": "1"}

    workflow.write("s.yaml", "command: 'true'")
    said = breakline("run", "s.yaml", "--set", "slurm_extra=--comment 'a b'")
    words = shlex.split(re.search("Next, after an upgrade: breakline (.*)", said)[1])
    assert words[:4] == ["run", "s.yaml", "--set", "slurm_extra=--comment 'a b'"]
    assert "keep_files" not in said and "default-2" in breakline(*words)
    said = breakline(
        "run", "s.yaml", "--set", "slurm_qos=", "--set", "slurm_extra=--export=HF_TOKEN=FAKE123abc,A"
    )
    assert '--set slurm_qos= --set slurm_extra=--export=HF_TOKEN="${HF_TOKEN:?}",A ' in said


def test_the_next_command_keeps_the_baseline_and_the_folder_of_the_trials(workflow, monkeypatch):
    study = workflow.write("in/s.yaml", "command: ./absent")
    monkeypatch.chdir(workflow.folder)
    workflow.quick(study, campaign="a", study_folder=str(workflow.folder))
    result = workflow.quick(study, campaign="b", baseline="a", study_folder=str(workflow.folder))
    assert "breakline run in/s.yaml --set study_folder=. --campaign b --baseline a" in result.output
