"""Shrinks, frontiers and versions at a memory limit, where the peak varies from run to run.

.venv/bin/python benchmarks/varying_limits.py [--runs 30]
"""

import argparse
import random
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import NormalDist, mean, median

import breakline

TOP = 10**6
RANGES = {"ranks": "2..8", "n": f"2..{TOP}"}
VERSIONS = [f"1.{minor}.0" for minor in range(12)]
SCATTERS = (0.003, 0.01, 0.03, 0.1)


class Program:
    def __init__(self, scatter, seed):
        self.scatter, self.rng = scatter, random.Random(f"{scatter} {seed}")
        self.limit = self.rng.uniform(0.5, 4) * TOP

    def share(self, ranks, n):
        """Return the usual peak, as a share of the limit."""
        return ranks**1.3 * n / self.limit

    def chance(self, ranks, n):
        return 1 - NormalDist(1, self.scatter).cdf(1 / self.share(ranks, n))

    def run(self, ranks, n):
        return "oom" if self.rng.random() < self.chance(ranks, n) else None


def shrink(scatter, seed):
    """Return the trials, whether it ended, and the chance that its case fails."""
    program = Program(scatter, seed)
    result = breakline.find(program.run, shrink=RANGES)
    smallest = result.findings["smallest"]
    return len(result.trials), smallest["is_minimal"], program.chance(**smallest["values"])


def frontier(scatter, seed):
    """Return the trials, and the shares of points near the frontier that get an answer, and a wrong one."""
    program, answers = Program(scatter, seed), []
    result = breakline.find(program.run, search=RANGES)
    while len(answers) < 100:
        ranks = program.rng.randint(2, 8)
        n = round(2 ** program.rng.uniform(-1, 1) / program.share(ranks, 1))
        if n <= TOP:
            with warnings.catch_warnings(action="ignore"):
                answers.append((result.predict(ranks=ranks, n=n), program.chance(ranks, n)))
    wrong = [bool(said) and abs(chance - (said != "pass")) > 0.1 for said, chance in answers]
    return len(result.trials), mean(bool(said) for said, _ in answers), mean(wrong)


def versions(scatter, seed):
    """Return the trials, and whether it names the version that took three times the memory, or none."""
    program = Program(scatter, seed)
    culprit = program.rng.randrange(len(VERSIONS))

    def run(v, n):
        return program.run(8, n if VERSIONS.index(v) >= culprit else n / 3)

    result = breakline.find(run, search={"v": VERSIONS, "n": RANGES["n"]})
    named = [change["version"] for change in result.findings["version_changes"]]
    is_right = named == ([VERSIONS[culprit]] if culprit else []) and "incomplete" not in result.headline
    return len(result.trials), is_right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0, help="that of the first run")
    options = parser.parse_args()
    seeds = range(options.seed, options.seed + options.runs)
    print("| Scatter | Shrink | Ended | Its case fails | Frontier | Answered | Wrong | Versions | Right |")
    print("|---" * 9 + "|")
    with ProcessPoolExecutor() as pool:
        for scatter in SCATTERS:
            cells = [f"{scatter:.1%}"]
            for inquiry in (shrink, frontier, versions):
                trials, *shares = zip(*pool.map(partial(inquiry, scatter), seeds), strict=True)
                cells += [f"{median(trials):.0f} ({max(trials)})", *(f"{mean(each):.0%}" for each in shares)]
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
