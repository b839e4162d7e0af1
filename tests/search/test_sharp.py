"""Deterministic programs: the answer is exact and the trials are few."""

import math
import os
import random
import subprocess
import sys

import pytest

from breakline.model.boundaries import Observation
from breakline.model.outcomes import Outcome
from breakline.model.records import Prior
from breakline.search.conclusion import Reading
from breakline.search.space import Hints, Space
from breakline.search.strategy import next_values
from search.simulation import conclude, expecting, search, summary

WIDE = Space(1, 2**40)
QUICK = Hints(effort="quick")


def above(limit):
    return lambda value: value > limit


@pytest.mark.parametrize(
    ("low", "high", "last_pass", "outcome"),
    [
        pytest.param(1, 10**6, 65536, "hang", id="full pipe"),
        pytest.param(1, 10**6, 1014, "hang", id="eager send limit"),
        pytest.param(1, 5, 3, "hang", id="rank without rows"),
        pytest.param(1000, 40_000_000, 2**24, "wrong", id="float32 sum"),
        pytest.param(1, 100, 49, "oom", id="leaked figures"),
        pytest.param(1, 5000, 1021, "error", id="leaked descriptors"),
        pytest.param(1, 10**6, 107374, "error", id="4 GiB chunk"),
    ],
)
def test_public_bugs_get_their_exact_threshold(low, high, last_pass, outcome):
    boundaries, _ = search(Space(low, high), lambda value: outcome if value > last_pass else "pass")
    assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
    assert boundaries[0].outcome == outcome


def test_a_quick_threshold_on_a_power_of_two_takes_18_trials():
    for last_pass in {2**exponent - less for exponent in range(1, 41) for less in (0, 1)} - {2**40}:
        boundaries, seen = search(WIDE, above(last_pass), QUICK)
        assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
        assert len(seen) <= 18


@pytest.mark.parametrize("exponent", range(16, 48, 3))
def test_so_does_one_in_a_declared_quantity(exponent):
    hints = Hints(
        {"cells": lambda n: n * 300, "bytes": lambda n: n * 3600, "pairs": lambda n: n * n}, effort="quick"
    )
    for quantity in hints.quantities.values():
        boundaries, seen = search(WIDE, lambda n, quantity=quantity: quantity(n) >= 2**exponent, hints)
        assert [boundary.status for boundary in boundaries] == ["found"]
        assert len(seen) <= 18


def test_any_other_threshold_takes_18_beyond_its_logarithm():
    rng = random.Random(0)
    for last_pass in (round(2 ** rng.uniform(1, 40)) for _ in range(150)):
        boundaries, seen = search(WIDE, above(last_pass), QUICK)
        assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
        assert len(seen) <= math.log2(last_pass + 1) + 18


def test_any_range_step_side_and_wrong_hint_gives_the_truth():
    rng = random.Random(1)
    for _ in range(300):
        low, step, count = rng.randrange(-50, 500), rng.choice([1, 1, 3, 64]), rng.choice([2, 5, 17, 10**5])
        space = Space(low, low + step * (count - 1) + rng.randrange(step), step, ordinal=rng.random() < 0.2)
        edge, guess = (low + step * rng.randrange(count - 1) for _ in range(2))
        small_fails = rng.random() < 0.5
        hints = Hints(
            {"broken": lambda _: math.nan, "falling": lambda value: 2**20 / value if value > 0 else math.nan},
            {"ranks": rng.randrange(13)},
            Prior(rng.choice([(), ((guess, guess + step),), ((guess + 1, guess),)]), rng.random() < 0.3),
            effort=rng.choice(["quick", "normal", "thorough"]),
        )
        boundaries, _ = search(space, lambda value, e=edge, s=small_fails: (value > e) != s, hints)
        sides = (edge + step, edge) if small_fails else (edge, edge + step)
        assert summary(boundaries) == [("found", *sides)], (space, hints)


def test_precision_stops_early():
    (boundary,), seen = search(Space(1, 2**40, precision=0.05), above(123_456_789), QUICK)
    assert boundary.status == "found"
    assert boundary.passes_at <= 123_456_789 < boundary.fails_at <= boundary.passes_at * 1.05
    assert len(seen) < 30


@pytest.mark.parametrize("last_pass", range(1, 8))
def test_a_few_nodes_cost_few_trials_and_the_largest_runs_late(last_pass):
    boundaries, seen = search(Space(1, 8), above(last_pass), QUICK)
    assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
    assert len(seen) <= 11
    assert 8 not in [trial.value for trial in seen[:3]]


def test_one_broken_version_among_good_ones():
    boundaries, _ = search(Space(0, 6, ordinal=True), lambda version: version == 4)
    assert summary(boundaries) == [("found", 3, 4), ("found", 5, 4)]


@pytest.mark.parametrize("expected", [(), ((715827, 715828),), ((99, 100),)])
def test_a_window_in_a_declared_quantity(expected):
    hints = Hints({"elements": lambda n: 3000 * n}, prior=Prior(expected))
    boundaries, _ = search(WIDE, lambda n: 2**31 < 3000 * n <= 2**32, hints)
    assert summary(boundaries) == [("found", 715827, 715828), ("found", 1431656, 1431655)]


def test_a_window_below_a_memory_limit():
    def program(n):
        return "oom" if n > 10**11 else "hang" if 2**31 < n <= 2**32 else "pass"

    boundaries, _ = search(WIDE, program)
    assert [(b.fails_at, b.outcome) for b in boundaries] == [
        (2**31 + 1, "hang"),
        (2**32, "hang"),
        (10**11 + 1, "oom"),
    ]


