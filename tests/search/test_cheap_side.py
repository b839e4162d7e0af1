"""Where trials take time, a search starts from the cheap side and stops soon after its answer."""

import random

import pytest

import breakline


def taking_time(fails, size=lambda n, **_: n):
    def run(**case):
        return {"seconds": 2 + size(**case) / 16, "outcome": "crash" if fails(**case) else "pass"}

    return run


@pytest.mark.parametrize("limit", [5000, 123_456, 30_000_000])
def test_a_frontier_is_met_from_the_cheap_side(limit):
    program = taking_time(lambda a, b: a * b > limit, lambda a, b: a * b)
    result = breakline.find(program, search={"a": "1..2**20", "b": "1..2**20"})
    (cut,) = result.findings["frontier"]["cuts"]
    assert cut["quantity"] == "a*b" and cut["passes_to"] <= limit < cut["fails_from"]
    assert max(result.trials["a"] * result.trials["b"]) < 16 * limit
    assert result.findings["frontier"]["is_cut_short"] and "not tried far beyond" in result.headline
    assert result.predict(a=2**19, b=2**19) is None


@pytest.mark.parametrize(
    "fails", [lambda a, b: a > 1000 or b > 77, lambda a, b: b > 40 * a, lambda a, b: 3 * a + 40 * b > 10**5]
)
def test_a_frontier_is_the_same_where_trials_take_time(fails):
    search = {"a": "1..2**16", "b": "1..2**16"}
    timed = breakline.find(taking_time(fails, lambda a, b: a * b), search=search).findings["frontier"]
    free = breakline.find(lambda a, b: not fails(a, b), search=search).findings["frontier"]
    assert [cut["quantity"] for cut in timed["cuts"]] == [cut["quantity"] for cut in free["cuts"]] != []


RELEASES = {"v": [f"1.{minor}.0" for minor in range(10, 40)], "n": "1..2**30"}


def test_a_regression_is_met_from_the_cheap_side():
    result = breakline.find(taking_time(lambda v, n: v >= "1.23.0" and n > 54_321), search=RELEASES)
    assert result.findings["first_bad"] == "1.23.0"
    assert result.findings["version_changes"][0]["at"] == {"n": 54_322}
    assert max(result.trials["n"]) == 2**16 == result.findings["not_tried"][0]["above"]


def test_a_failure_of_small_sizes_in_all_versions_does_not_hide_a_fix():
    program = taking_time(lambda v, n: n < 5 or (v < "1.23.0" and n > 54_321))
    assert breakline.find(program, search=RELEASES).findings["fixed_in"] == "1.23.0"


def stepping(at, factor=4):
    return lambda n: {"seconds": (2 + n / 16) * (factor if n > at else 1)}


def test_a_cliff_is_met_from_the_cheap_side():
    result = breakline.find(stepping(54_321), search={"n": "1..2**30"}, cliff="seconds")
    (cliff,) = result.findings["cliffs"]
    assert cliff["passes_at"] <= 54_321 < cliff["fails_at"] < 55_000 and result.ok
    assert max(result.trials["n"]) == 2**17 == result.findings["not_tried"][0]["above"]


def test_a_scan_without_a_cliff_reaches_the_top():
    result = breakline.find(stepping(1, 1), search={"n": "1..2**20"}, cliff="seconds")
    assert result.headline.startswith("no cliff") and max(result.trials["n"]) == 2**20


def test_a_cliff_above_all_that_the_baseline_tried_is_no_regression():
    from breakline.engine.answers.verdicts import verdicts

    old, new = (
        breakline.find(stepping(at), search={"n": "1..2**24"}, cliff="seconds")._answer.inquiry.store
        for at in (5000, 500_000)
    )
    assert [each.change.verdict for each in verdicts(old, new)] == ["improved"]


@pytest.mark.parametrize("trials", [5, 12, 25, 30, 45])
@pytest.mark.parametrize(
    "study",
    [
        {"search": {"n": "1..2**40", "m": "1..9"}},
        {"search": {"n": "1..2**40", "m": ["1.0.0", "1.1.0", "1.2.0"]}},
        {"search": {"n": "1..2**40"}, "matrix": {"m": 1}, "cliff": "seconds"},
    ],
    ids=["frontier", "versions", "cliff"],
)
def test_a_budget_that_ends_on_the_way_up_leaves_no_answer(study, trials):
    def program(n, m):
        return {"seconds": 2 + n / 16, "outcome": "crash" if n > 2**39 else "pass"}

    result = breakline.find(program, **study, budget={"trials": trials})
    if max(result.trials["n"]) < 2**39:
        assert set(result.thresholds["status"]) == {"incomplete"}


def test_a_function_is_not_given_the_top_for_a_short_look():
    result = breakline.find(
        lambda n: {"seconds": 60 + n / 16, "outcome": "crash" if n > 5000 else "pass"},
        search={"n": "1..2**30"},
    )
    assert max(result.trials["n"]) == 8192


@pytest.mark.parametrize("unit", [8, 64])
def test_a_climb_goes_round_excluded_ends(unit):
    for rng in map(random.Random, range(20)):
        low, top = rng.choice([1, 301]), rng.choice([1001, 5003, 10**5 + 1])
        first = rng.randrange(400, top - 64)
        result = breakline.find(
            taking_time(lambda n, first=first: n >= first),
            search={"n": f"{low}..{top}"},
            exclude=f"n % {unit} != 0",
        )
        assert list(result.thresholds["status"]) == ["found"] and result.trials["n"][0] < 400
        assert result.thresholds["fails_at"][0] == first + -first % unit


def test_a_race_that_first_shows_at_the_top_is_no_threshold():
    calls = iter(range(3))
    program = taking_time(lambda n: n == 1024 and next(calls, None) is not None)
    assert "found" not in set(breakline.find(program, search={"n": "1..1024"}).thresholds["status"])


def test_a_cheap_boundary_gets_all_its_checks():
    trials = breakline.find(taking_time(lambda n: n > 349), search={"n": "1..1024"}).trials
    assert trials["n"].between(350, 385).sum() >= 7
