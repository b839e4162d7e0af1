"""Budgets in node-hours, with real processes."""

import json
import os
import time

import pytest

from breakline.store.store import Store
from workflow.counting import ran

SECOND = 1 / 3600


def seconds(result):
    return result.findings["spent"]["node_hours"] / SECOND


@pytest.mark.slow
def test_a_budget_ends_a_search_with_its_bracket_and_a_larger_one_goes_on(quick):
    study = (
        "command: sleep 0.3; test {n} -lt 700\nsearch: {n: 1..1000}\neffort: quick\nbudget: {node_hours: %f}"
    )
    first = quick(study % (3 * SECOND))
    (line,) = first.table("thresholds")
    assert first.returncode == 0 and 1.5 < seconds(first) <= 3, first.output
    assert line["status"] == "incomplete" and int(line["passes_at"]) < 700 <= int(line["fails_at"])
    assert "Finishing would take about" in first.output
    spent, ids = first.findings["spent"], first.column("trial_id")
    assert quick(study % (3 * SECOND)).findings["spent"] == spent
    raised = quick(study % 1)
    assert raised.column("fails_at", "thresholds") == ["700"] and "Finishing" not in raised.output
    assert raised.column("trial_id")[: len(ids)] == ids


@pytest.mark.slow
def test_a_trial_that_outlasts_the_budget_is_ended_and_is_no_evidence(quick):
    result = quick(f"command: sleep 60\nbudget: {{node_hours: {2 * SECOND}}}")
    assert result.returncode == 1 and "the budget ran out" in result.output
    assert result.column("outcome") == ["infrastructure"] and seconds(result) <= 2.5


@pytest.mark.slow
def test_builds_and_trials_that_no_longer_count_are_spent_too(quick):
    quick("command: sleep 0.5")
    result = quick("command: 'true'\nbuild: sleep 2.1")
    assert result.findings["spent"]["trials"] == 2 and seconds(result) > 2.6


def test_a_killed_job_has_spent_until_its_last_sign_of_life(quick):
    folder = quick("command: 'true'").folder
    start = {"type": "start", "id": "x", "key": "k", "values": {}, "started": time.time() - 4000, "nodes": 8}
    (folder / "journal" / "lost.jsonl").write_text(json.dumps(start) + "\n")
    (claim := folder / "journal" / ".lost@elsewhere-1-1-abc").touch()
    os.utime(claim, (start["started"] + 1800,) * 2)
    assert Store.open(folder).spending.spent.node_hours == pytest.approx(4, rel=0.01)


@pytest.mark.slow
def test_max_node_hours_holds_for_all_studies_of_a_run(workflow):
    for name in "ab":
        workflow.write(
            f"{name}.yaml", "command: sleep 0.5; echo {n} >> $RAN\nmatrix: {n: 1..40}\nlimits: {time: 1h}"
        )
    result = workflow(None, "a", studies="a.yaml,b.yaml", max_node_hours=f"{5 * SECOND:f}")
    assert result.returncode == 1 and "max_node_hours" in result.output
    assert 4 <= len(ran()) <= 10
