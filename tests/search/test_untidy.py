"""Programs that reject values, fail by accident, or break in time."""

import itertools
import math
import random
import re
import threading
import time
from statistics import mean

import pytest
from untidy_programs import KINDS

from breakline import find
from breakline.search.space import Hints, Space
from search.simulation import rounds, search, summary

WIDE = {"n": "1..2**32"}


def lines(result):
    table = result.thresholds.astype(object)
    return table.where(table.notna(), None).to_dict("records")


def brackets(result):
    return [(line["status"], line["passes_at"], line["fails_at"]) for line in lines(result)]


@pytest.mark.parametrize("title", KINDS)
def test_each_kind_of_the_benchmark(title):
    """The benchmark measures the rates."""
    programs = [KINDS[title](random.Random(seed)) for seed in range(4)]
    grades = [program.grade(lines(find(program.run, **program.study))) for program in programs]
    assert grades == ["right"] * 4


@pytest.mark.parametrize(
    ("is_testable", "bracket", "words"),
    [
        (lambda n: n % 64 == 0, (4992, 5056), "not a multiple of 64 cannot be tested"),
        (lambda n: n % 2, (4999, 5001), "values that are even cannot be tested"),
        (lambda n: not n & (n - 1), (4096, 8192), "not a power of two cannot be tested"),
        (lambda n: math.isqrt(n) ** 2 == n, (4900, 5041), "not a square cannot be tested"),
        (lambda n: 100 <= n <= 70_000, (5000, 5001), "below 100, or above 70,000"),
        (lambda n: not 3000 < n < 9000, (3000, 9000), "between 3,000 and 9,000"),
    ],
)
def test_skips_are_gone_round_and_described(is_testable, bracket, words):
    result = find(lambda n: n <= 5000 if is_testable(n) else "skipped", search={"n": "1..2**20"})
    assert (brackets(result), result.ok) == ([("found", *bracket)], True)
    assert words in result.summary
    assert ("when n is above" in result.headline) == (bracket == (5000, 5001))
    assert result.predict(n=next(n for n in itertools.count(50) if not is_testable(n))) is None


@pytest.mark.parametrize(
    ("condition", "bracket"),
    [("n % 64 != 0", (4992, 5056)), ("n % 1234 != 7", (4943, 6177)), ("n > 70 and n < 10**6", (70, 10**6)),
     ("n < 17 or n > 5001", (5000, 5001)), ("bytes % 3 == 0", (5000, 5002)), ("n % 2**18 != 1", (1, 2**18 + 1))],
)  # fmt: skip
def test_excluded_values_never_run(condition, bracket):
    result = find(lambda n: n <= 5000, search=WIDE, exclude=condition, quantities={"bytes": "8 * n"})
    assert brackets(result) == [("found", *bracket)]
    assert not any(eval(condition, {"n": n, "bytes": 8 * n}) for n in result.trials.n)


def test_a_row_with_no_testable_value_is_skipped():
    for result in (
        find(lambda n: "skipped", search=WIDE),
        find(lambda n: True, search=WIDE, exclude="n > 0"),
    ):
        assert (result.ok, len(result.findings["skipped"])) == (True, 1)
        assert len(result.trials) < 60


def test_a_search_that_skips_cut_short_has_no_answer():
    calls = iter(range(6))
    result = find(lambda n: "skipped" if next(calls, None) is None else n < 777, search=WIDE)
    assert (brackets(result)[0][0], result.ok) == ("incomplete", False)


@pytest.mark.parametrize(
    "rejects", [lambda n: n % 8, lambda n: n < 10, lambda n: random.Random(n).random() < 0.3]
)
def test_a_usage_error_does_not_hide_the_crash(rejects):
    def program(n):
        if rejects(n):
            raise ValueError("n must be sensible")
        return "crash" if n > 5000 else "pass"

    result = find(program, search={"n": "1..10**6"})
    (crash,) = (line for line in lines(result) if line["outcome"] == "crash")
    assert crash["passes_at"] == next(n for n in range(5000, 0, -1) if not rejects(n))
    assert crash["fails_at"] == next(n for n in itertools.count(5001) if not rejects(n))
    assert result.headline.startswith("crashes")
    assert re.search(
        r"may be a usage error: ValueError: n must be sensible \(test_untidy.py:\d+\)\.", result.summary
    )


def test_strays_are_counted_and_named():
    calls = itertools.count(1)
    result = find(lambda n: next(calls) not in (1, 6) and n < 777_777, search=WIDE)
    strays = sorted(result.trials.n[[0, 5]])
    assert brackets(result) == [("found", 777_776, 777_777)]
    assert [each["values"] for each in result.findings["strays"]] == [strays]
    assert "2 one-off failures" in result.summary
    assert result.predict(n=strays[0]) == "pass"


