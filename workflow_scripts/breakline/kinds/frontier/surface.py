"""The frontier that all trials together suggest, for where no law fits. Coordinates are octaves.

Its height along the diagonal is a few planes, joined smoothly as the terms of a sum are, plus a Gaussian
process for the rest. A trial says only on which side it lies; expectation propagation weighs that.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import log_ndtr, logsumexp

from breakline.kinds.frontier.curve import Vector, height_of, place_of

Array = NDArray[np.float64]
_PLANES = 4  # that bend it one way, and as many that bend it the other
_SPREADS = 0.7, 8, 0.4  # expected of a join's logarithmic width, and of a plane's height and slopes
_REACH = 10  # octaves, over which the rest changes
_ROUGHNESSES = (0.15, 0.5, 1.5, 4.0)  # of the rest, in octaves
_BLUR = 0.004  # of a trial's height
_STARTS, _STEPS, _SWEEPS = (8, 3, 0), 30, 12


class _Sites(NamedTuple):
    """Each trial stands here as a noisy measurement of the frontier's height."""

    heights: Array
    variances: Array


def _planes(shape: Array, places: Array) -> tuple[Array, Array]:
    """Return the heights, and their derivatives by each number of the shape."""
    terms = np.column_stack([np.ones(len(places)), places])
    heights, derivatives = np.zeros(len(places)), []
    for sign, half in zip((-1, 1), np.split(shape, 2), strict=True):
        width = math.exp(half[0])
        scaled = terms @ half[1:].reshape(_PLANES, -1).T / width
        total = logsumexp(scaled, axis=1)
        shares = np.exp(scaled - total[:, None])
        heights += sign * width * total
        derivatives += [
            sign * width * (total - (shares * scaled).sum(axis=1)),
            sign * (shares[:, :, None] * terms[:, None]).reshape(len(places), -1),
        ]
    return heights, np.column_stack(derivatives)


def _covariance(places: Array, others: Array) -> Array:
    """Return the covariance by Matérn's 3/2 kernel."""
    distances = np.linalg.norm(places[:, None] - others, axis=2) / _REACH
    return np.asarray((1 + distances) * np.exp(-distances))


class Surface:
    def __init__(self, points: Sequence[Vector], fails: Sequence[bool], signs: Sequence[int]) -> None:
        self._signs, self._sides = signs, np.where(fails, 1.0, -1.0)
        coordinates = np.array([[height_of(at, signs), *place_of(at, signs)] for at in points])
        self._centre = np.median(coordinates, axis=0)
        self._heights, self._places = np.split(coordinates - self._centre, [1], axis=1)
        self._heights = self._heights[:, 0]
        self._covariance = _covariance(self._places, self._places)
        join, height, slope = _SPREADS
        self._spreads = np.tile([join, *[height, *[slope] * (len(signs) - 1)] * _PLANES], 2)
        self._shape, self._roughness = np.zeros(len(self._spreads)), _ROUGHNESSES[-1]
        sites, draws = _Sites(self._heights, np.full(len(points), 100.0)), np.random.default_rng(0)
        sites = self._propagated(sites, 2 * _SWEEPS)
        for count in _STARTS:
            starts = draws.normal(size=(count, len(self._spreads))) * np.minimum(self._spreads, 1) / 2
            self._fit([self._shape, *starts], sites)
            sites = self._propagated(sites, _SWEEPS)
        mean, covariance = self._prior(self._roughness)
        weights = np.linalg.solve(covariance + np.diag(sites.variances), sites.heights - mean)
        self._weights = self._roughness**2 * weights
        self._correction = self._spreads**2 * (weights @ _planes(self._shape, self._places)[1]) - self._shape

    def _prior(self, roughness: float) -> tuple[Array, Array]:
        """The planes are linearised about their current shape."""
        heights, derivatives = _planes(self._shape, self._places)
        scaled = derivatives * self._spreads
        return heights - derivatives @ self._shape, roughness**2 * self._covariance + scaled @ scaled.T

    def _propagated(self, sites: _Sites, sweeps: int) -> _Sites:
        mean, covariance = self._prior(self._roughness)
        for _ in range(sweeps):
            inverse = np.linalg.inv(covariance + np.diag(sites.variances))
            # What all other trials say of the height at each.
            others = sites.heights - inverse @ (sites.heights - mean) / inverse.diagonal()
            doubt = np.maximum(1 / inverse.diagonal() - sites.variances, 1e-9)
            spread = np.sqrt(doubt + _BLUR**2)
            margin = self._sides * (self._heights - others) / spread
            pull = np.exp(-(margin**2) / 2 - log_ndtr(margin)) / math.sqrt(2 * math.pi)
            narrowing = np.clip(pull * (margin + pull), 1e-6, 1)
            heights = others - self._sides * spread * pull / narrowing
            new, old = 1 / (spread**2 / narrowing - doubt), 1 / sites.variances
            sites = _Sites((new * heights + old * sites.heights) / (new + old), 2 / (new + old))
        return sites

    def _fit(self, starts: Sequence[Array], sites: _Sites) -> None:
        """Take the best shape, and then the likeliest roughness."""
        noise = np.diag(sites.variances)
        inverse = np.linalg.inv(min(self._roughness, _ROUGHNESSES[1]) ** 2 * self._covariance + noise)

        def misfit(shape: Array) -> float:
            misses = sites.heights - _planes(shape, self._places)[0]
            return float(misses @ inverse @ misses + np.sum((shape / self._spreads) ** 2))

        def descended(shape: Array) -> Array:
            for _ in range(_STEPS):
                heights, derivatives = _planes(shape, self._places)
                weighted, current = derivatives.T @ inverse, misfit(shape)
                step = np.linalg.solve(
                    weighted @ derivatives + np.diag(self._spreads**-2),
                    weighted @ (sites.heights - heights) - shape / self._spreads**2,
                )
                step /= max(np.abs(step / self._spreads).max() / 3, 1)
                tries = (shape + part * step for part in (1, 0.3, 0.1, 0.02))
                if (better := next((each for each in tries if misfit(each) < current - 0.01), None)) is None:
                    break
                shape = better
            return shape

        def surprise(roughness: float) -> float:
            mean, covariance = self._prior(roughness)
            misses, total = sites.heights - mean, covariance + noise
            return float(misses @ np.linalg.solve(total, misses) + np.linalg.slogdet(total)[1])

        self._shape = min(map(descended, starts), key=misfit)
        self._roughness = min(_ROUGHNESSES, key=surprise)

    def excess(self, point: Vector) -> float:
        """Return the octaves by which all axes must retreat to the frontier. Passes have fewer than 0."""
        place = np.array([place_of(point, self._signs)]) - self._centre[1:]
        heights, derivatives = _planes(self._shape, place)
        level = heights + derivatives @ self._correction + _covariance(place, self._places) @ self._weights
        return float(height_of(point, self._signs) - self._centre[0] - level[0])
