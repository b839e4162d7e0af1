"""What trials tell beyond their verdict saves time, and never changes the answer."""

import random
import re
from itertools import pairwise
from statistics import median
from unittest import mock

import node_hours
import pytest
from search_trials import HINTS, find_taking_time
from untidy_programs import KINDS, Program, coin, up_to

import breakline
from breakline.api import functions
from breakline.kinds.choosing import ChoosingRow
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End
from breakline.study.matrix import Matrix


@pytest.mark.parametrize(
    ("title", "most"),
    [
        ("It fails in its first 2%, and a pass takes an hour", 0.2),
        ("The same, and a pass takes 2 + n/16 s", 0.45),
        ("It fails in its first 2% of an hour, and at its end from a smaller `n`", 1.3),
        ("Memory grows with `n` until it meets the limit", 0.85),
        ("The same, with 0.3% of noise in the measurement", 1.3),
        ("The message holds a number that grows with `n`, and its limit", 0.95),
        ("`k * n^2` or `k * n^3` overflows", 1.0),
    ],
)
def test_the_threshold_is_exact_at_a_share_of_the_cost_by_hand(title, most):
    ratios, exact, _ = zip(*(node_hours.attempt(title, seed) for seed in range(25)), strict=True)
    assert all(exact) and median(ratios) <= most


def working(seconds):
    """Return a command that shows progress for so long, silently and at little cost."""
    return f"timeout {seconds} sh -c 'while sleep 0.1; do echo >> work; done'"


