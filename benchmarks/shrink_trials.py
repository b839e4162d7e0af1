"""How often a shrink ends at a minimal case, and at what cost, beside Hypothesis's shrinker.

.venv/bin/python benchmarks/shrink_trials.py [--runs 100]
"""

import argparse
import random
from contextlib import suppress
from statistics import mean

from hypothesis import settings
from hypothesis.internal.conjecture.engine import ConjectureRunner, RunIsComplete
from hypothesis.internal.escalation import InterestingOrigin
from many_settings import TIDY, UNTIDY, values_of

import breakline


def by_breakline(program, **study):
    result = breakline.find(program.outcome, shrink=program.settings, **study)
    smallest = result.findings["smallest"]
    return bool(smallest) and program.is_minimal(smallest["values"]), len(result.trials)


def by_hypothesis(program):
    """It has no public way to start from a given case, so this drives its engine."""
    choices, runs = {name: values_of(each) for name, each in program.settings.items()}, []
    origin = InterestingOrigin.from_exception(AssertionError())

    def case_of(positions):
        return {name: values[at] for (name, values), at in zip(choices.items(), positions, strict=True)}

    def test(data):
        runs.append(case_of([data.draw_integer(0, len(values) - 1) for values in choices.values()]))
        if program.outcome(**runs[-1]) == "crash":
            data.mark_interesting(origin)

    runner = ConjectureRunner(test, settings=settings(database=None), random=random.Random(0))
    runner.cached_test_function([len(values) - 1 for values in choices.values()])
    with suppress(RunIsComplete):
        runner.shrink_interesting_test_cases()
    return program.is_minimal(case_of(runner.interesting_test_cases[origin].choices)), len(runs)


def cells(results):
    return f"{mean(right for right, _ in results):.0%} | {mean(trials for _, trials in results):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    print(
        "| The program | Minimal | Mean trials | Hypothesis: minimal | Mean trials |\n|---|---|---|---|---|"
    )
    for title, kind in (TIDY | UNTIDY).items():
        programs = [kind(random.Random(f"{options.seed} {title} {run}")) for run in range(options.runs)]
        theirs = cells(list(map(by_hypothesis, programs))) if title in TIDY else "|"
        print(f"| {title} | {cells(list(map(by_breakline, programs)))} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
