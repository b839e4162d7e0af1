import random

import pytest
from scipy import stats

from breakline.analysis.significance import fisher_greater
from breakline.engine.answers.warnings import mixtures, suspect_hosts
from breakline.kinds.threshold.moves import Searched, compare_searches
from breakline.model.records import Fingerprint, Node, Versions
from breakline.search.conclusion import Reading
from breakline.search.space import Hints, Space
from breakline.verdicts.rows import Goal, RowRuns, compare_rows
from search.simulation import search

GOALS = {"t": Goal(lower_is_better=True, tolerance=0.1)}


def noisy(chance, failure_rate=0.0, slowdown=1.0, noise=0.05):
    outcomes = ["crash" if chance.random() < failure_rate else "pass" for _ in range(10)]
    return RowRuns(
        outcomes, {"t": [slowdown * chance.lognormvariate(0, noise) for _ in range(outcomes.count("pass"))]}
    )


def verdicts(pairs):
    return [change.verdict for change in compare_rows(pairs, GOALS)]


def test_fisher_agrees_with_scipy():
    chance = random.Random(0)
    for _ in range(50):
        a, b, c, d = (chance.randint(0, 12) for _ in range(4))
        assert fisher_greater(a, a + b, c, c + d) == pytest.approx(
            stats.fisher_exact([[a, b], [c, d]], "greater").pvalue
        )


def test_the_same_stack_rarely_regresses():
    chance, alarms = random.Random(1), 0
    for _ in range(100):
        rows = [(chance.choice([0, 0, 0.1, 0.5]), 1, chance.choice([0.05, 0.05, 0.2])) for _ in range(50)]
        alarms += "regressed" in verdicts([(noisy(chance, *row), noisy(chance, *row)) for row in rows])
    assert alarms <= 5


def test_a_slowdown_of_thirty_percent_in_one_row_of_fifty_is_caught():
    chance = random.Random(2)
    slowdowns = [1.3] + [1.0] * 49
    caught = sum(
        verdicts([(noisy(chance), noisy(chance, slowdown=factor)) for factor in slowdowns])[0] == "regressed"
        for _ in range(100)
    )
    assert caught >= 95


def test_too_few_runs_say_how_many_would_do():
    (change,) = compare_rows([(RowRuns(["pass"] * 3), RowRuns(["pass", "hang", "hang"]))], {})
    assert change.verdict == "inconclusive"
    repeats = change.repeats_needed
    failures = round(repeats * 2 / 3)
    settled = (RowRuns(["pass"] * repeats), RowRuns(["hang"] * failures + ["pass"] * (repeats - failures)))
    assert compare_rows([settled], {})[0].verdict == "regressed"


def test_a_faster_leak_is_a_regression():
    before, same, faster = (
        RowRuns(["leak"], leaks={"memory": [(0.9 * rate, rate, 1.1 * rate)]}) for rate in (10, 11, 20)
    )
    assert verdicts([(before, same), (before, faster), (faster, before)]) == [
        "unchanged",
        "regressed",
        "improved",
    ]


def searched(outcome_at):
    space = Space(1, 1024)
    return Searched(Reading(space, search(space, outcome_at)[1], Hints()))


def test_chancy_searches_are_not_called_moved_unless_they_did():
    chance = random.Random(3)

    def flaky(onset):
        return searched(lambda value: "hang" if value >= onset and chance.random() < 0.5 else "pass")

    same = [compare_searches(flaky(600), flaky(600), 0.05).verdict for _ in range(30)]
    moved = [compare_searches(flaky(600), flaky(100), 0.05).verdict for _ in range(10)]
    assert same.count("regressed") <= 2
    assert moved.count("regressed") >= 8


def test_a_memory_threshold_may_wobble_and_a_changed_kind_is_reported():
    def from_value(first, kind):
        return searched(lambda value: kind if value >= first else "pass")

    assert compare_searches(from_value(700, "oom"), from_value(695, "oom"), 0.05).verdict == "unchanged"
    assert compare_searches(from_value(700, "oom"), from_value(600, "oom"), 0.05).verdict == "regressed"
    assert (
        "hang before, crash now"
        in compare_searches(from_value(9, "hang"), from_value(9, "crash"), 0.05).reason
    )


def test_a_node_with_another_driver_is_flagged():
    nodes = [Node("a", driver="580"), Node("b", driver="590")]
    fingerprint = Fingerprint("", nodes, Versions("", "", "", "", {}, [], {}))
    assert mixtures([fingerprint]) == ["driver: 580 on a; 590 on b"]


def test_a_host_is_suspected_only_against_runs_of_the_same_size():
    assert "host b: 8 of 8" in suspect_hosts([(["a"], False)] * 8 + [(["b"], True)] * 8)[0]
    assert suspect_hosts([(["a"], False)] * 8 + [(["a", "b"], True)] * 8) == []


def test_one_chancy_row_does_not_excuse_many_that_broke():
    broke, chancy = (
        (RowRuns(["pass"]), RowRuns(["error"] * 4)),
        (RowRuns(["pass"]), RowRuns(["error", "pass", "pass", "error"])),
    )
    assert verdicts([broke] * 5 + [chancy]) == ["regressed"] * 5 + ["inconclusive"]
    assert "regressed" not in verdicts([broke] + [chancy] * 5)


def test_a_new_kind_of_failure_or_leak_beside_the_old_is_a_regression():
    assert verdicts([(RowRuns(["hang"] * 20), RowRuns(["hang"] + ["wrong"] * 19))]) == ["regressed"]
    assert verdicts(
        [tuple(RowRuns(["leak"], leaks={name: [(1, 2, 3)]}) for name in ("descriptors", "memory"))]
    ) == ["regressed"]


def test_a_band_hides_neither_new_failures_nor_a_new_kind():
    chance = random.Random(4)
    sharp = searched(lambda value: "error" if value >= 1000 else "pass")
    for _ in range(10):
        worse = searched(
            lambda value: "error" if value >= 1000 or (value >= 300 and chance.random() < 0.5) else "pass"
        )
        assert (
            compare_searches(sharp, worse, 0.05).verdict in ("regressed", "inconclusive")
            or not worse.is_chancy
        )
    error, wrong = (
        searched(lambda value, kind=kind: kind if value > 300 and chance.random() < 0.5 else "pass")
        for kind in ("error", "wrong")
    )
    assert compare_searches(error, wrong, 0.05).verdict == "regressed"
