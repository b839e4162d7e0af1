import math
import random

import pytest
from frontier_trials import survey

import breakline
from breakline.study.expressions import expression

BOX = {"a": "1..2**20", "b": "1..2**20"}


def assert_agrees_with_every_trial(result, cut):
    for trial in result.trials.to_dict("records"):
        value = expression(cut["quantity"])(trial)
        assert value <= cut["passes_to"] if trial["outcome"] == "pass" else value >= cut["fails_from"]


@pytest.mark.parametrize("quantity", ["a*b", "a**2*b", "3*a + 40*b", "(a+2)*(b+2)"])
def test_the_law_is_named(quantity):
    result = breakline.find(lambda **at: expression(quantity)(at) <= 10**5, search=BOX)
    (cut,) = result.findings["frontier"]["cuts"]
    assert cut["quantity"] == quantity == result.findings["law"]["quantities"][0]
    assert cut["passes_to"] <= 10**5 < cut["fails_from"]
    assert_agrees_with_every_trial(result, cut)
    assert len(result.trials) <= 150


def test_either_of_two_limits():
    result = breakline.find(lambda a, b: "crash" if a > 1000 or b > 77 else None, search=BOX)
    assert result.headline == "crashes when a is above 1000 or b is above 77"


@pytest.mark.parametrize(
    ("title", "axes"),
    [("A sum", 3), ("Offsets", 3), ("A ratio", 2), ("No simple law", 2), ("No simple law", 3)],
)
def test_unseen_points_near_the_frontier_are_predicted(title, axes):
    right, has_law, trials, _ = survey(title, axes, seed=0)
    assert right >= 0.97
    assert has_law == (title != "No simple law")
    assert trials <= 150 * (axes - 1)


def test_a_law_that_holds_only_in_one_corner_is_not_named():
    result = breakline.find(lambda a, b: a * b <= 2**24 and a <= 2**17, search=BOX)
    assert [cut["quantity"] for cut in result.findings["frontier"]["cuts"]] == ["a", "a*b"]
    assert result.predict(a=2**18, b=2) == "wrong"


def test_a_prediction_says_when_it_extrapolates():
    result = breakline.find(lambda nodes, n: nodes * n < 2**31, search={"nodes": "1..8", "n": "1..2**32"})
    assert not result.predict(nodes=7, n=2**20).is_extrapolation
    with pytest.warns(UserWarning, match="the trials cover only nodes=1 to 8"):
        fits, overflows = (result.predict(nodes=64, n=n) for n in (2**24, 2**26))
    assert (fits, overflows, fits.is_extrapolation) == ("pass", "wrong", True)


def test_scattered_failures_get_no_frontier():
    result = breakline.find(lambda a, b: random.Random(f"{a} {b}").random() < 0.5, search=BOX)
    assert (result.findings["frontier"]["status"], result.findings["law"]) == ("irregular", None)
    assert result.predict(a=12345, b=54321) is None


def test_a_race_gets_no_sharp_frontier():
    rng = random.Random(1)
    result = breakline.find(lambda a, b: a * b < 10**6 or rng.random() < 0.5, search=BOX)
    assert result.findings["frontier"]["status"] != "found"


@pytest.mark.parametrize("seed", range(3))
def test_strays_and_skips_do_not_move_it(seed):
    rng = random.Random(seed)

    def program(a, b):
        return "skipped" if a % 7 == 3 else a * b <= 10**6 and rng.random() > 0.03

    (cut,) = breakline.find(program, search=BOX).findings["frontier"]["cuts"]
    assert cut["quantity"] == "a*b"
    assert cut["passes_to"] <= 10**6 < cut["fails_from"]


def test_trials_side_by_side_give_the_same_law():
    result = breakline.find(lambda a, b: 3 * a + 40 * b <= 10**5, search=BOX, parallel=8)
    assert result.headline == "gives wrong results when 3*a + 40*b is above 100,000"


def test_rows_with_a_halo_get_a_law_that_no_trial_contradicts():
    result = breakline.find(
        lambda a, b: (a + 2) * (b + 2) <= 10**5,
        search={"a": "1..2**20"},
        matrix={"b": [50, 100, 200, 400, 800]},
    )
    (cut,) = result.findings["law"]["cuts"]
    assert cut["quantity"] == "(a+2)*(b+2)"
    assert_agrees_with_every_trial(result, cut)


@pytest.mark.parametrize(
    "axes",
    [
        {"search": {"z": "1..1000"}, "matrix": {"y": [100, 256, 300], "x": [16, 64], "quality": [50, 90]}},
        {"search": {"y": "100..300", "z": "1..1000"}},
    ],
)
def test_jpeg_stack_is_not_blamed_on_an_overflow(axes):
    result = breakline.find(lambda y, z, **_: "error" if y * z > 65500 else None, **axes)
    law = result.findings["law"]
    assert (law["quantities"], law["hypothesis"]) == (["y*z"], None)
    assert law["cuts"][0]["passes_to"] <= 65500 < law["cuts"][0]["fails_from"]
    assert "2^16 or above" not in result.summary


@pytest.mark.parametrize("odd_one", [5, 11, 14])
def test_one_bad_count_of_ranks_is_not_hidden_by_a_law(odd_one):
    result = breakline.find(
        lambda ranks, n: n * ranks <= 10**6 and ranks != odd_one, search={"ranks": "1..16", "n": "1..2**20"}
    )
    assert (result.findings["frontier"]["status"], result.ok) == ("irregular", True)


def test_the_kind_of_failure_is_predicted_only_where_it_is_known():
    result = breakline.find(lambda a, b: "oom" if a * b > 10**9 else a * b <= 10**5, search=BOX)
    assert result.predict(a=10**5, b=10**5) in ("oom", None)
    assert result.predict(a=400, b=400) == "wrong"
    assert "oom in" in result.summary


def test_a_prediction_says_when_it_rests_on_interpolation():
    result = breakline.find(lambda a, b: a * math.log2(a + 1) + 30 * b**1.3 < 10**5, search=BOX)
    near, far = result.predict(a=6900, b=77), result.predict(a=10**6, b=10**6)
    assert (near, near.is_estimate, far, far.is_estimate) == ("pass", True, "wrong", False)
    assert "estimate" in near.caveat


def test_a_kind_of_failure_with_its_own_frontier_is_seldom_predicted_wrongly():
    def program(a, b):
        return "pass" if a * b <= 10**6 else "crash" if a > 5000 else "error"

    result, rng = breakline.find(program, search=BOX), random.Random(0)
    points = [{axis: int(2 ** rng.uniform(0, 20)) for axis in BOX} for _ in range(300)]
    assert sum(result.predict(**at) not in (None, program(**at)) for at in points) <= 3
