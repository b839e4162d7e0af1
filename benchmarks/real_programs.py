"""What searches of real programs cost, against a careful person who knows that the top of the range fails.

PATH=$PWD/.venv/bin:$PATH python benchmarks/real_programs.py [NAME...]
"""

import sys
from pathlib import Path
from statistics import geometric_mean
from tempfile import NamedTemporaryFile, TemporaryDirectory

import yaml

import breakline
from breakline.study.axes import Search

STUDIES = Path(__file__).with_name("real_programs")


def bisected(low, high, first, precision):
    """Return the values that narrow a bracket, and then both of its sides again."""
    values = []
    while high - low > max(precision * low, 1):
        values.append(middle := (low + high) // 2)
        low, high = (low, middle) if middle >= first else (middle, high)
    return [*values, low, high]


def plans_by_hand(low, top, first, precision):
    """Return the values of doubling and bisecting, and those of bisecting at once."""
    doubled = [low]
    while doubled[-1] < first:
        doubled.append(min(2 * doubled[-1], top))
    return [*doubled, *bisected(*doubled[-2:], first, precision)], bisected(low, top, first, precision)


def seconds_by_hand(study, plans, results):
    """Run every value of the plans to its end, and return the time of the cheaper plan."""
    values = sorted({value for plan in plans for value in plan})
    grid = study | {"search": {}, "matrix": study.get("matrix", {}) | {"n": values}, "effort": "quick"}
    with NamedTemporaryFile("w", suffix=".yaml", prefix="by-hand-", dir=STUDIES) as file:
        yaml.safe_dump(grid, file)
        file.flush()
        seconds = breakline.run(file.name, results=results).trials.groupby("n")["seconds"].median()
    return min(sum(seconds[value] for value in plan) for plan in plans)


def measure(path, results):
    study, result = yaml.safe_load(path.read_text()), breakline.run(path, results=results)
    search, line = Search.model_validate(study["search"]["n"]), result.thresholds.iloc[0]
    plans = plans_by_hand(*search.ends(), int(line["fails_at"]), search.closeness)
    ours, by_hand = result.trials["seconds"].sum(), seconds_by_hand(study, plans, results)
    cells = f"{line['status']}: {line['passes_at']}, {line['fails_at']} | {len(result.trials)} | {ours:.0f}"
    print(f"| {study['title']} | {cells} | {by_hand:.0f} | {ours / by_hand:.2f} |", flush=True)
    return ours / by_hand


def main():
    paths = [STUDIES / f"{name}.yaml" for name in sys.argv[1:]] or sorted(STUDIES.glob("*.yaml"))
    print("| The program | Passes, fails | Trials | Seconds | By hand | Ratio |\n|---|---|---|---|---|---|")
    with TemporaryDirectory() as results:
        print(f"Geometric mean: {geometric_mean([measure(path, results) for path in paths]):.2f}")


if __name__ == "__main__":
    main()
