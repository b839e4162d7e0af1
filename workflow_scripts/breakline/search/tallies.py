"""Whether a case fails in a given way, also where its runs disagree.

Then a case that has the bug fails at one rate, and any other at a stray rate. Neither is known, so a few
pairs are weighed by all the runs.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property

from breakline.model.outcomes import Outcome
from breakline.search.cases import Case, Runs, Unknown

Tally = tuple[int, int]  # failures and passes
RUNS_FOR_A_RATE = 10  # of the anchor, which alone tells a race from stray failures
_WRONG_FAILURE, _WRONG_PASS = 0.01, 0.02  # the risks taken at one case
_MOST_RUNS = 60
_USUAL = 3
_RATES = (
    *((0.995, stray) for stray in (0.02, 0.06, 0.15)),
    *((rate, stray) for rate in (0.85, 0.65, 0.5, 0.3, 0.15) for stray in (0.001, rate / 12)),
)
_SHARES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.7)  # of the cases tried, that have the bug


def _likelihood(tally: Tally, rate: float) -> float:
    return rate ** tally[0] * (1 - rate) ** tally[1] + 1e-300


class _Rates:
    def __init__(self, reported: Tally, others: Iterable[Tally]) -> None:
        counts = Counter(others).items()

        def fit(rate: float, stray: float, share: float) -> float:
            return math.log(_likelihood(reported, rate)) + sum(
                count * math.log(share * _likelihood(each, rate) + (1 - share) * _likelihood(each, stray))
                for each, count in counts
            )

        scores = [max(fit(rate, stray, share) for share in _SHARES) for rate, stray in _RATES]
        weights = [math.exp(score - max(scores)) for score in scores]
        self._weights = [weight / sum(weights) for weight in weights]
        self._known: dict[Tally, float] = {}

    def of_bug(self, tally: Tally) -> float:
        if tally not in self._known:
            pairs = ((_likelihood(tally, rate), _likelihood(tally, stray)) for rate, stray in _RATES)
            self._known[tally] = sum(
                weight * own / (own + other)
                for weight, (own, other) in zip(self._weights, pairs, strict=True)
            )
        return self._known[tally]


class Tallies:
    """The `anchor` is known to have the bug. The ways in which it fails are those that count."""

    def __init__(
        self, runs: Runs, excludes: Callable[[Case], bool], anchor: Case, first_only: bool = False
    ) -> None:
        self.runs, self.excludes, self.anchor = runs, excludes, anchor
        own = runs.get(anchor, ())[: 1 if first_only else None]
        seen = Counter(run.manner for run in own if run.outcome.is_failure)
        # One failure of another kind among many is an accident.
        self.manners = {each for each, count in seen.items() if count > 1 or max(seen.values()) < _USUAL}
        self.alike, self.passes = Counter[Case](), Counter[Case]()
        for case, own in runs.items():
            for run in own:
                if run.outcome is Outcome.PASS:
                    self.passes[case] += 1
                elif run.outcome.is_failure and run.manner in self.manners:
                    self.alike[case] += 1
        self.is_chancy = not self.alike.keys().isdisjoint(self.passes)

    @cached_property
    def _rates(self) -> _Rates:
        others = (case for case in self.alike | self.passes if case != self.anchor)
        return _Rates(self._tally(self.anchor), map(self._tally, others))

    def _tally(self, case: Case) -> Tally:
        return self.alike[case], self.passes[case]

    def _doubt(self, case: Case, fails: bool) -> float:
        doubt = abs(fails - self._rates.of_bug(self._tally(case)))
        return round(doubt) if sum(self._tally(case)) >= _MOST_RUNS else doubt

    def fails(self, case: Case) -> bool:
        return case in self.alike and (
            not self.is_chancy or case == self.anchor or self._doubt(case, True) < _WRONG_FAILURE
        )

    def is_clear(self, case: Case, *, surely: bool = False) -> bool:
        """Whether it passes. Beside an answer, that must be sure."""
        if self.passes[case] < 1 + surely:
            return False
        return not self.is_chancy or self._doubt(case, False) < _WRONG_PASS / (10 if surely else 1)

    def is_blocked(self, case: Case) -> bool:
        """Whether it is skipped, excluded, or fails in another way."""
        return (
            case not in self.alike and case not in self.passes and (case in self.runs or self.excludes(case))
        )

    def ask(self, case: Case, unknown: Unknown, likely: bool | None = None, runs: int = 1) -> bool | None:
        """Whether it fails, by at least so many runs. None if it is blocked."""
        if self.is_blocked(case):
            return None
        done, fails = len(self.runs.get(case, ())), self.fails(case)
        is_settled = done >= runs and (fails or self.is_clear(case, surely=runs > 1))
        if is_settled or done >= 2 * _MOST_RUNS + runs:  # it may be skipped, or fail otherwise, as well
            return fails
        return unknown(case, max(runs - done, 1 + self.is_chancy), fails or likely)
