"""Whether a case really fails, once runs have been seen to disagree.

A case that has the bug fails at one rate, and any other at a stray rate. Neither is known, so a few pairs are
weighed by all the runs.
"""

import math
from collections import Counter
from collections.abc import Iterable

Tally = tuple[int, int]  # failures and passes
_RATES = (
    *((0.995, stray) for stray in (0.02, 0.06, 0.15)),
    *((rate, stray) for rate in (0.85, 0.65, 0.5, 0.3, 0.15) for stray in (0.001, rate / 12)),
)
_SHARES = (0.02, 0.06, 0.15, 0.3, 0.5, 0.7)  # of the cases tried, that have the bug


def _likelihood(tally: Tally, rate: float) -> float:
    return rate ** tally[0] * (1 - rate) ** tally[1] + 1e-300


class Chance:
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
