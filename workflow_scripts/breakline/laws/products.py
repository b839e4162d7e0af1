"""Simple products and ratios of axes: the laws that nobody declared."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

ITEMSIZE = "itemsize"
MOST_FACTORS = 3  # the item size aside


@dataclass(frozen=True)
class Product:
    above: tuple[str, ...]
    below: tuple[str, ...] = ()

    @classmethod
    def parse(cls, name: str) -> "Product":
        above, *below = name.split("/")
        return cls(tuple(above.split("*")), tuple(below))

    @property
    def name(self) -> str:
        return "/".join(("*".join(self.above), *self.below))

    @property
    def axes(self) -> tuple[str, ...]:
        return self.above + self.below

    def inverse(self) -> "Product":
        return Product(self.below, self.above)

    def of(self, values: Mapping[str, Any]) -> Any:
        """Its value for numbers, or its values for arrays."""
        above = math.prod(values[axis] for axis in self.above)
        return above / math.prod(values[axis] for axis in self.below) if self.below else above


def products(axes: Sequence[str]) -> list[Product]:
    """The formulas of `axes`, simplest first. Of a ratio and its inverse only one is listed."""
    plain = list(_without_itemsize([axis for axis in axes if axis != ITEMSIZE]))
    if ITEMSIZE in axes:
        sizes = [Product(()), *plain, *(formula.inverse() for formula in plain if formula.below)]
        plain += [Product((*size.above, ITEMSIZE), size.below) for size in sizes]
    return sorted(plain, key=lambda formula: (len(formula.axes), len(formula.below)))


def _without_itemsize(axes: Sequence[str]) -> Iterator[Product]:
    for count in range(1, MOST_FACTORS + 1):
        for chosen in combinations(axes, count):
            yield Product(chosen)
            for divisor in chosen[1:] if count <= 2 else chosen:
                yield Product(tuple(axis for axis in chosen if axis != divisor), (divisor,))
    if len(axes) > MOST_FACTORS:
        yield Product(tuple(axes))
