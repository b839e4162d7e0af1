"""Whether the measurements along a searched axis are enough to say where its cliffs are."""

import math
from itertools import pairwise

from breakline.analysis.profile import CLOSE, CONFIRMING_RUNS, WIDEST_STEP, Profile
from breakline.search.evidence import Bracket, Evidence
from breakline.search.policy import CARE
from breakline.search.skips import is_closed
from breakline.search.space import Space

FEWEST_POINTS, MOST_CLIFFS = 12, 4
RECURRING = 3  # like jumps between close values are the teeth of a saw, as padding makes them
_WIDEST_GAP = 2.2 * CARE["quick"].measuring_gap * math.log(2)


def place_of(space: Space, position: int) -> float:
    """Return the logarithm of the value, up to a constant. A linear range is cut evenly instead."""
    if space.sizes:
        return math.log(space.sizes[position])
    if space.ordinal or space.scale == "linear" or space.low < 0:
        return FEWEST_POINTS * math.log(2) * position / space.last
    if space.low:
        return math.log(space.value(position))
    return math.log(max(space.value(position), space.high / 2**20 if space.scale else 0.5))


def open_gaps(profile: Profile) -> list[Bracket]:
    """Return the jumps that may be cliffs, and whose sides have not run often enough to tell."""
    often = [at for at in profile.positions if len(profile.logs[at]) >= CONFIRMING_RUNS]
    settled = [
        pair for pair in pairwise(often) if pair[1] - pair[0] == 1 or _width(profile, pair) <= WIDEST_STEP
    ]
    jumps = {}
    for gap in pairwise(profile.positions):
        jump = profile.jump(*gap)
        is_settled = any(low <= gap[0] and gap[1] <= high for low, high in settled)
        if not is_settled and abs(jump) >= profile.beyond_noise(min(len(profile.logs[at]) for at in gap)):
            jumps[gap] = jump
    for rises in (True, False):
        teeth = [gap for gap, jump in jumps.items() if (jump > 0) == rises and _width(profile, gap) < CLOSE]
        if len(teeth) >= RECURRING:
            return []
    return list(jumps) if len(often) < 2 * MOST_CLIFFS else []


def _width(profile: Profile, gap: Bracket) -> float:
    return profile.places[gap[1]] - profile.places[gap[0]]


def is_cut_short(evidence: Evidence, profile: Profile) -> bool:
    """Tell whether the top of the range was spared, since trials are expensive and something was found."""
    if not evidence.costs.matter or evidence.last in evidence.latest or evidence.is_untestable(evidence.last):
        return False
    return bool(profile.confirmed_steps()) or bool(evidence.passes and evidence.fails(evidence.tested[-1]))


def is_scanned(evidence: Evidence, profile: Profile) -> bool:
    space = evidence.space
    if len(profile.positions) < min(3, space.last + 1) or open_gaps(profile):
        return False
    above = [] if is_cut_short(evidence, profile) else [space.last + 1]
    for low, high in pairwise((-1, *evidence.tested, *above)):
        tried = [max(low, 0), *(at for at in evidence.skipped if low < at < high), min(high, space.last)]
        widest = max(place_of(space, after) - place_of(space, before) for before, after in pairwise(tried))
        if widest > _WIDEST_GAP and not is_closed(evidence, (low, high)):
            return False
    return True