@pytest.mark.slow
def test_long_passes_are_ended_early_but_the_boundary_runs_whole(quick):
    result = quick(
        f"command: test {{n}} -le 21 || exit 3; {working(5)}; true\nsearch: {{n: 20..27}}\neffort: quick\nexpected_failures: true"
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
    from breakline.engine.running import expectations

    monkeypatch.setattr(expectations, "_WORTH_SAVING", 0)
    study = "command: test {n} -le $LIMIT\nsearch: {n: 1..10**9}"
    monkeypatch.setenv("LIMIT", "123456")
    first, again = quick(study, campaign="first"), quick(study, campaign="again")
    assert len(again.table("trials")) < 0.7 * len(first.table("trials"))
    monkeypatch.setenv("LIMIT", "777")
    assert quick(study, campaign="moved").column("fails_at", "thresholds") == ["778"]


def simulated(monkeypatch, program, **study):
    monkeypatch.setattr(Matrix, "is_supervised", True)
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


def test_a_shrink_aims_by_the_numbers_in_the_message():
    def program(says):
        def run(n, threads):
            if n <= 654_321:
                return {"seconds": 30}
            said = f"needs {24 * n + 7} entries, but has only {24 * 654_321 + 9}" if says else "too many"
            return Diagnosis(Outcome.ERROR, said, quoted=said)

        return breakline.find(run, shrink={"n": "1..10**9", "threads": "1..8"})

    aimed, blind = program(says=True), program(says=False)
    assert aimed.findings["smallest"]["values"] == blind.findings["smallest"]["values"]
    assert aimed.findings["spent"]["node_hours"] < 0.8 * blind.findings["spent"]["node_hours"]


def test_nothing_is_predicted_where_only_short_trials_passed(monkeypatch):
    result = simulated(monkeypatch, node_hours.Program(614, lambda _: 3600, fails_after=0.02))
    assert [result.predict(n=n) for n in (1, 30, 613, 700)] == ["pass", None, "pass", "hang"]
    assert "only short runs between n=1 and 613" in result.headline
    assert "no trial ran to its end" in result.findings["law_note"]


def test_each_row_has_its_own_stretch_of_short_runs():
    def program(n, w):
        return (72, "crash", "") if n * w > 65_479 else (3600, "pass", "")

    result = supervised(program, matrix={"w": [2, 8]})
    for w, own in result.trials.query("outcome == 'pass'").groupby("w"):
        low, high = max(pairwise(sorted(set(own["n"]))), key=lambda pair: pair[1] / pair[0])
        said = re.search(rf"between n=([\d,]+) and ([\d,]+) with w={w}", result.headline.replace(",", ""))
        assert high < 8 * low or int(said[1]) <= low < high <= int(said[2])


@pytest.mark.slow
def test_a_figure_tells_trials_that_ended_early_from_skipped_ones():
    from breakline.report.figures.studies import study_charts
    from breakline.report.study_results import StudyResults

    result = supervised(lambda n: (72, "crash", "") if n > 2**16 else (3600, "pass", ""))
    keys = {chart.name: list(chart.keys) for chart in study_charts(StudyResults(result._answer))}
    assert all("ended early" in keys[name] and "skipped" not in keys[name] for name in ("outcomes", "law"))


@pytest.mark.slow
@pytest.mark.parametrize("progress", ["", "progress: step (\\d+)\n"])
def test_a_trial_is_not_ended_before_it_has_got_as_far_as_the_failures(quick, progress):
    """A pass takes its first step long after a failure ends, and so the time alone would end it."""
    failing = "echo step 1; sleep 1.2; echo broken; exit 3"
    passing = f"{working(5.5)}; echo step 2; {working(4)}; true"
    command = f"if test {{n}} -gt 21; then {failing}; fi; {passing}"
    study = f"command: {command}\n{progress}search: {{n: 20..23}}\neffort: quick\nexpected_failures: true"
    early = [each for each in quick(study).table("trials") if each["cause"].startswith("ended early")]
    assert early and all(5.5 <= float(each["seconds"]) < 9 for each in early)


@pytest.mark.parametrize("word", ["A window of 3", "A real axis", "All but the multiples"])
def test_early_ends_hide_nothing_that_strikes_early_or_is_refused_late(word):
    (make,) = (make for title, make in KINDS.items() if word in title)
    for program in map(make, map(random.Random, range(8))):
        table = find_taking_time(program, "hour", 0.02).thresholds.astype(object)
        assert program.grade(table.where(table.notna(), None).to_dict("records")) == "right"


def test_a_remainder_of_another_axis_is_found_where_checks_are_rationed():
    for program in map(KINDS["n % batch == 1, in three rows"], map(random.Random, range(8))):
        assert program.is_right(find_taking_time(program, "linear").thresholds.to_dict("records"))


def supervised(program, **study):
    """The program returns its seconds, its outcome and its message."""

    def run(_, trial):
        seconds, outcome, said = program(**trial.values)
        if seconds > trial.early_end.seconds:
            return End(seconds=trial.early_end.seconds, ended_early=True), ""
        return End(seconds=seconds, returned=Diagnosis(Outcome(outcome), said, quoted=said)), ""

    with node_hours.supervised_by(run):
        return breakline.find(lambda **_: None, search={"n": "1..2**24"}, **study)


def test_a_search_aims_at_the_memory_of_the_gpu():
    def run(_, trial):
        n = trial.values["n"]
        ending, used = Diagnosis(Outcome.OOM if n > 54_321 else Outcome.PASS), min(n, 54_321) * 2**20
        return End(seconds=2 + n / 16, returned=ending, series={"gpu_memory": [used]}), ""

    def tried_with(card):
        with node_hours.supervised_by(run), mock.patch.object(ChoosingRow, "_least", lambda *_: card):
            result = breakline.find(lambda n: None, search={"n": "1..2**24"})
        assert list(result.thresholds["fails_at"]) == [54_322]
        return list(result.trials["n"])

    aimed, blind = tried_with(54_321 * 2**20 + 5), tried_with(0)
    assert next(n for n in aimed if n > 54_321) == 54_322 and sum(aimed) < 0.7 * sum(blind)


@pytest.mark.parametrize("room", [62_370, 1_234_567, 9_876_543])
def test_a_guess_that_hits_is_checked_on_its_passing_side(room):
    def program(n):
        needs = (32 if n % 2 else 24) * n
        return 2 + n / 16, "error" if needs > room else "pass", f"needs {needs} of {room}" * (needs > room)

    assert list(supervised(program).thresholds["status"]) != ["found"]


@pytest.mark.parametrize("hint", HINTS)
def test_a_ragged_zone_below_a_foretold_limit_is_seldom_taken_for_a_step(hint):
    """The budget ends each search soon after it could have missed the zone."""
    statuses = []
    for program in map(KINDS["A ragged zone"], map(random.Random, range(30))):
        result = find_taking_time(program, "linear", hint=hint, budget={"trials": 90})
        statuses.append(result.thresholds["status"][0])
    assert statuses.count("found") <= 2


def test_a_ragged_zone_below_an_overflow_is_seldom_taken_for_a_step():
    statuses = []
    for seed, (multiple, power) in enumerate([(1, 2), (2, 2), (3, 2), (4, 2), (8, 2), (1, 3)] * 4):
        first = next(n for n in range(2**17) if multiple * n**power >= 2**31)

        def passes(n, first=first, seed=seed):
            return n < 0.9 * first or (n < first and coin(seed, n) > 0.5)

        result = find_taking_time(Program(passes, None, up_to(2**24)), "linear", budget={"trials": 70})
        statuses.append(result.thresholds["status"][0])
    assert statuses.count("found") <= 2


def test_a_row_that_the_others_predict_is_checked_on_both_sides():
    study = up_to(2**24) | {"matrix": {"m": [1, 2, 8]}}
    trials = find_taking_time(Program(lambda n, m: n * m < 800_000, None, study), "linear").trials
    near = trials[(trials["m"] == 8) & trials["n"].between(90_000, 110_000)]
    assert near.groupby("outcome")["n"].nunique().min() >= 4


@pytest.mark.parametrize("first", [190_001, 777_777, 3_000_001])
def test_round_values_run_whole_once_short_runs_have_misled(first):
    def program(n):
        return (72, "crash", "") if n >= first else (3600, "wrong" if n > 8 and n % 8 else "pass", "")

    assert "wrong" not in {supervised(program).predict(n=n) for n in (64, 4096)}


def test_a_single_step_in_a_range_of_two_brackets_is_no_rule():
    search = {"n": {"min": 42_072, "max": 42_499, "precision": "1%"}}
    assert list(breakline.find(lambda n: n < 42_498, search=search).thresholds["status"]) == ["found"]
