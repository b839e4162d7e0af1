"""Programs without a threshold must not be given one."""

import math
import random

import pytest

from breakline.model.records import Prior
from breakline.search.space import Hints, Space
from search.simulation import expecting, search


def only(space, program, hints=None):
    (boundary,), _ = search(space, program, hints)
    return boundary.status, boundary.rule


@pytest.mark.parametrize("ranks", [2, 3, 4, 6])
@pytest.mark.parametrize("predicted", [False, True])
def test_rows_that_ranks_cannot_share(ranks, predicted):
    hints = Hints(divisors={"ranks": ranks}, prior=Prior(((ranks, ranks + 1),) if predicted else ()))
    assert only(Space(ranks, 101), lambda rows: rows % ranks, hints) == (
        "irregular",
        "not divisible by ranks",
    )


@pytest.mark.parametrize(("rows", "most_ranks"), [(10, 5), (6, 8), (12, 8), (360, 64)])
def test_ranks_that_do_not_divide_the_rows(rows, most_ranks):
    verdict = only(Space(1, most_ranks), lambda ranks: rows % ranks, Hints(divisors={"rows": rows}))
    assert verdict == ("irregular", "not a divisor of rows")


@pytest.mark.parametrize(
    "space", [Space(1, 2**20), Space(1, 10**6), Space(1024, 10**5), Space(256, 2**30, 256)]
)
@pytest.mark.parametrize("expected", [(), ((1024, 1025),), ((1024, 1023),)])
def test_sizes_that_must_be_multiples_of_1024(space, expected):
    assert only(space, lambda n: n % 1024, expecting(*expected)) == (
        "irregular",
        "not a multiple of 1024",
    )


def test_any_modulus_is_named_or_missed_but_never_a_threshold():
    rng, named = random.Random(0), 0
    for _ in range(150):
        modulus, multiples_fail = rng.choice([2, 3, 5, 7, 8, 12, 32, 100, 1000]), rng.random() < 0.3
        low = rng.choice([1, 2, modulus, rng.randrange(1, 500)])
        space = Space(low, rng.choice([low + modulus * rng.randrange(9, 300), modulus * 600, 10**6]))
        status, rule = only(space, lambda n, m=modulus, f=multiples_fail: (n % m == 0) == f)
        assert status != "found", (space, modulus)
        words = f"{'' if multiples_fail else 'not '}a multiple of {modulus}"
        assert rule in ("", words if modulus > 2 else "even" if multiples_fail else "odd")
        named += bool(rule)
    assert named >= 140


@pytest.mark.parametrize(
    ("space", "program", "onset", "words"),
    [
        (Space(1, 2**32), lambda n: n > 10**6 and n % 2, 1_000_001, "odd"),
        (Space(1, 2**20), lambda n: n > 5000 and n % 64, 5001, "not a multiple of 64"),
        (Space(1, 2**32), lambda n: n > 5000 and n % 64, 5001, "not a multiple of 64"),
        (Space(1, 10**6), lambda n: n > 5000 and n % 8, 5001, "not a multiple of 8"),
        (Space(1, 2**32), lambda n: n > 5000 and n % 64 == 0, 5056, "a multiple of 64"),
        (Space(1024, 2**20), lambda n: n > 1100 and n % 1024, 1101, "not a multiple of 1024"),
        (Space(16, 2**20, 16), lambda n: n > 5000 and n % 64, 5008, "not a multiple of 64"),
    ],
)
def test_a_remainder_that_matters_only_above_some_size(space, program, onset, words):
    (boundary,), _ = search(space, program)
    assert (boundary.status, boundary.fails_at) == ("irregular", onset)
    assert boundary.rule == f"{words}, from {onset:,} up"
    assert not program(boundary.passes_at)
    assert onset - 64 <= boundary.passes_at < onset


def test_the_onset_of_any_named_rule_is_the_first_failure():
    rng, named = random.Random(0), 0
    for _ in range(30):
        modulus, floor = rng.choice([2, 3, 8, 12, 64, 1000]), round(2 ** rng.uniform(4, 22))
        onset = floor + (floor % modulus == 0)
        space = Space(1, rng.choice([2**24, 2**32, 10**9]))
        (boundary, *_), _ = search(space, lambda n, m=modulus, f=floor: n >= f and n % m)
        assert boundary.fails_at == onset, (space, modulus, floor)
        named += boundary.rule.endswith(f", from {onset:,} up")
    assert named >= 25


def test_ranks_that_must_be_a_power_of_two():
    assert only(Space(1, 64), lambda ranks: ranks & (ranks - 1)) == ("irregular", "not a power of two")


def test_rounding_errors_between_two_passing_ends():
    def one_element_too_many(n):
        return math.ceil(n * 0.001 / 0.001) != n

    (boundary,), _ = search(Space(1, 5000), one_element_too_many)
    assert (boundary.status, boundary.rule) == ("irregular", "")
    assert one_element_too_many(boundary.fails_at)
    assert not one_element_too_many(boundary.passes_at)


def test_a_signed_index_that_wraps_again_and_again():
    (boundary,), _ = search(Space(1, 2**40), lambda n: n % 2**32 >= 2**31)
    assert (boundary.status, boundary.fails_at) == ("irregular", 2**31)


def test_values_that_fail_at_random_are_seldom_taken_for_a_threshold():
    verdicts = [
        only(Space(1, 5000), lambda n, seed=seed: random.Random(f"{seed} {n}").random() < 0.4)
        for seed in range(60)
    ]
    assert verdicts.count(("irregular", "")) >= 55


def test_a_product_that_wraps_around_is_traced_to_its_first_failure():
    rng = random.Random(0)
    cases = [(10**10, 2), (10**9, 64), (4 * 10**9, 1373), (2**64, 8)]
    cases += [(rng.choice([2**32, 10**10, 2**40]), rng.randrange(2, 60_000)) for _ in range(15)]
    for high, width in cases:
        (first, *_), _ = search(Space(1, high), lambda n, width=width: n * width % 2**32 >= 2**31)
        assert first.fails_at == math.ceil(2**31 / width), (high, width)
        assert first.status == "found" or f"32-bit integer once multiplied by {width:,}," in first.rule


def test_scattered_failures_are_not_called_a_wrap():
    for seed in range(20):
        boundaries, _ = search(
            Space(1, 2**32), lambda n, s=seed: n > 2**28 and random.Random(n + s).random() < 0.5
        )
        assert {boundary.rule for boundary in boundaries} == {""}


@pytest.mark.parametrize("factor", [2200, 4000, 12_345, 20_011, 40_000])
def test_a_wrap_that_fails_at_the_top_too_is_no_threshold(factor):
    first = -(-(2**31) // factor)
    (boundary,), _ = search(Space(1, 11 * first // 2), lambda n: bool(n * factor & 2**31))
    assert (boundary.status, boundary.fails_at) == ("irregular", first) and "32-bit" in boundary.rule
