"""Metrics as programs print them, with their units."""

import json
import subprocess

import pytest

from breakline.store.printed_metrics import AFTER_ITS_NAME, last_reading
from breakline.trial.judge.known_messages import regex


@pytest.mark.parametrize(
    ("pattern", "log", "text"),
    [
        (r"residual=([0-9.e+-]+)", "residual=1e-3\nresidual=nan\n", "nan"),
        (r"E = (\d\.\d+e[-+]\d+)", "E = 1.0e-03\nE = -Infinity\n", "-Infinity"),
        (r"energy +(\d+\.\d+)", "energy 1.5\nenergy *******\n", "nan"),
        (r"t=(\d+)", "t=3\nthe limit is inf, and x=nan\n", "3"),
        (r"t=(\d+)", "t=nan\nt=4\n", "4"),
    ],
)
def test_a_final_nan_is_the_value(pattern, log, text):
    assert last_reading(regex(pattern), log).text == text


@pytest.mark.parametrize(
    ("printed", "outcome"),
    [
        ("err=0.9 train/err=0.1", "skipped"),
        ("val/err=0.9 train/err=0.1", "skipped"),
        ("err: squared train/err=0.1 train/err=0.9", "wrong"),
        ("rank0.err=0.1 rank1.err=0.9", "wrong"),
        ("err=0.1 final/err=0.1", "pass"),
    ],
)
def test_a_name_that_fits_several_printed_ones_decides_nothing(quick, printed, outcome):
    metrics = {"err": rf"\berr{AFTER_ITS_NAME}"}
    study = {"command": f"echo {printed}", "metrics": metrics, "fail_if": {"wrong": "err > 0.5"}}
    trial = quick(json.dumps(study)).table("trials")[0]
    assert trial["outcome"] == outcome
    assert ("err and " in trial["cause"]) is (outcome == "skipped")


@pytest.mark.parametrize(
    ("better", "before", "after", "verdict"),
    [
        (", better: lower", "900 ms", "3 s", "regressed"),
        (", better: lower", "0.9 s", "900 ms", "unchanged"),
        (", better: lower", "3 s", "3 GB/s", "not_comparable"),
        ("", "10 GB/s", "1000 MB/s", "regressed"),
        ("", "1 GB/s", "10 GB/s", "unchanged"),
        ("", "50 ns/day, 0.5 hours/ns", "10 ns/day, 2.4 hours/ns", "regressed"),
        ("", "50 ns/day", "100 ns/day", "unchanged"),
        ("", "5", "50", "regressed"),
        ("", "50", "5", "regressed"),
        ("", "5", "7", "unchanged"),
        ("", "5", "nan", "not_comparable"),
    ],
)
def test_units_are_read_and_large_moves_count(quick, monkeypatch, better, before, after, verdict):
    study = f"command: echo t=$T\nmetrics: {{t: {{pattern: 't=([0-9.]+)'{better}}}}}"
    monkeypatch.setenv("T", before)
    quick(study, campaign="a")
    monkeypatch.setenv("T", after)
    result = quick(study, campaign="b", baseline="a")
    assert result.column("verdict", "verdicts") == [verdict]
    assert result.returncode == (verdict != "unchanged")


@pytest.mark.parametrize(
    ("printed", "text", "unit"),
    [
        ("1.5s", "1.5", "s"),
        ("12,600 tokens/s", "12600", "tokens/s"),
        ("1,500.25", "1500.25", ""),
        ("1.5D+01", "1.5e+01", ""),
        ("1.25-101", "1.25e-101", ""),
        ("97.5%", "97.5", ""),
        ("0.25, and", "0.25", ""),
        ("3 ms/step", "3", "ms/step"),
        ("40 s/day", "40", ""),
        *((text, text, "") for text in ("0,950", "1234567b", "3d4", "1.2.3", "2nd", "1e-3")),
    ],
)
def test_a_number_is_read_as_programs_print_it(printed, text, unit):
    assert last_reading(regex(r"t=(\S+)"), f"t={printed}\n")[:2] == (text, unit)


def test_a_metric_that_is_no_number_fails_the_gate(quick):
    study = "command: echo t=1,5\nmetrics: {t: {pattern: 't=(.+)', better: lower}}"
    assert "t is '1,5', which is no number" in quick(study, campaign="a").output
    result = quick(study, campaign="b", baseline="a")
    assert (result.returncode, result.column("verdict", "verdicts")) == (1, ["not_comparable"])


def test_trials_of_one_study_are_read_in_one_unit(quick):
    command = "case {n} in 1) echo t=950ms;; 2) echo t=1.2s;; esac"
    result = quick(f"command: {command}\nmatrix: {{n: [1, 2]}}\nmetrics: {{t: 't=(.+)'}}")
    assert result.column("t") == ["950", "1200"]


@pytest.mark.parametrize(
    ("unit", "limit", "outcomes"),
    [
        ("", "1s", "pass slow"),
        (", unit: s", "1", "pass slow"),
        (", unit: ms", "1s", "pass slow"),
        ("", "1000", "pass skipped"),
    ],
)
def test_a_limit_holds_whichever_unit_was_printed_first(quick, unit, limit, outcomes):
    study = f"""
        command: case {{n}} in 1) echo t=950 ms;; 2) echo t=1.2 s;; esac
        matrix: {{n: [1, 2]}}
        metrics: {{t: {{pattern: 't=([0-9.]+)'{unit}}}}}
        fail_if: {{slow: t > {limit}}}
    """
    assert quick(study).column("outcome", "rows") == outcomes.split()


@pytest.mark.parametrize(
    ("printed", "unit", "condition"),
    [
        ("ms", "", "t > 700 or seconds > 30s"),
        ("ms", "", "t > 700ms"),
        ("", ", unit: ms", "t > 700ms"),
        ("minutes", "", "t > 700min"),
        ("MiB", "", "t > 700M"),
        ("MB/s", "", "t > 0.7GB"),
    ],
)
def test_a_metric_meets_the_unit_of_its_own_limit_alone(quick, printed, unit, condition):
    study = f"""
        command: echo t={{n}} {printed}
        matrix: {{n: [700, 701]}}
        metrics: {{t: {{pattern: 't=([0-9.]+)'{unit}}}}}
        fail_if: {{slow: {condition}}}
    """
    assert quick(study).column("outcome", "rows") == ["pass", "slow"]


def test_a_reference_in_another_unit_is_no_obstacle(quick):
    study = """
        command: case {n} in 1) echo t=1.5 s;; 2) echo t=750 ms;; 3) echo t=1600 ms;; esac
        matrix: {n: [1, 2, 3]}
        reference: {n: 1}
        metrics: {t: 't=([0-9.]+)'}
        fail_if: {slow: t > reference.t}
    """
    assert quick(study).column("outcome", "rows") == ["pass", "pass", "slow"]


@pytest.mark.parametrize(("printed", "status"), [("{n} s", 1), ("{n}000 ms", 125), ("{n}s", 125)])
def test_the_reports_script_does_not_judge_what_it_cannot_convert(quick, printed, status):
    study = f"command: echo t={printed}\nmatrix: {{n: [1, 3]}}\nmetrics: {{t: 't=(\\S+)'}}"
    (script,) = quick(study + "\nfail_if: {slow: t > 2s}").bug_reports().glob("*.sh")
    assert subprocess.run(["bash", script], cwd=script.parent, capture_output=True).returncode == status