def test_a_wide_window_of_passes_among_the_failures():
    boundaries, _ = search(Space(1, 2**20), lambda n: 100 < n < 5000 or n >= 100_000)
    assert summary(boundaries) == [("found", 100, 101), ("found", 5000, 4999), ("found", 99_999, 100_000)]


def test_a_wide_window_of_failures_among_the_passes():
    boundaries, _ = search(Space(1, 2**20), lambda n: 5 < n <= 200 or n > 3000)
    assert summary(boundaries) == [("found", 5, 6), ("found", 201, 200), ("found", 3000, 3001)]


@pytest.mark.parametrize("start", [3, 70, 5000, 10**6, 10**9, 10**11])
def test_two_octaves_of_passes_are_not_all_fail(start):
    boundaries, _ = search(WIDE, lambda n: not start <= n <= 4 * start)
    assert summary(boundaries) == [("found", start, start - 1), ("found", 4 * start, 4 * start + 1)]


def test_a_change_of_failure_is_located():
    boundaries, _ = search(Space(1, 10**6), lambda n: "oom" if n > 70000 else "hang" if n > 4096 else "pass")
    assert summary(boundaries) == [("found", 4096, 4097), ("found", None, 70001)]
    assert boundaries[1].outcome == "oom"
    assert "hang, last seen at 70,000" in boundaries[1].note


@pytest.mark.parametrize("seed", range(10))
def test_failures_of_random_kinds_keep_their_threshold(seed):
    rng = random.Random(seed)
    boundaries, _ = search(Space(1, 10**6), lambda n: rng.choice(["crash", "wrong"]) if n > 5000 else "pass")
    assert summary(boundaries) == [("found", 5000, 5001)]


@pytest.mark.parametrize("space", [Space(7, 7), Space(1, 5), Space(0, 40, ordinal=True), WIDE])
@pytest.mark.parametrize(("fails", "status"), [(False, "all_pass"), (True, "all_fail")])
def test_uniform_rows_say_what_was_tried(space, fails, status):
    (boundary,), _ = search(space, lambda _: fails)
    assert boundary.status == status
    assert boundary.note.startswith("tried")


@pytest.mark.parametrize("last_pass", [1, 1014, 65536, 2**40 - 1])
def test_a_quick_look_at_an_unchanged_boundary_costs_four_trials(last_pass):
    hints = expecting((last_pass, last_pass + 1), from_baseline=True, effort="quick")
    boundaries, seen = search(WIDE, above(last_pass), hints)
    assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
    assert len(seen) <= 4


def test_a_fixed_bug_is_tried_where_it_used_to_fail():
    boundaries, seen = search(WIDE, lambda _: False, expecting((1014, 1015), from_baseline=True))
    assert boundaries[0].status == "all_pass"
    assert 1015 in [trial.value for trial in seen]


def test_repeats_are_honoured_on_both_sides():
    _, seen = search(WIDE, above(1014), expecting((1014, 1015), from_baseline=True, repeats=5))
    assert [sum(trial.value == side for trial in seen) for side in (1014, 1015)] == [5, 5]


def test_a_search_cut_short_is_incomplete_and_resumes():
    space = Space(1, 10**6)
    _, seen = search(space, above(1014))
    for count, trial in enumerate(seen):
        assert next_values(Reading(space, seen[:count], Hints())) == [trial.value]
        (boundary,) = conclude(space, seen[:count], Hints())
        assert boundary.status == "incomplete"
        has_failed = any(each.value > 1014 for each in seen[:count])
        assert has_failed == (count > 2) and (
            not has_failed or boundary.passes_at <= 1014 < boundary.fails_at
        )


def test_trials_from_another_range_are_used_or_ignored():
    _, earlier = search(Space(1, 10**6), above(1014))
    boundaries, seen = search(Space(100, 5000), above(1014), seen=[*earlier, Observation(3, Outcome.ERROR)])
    assert summary(boundaries) == [("found", 1014, 1015)]
    assert len(seen) <= len(earlier) + 6


def test_the_search_imports_no_heavy_library():
    code = (
        "import sys, breakline.search.strategy, breakline.search.conclusion, breakline.search.prediction;"
        "print(*{'numpy', 'scipy', 'pandas', 'matplotlib'} & set(sys.modules))"
    )
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == ""


@pytest.mark.parametrize("ordinal", [False, True])
def test_no_value_of_a_tiny_space_hides_a_failure(ordinal):
    boundaries, seen = search(Space(1, 8, ordinal=ordinal), lambda value: value in (3, 8))
    assert {trial.value for trial in seen} == set(range(1, 9))
    assert boundaries[0].fails_at == 3


def test_a_boundary_says_when_little_else_was_tried():
    (listed,), seen = search(Space(0, 11, ordinal=True), above(5))
    assert listed.note == f"{12 - len({trial.value for trial in seen})} of the 12 values not tried"
    (predicted,), _ = search(WIDE, above(5000), expecting((5000, 5001), effort="quick"))
    assert predicted.untested[0][:2] == (False, 1)


@pytest.mark.parametrize("last_pass", [999, 2**63 - 1, 2**64 - 2**40])
def test_a_range_may_be_wider_than_a_machine_word(last_pass):
    boundaries, _ = search(Space(1, 2**64), above(last_pass))
    assert summary(boundaries) == [("found", last_pass, last_pass + 1)]