def test_one_accident_is_no_threshold():
    calls = itertools.count(1)
    result = find(lambda n: next(calls) != 2, search=WIDE)
    assert brackets(result) == [("all_pass", 2**32, None)]
    assert "1 one-off failure" in result.headline


def test_a_stray_in_a_grid():
    calls = itertools.count(1)
    result = find(lambda n: next(calls) != 12 and n < 5, matrix={"n": range(1, 8)}, repeats=8)
    assert brackets(result) == [("found", 4, 5)]
    assert "1 one-off failure" in result.summary


@pytest.mark.parametrize(
    "study", [{"search": WIDE}, {"matrix": {"n": range(1, 30)}}, {"search": WIDE, "parallel": 4}]
)
@pytest.mark.parametrize("good", [1, 4, 9])
def test_a_program_that_breaks_in_time(study, good):
    calls = iter(range(good))
    result = find(lambda n: next(calls, None) is not None, **study)
    assert result.headline.startswith(f"stopped working after trial {good}:")
    assert (list(result.thresholds.status), result.ok) == (["incomplete"], False)


def test_the_crash_that_leaves_a_lock_file_still_counts():
    locked = []

    def program(n):
        if locked:
            raise OSError("the lock file exists")
        return n < 5 or locked.append(n) or "crash"

    result = find(program, matrix={"n": range(1, 9)})
    assert result.findings["outages"][0]["after_trial"] == 5
    assert list(result.trials.outcome[result.trials.n == 5]) == ["crash"]


def test_a_row_after_the_break_is_not_called_all_fail():
    rows = set()
    result = find(
        lambda n, row: rows.add(row) or (n < 99 and 2 not in rows), search=WIDE, matrix={"row": [1, 2]}
    )
    assert list(result.thresholds.status) == ["found", "incomplete"]


def test_a_control_that_passes_leaves_a_grid_as_it_was():
    calls = []
    result = find(lambda n: calls.append(n) or n < 3, matrix={"n": [1, 2, 3, 4]})
    assert (calls, list(result.trials.n)) == ([1, 2, 3, 4, 2], [1, 2, 3, 4])


@pytest.mark.parametrize("batches", [[16, 173], [173, 16]])
def test_a_rule_carries_over_to_rows_before_and_after(batches):
    result = find(lambda n, batch: n % batch != 7, search={"n": "8..10**5"}, matrix={"batch": batches})
    assert list(result.thresholds.fails_when) == ["7 more than a multiple of batch"] * 2


def test_a_ragged_zone_is_given_with_its_edges():
    result = find(lambda n: n < 10_000 or (n < 18_000 and random.Random(n).random() < 0.5), search=WIDE)
    ((low, high),) = (each["values"] for each in result.findings["zones"])
    assert 10_000 <= low < 10_400 < 17_600 < high < 18_000
    assert f"irregularly from n={low:,} to {high:,}" in result.headline
    assert [result.predict(n=n) for n in (77, 14_001, 10**7)] == ["pass", None, "wrong"]


@pytest.mark.parametrize(("effort", "ratio"), [("normal", 8), ("thorough", 2)])
def test_effort_bounds_what_is_left_untested(effort, ratio):
    rng = random.Random(0)
    for _ in range(6):
        limit = round(2 ** rng.uniform(10, 31))
        result = find(lambda n, k, top=limit: n * k < top, search=WIDE, matrix={"k": [1, 3]}, effort=effort)
        for _, trials in result.trials.groupby("k"):
            covered = sorted(set(trials.n if effort == "thorough" else trials.n[trials.outcome == "pass"]))
            assert all(high <= ratio * low for low, high in itertools.pairwise(covered))


def test_mean_trials_for_a_step():
    space = Space(1, 2**32)
    for limits, most in (
        ([2**k for k in range(4, 32)], 26),
        ([2 ** (4.2 + each / 2) for each in range(54)], 44),
    ):
        assert mean(len(search(space, lambda n, top=limit: n > top)[1]) for limit in limits) <= most


def test_eight_at_a_time_take_a_third_of_the_rounds():
    rng, space = random.Random(0), Space(1, 2**32)
    for limit in [*(2**k for k in range(8, 32, 3)), *(2 ** rng.uniform(8, 32) for _ in range(30))]:

        def program(n, limit=limit):
            return n > limit

        alone, trials = search(space, program)
        assert summary(search(space, program, parallel=8)[0]) == summary(alone)
        assert 3 * len(list(rounds(space, program, Hints(), parallel=8))) <= len(trials)


