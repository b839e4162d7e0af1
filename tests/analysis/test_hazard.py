import random
from statistics import mean

import pytest

from breakline.analysis.hazard import hazard


def runs(lifetime, count, length):
    return [(min(life, length), life <= length) for life in (lifetime() for _ in range(count))]


def test_survivors_count():
    assert hazard([(100, True), (450, False), (450, False)]).rate == pytest.approx(0.001)


def test_a_steady_rate_is_covered_and_called_memoryless():
    rng = random.Random(0)
    results = [hazard(runs(lambda: int(rng.expovariate(0.002)) + 1, 30, 500)) for _ in range(100)]
    assert mean(result.interval[0] <= 0.002 <= result.interval[1] for result in results) >= 0.9
    assert mean(result.memoryless == "yes" for result in results) >= 0.93


@pytest.mark.parametrize("count", [2, 3, 20])
def test_failing_at_one_step_is_not_memoryless(count):
    assert hazard([(1022, True)] * count + [(500, False)]).memoryless == "no"


@pytest.mark.parametrize("shape", [0.3, 4, 100])
def test_early_failure_and_wear_are_not_memoryless(shape):
    rng = random.Random(1)
    assert hazard(runs(lambda: rng.weibullvariate(1000, shape), 30, 2000)).memoryless == "no"


def test_no_failure_still_bounds_the_rate():
    result = hazard([(1000, False)] * 3)
    assert (result.rate, result.memoryless) == (0, "too few failures")
    assert result.interval == pytest.approx((0, 3.689 / 3000), rel=1e-3)


@pytest.mark.parametrize("history", [[], [(0, True)], [(float("nan"), True)]])
def test_no_steps_give_no_rate(history):
    assert hazard(history) is None
