"""Simulated programs of many kinds, each with the truth that a search should report."""

import math
import random
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal

Line = dict[str, Any]  # of Result.thresholds
Grade = Literal["right", "vague", "wrong"]  # vague: it claims nothing false, and misses the answer
TOP = 2**32


@dataclass(frozen=True)
class Program:
    run: Callable[..., object]
    is_right: Callable[[list[Line]], bool]
    study: dict[str, Any] = field(default_factory=lambda: {"search": {"n": {"min": 1, "max": TOP}}})
    onset: int | None = None  # the first value that can fail, which a band must hold
    strikes: Callable[[int], float] | None = None  # the share of a pass's time after which a value fails
    late_window: tuple[int, int] | None = None
    limit: int | None = None  # Its memory or its messages may foretell that it fails from this value on.

    def grade(self, lines: list[Line]) -> Grade:
        if self.is_right(lines):
            return "right"
        for line in lines:
            is_bracket = line["status"] == "band" and line["passes_at"] is not None
            if is_bracket and not (self.onset and line["passes_at"] < self.onset <= line["fails_at"]):
                return "wrong"
            if line["status"] in ("found", "all_pass", "all_fail") or line["fails_when"]:
                return "wrong"
        return "vague"


KINDS: dict[str, Callable[[random.Random], Program]] = {}


def kind(make: Callable[[random.Random], Program]) -> Callable[[random.Random], Program]:
    KINDS[str(make.__doc__)] = make
    return make


def size(rng: random.Random, least: float = 4, most: float = 31) -> int:
    return round(2 ** rng.uniform(least, most))


def up_to(top: float, low: float = 1, **more: object) -> dict[str, Any]:
    return {"search": {"n": {"min": low, "max": top, **more}}}


def coin(seed: float, n: int) -> float:
    """The same in every run."""
    return random.Random(f"{seed} {n}").random()


def found(*pairs: tuple[int | None, int]) -> Callable[[list[Line]], bool]:
    wanted = [("found", *pair) for pair in pairs]
    return lambda lines: [(each["status"], each["passes_at"], each["fails_at"]) for each in lines] == wanted


def step_at(first: int) -> Callable[[list[Line]], bool]:
    return found((first - 1, first))


def band_around(first: int, slack: float) -> Callable[[list[Line]], bool]:
    return lambda lines: (
        [each["status"] for each in lines] == ["band"]
        and lines[0]["passes_at"] is not None
        and first - slack <= lines[0]["passes_at"] < first <= lines[0]["fails_at"] <= first + slack
    )


def by_rule(words: str, first: int) -> Callable[[list[Line]], bool]:
    return lambda lines: len(lines) == 1 and words in lines[0]["fails_when"] and lines[0]["fails_at"] == first


@kind
def power_of_two(rng: random.Random) -> Program:
    """A step at a power of two"""
    first = 2 ** rng.randrange(4, 32) + rng.randrange(2)
    return Program(lambda n: n < first, step_at(first))


@kind
def any_step(rng: random.Random) -> Program:
    """Any step"""
    first = size(rng)
    return Program(lambda n: n < first, step_at(first), limit=first)


@kind
def small_values_fail(rng: random.Random) -> Program:
    """Small values fail"""
    first = size(rng)
    return Program(lambda n: n >= first, found((first, first - 1)))


@kind
def no_failure(_: random.Random) -> Program:
    """No failure"""
    return Program(lambda n: True, lambda lines: [each["status"] for each in lines] == ["all_pass"])


@kind
def two_kinds(rng: random.Random) -> Program:
    """Hangs, and later runs out of memory"""
    first = size(rng, 4, 24)
    second = first * size(rng, 1, 7)
    return Program(
        lambda n: "oom" if n >= second else "hang" if n >= first else "pass",
        found((first - 1, first), (None, second)),
    )


@kind
def strays(rng: random.Random) -> Program:
    """A step, and 5% of runs fail"""
    first = size(rng)
    return Program(lambda n: n < first and rng.random() > 0.05, step_at(first), onset=first)


@kind
def strays_of_another_kind(rng: random.Random) -> Program:
    """A step, and 5% of runs fail in another way"""
    first = size(rng)
    return Program(lambda n: "error" if rng.random() < 0.05 else n < first, step_at(first), onset=first)


