import json
import random
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import breakline
from breakline import UserError, find

WIDE = {"n": {"min": 1, "max": 2**40}}


def test_a_threshold_is_found_and_no_file_is_written(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = find(lambda n: n < 777_777, search=WIDE)
    (line,) = result.thresholds.to_dict("records")
    assert (line["status"], line["passes_at"], line["fails_at"]) == ("found", 777_776, 777_777)
    assert result.headline == result.findings["headline"] == "gives wrong results when n is above 777,776"
    assert len(result.trials) == line["trials"] and result.ok and result.folder is None
    assert json.loads(json.dumps(result.findings)) == result.findings
    assert list(tmp_path.iterdir()) == []


def test_a_function_and_a_command_get_the_same_trials(quick):
    study = {"matrix": {"k": [1, 3]}, "search": {"n": "1..100000"}, "quantities": {"q": "n * k"}}
    ours = find(lambda n, k: n * k < 5000 or "error", **study)
    text = (
        "{command: 'test {q} -lt 5000', matrix: {k: [1, 3]}, search: {n: 1..100000}, quantities: {q: n * k}}"
    )
    theirs = breakline.load(quick(text).folder)
    assert list(ours.trials.columns) == list(theirs.trials.columns)
    assert ours.trials[["k", "n", "q", "outcome"]].equals(theirs.trials[["k", "n", "q", "outcome"]])
    assert ours.thresholds.equals(theirs.thresholds) and ours.headline == theirs.headline


def test_what_a_function_may_return():
    def act(how):
        return {
            "none": lambda: None,
            "numpy": lambda: np.float32(1) < 0,
            "name": lambda: "oom",
            "metrics": lambda: {"drift": np.float32(0.5), "big": 2**60 + 1, "card": "A100", "seconds": 7},
            "both": lambda: {"outcome": "hang", "drift": 1e-17},
            "raises": lambda: 1 // 0,
            "memory": lambda: bytearray(2**62),
            "exits": lambda: sys.exit(3),
            "skips": lambda: "skipped",
        }[how]()

    hows = ["none", "numpy", "name", "metrics", "both", "raises", "memory", "exits", "skips"]
    trials = find(act, matrix={"how": hows}).trials.set_index("how")
    expected = ["pass", "wrong", "oom", "pass", "hang", "error", "error", "error", "skipped"]
    assert list(trials.outcome) == expected
    assert trials.cause["raises"].startswith("ZeroDivisionError: ")
    assert list(trials.loc["metrics", ["drift", "big", "card", "seconds"]]) == [0.5, 2**60 + 1, "A100", 7]
    assert trials.drift["both"] == 1e-17


def test_values_reach_the_function_as_they_were_given():
    given, seen = [np.int8, np.dtype("f4"), 0.1 + 0.2, None, 0.25, "1e6", "7", (2, 3), len], []
    matrix = {"v": given, "on": [True, False], "rate": {"min": 0.5, "max": 0.5}, "a, b": [(1.5, "x")]}
    result = find(lambda **values: seen.append(values), matrix=matrix, exclude="not on")
    assert repr(seen) == repr([{"v": v, "on": True, "rate": 0.5, "a": 1.5, "b": "x"} for v in given])
    assert list(result.trials.v) == given
    assert result.predict(v=np.int8, on=True, rate=0.5) == "pass"


@pytest.mark.parametrize("axis", [range(8, 801, 8), np.arange(8, 801, 8), {"min": 8, "max": 800, "step": 8}])
def test_ranges(axis):
    assert list(find(lambda n: n < 100, search={"n": axis}).thresholds.fails_at) == [104]


@pytest.mark.parametrize("limit", [2**53 + 1, 2**63 - 2, 10**30 + 7])
def test_integers_stay_exact_beside_a_gap(limit):
    result = find(lambda n, mode: mode == "safe" or n < limit, matrix={"mode": ["safe", "fast"]}, search={"n": {"min": 1, "max": 2 * limit}})  # fmt: skip
    absent, found = result.thresholds.fails_at
    assert pd.isna(absent) and int(found) == limit
    assert limit in map(int, result.trials.n)
    assert [result.predict(mode="fast", n=limit + step) for step in (-2, 2)] == ["pass", "wrong"]


@pytest.mark.parametrize(
    ("function", "study", "message"),
    [
        (lambda m: None, {}, "cannot be called with the axes"),
        (lambda n: 0, {}, "value of type int.*at n=1"),
        (lambda n: "passed", {}, "did you mean 'pass'"),
        (lambda n: {"n": 1}, {}, "'n' is in use"),
        (lambda n: None, {"limits": {"time": 1}}, "limits: this needs a process"),
        (lambda n: None, {"when": [{"if": "n > 1", "env": {"A": 1}}]}, "env: this needs a process"),
        (lambda n: None, {"repaets": 2}, "^repaets: unknown key 'repaets'; did you mean 'repeats'"),
        (lambda n: None, {"search": {"n": {1, 2}}}, "has no order"),
        (lambda n: None, {"search": {"n": {"min": 5, "max": 1}}}, "^search.n: max must be"),
        (lambda n: None, {"search": "n"}, "expected a dict of axes"),
        (lambda n: None, {"search": {"n": [lambda: 1, lambda: 2]}}, "both shown as '<lambda>'"),
        (lambda n: None, {"search": None, "matrix": {"n": range(10**12)}}, "more than 1,000,000"),
        (lambda n: None, {"search": {"n": {"min": 0.0, "max": 1.0, "scale": "log"}}}, "needs min above 0"),
        ("./app {n}", {}, "takes a function"),
    ],
)
def test_mistakes_get_a_message(function, study, message):
    with pytest.raises(UserError, match=message):
        find(function, **{"search": WIDE} | study)


def test_an_interrupt_is_no_outcome():
    def interrupted(n):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        find(interrupted, search=WIDE)


def test_a_metric_with_a_limit_is_forecast():
    result = find(lambda n: {"used": 3 * n}, matrix={"n": [10, 20, 30, 40]}, metrics={"used": {"limit": 300}})
    assert result.findings["forecasts"][0]["meets_limit_at"] == pytest.approx(100)


PROGRAMS = {
    "step": lambda n, cut: n < cut,
    "falling step": lambda n, cut: n >= cut,
    "two kinds": lambda n, cut: n < cut or ("hang" if n < 4 * cut else "oom"),
    "remainder": lambda n, cut: n % (cut % 30 + 2) == 0,
}


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.sampled_from(list(PROGRAMS)), st.integers(10, 10**5), st.lists(st.integers(1, 10**6), min_size=20))
def test_predictions_are_true(kind, cut, points):
    result = find(lambda n: PROGRAMS[kind](n, cut), search={"n": "1..10**6"})
    points = [*points, cut - 2, cut + 1, 7 * (cut % 30 + 2)]
    truth = [{True: "pass", False: "wrong"}.get(end := PROGRAMS[kind](n, cut), end) for n in points]
    assert [result.predict(n=n) for n in points] == truth


