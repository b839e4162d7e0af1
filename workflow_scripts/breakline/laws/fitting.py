"""Formulas that divide all passes from all failures. Crossings suggest them, and every trial must agree."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

from breakline.laws.least_squares import fit
from breakline.model.laws import Cut
from breakline.text import in_formula

Values = tuple[float, ...]
Crossing = tuple[Values, Values]  # a pass and a failure close to it
Exponents = tuple[float, ...]
_LARGEST_MULTIPLIER = 64
_MOST_TERMS = 3
_SAMPLE = 8


@dataclass(frozen=True)
class Quantity:
    name: str  # an expression of the axes
    of: Callable[[Values], float]
    freedom: int = 0  # the constants that were fitted


@dataclass(frozen=True)
class FittedLaw:
    """It fails where any of the cuts says so or, if `needs_all`, where all do."""

    parts: tuple[tuple[Quantity, Cut], ...]
    needs_all: bool = False

    @property
    def freedom(self) -> int:
        return sum(quantity.freedom + 1 for quantity, _ in self.parts)

    def fails(self, values: Values) -> bool | None:
        """Tell whether the law fails these values. Inside a bracket the answer is None."""
        verdicts = {cut.fails_at(_value(quantity, values)) for quantity, cut in self.parts}
        decisive = not self.needs_all
        if decisive in verdicts:
            return decisive
        return None if None in verdicts else not decisive


def _value(quantity: Quantity, values: Values) -> float:
    try:
        found = quantity.of(values)
        return found if isinstance(found, int | float) else math.nan
    except (ArithmeticError, ValueError):
        return math.nan


class Fitter:
    def __init__(
        self,
        names: Sequence[str],
        verdicts: Mapping[Values, bool],
        crossings: Sequence[Crossing],
        signs: Sequence[int],
        declared: Sequence[Quantity] = (),
    ) -> None:
        """`signs` has 1 for each axis along which failures set in, and -1 where they end."""
        self._names, self._crossings, self._signs, self._declared = names, crossings, signs, declared
        self._passes, self._failures = (
            [at for at in verdicts if verdicts[at] == fails] for fails in (False, True)
        )
        self._middles = [tuple((a + b) / 2 for a, b in zip(*pair, strict=True)) for pair in crossings]

    def simplest(self, *, is_numeric: bool = True) -> FittedLaw | None:
        """Return the simplest law that fits. Without `is_numeric`, only the order of values counts."""
        powers = self._powers(3) if is_numeric else []
        axes = [self._product(each) for each in self._powers(1) if sum(map(abs, each)) == 1]
        return (
            self._first([*self._declared, *axes, *map(self._product, powers)])
            or self._joined(axes)
            or (
                self.fitted() or self._joined([*self._declared, *map(self._product, powers[:16])])
                if is_numeric
                else None
            )
        )

    def fitted(self) -> FittedLaw | None:
        return (
            self._first(self._sums(2))
            or self._first(self._offsets())
            or self._first(self._free_powers())
            or self._first(self._sums(3))
        )

    def _first(self, quantities: Iterator[Quantity] | list[Quantity]) -> FittedLaw | None:
        at_crossings = [passes for passes, _ in self._crossings], [fails for _, fails in self._crossings]
        sample = [side[:: len(side) // _SAMPLE + 1] for side in (self._passes, self._failures)]
        for quantity in quantities:
            # A few points refute most candidates.
            is_likely = self._cut(quantity, *at_crossings) and self._cut(quantity, sample[0], sample[1])
            if is_likely and (cut := self._cut(quantity, self._passes, self._failures)):
                return FittedLaw(((quantity, cut),))
        return None

    @staticmethod
    def _cut(quantity: Quantity, passes: Sequence[Values], failures: Sequence[Values]) -> Cut | None:
        passing, failing = ([_value(quantity, at) for at in side] for side in (passes, failures))
        if not all(map(math.isfinite, (*passing, *failing))):
            return None
        if max(passing) < min(failing):
            return Cut(quantity.name, "above", max(passing), min(failing))
        return (
            Cut(quantity.name, "below", min(passing), max(failing)) if min(passing) > max(failing) else None
        )

    def _joined(self, quantities: Sequence[Quantity]) -> FittedLaw | None:
        """Fit two or three limits of which any breaks it, or all must be passed."""
        for needs_all in (False, True):
            inner, outer = (self._failures, self._passes) if needs_all else (self._passes, self._failures)
            beyond = {
                quantity: self._beyond(quantity, inner, outer, -1 if needs_all else 1)
                for quantity in quantities
            }
            groups = (group for size in (2, _MOST_TERMS) for group in combinations(beyond, size))
            for group in (
                each for each in groups if len(set().union(*map(beyond.__getitem__, each))) == len(outer)
            ):
                own = [
                    [*beyond[one].difference(*(beyond[other] for other in group if other != one))]
                    for one in group
                ]
                sides = ((points, inner) if needs_all else (inner, points) for points in own if points)
                cuts = [self._cut(quantity, *pair) for quantity, pair in zip(group, sides, strict=False)]
                formula = FittedLaw(
                    tuple((quantity, cut) for quantity, cut in zip(group, cuts, strict=False) if cut),
                    needs_all,
                )
                if len(formula.parts) == len(group) and all(formula.fails(at) != needs_all for at in outer):
                    return formula
        return None

    def _beyond(
        self, quantity: Quantity, inner: Sequence[Values], outer: Sequence[Values], sign: int
    ) -> set[Values]:
        rise = sum(_value(quantity, fails) > _value(quantity, passes) for passes, fails in self._crossings)
        fall = sum(_value(quantity, fails) < _value(quantity, passes) for passes, fails in self._crossings)
        sign *= 1 if rise >= fall else -1
        edge = max(sign * _value(quantity, at) for at in inner)
        return {at for at in outer if sign * _value(quantity, at) > edge}

    def _powers(self, largest: int) -> list[Exponents]:
        sizes = (
            each for each in product(range(largest + 1), repeat=len(self._names)) if math.gcd(*each) == 1
        )
        ordered = sorted(sizes, key=lambda each: (sum(each), max(each), [-size for size in each]))
        return [tuple(size * sign for size, sign in zip(each, self._signs, strict=True)) for each in ordered]

    def _product(self, exponents: Exponents, offsets: Sequence[float] = (), freedom: int = 0) -> Quantity:
        if max(exponents) <= 0:
            exponents = tuple(-each for each in exponents)
        offsets = offsets or [0] * len(exponents)
        factors = [
            (f"({name}{offset:+g})" if offset else name) + (f"**{abs(power):.7g}" if abs(power) != 1 else "")
            for name, power, offset in zip(map(in_formula, self._names), exponents, offsets, strict=True)
        ]
        above, below = (
            [each for each, power in zip(factors, exponents, strict=True) if power * sign > 0]
            for sign in (1, -1)
        )
        return Quantity(
            "/".join(["*".join(above), *below]), partial(_product_of, exponents, offsets), freedom
        )

    def _tolerances(self, function: Callable[[Values], float]) -> list[float]:
        return [max(abs(function(fails) - function(passes)) / 2, 1e-13) for passes, fails in self._crossings]

    def _relative_widths(self) -> list[float]:
        return [
            max(abs(a - b) / (abs(a) + abs(b)) for a, b in zip(*pair, strict=True) if a != b)
            for pair in self._crossings
        ]

    def _offsets(self) -> Iterator[Quantity]:
        """Yield products such as (a+2)*(b+2), a grid with its halo, by linearising again and again."""
        for exponents in (
            each for each in self._powers(2) if sum(map(bool, each)) > 1 and sum(map(abs, each)) <= 4
        ):
            used = [axis for axis, power in enumerate(exponents) if power]
            offsets = [0.0] * len(exponents)
            try:
                for is_last in (False,) * 7 + (True,):
                    logarithm = partial(_log_product, exponents, tuple(offsets))
                    rows = [
                        [1, *(-exponents[axis] / (at[axis] + offsets[axis]) for axis in used)]
                        for at in self._middles
                    ]
                    steps = fit(
                        rows, [*map(logarithm, self._middles)], self._tolerances(logarithm), closely=is_last
                    )
                    for axis, step in zip(used, (steps or [0])[1:], strict=False):
                        offsets[axis] += max(
                            step,
                            -0.9 * min(at[axis] + offsets[axis] for pair in self._crossings for at in pair),
                        )
            except (ArithmeticError, ValueError):
                continue
            if steps and len(self._middles) > len(used):
                for choice in product(*map(_whole_near, offsets)):
                    yield self._product(exponents, choice, sum(map(bool, choice)))

    def _free_powers(self) -> Iterator[Quantity]:
        if min(min(at) for pair in self._crossings for at in pair) <= 0 or len(self._middles) <= len(
            self._names
        ):
            return
        logs = [[math.log(value) for value in at] for at in self._middles]
        found = fit(
            [[1, *(-each for each in at[1:])] for at in logs], [at[0] for at in logs], self._relative_widths()
        )
        if not found:
            return
        for digits in range(1, 8):
            exponents = (1, *(round(each, digits) for each in found[1:]))
            yield self._product(exponents, freedom=len(self._names) - 1)

    def _sums(self, most_terms: int) -> Iterator[Quantity]:
        """Yield sums such as 3*a + 40*b. Those of the axes come first, or alone if `most_terms` is 2."""
        count = len(self._names)
        sizes = [each for each in product(range(3), repeat=count) if 0 < sum(each) <= 2 or set(each) == {1}]
        sizes.sort(key=lambda each: (sum(each), max(each), [-size for size in each]))
        if most_terms < _MOST_TERMS:
            sizes = sizes[:count]
        terms = [self._product(each) for each in sizes]
        columns = {term: [term.of(at) for at in self._middles] for term in terms}
        for group in (
            group
            for size in (2, _MOST_TERMS)
            for group in combinations(terms, size)
            if size < len(self._middles)
        ):
            rows, ones = list(zip(*map(columns.__getitem__, group), strict=True)), [1.0] * len(self._middles)
            if not (rough := fit(rows, ones, self._relative_widths(), closely=False)):
                continue
            if any(
                abs(sum(a * b for a, b in zip(row, rough, strict=True)) - 1)
                > 0.05 * sum(abs(a * b) for a, b in zip(row, rough, strict=True)) + 8 * width
                for row, width in zip(rows, self._relative_widths(), strict=True)
            ):
                continue
            weights = fit(rows, ones, self._tolerances(partial(_sum_of, group, rough)))
            if weights and all(weights):
                yield from (_sum(group, each) for each in _roundings(weights))


def _whole_near(number: float) -> list[int]:
    return sorted({math.floor(number), math.ceil(number), 0}, key=lambda whole: abs(whole - number))


def _roundings(weights: Sequence[float]) -> Iterator[Sequence[float]]:
    """Yield roundings that come ever closer to the ratios of `weights`, whole numbers first."""
    unit = min(map(abs, weights)) * (1 if weights[0] > 0 else -1)
    ratios = [weight / unit for weight in weights]
    yield from (
        [round(ratio * multiplier) for ratio in ratios] for multiplier in range(1, _LARGEST_MULTIPLIER + 1)
    )
    yield from ([float(f"{ratio:.{digits}g}") for ratio in ratios] for digits in range(3, 10))


def _sum(terms: Sequence[Quantity], weights: Sequence[float]) -> Quantity:
    words = "".join(
        (" + " if weight > 0 else " - ")
        + (f"{abs(weight):.10g}*" if abs(weight) != 1 else "")
        + in_formula(term.name)
        for term, weight in zip(terms, weights, strict=True)
    )
    return Quantity(words.removeprefix(" + "), partial(_sum_of, terms, weights), len(terms) - 1)


def _sum_of(terms: Sequence[Quantity], weights: Sequence[float], values: Values) -> float:
    return sum(weight * term.of(values) for term, weight in zip(terms, weights, strict=True))


def _product_of(exponents: Exponents, offsets: Sequence[float], values: Values) -> float:
    above = below = 1.0 if any(isinstance(each, float) for each in exponents) else 1
    for value, power, offset in zip(values, exponents, offsets, strict=True):
        if power > 0:
            above *= (value + offset) ** power
        elif power:
            below *= (value + offset) ** -power
    return above / below if below != 1 else above


def _log_product(exponents: Exponents, offsets: Sequence[float], values: Values) -> float:
    return sum(
        power * math.log(value + offset)
        for value, power, offset in zip(values, exponents, offsets, strict=True)
        if power
    )
