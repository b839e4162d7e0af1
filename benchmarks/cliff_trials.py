"""How often a 3x step is bracketed within 5%, and how often a smooth trend raises a false alarm.

.venv/bin/python benchmarks/cliff_trials.py [--runs 100]

With `pip install apache-otava==0.8.0`, Otava is given as many runs, spread evenly over the octaves.
"""

import argparse
import math
import random
from importlib.util import find_spec
from statistics import mean

import breakline

LOW, HIGH = 2**10, 2**30
TRENDS = {"linear": lambda n: n, "n log n": lambda n: n * math.log2(n), "quadratic": lambda n: n * n}


def program(trend, rng, step):
    """With 10% noise, and one run in twenty three times slower."""
    return lambda n: {
        "t": trend(n)
        * (3 if step and n > step else 1)
        * rng.lognormvariate(0, 0.1)
        * (3 if rng.random() < 0.05 else 1)
    }


def by_breakline(run):
    result = breakline.find(run, search={"n": {"min": LOW, "max": HIGH}}, cliff="t")
    return [(each["passes_at"], each["fails_at"]) for each in result.findings["cliffs"]], len(result.trials)


def by_otava(run, count=120):
    """It looks for changes of level, so it gets the logarithms less their straight trend.

    Like Breakline, it is told to ignore steps of less than 1.5 times.
    """
    from otava.analysis import compute_change_points
    from scipy.stats import theilslopes

    sizes = [round(LOW * (HIGH / LOW) ** (step / (count - 1))) for step in range(count)]
    logs = [math.log(run(n)["t"]) for n in sizes]
    slope = theilslopes(logs, [math.log(n) for n in sizes]).slope
    points, _ = compute_change_points(
        [y - slope * math.log(n / LOW) - logs[0] + 10 for n, y in zip(sizes, logs, strict=True)],
        50,
        0.001,
        math.log(1.5) / 10,
    )
    return [(sizes[each.index - 1], sizes[each.index]) for each in points], count


def measure(method, trend, seed):
    rng = random.Random(f"{trend} {seed}")
    step = round(2 ** rng.uniform(11, 29))
    brackets, trials = method(program(TRENDS[trend], rng, step))
    holding = [(low, high) for low, high in brackets if low <= step < high]
    is_within = len(brackets) == 1 and any(high <= 1.05 * low for low, high in holding)
    return bool(holding), is_within, bool(method(program(TRENDS[trend], rng, None))[0]), trials


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    runs = parser.parse_args().runs
    print(
        "| Method | Trend | Step found | Alone, within 5% | False alarms | Mean trials |\n" + "|---" * 6 + "|"
    )
    for name, method in {
        "Breakline": by_breakline,
        **({"Otava": by_otava} if find_spec("otava") else {}),
    }.items():
        for trend in TRENDS:
            *shares, trials = map(
                mean, zip(*(measure(method, trend, seed) for seed in range(runs)), strict=True)
            )
            print(
                f"| {name} | {trend} | {' | '.join(f'{each:.0%}' for each in shares)} | {trials:.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
