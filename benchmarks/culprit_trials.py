"""The trials that it takes to name culprits among simulated suspects, beside picire's delta debugging.

.venv/bin/pip install picire==21.8 setuptools==80.9.0   # without it, its columns stay empty
.venv/bin/python benchmarks/culprit_trials.py [--runs 200]
"""

import argparse
import logging
import random
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from statistics import fmean

import breakline


@dataclass(frozen=True)
class Case:
    axis: str
    items: int
    groups: tuple[int, ...]  # the size of each
    at_least: int = 1
    rate: float = 1  # at which a set with a whole group fails
    strays: float = 0  # at which any other does
    skips: float = 0  # the share of sets that cannot be tested


CASES = {
    "1 of 200": Case("flags", 200, (1,)),
    "2 together, of 200": Case("flags", 200, (2,)),
    "4 together, of 200": Case("flags", 200, (4,)),
    "1 host of 512, two or more to a trial": Case("hosts", 512, (1,), at_least=2),
    "3 separate hosts of 512": Case("hosts", 512, (1, 1, 1), at_least=2),
    "1 host of 64, failing one run in two": Case("hosts", 64, (1,), rate=0.5),
    "The same, two or more to a trial": Case("hosts", 64, (1,), at_least=2, rate=0.5),
    "1 link among 64 hosts": Case("hosts", 64, (2,), at_least=2),
    "1 host of 64, failing one run in five": Case("hosts", 64, (1,), rate=0.2),
    "2 together, of 50, failing one run in two": Case("flags", 50, (2,), rate=0.5),
    "1 of 200, and 5% of other runs fail": Case("flags", 200, (1,), strays=0.05),
    "1 of 200, and 20% of sets are skipped": Case("flags", 200, (1,), skips=0.2),
    "None of 64 hosts, and 30% of runs fail": Case("hosts", 64, (), strays=0.3),
}


class Program:
    def __init__(self, case, seed):
        self._case, self._seed, self._chance = case, seed, random.Random(seed)
        self.names = [f"n{number}" for number in range(case.items)]
        guilty = iter(self._chance.sample(self.names, sum(case.groups)))
        self.groups = {frozenset(next(guilty) for _ in range(size)) for size in case.groups}
        self.runs = 0

    def outcome(self, chosen):
        self.runs += 1
        is_a_mix = 0 < len(chosen) < len(self.names)
        if is_a_mix and random.Random(f"{self._seed} {chosen}").random() < self._case.skips:
            return "skipped"
        holds_a_group = any(group <= set(chosen) for group in self.groups)
        rate = self._case.rate if holds_a_group else self._case.strays
        return "wrong" if self._chance.random() < rate else "pass"

    def score(self, accused):
        """Whether it is exactly right, whether an innocent is accused, and the runs."""
        innocents = set().union(*accused) - set().union(*self.groups)
        return set(map(frozenset, accused)) == self.groups, bool(innocents), self.runs


def by_breakline(case, seed):
    program = Program(case, seed)
    given = {"values": program.names} | ({"at_least": case.at_least} if case.axis == "hosts" else {})
    result = breakline.find(lambda **chosen: program.outcome(chosen[case.axis]), suspects={case.axis: given})
    return program.score(result.findings["culprits"])


def by_picire(case, seed):
    """It needs the whole set to fail, so that is run until it does. It names one set."""
    import picire

    logging.disable()
    program, whole = Program(case, seed), list(range(case.items))

    def test(chosen, purpose):
        if purpose[-1] == "assert" and len(chosen) < case.items:
            return picire.Outcome.FAIL  # or it would run each failing set again, and stop if that passes
        if len(chosen) < case.at_least:
            return picire.Outcome.PASS
        names = [program.names[at] for at in chosen]
        is_failure = program.outcome(names) == "wrong"
        while len(chosen) == case.items and not is_failure:
            is_failure = program.outcome(names) == "wrong"
        return picire.Outcome.FAIL if is_failure else picire.Outcome.PASS

    found = [program.names[at] for at in picire.DD(test, cache=picire.ConfigCache())(whole)]
    # It cannot go below `at_least`, so it is excused the hosts that make up that number.
    if len(found) == case.at_least and (
        whole_groups := [each for each in program.groups if each <= set(found)]
    ):
        return program.score(whole_groups)
    return program.score([found])


def cells(pool, method, case, runs):
    right, innocent, trials = zip(*pool.map(partial(method, case), range(runs)), strict=True)
    return f"{fmean(right):.1%} | {fmean(innocent):.1%} | {fmean(trials):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=200)
    runs = parser.parse_args().runs
    print("| The culprits | Right | Accuses an innocent | Mean trials | picire: right | innocent | trials |")
    print("|---|---|---|---|---|---|---|")
    with ProcessPoolExecutor() as pool:
        for title, case in CASES.items():
            theirs = cells(pool, by_picire, case, runs) if find_spec("picire") else " | | "
            print(f"| {title} | {cells(pool, by_breakline, case, runs)} | {theirs} |", flush=True)


if __name__ == "__main__":
    main()
