"""Trials that run at one time, and write to one folder."""

import pytest

pytestmark = pytest.mark.slow

# It fails if another trial has written its file meanwhile, and else above LIMIT.
CLASHING = "command: echo {n} > out.txt; sleep 0.4; test $(cat out.txt) = {n} -a {n} -le LIMIT\n"


def test_rows_that_fail_only_beside_each_other_run_again_in_turn(workflow):
    result = workflow(CLASHING.replace("LIMIT", "9") + "matrix: {n: 1..10}")
    assert result.column("outcome") == ["pass"] * 9 + ["error"], result.output
    assert "they ran side by side and wrote out.txt" in result.output


def test_a_search_side_by_side_is_not_taken_for_a_race(workflow):
    result = workflow(CLASHING.replace("LIMIT", "6") + "search: {n: 1..16}\nparallel: 2\neffort: quick")
    assert [(each["status"], each["fails_at"]) for each in result.table("thresholds")] == [("found", "7")]


def test_failures_that_stand_alone_too_are_kept(workflow):
    result = workflow("command: echo > out.txt; sleep 0.4; test {n} -le 4\nmatrix: {n: 1..10}")
    assert result.column("outcome") == ["pass"] * 4 + ["error"] * 6
    assert "Kept 10 trials that ran side by side and wrote out.txt" in result.output


def test_files_that_trials_leave_are_named(workflow):
    result = workflow("command: touch done.chk\nmatrix: {n: [1]}")
    assert "Its runs left done.chk" in result.output
