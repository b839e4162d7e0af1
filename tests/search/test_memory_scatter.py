"""Where peak memory varies from run to run, the measured peaks bound the band."""

import random
from statistics import median

import node_hours
import pytest

import breakline
from breakline.api import functions
from breakline.engine.answers.verdicts import verdicts
from breakline.study.matrix import Matrix
from breakline.study.schema import Limits
from breakline.study.trials import Trial

LIMIT = node_hours.MEMORY_LIMIT


@pytest.fixture
def search(monkeypatch):
    monkeypatch.setattr(Trial, "limits", Limits(memory=LIMIT))

    def run(peak, **study):
        program = node_hours.Program(2**30, node_hours.linear, memory=peak, band=(0, 0))
        monkeypatch.setattr(Matrix, "is_supervised", True)
        monkeypatch.setattr(functions._FunctionRunner, "_call", program.run)
        return breakline.find(lambda n: None, search={"n": "1..2**24"}, **study)

    return run


def scattering(seed, full_at=50_000):
    rng = random.Random(seed)
    return lambda n: round(LIMIT * n / full_at * rng.gauss(1, 0.005))


def test_the_band_is_right_at_less_than_twice_the_cost_by_hand():
    title = "The peak itself varies by 0.1 to 2% from run to run"
    ratios, right, _ = zip(*(node_hours.attempt(title, seed) for seed in range(40)), strict=True)
    assert sum(right) >= 38 and median(ratios) < 2


def test_a_thorough_search_counts_the_failures(search):
    (line,) = search(scattering(1), effort="thorough").thresholds.to_dict("records")
    assert line["status"] == "band" and "close to the limit" not in line["note"]


@pytest.mark.parametrize("seed", range(5))
def test_chance_far_from_the_limit_is_not_put_down_to_the_peak(search, seed):
    rng = random.Random(seed)
    result = search(lambda n: LIMIT if n > 5000 and rng.random() < 0.5 else 100 * n)
    (line,) = result.thresholds.to_dict("records")
    assert line["status"] == "band" and "close to the limit" not in line["note"]


@pytest.mark.parametrize(("full_at", "regresses"), [(50_000, False), (35_000, True)])
def test_two_bands_are_compared(search, full_at, regresses):
    found = []
    for seed in range(10):
        old, new = search(scattering(seed)), search(scattering(seed + 100, full_at))
        (verdict,) = verdicts(old._answer.inquiry.store, new._answer.inquiry.store)
        found.append(verdict.change.verdict)
    assert found == ["regressed" if regresses else "unchanged"] * 10


def test_a_rare_far_higher_peak_is_seldom_taken_for_scatter(search):
    notes = []
    for rng in map(random.Random, range(24)):
        usual = scattering(rng.random())
        result = search(lambda n, rng=rng, usual=usual: round(usual(n) * rng.choice([1, 1, 1.25])))
        (line,) = result.thresholds.to_dict("records")
        notes += [line["note"]] if line["passes_at"] > 42_000 else []
    assert sum("close to the limit" in note for note in notes) <= 2


def test_outcomes_are_predicted_on_both_sides_of_the_band(search):
    result = search(scattering(1))
    assert "close to the limit" in result.thresholds["note"][0]
    assert [result.predict(n=n) for n in (40_000, 50_000, 54_000)] == ["pass", None, "oom"]
