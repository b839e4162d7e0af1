"""Untested stretches between values that agree, where a window of the other verdict may hide."""

import math
from itertools import pairwise

from breakline.search.evidence import Bracket, Evidence

ROUND_UNITS = (126_000, 5040, 840, 60, 12, 2)  # each is a multiple of many small numbers


def untested_octaves(evidence: Evidence) -> dict[Bracket, float]:
    """The width of each stretch that lies untested between two positions of one verdict."""
    return {
        (low, high): math.log2(_size(evidence, high) / _size(evidence, low + 1))
        for low, high in pairwise(evidence.tested)
        if high - low > 1 and evidence.fails(low) == evidence.fails(high)
    }


def probe_gaps(
    evidence: Evidence, octaves: float, spare_trials: int | None = None, below: float = math.inf
) -> int | None:
    """A position in the widest stretch beyond `octaves`, placed so that the spare trials cut evenly."""
    widths = {
        gap: width for gap, width in untested_octaves(evidence).items() if width > octaves and gap[1] < below
    }
    if evidence.is_short or not widths or (spare_trials is not None and spare_trials <= 0):
        return None
    parts = {gap: math.ceil(width / octaves) for gap, width in widths.items()}
    if spare_trials is not None and sum(parts.values()) - len(parts) > spare_trials:
        parts = dict.fromkeys(widths, 1)
        for _ in range(spare_trials):
            parts[max(widths, key=lambda gap: widths[gap] / parts[gap])] += 1
    low, high = widest = max(widths, key=widths.__getitem__)
    share = parts[widest] // 2 / parts[widest]
    growth = round(_size(evidence, low + 1) * (2 ** (widths[widest] * share) - 1))
    position = low + 1 + growth // evidence.space.step
    return min(max(_likeliest_to_differ(evidence, position, evidence.fails(low)), low + 1), high - 1)


def _likeliest_to_differ(evidence: Evidence, position: int, among_failures: bool) -> int:
    """A round value nearby among failures and an odd one among passes, to expose a remainder too."""
    value = evidence.value(position)
    if not among_failures:
        return evidence.floor(value | 1)
    unit = next((unit for unit in ROUND_UNITS if 16 * unit <= value), 1)
    return evidence.floor(round(value / unit) * unit)


def _size(evidence: Evidence, position: int) -> int:
    """The value, counted from 1 in a range that starts lower."""
    return evidence.value(position) + max(0, 1 - evidence.space.low)
