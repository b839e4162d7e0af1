"""How well a frontier predicts unseen points within a factor of two of it, and at what cost.

.venv/bin/python benchmarks/frontier_trials.py [--runs 30]
"""

import argparse
import random
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import mean

from many_settings import FRONTIERS, SIDE, near_frontier

import breakline


def survey(title, axes, seed, **study):
    rng, names = random.Random(f"{title} {axes} {seed}"), "abc"[:axes]
    fails = FRONTIERS[title](rng, axes)
    search = {name: {"min": 1, "max": SIDE} for name in names}
    result = breakline.find(lambda **at: not fails(*at.values()), search=search, **study)
    right = [
        result.predict(**dict(zip(names, point, strict=True))) == ("wrong" if fails(*point) else "pass")
        for point in near_frontier(fails, rng, axes, 200)
    ]
    return mean(right), bool(result.findings["frontier"]["cuts"]), len(result.trials), result.headline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=30)
    parser.add_argument("--only", default="", help="the kinds whose title has this")
    parser.add_argument("--verbose", action="store_true", help="show the worst answer of each kind")
    options = parser.parse_args()
    print("| The frontier | Axes | Right | Worst | Law named | Mean trials | Most |\n" + "|---" * 7 + "|")
    with ProcessPoolExecutor() as pool:
        for axes, title in ((axes, title) for axes in (2, 3) for title in FRONTIERS if options.only in title):
            results = list(pool.map(partial(survey, title, axes), range(options.runs)))
            right, named, trials, _ = zip(*results, strict=True)
            shares = f"{mean(right):.1%} | {min(right):.1%} | {mean(named):.0%}"
            print(f"| {title} | {axes} | {shares} | {mean(trials):.0f} | {max(trials)} |", flush=True)
            if options.verbose:
                print(min(results)[-1])


if __name__ == "__main__":
    main()
