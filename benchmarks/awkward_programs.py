"""One table of awkward programs, through every kind of inquiry.

.venv/bin/python benchmarks/awkward_programs.py [--runs 100] [--kind cliff] [--only race] [--verbose]

An answer is right, confidently wrong, or else vague: true, but less than the program allows.
"""

import argparse
import random
import warnings
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import pairwise
from statistics import mean

from many_settings import spread

import breakline

TOP = 10**5
RELEASES = [f"1.{minor}.0" for minor in range(40)]


@dataclass
class Program:
    """Its bug is a crash. `size` decides that, and `n` is the setting that skips and remainders go by."""

    rng: random.Random
    runs_at: object = lambda n: True
    rate: float = 1  # at which the bug strikes
    strays: float = 0
    has_rivals: bool = False
    window: float = 0  # where one of a factor of ten begins, as a share of the limit; at 1 it stands alone
    remainder: object = None  # whether it strikes at n
    study: dict = field(default_factory=dict)

    def __post_init__(self):
        self.limit = spread(self.rng, 2**10, 2**13)

    def has_bug(self, size, n):
        if self.window * self.limit < size <= 10 * self.window * self.limit:
            return True
        return self.window < 1 and size > self.limit and (not self.remainder or self.remainder(n))

    def truth(self, size, n, is_bad=True):
        if not self.runs_at(n):
            return "skipped"
        if self.has_rivals and not 20 < size <= 8 * self.limit:
            return "error" if size <= 20 else "oom"
        return "crash" if is_bad and self.has_bug(size, n) else "pass"

    def run(self, size, n, is_bad=True):
        truth = self.truth(size, n, is_bad)
        if truth == "error":
            raise ValueError(f"the size must be above 20, not {size}")
        if truth not in ("crash", "pass"):
            return truth
        return "crash" if self.rng.random() < (self.rate if truth == "crash" else self.strays) else "pass"

    @cached_property
    def sizes_with_bug(self):
        return [n for n in range(1, TOP + 1) if self.truth(n, n) == "crash"]


def scattered_skips(rng):
    salt = rng.random()
    return Program(rng, runs_at=lambda n: hash((salt, n * 2654435761 % 2**32)) % 10 >= 3)


PROGRAMS = {
    "Only multiples of 7 run": lambda rng: Program(rng, runs_at=lambda n: n % 7 == 0),
    "Only multiples of 64 run": lambda rng: Program(rng, runs_at=lambda n: n % 64 == 0),
    "A random 30% are skipped": scattered_skips,
    "A race, one run in two": lambda rng: Program(rng, rate=0.5),
    "A race, 3 in 10, `repeats: 20`": lambda rng: Program(rng, rate=0.3, study={"repeats": 20}),
    "3% of runs are strays": lambda rng: Program(rng, strays=0.03),
    "Rival failures below and above": lambda rng: Program(rng, has_rivals=True),
    "A window five octaves below the threshold": lambda rng: Program(rng, window=1 / 320),
    "A window two octaves below it": lambda rng: Program(rng, window=1 / 40),
    "A window alone": lambda rng: Program(rng, window=1),
    "Multiples of 8 are spared": lambda rng: Program(rng, remainder=lambda n: n % 8 != 0),
    "Only multiples of 8 are struck": lambda rng: Program(rng, remainder=lambda n: n % 8 == 0),
}


def grade(is_right, is_wrong):
    return "wrong" if is_wrong else "right" if is_right else "vague"


def predictions(result, program, points, bug="crash"):
    """Whether any is false, and the share of the points that have one. `points` pairs sizes with values."""
    said = false = asked = 0
    for size, values in points:
        truth = program.truth(size, values["n"])
        if truth not in ("pass", "crash"):
            continue
        with warnings.catch_warnings(action="ignore"):
            outcome = result.predict(**values)
        # Where the bug strikes by chance, a run has no outcome to predict.
        asked += truth == "pass" or program.rate == 1
        if outcome and not outcome.is_estimate:
            said += 1
            false += outcome != (bug if truth == "crash" else truth)
    return bool(false), said / max(asked, 1)


