"""How often searches are right on simulated programs, and at what cost.

.venv/bin/python benchmarks/search_trials.py [--runs 100] [--effort normal] [--parallel 1] [--only WORD]
"""

import argparse
import random
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from statistics import mean

from untidy_programs import KINDS, Grade

import breakline


def search(options: argparse.Namespace, title: str, seed: int) -> tuple[Grade, int]:
    program = KINDS[title](random.Random(f"{options.seed} {title} {seed}"))
    result = breakline.find(program.run, **program.study, effort=options.effort, parallel=options.parallel)
    table = result.thresholds.astype(object)
    lines = table.where(table.notna(), None).to_dict("records")
    grade = program.grade(lines)
    if options.verbose and grade != "right":
        print(f"{title}, search {seed}, {grade}: {result.summary}")
    return grade, len(result.trials)


def report(title: str, results: list[tuple[Grade, int]]) -> None:
    grades, trials = Counter(grade for grade, _ in results), [count for _, count in results]
    shares = " | ".join(f"{grades[grade] / len(results):.1%}" for grade in ("right", "wrong"))
    print(f"| {title} | {shares} | {mean(trials):.1f} | {max(trials)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100, help="searches of each kind")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--parallel", type=int, default=1)
    parser.add_argument("--only", default="", help="the kinds whose title has this")
    parser.add_argument("--verbose", action="store_true", help="show each answer that is not right")
    options = parser.parse_args()
    print("| The program | Right | Confidently wrong | Mean trials | Most |\n|---|---|---|---|---|")
    every = []
    with ProcessPoolExecutor() as pool:
        for title in (title for title in KINDS if options.only in title):
            report(title, results := list(pool.map(partial(search, options, title), range(options.runs))))
            every += results
    report("All", every)


if __name__ == "__main__":
    main()
