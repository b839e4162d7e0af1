"""Which of a search's optional trials are worth what they cost."""

import math
from collections.abc import Iterable, Iterator

from breakline import tuning
from breakline.search.checks import is_on_landmark
from breakline.search.costs import cost_of_a_halving
from breakline.search.evidence import Evidence
from breakline.search.steps import Steps, neighbours

_TRIALS_BESIDE_BISECTION = 4  # what the doubling and the repeats cost, in trials at the boundary


def _cost(steps: Steps, position: int) -> float:
    evidence = steps.evidence
    verdicts = {evidence.fails(at) for at in neighbours(evidence, position)} or {False, True}
    return max(evidence.costs.of(position, fails=fails) for fails in verdicts)


def is_thrifty(steps: Steps) -> bool:
    """Tell whether checks are rationed. They are not once anything is odd, since truth comes first."""
    evidence = steps.evidence
    is_tidy = len(evidence.flips) < 2 and not evidence.mixed
    return is_tidy and evidence.costs.matter and evidence.hints.effort != "thorough"


def _unit_and_count(steps: Steps) -> tuple[float, float]:
    """Return what a deciding trial costs, and how many such the checks may cost."""
    evidence = steps.evidence
    if not evidence.flips:
        return max(
            _cost(steps, at) for at in (evidence.tested[0], evidence.tested[-1])
        ), tuning.TRIALS_AT_THE_TOP
    low, high = flip = evidence.flips[0]
    halvings = math.log2(high / (high - low) + 1)
    share = tuning.SHARE_ON_A_LANDMARK if is_on_landmark(evidence, flip) else tuning.SHARE_FOR_CHECKS
    unit = cost_of_a_halving(_cost(steps, low), _cost(steps, high))
    return unit, share * (_TRIALS_BESIDE_BISECTION + halvings)


def _trifle(evidence: Evidence, unit: float) -> float:
    """Return the cost up to which every check is made. A trial that is ended early mostly costs less."""
    passing = (evidence.sides(flip)[0] for flip in evidence.flips)
    saved = [
        evidence.costs.of(at, fails=False, is_whole=True) for at in passing if evidence.costs.early_end(at)
    ]
    return max(evidence.costs.negligible, tuning.TRIFLE * max([unit, *saved]))


def affordable(steps: Steps, checks: Iterable[int], first: Iterable[int] = ()) -> Iterator[int]:
    """Yield all cheap checks, then the `first` and the others by their cost, while the allowance lasts.

    Those that have run count too, so the same ones are chosen each time.
    """
    if not is_thrifty(steps):
        yield from checks
        return
    (unit, count), decisive = _unit_and_count(steps), dict(steps.needed())
    cheap, dear = _trifle(steps.evidence, unit), []
    for position in checks:
        if _cost(steps, position) <= cheap:
            yield position
        else:
            dear.append(position)
    dear.sort(key=lambda at: round(math.log2(_cost(steps, at) / unit) / 2))
    least = tuning.LEAST_AT_A_BOUNDARY if steps.evidence.flips else tuning.LEAST_WITHOUT_A_BOUNDARY
    allowance = max(count * unit, least)
    for position in dict.fromkeys([*first, *dear]):
        if position not in decisive and (allowance := allowance - _cost(steps, position)) >= 0:
            yield position
