"""The hypothesis that failure is a matter of chance.

It either sets in at a point and keeps its rate (a race), or grows likelier across a band (a stack limit
under address randomisation). The first has a posterior for its onset. The second has no point to find,
so it is enclosed between values whose runs all agree.
"""

import math
from collections import Counter
from functools import cached_property

from breakline import tuning
from breakline.search.evidence import Evidence, WantedRuns
from breakline.search.onset import Onset, log_steady, log_sum
from breakline.search.skips import is_closed, open_ends, testable_near

MOST_TRIALS = 300
DOUBT = 0.02  # the chance that the onset lies before the reported interval
EDGE_RUNS = 8
ONSET_FAILURES = 3  # seen at the onset itself, so that a slow rise is not taken for a step
STRAY_PASSES = 3  # for each failure that is called a stray
_WINDOW_RUNS = 12
_LOG_OTHER_KIND = math.log(0.1)  # that chance fails in another way than the steady failures do
_MOST_OF_OTHER_KINDS = 5  # More of them only show that the kind is a matter of chance too.
_LOG_NO_BOUNDARY = math.log(0.2)  # a priori, that the value has no say


class Chance:
    """It works in distances from the cleaner end, so either side may be the failing one."""

    def __init__(self, evidence: Evidence) -> None:
        self.evidence = evidence
        ways = [Onset(evidence, mirrored=mirrored) for mirrored in (False, True)]
        self.onset, opposite = sorted(ways, key=lambda way: -way.log_evidence)
        self._opposite, self.turn = opposite, self.onset.turn
        anywhere = _LOG_NO_BOUNDARY + log_steady(evidence.failures.total(), evidence.passes.total())
        rival = log_sum((anywhere, opposite.log_evidence))
        own = self.onset.log_evidence + log_sum((0, self.onset.log_odds_of_rise))
        self.log_evidence = log_sum((own, rival))
        self.doubt_of_clean_end = math.exp(rival - self.log_evidence)
        self.first_failure = self.onset.beyond[0].distance
        self.last_failure = max(map(self.turn, evidence.failures))
        self.last_pass = max(map(self.turn, evidence.passes))
        self.near_end, self.far_end = self.onset.tallies[0].distance, self.onset.tallies[-1].distance

    @classmethod
    def fit(cls, evidence: Evidence) -> "Chance | None":
        """Fit it only if repeats disagree, and more than a few strays beside steady failures would."""
        if not evidence.mixed:
            return None
        chance = cls(evidence)
        if not evidence.failing:
            return chance if evidence.failures.total() > 1 else None
        return chance if chance.log_odds_against_strays > 0 else None

    @cached_property
    def log_odds_against_strays(self) -> float:
        evidence = self.evidence
        usual = Counter(map(evidence.kind, evidence.failing)).most_common(1)
        unusual = sum(evidence.kind(at) != kind for at in evidence.mixed for kind, _ in usual)
        lone = evidence.lone_failures
        strays, passes = (
            len(lone) + sum(evidence.failures[at] for at in evidence.mixed),
            evidence.passes.total(),
        )
        runs = log_sum(
            strays * math.log(each) + passes * math.log1p(-each) for each in tuning.RATES_OF_ACCIDENTS
        )
        flips = [sorted(map(self.turn, flip)) for flip in evidence.flips if set(flip).isdisjoint(lone)]
        steps = sum(self.onset.log_prior(*flip) for flip in flips) if flips else _LOG_NO_BOUNDARY
        ragged = (len(evidence.tested) + 4) * math.log(0.5)
        return (
            self.log_evidence
            + min(unusual, _MOST_OF_OTHER_KINDS) * _LOG_OTHER_KIND
            - (runs - math.log(len(tuning.RATES_OF_ACCIDENTS)) + max(steps, ragged))
        )

    @property
    def is_window(self) -> bool:
        """Tell whether the passes at both ends are too many for luck."""
        failures, everywhere = self.evidence.failures.total(), self.evidence.passes.total()
        ends = [everywhere - sum(each.passes for each in way.beyond) for way in (self.onset, self._opposite)]
        inside = everywhere - sum(ends)
        return (
            log_steady(failures, inside) - log_steady(failures, inside + min(ends))
            > tuning.LOG_ODDS_FOR_A_WINDOW
        )

    @property
    def is_rare(self) -> bool:
        """Tell whether accidents could be all that it has seen."""
        failures, passes = self.evidence.failures.total(), sum(each.passes for each in self.onset.beyond)
        return passes > _WINDOW_RUNS and failures < tuning.RATES_OF_ACCIDENTS[-1] * (failures + passes)

    @property
    def rises(self) -> bool:
        return self.onset.log_odds_of_rise > tuning.LOG_ODDS_FOR_A_RISE

    @cached_property
    def enclosure(self) -> tuple[int, int]:
        """Return the distances half the band's width out on each side. A surprise there widens the band."""
        margin = max(self.last_pass - self.first_failure, 0) // 2 + 1
        edges = max(self.first_failure - margin, self.near_end), min(self.last_pass + margin, self.far_end)
        clean, certain = (self.turn(testable_near(self.evidence, self.turn(edge))) for edge in edges)
        return clean if clean < self.first_failure else self.near_end, max(certain, self.last_pass)

    def is_closed(self, clean: int) -> bool:
        low, high = sorted((self.turn(clean), self.turn(self.first_failure)))
        return is_closed(self.evidence, (low, high))

    def needed(self) -> list[WantedRuns]:
        """Return the runs without which nothing is claimed, beyond those that locate an onset."""
        runs = max(EDGE_RUNS, self.evidence.hints.repeats)
        if not self.onset.gaps:
            wanted = [(self.near_end, runs), (self.far_end, runs)]
        elif self.last_failure < self.far_end:  # a window, or luck at the failing end
            wanted = [(self.far_end, _WINDOW_RUNS), (self.near_end, _WINDOW_RUNS * self.is_window)]
        elif self.rises:
            clean, certain = self.enclosure
            wanted = [(certain, runs * (certain > self.last_pass)), (clean, runs)]
        else:
            wanted = [
                (at, self.evidence.hints.repeats)
                for at in (self.first_failure, self.onset.quantile(DOUBT)[0])
            ]
        return [
            (self.turn(at), count) for at, count in wanted if not self.evidence.is_untestable(self.turn(at))
        ]

    @property
    def is_established(self) -> bool:
        if self.evidence.trials >= MOST_TRIALS:
            return True
        is_located = not self.onset.gaps or self.is_window or self.rises
        is_located = is_located or self.is_closed(self.onset.quantile(DOUBT)[0])
        return is_located and not open_ends(self.evidence) and not self.evidence.lacking(self.needed())

    @cached_property
    def always_failing(self) -> int | None:
        """Return the tested distance beyond a rise from which no run has passed, if there is one."""
        failing = min(each.distance for each in self.onset.tallies if each.distance >= self.enclosure[1])
        return failing if failing > self.last_pass else None

    @cached_property
    def band(self) -> tuple[int, int]:
        """Return the last position that is safe, and the one that ends the band on its failing side."""
        if not self.rises:
            return self.turn(self.onset.quantile(DOUBT)[0]), self.turn(self.first_failure)
        clean = max(each.distance for each in self.onset.tallies if each.distance <= self.enclosure[0])
        return self.turn(clean), self.turn(self.always_failing or self.last_failure)

    def fails_at(self, position: int) -> bool | None:
        """Beyond the last safe value, runs that passed may have been lucky."""
        if self.is_window or self.doubt_of_clean_end > DOUBT:
            return None
        return False if self.near_end <= self.turn(position) <= self.turn(self.band[0]) else None
