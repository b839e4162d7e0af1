"""The posterior of the position at which failures start, when their rate beyond it is unknown."""

import math
from bisect import bisect_right
from collections.abc import Iterable
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from breakline import tuning
from breakline.search.evidence import Evidence
from breakline.search.landmarks import landmarks

_RISE_PRIOR = 0.5  # against a steady rate


class Tally(NamedTuple):
    distance: int  # from the end of the range that is taken to be clean
    failures: int
    passes: int


def log_sum(logs: Iterable[float]) -> float:
    terms = list(logs)
    peak = max(terms, default=-math.inf)
    return peak + math.log(sum(math.exp(term - peak) for term in terms)) if peak > -math.inf else peak


def log_steady(failures: int, passes: int) -> float:
    """Return the log probability of these runs at one rate, integrated out under a uniform prior."""
    return math.lgamma(failures + 1) + math.lgamma(passes + 1) - math.lgamma(failures + passes + 2)


class Onset:
    """Nothing fails before the onset, and a steady share of runs from it on.

    The likelihood is constant between tested distances, so the posterior is exact on a range of any size.
    """

    def __init__(self, evidence: Evidence, *, mirrored: bool) -> None:
        self._span, self._mirrored = evidence.last, mirrored
        marks = landmarks(evidence.space, evidence.hints)
        self._landmarks = sorted({self.turn(mark.position) + (not mirrored) for mark in marks})
        self.tallies = sorted(
            Tally(self.turn(at), evidence.failures.get(at, 0), evidence.passes.get(at, 0))
            for at in evidence.tested
        )
        failures, passes = evidence.failures.total(), evidence.passes.total()
        self.gaps: dict[tuple[int, int], float] = {}  # the log of each one's joint probability
        for before, after in pairwise(self.tallies):
            if before.failures:
                break
            passes -= before.passes
            gap = before.distance, after.distance
            self.gaps[gap] = log_steady(failures, passes) + self.log_prior(*gap)
        self.beyond = self.tallies[len(self.gaps) :]
        self.log_evidence = log_sum(self.gaps.values())

    def turn(self, place: int) -> int:
        """Turn a position into a distance, or a distance into a position."""
        return self._span - place if self._mirrored else place

    def log_prior(self, start: int, end: int) -> float:
        """Return a gap's log prior, which is part uniform, part log-uniform and part on the landmarks."""
        uniform = (end - start) / self._span
        logarithmic = math.log1p((end - start) / (start + 1)) / math.log1p(self._span)
        marks = bisect_right(self._landmarks, end) - bisect_right(self._landmarks, start)
        on_marks = tuning.LANDMARK_WEIGHT * marks / max(len(self._landmarks), 1)
        return math.log((uniform + logarithmic + on_marks) / (2 + tuning.LANDMARK_WEIGHT))

    def quantile(self, share: float) -> tuple[int, int]:
        """Return the last tested distance before a quantile of the onset, and the quantile itself."""
        for (start, end), log in self.gaps.items():
            if share < (mass := math.exp(log - self.log_evidence)):
                if end > 4 * (start + 1):
                    return start, round((start + 1) * (end / (start + 1)) ** (share / mass))
                return start, start + round(share / mass * (end - start))
            share -= mass
        return start, end

    @cached_property
    def log_odds_of_rise(self) -> float:
        """Return the log odds that the rate is higher from some distance beyond the first failure."""
        first = self.beyond[0].distance - 1
        failures, passes = (sum(counts) for counts in list(zip(*self.beyond, strict=True))[1:])
        near_failures = near_passes = 0
        logs = []
        for before, after in pairwise(self.beyond):
            near_failures, near_passes = near_failures + before.failures, near_passes + before.passes
            far_failures, far_passes = failures - near_failures, passes - near_passes
            if far_failures * near_passes > near_failures * far_passes:
                share = math.log1p((after.distance - before.distance) / (before.distance - first))
                far = log_steady(far_failures, far_passes) if far_passes else 0
                logs.append(math.log(share) + log_steady(near_failures, near_passes) + far)
        octaves = math.log1p(self._span - first)
        return log_sum(logs) + math.log(_RISE_PRIOR / octaves) - log_steady(failures, passes)
