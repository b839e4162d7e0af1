"""A sum, or a product with offsets, that joins the exact boundaries of several searched rows."""

from collections.abc import Mapping
from itertools import pairwise, product

import numpy as np

from breakline.laws.fitting import Fitter
from breakline.model.laws import Cut

_WIDEST = 0.02  # of a boundary, relative to its value; one step is always narrow enough


def fitted_cut(columns: Mapping[str, np.ndarray], axis: str, failed: np.ndarray) -> Cut | None:
    """Fit a formula to the boundaries of several rows. It takes more rows than it has constants."""
    others = [name for name, column in columns.items() if name != axis and np.ptp(column) > 0]
    if axis not in columns or not 0 < len(others) < 3:
        return None
    names = [axis, *others]
    points = list(zip(*(columns[name].tolist() for name in names), strict=True))
    verdicts = dict(zip(points, failed.tolist(), strict=True))
    if any(verdicts[point] != fails for point, fails in zip(points, failed, strict=True)):
        return None
    crossings = [
        (low, high) if verdicts[high] else (high, low)
        for low, high in pairwise(sorted(verdicts, key=lambda point: point[::-1]))
        if low[1:] == high[1:]
        and verdicts[low] != verdicts[high]
        and high[0] - low[0] <= max(_WIDEST * low[0], 1)
    ]
    if len(crossings) < 3 or len({passes[1:] for passes, _ in crossings}) < len(crossings):
        return None
    for signs in product((1, -1), repeat=len(others)):
        law = Fitter(names, verdicts, crossings, (1, *signs)).fitted()
        if law and law.freedom < len(crossings):
            return law.parts[0][1]
    return None
