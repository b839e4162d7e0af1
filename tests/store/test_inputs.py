"""No stored answer outlives a change to a file that its command read, and no other change costs a trial."""

import os
import time

import pytest

from harness import Workflow, meanwhile


def ids(result):
    return result.column("trial_id")


@pytest.mark.parametrize(
    "command",
    ['"FOLDER/app"', '"$PWD/app"', "sh 'my prog.sh'", 'sh "my prog.sh"', r"sh my\ prog.sh", 'sh -c "sh \'my prog.sh\'"'],
)  # fmt: skip
def test_an_edit_is_seen_in_a_path_with_spaces(tmp_path, command):
    workflow = Workflow(tmp_path / "my dir")
    study = f"command: |\n  {command.replace('FOLDER', str(workflow.folder))}"
    for status, outcome in ((1, "error"), (0, "pass")):
        for name in ("app", "my prog.sh"):
            workflow.write(name, f"#!/bin/sh\nexit {status}").chmod(0o755)
        assert workflow.quick(study).trial["outcome"] == outcome


@pytest.mark.parametrize(
    "study",
    [
        "command: sed s/@N@/{n}/ in.tmpl > in{n}.sh && sh in{n}.sh",
        "command: f() { . ./${1#*=}; }; f --deck=in.tmpl",
        "command: cat *.tmpl | sh",
        "command: cat i?.tmp[a-z] | sh",
        "command: cat in.{tmpl,other} | sh",
        "command: eval `cat in.tmpl`",
        "command: D=in; sh $D.tmpl",
        "command: echo true | grep -q -fin.tmpl",
        "command: sh $DECK\nenv: {DECK: in.tmpl}",
        "command: sh {build}/made\nbuild: cp in.tmpl {build}/made",
    ],
)
def test_a_data_file_is_an_input(quick, workflow, study):
    found = []
    workflow.write("in.other", "")
    for text in ("true", "true", "false", "true"):
        workflow.write("in.tmpl", text)
        found.append(quick(f"{study}\nmatrix: {{n: 1}}").trial)
    assert [trial["outcome"] for trial in found] == ["pass", "pass", "error", "pass"]
    assert found[0] == found[1] == found[3]


@pytest.mark.parametrize(
    "command", ["pushd b; sh deck", "(cd a); cd b && sh deck", "cd a; cd ../b; sh deck", "make -C b"]
)
def test_an_input_in_a_folder_that_the_command_enters(quick, workflow, command):
    workflow.write("a/other", "")
    for text, outcome in (("true", "pass"), ("false", "error")):
        workflow.write("b/deck", text)
        workflow.write("b/Makefile", f"all: ; {text}")
        assert quick(f"command: {command}").trial["outcome"] == outcome


def test_a_file_that_the_command_edits_in_place_is_still_an_input(quick, workflow):
    study = "command: sed -i s/@N@/{n}/ deck && sh deck\nmatrix: {n: 1..3}"
    for limit, outcomes in ((1, "pass error error"), (2, "pass pass error")):
        workflow.write("deck", f"test @N@ -le {limit}")
        assert quick(study).column("outcome") == outcomes.split()


def test_a_file_that_appears_or_goes_is_a_change(quick, workflow):
    study = "command: grep -qs yes answer"
    assert quick(study).trial["outcome"] == "error"
    path = workflow.write("answer", "yes")
    assert quick(study).trial["outcome"] == "pass"
    path.unlink()
    assert quick(study).trial["outcome"] == "error"


def test_only_the_rows_that_read_a_file_run_again(quick, workflow):
    study = "command: sh deck{n}.in\nmatrix: {n: 1..3}"
    for n in (1, 2, 3):
        workflow.write(f"deck{n}.in", "true")
    first = ids(quick(study))
    workflow.write("deck2.in", "false")
    second = quick(study)
    assert second.column("outcome") == ["pass", "error", "pass"] and ids(second)[::2] == first[::2]


@pytest.mark.parametrize("exists", [False, True])
@pytest.mark.parametrize(
    "command", ["date +%N | tee out.txt", "date +%N | dd of=out.txt", "date +%N >> out.txt"]
)
def test_what_the_command_writes_is_no_input(quick, workflow, command, exists):
    if exists:
        workflow.write("out.txt", "from before")
    study = f"command: {command}\nmatrix: {{n: 1..3}}"
    first = quick(study)
    assert first.column("outcome") == ["pass"] * 3
    workflow.write("out.txt", "from a run by hand")
    assert ids(quick(study)) == ids(first)


def test_a_file_edited_during_a_run_mixes_no_contents(quick, workflow):
    workflow.write("deck.in", "true")
    study = "command: sh deck.in; status=$?; test {n} != 2 || $MEANWHILE; exit $status\nmatrix: {n: 1..3}"
    with meanwhile(lambda: workflow.write("deck.in", "false")):
        result = quick(study)
    assert result.column("status", "thresholds") == ["all_fail"] and "deck.in changed" in result.output
    assert set(result.column("outcome")) == {"error"}


def test_a_huge_file_is_not_read_through(quick, workflow):
    with (huge := workflow.folder / "mesh.h5").open("wb") as file:
        file.truncate(2**42)  # reading it would outlast any patience
    study = "command: head -c 1 mesh.h5"
    first = ids(quick(study))
    assert ids(quick(study)) == first
    os.utime(huge, (time.time() - 9,) * 2)
    assert ids(quick(study)) != first
    huge.unlink()


def test_what_changes_by_itself_is_no_input(quick):
    study = "command: cat /proc/meminfo /proc/self/stat; head -c 9 /dev/urandom | od"
    assert ids(quick(study)) == ids(quick(study))
