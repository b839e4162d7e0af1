import math
import random

import pytest
from cliff_trials import TRENDS, by_breakline, measure, program

from breakline import UserError, find

N = {"n": "1..10**6"}


def lines(result):
    return result.thresholds[["status", "passes_at", "fails_at", "outcome"]].values.tolist()


def test_a_condition_decides_the_outcome():
    result = find(
        lambda n: {"t": n / 1000, "drift": n * 1e-9},
        search=N,
        fail_if={"wrong": "drift > 1.00005e-4", "slow": "t > 30"},
    )
    assert lines(result)[1][2:] == [100_006, "wrong"]
    assert lines(result)[0] == ["found", 30_000, 30_001, "slow"]


@pytest.mark.parametrize(
    ("returned", "outcome"),
    [
        ({}, "error"),
        ({"drift": math.nan}, "wrong"),
        ({"drift": "N/A"}, "error"),
        ({"drift": math.inf}, "wrong"),
        ({"drift": 0}, "pass"),
    ],
)
def test_a_missing_or_nan_metric_is_never_a_pass(returned, outcome):
    result = find(lambda n: returned, matrix={"n": 1}, fail_if={"wrong": "max(0, drift) > 1e-4"})
    assert list(result.trials["outcome"]) == [outcome]


@pytest.mark.parametrize("seed", range(6))
def test_noise_near_the_limit_gives_a_bracket(seed):
    rng = random.Random(seed)
    result = find(lambda n: {"t": n * rng.lognormvariate(0, 0.05)}, search=N, fail_if={"slow": "t > 30000"})
    ((status, low, high, outcome),) = lines(result)
    assert (status, outcome) == ("found", "slow")
    assert 18_000 < low <= 30_000 <= high < 50_000
    assert "chance" not in result.headline
    assert (result.predict(n=1000), result.predict(n=10**5)) == ("pass", "slow")


def test_a_metric_measured_beyond_its_limit_is_not_forecast():
    sizes = [2**power for power in range(4, 17, 2)]
    result = find(
        lambda n: {"err": 2.83 if n == 65536 else n / 1e5}, matrix={"n": sizes}, metrics={"err": {"limit": 2}}
    )
    assert result.findings["forecasts"] == []
    assert "err is 2.83 at n=2^16, beyond its limit of 2" in result.summary


def test_no_forecast_runs_through_a_step():
    sizes = [2**power for power in range(4, 16)]
    result = find(
        lambda n: {"t": n * (5 if n > 300 else 1)}, matrix={"n": sizes}, metrics={"t": {"limit": 10**6}}
    )
    (forecast,) = result.findings["forecasts"]
    assert (forecast["measured"][0], round(forecast["meets_limit_at"], -2)) == (512, 200_000)


def test_a_reference_runs_once_for_each_point():
    calls = []

    def total(n, dtype, layout):
        calls.append((n, dtype, layout))
        return {"sum": min(n, 2**24) if dtype == "float32" else n}

    study = {"reference": {"dtype": "float64", "layout": "c"}, "fail_if": {"wrong": "sum != reference.sum"}}
    result = find(total, search={"n": "1..2**30"}, matrix={"dtype": "float32", "layout": ["c", "f"]}, **study)
    assert lines(result) == [["found", 2**24, 2**24 + 1, "wrong"]] * 2
    references = [call for call in calls if call[1] == "float64"]
    assert len(references) == len(set(references)) == result.trials["n"].nunique()
    assert (result.trials["reference.sum"] == result.trials["n"]).all()


