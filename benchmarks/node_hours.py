"""What a search costs, against a careful person's: double until it fails, bisect, and run both sides again.

.venv/bin/python benchmarks/node_hours.py [--runs 100] [--verbose]
"""

import argparse
import random
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from statistics import median

import breakline


@dataclass(frozen=True)
class Program:
    first: int  # the first value that fails
    seconds: Callable[[int], float]
    axis: str = "n"
    top: int = 2**24

    def cost(self, value):
        return self.seconds(value) * (value if self.axis == "nodes" else 1)

    def run(self, **values):
        value = values[self.axis]
        return {"seconds": self.seconds(value), "outcome": "hang" if value >= self.first else "pass"}


def any_size(rng):
    return round(2 ** rng.uniform(10, 20))


def hangs(rng):
    first = any_size(rng)
    return Program(first, lambda n: 600 if n >= first else 10)


PROGRAMS = {
    "`n` in 1..2^24 takes 2 + n/16 s, and first fails in 2^10..2^20": lambda rng: Program(
        any_size(rng), lambda n: 2 + n / 16
    ),
    "The same, taking 2 + (n/128)^2 s": lambda rng: Program(any_size(rng), lambda n: 2 + (n / 128) ** 2),
    "The first, with the limit at a power of two": lambda rng: Program(
        2 ** rng.randint(10, 20) + rng.randrange(2), lambda n: 2 + n / 16
    ),
    "A pass takes 10 s, and a hang 600 s": hangs,
    "`nodes` in 1..512, an hour a trial; first fails in 9..100": lambda rng: Program(
        rng.randint(9, 100), lambda _: 3600, "nodes", 512
    ),
    "The same, and nothing fails": lambda rng: Program(513, lambda _: 3600, "nodes", 512),
}


def careful_values(program):
    values = [1]
    while values[-1] < min(program.first, program.top):
        values.append(min(2 * values[-1], program.top))
    if program.first > program.top:
        return values
    low, high = values[-2:]
    while high - low > 1:
        values.append(middle := (low + high) // 2)
        low, high = (low, middle) if middle >= program.first else (middle, high)
    return [*values, low, high]


def attempt(title, seed):
    """Its cost as a multiple of the careful one, whether it is exact, and the values that it tried."""
    program = PROGRAMS[title](random.Random(f"{title} {seed}"))
    result = breakline.find(program.run, search={program.axis: f"1..{program.top}"})
    (line,) = result.thresholds.to_dict("records")
    is_exact = line["status"] == "all_pass"
    if program.first <= program.top:
        is_exact = (line["status"], line["passes_at"], line["fails_at"]) == (
            "found",
            program.first - 1,
            program.first,
        )
    values = list(map(int, result.trials[program.axis]))
    return sum(map(program.cost, values)) / sum(map(program.cost, careful_values(program))), is_exact, values


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--verbose", action="store_true", help="show the values of two searches of each")
    options = parser.parse_args()
    print("| The program | Median | Worst | Exact | Median trials |\n|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for title in PROGRAMS:
            ratios, exact, values = zip(*pool.map(partial(attempt, title), range(options.runs)), strict=True)
            cells = f"{median(ratios):.2f} | {max(ratios):.2f} | {sum(exact) / len(exact):.0%}"
            print(f"| {title} | {cells} | {median(map(len, values)):.0f} |", flush=True)
            if options.verbose:
                print(*values[:2], sep="\n")


if __name__ == "__main__":
    main()
