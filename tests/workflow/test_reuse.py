"""Which trials run again."""

import pytest

from breakline.store.journal import journal_files
from workflow.counting import COUNTED, ran


def test_only_what_changed_runs_again(quick, workflow):
    workflow.write("check.sh", "echo odd result")
    quick(COUNTED)
    wider = COUNTED.replace("4]", "4, 8]")
    assert quick(wider).column("n") == ran() == ["1", "2", "4", "8"]
    assert quick(wider + "    patterns: {wrong: odd}").column("outcome") == ["wrong"] * 4
    assert len(ran()) == 4
    workflow.write("check.sh", "exit 1")
    assert quick(COUNTED).column("outcome") == ["error"] * 3
    assert len(ran()) == 7
    quick(COUNTED, campaign="other")
    assert len(ran()) == 10


@pytest.mark.parametrize(
    "command",
    ["python $PWD/app.py", 'python "${PWD}"/app.py', "python $APP", "python -m app", "python -m pkg.app"],
)
def test_an_edit_is_seen_however_the_script_is_named(quick, workflow, command):
    for status, outcome in ((10, "error"), (0, "pass")):
        for name in ("app.py", "pkg/app.py"):
            workflow.write(name, f"raise SystemExit({status})")
        assert quick(f"command: {command}\nenv: {{APP: app.py}}").trial["outcome"] == outcome


def test_a_passing_fault_is_retried_a_bounded_number_of_times(quick, workflow):
    result = quick("command: echo x >> $RAN; echo GPU has fallen off the bus; exit 1", retries=2)
    assert result.column("outcome") == ["infrastructure"] * 3
    assert result.column("status", "thresholds") == ["incomplete"]
    assert result.returncode == 1


def test_a_record_torn_in_mid_write_costs_only_that_trial(quick, workflow):
    workflow.write("check.sh", "true")
    (journal,) = journal_files(quick(COUNTED).folder)
    journal.write_bytes(journal.read_bytes()[:-25])
    assert quick(COUNTED).column("outcome") == ["pass", "pass", "infrastructure", "pass"]
    assert ran() == ["1", "2", "4", "4"]


@pytest.mark.parametrize(
    "study", ["command: cd sub && sh x.sh", "build: cat sub/*.sh > {build}/all\ncommand: sh {build}/all"]
)
def test_a_source_behind_a_cd_or_a_glob_is_an_input(quick, workflow, study):
    for text, outcome in (("true", "pass"), ("false", "error")):
        workflow.write("sub/x.sh", text)
        assert quick(study).trial["outcome"] == outcome


def test_a_script_that_edits_itself_harms_no_later_trial(quick, workflow):
    workflow.write("x.sh", "true")
    result = quick("command: sh x.sh && sed -i s/true/false/ x.sh\nmatrix: {n: 1..3}")
    assert result.column("outcome") == ["pass"] * 3 and (workflow.folder / "x.sh").read_text() == "true"


def test_axes_that_vary_together_are_not_taken_for_repeats(quick):
    result = quick("command: test {size} = 10\nmatrix:\n  blocks, size: [[1, 10], [1, 20], [2, 10], [2, 20]]")
    assert result.column("status", "thresholds") == ["all_pass", "all_fail"]
