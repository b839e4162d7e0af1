"""Runs that fail in another way than the rest: by accident, or for a second bug."""

import itertools
from collections import Counter

import pytest

from breakline import find

SEARCH = {"search": {"n": "1..10000"}}
GRID = {"matrix": {"n": [100, 500, 800, 1000, 2000]}}


def failing(is_odd, how="crash"):
    """It raises above 700. `is_odd` gets the value, its number of runs and that of failures, this one included."""
    runs, failures = Counter(), itertools.count(1)

    def program(n):
        runs[n] += 1
        if is_odd(n, runs[n], next(failures) if n > 700 else 0):
            if how == "crash":
                return "crash"
            raise RuntimeError("the solver failed on a singular matrix")
        if n > 700:
            raise RuntimeError("the halo table had an overflow")
        return "pass"

    return program


def boundaries(result):
    table = result.thresholds.astype(object)
    lines = table.where(table.notna(), None).to_dict("records")
    return [(each["status"], each["passes_at"], each["fails_at"], each["outcome"]) for each in lines]


@pytest.mark.parametrize("how", ["crash", "message"])
@pytest.mark.parametrize("number", range(1, 9))
def test_one_failure_of_another_kind_does_not_blur_a_search(number, how):
    result = find(failing(lambda n, run, failure: failure == number, how), **SEARCH)
    assert boundaries(result) == [("found", 700, 701, "error")]
    assert "halo table" in result.headline and "solver" not in result.headline
    assert "1 one-off failure" in result.headline and "unlike its repeats" in result.summary
    (odd,) = result.trials["n"][result.trials["cause"].str.contains("singular|crash", na=False)]
    assert result.predict(n=odd) == "error"


@pytest.mark.parametrize("how", ["crash", "message"])
@pytest.mark.parametrize("at", [500, 800, 2000])
def test_nor_a_grid_with_repeats(at, how):
    result = find(failing(lambda n, run, failure: (n, run) == (at, 1), how), **GRID, repeats=3)
    assert boundaries(result) == [("found", 500, 800, "error")]
    assert "halo table" in result.headline and "1 one-off failure" in result.headline


def test_crashes_by_chance_hide_no_steady_error_in_a_grid():
    result = find(failing(lambda n, run, failure: n == 500 and run < 3), **GRID, repeats=3)
    assert boundaries(result) == [("band", 100, 500, "crash"), ("found", 500, 800, "error")]
    assert "halo table" in result.summary and "crashes by chance" in result.summary


@pytest.mark.parametrize("at", [701, 10_000])
def test_a_second_message_that_repeats_is_no_accident_and_is_placed(at):
    result = find(failing(lambda n, run, failure: n == at, "message"), **SEARCH)
    assert "one-off" not in result.headline and "solver" in result.headline
    assert f"seen only at n={at:,}" in result.summary


def test_the_usual_message_is_quoted_beside_failures_that_have_none():
    result = find(failing(lambda n, run, failure: n in (768, 10_000)), **SEARCH)
    errors, crashes = (sum(result.trials.outcome == each) for each in ("error", "crash"))
    assert crashes and "crashes" in result.headline and "halo table" in result.headline
    assert f"in {errors} of {errors + crashes} failures" in result.headline


def test_the_failure_beyond_a_crash_at_the_boundary_is_not_put_at_one_value():
    result = find(failing(lambda n, run, failure: n == 701), **SEARCH)
    assert "fails with an error from n=702" in result.summary


HALO = 'test {n} -le 700 || { echo "Error: the halo table is full"; exit 1; }'
SINGULAR = 'test {n} != 701 || { echo "Error: the matrix is singular"; exit 1; }; '
CRASH_ONCE = "grep -qsx {n} $RAN || { echo {n} >> $RAN; test {n} != 800 || kill -SEGV $$; }; "


def test_each_message_that_repeats_gets_a_report(quick):
    result = quick(f"command: {SINGULAR + HALO!r}\nsearch: {{n: 1..10000}}")
    scripts = [path.read_text() for path in result.bug_reports().glob("*.sh")]
    assert sorted(r"halo\s+table" in each for each in scripts) == [False, True]


def test_a_one_off_crash_gets_no_report(quick):
    result = quick(f"command: {CRASH_ONCE + HALO!r}\nmatrix: {{n: [500, 800, 1000]}}\nrepeats: 2")
    assert "crash" in result.column("outcome")
    assert [path.name for path in result.bug_reports().glob("*.md")] == ["error.md"]


def test_a_grid_says_that_its_only_crash_did_not_repeat(quick):
    result = quick(f"command: {CRASH_ONCE + HALO!r}\nmatrix: {{n: [500, 800, 1000]}}")
    assert "n=800 did not crash when run again" in result.findings["headline"]


def test_no_cure_is_sought_for_a_failure_that_has_given_way_to_another(quick):
    result = quick(f"command: {CRASH_ONCE + HALO!r}\nmatrix: {{n: 800}}\nworkarounds: [A=1]")
    assert result.findings["spent"]["trials"] < 10 and "did not show again" in result.output
