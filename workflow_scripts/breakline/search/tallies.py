"""Whether a case fails in a given way, also where its runs disagree.

Then a case that has the bug fails at one rate, and any other at a stray rate. Neither is known, so a few
pairs are weighed by all the runs.
"""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from functools import cached_property, lru_cache
from typing import NamedTuple

from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, Request, RunsByCase
from breakline.search.sameness import Failure

RUNS_FOR_A_RATE = 10  # of the anchor, which alone tells a race from stray failures
# The risks of taking a case with the bug for a pass: on the way to an answer, and beside it.
ON_THE_WAY, BESIDE_AN_ANSWER = 0.02, 0.002
_RISK_OF_A_STRAY = 0.01  # of taking one for the bug
_MOST_RUNS = 60
_FAILURES_OF_A_RACE, _RUNS_OF_A_RACE = 4, 24  # so many within so many are no strays
_ALWAYS = 0.995
_RATES = (
    *((_ALWAYS, stray) for stray in (0.02, 0.06, 0.15)),
    *((rate, stray) for rate in (0.85, 0.65, 0.5, 0.3, 0.15) for stray in (0.001, rate / 12)),
)
_SHARES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.7)  # of the cases tried, that have the bug


class Tally(NamedTuple):
    failures: int
    passes: int

    @property
    def runs(self) -> int:
        return self.failures + self.passes

    @property
    def is_repeating(self) -> bool:
        """Tell whether the failures are too many for strays."""
        if not self.passes:
            return self.failures > 1
        return self.failures >= _FAILURES_OF_A_RACE * max(self.runs / _RUNS_OF_A_RACE, 1)

    @property
    def may_yet_repeat(self) -> bool:
        """Tell whether further runs are needed to know if the failure repeats."""
        if not self.failures or self.is_repeating:
            return False
        return self.runs < (RUNS_FOR_A_RATE if self.failures == 1 else _RUNS_OF_A_RACE)

    def likelihood(self, rate: float) -> float:
        return rate**self.failures * (1 - rate) ** self.passes + 1e-300


def tallies_of(runs: RunsByCase, counted: Collection[Failure]) -> dict[Case, Tally]:
    """Tally the cases that have passed, or failed in one of these ways."""
    found = {}
    for case, own in runs.items():
        failures = sum(run.failure in counted for run in own if run.failure)
        passes = sum(run.outcome is Outcome.PASS for run in own)
        if failures or passes:
            found[case] = Tally(failures, passes)
    return found


@lru_cache(maxsize=16)
def _weights(anchor: Tally, others: frozenset[tuple[Tally, int]]) -> list[float]:
    """Weigh each pair of `_RATES`. `others` has each further tally with the number of its cases."""

    def log_likelihood(rate: float, stray: float) -> float:
        pairs = [(each.likelihood(rate), each.likelihood(stray), count) for each, count in others]
        best = max(
            sum(count * math.log(share * bug + (1 - share) * no_bug) for bug, no_bug, count in pairs)
            for share in _SHARES
        )
        return math.log(anchor.likelihood(rate)) + best

    scores = [log_likelihood(rate, stray) for rate, stray in _RATES]
    weights = [math.exp(score - max(scores)) for score in scores]
    return [weight / sum(weights) for weight in weights]


class Tallies:
    """The `anchor` is known to have the bug, which shows as any of the `counted` failures."""

    def __init__(
        self, runs: RunsByCase, excludes: Callable[[Case], bool], anchor: Case, counted: Collection[Failure]
    ) -> None:
        self.runs, self.excludes, self.anchor, self.counted = runs, excludes, anchor, counted
        self.by_case = tallies_of(runs, counted)
        self.is_chancy = any(each.failures and each.passes for each in self.by_case.values())
        self._chances: dict[Tally, float] = {}

    def of(self, case: Case) -> Tally:
        return self.by_case.get(case) or Tally(0, 0)

    @cached_property
    def _weighted_rates(self) -> Iterable[tuple[float, tuple[float, float]]]:
        others = Counter(tally for case, tally in self.by_case.items() if case != self.anchor)
        return list(zip(_weights(self.of(self.anchor), frozenset(others.items())), _RATES, strict=True))

    @property
    def is_race(self) -> bool:
        """Tell whether a case with the bug often passes. If not, runs that disagree are strays."""
        if not self.is_chancy:
            return False
        return sum(weight for weight, (rate, _) in self._weighted_rates if rate < _ALWAYS) > 0.5

    def _chance_of_bug(self, case: Case) -> float:
        tally = self.of(case)
        if tally not in self._chances:
            chance = 0.0
            for weight, (rate, stray) in self._weighted_rates:
                chance += weight * tally.likelihood(rate) / (tally.likelihood(rate) + tally.likelihood(stray))
            self._chances[tally] = round(chance) if tally.runs >= _MOST_RUNS else chance
        return self._chances[tally]

    def fails(self, case: Case) -> bool:
        if not self.of(case).failures:
            return False
        return not self.is_chancy or case == self.anchor or self._chance_of_bug(case) > 1 - _RISK_OF_A_STRAY

    def is_clear(self, case: Case, risk: float = ON_THE_WAY) -> bool:
        """Tell whether a case passes. At a lower risk than usual, that takes two runs or more."""
        if self.of(case).passes < (2 if risk < ON_THE_WAY else 1):
            return False
        return not self.is_chancy or (case != self.anchor and self._chance_of_bug(case) < risk)

    def verdict(self, case: Case) -> bool | None:
        """Tell whether a case fails. The answer is None if its runs do not say."""
        if self.fails(case):
            return True
        return False if self.is_clear(case) else None

    def is_blocked(self, case: Case) -> bool:
        """Tell whether a case is skipped, excluded, or fails in another way."""
        return case not in self.by_case and (case in self.runs or self.excludes(case))

    def ask(
        self,
        case: Case,
        request: Request,
        likely: bool | None = None,
        runs: int = 1,
        risk: float = ON_THE_WAY,
    ) -> bool | None:
        """Tell whether a case fails, by at least so many runs. The answer is None if it is blocked."""
        if self.is_blocked(case):
            return None
        done, fails = len(self.runs.get(case, ())), self.fails(case)
        if done >= runs and (fails or self.is_clear(case, risk)):
            return fails
        if done >= 2 * _MOST_RUNS + runs:  # it may be skipped, or fail otherwise, as well
            return fails
        return request(case, max(runs - done, 2 if self.is_chancy else 1), fails or likely)
