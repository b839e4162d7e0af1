"""Simple products and ratios of axes: the laws that nobody declared."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

from breakline.text import FILE_VALUE, in_formula

ITEMSIZE = "itemsize"
MOST_FACTORS = 3  # the item size aside


@dataclass(frozen=True)
class Product:
    above: tuple[str, ...]
    below: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> "Product":
        if FILE_VALUE.fullmatch(name):
            return cls((name,))
        factors = [(sign, factor.strip("`")) for sign, factor in re.findall(r"(/?)(`[^`]*`|[^*/]+)", name)]
        above, below = (tuple(factor for sign, factor in factors if sign == side) for side in ("", "/"))
        return cls(above, below)

    @property
    def name(self) -> str:
        if len(self.above) == 1 and not self.below:
            return self.above[0]
        return "/".join(("*".join(map(in_formula, self.above)), *map(in_formula, self.below)))

    @property
    def axes(self) -> tuple[str, ...]:
        return self.above + self.below

    def inverse(self) -> "Product":
        return Product(self.below, self.above)

    def of(self, values: Mapping[str, Any]) -> Any:
        """Evaluate the product, for numbers or for arrays."""
        above = math.prod(values[axis] for axis in self.above)
        return above / math.prod(values[axis] for axis in self.below) if self.below else above


def products(axes: Sequence[str]) -> list[Product]:
    """Return the formulas of `axes`, simplest first. Of a ratio and its inverse only one is listed."""
    plain = list(_without_itemsize([axis for axis in axes if axis != ITEMSIZE]))
    if ITEMSIZE in axes:
        sizes = [Product(()), *plain, *(formula.inverse() for formula in plain if formula.below)]
        plain += [Product((*size.above, ITEMSIZE), size.below) for size in sizes]
    return sorted(plain, key=lambda formula: (len(formula.axes), len(formula.below)))


def _without_itemsize(axes: Sequence[str]) -> Iterator[Product]:
    for count in range(1, MOST_FACTORS + 1):
        for chosen in combinations(axes, count):
            yield Product(chosen)
            divisors = chosen[1:] if count <= 2 else chosen
            for divisor in divisors:
                yield Product(tuple(axis for axis in chosen if axis != divisor), (divisor,))
    if len(axes) > MOST_FACTORS:
        yield Product(tuple(axes))
