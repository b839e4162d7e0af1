import itertools
import random

import pytest
from many_settings import SETTINGS, TIDY, UNTIDY, values_of

import breakline


def smallest(function, shrink=SETTINGS, **study):
    result = breakline.find(function, shrink=shrink, **study)
    return result, result.findings["smallest"]


@pytest.mark.parametrize("title", TIDY | UNTIDY)
@pytest.mark.parametrize("seed", range(3))
def test_it_ends_where_no_setting_can_go_one_step_simpler(title, seed):
    program = (TIDY | UNTIDY)[title](random.Random(seed))
    _, case = smallest(program.outcome)
    assert case["is_minimal"]
    assert program.is_minimal(case["values"])
    assert case["matters"] == [
        name for name, at in case["values"].items() if at != values_of(SETTINGS[name])[0]
    ]
    for near in case["neighbours"]:
        assert program.truth(**case["values"] | {near["axis"]: near["value"]}) == near["outcome"]


@pytest.mark.parametrize("title", TIDY)
def test_trials_side_by_side_give_the_same_case(title):
    program = TIDY[title](random.Random(7))
    assert smallest(program.outcome, parallel=4)[1]["values"] == smallest(program.outcome)[1]["values"]


def test_a_report_that_does_not_reproduce_is_not_shrunk():
    result, case = smallest(lambda **_: None)
    assert case is None
    assert result.headline == "the reported case does not reproduce: no failure in 15 trials"
    assert set(result.trials["ranks"]) == {48}


def test_another_error_is_not_the_reported_one():
    def program(n, dtype):
        if n < 50:
            raise ValueError(f"{n} is too few for {dtype}")
        if n > 700:
            raise OverflowError(f"cannot index {n} items of {dtype}")

    result, case = smallest(program, {"n": "1..10**6", "dtype": ["tiny", "huge"]})
    assert (case["values"], case["matters"]) == ({"n": 701, "dtype": "tiny"}, ["n"])
    (other,) = case["others"]
    assert (other["values"], other["count"]) == ({"n": 1, "dtype": "huge"}, (result.trials["n"] < 50).sum())
    assert "error at n=1, dtype=huge (ValueError: 1 is too few" in result.summary


def test_the_allocation_shrinks_first_and_furthest():
    result, case = smallest(lambda count, nodes: count * nodes < 3000, {"count": "1..1000", "nodes": "1..64"})
    assert case["values"] == {"count": 1000, "nodes": 3}
    assert (result.trials["nodes"] > 3).sum() == 2


@pytest.mark.parametrize("spelling", ["80..1", {"min": 1, "max": 80, "simplest": "max"}])
def test_the_simple_end_may_be_the_high_one(spelling):
    _, case = smallest(lambda free, n: free > 12, {"free": spelling, "n": "1..100"})
    assert (case["values"], case["reported"]) == ({"free": 12, "n": 1}, {"free": 1, "n": 100})


def test_a_real_setting_is_shrunk_to_its_precision():
    _, case = smallest(lambda dt: dt < 0.37, {"dt": "0.001..2.0"})
    assert 0.37 <= float(case["values"]["dt"]) < 0.371


def test_excluded_and_impossible_cases_never_run():
    shrink = {"nodes": "1..4", "ranks": "1..16", "n": "1..4096"}
    result, case = smallest(lambda nodes, ranks, n: nodes < 3 or n < 100, shrink, exclude="n % 16 != 0")
    assert case["values"] == {"nodes": 3, "ranks": 3, "n": 112}
    assert not (result.trials["n"] % 16).any()
    assert (result.trials["ranks"] >= result.trials["nodes"]).all()


def test_a_budget_that_runs_out_leaves_the_best_case_so_far():
    result, case = smallest(lambda n, **_: n < 12345, budget={"trials": 9})
    assert (len(result.trials), case["is_minimal"], case["values"]["ranks"]) == (9, False, 1)
    assert 12345 <= case["values"]["n"] < 10**9
    assert result.headline.startswith("incomplete: the smallest case so far")


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"shrink": {"a": "1..9"}, "search": {"b": "1..9"}}, "either searches or shrinks"),
        ({"shrink": {"a": {"min": 1, "max": 10, "step": 4}}}, "whole number of steps"),
        ({"search": {"a": {"min": 1, "max": 9, "simplest": "max"}}}, "belongs to `shrink`"),
        ({"search": dict.fromkeys("abcd", "1..9")}, "up to three axes"),
    ],
)
def test_a_study_that_makes_no_sense_is_refused(study, message):
    with pytest.raises(breakline.UserError, match=message):
        breakline.find(lambda **_: None, **study)


