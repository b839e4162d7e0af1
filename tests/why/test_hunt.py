"""`breakline why -- COMMAND`, with the stages in the place of Snakemake."""

import os
from pathlib import Path

import pytest

from breakline import cli
from breakline.api.launch import Launch
from breakline.errors import UserError
from breakline.kinds.shrink.evidence import counted_failures
from breakline.model.outcomes import Outcome
from breakline.search.cases import Run
from breakline.search.sameness import Failure

FAIL = '{ echo "ERROR: overflow"; exit 1; }'


@pytest.fixture
def why(workflow, monkeypatch, capsys):
    """Hunts the failure of a script. The result has all that was printed, and the last step's findings."""
    results = []

    def run_stages(launch, *_, **__):
        study = Path(launch.overrides["studies"]).absolute()
        results.append(workflow.quick(study, study_folder=str(workflow.folder)))
        return 0

    def run(script, *options, command=("bash", "job.sh")):
        if script:
            workflow.write("job.sh", script)
        status = cli.call(["why", "--campaign", "c", *options, "--", *command])
        result = results[-1]
        result.returncode, result.output = status, capsys.readouterr().out + result.output
        return result

    monkeypatch.chdir(workflow.folder)
    monkeypatch.setattr(Launch, "run", run_stages)
    return run


def thresholds(result):
    smallest = result.findings["smallest"]
    return {axis: smallest["values"][axis] for axis in smallest["matters"]}


def test_it_finds_the_setting_cuts_the_deck_and_raises_nothing(why, workflow):
    workflow.write("in.deck", "title melt\ncells 900\nseed 4242\n")
    script = f"""
        PORT=8080 WIDTH=12
        echo $PORT $WIDTH $1 $(cat in.deck) >> $RAN
        awk '/cells/ && $2 > 300 {{ exit 1 }}' in.deck || {FAIL}
    """
    result = why(script, command=("bash", "job.sh", "40"))
    assert thresholds(result) == {"in.deck:cells": 301}
    assert result.findings["reduced"][0]["values"]["in.deck"] == "lines 2"
    for line in Path(os.environ["RAN"]).read_text().splitlines():
        port, width, argument, *deck = line.split()
        assert port == "8080" and int(width) <= 12 and int(argument) <= 40
        assert "seed" not in deck or deck[-1] == "4242"


def test_short_options_for_a_seed_and_a_port_stay(why):
    script = f"echo $2 $4 >> $RAN\n(($6 > 4)) && {FAIL}\nexit 0\n"
    result = why(script, command=("bash", "job.sh", "-s", "7", "-p", "8080", "-k", "9"))
    assert thresholds(result) == {"k": 5} and "leaves -s 7 and -p 8080 alone" in result.output
    assert set(Path(os.environ["RAN"]).read_text().splitlines()) == {"7 8080"}


@pytest.mark.parametrize(
    "check",
    [
        "((N > ROOM))",  # With less room, any size fails.
        "((ROOM > 9)) || { echo 'ERROR: refused'; exit 2; }; ((N > ROOM))",
        "((N > 200 + ROOM / 3 && ROOM > N / 4))",  # Each moves the other's threshold.
    ],
)
def test_a_setting_that_moves_the_failure_is_held(why, check):
    result = why(f"N=900\nROOM=300\n{check} && {FAIL}\nexit 0\n")
    assert thresholds(result) == {"job.sh:N": 301}, result.output


def test_a_second_call_runs_nothing_and_an_edited_study_is_kept(why, workflow):
    ran, study = Path(os.environ["RAN"]), workflow.folder / "job-why.yaml"
    why(f"N=9\necho >> $RAN\n((N > 4)) && {FAIL}\nexit 0\n")
    before = ran.read_text()
    assert thresholds(why(None)) == {"job.sh:N": 5} and ran.read_text() == before
    study.write_text(edited := study.read_text() + "# mine\n")
    assert "job-why-2.yaml" in why(None).output and study.read_text() == edited


def test_cut_short_it_gives_what_it_has(why):
    result = why(f"N=9000\n((N > 40)) && {FAIL}\nexit 0\n", "--budget", "6")
    assert "incomplete: the smallest case so far" in result.output


def test_a_long_job_needs_a_budget(why):
    with pytest.raises(UserError, match=r"nothing was started.*--budget 36nh"):
        why("echo >> $RAN", "--time", "3h")
    assert not Path(os.environ["RAN"]).exists()


@pytest.mark.parametrize(
    ("script", "status", "words"),
    [("N=5\n", 0, "The job passes"), ("N=5\nno-such-program $N\n", 1, "The job could not run")],
)
def test_without_a_failure_of_the_program_it_stops(why, workflow, script, status, words):
    result = why(script)
    assert result.returncode == status and words in result.output, result.output
    assert not (workflow.folder / "job-why.yaml").exists()


@pytest.mark.parametrize(
    ("file", "condition", "words"),
    [
        ("state.ckpt", "step == 25", "fails again at step 25, so the failure follows the simulation's step"),
        ("state", "++age == 15", "gets past step 15 and fails at 25, so the failure follows the age"),
        ("state.ckpt", "++age == 35", "runs to its end, so the failure follows the age"),
    ],
)
def test_a_restart_tells_the_step_from_the_age(why, file, condition, words):
    script = f"""
        step=0; [ -f {file} ] && read step < {file}
        while ((++step <= 50)); do
            echo "step $step"
            (({condition})) && {FAIL}
            ((step % 10)) || echo $step > {file}
        done
    """
    assert f"Resumed from {file}, it {words}" in why(script).output


def test_reading_old_output_is_no_restart(why):
    assert "Resumed" not in why(f"[ -f out ] && cat out; echo x > out; {FAIL}").output


def test_a_timeout_may_turn_out_a_hang_but_a_hang_is_no_timeout():
    timeout, hang = Failure(Outcome.TIMEOUT), Failure(Outcome.HANG)
    runs = {(0,): [Run(Outcome.TIMEOUT, timeout)], (1,): [Run(Outcome.HANG, hang)]}
    assert counted_failures([timeout], runs) == {timeout, hang}
    assert counted_failures([hang], runs) == {hang}
