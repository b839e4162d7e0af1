"""The shrinker. Every pass replaces the current case only by a simpler one that fails in the same way.

Simpler means earlier in the order of the settings, which puts the allocation first. So it ends, and where
settings trade off it ends with the smallest allocation.
"""

import math
from collections.abc import Iterator

from breakline.search.cases import Case, Unknown, moved
from breakline.search.landmarks import ALIGNED
from breakline.search.space import Effort
from breakline.search.tallies import RUNS_FOR_A_RATE
from breakline.shrink.evidence import Evidence

ATTEMPTS = {"quick": 5, "normal": 15, "thorough": 40}  # to see the reported failure at all
_CONFIRMATIONS = {"quick": 2, "normal": 4, "thorough": 8}
_FEW = 8  # values, which are tried from the simplest up
_MOST_RUNS = 100  # of one case, should it be skipped or fail in other ways as well
_SUSPICIOUS_STREAK = 6  # of passes in a bisection
_SHORT = 64  # positions, among which every skipped one is stepped over
_DETOURS = 3  # values that are tried in place of one that is blocked


class Shrinker:
    def __init__(self, evidence: Evidence, effort: Effort, repeats: int, unknown: Unknown) -> None:
        self._evidence, self._settings, self._unknown = evidence, evidence.settings, unknown
        self._effort, self._repeats = effort, repeats
        self._case = evidence.reported
        # For each setting: what divides all values that ran, and whether any was refused.
        self._units, self._is_choosy = (
            [each.number(each.space.last) for each in evidence.settings],
            set[int](),
        )

    def run(self) -> None:
        if self._evidence.is_broken or not self._reproduces():
            return
        axes = range(len(self._settings))
        for axis in axes:
            self._minimise(axis)
        while True:
            before = self._case
            for axis in axes:
                self._step_down(axis)
            self._trade_allocation()
            if self._case == before:
                self._confirm()
                self._case = min(self._case, self._evidence.smallest or self._case)
            if self._case == before:
                return

    def _reproduces(self) -> bool:
        evidence, case = self._evidence, self._case
        if not evidence.manners and not evidence.is_blocked(case):
            lacking = max(ATTEMPTS[self._effort], self._repeats) - len(evidence.runs.get(case, ()))
            if lacking > 0:
                self._unknown(case, lacking if evidence.passes[case] else 1)
        # A race that shows now saves a wrong start.
        wanted = RUNS_FOR_A_RATE if evidence.is_chancy else _CONFIRMATIONS[self._effort] // 2
        if evidence.manners and (lacking := wanted - len(evidence.runs[case])) > 0:
            self._unknown(case, lacking, likely=True)
        return bool(evidence.manners)

    def _fails(self, case: Case, likely: bool | None = None, runs: int = 1) -> bool | None:
        return self._evidence.ask(case, self._unknown, likely, runs)

    def _try(self, axis: int, position: int, likely: bool | None = None) -> bool | None:
        if found := self._fails(case := moved(self._case, axis, position), likely=likely):
            self._case = case
        if found is not None:
            self._units[axis] = math.gcd(self._units[axis], self._settings[axis].number(position))
        elif not self._is_walled(case):
            self._is_choosy.add(axis)
        return found

    def _repeat(self) -> None:
        """The current case may have failed by accident."""
        if len(self._evidence.runs.get(self._case, ())) == 1:
            self._unknown(self._case, 1, likely=True)

    def _minimise(self, axis: int, width: int = 1) -> None:
        """Bisects one setting. It takes `width` passes side by side to rule the values below them out."""
        setting = self._settings[axis]
        few = _FEW if self._case[axis] < _FEW else _FEW // 2 if setting.is_allocation else width
        low = streak = 0
        for low in range(min(few, self._case[axis])):
            if self._try(axis, low):
                return
        while not setting.is_narrow(low, self._case[axis]):
            if not (choices := list(dict.fromkeys(self._choices(axis, low, width)))):
                return
            passes = 0
            for position in choices:
                if (found := self._try(axis, position)) or (passes := passes + (found is False)) == width:
                    break
            if (streak := 0 if found else streak + 1) == _SUSPICIOUS_STREAK:
                self._repeat()
            if not found:
                low = choices[0] if found is None else position

    def _choices(self, axis: int, low: int, width: int) -> Iterator[int]:
        """Near the middle, in octaves. The first keeps the current remainders, in case those decide."""
        space, high = self._settings[axis].space, self._case[axis]
        start = (
            1 if space.is_whole or space.ordinal else space.low if space.scale == "log" else space.last >> 10
        )
        start = max(start // space.step, 1) if space.scale else start
        is_wide = high + start > 4 * (low + start)
        middle = math.isqrt((low + start) * (high + start)) - start if is_wide else (low + high) // 2
        reach = max(min(middle - low, high - middle) // 2, 1)
        if axis in self._is_choosy and space.is_whole and space.step == 1 and (unit := self._units[axis]) > 1:
            # The multiples of it are likeliest to run; failing those, of its divisors.
            for each in (unit, *(unit // prime for prime in (2, 5, 3) if unit % prime == 0)):
                nearest = high - max(round((high - middle) / each), 1) * each
                yield from (
                    at for at in (nearest, nearest + each, nearest - each)[: width + 1] if low < at < high
                )
            return
        others = zip(self._settings, self._case, strict=True)
        sizes = [
            each.number(at)
            for index, (each, at) in enumerate(others)
            if index != axis and each.space.is_whole
        ]
        common = math.lcm(*(size for size in sizes if 0 < size <= reach)) if space.is_whole else 1
        units = (*(math.lcm(common, each) for each in ALIGNED), common, *ALIGNED) if space.is_whole else ()
        unit = next((each for each in units if each <= 2 * reach), 1)
        first = min(max(high - round((high - middle) / unit) * unit, low + 1), high - 1)
        if space.scale:  # few digits
            digits = -len(str(reach * space.step)) + 1
            first = min(
                max(
                    self._settings[axis].position(round(self._settings[axis].number(middle), digits)), low + 1
                ),
                high - 1,
            )
        offsets = (0, *range(1, width), *(max(unit, reach // 4) * count for count in (1, -1, 2)[:_DETOURS]))
        yield from (first + offset for offset in dict.fromkeys(offsets) if low < first + offset < high)

    def _step_down(self, axis: int) -> None:
        """Bisection takes every pass to vouch for all below it, and other settings have moved since."""
        setting, start = self._settings[axis], self._case[axis]
        if not start:
            return
        step = max(int(setting.space.precision * abs(setting.number(start)) / setting.space.step * 0.99), 1)
        tried = self._evidence.simpler(axis) if self._case == self._evidence.smallest else []
        step = next((start - case[axis] for case in tried if setting.is_narrow(case[axis], start)), step)
        passes = 0
        near = range(1, _SHORT + 1 if start <= _SHORT else 5)
        for distance in (*near, *(2**bits for bits in range(3, 11))):
            if step * distance > start or passes == 2:
                return
            if found := self._try(axis, start - step * distance, likely=False):
                self._repeat()
                self._minimise(axis, width=1 + passes * 2)
                return
            passes += found is False
            if distance >= 4 and self._is_walled(moved(self._case, axis, start - step * distance)):
                return

    def _is_walled(self, case: Case) -> bool:
        """Whether another failure, and not a mere skip, blocks it."""
        runs = self._evidence.runs.get(case, ())
        return any(run.outcome.is_failure and not run.is_rejection for run in runs)

    def _trade_allocation(self) -> None:
        """An uneven split may need fewer ranks once a size is one larger, or one smaller."""
        settings, case = self._settings, self._case
        sizes = [
            at
            for at, each in enumerate(settings)
            if each.space.is_whole and not each.is_allocation and each.space.last >= _FEW
        ]
        for axis in (at for at, each in enumerate(settings) if each.is_allocation and case[at] > 1):
            for size in sizes[:2]:
                nudged = moved(case, size, case[size] + (1 if case[size] < settings[size].space.last else -1))
                for position in dict.fromkeys((1, case[axis] - 1)):
                    if self._fails(fewer := moved(nudged, axis, position), likely=False):
                        self._case = fewer
                        return

    def _confirm(self) -> None:
        """Repeats expose chance. The passes come last, to show that the program still works."""
        evidence, case = self._evidence, self._case
        lacking = max(_CONFIRMATIONS[self._effort] * (1 + evidence.is_chancy), self._repeats) - len(
            evidence.runs.get(case, ())
        )
        if lacking > 0 or (evidence.alike[case] < 2 and len(evidence.runs[case]) < _MOST_RUNS):
            self._unknown(case, max(lacking, 1), likely=True)
        if case != evidence.smallest:
            return
        self._fails(evidence.restored, likely=True)
        for axis in range(len(case)):
            # Which rank speaks last, and so the message, may differ from run to run.
            for nearest in (
                each
                for each in evidence.simpler(axis)[:1]
                if evidence.is_blocked(each) and self._is_walled(each)
            ):
                if len(evidence.runs[nearest]) < _CONFIRMATIONS[self._effort] - 1:
                    self._unknown(nearest, 1, likely=False)
            for neighbour in [each for each in evidence.simpler(axis) if not evidence.is_blocked(each)][:1]:
                self._fails(neighbour, likely=False, runs=max(self._repeats, 2))
