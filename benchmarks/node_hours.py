"""What a search costs, against a careful person's: double until it fails, bisect, and run both sides again.

.venv/bin/python benchmarks/node_hours.py [--runs 100] [--verbose]
"""

import argparse
import math
import random
import re
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from statistics import median
from unittest import mock

import breakline
from breakline.api import functions
from breakline.model.outcomes import Diagnosis, Outcome
from breakline.model.records import End
from breakline.study.matrix import Matrix
from breakline.study.schema import Limits
from breakline.study.trials import Trial

MEMORY_LIMIT = 64 * 2**30


@dataclass(frozen=True)
class Program:
    first: int  # the first value that fails
    seconds: Callable[[int], float]
    axis: str = "n"
    top: int = 2**24
    fails_after: float = 1  # It fails after this share of a pass's time.
    late_from: float = math.inf  # From this value on it also fails at its very end.
    memory: Callable[[int], int] | None = None
    message: Callable[[int], str] | None = None
    # If the peak itself decides, nine runs in ten pass at the first of these values, and fail at the second.
    band: tuple[int, int] | None = None

    @property
    def threshold(self):
        return min(self.first, self.late_from)

    def duration(self, value):
        return self.seconds(value) * (self.fails_after if value >= self.first else 1)

    def cost(self, value):
        return self.duration(value) * (value if self.axis == "nodes" else 1)

    def run(self, trial):
        """Stand in for the supervisor, which ends a trial early where the search allows that."""
        value = trial.values[self.axis]
        if self.duration(value) > trial.early_end.seconds:
            return End(seconds=trial.early_end.seconds, ended_early=True), ""
        ending, said = Diagnosis(Outcome.PASS), self.message(value) if self.message else ""
        memory = min(self.memory(value), MEMORY_LIMIT) if self.memory else None
        if memory == MEMORY_LIMIT if self.band else value >= self.threshold:
            ending = Diagnosis(
                Outcome.OOM if self.memory else Outcome.ERROR if said else Outcome.HANG, said, quoted=said
            )
        return End(seconds=self.duration(value), returned=ending, peak_memory=memory), ""


@contextmanager
def supervised_by(run):
    """Let `run` stand in for the supervisor of a function's trials, under a limit on memory."""
    with (
        mock.patch.object(functions._FunctionRunner, "_call", run),
        mock.patch.object(Matrix, "is_supervised", True),
        mock.patch.object(Trial, "limits", Limits(memory=MEMORY_LIMIT)),
    ):
        yield


def any_size(rng):
    return round(2 ** rng.uniform(10, 20))


def hangs(rng):
    first = any_size(rng)
    return Program(first, lambda n: 600 if n >= first else 10)


def linear(n):
    return 2 + n / 16


def early_and_late(rng):
    first = any_size(rng)
    return Program(first, lambda _: 3600, fails_after=0.02, late_from=round(first * rng.uniform(0.1, 0.99)))


def fills_memory(rng, noise=0, noise_decides=False):
    base, power = rng.randint(2**26, 2**30), rng.choice([1, 1, 2])
    each = (MEMORY_LIMIT - base) / (any_size(rng) + rng.random()) ** power

    def first_above(sigmas):
        return math.floor(((MEMORY_LIMIT / (1 - sigmas * noise) - base) / each) ** (1 / power)) + 1

    return Program(
        first_above(0),
        linear,
        memory=lambda n: round((base + each * n**power) * rng.gauss(1, noise)),
        band=(first_above(-1.28), first_above(1.28)) if noise_decides else None,
    )


def tells_its_limit(rng):
    first, each, extra = any_size(rng), rng.randint(1, 200), rng.choice([0, rng.randint(1, 5000)])
    limit = each * first + extra - rng.randint(1, each)
    return Program(first, linear, message=lambda n: f"needs {each * n + extra} entries, but has only {limit}")


