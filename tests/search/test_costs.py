"""Searches of programs that say how long they took."""

import math
import random
from statistics import median

import pytest
from node_hours import PROGRAMS, attempt
from search_trials import find_taking_time, is_true_as_far_as_tried
from untidy_programs import KINDS

from breakline import UserError, find
from breakline.commands.find import budget
from breakline.search.costs import Sample, extrapolate, share_to_cut

WIDE = {"n": "1..2**24"}


def linear(first, outcome="crash"):
    return lambda n, **_: {"seconds": 2 + n / 16, "outcome": outcome if n >= first else "pass"}


def hours(result):
    return result.findings["spent"]["node_hours"]


WITHOUT_HINTS = [*list(PROGRAMS)[:4], *list(PROGRAMS)[-2:]]


@pytest.mark.parametrize(("title", "most"), list(zip(WITHOUT_HINTS, (1.5, 2, 0.8, 1, 1.5, 2.5), strict=True)))
def test_a_search_costs_about_what_a_careful_person_spends(title, most):
    ratios, exact, _ = zip(*(attempt(title, seed) for seed in range(21)), strict=True)
    assert all(exact) and median(ratios) <= most


@pytest.mark.parametrize("title", KINDS)
def test_saving_makes_no_answer_wrong(title):
    program, again = (KINDS[title](random.Random(0)) for _ in range(2))
    result = find_taking_time(program, "linear")
    table = result.thresholds.astype(object)
    grade = program.grade(table.where(table.notna(), None).to_dict("records"))
    assert grade != "wrong" or is_true_as_far_as_tried(program, result, again)


def test_an_answer_says_how_far_it_looked_and_predicts_no_further():
    def run(n):
        return {"seconds": 2 + n / 16, "outcome": "crash" if 5000 <= n < 10**6 else "pass"}

    result = find(run, search=WIDE)
    assert max(result.trials["n"]) == 8192 == result.findings["not_tried"][0]["above"]
    assert result.headline == "crashes when n is above 4999 (not tried above n=8192)"
    assert [result.predict(n=n) for n in (4000, 8000, 9000, 2**24)] == ["pass", "crash", None, None]
    thorough = find(run, search=WIDE, effort="thorough")
    assert list(thorough.thresholds["fails_at"]) == [5000, 10**6 - 1] and not thorough.findings["not_tried"]


@pytest.mark.parametrize("seed", range(5))
def test_trials_under_a_second_count_as_equal(seed):
    rng = random.Random(seed)
    first = rng.randrange(2, 2**24)
    jittery = find(lambda n: {"seconds": rng.random(), "outcome": n < first}, search=WIDE)
    assert list(jittery.trials["n"]) == list(find(lambda n: n < first, search=WIDE).trials["n"])
    assert 2**24 in list(jittery.trials["n"])


def test_a_program_that_starts_quickly_is_not_sent_to_the_top():
    result = find(lambda n: {"seconds": 0.01 + n / 1000, "outcome": n < 10**5}, search={"n": "1..2**32"})
    assert max(result.trials["n"]) < 2 * 10**5


def test_where_all_trials_cost_alike_none_is_left_out():
    result = find(lambda n: {"seconds": 3600, "outcome": n < 5000}, search=WIDE)
    assert max(result.trials["n"]) == 2**24 and len(result.trials) < 45


def test_a_usage_error_does_not_end_the_climb():
    def run(n):
        if n % 2:
            raise ValueError("n must be a multiple of 2")
        return linear(70_000)(n)

    assert 70_000 in list(find(run, search=WIDE).thresholds["fails_at"])


def test_the_estimate_says_which_end_is_cheap():
    result = find(
        lambda tol: {"seconds": 1 / tol, "outcome": tol > 1e-4}, search={"tol": "1e-12..1.0"}, cost="1 / tol"
    )
    assert result.trials["tol"].iloc[0] == 1 and min(result.trials["tol"]) > 1e-5
    assert (
        result.thresholds["fails_at"][0] == pytest.approx(1e-4, rel=2e-3)
        and "not tried below" in result.headline
    )


def test_a_wrong_estimate_gives_way_to_what_is_measured():
    assert max(find(linear(5000), search=WIDE, cost=2).trials["n"]) < 20_000


