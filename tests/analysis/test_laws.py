import json
import random
from dataclasses import asdict
from itertools import product

import pytest

import breakline
from breakline.laws.finding import find_law
from breakline.laws.products import Product
from breakline.model.laws import NoLaw, Point
from breakline.model.outcomes import Outcome
from breakline.search.space import Space
from search.simulation import search

DTYPES = [{"dtype": f"int{8 * size}", "itemsize": size} for size in (8, 4, 1)]


def undeclared(_values):
    return {}


def searched(rows, fails, quantities_of=undeclared, limits=None, high=10**6, outcomes=()):
    points = []
    for row in rows:
        _, seen = search(Space(1, high), lambda n, row=row: fails({**row, "n": n}))
        points += [Point({**row, "n": n}, fails({**row, "n": n})) for n in {trial.value for trial in seen}]
    result = find_law(points, "n", quantities_of, limits or {}, outcomes=outcomes)
    json.dumps(asdict(result), allow_nan=False)
    return result


def gridded(fails, **axes):
    rows = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return find_law([Point(row, fails(**row)) for row in rows], None, undeclared, {})


def test_bytes_decide_an_eager_limit():
    result = searched(DTYPES, lambda v: v["n"] * v["itemsize"] > 8112, outcomes={Outcome.HANG})
    assert result.law.quantities == ("n*itemsize",)
    assert result.law.limit == 8192
    assert not result.law.hypothesis.within_bracket
    assert "n" in result.ruled_out


def test_elements_decide_whatever_the_dtype():
    def quantities_of(v):
        return {"bytes": v["n"] * v["batch"] * v["itemsize"], "elements": v["n"] * v["batch"]}

    rows = [{**dtype, "batch": batch} for dtype in DTYPES for batch in (3000, 8192)]
    result = searched(rows, lambda v: v["n"] * v["batch"] > 2**31, quantities_of)
    assert (result.law.quantities, result.law.limit) == (("elements",), 2**31)
    assert "signed 32-bit" in result.law.hypothesis.meaning
    assert "bytes" in result.ruled_out


def test_a_chunk_of_4_gib():
    rows = [{"ny": ny, "itemsize": size} for ny, size in ((10000, 4), (30000, 4), (10000, 8))]
    law = searched(rows, lambda v: v["n"] * v["ny"] * v["itemsize"] >= 2**32).law
    assert (law.quantities, law.limit) == (("ny*n*itemsize",), 2**32)


def test_a_constant_item_size_still_suggests_the_limit_in_bytes():
    law = searched(
        [{"ny": ny, "itemsize": 4} for ny in (10000, 30000)], lambda v: v["n"] * v["ny"] >= 2**30
    ).law
    assert (law.quantities, law.limit, law.hypothesis.name) == (("ny*n",), 2**30, "2^32")


def test_more_ranks_than_rows():
    law = gridded(lambda rows, ranks: ranks > rows, rows=[2, 3], ranks=range(1, 6)).law
    assert (law.quantities, law.limit, law.failing_side) == (("ranks/rows",), 1, "above")
    assert Product.parse("ranks/rows").of({"ranks": 3, "rows": 2}) == 1.5


def test_the_small_side_may_fail():
    law = searched([{"ranks": 2}, {"ranks": 4}], lambda v: v["n"] < 300).law
    assert (law.quantities, law.failing_side, law.limit) == (("n",), "below", 300)


def test_an_overhead_does_not_hide_the_law():
    law = searched(DTYPES, lambda v: (v["n"] + 16) * v["itemsize"] > 65536).law
    assert (law.quantities, law.limit, law.cuts[0].exact) == (("(n+16)*itemsize",), 65536, True)


def test_the_memory_limit_is_a_hypothesis():
    result = searched(
        DTYPES, lambda v: v["n"] * v["itemsize"] > 9 * 10**8, limits={"the memory limit": 10**9}, high=10**10
    )
    assert (result.law.hypothesis.name, result.law.limit) == ("the memory limit", 9 * 10**8)


def test_rival_laws_come_with_the_trial_that_separates_them():
    def quantities_of(v):
        return {"bytes": v["n"] * v["width"]}

    law = searched([{"width": 8}], lambda v: v["n"] > 1014, quantities_of).law
    assert law.quantities == ("bytes", "n")
    trial = law.separating_trial
    assert (trial["n"] > 1014) != (trial["n"] * trial["width"] > 8112)


@pytest.mark.parametrize(
    ("axis", "control", "others"), [("variant", "fixed", ("a", "b")), ("ranks", 1, (2, 4))]
)
def test_a_control_does_not_hide_the_law(axis, control, others):
    rows = [{**dtype, axis: value} for dtype in DTYPES for value in (control, *others)]
    law = searched(rows, lambda v: v[axis] != control and v["n"] * v["itemsize"] > 8112).law
    assert (law.quantities, law.holds_for) == (("n*itemsize",), {axis: others})


def test_two_bugs_get_a_law_each():
    rows = [{**dtype, "backend": backend} for dtype in DTYPES for backend in ("pipe", "sum", "control")]
    limits = {
        "pipe": lambda v: v["n"] * v["itemsize"] > 2**16,
        "sum": lambda v: v["n"] > 5000,
        "control": lambda _: False,
    }
    result = searched(rows, lambda v: limits[v["backend"]](v))
    assert result.law is None
    assert [(law.holds_for, law.quantities) for law in result.by_group] == [
        ({"backend": ("pipe",)}, ("n*itemsize",)),
        ({"backend": ("sum",)}, ("n",)),
    ]


def test_a_window_has_a_law():
    law = searched([{"ny": 4096}, {"ny": 6000}], lambda v: 2**31 < v["n"] * v["ny"] <= 2**32, high=2**24).law
    assert (law.quantities, law.limit) == (("ny*n",), 2**31)
    assert law.cuts[0].passes_again_from > 2**32


def test_remainders_and_unrelated_thresholds_have_none():
    assert searched([{"ranks": 2}, {"ranks": 3}], lambda v: v["n"] % v["ranks"] != 0, high=101).law is None
    thresholds = {2: 900, 3: 70, 5: 40000}
    result = searched([{"ranks": ranks} for ranks in thresholds], lambda v: v["n"] > thresholds[v["ranks"]])
    assert (result.law, result.by_group) == (None, ())
    assert result.why_none is NoLaw.NONE_FITS


@pytest.mark.parametrize("failed", [False, True])
def test_uniform_outcomes_have_none(failed):
    assert gridded(lambda n: failed, n=[1, 2, 3]).law is None


def test_random_outcomes_seldom_fit():
    rng = random.Random(0)
    results = [gridded(lambda **_: rng.random() < 0.3, a=[1, 2, 5], b=[3, 7], c=[2, 9]) for _ in range(100)]
    assert sum(result.law is not None for result in results) <= 5


def test_a_large_grid():
    result = gridded(lambda a, b, c: a * b > 1500, a=range(1, 61), b=range(1, 61), c=range(1, 7))
    assert (result.law.quantities, result.law.limit) == (("a*b",), 1500)


def test_rows_that_repeat_a_point_do_not_vouch_for_a_formula():
    variants = [("last", 4, 1), ("third", 2, 1), ("split", 4, 4)]
    result = breakline.find(
        lambda backend, variant, cut, parts, ranks: variant != "last" or ranks < 8,
        matrix={"backend": ["h5py", "mpiio"], "variant, cut, parts": variants, "ranks": [1, 2, 4, 8]},
    )
    assert result.findings["law"]["quantities"] == ["ranks"]
