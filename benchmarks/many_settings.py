"""Simulated programs with several settings, and the truth about each."""

import math
from collections.abc import Callable
from dataclasses import dataclass

SETTINGS = {
    "ranks": {"min": 1, "max": 48},
    "n": {"min": 1, "max": 10**9},
    "chunks": {"min": 1, "max": 4096},
    "steps": {"min": 1, "max": 1000},
    "dtype": ["int8", "int16", "float32", "float64"],
    "layout": ["contiguous", "chunked", "compressed"],
}
SIDE = 2**20


def values_of(setting):
    return range(setting["min"], setting["max"] + 1) if isinstance(setting, dict) else setting


def spread(rng, low, high):
    return round(math.exp(rng.uniform(math.log(low), math.log(high))))


@dataclass
class Reported:
    """`outcome` is that of a run, and `truth` that of a run without chance."""

    truth: Callable[..., str]
    outcome: Callable[..., str] | None = None
    settings: dict | None = None

    def __post_init__(self):
        self.outcome, self.settings = self.outcome or self.truth, self.settings or SETTINGS

    def is_minimal(self, case):
        def simpler(name):
            values = values_of(self.settings[name])
            at = values.index(case[name])
            return [case | {name: values[at - 1]}] if at else []

        others = (each for name in case for each in simpler(name))
        return self.truth(**case) == "crash" and all(self.truth(**each) != "crash" for each in others)


def crashes(condition):
    return "crash" if condition else "pass"


def one_size(rng):
    limit = spread(rng, 100, 10**8)
    return Reported(lambda n, **_: crashes(n > limit))


def three_conditions(rng):
    least, limit = rng.randint(2, 24), spread(rng, 100, 10**8)
    return Reported(lambda ranks, n, dtype, **_: crashes(ranks >= least and n > limit and "float" in dtype))


def product(rng):
    limit = spread(rng, 10**6, 4 * 10**10)
    return Reported(lambda ranks, n, **_: crashes(ranks * n > limit))


def another_below(rng):
    low = spread(rng, 10, 10**4)
    limit = low * spread(rng, 2, 10**4)
    return Reported(lambda ranks, n, **_: "error" if n < low else crashes(n > limit and ranks > 1))


def uneven_split(rng):
    limit = spread(rng, 100, 10**8)
    return Reported(lambda ranks, n, **_: crashes(n > limit and n % ranks))


def with_skips(rng):
    least, limit = rng.randint(2, 24), spread(rng, 1000, 10**8)
    return Reported(lambda ranks, n, **_: "skipped" if n % 64 else crashes(ranks >= least and n > limit))


def race(rng):
    truth = three_conditions(rng).truth
    return Reported(truth, lambda **case: truth(**case) if rng.random() < 0.5 else "pass")


def with_strays(rng):
    truth = three_conditions(rng).truth
    return Reported(truth, lambda **case: truth(**case) if rng.random() > 0.05 else "crash")


TIDY = {
    "One size": one_size,
    "Three conditions": three_conditions,
    "A product": product,
    "Another failure below": another_below,
    "An uneven split": uneven_split,
}
UNTIDY = {
    "Only multiples of 64 run": with_skips,
    "A race, one run in two": race,
    "5% of runs fail": with_strays,
}


def beyond(quantity, rng, axes):
    """It fails where the quantity exceeds its value at some point well inside the ranges."""
    limit = quantity(*(spread(rng, 2**5, 2**15) for _ in range(axes)))
    return lambda *point: quantity(*point) > limit


def either(rng, axes):
    limits = [spread(rng, 2**4, 2**18) for _ in range(axes)]
    return lambda *point: any(value > limit for value, limit in zip(point, limits, strict=True))


def weighted(rng, axes):
    weights = [rng.randint(1, 50) for _ in range(axes)]
    return beyond(lambda *point: sum(map(math.prod, zip(weights, point, strict=True))), rng, axes)


def halo(rng, axes):
    width = rng.randint(1, 8)
    return beyond(lambda *point: math.prod(value + width for value in point), rng, axes)


FRONTIERS = {
    "A product": lambda rng, axes: beyond(lambda *point: math.prod(point), rng, axes),
    "Powers": lambda rng, axes: beyond(lambda a, *rest: a**2 * math.prod(rest), rng, axes),
    "A ratio": lambda rng, axes: beyond(lambda a, *rest: math.prod(rest) / a, rng, axes),
    "A sum": weighted,
    "Offsets": halo,
    "Either": either,
    "A product and a term": lambda rng, axes: beyond(lambda a, b, c=0: a * b + 500 * (c or a), rng, axes),
    "No simple law": lambda rng, axes: beyond(
        lambda a, b, c=1: a * math.log2(a + 1) * math.sqrt(b + c) + 30 * b**1.3, rng, axes
    ),
    "No law: n log n": lambda rng, axes: beyond(
        lambda *point: math.prod(point) * math.log2(math.prod(point) + 1) * math.log2(point[0] + 1), rng, axes
    ),
    "No law: the lesser of two": lambda rng, axes: beyond(
        lambda a, b, c=1: min(a, 30 * b) * math.sqrt(c) * math.log2(b + 1) + a**0.2, rng, axes
    ),
    "No law: padded to a power of two": lambda rng, axes: beyond(
        lambda a, *rest: 2 ** (a - 1).bit_length() * math.prod(rest), rng, axes
    ),
}


def near_frontier(fails, rng, axes, count):
    """Points that a factor of two along one axis takes across the frontier."""
    points = []
    while len(points) < count:
        point, axis = [spread(rng, 1, SIDE) for _ in range(axes)], rng.randrange(axes)
        ends = (max(point[axis] // 2, 1), min(point[axis] * 2, SIDE))
        if len({fails(*point[:axis], end, *point[axis + 1 :]) for end in ends}) == 2:
            points.append(point)
    return points
