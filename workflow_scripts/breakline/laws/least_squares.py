"""Coefficients that bring each row of a linear system within its tolerance of its target."""

from collections.abc import Sequence

import numpy as np

Vector = Sequence[float]
_REWEIGHTINGS = 25
_HOPELESS = 4  # tolerances by which a least-squares fit may miss, and a better one still fit


def fit(
    rows: Sequence[Vector], targets: Vector, tolerances: Vector, *, closely: bool = True
) -> list[float] | None:
    """Fit the targets or return None. `closely` seeks the least worst miss, by Lawson's reweighting."""
    scaled = np.array(rows, float) / np.array(tolerances)[:, None]
    goals = np.array(targets, float) / tolerances
    # The columns may differ by many powers of ten.
    norms = np.linalg.norm(scaled, axis=0)
    if not np.isfinite(norms).all() or not norms.all() or not np.isfinite(goals).all():
        return None
    scaled /= norms
    weights = np.ones(len(goals))
    for _ in range(_REWEIGHTINGS):
        roots = np.sqrt(weights)
        found = np.linalg.lstsq(scaled * roots[:, None], goals * roots, rcond=None)[0]
        misses = np.abs(scaled @ found - goals)
        if not closely or misses.max() < 0.9 or misses.max() > _HOPELESS * len(goals):
            break
        weights = weights * misses / (weights @ misses) + 1e-9
    return list((found / norms).tolist()) if not closely or misses.max() < _HOPELESS else None
