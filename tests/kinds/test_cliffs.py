"""Slowdowns that are no single step, and cliffs against a baseline."""

import random

import pytest

from breakline import find
from breakline.engine.answers.verdicts import verdicts

RATE = {"cliff": "tflops", "metrics": {"tflops": {"better": "higher"}}}


@pytest.mark.parametrize("noise", [0, 0.05])
@pytest.mark.parametrize(
    ("is_fast", "rule"),
    [
        (lambda n: n % 8 == 0, "not a multiple of 8"),
        (lambda n: n % 256 != 0, "a multiple of 256"),
        (lambda n: n % 2 == 0, "odd"),
        (lambda n: n & (n - 1) != 0, "a power of two"),
    ],
)
def test_a_slowdown_by_alignment_gets_its_rule(is_fast, rule, noise):
    rng = random.Random(rule)
    result = find(
        lambda n: {"tflops": (700 if is_fast(n) else 200) * rng.lognormvariate(0, noise)},
        search={"n": "1024..12000"},
        **RATE,
    )
    assert result.headline == f"is slow when n is {rule}" and result.findings["cliffs"] == []
    assert list(result.trials["outcome"] == "slow") == list(result.trials["tflops"] < 400)
    assert [result.predict(n=n) == "pass" for n in (5000, 5001, 5120)] == list(
        map(is_fast, (5000, 5001, 5120))
    )


def test_padding_is_still_no_cliff():
    result = find(lambda n: {"t": 2 ** n.bit_length()}, search={"n": "1..10**6"}, cliff="t")
    assert result.headline.startswith("no cliff") and result.ok


@pytest.mark.parametrize("study", [{"search": {"n": "1..64"}}, {"matrix": {"n": [1, 2, 4, 8, 16]}}])
def test_a_step_from_the_first_value_to_the_second(study):
    (cliff,) = find(lambda n: {"t": 1 if n < 2 else 10}, cliff="t", **study).findings["cliffs"]
    assert (cliff["passes_at"], cliff["fails_at"], cliff["factor"]) == (1, 2, 10)


def test_no_trial_is_slow_against_its_own_measurement():
    def run(n):
        return {"t": 1 if n <= 100 else max(8 / (n / 100) ** 0.1, 1) if n < 10**4 else 1}

    trials = find(run, matrix={"n": [25, 50, 100, 101, 200, 400, 800, 10**5]}, cliff="t").trials
    assert list(trials["outcome"] == "slow") == list(trials["t"] > 2)


def step(at, factor, *, small_is_slow=False):
    return lambda n: {"t": factor if (n > at) != small_is_slow else 1}


@pytest.mark.parametrize(
    ("before", "after", "verdict"),
    [
        (step(500, 2), step(500, 100), "regressed"),
        (step(500, 100), step(500, 2), "improved"),
        (step(500, 5), step(520, 6), "unchanged"),
        (step(500, 5), step(5000, 5), "improved"),
        (step(500, 5, small_is_slow=True), step(5000, 5, small_is_slow=True), "regressed"),
        (step(5000, 5, small_is_slow=True), step(500, 5, small_is_slow=True), "improved"),
        (step(0, 1), lambda n: {"t": 4 if n % 8 else 1}, "regressed"),
        (lambda n: {"t": 4 if n % 8 else 1}, lambda n: {"t": 4 if n % 8 else 1}, "unchanged"),
        (lambda n: {"t": 4 if n % 8 else 1}, step(0, 1), "fixed"),
    ],
)
def test_against_a_baseline(before, after, verdict):
    old, new = (
        find(each, search={"n": "1..10**5"}, cliff="t")._answer.inquiry.store for each in (before, after)
    )
    assert [each.change.verdict for each in verdicts(old, new)] == [verdict]