def _race(rng: random.Random, rate: float, top: int, slack: float) -> Program:
    first = rng.randrange(2, top) if top < 2**16 else size(rng, 4, math.log2(top) - 1)
    is_right = band_around(first, slack * first + 8)
    return Program(lambda n: n < first or rng.random() > rate, is_right, up_to(top), first, limit=first)


@kind
def even_race(rng: random.Random) -> Program:
    """A race, one run in two, 1,024 values"""
    return _race(rng, 0.5, 1024, 0)


@kind
def rare_race(rng: random.Random) -> Program:
    """A race, one run in five, 1,024 values"""
    return _race(rng, 0.2, 1024, 0.1)


@kind
def wide_race(rng: random.Random) -> Program:
    """A race, one run in two to five, 2^20 values"""
    return _race(rng, rng.uniform(0.2, 0.5), 2**20, 0.1)


@kind
def frequent_race(rng: random.Random) -> Program:
    """A race, seven runs in ten, 2^20 values"""
    return _race(rng, 0.7, 2**20, 0.1)


@kind
def blurred_limit(rng: random.Random) -> Program:
    """A limit that varies from run to run"""
    middle, blur = size(rng, 14, 28), size(rng, 4, 10)
    return Program(
        lambda n: n < middle + rng.uniform(-blur, blur), band_around(middle, 4 * blur), onset=middle
    )


def _window(rng: random.Random, share_above: float) -> Program:
    start = size(rng, 2, 18)
    end = round(start * 2 ** rng.uniform(3, 5))
    first = end * size(rng, 4.2, 8)
    return Program(
        lambda n: not (start <= n <= end or n >= first),
        found((start - 1, start), (end + 1, end), (first - 1, first)),
        strikes=(lambda n: share_above if n >= first else 1) if share_above < 1 else None,
        late_window=(start, end) if share_above < 1 else None,
    )


@kind
def window(rng: random.Random) -> Program:
    """A window of 3 to 5 octaves below the threshold"""
    return _window(rng, 1)


@kind
def round_value(rng: random.Random) -> Program:
    """Only a power of two, or of ten, fails"""
    only = rng.choice([2 ** rng.randrange(7, 32), 10 ** rng.randrange(2, 10)])
    return Program(lambda n: n != only, found((only - 1, only), (only + 1, only)))


