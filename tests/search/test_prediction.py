"""Rows that follow the law of earlier rows are cheap; rows that do not are still right."""

from itertools import permutations

import pytest

from breakline.model.boundaries import Boundary
from breakline.search.prediction import SolvedRow, expected_boundaries
from breakline.search.space import Space
from search.simulation import expecting, search, summary

MILLION = Space(1, 10**6)


def undeclared(_values):
    return {}


def declared(values):
    return {"bytes": values["n"] * values.get("ny", 1) * values["itemsize"]}


def trials_by_row(space, rows, fails, quantities_of=undeclared):
    solved, trials = [], []
    for row in rows:
        hints = expecting(*expected_boundaries(space, solved, row, quantities_of, "n"), effort="quick")
        boundaries, seen = search(space, lambda n, row=row: fails(n=n, **row), hints)
        for boundary in boundaries:
            assert boundary.status == "found"
            assert fails(n=boundary.fails_at, **row)
            assert not fails(n=boundary.passes_at, **row)
        solved.append(SolvedRow(row, boundaries))
        trials.append(len(seen))
    return trials


@pytest.mark.parametrize("sizes", list(permutations([8, 4, 1])))
@pytest.mark.parametrize("quantities_of", [declared, undeclared])
@pytest.mark.parametrize("counts_bytes", [True, False])
def test_an_eager_limit_across_dtypes(sizes, quantities_of, counts_bytes):
    def fails(n, itemsize):
        return n * (itemsize if counts_bytes else 1) > 8112

    assert max(trials_by_row(MILLION, [{"itemsize": size} for size in sizes], fails, quantities_of)[1:]) <= 8


@pytest.mark.parametrize("shapes", list(permutations([(10000, 4), (30000, 4), (10000, 8)])))
@pytest.mark.parametrize("quantities_of", [declared, undeclared])
def test_a_chunk_of_4_gib(shapes, quantities_of):
    rows = [{"ny": ny, "itemsize": size} for ny, size in shapes]
    trials = trials_by_row(MILLION, rows, lambda n, ny, itemsize: n * ny * itemsize >= 2**32, quantities_of)
    assert max(trials[1:]) <= 8


@pytest.mark.parametrize("fails", [lambda n, other: n > other, lambda n, other: n < other])
def test_a_ratio_on_either_side(fails):
    assert max(trials_by_row(Space(1, 4096), [{"other": other} for other in (3, 20, 700)], fails)[1:]) <= 8


def test_a_header_is_learnt_from_two_rows():
    rows = [{"itemsize": size} for size in (1, 2, 4, 8)]
    assert max(trials_by_row(MILLION, rows, lambda n, itemsize: (n + 10) * itemsize > 50000)[2:]) <= 8


def test_a_window_is_predicted_at_both_edges():
    rows = [{"ny": ny} for ny in (4096, 5000, 30000)]
    trials = trials_by_row(
        Space(1, 2**24), rows, lambda n, ny: 2**31 < n * ny <= 2**32, lambda v: {"cells": v["n"] * v["ny"]}
    )
    assert max(trials[1:]) <= 8


def test_a_relative_precision_keeps_the_saving():
    rows = [{"ny": ny, "itemsize": 4} for ny in (100, 300, 70)]
    space = Space(1, 2**40, precision=0.01)
    assert max(trials_by_row(space, rows, lambda n, ny, itemsize: n * ny > 7_654_321_987, declared)[1:]) <= 8


def test_each_back_end_is_predicted_from_its_own_rows():
    rows = [{"backend": backend, "ny": ny} for ny in (7, 11, 13) for backend in "ab"]
    trials = trials_by_row(
        MILLION, rows, lambda n, ny, backend: n * ny > 2**16 if backend == "a" else n > 777
    )
    assert max(trials[2:]) <= 8


def test_rows_without_a_sharp_boundary_predict_nothing():
    earlier = [
        SolvedRow({"ny": 1}, [Boundary(status, 5, 6)]) for status in ("band", "irregular", "incomplete")
    ]
    assert expected_boundaries(MILLION, earlier, {"ny": 2}, undeclared, "n") == ()


def test_a_row_with_a_zero_axis_is_searched_as_usual():
    expected = expected_boundaries(
        MILLION, [SolvedRow({"ny": 2}, [Boundary("found", 50, 51)])], {"ny": 0}, undeclared, "n"
    )
    assert summary(search(MILLION, lambda n: n > 900, expecting(*expected))[0]) == [("found", 900, 901)]