def along_one_axis(result, program, bug):
    """By what it predicts at sizes that it has not run."""
    sizes = {spread(program.rng, 1, TOP // 448) * 448 for _ in range(15)} | {448 * (TOP // 448)}
    sizes |= {spread(program.rng, 32, TOP) for _ in range(60)}
    sizes |= {448 * (program.limit // 448 + step) for step in (0, 1)}
    points = [(n, {"n": n}) for n in sizes - set(result.trials["n"])]
    is_wrong, share = predictions(result, program, points, bug)
    lines = result.thresholds[result.thresholds["outcome"] == bug].to_dict("records")
    if program.remainder:
        return grade(share > 0.8 and any("multiple of 8" in line["fails_when"] for line in lines), is_wrong)
    first = program.sizes_with_bug[0]
    onsets = [line for line in lines if line["passes_at"] is not None]
    if program.rate < 1:
        bands = [line for line in onsets if line["status"] == "band"]
        is_inside = any(line["passes_at"] < first <= line["fails_at"] for line in bands)
        return grade(is_inside, is_wrong or (bool(bands) and not is_inside))
    ran = [n for n in range(1, TOP + 1) if program.truth(n, n) in ("pass", "crash")]
    edges = {pair for pair in pairwise(ran) if len({program.truth(n, n) for n in pair}) > 1}
    return grade(edges <= {tuple(sorted((line["passes_at"], line["fails_at"]))) for line in onsets}, is_wrong)


def threshold(program):
    result = breakline.find(lambda n: program.run(n, n), search={"n": f"1..{TOP}"}, **program.study)
    return result, along_one_axis(result, program, "crash")


def cliff(program):
    """The bug, or a stray, makes it five times slower."""

    def run(n):
        outcome = program.run(n, n)
        if outcome not in ("pass", "crash"):
            return outcome
        return {"t": (100 + n) * (5 if outcome == "crash" else 1) * program.rng.lognormvariate(0, 0.05)}

    result = breakline.find(run, search={"n": f"1..{TOP}"}, cliff="t", **program.study)
    return result, along_one_axis(result, program, "slow")


def grid(program):
    """It cannot repeat a run by itself, so it is given `repeats` wherever chance plays."""
    values = sorted(
        {448 * round(1.5**power) + power % 2 * bool(program.remainder) for power in range(14)} | {14, 56}
    )
    repeats = 20 if program.rate < 1 or program.strays else 1
    result = breakline.find(lambda n: program.run(n, n), matrix={"n": values}, repeats=repeats)
    ran = [n for n in values if program.truth(n, n) in ("pass", "crash")]
    edges = [pair for pair in pairwise(ran) if len({program.truth(n, n) for n in pair}) > 1]
    lines = result.thresholds.dropna(subset=["passes_at", "fails_at"]).to_dict("records")
    lines = [line for line in lines if line["outcome"] == "crash"]
    spans = [sorted((line["passes_at"], line["fails_at"])) for line in lines]
    is_wrong = any(
        line["status"] == "found" and tuple(span) not in edges
        for line, span in zip(lines, spans, strict=True)
    )
    is_irregular = len(edges) > 2 and any(line["status"] == "irregular" for line in lines)
    are_enclosed = all(any(low <= a and b <= high for low, high in spans) for a, b in edges)
    return result, grade(is_irregular or are_enclosed, is_wrong)


def shrink(program):
    reported = program.sizes_with_bug[-1]
    result = breakline.find(
        lambda n, ranks, dtype: program.run(n, n, is_bad=ranks > 2),
        shrink={"n": f"1..{reported}", "ranks": "1..16", "dtype": ["int8", "float64"]},
        **program.study,
    )
    case = result.findings["smallest"]
    is_smallest = bool(case) and case["values"] == {
        "n": program.sizes_with_bug[0],
        "ranks": 3,
        "dtype": "int8",
    }
    return result, grade(is_smallest, not is_smallest and (not case or case["is_minimal"]))


def frontier(program):
    """The size is a product. Where there is no one frontier, to say so is right."""
    result = breakline.find(
        lambda n, m: program.run(n * m, n), search={"n": f"1..{TOP}", "m": "1..1000"}, **program.study
    )
    found = result.findings["frontier"]
    pairs = (
        (spread(program.rng, 1, 100) * program.rng.choice((1, 7, 64)), spread(program.rng, 1, 1000))
        for _ in range(80)
    )
    is_wrong, _ = predictions(result, program, [(n * m, {"n": n, "m": m}) for n, m in pairs])
    if program.window or program.remainder:
        return result, grade(found["status"] == "irregular", is_wrong or found["status"] != "irregular")
    cuts = [(cut["quantity"], cut["passes_to"] <= program.limit < cut["fails_from"]) for cut in found["cuts"]]
    is_right = cuts == [("n*m", True)] and found["status"] == ("band" if program.rate < 1 else "found")
    return result, grade(is_right, is_wrong or found["status"] in ("all_pass", "all_fail"))


def versions(program):
    culprit = program.rng.randrange(1, len(RELEASES))
    result = breakline.find(
        lambda v, n: program.run(n, n, is_bad=RELEASES.index(v) >= culprit),
        search={"v": RELEASES, "n": f"1..{TOP}"},
        **program.study,
    )
    named = result.findings["first_bad"], result.findings["fixed_in"]
    is_right, statuses = named == (RELEASES[culprit], None), set(result.thresholds["status"])
    return result, grade(is_right, not is_right and "incomplete" not in statuses)


KINDS = {each.__name__: each for each in (grid, threshold, shrink, frontier, versions, cliff)}


def attempt(kind, title, seed):
    """The grade, the trials and the headline."""
    result, verdict = KINDS[kind](PROGRAMS[title](random.Random(f"{kind} {title} {seed}")))
    return verdict, len(result.trials), result.headline


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--kind", action="append", choices=list(KINDS))
    parser.add_argument("--only", default="", help="the programs whose title has this")
    parser.add_argument("--verbose", action="store_true", help="show some answers that are not right")
    options = parser.parse_args()
    kinds, seeds = options.kind or list(KINDS), range(options.first_seed, options.first_seed + options.runs)
    print(f"| The program | {' | '.join(kinds)} |\n" + "|---" * (len(kinds) + 1) + "|")
    with ProcessPoolExecutor() as pool:
        for title in (title for title in PROGRAMS if options.only in title):
            cells, misses = [], []
            for kind in kinds:
                results = list(pool.map(partial(attempt, kind, title), seeds))
                grades = Counter(each[0] for each in results)
                right, wrong = (round(100 * grades[each] / len(results)) for each in ("right", "wrong"))
                cells.append(f"{right} / {wrong} ({mean(each[1] for each in results):.0f})")
                pairs = zip(seeds, results, strict=True)
                misses += [f"  {kind} {seed}: {each}" for seed, each in pairs if each[0] != "right"][:3]
            print(f"| {title} | {' | '.join(cells)} |", *misses[: 99 * options.verbose], sep="\n", flush=True)


if __name__ == "__main__":
    main()
