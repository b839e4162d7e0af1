"""Conditions on metrics and references, with real processes."""

import subprocess

import pytest

from workflow.counting import ran

DRIFT = """
    command: echo {n} {p} >> $RAN; echo "sum=$(({n} + ({p} == 32) * ({n} / 100)))"
    metrics: {sum: 'sum=(\\d+)'}
    matrix: {p: [32], n: [10, 100, 1000]}
    reference: {p: 64}
    fail_if: {wrong: sum - reference.sum > LIMIT}
"""


def test_changing_a_condition_reruns_nothing_and_the_script_judges_it_too(workflow):
    assert workflow.quick(DRIFT.replace("LIMIT", "0")).column("outcome") == ["pass", "wrong", "wrong"]
    result = workflow.quick(DRIFT.replace("LIMIT", "5"))
    assert result.column("outcome") == ["pass", "pass", "wrong"]
    assert len(ran()) == 2 * 6
    assert result.column("sum", "references") == ["10", "100", "1000"]
    run = subprocess.run(
        ["bash", result.bug_reports() / "wrong.sh"],
        cwd=workflow.folder,
        capture_output=True,
        text=True,
    )
    assert (run.returncode, run.stdout.splitlines()[-1]) == (
        1,
        "REPRODUCED: it gives sum - reference.sum > 5",
    )


@pytest.mark.parametrize("division", ["//", "/"])
def test_whole_metrics_stay_exact(quick, division):
    study = """
        command: echo total=$(( {n} * ({n} - 1) / 2 + {off} ))
        matrix: {n: 1000000003, off: [0, 1]}
        metrics: {total: 'total=(\\d+)'}
        fail_if: {wrong: total != n * (n - 1) DIVIDED 2}
    """
    result = quick(study.replace("DIVIDED", division))
    assert result.column("outcome") == ["pass", "wrong"]
    assert result.column("total", "rows") == ["500000002500000003", "500000002500000004"]
