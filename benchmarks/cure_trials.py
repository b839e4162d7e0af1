"""Workarounds: `simulated` counts false cures; `real [NAME...]` runs the studies of cures/."""

import random
import subprocess
import sys
import tempfile
import tomllib
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from breakline import load
from breakline.engine.probes.curing import entries_for
from breakline.paths import WORKFLOW
from breakline.search.cures import CureSearch, Ending, GivenUp, Lacking, Rate
from breakline.store.store import Store

CASES = Path(__file__).with_name("cures")
SETTINGS = [f"S{number:02}" for number in range(30)]
GROUPS = [SETTINGS[:20], SETTINGS[20:27], SETTINGS[27:]]


def hunt(rng, rate, cure=(), breakers=()):
    """Return the cures that are claimed, and the number of runs. The first run has failed."""
    runs = defaultdict(list, {(): [Ending.SAME]})
    while True:
        base, found = runs[()], []
        try:
            with suppress(GivenUp):
                found += CureSearch(runs.__getitem__, Rate(base.count(Ending.SAME), len(base))).cures(GROUPS)
            return found, sum(map(len, runs.values()))
        except Lacking as lacking:
            chosen = set(lacking.settings)
            passes = (cure and chosen >= set(cure)) or rng.random() >= rate
            ending = Ending.PASS if passes else Ending.SAME
            runs[lacking.settings].append(Ending.OTHER if chosen & set(breakers) else ending)


def simulated(seeds):
    print("| Failure rate | Settings in the cure | False cures | Found | Trials |\n|---|---|---|---|---|")
    for rate in (1, 0.9, 0.7, 0.5, 0.3):
        for size in (0, 1, 2):
            false = right = trials = 0
            for rng in map(random.Random, seeds):
                *cure, breaker = rng.sample(GROUPS[0], size + 1)
                found, runs = hunt(rng, rate, cure, [breaker] if rng.random() < 0.3 else [])
                false += any(not cure or not set(cure) <= set(each) for each in found)
                right += tuple(sorted(cure)) in found
                trials += runs
            count = len(seeds)
            print(f"| {rate} | {size} | {false / count:.1%} | {right / count:.0%} | {trials / count:.0f} |")


def one_by_one(store, cures):
    """Return the seconds of one failing run for each setting that applies, and of like confirmations."""
    failing = [each for each in store.trials() if each.outcome.is_failure]
    entries = [each for each in entries_for(store, failing[0], []).values() if each.cures]
    plain = [each for runs in store.reruns.values() for each in runs if not each.start.probe.settings]
    confirming = sum(each.seconds for each in (*failing, *plain))
    confirming += sum(each["passes"] * each["seconds"] for each in cures)
    return confirming + len(entries) * min(each.seconds for each in failing)


def real(names):
    expected = tomllib.loads((CASES / "expected.toml").read_text())
    print("| Case | Answer | Trials | Seconds | Against one by one |\n|---|---|---|---|---|")
    for name in names or expected:
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, f"{name}.yaml")
            study.write_text((CASES / study.name).read_text() + "workarounds: true\n")
            settings = f"--set study_folder={CASES} --set environments={WORKFLOW / '.envs'}"
            line = (
                f"{expected[name].get('before', ':')}; breakline run {study} --results {folder}/r {settings}"
            )
            subprocess.run(["bash", "-c", line], cwd=folder, stdout=sys.stderr)
            results = Path(folder, "r", "default", name)
            findings = load(results).findings
            cures, spent = findings["workarounds"], findings["spent"]
            answer = "; ".join(" with ".join(each["settings"]) for each in cures) or "none"
            if smaller := findings["workarounds_by_failure"][0]["smaller_case"]:
                answer += f"; {smaller['shape']['ranks']} ranks fail with {', '.join(smaller['settings'])}"
            seconds = 3600 * spent["node_hours"]
            share = seconds / one_by_one(Store.open(results), cures)
            print(f"| {name} | {answer} | {spent['trials']} | {seconds:.1f} | {share:.2f} |", flush=True)


if __name__ == "__main__":
    if sys.argv[1:2] == ["real"]:
        real(sys.argv[2:])
    else:
        simulated(range(1000, 1400))
