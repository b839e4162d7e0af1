"""Which of a search's optional trials are worth what they cost."""

import math
from collections.abc import Iterable, Iterator
from statistics import fmean

from breakline.search.evidence import WantedRuns
from breakline.search.steps import Steps, neighbours

_SHARE_FOR_CHECKS = 0.3  # of what it costs to double, bisect and repeat both sides
_TRIALS_BESIDE_BISECTION = 4  # what the doubling and the repeats cost, in trials at the boundary
_TRIFLE = 1 / 16  # of a trial at the boundary


def _cost(steps: Steps, position: int) -> float:
    evidence = steps.evidence
    verdicts = {evidence.fails(at) for at in neighbours(evidence, position)} or {False, True}
    return max(evidence.costs.of(position, fails=fails) for fails in verdicts)


def is_thrifty(steps: Steps) -> bool:
    """Not once anything is odd: then the truth is worth any price."""
    evidence = steps.evidence
    is_tidy = len(evidence.flips) < 2 and not evidence.mixed
    return is_tidy and evidence.costs.matter and evidence.hints.effort != "thorough"


def affordable(steps: Steps, wanted: Iterable[WantedRuns]) -> Iterator[WantedRuns]:
    """All that are cheap, and of the others the cheapest, until their allowance is used up.

    Those that have run count too, so the same ones are chosen each time.
    """
    if not is_thrifty(steps):
        yield from wanted
        return
    evidence, needed = steps.evidence, dict(steps.needed())
    if evidence.flips:
        edges = evidence.flips[0]
        bisections = math.log2(max(edges[1], 1) / (edges[1] - edges[0]) + 1)
        trials = _SHARE_FOR_CHECKS * (_TRIALS_BESIDE_BISECTION + bisections)
        unit = fmean(_cost(steps, at) for at in edges)
    else:
        trials, unit = 1, max(_cost(steps, at) for at in (evidence.tested[0], evidence.tested[-1]))
    cheap, dear = max(evidence.costs.negligible, _TRIFLE * unit), dict[int, int]()
    for position, runs in wanted:
        if _cost(steps, position) <= cheap or runs <= needed.get(position, 0):
            yield position, runs
        else:
            dear[position] = max(runs, dear.get(position, 0))
    allowance = trials * unit
    for position in sorted(dear, key=lambda at: round(math.log2(_cost(steps, at) / unit))):
        allowance -= (dear[position] - needed.get(position, 0)) * _cost(steps, position)
        if allowance < 0:
            return
        yield position, dear[position]
