"""The posterior of the position at which failures start, when their rate beyond it is unknown."""

import itertools
import math
from bisect import bisect_right
from collections.abc import Collection, Sequence
from dataclasses import dataclass

LANDMARK_WEIGHT = 0.25


@dataclass(frozen=True)
class Tally:
    """The runs at one distance from the end of the range that never fails."""

    distance: int
    failures: int
    passes: int


class Onset:
    """Nothing fails before the onset, and a steady share of runs from it on.

    The share is integrated out under a uniform prior. The likelihood is then constant between tested
    distances, so the posterior is exact on a range of any size. Distance 0 must have only passes.
    """

    def __init__(self, tallies: Sequence[Tally], landmarks: Collection[int]) -> None:
        self._landmarks = sorted(landmarks)
        self._span = tallies[-1].distance
        failures = sum(tally.failures for tally in tallies)
        passes = sum(tally.passes for tally in tallies)
        self._gaps = []
        logs = []
        for before, after in itertools.pairwise(tallies):
            if before.failures:
                break
            passes -= before.passes
            likelihood = math.lgamma(passes + 1) - math.lgamma(failures + passes + 2)
            self._gaps.append((before.distance, after.distance))
            logs.append(likelihood + math.log(self._prior(before.distance, after.distance)))
        peak = max(logs)
        weights = [math.exp(log - peak) for log in logs]
        total = sum(weights)
        self._masses = [weight / total for weight in weights]
        evidence = peak + math.log(total / self._prior(0, self._span)) + math.lgamma(failures + 1)
        self.log_odds_against_wear = evidence - _log_evidence_of_wear(tallies)

    def last_clean(self, doubt: float) -> int:
        """The furthest tested distance that lies before the onset, but for a chance of `doubt`."""
        return self._gap_at(doubt)[0]

    def quantile(self, share: float) -> int:
        start, end, within = self._gap_at(share)
        if end > 4 * (start + 1):
            return round((start + 1) * (end / (start + 1)) ** within)
        return start + round(within * (end - start))

    def _gap_at(self, share: float) -> tuple[int, int, float]:
        for (start, end), mass in zip(self._gaps, self._masses, strict=True):
            if share < mass:
                return start, end, share / mass
            share -= mass
        return *self._gaps[-1], 1.0

    def _prior(self, start: int, end: int) -> float:
        """Part uniform, part log-uniform, and part on the landmarks."""
        uniform = (end - start) / self._span
        logarithmic = math.log1p((end - start) / (start + 1)) / math.log1p(self._span)
        marks = bisect_right(self._landmarks, end) - bisect_right(self._landmarks, start)
        return uniform + logarithmic + LANDMARK_WEIGHT * marks / max(len(self._landmarks), 1)


def _log_evidence_of_wear(tallies: Sequence[Tally]) -> float:
    """The rival with no onset at all: every unit of distance adds the same small risk of failure."""
    failures = sum(tally.failures for tally in tallies)
    exposure = sum((tally.distance + 1) * (tally.failures + tally.passes) for tally in tallies)
    logs = []
    for half_octaves in range(-4, 12):
        risk = failures / exposure * 2 ** (half_octaves / 2)
        exposures = ((tally, risk * (tally.distance + 1)) for tally in tallies)
        logs.append(sum(t.failures * math.log(-math.expm1(-dose)) - t.passes * dose for t, dose in exposures))
    peak = max(logs)
    prior = math.log(2) / 2 / math.log(100 * (tallies[-1].distance + 1))  # log-uniform in the risk
    return peak + math.log(prior * sum(math.exp(log - peak) for log in logs))
