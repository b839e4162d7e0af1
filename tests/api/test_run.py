import doctest
import os
import signal
import subprocess
import sys

import pytest

import breakline
from breakline import UserError
from breakline.paths import WORKFLOW
from harness import Result, is_running, wait_for
from workflow.counting import ran

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_manuals_examples():
    failed, tried = doctest.testfile(str(WORKFLOW / "docs/python.md"), module_relative=False)
    assert tried > 10 and not failed


def test_a_regression_is_a_result_and_equals_the_files(quick, workflow, monkeypatch):
    workflow.write("app.sh", 'echo "t=$1.5"; test $1 -le $LIMIT')
    study = {"command": "sh app.sh {n}", "matrix": {"n": range(1, 4), "v": "1e6"}, "metrics": {"t": "t=(.*)"}}
    monkeypatch.setenv("LIMIT", "3")
    old = quick("{command: 'sh app.sh {n}', matrix: {n: 1..3, v: '1e6'}}", campaign="1.10").folder.parent
    (results := workflow.folder / "odd, #: name").mkdir()
    old.rename(results / old.name)
    monkeypatch.setenv("LIMIT", "2")
    result = breakline.run(study, "new", results, baseline="1.10", quiet=True)
    files = Result(0, "", results / "new" / "study")
    assert not result.ok and result.folder == files.folder
    assert list(result.verdicts.verdict) == files.column("verdict", "verdicts")
    assert list(result.trials.columns) == list(files.table("trials")[0])
    assert set(result.trials.t) == {1.5, 2.5, 3.5} and set(files.column("v")) == {"1e6"}
    assert result.findings == files.findings == breakline.load(files.folder).findings


@pytest.mark.parametrize(
    ("study", "options", "message"),
    [
        ({"command": "x", "limts": {}}, {}, "^limts: unknown key"),
        ({"command": "x", "matrix": {"n": [len]}}, {}, "matrix.n: .* cannot stand in a study"),
        ({"command": "x"}, {"name": "../up"}, "rename it"),
        ({"command": "x"}, {"retires": 1}, "did you mean 'retries'"),
        ("missing.yaml", {}, "no study file"),
    ],
)
def test_mistakes_get_a_message_and_leave_nothing(tmp_path, study, options, message):
    with pytest.raises(UserError, match=message):
        breakline.run(study, **options)
    assert list(tmp_path.iterdir()) == []


def test_a_refused_run_never_returns_the_earlier_answer(quick, workflow):
    quick("command: 'true'")
    with pytest.raises(UserError, match=r"^study.yaml:1:\d+: limts: unknown key"):
        breakline.run(workflow.write("study.yaml", "{command: x, limts: 1}").name, "c", quiet=True)
    with pytest.raises(UserError, match=r"there are: results/c/study$"):
        breakline.load("results/c")


def test_an_interrupt_ends_the_trial_and_reaches_the_caller(tmp_path):
    code = "import breakline; breakline.run({'command': 'echo $$ >> $RAN; sleep 100'})"
    process = subprocess.Popen(
        [sys.executable, "-c", code],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    trial = int(wait_for(ran)[0])
    os.kill(process.pid, signal.SIGINT)
    assert process.communicate(timeout=90)[1].endswith("KeyboardInterrupt\n")
    wait_for(lambda: not is_running(trial))
