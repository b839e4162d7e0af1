import json
import random
from dataclasses import asdict

import pytest

from breakline.analysis.forecasts import forecast, predict

LAWS = {
    "constant": lambda x: 500,
    "linear": lambda x: 80 + 150 * x,
    "quadratic": lambda x: 32 + 20 * x + 24 * x**2,
    "power": lambda x: 40 * x**1.5,
}


@pytest.mark.parametrize("model", LAWS)
@pytest.mark.parametrize("unit", [1, 2**30])
def test_the_model_is_recognised(model, unit):
    xs = [2, 4, 8, 16, 32]
    result = forecast(xs, [unit * LAWS[model](x) for x in xs], None)
    assert result.model == model
    assert predict(result, 128)[0] == pytest.approx(unit * LAWS[model](128), rel=0.01)
    assert json.loads(json.dumps(asdict(result), allow_nan=False))["meets_limit_at"] is None


def test_intervals_cover_noisy_growth():
    rng, xs, covered = random.Random(0), [2, 4, 6, 8], []
    for law in list(LAWS.values()) * 12:
        _, low, high = predict(forecast(xs, [law(x) * rng.gauss(1, 0.02) for x in xs], None), 24)
        covered.append(low <= law(24) <= high)
    assert sum(covered) >= 0.9 * len(covered)


def test_the_limit_is_met_within_its_interval():
    result = forecast([2, 4, 8, 16], [LAWS["linear"](x) for x in (2, 4, 8, 16)], 80 + 150 * 40)
    assert result.meets_limit_at == pytest.approx(40)
    assert 25 < result.interval[0] < 40 < result.interval[1] < 60


def test_flat_and_falling_metrics_never_meet_the_limit():
    assert forecast([1, 2, 4, 8], [100, 101, 99, 100], 1024).meets_limit_at is None
    assert forecast([1, 2, 4, 8], [800, 400, 200, 100], 1024).meets_limit_at is None


def test_measured_quadratic_memory_of_a_collective_write():
    assert predict(forecast([6, 12, 24], [37, 93, 288], None), 48)[0] == pytest.approx(1000, rel=0.15)


def test_a_single_rank_off_the_line_does_not_bend_it():
    result = forecast([1, 2, 4], [137, 388, 689], 1024)
    assert result.model == "linear"
    assert 4 < result.meets_limit_at < 8


def test_the_measured_range_starts_where_the_fit_holds():
    result = forecast([1, 2, 4, 8, 16], [90, 100, 500, 1300, 2900], 95)
    assert result.measured == (2, 16)
    assert predict(result, result.measured[0])[0] == pytest.approx(100)
    assert result.interval[0] == 1
    assert forecast([1, 2, 4, 8], [100, 200, 400, 800], None).measured == (1, 8)


@pytest.mark.parametrize(
    ("xs", "ys"),
    [
        ([], []),
        ([1, 2], [1, 2]),
        ([2, 2, 4, 4], [1, 1, 2, 2]),
        ([2, 3, 4, 5, 6, 7], [9, 900, 5, 700, 3, 800]),
    ],
)
def test_too_little_or_shapeless_data_is_refused(xs, ys):
    assert forecast(xs, ys, 1000) is None


def test_exponential_growth_is_refused():
    assert forecast([4, 8, 16, 32], [2, 4, 16, 256], 1e6) is None


def test_a_fourth_power_is_not():
    xs = [4, 8, 16, 32]
    assert forecast(xs, [x**4 for x in xs], 64**4).meets_limit_at == pytest.approx(64, rel=0.01)


def test_the_limit_is_not_forecast_where_it_was_measured_not_to_be_met():
    assert forecast([4, 8, 16, 32], [20, 30, 40, 50], 200).interval[0] >= 32
