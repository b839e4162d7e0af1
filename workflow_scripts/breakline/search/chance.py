"""The search once repeats disagree.

Failure either sets in at a point and stays a matter of chance (a race), or grows likelier across a
band (a stack limit under address randomisation). The first gets a Bayesian search for its onset. The
second has no point to find, so it is enclosed between values whose runs all agree.
"""

import itertools
import math
from collections import Counter
from collections.abc import Sequence

from breakline.search.evidence import Evidence
from breakline.search.model import Boundary, Hints, Rate, Status
from breakline.search.onset import Onset, Tally
from breakline.search.rates import rate

MOST_TRIALS = 300
DOUBT = 0.02  # the chance that the onset lies before the reported interval
PROBE_QUANTILE = 0.4  # below the median, because a failure is proof and a pass is not
ONSET_FAILURES = 3  # seen at the onset itself, so that a slow rise is not taken for a step
EDGE_RUNS = 8
FAR_RUNS = 8
RISE = 9.0  # the likelihood-ratio statistic from which a rate counts as rising
IMPLAUSIBLE = 1e-4


def plan_chance(evidence: Evidence, hints: Hints) -> int | Boundary:
    """The next position to try, or the conclusion."""
    end = evidence.first_untested((0, evidence.last))
    if end is not None:
        return end
    if evidence.fails(0) and evidence.fails(evidence.last):
        return _without_clean_end(evidence, hints)
    return _ChanceSearch(evidence, hints).plan()


def rates_between(evidence: Evidence, cuts: Sequence[int]) -> tuple[Rate, ...]:
    """Rates for the stretches that start at position 0 and at each of `cuts`."""
    edges = sorted({0, *cuts, evidence.last + 1})
    rates = []
    for start, stop in itertools.pairwise(edges):
        if inside := [position for position in evidence.tested if start <= position < stop]:
            failures, runs = sum(map(evidence.failures, inside)), sum(map(evidence.runs, inside))
            rates.append(rate(evidence.value(inside[0]), evidence.value(inside[-1]), failures, runs))
    return tuple(rates)


def _usual_failure(evidence: Evidence) -> str:
    """How the runs fail where some pass; an `oom` far beyond is another matter."""
    mixed = [position for position in evidence.failing if evidence.passes(position)]
    return Counter(map(evidence.kind, mixed)).most_common(1)[0][0]


def _without_clean_end(evidence: Evidence, hints: Hints) -> int | Boundary:
    last = evidence.last
    owed = evidence.first_owed([0, last] * max(EDGE_RUNS, hints.repeats))
    if owed is not None and evidence.trials < MOST_TRIALS:
        return owed
    status: Status = "band"
    note = "fails by chance, and at both ends of the range: no value is known to be safe"
    if not evidence.passes(0) and not evidence.passes(last):
        status, note = "irregular", "always fails at both ends of the range, and passes at times between them"
    rates = rates_between(evidence, [1, last])
    return Boundary(status, None, evidence.value(0), _usual_failure(evidence), note, rates)


