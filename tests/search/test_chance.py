"""Programs whose repeats disagree."""

import math
import random
from statistics import mean

import pytest

from breakline import find
from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.search.rates import rate
from breakline.search.space import Hints, Space
from search.simulation import by_chance, conclude, expecting, search, stack_limit


def boundaries_of(space, rate_at, count, hints=None):
    return [search(space, by_chance(rate_at, seed), hints)[0][0] for seed in range(count)]


@pytest.mark.parametrize("small_fails", [False, True])
def test_failing_half_the_time_beyond_a_threshold(small_fails):
    rng, trials, held = random.Random(5), [], []
    for seed in range(60):
        edge = rng.randrange(1, 1024)
        program = by_chance(lambda value, edge=edge: 0.5 * ((value > edge) != small_fails), seed)
        (boundary, *_), seen = search(Space(1, 1024), program)
        low, high = sorted((boundary.passes_at or 0, boundary.fails_at or 0))
        held.append(boundary.status == "band" and low <= edge < high <= low + 16)
        trials.append(len(seen))
    assert mean(held) >= 0.9
    assert mean(trials) <= 80


def test_a_race_beyond_2_to_the_31():
    found = boundaries_of(Space(1, 2**40), lambda n: 0.5 * (n > 2**31), 10)
    assert sum((b.status, b.passes_at, b.fails_at) == ("band", 2**31, 2**31 + 1) for b in found) >= 9


@pytest.mark.parametrize("hints", [Hints(), expecting((500_000, 500_001))])
def test_a_blurred_stack_limit_is_enclosed(hints):
    found = boundaries_of(Space(1000, 10**6), stack_limit, 40, hints)
    assert all(74700 <= boundary.passes_at < boundary.fails_at <= 74950 for boundary in found)
    bands = [boundary for boundary in found if boundary.status == "band"]
    assert len(bands) >= 38
    assert mean(stack_limit(b.passes_at) < 0.2 and stack_limit(b.fails_at) > 0.8 for b in bands) >= 0.85
    assert all(
        band.rates[0].failures == 0 and band.rates[-1].failures == band.rates[-1].runs for band in bands
    )


@pytest.mark.parametrize("high", [1000, 10**5])
def test_a_risk_at_every_step_has_no_sharp_onset(high):
    found = boundaries_of(Space(1, high), lambda steps: -math.expm1(-steps / 1000), 20)
    assert sum(b.status == "band" and b.fails_at - (b.passes_at or 0) > 500 for b in found) >= 17


def test_chance_everywhere_leaves_no_safe_value():
    found = boundaries_of(Space(1, 1000), lambda _: 0.4, 20)
    assert sum(boundary.status == "band" and boundary.passes_at is None for boundary in found) >= 18


def test_a_window_with_a_blurred_edge_is_not_one_band():
    found = boundaries_of(Space(1, 10**6), lambda n: stack_limit(n) * (n < 300_000), 20)
    assert "band" not in {boundary.status for boundary in found}


def test_a_band_cut_short_vouches_for_no_value():
    runs = [(1, "pass"), (99, "hang"), (50, "pass"), (99, "pass")]
    seen = [Observation(value, Outcome(name)) for value, name in runs]
    (boundary,) = conclude(Space(1, 99), seen, Hints())
    assert (boundary.status, boundary.passes_at, boundary.fails_at) == ("incomplete", None, 99)


def test_every_search_ends_whatever_the_history_and_the_program():
    rng = random.Random(2)
    for _ in range(80):
        space = Space(0, rng.choice([0, 1, 3, 12, 200, 2**34]), ordinal=rng.random() < 0.2)
        outcomes = [Outcome.PASS] * rng.choice([1, 3, 12]) + [Outcome.HANG, Outcome.OOM]
        history = [Observation(rng.randint(-1, space.high + 1), rng.choice(outcomes)) for _ in range(6)]
        boundaries, _ = search(space, lambda _, outcomes=outcomes: rng.choice(outcomes), seen=history)
        assert boundaries
        assert "incomplete" not in {boundary.status for boundary in boundaries}


def test_rate_intervals_are_wilsons():
    assert rate(1, 1, 6, 20).interval == pytest.approx((0.1455, 0.5190), abs=1e-4)
    assert rate(1, 1, 0, 8).interval[0] == 0


def test_a_band_reaches_down_to_a_stretch_of_rare_failures():
    def rate_at(n):
        return 1 if n >= 50_000 else 0.25 if n >= 45_000 else 0

    found = [search(Space(1, 2**20), by_chance(rate_at, seed))[0][0] for seed in range(40)]
    bands = [each for each in found if each.status == "band"]
    assert len(bands) >= 30 and sum((each.passes_at or 0) >= 45_000 for each in bands) <= 3


def test_a_race_at_small_values_is_said_to_lie_below_its_band():
    rng = random.Random(1)
    result = find(lambda n: n >= 300 or rng.random() < 0.5, search={"n": "1..1024"})
    (line,) = result.thresholds.to_dict("records")
    assert line["status"] == "band" and line["fails_at"] < 300 <= line["passes_at"]
    assert "by chance, below somewhere between" in result.headline


def test_rare_failures_just_below_a_steady_one_are_seldom_called_one_offs():
    headlines = []
    for rng in map(random.Random, range(25)):

        def program(n, rng=rng):
            return n < 40_000 or (n < 50_000 and rng.random() > 0.17)

        headlines.append(find(program, search={"n": "1..10**6"}).headline)
    assert sum("one-off failures" in each for each in headlines) <= 2
