"""What the trials across two or three axes show."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise, product
from operator import ge, mul

from breakline import tuning
from breakline.kinds.frontier.curve import Curve
from breakline.kinds.frontier.surface import Surface
from breakline.laws.fitting import FittedLaw, Fitter, Quantity, Values
from breakline.search.cases import Case, moved
from breakline.search.space import Space

COARSE = 0.012  # the relative width of a crossing from which the curve is drawn
WIDEST_BLUR = 0.25  # Runs that disagree more octaves from the frontier do so by accident.
_FAR_BEYOND = 1.5  # These are octaves, summed over the axes.
_WIDEST_CROSSING, _TOO_CLOSE = 0.5, 0.001  # octaves


@dataclass(frozen=True)
class Axis:
    name: str
    space: Space
    number: Callable[[int], float] | None = None  # at a position; None for a list of words

    def octave(self, position: int) -> float:
        return self.space.octaves(0, position)


@dataclass(frozen=True)
class Crossing:
    axis: int
    passes: Case
    fails: Case


class FrontierEvidence:
    def __init__(
        self, axes: Sequence[Axis], verdicts: Mapping[Case, bool], declared: Sequence[Quantity] = ()
    ) -> None:
        self.axes, self.verdicts, self._declared = axes, verdicts, declared
        self.failures = [case for case, fails in verdicts.items() if fails]
        self.passes = [case for case, fails in verdicts.items() if not fails]

    def values(self, case: Case) -> Values:
        return tuple(axis.number(at) if axis.number else at for axis, at in zip(self.axes, case, strict=True))

    def point(self, *cases: Case) -> list[float]:
        """Return a case's place in octaves, or the middle of several cases."""
        return [
            sum(axis.octave(case[index]) for case in cases) / len(cases)
            for index, axis in enumerate(self.axes)
        ]

    @cached_property
    def signs(self) -> tuple[int, ...] | None:
        """Return each axis's direction in which no failure turns into a pass again, if there is one."""
        for signs in product((1, -1), repeat=len(self.axes)):
            if not self.contradictions(signs):
                return signs
        return None

    def contradictions(self, signs: Sequence[int]) -> list[Case]:
        """Return the failures that have a pass beyond them."""
        outermost: list[Case] = []
        for case in sorted((tuple(map(mul, case, signs)) for case in self.passes), reverse=True):
            if not any(all(map(ge, other, case)) for other in outermost):
                outermost.append(case)
        turned = ((case, tuple(map(mul, case, signs))) for case in self.failures)
        return [case for case, at in turned if any(all(map(ge, other, at)) for other in outermost)]

    def fewest_contradictions(self) -> list[Case]:
        return min(map(self.contradictions, product((1, -1), repeat=len(self.axes))), key=len)

    def contradictions_near_the_frontier(self) -> list[Case]:
        """Return those that lie close to the frontier which all other trials show."""
        if not (doubted := self.fewest_contradictions()):
            return []
        curve = FrontierEvidence(self.axes, {**self.verdicts, **dict.fromkeys(doubted, False)}).curve
        return [case for case in doubted if curve and abs(curve.excess(self.point(case))) <= WIDEST_BLUR]

    @cached_property
    def crossings(self) -> list[Crossing]:
        """Return the close neighbours along one axis, of which one passes and the other fails."""
        found = []
        for index, axis in enumerate(self.axes):
            for low, high in pairwise(sorted(self.verdicts, key=lambda case: (moved(case, index, 0), case))):
                if moved(low, index, high[index]) == high and self.verdicts[low] != self.verdicts[high]:
                    ends = low[index], high[index]
                    if axis.space.is_narrow(*ends) or axis.space.octaves(*ends) <= _WIDEST_CROSSING:
                        found.append(Crossing(index, *sorted((low, high), key=self.verdicts.__getitem__)))
        return found

    @cached_property
    def candidate(self) -> FittedLaw | None:
        """Return the simplest law that agrees with every trial, however few they are."""
        if not self.signs or len(self.crossings) < 2:
            return None
        verdicts = {self.values(case): fails for case, fails in self.verdicts.items()}
        crossings = [(self.values(each.passes), self.values(each.fails)) for each in self.crossings]
        fitter = Fitter([axis.name for axis in self.axes], verdicts, crossings, self.signs, self._declared)
        return fitter.simplest(is_numeric=all(axis.number for axis in self.axes))

    @cached_property
    def law(self) -> FittedLaw | None:
        """Return the candidate, once the crossings are too many and too narrow to fit it by chance."""
        if not (law := self.candidate):
            return None
        *shorter, _ = sorted(axis.space.last + 1 for axis in self.axes)
        if len(self.crossings) < min(
            law.freedom + tuning.SPARE_CROSSINGS, max(math.prod(shorter), law.freedom + 1)
        ):
            return None
        widths = (
            self.axes[each.axis].space.octaves(*sorted((each.passes[each.axis], each.fails[each.axis])))
            for each in self.crossings
        )
        spare_bits = sum(sorted(-math.log2(min(max(width, 1e-9), 1)) for width in widths)[: -law.freedom])
        is_fitted = any(quantity.freedom for quantity, _ in law.parts)
        return law if not is_fitted or spare_bits >= tuning.BITS_A_CONSTANT * law.freedom else None

    @cached_property
    def curve(self) -> Curve | None:
        middles = [self.point(each.passes, each.fails) for each in self.crossings]
        return Curve(middles, self.signs) if self.signs and middles else None

    @cached_property
    def _excess(self) -> Callable[[Sequence[float]], float]:
        points = list(map(self.point, self.verdicts))
        return Surface(points, list(self.verdicts.values()), self.signs or ()).excess

    def is_far_beyond(self, case: Case) -> bool:
        """Tell whether a case lies so deep among the failures that it costs several times those beside it."""
        return bool(self.curve and self.curve.excess(self.point(case)) * len(case) > _FAR_BEYOND)

    def implied(self, values: Values) -> bool | None:
        """Return the verdict implied by a trial that fails short of these values, or passes beyond them."""
        if not self.signs:
            return None
        for case, fails in self.verdicts.items():
            pairs = zip(values, self.values(case), self.signs, strict=True)
            if all((value - tried) * sign * (1 if fails else -1) >= 0 for value, tried, sign in pairs):
                return fails
        return None

    def foretold(self, values: Values) -> bool | None:
        """Return the verdict that the law gives, or else the one that a trial implies."""
        found = self.law.fails(values) if self.law else None
        return self.implied(values) if found is None else found

    def fails(self, case: Case) -> bool | None:
        """Tell whether a case fails. The answer is None too close to the frontier, or without one."""
        if case in self.verdicts:
            return self.verdicts[case]
        if (found := self.foretold(self.values(case))) is not None or self.law or not self.curve:
            return found
        excess = self._excess(self.point(case))
        return None if abs(excess) < _TOO_CLOSE else excess > 0