class _ChanceSearch:
    """Works in distances from the end that has never failed, so either side may be the failing one."""

    def __init__(self, evidence: Evidence, hints: Hints) -> None:
        self.evidence = evidence
        self.edge_runs = max(EDGE_RUNS, hints.repeats)
        self.repeats = hints.repeats
        self.mirrored = evidence.fails(0) or (not evidence.fails(evidence.last) and _leans_low(evidence))
        tallies = (Tally(self.turn(at), evidence.failures(at), evidence.passes(at)) for at in evidence.tested)
        self.tallies = sorted(tallies, key=lambda tally: tally.distance)
        self.first_failure = min(map(self.turn, evidence.failing))
        self.last_failure = max(map(self.turn, evidence.failing))
        self.last_pass = max(map(self.turn, evidence.passing))
        self.may_run = evidence.trials < MOST_TRIALS

    def turn(self, place: int) -> int:
        """A position as a distance, or a distance as a position."""
        return self.evidence.last - place if self.mirrored else place

    def plan(self) -> int | Boundary:
        last = self.evidence.last
        halfway = (self.first_failure + last + 1) // 2
        far = [tally for tally in self.tallies if tally.distance >= halfway]
        if self.may_run and sum(tally.failures + tally.passes for tally in far) < FAR_RUNS:
            return min(self.turn(halfway), self.turn(last), key=self.evidence.runs)
        if self._stops_failing():
            note = "fails by chance in part of the range, and passes on both sides of it"
            return self._boundary("irregular", self._clean_before(), self.first_failure, note)
        if self.last_pass < halfway or self._rises():
            return self._enclose()
        return self._find_onset()

    def _find_onset(self) -> int | Boundary:
        onset = Onset(self.tallies)
        clean, first = onset.last_clean(DOUBT), self.first_failure
        if self.may_run:
            if not self.evidence.is_narrow(*sorted((self.turn(clean), self.turn(first)))):
                return self.turn(min(max(onset.quantile(PROBE_QUANTILE), clean + 1), first - 1))
            if self.evidence.failures(self.turn(first)) < ONSET_FAILURES:
                return self.turn(first)
            owed = self.evidence.first_owed([self.turn(clean), self.turn(first)] * self.repeats)
            if owed is not None:
                return owed
        beyond = [tally for tally in self.tallies if tally.distance >= first]
        failures = sum(tally.failures for tally in beyond)
        runs = failures + sum(tally.passes for tally in beyond)
        note = (
            f"failures start between these values, with {1 - DOUBT:.0%} probability if their rate is steady; "
            f"beyond, {failures} of {runs} runs failed"
        )
        return self._boundary("band", clean, first, note)

    def _enclose(self) -> int | Boundary:
        """Step out by half the band's width on each side; a surprise there widens the band."""
        margin = (self.last_pass - self.first_failure) // 2 + 1
        clean = max(self.first_failure - margin, 0)
        certain = min(self.last_pass + margin, self.evidence.last)
        edges = [self.turn(certain), self.turn(clean)]
        if self.last_pass == certain:
            edges = edges[1:]
        owed = self.evidence.first_owed(edges * self.edge_runs)
        if owed is not None and self.may_run:
            return owed
        if owed is not None:
            clean = max(tally.distance for tally in self.tallies if tally.distance <= clean)
            certain = min(tally.distance for tally in self.tallies if tally.distance >= certain)
        note = "failure is a matter of chance between these values"
        if self.last_pass == certain:
            certain, note = self.last_failure, "failure grows likelier up to the end of the range"
        return self._boundary("band", clean, certain, note)

    def _clean_before(self) -> int:
        return max(tally.distance for tally in self.tallies if tally.distance < self.first_failure)

    def _stops_failing(self) -> bool:
        """Whether the passes beyond the last failure are too many to be luck."""
        inside = [
            tally for tally in self.tallies if self.first_failure <= tally.distance <= self.last_failure
        ]
        failures, passes = sum(tally.failures for tally in inside), sum(tally.passes for tally in inside)
        beyond = sum(tally.passes for tally in self.tallies if tally.distance > self.last_failure)
        luck = math.comb(failures + passes, failures) / math.comb(failures + passes + beyond, failures)
        return luck < IMPLAUSIBLE

    def _rises(self) -> bool:
        """Whether some split of the failing side has a clearly higher rate beyond it than before it."""
        side = [tally for tally in self.tallies if tally.distance >= self.first_failure]
        failures, passes = sum(tally.failures for tally in side), sum(tally.passes for tally in side)
        steady = _log_likelihood(failures, passes)
        near_failures = near_passes = 0
        for tally in side[:-1]:
            near_failures += tally.failures
            near_passes += tally.passes
            far_failures, far_passes = failures - near_failures, passes - near_passes
            stepped = _log_likelihood(near_failures, near_passes) + _log_likelihood(far_failures, far_passes)
            if far_failures * near_passes > near_failures * far_passes and 2 * (stepped - steady) > RISE:
                return True
        return False

    def _boundary(self, status: Status, clean: int, failing: int, note: str) -> Boundary:
        evidence = self.evidence
        passes_at, fails_at = self.turn(clean), self.turn(failing)
        low, high = sorted((passes_at, fails_at))
        cuts = [low + 1, (low + high + 1) // 2, high]
        if status == "irregular":
            cuts = [evidence.failing[0], evidence.failing[-1] + 1]
        if not self.may_run:
            note += f"; the search stops at {MOST_TRIALS} trials"
        values = evidence.value(passes_at), evidence.value(fails_at)
        return Boundary(status, *values, _usual_failure(evidence), note, rates_between(evidence, cuts))


def _leans_low(evidence: Evidence) -> bool:
    """Whether the failures rank lower among the tested values than the passes."""
    ranked = list(enumerate(evidence.tested))
    failures = sum(map(evidence.failures, evidence.tested))
    failure_rank = sum(rank * evidence.failures(position) for rank, position in ranked) / failures
    return failure_rank < sum(rank * evidence.runs(position) for rank, position in ranked) / evidence.trials


def _log_likelihood(failures: int, passes: int) -> float:
    return sum(count * math.log(count / (failures + passes)) for count in (failures, passes) if count)