def _ragged(rng: random.Random, start: int, width: int, block: int) -> Program:
    seed = rng.random()

    def is_right(lines: list[Line]) -> bool:
        return (
            [each["status"] for each in lines] == ["irregular"]
            and not lines[0]["fails_when"]
            and (start <= lines[0]["fails_at"] <= start + width / 4)
        )

    end = start + width
    return Program(lambda n: n < start or (n < end and coin(seed, n // block) < 0.5), is_right, limit=end)


@kind
def ragged(rng: random.Random) -> Program:
    """A ragged zone"""
    start = size(rng, 8, 30)
    return _ragged(rng, start, round(start * rng.uniform(0.3, 1.5)), 1)


@kind
def narrowly_ragged(rng: random.Random) -> Program:
    """A ragged zone of 2 to 10% of its start"""
    start = size(rng, 12, 30)
    return _ragged(rng, start, round(start * rng.uniform(0.02, 0.1)), 1)


@kind
def ragged_blocks(rng: random.Random) -> Program:
    """A ragged zone, in blocks of up to 1% of it"""
    start = size(rng, 12, 30)
    width = round(start * rng.uniform(0.3, 1.5))
    return _ragged(rng, start, width, size(rng, 1, math.log2(width / 100)))


@kind
def remainder_from_a_size(rng: random.Random) -> Program:
    """A remainder, above some size"""
    modulus, floor = rng.choice([3, 8, 12, 64, 1000]), size(rng, 12, 28)
    if rng.random() < 0.3:
        first = floor + -floor % modulus
        return Program(lambda n: n < floor or n % modulus != 0, by_rule(f"a multiple of {modulus},", first))
    first = floor + (floor % modulus == 0)
    return Program(lambda n: n < floor or n % modulus == 0, by_rule(f"not a multiple of {modulus},", first))


@kind
def rule_across_rows(rng: random.Random) -> Program:
    """n % batch == 1, in three rows"""
    batches = [rng.choice([8, 16, 32]), *rng.sample(range(33, 200), 2)]
    return Program(
        lambda n, batch: n % batch != 1,
        lambda lines: [each["fails_when"] for each in lines] == ["1 more than a multiple of batch"] * 3,
        up_to(rng.choice([2000, 10**5]), 2) | {"matrix": {"batch": batches}},
    )


@kind
def wrap(rng: random.Random) -> Program:
    """A product that wraps around"""
    factor = size(rng, 2, 15)
    first = -(-(2**31) // factor)
    return Program(lambda n: not n * factor & 2**31, lambda lines: lines[0]["fails_at"] == first)


def _skipping(first: int, is_testable: Callable[[int], bool]) -> Program:
    passes = next(n for n in range(first - 1, 0, -1) if is_testable(n))
    fails = next(n for n in range(first, TOP) if is_testable(n))
    return Program(lambda n: n < first if is_testable(n) else "skipped", found((passes, fails)))


@kind
def ends_skipped(rng: random.Random) -> Program:
    """The ends are skipped"""
    low, high = size(rng, 1, 10), size(rng, 16, 31)
    return _skipping(size(rng, math.log2(low + 2), math.log2(high - 1)), lambda n: low <= n <= high)


@kind
def some_skipped(rng: random.Random) -> Program:
    """A random 30% are skipped"""
    seed = rng.random()
    return _skipping(size(rng), lambda n: coin(seed, n) > 0.3)


@kind
def most_skipped(rng: random.Random) -> Program:
    """All but the multiples of 64, or another number, are skipped"""
    unit = rng.choice([64, 64, 6, 100, 1000])
    return _skipping(size(rng, 11), lambda n: n % unit == 0)


@kind
def usage_error(rng: random.Random) -> Program:
    """A usage error, and crashes above a size"""
    unit, first = rng.choice([2, 4, 8, 10]), size(rng, 8)
    crash = first + -first % unit

    def run(n: int) -> str:
        if n % unit:
            raise ValueError(f"n must be a multiple of {unit}")
        return "crash" if n >= first else "pass"

    def is_right(lines: list[Line]) -> bool:
        others = [each for each in lines if each["outcome"] != "error"]
        return len(lines) == 2 and found((crash - unit, crash))(others)

    return Program(run, is_right)


@kind
def breaks_in_time(rng: random.Random) -> Program:
    """Every run fails from some moment on"""
    first, calls = size(rng), iter(range(rng.randrange(1, 18)))
    return Program(
        lambda n: next(calls, None) is not None and n < first,
        lambda lines: (
            [each["status"] for each in lines] == ["incomplete"] and "stopped working" in lines[0]["note"]
        ),
    )


@kind
def real_axis(rng: random.Random) -> Program:
    """A real axis, linear or logarithmic"""
    low, high = rng.choice([(0.0, 1.0), (-3.5, 8.0), (1e-12, 1.0), (0.001, 1e6)])
    limit = low * (high / low) ** rng.random() if low > 0 else rng.uniform(low, high)

    def is_right(lines: list[Line]) -> bool:
        passes, fails = lines[0]["passes_at"], lines[0]["fails_at"]
        is_step = [each["status"] for each in lines] == ["found"]
        return is_step and passes <= limit < fails and fails - passes <= 1.001e-4 * abs(limit)

    return Program(lambda n: n <= limit, is_right, up_to(high, low, precision=1e-4))


@kind
def bad_release(rng: random.Random) -> Program:
    """One bad release in 24"""
    releases, bad = [f"v{number}" for number in range(24)], rng.randrange(1, 23)
    return Program(
        lambda n: n != releases[bad],
        lambda lines: (
            [(each["status"], each["fails_at"]) for each in lines] == [("found", releases[bad])] * 2
        ),
        {"search": {"n": releases}},
    )


@kind
def early_and_late(rng: random.Random) -> Program:
    """Fails early above one size, and at its end above a smaller one"""
    late = size(rng, 4, 26)
    early = late + size(rng, 0, math.log2(late) + 4)
    return Program(lambda n: n < late, step_at(late), strikes=lambda n: 0.02 if n >= early else 1)


@kind
def later_near_the_threshold(rng: random.Random) -> Program:
    """Fails the sooner the larger it is, as a leak does"""
    first, power = size(rng), rng.choice([1, 2, 3])
    return Program(lambda n: n < first, step_at(first), strikes=lambda n: (first / n) ** power)


@kind
def at_any_moment(rng: random.Random) -> Program:
    """Fails at any moment, mostly early"""
    first = size(rng)
    return Program(lambda n: n < first, step_at(first), strikes=lambda _: rng.random() ** 4)


@kind
def late_window(rng: random.Random) -> Program:
    """Fails early above one size, and at its end in a window below"""
    return _window(rng, 0.02)