def test_a_reference_that_fails_gives_no_verdict():
    def run(n, ranks):
        return "oom" if ranks == 1 and n > 2 else {"e": n + (ranks > 2)}

    result = find(
        run,
        matrix={"ranks": [4, 2, 1], "n": [1, 3]},
        reference={"ranks": 1},
        fail_if={"wrong": "e > reference.e"},
    )
    assert list(result.trials["outcome"]) == ["wrong", "skipped", "pass", "skipped", "pass", "oom"]


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"fail_if": {"slow": "t >"}}, "not an expression"),
        ({"fail_if": {"slow": "t - 30"}}, "no condition"),
        ({"fail_if": {"sluggish": "t > 30"}}, "should be 'wrong', 'slow'"),
        ({"fail_if": {"wrong": "t > reference.t"}}, "needs a reference run"),
        ({"fail_if": {"wrong": "t > reference.t"}, "reference": {"m": 1}}, "unknown axis 'm'"),
        ({"reference": {"n": 1}}, "nothing uses it"),
    ],
)
def test_a_bad_study_is_refused_before_any_trial(study, message):
    with pytest.raises(UserError, match=message):
        find(lambda n: pytest.fail("it ran"), search=N, **study)


@pytest.mark.parametrize("trend", TRENDS)
@pytest.mark.parametrize("seed", range(3))
def test_a_step_is_bracketed_and_a_smooth_trend_is_no_cliff(trend, seed):
    assert measure(by_breakline, trend, seed)[:3] == (True, True, False)


def test_smooth_growth_gets_its_exponent():
    result = find(lambda n: {"t": 1e4 + n**2}, search=N, cliff="t")
    assert result.headline == "no cliff: t goes as n^2.00 from n=1,024 to 1,000,000"


def test_a_cliff_feeds_the_law():
    def read(n, dtype):
        size = n * {"float32": 4, "float64": 8}[dtype]
        return {"read_s": 1e-3 if size <= 2**20 else size * 1e-7}

    study = {"matrix": {"dtype": ["float64", "float32"]}, "quantities": {"bytes": "n * itemsize(dtype)"}}
    result = find(read, search={"n": "1000..400000"}, cliff="read_s", **study)
    assert result.headline.startswith("is slow when bytes is above 2^20")
    assert lines(result) == [["found", 131_072, 131_073, "slow"], ["found", 262_144, 262_145, "slow"]]
    assert result.findings["cliffs"][0]["factor"] == 105


def test_a_rate_falls_off_its_cliff_and_a_crash_is_found_too():
    def run(n):
        return "crash" if n > 500_000 else {"rate": 9 if n <= 7777 else 2}

    result = find(run, search=N, cliff="rate", metrics={"rate": {"better": "higher"}}, parallel=3)
    assert [line[2:] for line in lines(result)] == [[7778, "slow"], [500_001, "crash"]]
    assert result.findings["answers"][1] == "crashes from n=500,001"


def test_a_cliff_in_a_grid():
    run = program(TRENDS["linear"], random.Random(3), 5000)
    result = find(run, matrix={"n": [2**power for power in range(8, 18)]}, cliff="t", repeats=3)
    assert lines(result) == [["found", 4096, 8192, "slow"]]


@pytest.mark.parametrize(("base", "most"), [(2, 30), (2, 50), (1.5, 100), (10, 20)])
def test_exponential_growth_is_no_cliff(base, most):
    result = find(lambda n: {"t": float(base) ** n}, search={"n": f"1..{most}"}, cliff="t")
    assert result.headline.startswith("no cliff: t follows no one power of n")


def test_a_cliff_between_listed_sizes():
    sizes = [10**power for power in range(8)]
    result = find(lambda n: {"t": n * (100 if n > 1000 else 1)}, search={"n": sizes}, cliff="t")
    assert (lines(result), result.findings["law"]["hypothesis"]) == ([["found", 1000, 10_000, "slow"]], None)


def test_a_cliff_search_does_not_pass_over_nan():
    result = find(lambda n: {"t": n if n <= 30_000 else math.nan}, search=N, cliff="t")
    assert lines(result) == [["found", 30_000, 30_001, "wrong"]]


def test_a_step_up_from_zero_is_a_cliff():
    result = find(lambda n: {"retries": n * (n > 5000)}, search=N, cliff="retries")
    assert lines(result) == [["found", 5000, 5001, "slow"]]


def test_a_metric_that_cannot_serve_is_named():
    assert "`cliff` needs a positive e" in find(lambda n: {"e": -n}, search=N, cliff="e").summary
    assert (
        "it gave no drfit" in find(lambda n: {"drift": n}, search=N, fail_if={"wrong": "drfit > 2"}).headline
    )
