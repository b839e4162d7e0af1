"""A peak of memory that varies from run to run blurs a boundary. That is no race, and costs far less."""

import random
from statistics import mean, median

import pytest
from varying_limits import RANGES, Program, frontier, shrink, versions

import breakline


@pytest.mark.parametrize("scatter", [0.003, 0.03])
def test_a_shrink_ends_soon_at_a_case_that_usually_fails(scatter):
    trials, have_ended, chances = zip(*(shrink(scatter, seed) for seed in range(10)), strict=True)
    assert all(have_ended) and median(trials) < 150 and mean(chances) > 0.8


def test_a_shrink_says_that_it_stopped_short_of_the_last_digit():
    results = [breakline.find(Program(0.01, seed).run, shrink=RANGES) for seed in range(8)]
    blurred = [result for result in results if result.findings["smallest"]["is_blurred"]]
    assert len(blurred) >= 6 and all("within 5%" in result.summary for result in blurred)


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
