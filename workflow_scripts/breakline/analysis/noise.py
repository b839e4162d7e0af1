"""Where a noisy measurement crosses its limit.

The chance that a run fails is taken to rise along a logistic curve of unknown place and width, above a few
disturbed runs. The bracket holds the place with 99.9%, and ends at values whose runs all agree.
"""

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

_DISTURBED, _LUCKY = 0.04, 0.002  # runs that fail, and that pass, far from the limit
_WIDTHS = [2.0**-power for power in range(1, 9)]  # relative to the value
_TAIL = 0.0005
_STEPS = 60


class Bracket(NamedTuple):
    passes_at: float
    fails_at: float
    strays: list[float]  # on the passing side


def noisy_bracket(runs: Sequence[tuple[float, bool]]) -> Bracket | None:
    """Return the bracket of a noisy boundary, if one end surely passes and the other surely fails."""
    if min(value for value, _ in runs) < 0:
        return None
    brackets = [each for sign in (1, -1) if (each := _rising(runs, sign))]
    return brackets[0] if len(brackets) == 1 else None


def _rising(runs: Sequence[tuple[float, bool]], sign: int) -> Bracket | None:
    floor = min((value for value, _ in runs if value), default=1) / 2
    values = {sign * math.log(max(value, floor)): value for value, _ in runs}
    counts = Counter((sign * math.log(max(value, floor)), fails) for value, fails in runs)
    places = sorted(values)
    wavering = [place for place in places if counts[place, True] and counts[place, False]]
    middle = wavering[len(wavering) // 2]
    near = (middle + width * step / 4 for width in _WIDTHS[::2] for step in range(-_STEPS // 4, _STEPS // 4))
    edges = sorted({*places, *(each for each in near if places[0] < each < places[-1])})
    cells = list(pairwise(edges))

    def likelihood(centre: float, width: float) -> float:
        total = 0.0
        for (place, fails), count in counts.items():
            chance = (
                _DISTURBED + (1 - _DISTURBED - _LUCKY) * (1 + math.tanh((place - centre) / width / 2)) / 2
            )
            total += count * math.log(chance if fails else 1 - chance)
        return total

    scores = [[likelihood((low + high) / 2, width) for width in _WIDTHS] for low, high in cells]
    if not scores:
        return None
    best = max(map(max, scores))
    weights = [
        (high - low) * sum(math.exp(each - best) for each in own)
        for (low, high), own in zip(cells, scores, strict=True)
    ]
    shares = [each / sum(weights) for each in accumulate(weights)]
    low = next(cell[0] for cell, share in zip(cells, shares, strict=True) if share > _TAIL)
    high = next(cell[1] for cell, share in zip(cells, shares, strict=True) if share >= 1 - _TAIL)
    passed = max((place for place in places if counts[place, False]), default=high)
    above = [place for place in places if place >= high and place > passed]
    below = [place for place in places if place <= low and not counts[place, True]]
    # Failures next to the bracket are the same noise; only those beyond many passes are strays.
    failed = [place for place in places if below and place < below[-1] and counts[place, True]]
    for place in reversed(failed):
        if below and below[-1] - place < high - low:
            below = [each for each in below if each < place]
    if not above or not below:
        return None
    strays = [place for place in failed if place < below[-1]]
    if sum(counts[place, True] for place in strays) > 0.2 * sum(
        counts[place, False] for place in places if place <= below[-1]
    ):
        return None
    return Bracket(values[below[-1]], values[above[0]], [values[place] for place in strays])