def test_where_the_findings_do_not_say():
    coarse = find(lambda n: n < 777_777, search={"n": {"min": 10, "max": 10**7, "precision": "10%"}})
    assert [coarse.predict(n=n) for n in (9, 11, 777_777, 10**7 + 1)] == [None, "pass", None, None]
    cut_short = find(lambda n: n < 777, search={"n": {"min": 1, "max": 10**6, "budget": {"trials": 2}}})
    assert [cut_short.predict(n=n) for n in (1, 2)] == ["pass", None]
    chance = random.Random(1).random
    band = find(lambda n: n < 5000 or chance() < 0.5, search={"n": "1..2**20"}, repeats=3)
    assert [band.predict(n=n) for n in (77, 777_777)] == ["pass", None]
    versions = find(lambda v: v != "2.1", search={"v": ["1.9", "1.10", "2.0", "2.1"]})
    assert [versions.predict(v=v) for v in ("1.10", "2.1", "3.0")] == ["pass", "wrong", None]
    with pytest.raises(UserError, match="no axis 'm'"):
        coarse.predict(m=1)


def test_a_law_speaks_for_rows_that_never_ran():
    matrix = {"width": [3, 64, 1000], "mode": ["a", "b"], "depth": 2}
    result = find(lambda n, width, mode, depth: n * width <= 2**20, matrix=matrix, search={"n": "1..2**24"})
    assert [result.predict(n=n, width=500) for n in (2000, 2200)] == ["pass", "wrong"]
    for unknown in ({"mode": "c"}, {"depth": 3}, {"width": 2**30}):
        assert result.predict(**{"n": 2000, "width": 500} | unknown) is None
    assert [result.predict(n=n) for n in (100, 5000, 10**6)] == ["pass", None, "wrong"]


def test_an_axis_may_mix_words_and_numbers():
    result = find(
        lambda n, block: n < (block or 1000), matrix={"block": [None, 10, 100]}, search={"n": "1..4096"}
    )
    assert list(result.thresholds.fails_at) == [1000, 10, 100] and "block=None" in result.summary


def test_no_prediction_off_the_step_or_for_an_unknown_version():
    stepped = find(lambda n: n % 8 == 0 and n < 5000, search={"n": range(8, 10001, 8)})
    assert [stepped.predict(n=n) for n in (3718, 3720)] == [None, "pass"]
    assert find(lambda v: v != "2.5", matrix={"v": ["2.0", "2.1", "2.2", "2.5"]}).predict(v="2.12") is None


def test_versions_out_of_order_are_no_decimals():
    result = find(lambda v: v in ("3.8", "3.9"), matrix={"v": ["3.10", "3.8", "3.11", "3.9"]})
    assert "below" not in result.headline and result.trials.v[0] == "3.10"


def test_a_grid_says_nothing_inside_its_bracket():
    result = find(lambda x: x < 0.4, matrix={"x": [0.1, 0.25, 0.5, 1.0]})
    assert [result.predict(x=x) for x in (0.2, 0.3, 0.75, 1, 2)] == ["pass", None, "wrong", "wrong", None]
    assert list(result.thresholds.fails_at) == [0.5]


def test_a_notebook_shows_the_headline_and_a_figure_and_text_stays_text():
    result = find(lambda n, v: n < 9 or v == "fine", matrix={"v": ["<b>", "fine"]}, search={"n": "1..99"})
    page = result._repr_html_()
    assert "&lt;b&gt;" in page and "when n is above 8" in page and page.count("<b>") == 1
    assert page.count('<img src="data:image/svg+xml') == 1 and result.headline in repr(result)


def test_the_import_is_light_and_find_loads_little():
    code = """if True:
        import sys, breakline
        print(*sys.modules)
        breakline.find(lambda n: n < 5, search={"n": "1..99"})
        print(*sys.modules)
    """
    imported, used = map(
        str.split, subprocess.check_output([sys.executable, "-c", code], text=True).splitlines()
    )
    heavy = {"pandas", "matplotlib", "snakemake", "scipy"}
    assert not {*heavy, "numpy", "pydantic"} & set(imported) and not heavy & set(used)
