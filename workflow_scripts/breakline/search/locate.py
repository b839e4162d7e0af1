"""Which positions to try inside a bracket: predictions first, then powers of two, then the middle."""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from fractions import Fraction

from breakline import tuning
from breakline.search.costs import share_to_cut
from breakline.search.evidence import Bracket, Evidence
from breakline.search.guesses import guessed_in, overflows
from breakline.search.landmarks import landmarks
from breakline.search.ranges import first_where
from breakline.search.skips import testable_in
from breakline.search.space import Space

_NEAR_MISSES = (4, 64)  # how far from a wrong prediction to look before giving it up
_LEAST_SHARE_AMONG_MANY = 0.3  # With several boundaries, smaller steps would use up a search's trials.
_WORTH_A_GUESS = 8  # positions


def bisections(evidence: Evidence, brackets: Iterable[Bracket]) -> Iterator[int]:
    """Yield the next step in each bracket, then those that may follow it, for trials side by side."""
    queue = deque(brackets)
    while queue:
        low, high = bracket = queue.popleft()
        if evidence.space.is_narrow(low, high):
            continue
        if (position := testable_in(evidence, bracket, split(evidence, bracket))) is not None:
            yield position
            queue += [(low, position), (position, high)]


def split(evidence: Evidence, bracket: Bracket) -> int:
    """Choose a position strictly inside `bracket`."""
    space, (low, high) = evidence.space, bracket
    if (predicted := _split_guesses(evidence, bracket)) is not None:
        return predicted
    if (guessed := guessed_in(evidence, bracket)) is not None:
        return guessed
    if any(evidence.costs.is_dear(at, fails=evidence.fails(at)) for at in bracket):
        return _split_by_cost(evidence, bracket)
    if space.is_short:
        return (low + high) // 2
    if space.scale == "log" and space.value(high) > 4 * space.value(low):
        return max(space.floor(math.isqrt(space.value(low) * space.value(high))), low + 1)

    marks = [mark.bracket for mark in landmarks(space, evidence.hints)]
    if starts := sorted({start for start, _ in marks if low < start < high}):
        return _middle_landmark(space, starts)
    if ends := [end for start, end in marks if start <= low < end < high]:
        return ends[0]
    for distance in (each for each in _NEAR_MISSES if high - low > 8 * each):
        for start, end in evidence.expected:
            if end <= low < end + distance:
                return end + distance
            if start - distance < high <= start:
                return start - distance
    return (low + high) // 2


def _middle_landmark(space: Space, starts: list[int]) -> int:
    """The end of 16-bit integers is tried in any case, so it halves the range if it lies near the middle."""
    middle, of_16_bits = (len(starts) - 1) // 2, space.position(2**16)
    first = max(middle - 2, 1)
    near_the_middle = starts[first : min(middle + 3, first + len(starts) // 3)]
    return of_16_bits if of_16_bits and of_16_bits - 1 in near_the_middle else starts[middle]


def _split_by_cost(evidence: Evidence, bracket: Bracket) -> int:
    """Split towards the cheaper end. A power of two is tried once bisection has pointed to it."""
    space, (low, high) = evidence.space, bracket
    share = share_to_cut(*(evidence.costs.of(at, fails=evidence.fails(at)) for at in bracket))
    if len(evidence.flips) > 1:
        share = min(max(share, _LEAST_SHARE_AMONG_MANY), 1 - _LEAST_SHARE_AMONG_MANY)
    # Cuts towards the cheaper end say less of the other end, so they must get closer to it.
    width = space.octaves(low, high) / (2 * min(share, 1 - share))
    beside_marks = {at for mark in landmarks(space, evidence.hints) for at in (*mark.bracket, mark.position)}
    inside = sorted(at for at in beside_marks if low < at < high)
    if inside and width < tuning.POINTED_TO_A_POWER and high - low > _WORTH_A_GUESS:
        return inside[(len(inside) - 1) // 2]
    position = position_at_share(space, low, high, share)
    # Where an overflow lies near that place, trying it there costs nothing.
    room = min(position - low, high - position)
    if near := [at for at in overflows(space) if 3 * abs(at - position) < 2 * room]:
        return min(near, key=lambda at: abs(at - position))
    beside = [each for at in overflows(space) for each in (at - 1, at) if low < each < high]
    return beside[0] if beside and width < tuning.POINTED_TO_AN_OVERFLOW else position


def position_at_share(space: Space, low: int, high: int, share: float) -> int:
    """Return the position at a share of the bracket, or of its octaves where it has several."""
    position = low + int(Fraction(share) * (high - low))
    if (octaves := space.octaves(low, high)) > 2:
        position = first_where(lambda at: space.octaves(low, at) >= share * octaves, low, high)
    return min(max(position, low + 1), high - 1)


def _split_guesses(evidence: Evidence, bracket: Bracket) -> int | None:
    """Return the position that halves the belief in the guesses that are still possible."""
    low, high = bracket
    belief: list[tuple[Bracket, float]] = []
    for rank, guess in enumerate(evidence.expected):
        parts = _parts(evidence, guess, depth=4)
        weight = 1 / (rank + 1) / len(parts)
        belief += [(part, weight) for part in parts if part[0] < high and part[1] > low]

    def imbalance(position: int) -> float:
        below = sum(weight for (_, end), weight in belief if end <= position)
        above = sum(weight for (start, _), weight in belief if start >= position)
        return abs(below - above)

    choices = sorted({position for part, _ in belief for position in part if low < position < high})
    return min(choices, key=imbalance, default=None)


def _parts(evidence: Evidence, bracket: Bracket, depth: int) -> list[Bracket]:
    low, high = bracket
    if depth == 0 or evidence.space.is_narrow(low, high):
        return [bracket]
    middle = (low + high) // 2
    return _parts(evidence, (low, middle), depth - 1) + _parts(evidence, (middle, high), depth - 1)
