"""The gate over many nights, and the table of nights and machines."""

import random
import sys
import time

import pytest

from breakline.commands.history import accept, show_history
from breakline.model.verdicts import Verdict
from breakline.store.archive import export_campaign, import_campaign
from breakline.verdicts.nights import change_over_nights
from breakline.verdicts.rows import Goal
from harness import read_table

TIMED = "command: echo t=$T\nmetrics: {t: {pattern: 't=(\\S+)', better: lower}}"
WITH_A_CARD = """
import runpy, sys
from breakline.trial.watch import gpu
gpu.describe = lambda: {}
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
"""


@pytest.fixture
def nights(quick, monkeypatch):
    count = iter(range(100))

    def night(value, study=TIMED):
        monkeypatch.setenv("T", str(value))
        return quick(study, campaign=f"n{next(count):02}", baseline="history")

    return night


def test_memory_and_a_searchs_times_are_compared(quick, monkeypatch):
    study = "command: sleep $NAP; python -c \"x = b'1' * ($MB << 20); import time; time.sleep(0.1)\"; test {n} -le 3\nsearch: {n: 1..4}\neffort: quick"
    for campaign, nap, megabytes in (("a", "0", "1"), ("b", "1.2", "200")):
        monkeypatch.setenv("NAP", nap)
        monkeypatch.setenv("MB", megabytes)
        result = quick(study, campaign=campaign, **({"baseline": "a"} if campaign == "b" else {}))
    (reason,) = result.column("reason", "verdicts")
    assert result.returncode == 1 and "seconds went" in reason and "peak_memory went" in reason


def test_a_replaced_library_and_a_lowered_limit_are_named(quick, workflow):
    workflow.write("table.so.1", "12")
    study = "command: test {n} -le $(cat table.so.1)\nsearch: {n: 1..16}"
    quick(study, campaign="a")
    workflow.write("table.so.1", "5")
    result = quick(study, campaign="b", baseline="a", prefix=("prlimit", "--nofile=200:"))
    changes = result.findings["comparison"]["stack_changes"]
    assert {each["part"] for each in changes} == {"file table.so.1", "limit ulimit -n"}


def test_a_drift_is_caught_and_stays_a_regression_until_it_is_accepted(nights, workflow, capsys):
    values = [100, 100.5, 99.5, 104, 108.2, 112.5, 117, 117]
    assert [nights(value).returncode for value in values] == [0, 0, 0, 0, 0, 1, 1, 1]
    results = workflow.folder / "results"
    show_history(results)
    assert "study: first bad in n05, and still is" in capsys.readouterr().out
    lines = [each for each in read_table(results / "history.tsv") if each["quantity"] == "t"]
    assert [(each["campaign"], float(each["value"])) for each in lines] == [
        (f"n{at:02}", value) for at, value in enumerate(values)
    ]
    assert all((results / each["evidence"]).is_file() for each in lines)
    assert (results / "history.html").read_text().count("<circle") == 3
    accept(results, "n07")
    time.sleep(1)  # Campaigns are ordered by the second in which they began.
    assert [nights(value).returncode for value in (118, 160)] == [0, 1]


def test_noisy_nights_raise_few_false_alarms():
    rng, alarms = random.Random(5), 0
    for _ in range(400):
        *earlier, now = (rng.lognormvariate(0, 0.15) for _ in range(rng.randint(4, 20)))
        alarms += change_over_nights("t", earlier, now, Goal(True, 0.1), 0.05).verdict is Verdict.REGRESSED
    assert alarms / 400 < 0.05


def test_three_exports_give_the_attribute_that_parts_the_machines(
    quick, workflow, monkeypatch, tmp_path, capsys
):
    cards = {
        "ann": ("GTX 1080", 8, "390.1"),
        "bo": ("Titan X", 12, "384.2"),
        "cy": ("Tesla P100", 16, "410.7"),
    }
    for name, (card, gibibytes, driver) in cards.items():
        monkeypatch.setenv("MEMORY", str(gibibytes))
        described = {"gpu": card, "gpu_memory": gibibytes << 30, "driver": driver}
        prefix = (sys.executable, "-c", WITH_A_CARD.format(described))
        folder = quick("command: test $MEMORY -le 8", campaign=name, prefix=prefix).folder
        export_campaign(folder.parent, tmp_path / f"{name}.tar.xz")
        import_campaign(tmp_path / f"{name}.tar.xz", tmp_path / "pooled", None)
    show_history(tmp_path / "pooled")
    said = capsys.readouterr().out
    assert "fails in bo, cy; passes in ann. Several attributes fit" in said
    assert "decide: gpu_memory (fails at 12 GiB and above, passes at 8 GiB)" in said
    assert all(card in (tmp_path / "pooled/history.html").read_text() for card, *_ in cards.values())


def test_nights_are_compared_in_one_unit(nights, workflow):
    study = "command: echo t=$T\nmetrics: {t: {pattern: 't=([0-9.]+)', better: lower}}"
    values = ("950 ms", "980 ms", "1.01 s", "0.99 s", "3 s")
    assert [nights(value, study).returncode for value in values] == [0, 0, 0, 0, 1]
    show_history(workflow.folder / "results")
    assert "From 0.95 s in n00 to 3 s in n04" in (workflow.folder / "results/history.html").read_text()


def test_doubtful_nights_add_up_and_are_no_noise(nights, workflow, capsys):
    assert [nights(value).returncode for value in (10, 10.8, 10, 14, 14, 14)] == [0, 0, 0, 0, 1, 1]
    show_history(workflow.folder / "results")
    assert "first bad in n03" in capsys.readouterr().out


def test_one_lucky_night_makes_no_usual_one_a_regression(nights):
    assert [nights(value).returncode for value in (10, 8.8, 10, 10)] == [0, 0, 0, 0]


def test_a_renamed_study_that_fails_is_no_first_night(quick, workflow, capsys):
    assert quick("command: 'false'", name="known", campaign="a", baseline="history").returncode == 0
    for campaign in "bc":
        assert (
            quick("command: 'false'", name="renamed", campaign=campaign, baseline="history").returncode == 1
        )
    accept(workflow.folder / "results", "c")
    time.sleep(1)
    assert quick("command: 'false'", name="renamed", campaign="d", baseline="history").returncode == 0
    show_history(workflow.folder / "results")
    assert "fails, not comparable, accepted" in (workflow.folder / "results/history.html").read_text()


def test_imported_nights_keep_their_verdicts(nights, tmp_path, capsys):
    for value in (10, 20):
        folder = nights(value).folder.parent
        export_campaign(folder, tmp_path / f"{value}.tar.xz")
        import_campaign(tmp_path / f"{value}.tar.xz", tmp_path / "pooled", f"z{99 - value}")
        time.sleep(1)
    show_history(tmp_path / "pooled")
    assert "first bad in z79, and still is" in capsys.readouterr().out
