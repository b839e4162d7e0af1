"""The posterior of the position at which failures start, when their rate beyond it is unknown."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass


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

    def __init__(self, tallies: Sequence[Tally]) -> None:
        self.first_failure = next(tally.distance for tally in tallies if tally.failures)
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
        """Half uniform and half log-uniform."""
        return (end - start) / self._span + math.log1p((end - start) / (start + 1)) / math.log1p(self._span)
