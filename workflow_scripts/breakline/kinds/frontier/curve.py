"""A quick guess at the frontier between its crossings, by which a survey aims. Coordinates are octaves.

Along the diagonal towards failure a frontier is crossed exactly once, also where it runs parallel to an
axis. So it is interpolated as a height along that diagonal: by straight lines, or by a thin-plate spline.
"""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import RBFInterpolator

Vector = Sequence[float]
_SMOOTHING = 1e-3
_STEP = 0.05


def height_of(point: Vector, signs: Sequence[int]) -> float:
    return sum(value * sign for value, sign in zip(point, signs, strict=True)) / len(point)


def place_of(point: Vector, signs: Sequence[int]) -> list[float]:
    """Return a point's coordinates across the diagonal."""
    first, second, *third = (value * sign for value, sign in zip(point, signs, strict=True))
    return [(first - second) / math.sqrt(2), *((first + second - 2 * each) / math.sqrt(6) for each in third)]


class Curve:
    def __init__(self, crossings: Sequence[Vector], signs: Sequence[int]) -> None:
        self._signs = signs
        places = np.array([place_of(at, signs) for at in crossings])
        heights = [height_of(at, signs) for at in crossings]
        # Too few crossings, or all in a line, leave the tilt open.
        has_tilt = np.linalg.matrix_rank(places - places[0], tol=1e-3) == places.shape[1]
        kernel = "thin_plate_spline" if has_tilt and places.shape[1] > 1 else "linear"
        self._height = RBFInterpolator(
            places, heights, kernel=kernel, degree=int(has_tilt), smoothing=_SMOOTHING
        )

    def _excesses(self, points: Sequence[Vector]) -> NDArray[np.float64]:
        heights = np.array([height_of(at, self._signs) for at in points])
        return np.asarray(heights - self._height([place_of(at, self._signs) for at in points]))

    def excess(self, point: Vector) -> float:
        """Return the octaves by which all axes must retreat to the frontier. Passes have fewer than 0."""
        return float(self._excesses([point])[0])

    def nearest(self, points: Sequence[Vector]) -> list[list[float]]:
        """Move each point along the diagonal onto the frontier."""
        return list((np.array(points) - np.outer(self._excesses(points), self._signs)).tolist())

    def slopes(self, point: Vector) -> list[float]:
        """Return how much each axis counts at this point."""
        steps = (np.array(point) + _STEP * np.eye(len(point))).tolist()
        return list((np.abs(self._excesses(steps) - self.excess(point)) / _STEP).tolist())