def test_a_setting_that_must_be_small_is_not_called_irrelevant():
    result, case = smallest(lambda ranks, rows: ranks <= rows, {"ranks": "1..8", "rows": "1..5"})
    assert (case["values"], case["passes_restored"]) == ({"ranks": 2, "rows": 1}, True)
    assert "not matter" not in result.summary


def test_a_message_that_varies_from_run_to_run_does_not_stop_it():
    seen = set()

    def program(n):
        is_first, _ = n not in seen, seen.add(n)
        if n > 5:
            raise RuntimeError("a peer went away" if n == 6 and is_first else "the buffer is full")

    assert smallest(program, {"n": "1..20"})[1]["values"] == {"n": 6}


def test_a_short_stretch_of_skips_is_tried_in_full():
    _, case = smallest(lambda ranks: "skipped" if ranks**0.5 % 1 else ranks <= 4, {"ranks": "1..144"})
    assert case["values"] == {"ranks": 9}


@pytest.mark.parametrize(
    "message",
    [
        lambda n: f"ranks {list(range(min(n - 1000, 9)))} disagree",
        lambda n: f"cannot map {n / 2**20:.2f} MiB" if n > 2**20 else f"cannot map {n} bytes",
        lambda n: "1 cell is lost" if n == 1001 else f"{n - 1000} cells is lost",
    ],
)
def test_a_message_whose_shape_follows_the_size_is_one_failure(message):
    def program(n):
        if n > 1000:
            raise RuntimeError(message(n))

    _, case = smallest(program, {"n": "1..10**9"})
    assert (case["values"], case["others"]) == ({"n": 1001}, [])


def test_two_bare_assertions_are_two_failures():
    def program(n):
        if n < 100:
            raise AssertionError
        if n > 50_000:
            raise AssertionError

    assert smallest(program, {"n": "1..10**6"})[1]["values"] == {"n": 50_001}


def test_a_lock_that_the_first_run_leaves_is_not_taken_for_the_failure():
    locks = []

    def program(k, n):
        if locks:
            raise RuntimeError("lock held")
        return locks.append(1) or "crash"

    result, case = smallest(program, {"k": "1..8", "n": "1..9999"})
    assert (case["outcome"], case["is_minimal"], case["irrelevant"]) == ("crash", False, [])
    assert result.headline.startswith("stopped working: the reported case crashes in its first run")
    assert len(result.trials) < 20


def test_an_accident_at_the_reported_case_is_not_the_failure():
    calls = itertools.count()

    def program(n):
        if next(calls) == 1 or n < 10:
            raise OSError("connection reset")
        return "crash" if n > 1000 and next(calls) % 4 else None

    assert smallest(program, {"n": "1..9999"})[1]["outcome"] == "crash"


def test_it_looks_below_and_says_what_it_left_untried():
    def program(n, threads):
        return "hang" if threads >= 4 and (200 <= n <= 250 or n >= 386) else None

    result, case = smallest(program, {"n": "1..400", "threads": "1..8"})
    assert case["values"] == {"n": 200, "threads": 4}
    (gap,) = (each for each in case["untried"] if each["axis"] == "n")
    assert not result.trials["n"].between(gap["first"], gap["last"]).any()
    assert {gap["first"] - 1, gap["last"] + 1} <= set(result.trials["n"])
    assert f"n from {gap['first']} to {gap['last']}" in result.summary


def test_only_the_settings_that_must_be_small_are_called_so():
    settings = {"ranks": "1..3", "x": "1..2", "y": "1..2", "dtype": ["f32", "f64"]}
    result, case = smallest(lambda ranks, x, y, dtype: ranks <= x, settings)
    assert (case["values"], case["must_be_small"]) == ({"ranks": 2, "x": 1, "y": 1, "dtype": "f32"}, ["x"])
    assert "too: y, dtype" in result.summary


def test_one_wrong_result_is_not_another(quick):
    result = quick("""
        command: >-
          if [ {n} -ge 40 ] && [ {dtype} = f16 ]; then echo "MISMATCH overflow: got inf";
          elif [ {n} -ge 3 ]; then echo "MISMATCH header checksum differs at {n}"; fi
        shrink: {n: 1..64, dtype: [f64, f16]}
        patterns: {wrong: ^MISMATCH}
    """)
    case = result.findings["smallest"]
    assert (case["values"], case["matters"], len(case["others"])) == (
        {"n": 40, "dtype": "f16"},
        ["n", "dtype"],
        1,
    )


def test_two_sizes_that_must_fall_together_do_so_in_few_trials():
    result, case = smallest(
        lambda n, nb: not (nb >= 8 and 0 < n - nb < nb - 6), {"n": "2..128", "nb": "1..70"}
    )
    assert case["values"] == {"n": 9, "nb": 8} and len(result.trials) < 60
