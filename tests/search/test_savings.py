"""What trials tell beyond their verdict saves time, and never changes the answer."""

from itertools import pairwise
from statistics import median

import node_hours
import pytest

import breakline
from breakline.api import functions


@pytest.mark.parametrize(
    ("title", "most"),
    [
        ("It fails in its first 2%, and a pass takes an hour", 0.2),
        ("The same, and a pass takes 2 + n/16 s", 0.45),
        ("It fails in its first 2% of an hour, and at its end from a smaller `n`", 1.3),
        ("Memory grows with `n` until it meets the limit", 0.6),
        ("The same, with 0.3% of noise in the measurement", 1.3),
        ("The message holds a number that grows with `n`, and its limit", 0.6),
        ("`k * n^2` or `k * n^3` overflows", 0.8),
    ],
)
def test_the_threshold_is_exact_at_a_share_of_the_cost_by_hand(title, most):
    ratios, exact, _ = zip(*(node_hours.attempt(title, seed) for seed in range(7)), strict=True)
    assert all(exact) and median(ratios) <= most


@pytest.mark.slow
def test_long_passes_are_ended_early_but_the_boundary_runs_whole(quick):
    result = quick(
        "command: test {n} -le 21 || exit 3; timeout 5 md5sum /dev/zero; true\nsearch: {n: 20..27}\neffort: quick\nexpected_failures: true"
    )
    trials = result.table("trials")
    early = [each for each in trials if each["cause"].startswith("ended early")]
    assert (result.column("passes_at", "thresholds"), result.column("fails_at", "thresholds")) == (
        ["21"],
        ["22"],
    )
    assert early and all(each["outcome"] == "skipped" and float(each["seconds"]) < 4.5 for each in early)
    assert any(each["n"] == "21" and each["outcome"] == "pass" for each in trials)


def test_a_search_starts_from_the_boundary_of_an_earlier_campaign(quick, monkeypatch):
    from breakline.engine.answers import baseline

    monkeypatch.setattr(baseline, "_WORTH_SAVING", 0)
    study = "command: test {n} -le $LIMIT\nsearch: {n: 1..10**9}"
    monkeypatch.setenv("LIMIT", "123456")
    first, again = quick(study, campaign="first"), quick(study, campaign="again")
    assert len(again.table("trials")) < 0.7 * len(first.table("trials"))
    monkeypatch.setenv("LIMIT", "777")
    assert quick(study, campaign="moved").column("fails_at", "thresholds") == ["778"]


def simulated(monkeypatch, program, **study):
    monkeypatch.setattr(functions._FunctionRunner, "_call", program.run)
    return breakline.find(lambda n: None, search={"n": "1..10000"}, **study)


def test_no_trial_is_ended_early_in_the_users_own_folder(monkeypatch):
    program = node_hours.Program(614, lambda _: 3600, fails_after=0.02)
    assert "skipped" in set(simulated(monkeypatch, program).trials["outcome"])
    assert "skipped" not in set(simulated(monkeypatch, program, workdir="shared").trials["outcome"])


def test_the_untested_stretch_lies_between_whole_runs(monkeypatch):
    result = simulated(monkeypatch, node_hours.Program(614, lambda _: 3600, fails_after=0.02))
    whole = sorted(set(result.trials.query("outcome == 'pass'")["n"]))
    low, high = max(pairwise(whole), key=lambda pair: (pair[1] + 1) / (pair[0] + 1))
    assert f"from {low} to {high} among the passes" in result.thresholds["note"][0]


@pytest.mark.slow
def test_a_search_with_a_baseline_runs_whole_and_finds_late_failures(quick, monkeypatch):
    study = "command: test {n} -le 21 || exit 3; sleep $NAP; test -z $LATE || test {n} = 21 -o {n} = 16\nsearch: {n: 16..27}\neffort: quick"
    monkeypatch.setenv("NAP", "0")
    quick(study, campaign="a")
    monkeypatch.setenv("NAP", "4.5")
    monkeypatch.setenv("LATE", "1")
    result = quick(study + "\nbudget: {trials: 7}", campaign="b", baseline="a")
    assert "skipped" not in result.column("outcome") and result.column("verdict", "verdicts") == ["regressed"]


@pytest.mark.parametrize("cost", [{}, {"cost": "2 + n / 16"}])
def test_the_headline_quotes_the_message_at_the_boundary(cost):
    def program(n):
        if n > 4100:
            raise ValueError(f"needs {24 * n} of 100000 bytes")

    assert f"needs {24 * 4101} of" in breakline.find(program, search={"n": "1..10000"}, **cost).headline