def overflows(rng):
    multiple, power, bits = rng.choice([1, 2, 3, 4, 8]), rng.choice([2, 3]), rng.choice([31, 32])
    return Program(next(n for n in range(2**17) if multiple * n**power >= 2**bits), lambda n: 2 + n)


PROGRAMS = {
    "`n` in 1..2^24 takes 2 + n/16 s, and first fails in 2^10..2^20": lambda rng: Program(
        any_size(rng), lambda n: 2 + n / 16
    ),
    "The same, taking 2 + (n/128)^2 s": lambda rng: Program(any_size(rng), lambda n: 2 + (n / 128) ** 2),
    "The first, with the limit at a power of two": lambda rng: Program(
        2 ** rng.randint(10, 20) + rng.randrange(2), lambda n: 2 + n / 16
    ),
    "A pass takes 10 s, and a hang 600 s": hangs,
    "It fails in its first 2%, and a pass takes an hour": lambda rng: Program(
        any_size(rng), lambda _: 3600, fails_after=0.02
    ),
    "The same, and a pass takes 2 + n/16 s": lambda rng: Program(any_size(rng), linear, fails_after=0.02),
    "It fails in its first 2% of an hour, and at its end from a smaller `n`": early_and_late,
    "Memory grows with `n` until it meets the limit": fills_memory,
    "The same, with 0.3% of noise in the measurement": lambda rng: fills_memory(rng, 0.003),
    "The peak itself varies by 0.1 to 2% from run to run": lambda rng: fills_memory(
        rng, 0.001 * 20 ** rng.random(), noise_decides=True
    ),
    "The message holds a number that grows with `n`, and its limit": tells_its_limit,
    "`k * n^2` or `k * n^3` overflows": overflows,
    "`nodes` in 1..512, an hour a trial; first fails in 9..100": lambda rng: Program(
        rng.randint(9, 100), lambda _: 3600, "nodes", 512
    ),
    "The same, and nothing fails": lambda rng: Program(513, lambda _: 3600, "nodes", 512),
}


def careful_values(program):
    values = [1]
    while values[-1] < min(program.threshold, program.top):
        values.append(min(2 * values[-1], program.top))
    if program.first > program.top:
        return values
    low, high = values[-2:]
    while high - low > 1:
        values.append(middle := (low + high) // 2)
        low, high = (low, middle) if middle >= program.threshold else (middle, high)
    return [*values, low, high]


def attempt(title, seed):
    """Its cost as a multiple of the careful one, whether it is exact, and the values that it tried."""
    program = PROGRAMS[title](random.Random(f"{title} {seed}"))
    with supervised_by(program.run):
        result = breakline.find(lambda **values: None, search={program.axis: f"1..{program.top}"})
        (line,) = result.thresholds.to_dict("records")
    is_exact = line["status"] == "all_pass"
    if program.band:
        low, high = program.band
        is_exact = (
            line["status"] in ("band", "found") and line["passes_at"] <= low and high <= line["fails_at"]
        )
    elif program.first <= program.top:
        is_exact = (line["status"], line["passes_at"], line["fails_at"]) == (
            "found",
            program.threshold - 1,
            program.threshold,
        )
    values = list(map(int, result.trials[program.axis]))
    return (
        3600 * result.findings["spent"]["node_hours"] / sum(map(program.cost, careful_values(program))),
        is_exact,
        values,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="show the values of two searches of each")
    parser.add_argument("--only", default="", help="a pattern for the programs' titles")
    options = parser.parse_args()
    print("| The program | Median | Worst | Exact | Median trials |\n|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for title in filter(re.compile(options.only).search, PROGRAMS):
            ratios, exact, values = zip(*pool.map(partial(attempt, title), range(options.runs)), strict=True)
            cells = f"{median(ratios):.2f} | {max(ratios):.2f} | {sum(exact) / len(exact):.0%}"
            print(f"| {title} | {cells} | {median(map(len, values)):.0f} |", flush=True)
            if options.verbose:
                print(*values[:2], sep="\n")


if __name__ == "__main__":
    main()
