"""How often the gate fails at default settings, for 50 simulated rows whose metric has 5% of noise.

.venv/bin/python benchmarks/gate.py [--comparisons 100]
"""

import argparse
import random
from pathlib import Path

from breakline.engine.answers.verdicts import verdicts
from breakline.engine.running.expectations import expectations_from
from breakline.engine.running.loop import Loop
from breakline.engine.running.pending import Pending
from breakline.model.records import End, Start
from breakline.model.verdicts import Verdict
from breakline.store.store import Store
from breakline.study.load import checked_study
from breakline.study.trials import Trial
from breakline.trial.runner import Attempt

ROWS = 50
STUDY = {
    "command": "app {n}",
    "matrix": {"n": {"min": 1, "max": ROWS}},
    "metrics": {"t": {"pattern": "t=(.*)", "better": "lower"}},
}
BASELINES = {"by default": {}, "of single runs": {"repeats": 1}}


class Program:
    def __init__(self, chance: random.Random, slowdown: float, disturbed: float) -> None:
        """`slowdown` is that of one row; `disturbed` the share of runs that take up to 3 times as long."""
        self._chance, self._slowdown, self._disturbed = chance, slowdown, disturbed

    def admits(self, trial: Trial) -> bool:
        return True

    def prepare(self, trial: Trial, start: Start) -> Attempt:
        chance, n = self._chance, int(trial.values["n"])
        time = n * chance.lognormvariate(0, 0.05) * (self._slowdown if n == ROWS // 2 else 1)
        time *= chance.uniform(1, 3) if chance.random() < self._disturbed else 1
        return Attempt(start, lambda: (End(exit=0, seconds=1), f"t={time}"))


def campaign(program: Program, keys: dict[str, int], before: Store | None = None) -> Store:
    store = Store(checked_study(STUDY | keys, "gate", Path()))
    pending = Pending(store, "run", 0, expectations_from(before, store))
    list(Loop(pending, program, None).run(range(ROWS)))
    return store


def compare(
    comparisons: int, baseline: dict[str, int], slowdown: float, disturbed: float = 0
) -> tuple[int, float]:
    """How many comparisons fail the gate, and the trials of a row in the later campaign."""
    chance, failed, trials = random.Random(1), 0, 0
    for _ in range(comparisons):
        before = campaign(Program(chance, 1, disturbed), baseline)
        after = campaign(Program(chance, slowdown, disturbed), {}, before)
        failed += any(each.change.verdict is Verdict.REGRESSED for each in verdicts(before, after))
        trials += len(list(after.trials()))
    return failed, trials / comparisons / ROWS


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--comparisons", type=int, default=100)
    count = parser.parse_args().comparisons
    for name, baseline in BASELINES.items():
        for disturbed in (0, 0.05):
            for slowdown in (2, 1):
                failed, trials = compare(count, baseline, slowdown, disturbed)
                setting = (
                    f"baseline {name}, {disturbed:.0%} of runs disturbed, one row {slowdown} times as slow"
                )
                print(f"{setting}: {failed} of {count} fail; {trials:.2f} trials a row", flush=True)


if __name__ == "__main__":
    main()
