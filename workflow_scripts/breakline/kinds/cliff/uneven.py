"""A metric with two levels among close values or among the runs of one, as alignment or a race makes it.

Then there is no cliff to find. Each run is labelled slow or not, and the search along one axis explains them.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median

from breakline.analysis.profile import CLOSE, CONFIRMING_RUNS, LEAST_JUMP, Profile, robust_slope
from breakline.analysis.significance import fisher_greater

RUNS_BESIDE_A_SPIKE = 3
SURELY_ONE_SIDED = 1e-4  # the chance that disturbed runs would gather so
_FEWEST_DISTURBED = 3
_MOST_SPLITS = 24
_TREND_REACH, _TREND_SPACING, _TREND_DOUBT = 1.5, 0.2, 0.25  # in the logarithm
_COST_OF_A_SWITCH = 0.02  # of the contrast
_PASSES = 3


def spike_height(profile: Profile, before: int, position: int, after: int) -> float:
    """Return by how much a value differs from close ones on both sides, or 0 if that may be noise."""
    for low, high in ((before, position), (position, after)):
        if high - low > 1 and profile.places[high] - profile.places[low] > CLOSE:
            return 0
    level, beside = profile.level(position), (profile.level(before), profile.level(after))
    height = max(level - max(beside), min(beside) - level)
    is_resolved = profile.jump(before, position) and profile.jump(position, after)
    return height if is_resolved and height >= profile.beyond_noise(RUNS_BESIDE_A_SPIKE) else 0


def _spike_heights(profile: Profile) -> list[float]:
    repeated = [at for at in profile.positions if len(profile.logs[at]) >= RUNS_BESIDE_A_SPIKE]
    triples = zip(repeated, repeated[1:], repeated[2:], strict=False)
    heights = (
        spike_height(profile, *each) for each in triples if len(profile.logs[each[1]]) >= CONFIRMING_RUNS
    )
    return list(filter(None, heights))


def one_sided_disturbance(
    profile: Profile, runs: Mapping[int, Sequence[float]], first: int = 1
) -> tuple[float, float]:
    """Return the chance that disturbed runs would gather so at one end, and their usual excess.

    It counts each value's runs from `first` on. Run 0 would overstate it: a bad one makes the scan repeat it.
    """
    least, excesses = max(1.5 * LEAST_JUMP, 5 * profile.noise), []
    for at in (at for at in profile.positions if len(runs[at]) > 1):
        best = profile.best(at)
        excesses.append([profile.sign * (profile.log_of(number) - best) for number in runs[at][first:]])
    disturbed = [[each for each in own if each > least] for own in excesses]
    total, total_runs = sum(map(len, disturbed)), sum(map(len, excesses))
    if total < _FEWEST_DISTURBED:
        return 1, 0
    chance = 1.0
    for split in range(1, len(excesses), len(excesses) // _MOST_SPLITS + 1):
        lower = sum(map(len, disturbed[:split])), sum(map(len, excesses[:split]))
        upper = total - lower[0], total_runs - lower[1]
        chance = min(chance, fisher_greater(*lower, *upper), fisher_greater(*upper, *lower))
    return chance, median(each for own in disturbed for each in own)


@dataclass(frozen=True)
class TwoLevels:
    profile: Profile
    contrast: float  # the logarithm between the two
    is_by_chance: bool
    slow: frozenset[int]  # the positions whose best runs are on the worse level

    def is_slow(self, position: int, number: float) -> bool:
        """Tell whether one run is slow. Among good ones it was disturbed, unless chance is the finding."""
        if position not in self.profile.logs:
            return False
        excess = self.profile.sign * (self.profile.log_of(number) - self.profile.best(position))
        return position in self.slow or (self.is_by_chance and excess > self.contrast / 2)

    @property
    def has_disturbed_runs(self) -> bool:
        return any(logs[-1] - logs[0] > self.contrast / 2 for logs in self.profile.logs.values())


def two_levels(profile: Profile, runs: Mapping[int, Sequence[float]]) -> TwoLevels | None:
    """Return the metric's two levels, if it has them. `runs` are in the order of time."""
    chance, contrast = one_sided_disturbance(profile, runs)
    is_by_chance = chance < SURELY_ONE_SIDED
    if not is_by_chance:
        if not (heights := _spike_heights(profile)):
            return None
        contrast = median(heights)
    badness = {at: profile.sign * profile.best(at) for at in profile.positions}
    slow = frozenset[int]()
    for _ in range(_PASSES):
        on_one_level = {at: level - contrast * (at in slow) for at, level in badness.items()}
        slow = _smoothest_labelling(profile, badness, _local_slopes(profile, on_one_level), contrast)
    return TwoLevels(profile, contrast, is_by_chance, slow)


def _local_slopes(profile: Profile, levels: Mapping[int, float]) -> dict[int, float]:
    """Return the slope of the trend around each position."""
    bins: dict[int, list[int]] = {}
    for at in profile.positions:
        bins.setdefault(round(profile.places[at] / _TREND_SPACING), []).append(at)
    points = [
        (fmean(profile.places[at] for at in own), median(levels[at] for at in own)) for own in bins.values()
    ]
    places, slopes = [place for place, _ in points], dict[int, float]()
    for place, own in zip(places, bins.values(), strict=True):
        near = points[bisect_left(places, place - _TREND_REACH) : bisect_right(places, place + _TREND_REACH)]
        slopes |= dict.fromkeys(own, robust_slope(near) if len(near) > 1 else 0.0)
    return slopes


def _smoothest_labelling(
    profile: Profile, badness: Mapping[int, float], slopes: Mapping[int, float], contrast: float
) -> frozenset[int]:
    """Find the slow positions that leave the least unexplained between neighbours (Viterbi's algorithm)."""
    first = profile.positions[0]
    # By whether the latest position is slow: the least cost so far, and the slow positions behind it.
    best: dict[bool, tuple[float, tuple[int, ...]]] = {False: (0, ()), True: (0, (first,))}
    for low, high in pairwise(profile.positions):
        width = profile.places[high] - profile.places[low]
        rise = badness[high] - badness[low] - width * (slopes[low] + slopes[high]) / 2
        choices: dict[bool, list[tuple[float, tuple[int, ...]]]] = {False: [], True: []}
        for was_slow, (cost, slow) in best.items():
            for is_slow in (False, True):
                switch = is_slow - was_slow
                unexplained = max(abs(rise - switch * contrast) - _TREND_DOUBT * width, 0)
                total = cost + unexplained + abs(switch) * _COST_OF_A_SWITCH * contrast
                choices[is_slow].append((total, (*slow, high) if is_slow else slow))
        best = {is_slow: min(own) for is_slow, own in choices.items()}
    return frozenset(min(best.values())[1])
