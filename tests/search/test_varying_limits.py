"""A peak of memory that varies from run to run blurs a boundary. That is no race, and costs far less."""

import random
from itertools import count
from statistics import mean, median

import pytest
from varying_limits import RANGES, VERSIONS, Program, frontier, shrink, versions

import breakline


@pytest.mark.parametrize("scatter", [0.003, 0.03])
def test_a_shrink_ends_soon_at_a_case_that_usually_fails(scatter):
    trials, have_ended, chances = zip(*(shrink(scatter, seed) for seed in range(10)), strict=True)
    assert all(have_ended) and median(trials) < 150 and mean(chances) > 0.8


def test_a_shrink_says_that_it_stopped_short_of_the_last_digit():
    results = [breakline.find(Program(0.01, seed).run, shrink=RANGES) for seed in range(8)]
    blurred = [result for result in results if result.findings["smallest"]["is_blurred"]]
    assert len(blurred) >= 6 and all("may fail by chance" in result.summary for result in blurred)


def test_a_limit_that_does_not_vary_is_shrunk_exactly():
    result = breakline.find(lambda n: "oom" if n > 123_456 else None, shrink={"n": "1..10**6"})
    assert result.findings["smallest"]["values"] == {"n": 123_457}


def test_a_race_that_runs_out_of_memory_is_no_blur():
    def is_blurred(rng):
        result = breakline.find(
            lambda n: "oom" if n > 99 and rng.random() < 0.5 else None, shrink={"n": "1..999"}
        )
        return result.findings["smallest"]["is_blurred"]

    assert not any(is_blurred(random.Random(seed)) for seed in range(5))


def test_a_frontier_is_mapped_and_predicts_only_beyond_the_blur():
    trials, answered, wrong = zip(*(frontier(0.03, seed) for seed in range(8)), strict=True)
    assert median(trials) < 200 and mean(answered) > 0.5 and mean(wrong) < 0.03


def test_a_frontier_gets_its_answer_where_runs_disagree_at_its_last_crossings():
    ranges = RANGES | {"n": {"min": 2, "max": 10**6, "precision": "5%"}}
    results = [breakline.find(Program(0.03, seed).run, search=ranges) for seed in range(12)]
    assert [result.findings["unanswered"] for result in results] == [[]] * 12
    assert sum("near the frontier, chance decides" in result.headline for result in results) >= 6


@pytest.mark.parametrize("scatter", [0.003, 0.03])
def test_versions_are_compared_beyond_the_blur(scatter):
    trials, are_right = zip(*(versions(scatter, seed) for seed in range(12)), strict=True)
    assert all(are_right) and max(trials) < 150


def near(limit, scatter, seed):
    rng = random.Random(seed)
    return lambda peak: "oom" if peak * rng.gauss(1, scatter) > limit else None


def changes_in(program):
    result = breakline.find(program, search={"v": VERSIONS, "n": "1..10**6"})
    return [change["version"] for change in result.findings["version_changes"]]


def test_no_version_is_blamed_where_the_range_ends_within_the_blur():
    ends = [near(960_000, 0.03, seed) for seed in range(15)]
    assert [changes_in(lambda v, n, end=end: end(n)) for end in ends] == [[]] * 15


def test_a_shift_of_the_limit_that_is_small_but_far_beyond_the_scatter_is_found():
    def changes(end):
        return changes_in(lambda v, n: end(n * (1.08 if VERSIONS.index(v) >= 7 else 1)))

    assert [changes(near(123_456, 0.003, seed)) for seed in range(8)] == [["1.7.0"]] * 8


def test_a_lucky_pass_beyond_a_failure_does_not_make_a_frontier_irregular():
    for end in (near(10**6, 0.01, seed) for seed in (0, 1)):
        ranges = {"w": "1..4096", "h": "1..4096"}
        result = breakline.find(lambda w, h, end=end: end(400 * w + 100 * h), search=ranges)
        assert [result.predict(w=w, h=2000) for w in (1000, 4000)] == ["pass", "oom"]


def test_a_shrink_that_is_cut_short_in_a_blur_keeps_its_progress():
    for end in (near(123_456, 0.03, seed) for seed in range(6)):
        result = breakline.find(lambda n, end=end: end(n), shrink={"n": "1..10**6"}, budget={"trials": 40})
        assert result.findings["smallest"]["values"]["n"] < 160_000


def test_a_neighbour_that_failed_at_times_is_not_said_to_pass():
    results = [breakline.find(Program(0.1, seed).run, shrink=RANGES) for seed in range(6)]
    mixed = [
        (each, one) for each in results for one in each.findings["smallest"]["neighbours"] if one["failures"]
    ]
    assert mixed
    for result, found in mixed:
        assert f"passes in {found['runs']} of {found['runs'] + found['failures']} runs" in result.summary


@pytest.mark.parametrize("study", [{"shrink": {"n": "1..1000"}}, {"suspects": {"n": ["a", "b", "c"]}}])
def test_one_lucky_first_pass_is_not_taken_for_a_program_that_stopped_working(study):
    runs = count()

    def program(n):
        is_bad = n > 500 if "shrink" in study else "b" in n
        return "oom" if is_bad and next(runs) else None

    headline = breakline.find(program, **study).headline
    assert "stopped working" not in headline and "runs out of memory" in headline