def test_a_function_runs_side_by_side():
    running, together = set(), []

    def program(n):
        running.add(threading.get_ident())
        time.sleep(0.02)
        together.append(len(running))
        running.remove(threading.get_ident())
        return n < 777_777

    assert brackets(find(program, search=WIDE, parallel=8)) == [("found", 777_776, 777_777)]
    assert 4 <= max(together) <= 8


@pytest.mark.parametrize(
    ("passes", "words"),
    [
        (lambda n: n & (n - 1) == 0, "passes only at n=1, 2, 4 and 8, and otherwise gives wrong results"),
        (lambda n: n not in (3, 7, 8), "gives wrong results only at n=3, 7 and 8"),
    ],
)
def test_a_short_range_is_tried_whole_and_its_values_are_listed(passes, words):
    result = find(passes, search={"n": range(1, 13)})
    assert (result.headline, set(result.trials.n)) == (words, set(range(1, 13)))


def test_decimals_stay_exact():
    tenths = find(lambda x: True, matrix={"x": "0.1..0.9"}).trials.x
    assert list(tenths) == [each / 10 for each in range(1, 10)]
    around_zero = find(lambda x: True, matrix={"x": {"min": -0.3, "max": 0.3, "step": 0.1}}).trials.x
    assert list(around_zero) == [each / 10 for each in range(-3, 4)]
    stepped = find(lambda x: x < 0.3, search={"x": {"min": -1.0, "max": 1.0, "step": 0.05}})
    assert brackets(stepped) == [("found", 0.25, 0.3)]
    coarse = find(lambda x: x < math.pi / 1e7, search={"x": {"min": 1e-12, "max": 1, "precision": "1%"}})
    assert all(float(f"{x:.4g}") == x for x in coarse.trials.x)
    assert [coarse.predict(x=x) for x in (3e-7, math.pi / 1e7, 0.5, 2)] == ["pass", None, "wrong", None]


def test_a_large_max_that_python_spells_with_a_point_is_whole():
    assert brackets(find(lambda n: n < 777, search={"n": {"min": 1, "max": 1e6}})) == [("found", 776, 777)]


@pytest.mark.parametrize("unit", [12, 100, 1000])
@pytest.mark.parametrize("multiples_fail", [True, False])
def test_multiples_that_differ_beside_a_step_are_noticed(unit, multiples_fail):
    def passes(n):
        return n < 5_432_109 if n % unit or n < 10**6 else not multiples_fail

    assert [line["status"] for line in lines(find(passes, search={"n": "1..3000000001"}))] != ["found"]


def test_a_short_last_block_fails_throughout_the_range():
    result = find(lambda n: not 0 < n % 1024 <= 17, search={"n": "100..3000000"})
    assert result.headline.startswith("gives wrong results irregularly from n=1025 to 2,99")
    assert "pass" not in {result.predict(n=1024 * blocks + 9) for blocks in (1, 7, 500, 2000)}


def test_two_accidents_in_a_row_do_not_move_a_step():
    for start in range(3, 45):
        calls = itertools.count()
        result = find(
            lambda n, at=start, own=calls: next(own) not in (at, at + 1) and n < 54_321, search=WIDE
        )
        assert all(passes < 54_321 <= fails for _, passes, fails in brackets(result))


def test_a_headline_without_failures_says_what_was_skipped():
    assert "no verdict in" in find(lambda n: "skipped" if n > 1000 else None, search=WIDE).headline
    result = find(
        lambda n, on: "skipped" if on == "gpu" else None, search=WIDE, matrix={"on": ["a", "b", "gpu"]}
    )
    assert result.headline.endswith("and 1 row skipped")
    assert "every row that ran: passes" in result.summary


def test_two_messages_behind_one_threshold_are_both_given():
    def program(n):
        if n > 3000:
            raise RuntimeError("disk quota exceeded" if n > 50_000 else "buffer overflow")

    headline = find(program, search=WIDE).headline
    assert headline.endswith('"RuntimeError: buffer overflow" or "RuntimeError: disk quota exceeded"')


def test_one_failing_value_below_a_step_is_named_once():
    assert (
        "when n is 2^16 and from 500,001 up"
        in find(lambda n: n != 2**16 and n <= 500_000, search=WIDE).headline
    )


def test_rows_with_one_threshold_share_it_beside_a_row_that_always_fails():
    result = find(lambda n, on: on != "c" and n < 500, search=WIDE, matrix={"on": ["a", "b", "c"]})
    assert "above 499, with on=a or b" in result.headline
