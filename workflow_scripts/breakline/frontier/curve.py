"""A quick guess at the frontier between its crossings, by which a survey aims. Coordinates are octaves.

Along the diagonal towards failure a frontier is crossed exactly once, also where it runs parallel to an
axis. So it is interpolated as a height along that diagonal: by straight lines, or by a thin-plate spline.
"""

import math
from collections.abc import Sequence

from breakline.laws.least_squares import Vector, dot, solve

_SMOOTHING = 1e-3
_STEP = 0.05


def height_of(point: Vector, signs: Sequence[int]) -> float:
    return dot(point, signs) / len(point)


def place_of(point: Vector, signs: Sequence[int]) -> list[float]:
    """Across the diagonal."""
    first, second, *third = (value * sign for value, sign in zip(point, signs, strict=True))
    return [(first - second) / math.sqrt(2), *((first + second - 2 * each) / math.sqrt(6) for each in third)]


class Curve:
    def __init__(self, crossings: Sequence[Vector], signs: Sequence[int]) -> None:
        self._signs = signs
        self._places = [place_of(at, signs) for at in crossings]
        flat = [[1, *place] for place in self._places]
        size = len(signs)
        matrix = [
            [
                *(
                    self._kernel(place, other) + _SMOOTHING * (row == column)
                    for column, other in enumerate(self._places)
                ),
                *flat[row],
            ]
            for row, place in enumerate(self._places)
        ]
        matrix += [
            [*(line[row] for line in flat), *(-1e-6 * (row == column) for column in range(size))]
            for row in range(size)
        ]
        heights = [height_of(at, signs) for at in crossings]
        self._weights = solve(matrix, [*heights, *[0] * size]) or [0] * len(matrix)

    @staticmethod
    def _kernel(one: Vector, other: Vector) -> float:
        distance = math.dist(one, other)
        return -distance if len(one) == 1 or not distance else distance**2 * math.log(distance)

    def excess(self, point: Vector) -> float:
        """The octaves by which every axis must retreat to reach the frontier; negative among the passes."""
        place = place_of(point, self._signs)
        return height_of(point, self._signs) - dot(
            self._weights, [*(self._kernel(place, other) for other in self._places), 1, *place]
        )

    def nearest(self, point: Vector) -> list[float]:
        excess = self.excess(point)
        return [value - sign * excess for value, sign in zip(point, self._signs, strict=True)]

    def slopes(self, point: Vector) -> list[float]:
        """How much each axis counts here."""
        here = self.excess(point)
        steps = (
            [value + _STEP * (axis == moved) for axis, value in enumerate(point)]
            for moved in range(len(point))
        )
        return [abs(self.excess(each) - here) / _STEP for each in steps]