def test_an_unknown_name_in_the_estimate_is_refused():
    with pytest.raises(UserError, match="unknown name 'm'"):
        find(linear(5000), search=WIDE, cost="m / 2")


def test_what_was_spent_counts_nodes_gpus_and_references():
    result = find(
        lambda nodes, gpus_per_node, d: {"seconds": 1800, "t": 1},
        matrix={"nodes": [2, 4], "gpus_per_node": 8, "d": "a"},
        reference={"d": "b"},
        fail_if={"wrong": "t != reference.t"},
    )
    assert result.findings["spent"] == {"trials": 4, "node_hours": 6, "gpu_hours": 48, "jobs": 0}
    assert "Spent 6 node-hours and 48 GPU-hours on 4 trials" in result.summary


STUDIES = {
    "grid": {"matrix": {"n": "1000..1100", "m": 1}},
    "threshold": {"search": WIDE, "matrix": {"m": [1, 2, 3]}},
    "shrink": {"shrink": {"n": "1..20000", "m": "1..9"}},
    "frontier": {"search": {"n": "1..9999", "m": "1..9"}},
    "versions": {"search": {"m": ["1.0.0", "1.1.0", "1.2.0"], "n": "1..9999"}},
}


@pytest.mark.parametrize("kind", STUDIES)
@pytest.mark.parametrize("share", [0.1, 0.35, 0.8])
def test_a_budget_holds_for_all_rows_of_every_kind(kind, share):
    whole = hours(find(linear(5000), **STUDIES[kind]))
    result = find(linear(5000), **STUDIES[kind], cost="2 + n / 16", budget={"node_hours": share * whole})
    assert hours(result) <= share * whole
    assert result.findings["node_hours_to_finish"] > 0 and "Finishing would take about" in result.summary


def test_a_budget_that_ends_leaves_the_bracket_and_the_cost_of_the_rest():
    def run(nodes):
        return {"seconds": 3600, "outcome": nodes < 77}

    whole = hours(find(run, search={"nodes": "1..512"}))
    result = find(run, search={"nodes": "1..512"}, budget={"node_hours": 500})
    (line,) = result.thresholds.to_dict("records")
    assert line["status"] == "incomplete" and line["passes_at"] < 77 <= line["fails_at"] < 128
    assert 400 < hours(result) <= 500 and result.ok
    assert 0.5 < result.findings["node_hours_to_finish"] / (whole - hours(result)) < 2


@pytest.mark.parametrize("kind", ["shrink", "frontier", "versions"])
def test_every_kind_avoids_hangs_that_cost_more_than_passes(kind):
    def hangs_at(seconds):
        def run(n, m):
            return {"seconds": seconds, "outcome": "hang"} if n > 4321 else {"seconds": 10}

        return sum(find(run, **STUDIES[kind]).trials["outcome"] == "hang")

    assert hangs_at(600) < hangs_at(10)


@pytest.mark.parametrize("seed", range(20))
def test_a_power_is_extrapolated_exactly(seed):
    rng = random.Random(seed)
    power, places = rng.uniform(0, 3), [0, 1, *(rng.uniform(0, 9) for _ in range(4))]
    samples, target = [Sample((at,), 7 * 2 ** (power * at)) for at in places], rng.uniform(-3, 20)
    assert math.isclose(extrapolate(samples, (target,), 1), 7 * 2 ** (power * target))


@pytest.mark.parametrize("ratio", [3, 10, 60, 1000])
def test_a_cut_lies_towards_the_cheaper_end(ratio):
    assert 0 < share_to_cut(20, 20 * ratio) == pytest.approx(1 - share_to_cut(20 * ratio, 20))
    assert share_to_cut(20, 20 * ratio) < 0.5 == share_to_cut(20, 39) == share_to_cut(1, 9)


@pytest.mark.parametrize(
    "typed", ["2000nh", "2000h", "2000 node-hours", "node_hours=2000", "Node-Hours: 2000"]
)
def test_a_budget_on_the_command_line(typed):
    assert budget(typed) == {"node_hours": "2000"} and budget("30") == {"trials": "30"}
